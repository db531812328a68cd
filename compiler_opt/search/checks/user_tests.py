"""Runs the user's tests on a build's programs."""

import time
from collections.abc import Iterator

from compiler_opt.base.errors import UserError
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built
from compiler_opt.build.collector import indented
from compiler_opt.build.image_check import Harm
from compiler_opt.search.checks.user_command import UserCommand
from compiler_opt.toolchain.process import ToolError

_FIRST_RUN_SECONDS = 3600


class UserTests:
    def __init__(self, command: str, builder: Builder, baseline: Built) -> None:
        """Refuses a command that could not tell a good build from a bad one."""
        self._command = UserCommand(command, builder)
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
        with self._command.programs_of(built) as programs:
            for path in programs.files.values() if spoilt else ():
                path.write_text("#!/bin/sh\nexit 99\n")
            try:
                self._command.run(programs, self._limit)
            except ToolError as error:
                return str(error)
        return None

    def harms(self, built: Built) -> Iterator[Harm]:
        if problem := self._problem(built):
            yield Harm(f"--check fails:\n{indented(problem)}")
