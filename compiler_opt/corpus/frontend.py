"""Makes a corpus module's bitcode from one front-end (-cc1) command."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.corpus.command_line import (
    without_flags,
    without_lto,
    without_outputs,
)
from compiler_opt.llvm.process import run

_TIMEOUT_SECONDS = 3600


def unoptimized_bitcode(job: Sequence[str], cwd: Path) -> bytes:
    """`job` is a command from `clang -###`, which ends with `-x LANGUAGE SOURCE`."""
    clang, *flags = job[:-3]
    flags = list(
        without_flags(without_lto(without_outputs(flags)), ["-emit-obj", "-S"])
    )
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
