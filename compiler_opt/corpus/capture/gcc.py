"""Turns a build's GCC compiles into modules for clang, once the build has ended."""

import concurrent.futures
import functools
import json
import os
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.base.errors import UserError
from compiler_opt.corpus.capture.lineage import Record
from compiler_opt.corpus.capture.records import GCC_COMPILE, Records, first_error
from compiler_opt.toolchain.clang import Clang
from compiler_opt.toolchain.driver import driver_jobs, optimizes_for_size
from compiler_opt.toolchain.gcc.command import GccCommand
from compiler_opt.toolchain.gcc.options import GCC_LTO, StaysWithGcc
from compiler_opt.toolchain.gcc.translation import clang_options
from compiler_opt.toolchain.process import ToolError, run


def translate_compiles(records: Records, clang: Clang, num_workers: int) -> None:
    """Adds a `compile` record for each, or else a `stayed` one."""
    options_for = functools.cache(_options_or_reason)

    def translate(record: Record) -> None:
        command, cwd = _command(records, record), Path(record["directory"])
        place, source = record["place"], record["source"]
        own = Records(records.folder)
        own.origin = {name: record[name] for name in ("driver", "seconds")}
        found = options_for(
            command.tool, (*command.general,), command.sources[place], clang, cwd
        )
        try:
            if isinstance(found, str):
                raise StaysWithGcc(found)
            argv = [clang.path, *command.compile_of(place, "unused.o", found)]
            own.add_compile(
                driver_jobs(argv, cwd)[0],
                cwd,
                has_run=False,
                object=record["object"],
                is_gcc=True,
                is_for_speed=not optimizes_for_size(command.general),
            )
        except (StaysWithGcc, ToolError) as error:
            reason = refusal(error) if isinstance(error, ToolError) else str(error)
            own.add("stayed", source=source, object=record["object"], reason=reason)

    with concurrent.futures.ThreadPoolExecutor(num_workers) as threads:
        list(threads.map(translate, _for_the_target(records, clang)))


def refusal(error: Exception) -> str:
    return f"clang refuses it: {first_error(error).rpartition('error: ')[2]}"


def _options_or_reason(
    gcc: str, options: Sequence[str], language: str, clang: Clang, cwd: Path
) -> list[str] | str:
    try:
        return clang_options(gcc, options, language, clang, cwd)
    except StaysWithGcc as reason:
        return str(reason)


def _command(records: Records, record: Record) -> GccCommand:
    return GccCommand(json.loads(records.kept(record["driver"]).read_bytes())["argv"])


def _for_the_target(records: Records, clang: Clang) -> list[Record]:
    """Beside a cross compiler, this machine's GCC only builds the build's own tools."""

    @functools.cache
    def is_native(gcc: str) -> bool:
        try:
            processor, *system = run([gcc, "-dumpmachine"], 60).strip().split("-")
        except ToolError:
            return False
        return clang.target.startswith(processor) and "linux" in system

    commands = [
        (record, _command(records, record)) for record in records.all(GCC_COMPILE)
    ]
    has_cross = not all(is_native(command.tool) for _, command in commands)
    chosen = []
    for record, command in commands:
        if has_cross and is_native(command.tool):
            records.skip(
                os.path.basename(record["source"]), "compiled for this machine"
            )
        elif (
            any(map(GCC_LTO.fullmatch, command.general))
            and "-fno-lto" not in command.general
        ):
            raise UserError(
                "This build uses GCC's -flto, whose link we cannot repeat. Capture it "
                "without that flag. The search then says what GCC's -flto saves, and "
                "--allow=lto lets it use clang's."
            )
        else:
            chosen.append(record)
    return chosen
