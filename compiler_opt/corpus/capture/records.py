"""The folder where a capture's many processes leave what they saw."""

import contextlib
import json
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from compiler_opt.base.errors import UserError
from compiler_opt.base.files import digest, write_atomically
from compiler_opt.base.scratch import disk_full, is_out_of_space
from compiler_opt.corpus.command_line import (
    PROFILE_FLAGS,
    applies_policy,
    for_replay,
    without_lto,
)
from compiler_opt.corpus.frontend import imported_bitcode, unoptimized_bitcode
from compiler_opt.toolchain.driver import lto_kind
from compiler_opt.toolchain.process import ToolError

NOT_CLANG = "not compiled by clang"
UNKNOWN_GCC = "compiled by a GCC whose name does not end in gcc, g++, cc or c++"
# The kind of record that a compile by GCC leaves, until it is translated.
GCC_COMPILE = "gcc"
_ASSEMBLY = "assembly, which has nothing to inline"
# Files that are there until something goes wrong. intercept.c knows the second.
_HAD_ROOM, _WAS_SEEN = "had-room", "was-seen"
_ASSEMBLY_SUFFIXES = (".s", ".S", ".sx", ".asm")


class Records:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        # What every record says of the command that it comes from.
        self.origin: dict[str, Any] = {}

    def add(self, kind: str, **fields: Any) -> None:
        text = json.dumps({"time": time.time_ns(), **self.origin, **fields})
        write_atomically(self.folder / kind / f"{digest(text)}.json", text, sync=False)

    def all(self, kind: str) -> Iterator[dict[str, Any]]:
        """The records of one kind, oldest first."""
        files = (self.folder / kind).glob("*.json")
        records = (json.loads(file.read_bytes()) for file in files)
        return iter(sorted(records, key=lambda record: record["time"]))

    def skip(self, name: str, reason: str) -> None:
        self.add("skipped", name=name, reason=reason)

    @contextlib.contextmanager
    def whole(self) -> Iterator[None]:
        """Raises UserError if a process of the build had to leave a record out."""
        markers = [self.folder / name for name in (_HAD_ROOM, _WAS_SEEN)]
        for marker in markers:
            marker.touch()
        yield
        if not markers[0].exists():
            raise disk_full(self.folder.parent)
        if not markers[1].exists():
            raise UserError(
                "A part of the build could not be recorded, though it ran. Does the "
                f"build empty {self.folder.parent}, or hide it or {sys.executable}? "
                "Set TMPDIR to another folder, or use --compile_commands."
            )

    def lose(self, name: str, error: Exception) -> None:
        """Never raises. A full disk still lets a file be deleted."""
        is_full = is_out_of_space(str(error))
        with contextlib.suppress(OSError):
            if not is_full:
                return self.skip(name, f"cannot be recorded: {error}")
        with contextlib.suppress(OSError):
            (self.folder / (_HAD_ROOM if is_full else _WAS_SEEN)).unlink()

    def keep(self, data: bytes) -> str:
        """Stores a file's content, and returns the key to it."""
        key = digest(data)
        if not self.kept(key).exists():
            write_atomically(self.kept(key), data, sync=False)
        return key

    def kept(self, key: str) -> Path:
        return self.folder / "kept" / key

    def add_job(self, job: Sequence[str], cwd: Path, *, has_run: bool) -> None:
        """Records one of the commands that clang's driver runs."""
        source = job[-1]
        if job[1] == "-cc1as" or (
            job[1] == "-cc1" and source.endswith(_ASSEMBLY_SUFFIXES)
        ):
            # A .S file is preprocessed and then assembled. It counts once.
            if "-main-file-name" in job:
                self.skip(job[job.index("-main-file-name") + 1], _ASSEMBLY)
        elif job[1] != "-cc1" or not {"-emit-obj", "-S", "-emit-llvm-bc"} & set(job):
            return
        elif source == "-" or source.startswith("/dev/"):
            self.skip(source, "read from a pipe or a device")
        elif job[-2] == "ir" and any(a.startswith("-save-temps") for a in job):
            return  # A later stage, whose first is recorded.
        else:
            try:
                self.add_compile(job, cwd, has_run)
            except ToolError as error:
                self.skip(source, f"clang failed: {first_error(error)}")
            except OSError as error:
                if is_out_of_space(str(error)):
                    raise
                self.skip(source, f"cannot be recorded: {error}")

    def add_compile(
        self, job: Sequence[str], cwd: Path, has_run: bool, **fields: Any
    ) -> None:
        """Raises ToolError. `fields` add to the record's own, or replace them."""
        output = cwd / job[job.index("-o") + 1]
        made = digest(output.read_bytes()) if has_run and output.is_file() else None
        profiles, job = {}, list(job)
        for position, arg in enumerate(job):
            flag, _, value = arg.partition("=")
            if flag in PROFILE_FLAGS:
                job[position] = f"{flag}={cwd / value}"
                profiles[str(cwd / value)] = self.keep((cwd / value).read_bytes())
        index_file = next(
            (a.partition("=")[2] for a in job if a.startswith("-fthinlto-index=")), None
        )
        # Only a recorded link can show that a source was built for LTO.
        lto = lto_kind(job) if has_run and not index_file else None
        command = for_replay(job[1:-3])
        if index_file:
            bitcode, index = imported_bitcode(job, cwd), (cwd / index_file).read_bytes()
        else:
            bitcode, index = unoptimized_bitcode(job, cwd, for_lto=bool(lto)), b""
        self.add(
            "compile",
            clang=job[0],
            source=str(cwd / job[-1]),
            command=command if lto else without_lto(command),
            # Its output is assembly or bitcode, of which another tool makes the object.
            is_staged="-emit-obj" not in job and not lto,
            lto=lto,
            had_policy=applies_policy(job),
            profiles=profiles,
            bitcode=self.keep(bitcode),
            index=self.keep(index) if index else None,
            # The earlier compile's output, which this one continues.
            continues=index_file and digest((cwd / job[-1]).read_bytes()),
            **{"object": made, **fields},
        )


def first_error(error: Exception) -> str:
    lines = str(error).splitlines() or [""]
    return next((line for line in lines if "error" in line), lines[0])
