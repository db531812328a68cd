"""Measures how much smaller a policy makes a corpus's linked programs."""

import argparse
import json
import math
from collections.abc import Sequence

from compiler_opt.base.command import add_policy_flag, new_parser, path, run_command
from compiler_opt.base.console import note, warn
from compiler_opt.base.errors import UserError, some_of
from compiler_opt.base.files import check_writable
from compiler_opt.base.gin_files import parse_gin
from compiler_opt.base.scratch import private_scratch
from compiler_opt.build.flags import add_workload_flags, workload_from
from compiler_opt.recipe.folder import load_recipe
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.report.measure import measure_recipe
from compiler_opt.report.page import write_page
from compiler_opt.report.terminal import show_measurement
from compiler_opt.rl.saved_model import find_saved_model

# Apart from 1 and 2, so that a CI job can tell a small saving from an error.
_SAVED_TOO_LITTLE = 3


def _percentage(text: str) -> float:
    try:
        if math.isfinite(value := float(text.removesuffix("%"))):
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"needs a percentage such as 2.5, not {text!r}")


@private_scratch()
def _run(flags: argparse.Namespace) -> int:
    model = find_saved_model(flags.policy_path)
    if model and flags.dask_scheduler:
        raise UserError(
            "A SavedModel runs on this machine. Leave out --dask_scheduler."
        )
    recipe = Recipe(foreign=model) if model else load_recipe(flags.policy_path)
    parse_gin(flags.gin_files, flags.gin_bindings)
    workload = workload_from(flags)
    selection, compiler = workload.open()
    damaged = [name for corpus in selection.corpora for name in corpus.damaged]
    if damaged and flags.min_saving is not None:
        raise UserError(
            f"--min_saving cannot judge a corpus that has lost {some_of(damaged)}. "
            "Make the corpus again."
        )
    if flags.html:
        check_writable(flags.html)
    if flags.output_dir:
        if not selection.has_links:
            raise UserError("--output_dir needs links, and this corpus recorded none.")
        flags.output_dir.mkdir(parents=True, exist_ok=True)
    with workload.collector(compiler) as collector:
        measurement = measure_recipe(selection, collector, recipe, flags.output_dir)
    if flags.json:
        print(json.dumps(measurement.to_json(), indent=1))
    else:
        show_measurement(measurement)
    for caveat in measurement.caveats:
        warn(caveat)
    if flags.html:
        write_page(flags.html, measurement)
        note(f"Wrote {flags.html}")
    if flags.min_saving is not None and not measurement.is_faithful:
        raise UserError("--min_saving needs the compiler and the flags of the capture.")
    saved = measurement.total.saved_percent
    if flags.min_saving is not None and saved < flags.min_saving:
        note(f"The saving, {saved:.2f}%, is below --min_saving={flags.min_saving:g}.")
        return _SAVED_TOO_LITTLE
    return 0


def main(argv: Sequence[str], prog: str) -> int:
    parser = new_parser(prog, __doc__)
    add_policy_flag(parser)
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--html", type=path, metavar="FILE", help="also write a page")
    parser.add_argument(
        "--min_saving",
        type=_percentage,
        metavar="PCT",
        help=f"exit with status {_SAVED_TOO_LITTLE} if less than this is saved",
    )
    parser.add_argument(
        "--output_dir", type=path, help="keep the relinked programs here, to test them"
    )
    add_workload_flags(parser)
    return run_command(parser, argv, _run)
