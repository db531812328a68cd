"""Writes a page about a training run: what its policy saves, and how it learned."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.base.command import new_parser, path, run_command
from compiler_opt.base.console import show, warn
from compiler_opt.base.files import check_writable
from compiler_opt.base.gin_files import parse_gin
from compiler_opt.base.scratch import private_scratch
from compiler_opt.build.flags import add_workload_flags, workload_from
from compiler_opt.recipe.folder import load_recipe
from compiler_opt.report.measure import measure_recipe
from compiler_opt.report.page import write_page
from compiler_opt.rl.state.run_history import (
    RunHistory,
    changes_since_training,
    feature_reliance,
)


@private_scratch()
def _run(flags: argparse.Namespace) -> None:
    history, recipe = RunHistory.read(flags.run), load_recipe(flags.run)
    page = flags.html or flags.run / "report.html"
    check_writable(page)
    is_own_corpus = not (flags.data_path or flags.program)
    if not flags.data_path:
        flags.data_path = list(map(Path, history.summary.data_paths))
        flags.program = flags.program or history.summary.programs
    parse_gin(flags.gin_files, flags.gin_bindings)
    workload = workload_from(flags)
    selection, compiler = workload.open()
    with workload.collector(compiler) as collector:
        measurement = measure_recipe(selection, collector, recipe, explains=True)
        reliance = feature_reliance(recipe, selection, collector)
    if is_own_corpus:
        clang = compiler.capabilities.clang
        measurement.caveats.extend(changes_since_training(flags.run, selection, clang))
    for caveat in measurement.caveats:
        warn(caveat)
    write_page(page, measurement, history=history, reliance=reliance)
    show(measurement.verdict)
    show(f"Report: {page}")


def main(argv: Sequence[str], prog: str) -> int:
    epilog = " It measures the run's own corpus, unless --data_path names another."
    parser = new_parser(prog, __doc__ + epilog)
    parser.add_argument("run", type=path, metavar="RUN", help="the run's --root_dir")
    parser.add_argument(
        "--html", type=path, metavar="FILE", help="the page (default: RUN/report.html)"
    )
    add_workload_flags(parser)
    return run_command(parser, argv, _run)
