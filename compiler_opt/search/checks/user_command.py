"""Runs a command of the user's on a build's programs."""

import contextlib
import dataclasses
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built
from compiler_opt.build.runnable import write_programs
from compiler_opt.toolchain.link_line import is_shared, under
from compiler_opt.toolchain.process import OutOfTime, ToolError, run


@dataclasses.dataclass(frozen=True)
class Programs:
    folder: Path
    files: Mapping[str, Path]
    # The name of the one in $PROGRAM.
    main: str
    libraries: list[Path]

    @property
    def executables(self) -> list[Path]:
        return [path for path in self.files.values() if path not in self.libraries]


@dataclasses.dataclass(frozen=True)
class UserCommand:
    text: str
    builder: Builder

    @contextlib.contextmanager
    def programs_of(self, built: Built) -> Iterator[Programs]:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_programs(
                self.builder.on(self.builder.collector.branch()), built, folder
            )
            steps = {p.name: p.link for p in built.programs if p.link}
            files = {program: under(folder, program) for program in steps}
            main = min(files, key=lambda program: program in built.plan.libraries)
            shared = (n for n, step in steps.items() if is_shared(step.arguments))
            yield Programs(folder, files, main, [files[name] for name in shared])

    def run(
        self, programs: Programs, seconds: float, more: Mapping[str, str] | None = None
    ) -> str:
        """Returns what it printed, or raises ToolError."""
        variables = {
            "PROGRAM": str(programs.files[programs.main]),
            "PROGRAM_DIR": str(programs.folder),
            **(more or {}),
        }
        deadline = self.builder.collector.deadline
        left = deadline.seconds_left
        try:
            limit = seconds if left is None else min(seconds, left)
            return run(["/bin/sh", "-c", self.text], limit, env=variables)
        except ToolError:
            if deadline.seconds_left == 0:
                raise OutOfTime from None
            raise
