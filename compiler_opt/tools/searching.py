"""What `tune` and `shrink` share: their budgets, and running the search."""

import argparse
import dataclasses
import math
import re

from compiler_opt.base.command import (
    TOO_BIG,
    byte_count,
    path,
    positive_float,
    positive_int,
)
from compiler_opt.base.errors import UserError, check_number
from compiler_opt.base.gin_files import parse_gin
from compiler_opt.build.budget import Limits
from compiler_opt.build.flags import (
    add_stack_hints_flag,
    add_workload_flags,
    hints_from,
    workload_from,
)
from compiler_opt.build.workload import Workload
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.search.checks.hot_code import HotCode
from compiler_opt.search.checks.memory import HOSTED_STACK_GROWTH, STACK_GROWTH, Growth
from compiler_opt.search.choices import Scope
from compiler_opt.search.engine import Engine, SearchOptions
from compiler_opt.search.speed.limit import DEFAULT_PERCENT, SpeedLimit
from compiler_opt.search.verdict import show_verdict
from compiler_opt.toolchain.process import OutOfTime

_DEFAULT_MINUTES = 10


def add_search_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output_dir", type=path, required=True, help="the result's folder"
    )
    parser.add_argument(
        "--max_minutes",
        type=positive_float,
        help=f"default: {_DEFAULT_MINUTES}, unless --max_compiles is given",
    )
    parser.add_argument(
        "--max_compiles",
        type=positive_int,
        help="with --seed, gives a repeatable result",
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument(
        "--max_stack_growth",
        type=byte_count,
        metavar="BYTES",
        help=f"for the deepest chain of calls from each entry point (default: "
        f"{STACK_GROWTH}, or {HOSTED_STACK_GROWTH} under an operating system)",
    )
    add_stack_hints_flag(parser)
    parser.add_argument(
        "--max_ram_growth", type=byte_count, metavar="BYTES", help="default: 0"
    )
    parser.add_argument(
        "--leave",
        action="append",
        default=[],
        metavar="GLOB",
        help="leave the functions of this name as they are; may be repeated",
    )
    parser.add_argument(
        "--leave_profile",
        type=path,
        metavar="FILE",
        help="likewise leave the hot functions of this .profdata or sample profile",
    )
    parser.add_argument(
        "--benchmark",
        metavar="COMMAND",
        help='a short, typical run of "$PROGRAM", whose speed each result must keep',
    )
    parser.add_argument(
        "--max_slowdown",
        type=_slowdown,
        metavar="PERCENT",
        help=f"for the benchmark (default: {DEFAULT_PERCENT:g}), or 'any' for the "
        "smallest program",
    )
    parser.add_argument(
        "--profile",
        type=path,
        metavar="FILE",
        help="a .profdata or sample profile, which says what is hot if no "
        "benchmark can",
    )
    add_workload_flags(parser)


def _slowdown(text: str) -> float:
    if text.strip().lower() == "any":
        return math.inf
    if not re.fullmatch(r"(\d+\.?\d*|\.\d+) ?%?", text.strip(), re.ASCII):
        raise argparse.ArgumentTypeError(
            f"needs a percentage such as 2, or 'any', not {text!r}"
        )
    return float(text.strip().rstrip("%"))


def _speed_limit(flags: argparse.Namespace) -> SpeedLimit:
    percent = DEFAULT_PERCENT if flags.max_slowdown is None else flags.max_slowdown
    if flags.benchmark is not None and not flags.benchmark.strip():
        raise UserError(
            "--benchmark needs a command, as in --benchmark='\"$PROGRAM\" input.txt'."
        )
    if flags.max_slowdown not in (None, math.inf) and not (
        flags.benchmark or flags.profile
    ):
        raise UserError(
            f"--max_slowdown={percent:g} needs a --benchmark to hold it to. Without "
            "either, the search guesses what is hot."
        )
    return SpeedLimit(percent, flags.benchmark, flags.profile)


def searched_workload(flags: argparse.Namespace) -> Workload:
    check_number("--seed", flags.seed, 0)
    for name in ("leave_profile", "profile"):
        if (file := getattr(flags, name)) and not file.is_file():
            raise UserError(f"--{name}: there is no file {file}.")
    # So that a mistake is refused before the build.
    hints_from(flags)
    _speed_limit(flags)
    if flags.route == "channel":
        raise UserError(
            "A search needs the plugin, since the channel names no functions."
        )
    parse_gin(flags.gin_files, flags.gin_bindings)
    return dataclasses.replace(workload_from(flags), route="plugin")


def run_search(
    flags: argparse.Namespace,
    workload: Workload,
    given: Recipe,
    scope: Scope,
    check: str | None = None,
) -> int:
    """Call it with the folder claimed. Returns the exit status."""
    selection, compiler = workload.open()
    clang = compiler.capabilities.clang
    if formats := selection.unreadable_formats(clang.target):
        raise UserError(
            f"A search must size each function, and cannot in {formats}. A policy "
            "alone still applies: see `compiler-opt flags --policy_path=builtin`."
        )
    minutes = flags.max_minutes or (
        math.inf if flags.max_compiles else _DEFAULT_MINUTES
    )
    limits = Limits(minutes, flags.max_compiles or math.inf)
    growth = Growth(flags.max_stack_growth, flags.max_ram_growth, hints_from(flags))
    hot_code = HotCode(flags.leave, flags.leave_profile)
    speed = _speed_limit(flags)
    scope = dataclasses.replace(scope, may_slow=not speed.is_unchecked)
    asked = SearchOptions(limits, flags.seed, scope, check, growth, hot_code, speed)
    engine = None
    try:
        with workload.collector(compiler) as collector:
            engine = Engine(selection, collector, given, flags.output_dir, asked)
            engine.run()
        engine.confirm()
    except OutOfTime:
        raise UserError(
            f"--max_minutes={minutes:g} has passed, and the search has not made the "
            "few builds that it starts from. Give it more. Finished builds are cached."
        ) from None
    except KeyboardInterrupt:
        if engine:
            show_verdict(engine, selection, flags.output_dir, clang)
        raise
    show_verdict(engine, selection, flags.output_dir, clang)
    return 0 if engine.result.fits else TOO_BIG
