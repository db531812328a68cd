"""Clones the decisions in a trace, as a warm start for train_locally."""

import argparse
import sys
from collections.abc import Sequence
from pathlib import Path

import gin
import numpy as np

from compiler_opt.base.claims import claim_directory
from compiler_opt.base.command import new_parser, path, run_command
from compiler_opt.base.console import show
from compiler_opt.base.errors import UserError, check_number
from compiler_opt.base.gin_files import add_gin_flags, blaming_gin, parse_gin
from compiler_opt.recipe.storage import GREEDY_POLICY_DIR
from compiler_opt.rl.state.run_directory import (
    CHECKPOINT_FILE,
    save_operative_config,
)
from compiler_opt.rl.tf.start import seed_keras, start_tensorflow

__all__: list[str] = []


def _train_eval(
    data_path: Path,
    root_dir: Path,
    seed: int = 0,
    num_iterations: int = 1500,
    batch_size: int = 256,
) -> None:
    from compiler_opt.rl.inlining.config import get_observation_processing_layer_creator
    from compiler_opt.rl.tf.actor import Actor
    from compiler_opt.rl.tf.cloning import clone
    from compiler_opt.rl.tf.export import export_policies
    from compiler_opt.rl.tf.trace_file import read_traces

    check_number("train_eval.seed", seed, 0, 2**32 - 1, whole=True)
    check_number("train_eval.num_iterations", num_iterations, 1, whole=True)
    check_number("train_eval.batch_size", batch_size, 1, whole=True)
    if (root_dir / CHECKPOINT_FILE).exists():
        raise UserError(f"{root_dir} holds a training run. Choose another --root_dir.")
    preprocessing = get_observation_processing_layer_creator()
    trace = read_traces(data_path)
    preprocessing.check_features(trace.names)
    seed_keras(seed)
    with blaming_gin("build the network"):
        actor = Actor(preprocessing.normalizer(trace.names, trace.features))
    actor.check_portable()
    with claim_directory(root_dir):
        rng = np.random.default_rng(seed)
        agreement = clone(actor, trace, rng, None, num_iterations, batch_size)
        export_policies(actor.policy(), root_dir)
        save_operative_config(root_dir)
    show(f"The clone agrees with {agreement:.1%} of {len(trace):,} decisions.")
    show(f"Policy: {root_dir / GREEDY_POLICY_DIR}")


def _run(flags: argparse.Namespace) -> None:
    start_tensorflow()
    # train_locally has a `train_eval` too, so this one exists only when it runs.
    train_eval = gin.external_configurable(
        _train_eval,
        "train_eval",
        "compiler_opt.rl.train_bc",
        denylist=["data_path", "root_dir"],
    )
    files = flags.gin_files or ["behavioral_cloning_nn_agent.gin"]
    parse_gin(files, flags.gin_bindings)
    train_eval(flags.data_path, flags.root_dir)


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser(None, __doc__)
    parser.add_argument(
        "--data_path",
        type=path,
        required=True,
        help="a trace from generate_default_trace",
    )
    parser.add_argument(
        "--root_dir", type=path, required=True, help="where saved_policy is written"
    )
    add_gin_flags(parser)
    return run_command(parser, argv, _run)


if __name__ == "__main__":
    sys.exit(main())
