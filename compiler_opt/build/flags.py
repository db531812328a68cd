"""The flags of every command that compiles a corpus."""

import argparse

from compiler_opt.base.command import add_workers_flag, path, positive_float
from compiler_opt.base.errors import UserError
from compiler_opt.base.gin_files import add_gin_flags
from compiler_opt.binary.stack_hints import StackHints, read_stack_hints
from compiler_opt.build.resources import Resources
from compiler_opt.build.workload import Workload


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
        metavar="SECONDS",
        help="the limit for one compile (default: 300)",
    )
    parser.add_argument(
        "--route",
        choices=("auto", "plugin", "channel"),
        default=Workload.route,
        help="how a policy reaches clang (default: the plugin, if it builds)",
    )
    parser.add_argument(
        "--dask_scheduler",
        metavar="ADDRESS",
        help="compile on this Dask cluster, and not on this machine",
    )
    parser.add_argument(
        "--trust_corpus",
        action="store_true",
        help="let the corpus's command lines load plugins and write files",
    )
    add_gin_flags(parser)


def workload_from(flags: argparse.Namespace) -> Workload:
    """Call it once gin is parsed. A flag wins over its binding."""
    given = {
        "num_workers": flags.num_workers,
        "compile_seconds": flags.compilation_timeout,
    }
    if flags.dask_scheduler == "":
        raise UserError("--dask_scheduler needs an address, such as tcp://HOST:8786.")
    return Workload(
        flags.data_path,
        flags.program,
        flags.clang,
        flags.route,
        Resources(**{name: value for name, value in given.items() if value}),
        flags.dask_scheduler,
        flags.trust_corpus,
    )


def add_stack_hints_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--stack_hints",
        type=path,
        metavar="FILE",
        help="names the targets of indirect calls, bounds recursion, and lists tasks",
    )


def hints_from(flags: argparse.Namespace) -> StackHints:
    return read_stack_hints(flags.stack_hints) if flags.stack_hints else StackHints()


def forwarded_flags(flags: argparse.Namespace) -> list[str]:
    """What gives another command this workload, less its workers and its gin."""
    argv = [f"--data_path={each}" for each in flags.data_path]
    argv += [f"--program={each}" for each in flags.program]
    for name in ("clang", "compilation_timeout", "route", "dask_scheduler"):
        argv += [f"--{name}={value}"] if (value := getattr(flags, name)) else []
    return argv + ["--trust_corpus"] * flags.trust_corpus
