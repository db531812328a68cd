"""Measures the flash, RAM and stack of linked files, or what a policy saves."""

import argparse
import gc
import json
import math
from collections.abc import Mapping, Sequence
from pathlib import Path

from compiler_opt.base.command import TOO_BIG, byte_count, new_parser, path, run_command
from compiler_opt.base.console import note, warn
from compiler_opt.base.errors import UserError, some_of
from compiler_opt.base.files import check_writable
from compiler_opt.base.gin_files import parse_gin
from compiler_opt.base.scratch import private_scratch
from compiler_opt.binary.recorded_frames import read_su_files
from compiler_opt.build.flags import (
    add_stack_hints_flag,
    add_workload_flags,
    hints_from,
    workload_from,
)
from compiler_opt.corpus.selection import Selection
from compiler_opt.recipe.folder import load_recipe
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.report.binaries import (
    is_program,
    measure_binaries,
    open_binaries,
)
from compiler_opt.report.gate import Earlier, against, failures, read_stored
from compiler_opt.report.markdown import markdown
from compiler_opt.report.measure import linked_programs, measure_recipe
from compiler_opt.report.measurement import Measurement
from compiler_opt.report.page import write_page
from compiler_opt.report.stacks import StackOptions
from compiler_opt.report.terminal import show_measurement
from compiler_opt.report.why import explain
from compiler_opt.rl.tf.saved_model import find_saved_model
from compiler_opt.search.folder import Search, read_search

_NO_POLICY = "none"
_FOR_LINKS = ("output_dir", "against", "max_bytes", "markdown", "why")
_FOR_A_CORPUS = ("data_path", "program", "policy_path", "min_saving", "output_dir")
_FOR_BINARIES = ("linker_script", "linker_map")
_GATES = ("min_saving", "max_growth", "max_bytes")


def _percentage(text: str) -> float:
    try:
        if math.isfinite(value := float(text.removesuffix("%"))):
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"needs a percentage such as 2.5, not {text!r}")


def _given(flags: argparse.Namespace, names: Sequence[str]) -> list[str]:
    return [f"--{name}" for name in names if getattr(flags, name) not in (None, [])]


def _recipe(flags: argparse.Namespace) -> Recipe:
    if flags.policy_path in (None, _NO_POLICY):
        return Recipe()
    model = find_saved_model(flags.policy_path)
    if model and flags.dask_scheduler:
        raise UserError(
            "A SavedModel runs on this machine. Leave out --dask_scheduler."
        )
    return Recipe(foreign=model) if model else load_recipe(flags.policy_path)


def _check_flags(flags: argparse.Namespace, selection: Selection) -> None:
    damaged = [name for corpus in selection.corpora for name in corpus.damaged]
    for flag in _given(flags, _GATES) if damaged else ():
        raise UserError(
            f"{flag} cannot judge a corpus that has lost {some_of(damaged)}. Make the "
            "corpus again."
        )
    for flag in _given(flags, _FOR_LINKS) if not selection.has_links else ():
        raise UserError(
            f"{flag} needs links, and this corpus recorded none. Capture a whole build."
        )
    missed = [name for corpus in selection.corpora for name in corpus.unrecorded]
    for flag in _given(flags, _GATES[1:]) if missed and not flags.program else ():
        raise UserError(
            f"{flag} cannot judge {some_of(missed)}, whose link was not captured. Name "
            "the other programs with --program."
        )
    if flags.output_dir:
        flags.output_dir.mkdir(parents=True, exist_ok=True)


def _search(flags: argparse.Namespace, measurement: Measurement) -> Search | None:
    """The search's own account, while it is of these very sizes."""
    search = measurement.tuning and read_search(Path(flags.policy_path).expanduser())
    return search if search and search.saving == measurement.total else None


def _earlier(
    flags: argparse.Namespace, stack: StackOptions, names: Sequence[str] = ()
) -> Earlier | None:
    """Earlier images take `names`, in order, if there are as many."""
    if not flags.against:
        return None
    if not all(map(is_program, flags.against)):
        if len(flags.against) > 1:
            raise UserError("--against takes one JSON file, or one image for each.")
        return read_stored(flags.against[0])
    # The map and the .su files are of the new image alone.
    binaries = open_binaries(flags.against, flags.linker_script, ())
    found = measure_binaries(binaries, StackOptions(stack.hints))
    prints = {name: each.after for name, each in found.footprints.items()}
    if len(names) == len(prints):
        prints = dict(zip(names, prints.values(), strict=True))
    return Earlier(found.compiler, prints)


def _evaluate_binaries(flags: argparse.Namespace, stack: StackOptions) -> int:
    for flag in _given(flags, _FOR_A_CORPUS):
        raise UserError(f"{flag} needs a corpus, and --binary reads a file as it is.")
    gc.set_threshold(200_000)  # It makes many small objects, and keeps most of them.
    binaries = open_binaries(flags.binary, flags.linker_script, flags.linker_map)
    programs = {each.name: each.content for each in binaries}
    if flags.why:
        return _explain(programs, flags.why)
    stack = stack.for_programs(programs.values(), None)
    earlier = _earlier(flags, stack, list(programs))
    measurement = measure_binaries(binaries, stack, earlier.symbols if earlier else ())
    return _report(flags, measurement, earlier)


