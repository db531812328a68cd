"""Runs the user's tests on a build's programs."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from compiler_opt.base.errors import UserError
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built
from compiler_opt.build.collector import indented
from compiler_opt.build.image_check import Harm
from compiler_opt.build.runnable import write_programs
from compiler_opt.toolchain.link_line import under
from compiler_opt.toolchain.process import OutOfTime, ToolError, run

_FIRST_RUN_SECONDS = 3600


class UserTests:
    def __init__(self, command: str, builder: Builder, baseline: Built) -> None:
        """Refuses a command that could not tell a good build from a bad one."""
        self._command, self._builder = command, builder
        self._limit: float = _FIRST_RUN_SECONDS
        if not baseline.links:
            raise UserError("--check needs programs, and this corpus recorded no link.")
        started = time.monotonic()
        if problem := self._problem(baseline):
            raise UserError(
                f"--check fails even on the unchanged programs:\n{indented(problem)}\n"
                "It runs in this folder, with the programs in $PROGRAM_DIR."
            )
        self._limit = 10 + 10 * (time.monotonic() - started)
        if not self._problem(baseline, spoilt=True):
            raise UserError(
                "--check passes even when the programs cannot run, so it does not test "
                'them. Run "$PROGRAM", or those in "$PROGRAM_DIR", and put the '
                "command in single quotes."
            )

    def _problem(self, built: Built, *, spoilt: bool = False) -> str | None:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_programs(
                self._builder.on(self._builder.collector.branch()), built, folder
            )
            names = [p.name for p in built.programs if p.link]
            for program in names if spoilt else ():
                under(folder, program).write_text("#!/bin/sh\nexit 99\n")
            first = min(names, key=lambda program: program in built.plan.libraries)
            variables = {"PROGRAM": str(under(folder, first)), "PROGRAM_DIR": name}
            deadline = self._builder.collector.deadline
            left = deadline.seconds_left
            limit = self._limit if left is None else min(self._limit, left)
            try:
                run(["/bin/sh", "-c", self._command], limit, env=variables)
            except ToolError as error:
                if deadline.seconds_left == 0:
                    raise OutOfTime from None
                return str(error)
        return None

    def harms(self, built: Built) -> Iterator[Harm]:
        if problem := self._problem(built):
            yield Harm(f"--check fails:\n{indented(problem)}")
