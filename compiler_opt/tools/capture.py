"""Makes a corpus from a build, or from a compilation database."""

import argparse
import collections
import os
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from compiler_opt.base.command import (
    add_workers_flag,
    available_cores,
    new_parser,
    path,
    run_command,
    wrapped,
)
from compiler_opt.base.console import complain, note, show, warn
from compiler_opt.base.errors import UserError, counted, some_of
from compiler_opt.base.files import is_empty_or_absent, staged_directory
from compiler_opt.corpus.capture.assembler import Assembler, Captured
from compiler_opt.corpus.capture.build import run_build
from compiler_opt.corpus.capture.cargo import is_cargo, run_cargo
from compiler_opt.corpus.capture.database import Entry, read_database, replay_database
from compiler_opt.corpus.capture.gcc import translate_compiles
from compiler_opt.corpus.capture.records import (
    GCC_COMPILE,
    NOT_CLANG,
    UNKNOWN_GCC,
    Records,
)
from compiler_opt.toolchain.clang import newest_clang

_USE_CLANG = (
    "A policy needs clang: configure the build with CC=clang CXX=clang++, or with "
    "-DCMAKE_C_COMPILER=clang -DCMAKE_CXX_COMPILER=clang++."
)


class Ending(NamedTuple):
    # The build's own.
    status: int
    # Whether a link failed only because a memory region is full.
    has_overflowed: bool = False


def _skipped(records: Records) -> dict[str, list[str]]:
    by_reason = collections.defaultdict(list)
    for record in records.all("skipped"):
        by_reason[record["reason"]].append(record["name"])
    return by_reason


def _show_skipped(skipped: dict[str, list[str]]) -> None:
    for reason, names in skipped.items():
        distinct = sorted(set(filter(None, names)))
        examples = f" ({some_of(distinct)})" if distinct else ""
        show(f"Skipped {len(distinct or names)}: {reason}{examples}")


def _show_outcome(outcome: Captured, folder: Path) -> None:
    show(f"Captured {counted(outcome.num_sources, 'source file')} in {folder}")
    names = [program.name for program in outcome.programs]
    if names:
        show(f"Recorded {counted(len(names), 'link')} ({some_of(names)})")
    else:
        show("Recorded no links, so `evaluate` will estimate the linked size.")
    for level, sources in outcome.other_levels.items():
        warn(
            f"{len(sources)} sources are compiled at {level}, not at -Os or -Oz, and a "
            f"policy leaves them as they are ({some_of(sources)}). Only "
            "`shrink --allow=speed-code` can compile them for size."
        )
    if outcome.unfollowed:
        warn(
            f"the objects of {some_of(outcome.unfollowed)} were changed on the way to "
            "a link, by another assembler, an edit of their assembly or a tool that we "
            "cannot repeat. They are kept as they are, and no size shows what flags do "
            "to them."
        )
    for formats in outcome.unreadable:
        warn(f"this is built as {formats}, whose links and functions we cannot read.")
    if outcome.unlinked_lto:
        warn(
            f"{len(outcome.unlinked_lto)} LTO sources are in no recorded link, and are "
            f"kept as if built without LTO ({some_of(outcome.unlinked_lto)}). Wrap a "
            "build that links them with lld to train on what the linker optimises."
        )


def _why_empty(records: Records, status: int, is_build: bool) -> str:
    skipped, links, stayed = (
        _skipped(records),
        records.all("link"),
        records.all("stayed"),
    )
    if any(path.endswith(".rlib") for link in links for path in link["inputs"]):
        return (
            "rustc made the code of this build. To capture that, put cargo itself "
            "after the --, as in: -- cargo build --release"
        )
    if reasons := [record["reason"] for record in stayed]:
        commonest = statistics.mode(reasons)
        return f"No file of this GCC build can move to clang. For most, {commonest}."
    if UNKNOWN_GCC in skipped:
        return "We know GCC by its name. Give the build one such as arm-none-eabi-gcc."
    if NOT_CLANG in skipped:
        return f"This database is of gcc or another compiler. {_USE_CLANG}"
    if status:
        return f"The build failed, with status {status}, before anything was compiled."
    if skipped and not is_build:
        return "No entry of the database can be replayed, for the reasons above."
    return (
        "No source was compiled by clang or GCC. If the build was up to date, clean "
        "it first. If it compiles in a daemon, a container or a sandbox, use "
        "--compile_commands."
    )


