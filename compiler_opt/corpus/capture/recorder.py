"""Stands in for a compiler or linker of the build: runs it, then records it.

This starts once for each of the build's commands, so it uses only the standard library.
"""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from compiler_opt.base.files import digest
from compiler_opt.binary.sizes import measure
from compiler_opt.corpus.capture.edit import Edit
from compiler_opt.corpus.capture.link_step import record_failed_link, record_link
from compiler_opt.corpus.capture.records import GCC_COMPILE, UNKNOWN_GCC, Records
from compiler_opt.toolchain.driver import parse_jobs, wasm_opt_level, with_flags
from compiler_opt.toolchain.gcc.command import GccCommand
from compiler_opt.toolchain.link_line import is_lld
from compiler_opt.toolchain.process import exit_like, run
from compiler_opt.toolchain.response_files import expand_response_files

FOLDER_VARIABLE = "COMPILER_OPT_CAPTURE"
# These tell the tools that a driver starts where its own command is kept.
_DRIVER_VARIABLE, _GCC_VARIABLE = "COMPILER_OPT_DRIVER", "COMPILER_OPT_GCC"
_DRIVER_READS = """PATH COMPILER_PATH LIBRARY_PATH CPATH C_INCLUDE_PATH
    CPLUS_INCLUDE_PATH CCC_OVERRIDE_OPTIONS SOURCE_DATE_EPOCH""".split()


def main() -> None:
    kind, tool, *argv = sys.argv[1:]
    environment = {**os.environ, "COMPILER_OPT_RECORDED": "1"}
    # Without the variable, the tools that we run for ourselves are left alone.
    records = Records(Path(os.environ.pop(FOLDER_VARIABLE)))
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])

    @contextlib.contextmanager
    def harmless() -> Iterator[None]:
        """No trouble of ours may fail the user's command."""
        try:
            yield
        except Exception as error:
            records.lose(" ".join(argv[:1] + argv[-1:]), error)

    edit = None
    with harmless():
        command, cwd = [os.path.abspath(tool), *argv[1:]], Path.cwd()
        edit = Edit(records, command, cwd) if kind == "editor" else None
        if kind in ("clang", "gcc"):
            variable = _DRIVER_VARIABLE if kind == "clang" else _GCC_VARIABLE
            environment |= _keep_driver_command(records, command, cwd, variable)
    status = subprocess.call(argv, executable=tool, env=environment, close_fds=False)
    records.origin = {
        "driver": environment.get(_GCC_VARIABLE if kind == "gcc" else _DRIVER_VARIABLE),
        "gcc_driver": environment.get(_GCC_VARIABLE),
        "seconds": round(sum(os.times()[2:4]), 2),
    }
    with harmless():
        if kind == "linker" and status >= 0:
            keeps_empty = not is_lld(command[0])
            expanded = expand_response_files(command, cwd, keeps_empty=keeps_empty)
            (record_failed_link if status else record_link)(records, expanded, cwd)
        elif kind == "clang" and not status:
            _record_clang(records, command, cwd)
        elif kind == "gcc" and not status:
            _record_gcc(records, GccCommand(expand_response_files(command, cwd)), cwd)
        elif kind == "cc1" and not status:
            _record_unknown_gcc(records, command, cwd)
        elif edit and not status:
            edit.record()
    exit_like(status)


def _keep_driver_command(
    records: Records, argv: Sequence[str], cwd: Path, variable: str
) -> dict[str, str]:
    expanded = expand_response_files(argv, cwd)
    if expanded[1:2] not in (["-cc1"], ["-cc1as"]):
        read = {name: os.environ[name] for name in _DRIVER_READS if name in os.environ}
        command = {"argv": expanded, "directory": str(cwd), "environment": read}
        return {variable: records.keep(json.dumps(command).encode())}
    return {}


def _record_gcc(records: Records, command: GccCommand, cwd: Path) -> None:
    for place in command.sources if command.makes_objects else ():
        with tempfile.TemporaryDirectory() as scratch:
            made = cwd / command.object_of(place)
            if not command.only_compiles:
                # Its link took in a temporary object, which this one equals.
                made = Path(scratch, "made.o")
                run(
                    command.compile_of(
                        place, str(made), [command.tool, *command.general]
                    ),
                    None,
                )
            source = str(cwd / command.argv[place])
            if made.is_file():
                key = digest(made.read_bytes())
                records.add(
                    GCC_COMPILE,
                    source=source,
                    place=place,
                    directory=str(cwd),
                    object=key,
                )


def _record_unknown_gcc(records: Records, argv: Sequence[str], cwd: Path) -> None:
    sources = [arg for arg in argv[1:] if os.path.isfile(cwd / arg)]
    if sources and "-E" not in argv:
        records.skip(sources[0], UNKNOWN_GCC)


def _record_clang(records: Records, argv: Sequence[str], cwd: Path) -> None:
    expanded = expand_response_files(argv, cwd)
    if expanded[1:2] in (["-cc1"], ["-cc1as"]):
        records.add_job(expanded, cwd, has_run=True)
    elif "-###" not in expanded:
        # The driver's other jobs were processes of their own, and were seen as such.
        listing = run(with_flags(argv, ["-###"]), timeout=60)
        if "(in-process)" in listing:
            records.add_job(parse_jobs(listing)[0], cwd, has_run=True)
        if level := wasm_opt_level(jobs := parse_jobs(listing)):
            output = os.path.normpath(cwd / jobs[-1][-1])
            size = measure(Path(output)).text
            records.add("wasm-opt", output=output, wasm_opt=level, built_bytes=size)
