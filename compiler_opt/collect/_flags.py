"""The flags of every command that compiles a corpus."""

import argparse

from compiler_opt._command import add_workers_flag, path, positive_float
from compiler_opt._gin import add_gin_flags
from compiler_opt.collect._setup import Workload


def add_workload_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data_path",
        type=path,
        action="append",
        default=[],
        help="a corpus's folder; may be repeated (default: the examples)",
    )
    parser.add_argument(
        "--program",
        action="append",
        default=[],
        metavar="GLOB",
        help="use only the captured programs with this name; may be repeated",
    )
    parser.add_argument(
        "--clang", help="the compiler (default: the one on PATH that suits the corpus)"
    )
    add_workers_flag(parser)
    parser.add_argument(
        "--compilation_timeout",
        type=positive_float,
        default=Workload.timeout,
        metavar="SECONDS",
        help="the limit for one compile (default: %(default)s)",
    )
    parser.add_argument(
        "--route",
        choices=("auto", "plugin", "channel"),
        default=Workload.route,
        help="how a policy reaches clang (default: the plugin, if it builds)",
    )
    add_gin_flags(parser)


def workload_from(flags: argparse.Namespace) -> Workload:
    return Workload(
        flags.data_path,
        flags.program,
        flags.clang,
        flags.num_workers,
        flags.compilation_timeout,
        flags.route,
    )