def _take_in_gcc(records: Records, clang: str | None, num_workers: int) -> None:
    """A build that has clang is taken for clang's, whatever else it runs."""
    by_gcc = list(records.all(GCC_COMPILE))
    if any(records.all("compile")) or any(
        r["has_bitcode"] for r in records.all("link")
    ):
        for record in by_gcc:
            records.skip(os.path.basename(record["source"]), NOT_CLANG)
    elif by_gcc:
        note("Translating GCC's compiles for clang...")
        translate_compiles(records, newest_clang(clang), num_workers)
        for record in records.all("stayed"):
            records.skip(
                os.path.basename(record["source"]),
                f"stays with GCC, since {record['reason']}",
            )


def _run(flags: argparse.Namespace) -> int:
    if flags.compile_commands and flags.command:
        raise UserError("Give either --compile_commands or a build command, not both.")
    entries = read_database(flags.compile_commands) if flags.compile_commands else []
    command = [] if entries else wrapped(flags.command, "make -j8")
    return capture(
        flags.output_dir, command, entries, flags.num_workers, flags.clang
    ).status


def capture(
    folder: Path,
    command: Sequence[str],
    entries: Sequence[Entry] = (),
    num_workers: int | None = None,
    clang: str | None = None,
) -> Ending:
    """Captures a build, or else replays `entries`. GCC's compiles are for `clang`."""
    folder = folder.resolve()
    if not is_empty_or_absent(folder):
        raise UserError(
            f"{folder} is not empty. Delete it, or name a new --output_dir."
        )
    if not os.access(next(p for p in folder.parents if p.exists()), os.W_OK):
        raise UserError(
            f"Cannot create {folder}. Name an --output_dir that you can write."
        )
    # Outside the output's folder, which the build's own `clean` may remove.
    with tempfile.TemporaryDirectory(prefix="compiler_opt.") as scratch:
        records, status = Records(Path(scratch)), 0
        if entries:
            note(f"Replaying {len(entries)} compile commands...")
            replay_database(list(entries), records, num_workers or available_cores())
        elif is_cargo(command):
            status = run_cargo(command, records)
        else:
            status = run_build(command, records)
        _take_in_gcc(records, clang, num_workers or available_cores())
        links = list(records.all("link"))
        if not (any(records.all("compile")) or any(r["has_bitcode"] for r in links)):
            _show_skipped(_skipped(records))
            complain(_why_empty(records, status, bool(command)))
            return Ending(status or 1)
        if not is_empty_or_absent(folder):
            folder = Path(tempfile.mkdtemp(prefix="corpus.", dir=folder))
            warn("the build wrote into --output_dir, so the corpus goes below it.")
        with staged_directory(folder) as staged:
            outcome = Assembler(records, staged).assemble()
            if (
                any(r.get("is_gcc") for r in records.all("compile"))
                and not outcome.programs
            ):
                _show_skipped(_skipped(records))
                raise UserError(
                    "No link of this GCC build was recorded, and its image is what "
                    "every figure is measured against. Capture a clean build that "
                    "links it."
                )
        skipped = _skipped(records)
    _show_outcome(outcome, folder)
    _show_skipped(skipped)
    if len(skipped.get(NOT_CLANG, ())) > len(outcome.modules):
        warn(f"most sources were not compiled by clang. {_USE_CLANG}")
    if outcome.overfull:
        note(
            f"{some_of(outcome.overfull)} does not fit in its memory. Its link is "
            "recorded, for `shrink`, but not what the build would have made after it."
        )
    elif status:
        warn(
            f"the build failed, with status {status}. The corpus has only a part of it."
        )
    return Ending(status, bool(outcome.overfull))


def main(argv: Sequence[str], prog: str) -> int:
    parser = new_parser(prog, __doc__)
    parser.add_argument("--output_dir", type=path, required=True, help="the new corpus")
    parser.add_argument(
        "--compile_commands",
        type=path,
        metavar="FILE",
        help="replay this compile_commands.json, which has no links",
    )
    parser.add_argument(
        "--clang", help="for a GCC build: the clang to translate it for"
    )
    add_workers_flag(parser)
    parser.add_argument("command", nargs=argparse.REMAINDER, help="-- BUILD COMMAND")
    return run_command(parser, argv, _run)
