"""The flags of every command that compiles a corpus."""

import argparse

from compiler_opt._command import path, positive_float, positive_int
from compiler_opt._gin import add_gin_flags
from compiler_opt.collect._pool import default_num_workers
from compiler_opt.collect._setup import Workload


def add_workload_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--data_path", type=path, help="the corpus's folder (default: the examples)"
    )
    parser.add_argument(
        "--clang", help="the compiler (default: the one on PATH that suits the corpus)"
    )
    parser.add_argument(
        "--num_workers",
        type=positive_int,
        default=default_num_workers(),
        help="compiles to run at once (default: one for each core)",
    )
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
        flags.clang,
        flags.num_workers,
        flags.compilation_timeout,
        flags.route,
    )
