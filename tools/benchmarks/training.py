"""Compares the learners on the examples, at the default 600 compiles.

Runs are kept in the current folder, so an experiment that was stopped carries on.
"""

import argparse
import itertools
import json
import statistics
import sys
from pathlib import Path

from learning import SEEDS, side_by_side, train

from compiler_opt.base.command import new_parser, run_command

_ALONE = "Rehearsal.num_steps=0"
# Each has a gin file, and perhaps bindings.
_WAYS = {
    "default": ["ppo_nn_agent"],
    "rehearsal": ["rehearsal"],
    "ppo": ["ppo_nn_agent", _ALONE],
    "rnd": ["ppo_nn_agent", _ALONE, "train_eval.use_random_network_distillation=True"],
    "es": ["es"],
}


def _saved_percent(run: tuple[str, int]) -> float:
    name, seed = run
    root, (gin, *bindings) = f"{name}-{seed}", _WAYS[name]
    flags = ["--num_workers=1", *(f"--gin_bindings={each}" for each in bindings)]
    train(root, gin, flags, seed=seed)
    sizes = json.loads(Path(root, "summary.json").read_text())
    return 100 - 100 * sizes["policy_flash_bytes"] / sizes["baseline_flash_bytes"]


def _run(flags: argparse.Namespace) -> None:
    runs = list(itertools.product(flags.only or _WAYS, SEEDS))
    found = dict(zip(runs, side_by_side(_saved_percent, runs), strict=True))
    for name in flags.only or _WAYS:
        savings = [found[name, seed] for seed in SEEDS]
        seeds = ", ".join(f"{saving:.2f}" for saving in savings)
        print(f"| {name} | {statistics.mean(savings):.2f}% | {seeds} |")


def main() -> int:
    parser = new_parser(None, __doc__)
    parser.add_argument(
        "--only", action="append", choices=_WAYS, help="may be repeated"
    )
    return run_command(parser, None, _run)


if __name__ == "__main__":
    sys.exit(main())