def _evaluate_corpus(flags: argparse.Namespace, stack: StackOptions) -> int:
    for flag in _given(flags, _FOR_BINARIES):
        raise UserError(f"{flag} goes with --binary. A corpus has its own links.")
    recipe, earlier = _recipe(flags), _earlier(flags, StackOptions())
    parse_gin(flags.gin_files, flags.gin_bindings)
    workload = workload_from(flags)
    selection, compiler = workload.open()
    _check_flags(flags, selection)
    with workload.collector(compiler) as collector:
        if flags.why:
            return _explain(linked_programs(selection, collector, recipe), flags.why)
        measurement = measure_recipe(
            selection,
            collector,
            recipe,
            flags.output_dir,
            explains=bool(flags.html),
            other_symbols=earlier.symbols if earlier else (),
            stack=stack,
        )
    return _report(flags, measurement, earlier)


def _explain(programs: Mapping[str, bytes], patterns: Sequence[str]) -> int:
    print("\n".join(explain(programs, patterns)))
    return 0


@private_scratch()
def _run(flags: argparse.Namespace) -> int:
    if flags.max_growth is not None and not flags.against:
        raise UserError(
            "--max_growth needs a stored result, as in --against=main.json."
        )
    for flag in _given(flags, (*_GATES, "against", "html")) if flags.why else ():
        raise UserError(f"--why prints only its chains. Leave out {flag}.")
    if flags.html:
        check_writable(flags.html)
    frames = read_su_files(flags.su_dir) if flags.su_dir else {}
    evaluate = _evaluate_binaries if flags.binary else _evaluate_corpus
    return evaluate(flags, StackOptions(hints_from(flags), frames))


def _report(
    flags: argparse.Namespace, measurement: Measurement, earlier: Earlier | None
) -> int:
    for name, each in measurement.footprints.items():
        measurement.caveats.extend(each.after.stack_warnings(name))
    changes = against(measurement, earlier) if earlier else {}
    failed = list(failures(measurement, changes, flags.max_growth, flags.max_bytes))
    saved = measurement.total.saved_percent
    if flags.min_saving is not None and saved < flags.min_saving:
        failed.append(
            f"The saving, {saved:.2f}%, is below --min_saving={flags.min_saving:g}."
        )
    if flags.json:
        print(json.dumps(measurement.to_json(), indent=1))
    elif flags.markdown:
        print(markdown(measurement, changes or measurement.footprints, failed))
    else:
        show_measurement(measurement, changes)
    for caveat in measurement.caveats:
        warn(caveat)
    if flags.html:
        search = _search(flags, measurement)
        levers, offers = (search.shares, search.offers) if search else ({}, [])
        write_page(
            flags.html, measurement, levers=levers, offers=offers, against=changes
        )
        note(f"Wrote {flags.html}")
    for flag in _given(flags, _GATES) if not measurement.is_faithful else ():
        raise UserError(f"{flag} needs the compiler and the flags of the capture.")
    for failure in failed:
        note(failure)
    return TOO_BIG if failed else 0


def main(argv: Sequence[str], prog: str) -> int:
    epilog = (
        f" It exits with {TOO_BIG} if a limit is passed, a memory region is full, or "
        "the policy harms a program."
    )
    parser = new_parser(prog, __doc__ + epilog)
    parser.add_argument(
        "--policy_path",
        help="a policy's, a run's or a search's folder, 'builtin', or 'none' (default)",
    )
    for name, meaning in (
        ("binary", "a linked ELF or WebAssembly file, in place of a corpus"),
        ("linker_script", "gives that file's regions and their limits"),
        ("linker_map", "from -Wl,-Map: gives its regions and its objects"),
        ("against", "compare with what --json printed, or with an earlier file"),
    ):
        parser.add_argument(
            f"--{name}",
            type=path,
            action="append",
            default=[],
            metavar="FILE",
            help=f"{meaning}; may be repeated",
        )
    add_stack_hints_flag(parser)
    parser.add_argument(
        "--su_dir",
        type=path,
        metavar="FOLDER",
        help="check each frame against the .su files of -fstack-usage there",
    )
    forms = parser.add_mutually_exclusive_group()
    forms.add_argument("--json", action="store_true", help="print one JSON object")
    forms.add_argument(
        "--markdown",
        action="store_const",
        const=True,
        help="print the difference, for a comment on a pull request",
    )
    forms.add_argument(
        "--why",
        action="append",
        metavar="SYMBOL",
        help="print the chain of references that keeps this symbol; may be a glob",
    )
    parser.add_argument("--html", type=path, metavar="FILE", help="also write a page")
    parser.add_argument(
        "--max_growth",
        type=byte_count,
        metavar="BYTES",
        help="the most that a program's flash, or its RAM, may grow, with --against",
    )
    parser.add_argument(
        "--max_bytes", type=byte_count, metavar="BYTES", help="a program's most flash"
    )
    parser.add_argument(
        "--min_saving",
        type=_percentage,
        metavar="PCT",
        help="the policy's least saving",
    )
    parser.add_argument(
        "--output_dir", type=path, help="keep the relinked programs here, to test them"
    )
    add_workload_flags(parser)
    return run_command(parser, argv, _run)
