"""Trains a policy. The same command resumes a run that was stopped."""

# Every worker imports this module again, so it must not import TensorFlow here.
import argparse
import sys
from collections.abc import Sequence

from compiler_opt.base.command import new_parser, path, run_command
from compiler_opt.base.gin_files import parse_gin
from compiler_opt.base.scratch import private_scratch
from compiler_opt.build.flags import add_workload_flags, workload_from
from compiler_opt.rl.tf.start import set_threads, start_tensorflow
from compiler_opt.rl.train_eval import train_eval

__all__: list[str] = []


@private_scratch()
def _run(flags: argparse.Namespace) -> None:
    start_tensorflow()
    parse_gin(flags.gin_files or ["ppo_nn_agent.gin"], flags.gin_bindings)
    workload = workload_from(flags)
    set_threads(workload.resources.learner_threads)
    train_eval(workload, flags.root_dir)


def main(argv: Sequence[str] | None = None, prog: str | None = None) -> int:
    parser = new_parser(prog, __doc__)
    parser.add_argument(
        "--root_dir",
        type=path,
        default="compiler_opt_run",
        help="where the run is kept (default: %(default)s)",
    )
    add_workload_flags(parser)
    return run_command(parser, argv, _run)


if __name__ == "__main__":
    sys.exit(main())
