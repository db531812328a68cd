"""Makes a corpus module from one front-end (-cc1) command."""

from collections.abc import Sequence
from pathlib import Path

from compiler_opt.corpus._command_line import for_replay, format_cmd, without_flags
from compiler_opt.llvm._process import run

_TIMEOUT_SECONDS = 3600
# Forced includes shape the source, so they stay until the bitcode is written.
_FORCED_INCLUDES = ("-include", "-include-pch", "-imacros")


def write_module(job: Sequence[str], cwd: Path, stem: Path) -> None:
    """Writes `stem`.bc, before any optimisation, and the `stem`.cmd that finishes it.

    `job` is a command from `clang -###`, which ends with `-x LANGUAGE SOURCE`.
    """
    clang, *flags = job[:-3]
    command = for_replay(flags)
    includes = [
        arg
        for flag, value in zip(flags, flags[1:], strict=False)
        if flag in _FORCED_INCLUDES
        for arg in (flag, value)
    ]
    stem.parent.mkdir(parents=True, exist_ok=True)
    # The order of each value's uses steers the optimiser. Keeping it makes the
    # replayed object equal to the one that the build made.
    emit = ["-emit-llvm-bc", "-emit-llvm-uselists", "-disable-llvm-passes", "-w"]
    frontend = [*without_flags(command, ["-emit-obj", "-S"]), *includes, *emit]
    run([clang, *frontend, *job[-3:], "-o", f"{stem}.bc"], _TIMEOUT_SECONDS, cwd=cwd)
    Path(f"{stem}.cmd").write_bytes(format_cmd(command))
