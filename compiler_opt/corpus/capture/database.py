"""Replays a compilation database (compile_commands.json)."""

import concurrent.futures
import dataclasses
import os
import shlex
import shutil
from pathlib import Path

import msgspec

from compiler_opt.base.documents import Text, read_json
from compiler_opt.base.errors import UserError
from compiler_opt.corpus.capture.records import NOT_CLANG, Records, first_error
from compiler_opt.corpus.command_line import without_flags
from compiler_opt.toolchain.driver import parse_jobs, with_flags
from compiler_opt.toolchain.process import ToolError, run

_WRAPPERS = {"ccache", "sccache", "distcc", "icecc", "buildcache", "compiler-opt"}
# With these, a compile reads a file that an earlier stage writes, and we run none.
_IN_STAGES = ("-save-temps", "--save-temps", "-no-integrated-cpp", "-fembed-bitcode")
_FIX = "Generate it again, such as with cmake -DCMAKE_EXPORT_COMPILE_COMMANDS=ON."


@dataclasses.dataclass(frozen=True)
class _Fields:
    directory: Text
    file: Text
    arguments: list[Text] | None = None
    command: Text = ""


@dataclasses.dataclass(frozen=True)
class Entry:
    directory: Path
    file: str
    argv: tuple[str, ...]


def read_database(path: Path) -> list[Entry]:
    """Its distinct entries, less the wrappers in front of their compilers."""
    path = path / "compile_commands.json" if path.is_dir() else path
    document = read_json(path, _FIX, limit_mb=512)
    if not isinstance(document, list) or not document:
        raise UserError(
            f"{path} is not a list of compile commands, or is empty. {_FIX}"
        )
    entries = []
    for number, fields in enumerate(document, start=1):
        try:
            entries.append(
                _entry(msgspec.convert(fields, _Fields), path.absolute().parent)
            )
        except (msgspec.ValidationError, ValueError) as error:
            raise UserError(
                f"Entry {number} of {path} is not valid: {error}. {_FIX}"
            ) from None
    return list(dict.fromkeys(entries))


def _entry(fields: _Fields, base: Path) -> Entry:
    argv = fields.arguments or shlex.split(fields.command + " ")
    while argv and os.path.basename(argv[0]) in _WRAPPERS:
        is_launcher = argv[1:2] == ["launch"] and "--" in argv
        argv = argv[argv.index("--") + 1 if is_launcher else 1 :]
    if not argv:
        raise ValueError("it names no compiler, in 'arguments' or 'command'")
    return Entry(base / fields.directory, fields.file, tuple(argv))


def replay_database(entries: list[Entry], records: Records, num_workers: int) -> None:
    threads = concurrent.futures.ThreadPoolExecutor(num_workers)
    try:
        list(threads.map(lambda entry: _replay(entry, records), entries))
    finally:
        threads.shutdown(cancel_futures=True)


def _replay(entry: Entry, records: Records) -> None:
    compiler = entry.argv[0]
    if not entry.directory.is_dir():
        return records.skip(entry.file, f"its directory {entry.directory} is gone")
    if not shutil.which(
        str(entry.directory / compiler) if "/" in compiler else compiler
    ):
        looks_like_gcc = compiler.rstrip("0123456789.-").endswith(("gcc", "g++"))
        reason = NOT_CLANG if looks_like_gcc else f"its compiler {compiler} is missing"
        return records.skip(entry.file, reason)
    try:
        argv = with_flags(without_flags(entry.argv, _IN_STAGES), ["-###"])
        listing = run(argv, 60, cwd=entry.directory, env={"CCACHE_DISABLE": "1"})
    except ToolError as error:
        return records.skip(entry.file, f"the compiler failed: {first_error(error)}")
    if "clang version" not in listing:
        return records.skip(entry.file, NOT_CLANG)
    jobs = parse_jobs(listing)
    if not jobs:
        records.skip(
            entry.file, f"the compiler failed: {first_error(ToolError(listing))}"
        )
    for job in jobs:
        records.add_job(job, entry.directory, has_run=False)
