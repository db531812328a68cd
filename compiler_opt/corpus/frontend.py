"""Makes a corpus module's bitcode from one front-end (-cc1) command."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.corpus.command_line import (
    without_flags,
    without_lto,
    without_outputs,
)
from compiler_opt.toolchain.process import run

_TIMEOUT_SECONDS = 3600


def unoptimized_bitcode(job: Sequence[str], cwd: Path, for_lto: bool = False) -> bytes:
    """`job` is a command from `clang -###`, which ends with `-x LANGUAGE SOURCE`."""
    clang, *flags = job[:-3]
    command = without_lto(without_outputs(flags), keep_front_end=for_lto)
    flags = list(without_flags(command, ["-emit-obj"]))
    # The order of each value's uses steers the optimiser. Keeping it makes the
    # replayed object equal to the one that the build made.
    emit = ["-emit-llvm-bc", "-emit-llvm-uselists", "-disable-llvm-passes", "-w"]
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "module.bc")
        run(
            [clang, *flags, *emit, *job[-3:], "-o", str(output)],
            _TIMEOUT_SECONDS,
            cwd=cwd,
        )
        return output.read_bytes()


def imported_bitcode(job: Sequence[str], cwd: Path) -> bytes:
    """What a -fthinlto-index compile optimises: its module, after importing."""
    clang, *flags = job[:-3]
    with tempfile.TemporaryDirectory() as scratch:
        output = ["-save-temps=obj", "-o", f"{scratch}/module"]
        argv = [clang, *without_outputs(flags), *job[-3:], *output]
        run(argv, _TIMEOUT_SECONDS, cwd=cwd)
        return Path(scratch, "module.3.import.bc").read_bytes()
