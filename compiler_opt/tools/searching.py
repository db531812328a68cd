"""What `tune` and `shrink` share: their budgets, and running the search."""

import argparse
import dataclasses
import math
from typing import Any

from compiler_opt.base.command import path, positive_float, positive_int
from compiler_opt.base.console import note
from compiler_opt.base.errors import UserError, check_number
from compiler_opt.base.gin_files import parse_gin
from compiler_opt.build.flags import add_workload_flags, workload_from
from compiler_opt.build.workload import Workload
from compiler_opt.recipe.folder import load_recipe
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.storage import (
    BUILTIN,
    FIRST_BUILTIN,
    POLICY_FILE,
    policy_hash,
    read_policy,
)
from compiler_opt.search.allowance import Limits
from compiler_opt.search.engine import Brief, Engine
from compiler_opt.search.verdict import show_verdict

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
    add_workload_flags(parser)


def searched_workload(flags: argparse.Namespace) -> Workload:
    check_number("--seed", flags.seed, 0)
    if flags.route == "channel":
        raise UserError(
            "A search needs the plugin, since the channel names no functions."
        )
    parse_gin(flags.gin_files, flags.gin_bindings)
    return dataclasses.replace(workload_from(flags), route="plugin")


def starting_recipe(flags: argparse.Namespace) -> Recipe:
    """A search that began from an earlier `builtin` carries on from that one."""
    given, held = load_recipe(flags.policy_path), flags.output_dir / POLICY_FILE
    if flags.policy_path == BUILTIN and held.is_file():
        first = load_recipe(FIRST_BUILTIN)
        assert first.policy
        if policy_hash(read_policy(held)) == policy_hash(first.policy):
            note(f"{flags.output_dir} was made from {FIRST_BUILTIN}, and keeps to it.")
            return first
    return given


def run_search(
    flags: argparse.Namespace, workload: Workload, given: Recipe, **brief: Any
) -> None:
    """Call it with the folder claimed."""
    selection, compiler = workload.open()
    minutes = flags.max_minutes or (
        math.inf if flags.max_compiles else _DEFAULT_MINUTES
    )
    limits = Limits(minutes, flags.max_compiles or math.inf)
    with workload.collector(compiler) as collector:
        engine = Engine(
            selection,
            collector,
            given,
            flags.output_dir,
            Brief(limits, flags.seed, **brief),
        )
        try:
            engine.run()
        except KeyboardInterrupt:
            show_verdict(
                engine, selection, flags.output_dir, compiler.capabilities.clang
            )
            raise
    show_verdict(engine, selection, flags.output_dir, compiler.capabilities.clang)
