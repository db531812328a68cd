"""Searches a corpus's programs for decisions that make them smaller than a policy does.

Ctrl-C keeps the best result so far, and the same command resumes.
"""

import argparse
import dataclasses
import math
from collections.abc import Sequence

from compiler_opt.base.command import (
    add_policy_flag,
    new_parser,
    path,
    positive_float,
    positive_int,
    run_command,
)
from compiler_opt.base.errors import UserError, check_number
from compiler_opt.base.gin_files import parse_gin
from compiler_opt.base.scratch import private_scratch
from compiler_opt.build.flags import add_workload_flags, workload_from
from compiler_opt.recipe.folder import load_recipe
from compiler_opt.search.tuner import Limits, tune

_DEFAULT_MINUTES = 10


@private_scratch()
def _run(flags: argparse.Namespace) -> None:
    check_number("--seed", flags.seed, 0)
    if flags.route == "channel":
        raise UserError(
            "Tuning needs the plugin, since the channel names no functions."
        )
    recipe = load_recipe(flags.policy_path)
    parse_gin(flags.gin_files, flags.gin_bindings)
    workload = dataclasses.replace(workload_from(flags), route="plugin")
    selection, compiler = workload.open()
    minutes = flags.max_minutes or (
        math.inf if flags.max_compiles else _DEFAULT_MINUTES
    )
    budget = Limits(minutes, flags.max_compiles or math.inf)
    with workload.collector(compiler) as collector:
        tune(selection, collector, recipe, flags.output_dir, budget, flags.seed)


def main(argv: Sequence[str], prog: str) -> int:
    parser = new_parser(prog, __doc__)
    add_policy_flag(parser)
    parser.add_argument(
        "--output_dir", type=path, required=True, help="the tuned policy's folder"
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
    return run_command(parser, argv, _run)
