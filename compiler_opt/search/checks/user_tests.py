"""Runs the user's tests on a build's programs, and finds the lines to blame."""

import bisect
import tempfile
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from compiler_opt.base.console import warn
from compiler_opt.base.errors import UserError
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built
from compiler_opt.build.collector import indented
from compiler_opt.build.runnable import write_programs
from compiler_opt.corpus.link_line import under
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.tuning import Tuning, format_rule, format_steps
from compiler_opt.toolchain.process import OutOfTime, ToolError, run

_FIRST_RUN_SECONDS = 3600
# Beyond so many faults, a round's result is dropped whole.
_MOST_CULPRITS = 8
# A kind of line and its subject, such as ("flag", "outline").
Line = tuple[str, Any]


def ban_of(kind: str, subject: object) -> str:
    """How search.json names what is never to be tried again."""
    return f"{kind} {getattr(subject, 'callee', subject)}"


class UserTests:
    def __init__(self, command: str, builder: Builder, baseline: Built) -> None:
        """Refuses a command that could not tell a good build from a bad one."""
        self._command, self._builder = command, builder
        self._limit: float = _FIRST_RUN_SECONDS
        if not baseline.links:
            raise UserError("--check needs programs, and this corpus recorded no link.")
        started = time.monotonic()
        if problem := self.problem(baseline):
            raise UserError(
                f"--check fails even on the unchanged programs:\n{indented(problem)}\n"
                "It runs in this folder, with the programs in $PROGRAM_DIR."
            )
        self._limit = 10 + 10 * (time.monotonic() - started)
        if not self.problem(baseline, spoilt=True):
            raise UserError(
                "--check passes even when the programs cannot run, so it does not test "
                'them. Run "$PROGRAM", or those in "$PROGRAM_DIR", and put the '
                "command in single quotes."
            )

    def problem(self, built: Built, *, spoilt: bool = False) -> str | None:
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

    def vetted(self, good: Built, candidate: Built, banned: list[str]) -> Built:
        """`candidate`, less what fails the check, or else `good`. Adds to `banned`."""
        before, now = _lines(good.recipe), _lines(candidate.recipe)
        changes = [line for line in now | before if before.get(line) != now.get(line)]

        def attempt(count: int) -> Built | str:
            lines = before | {line: now.get(line) for line in changes[:count]}
            built = self._builder.build(
                _recipe(candidate.recipe, lines), candidate, record=True
            )
            return (
                (self.problem(built) or built)
                if isinstance(built, Built)
                else str(built)
            )

        result: Built | str = self.problem(candidate) or candidate
        for _ in range(_MOST_CULPRITS):
            if isinstance(result, Built) or not changes:
                break
            counts = range(1, len(changes))
            culprit = changes.pop(
                bisect.bisect_left(
                    counts, True, key=lambda n: isinstance(attempt(n), str)
                )
            )
            banned.append(ban_of(*culprit))
            warn(
                f"--check fails with {_described(culprit, now.get(culprit))}, so that "
                f"is dropped:\n{indented(result)}"
            )
            result = attempt(len(changes)) if changes else good
        return result if isinstance(result, Built) else good


def _lines(recipe: Recipe) -> dict[Line, Any]:
    tuning = recipe.tuning or Tuning()
    return {
        **{("flag", name): True for name in recipe.flags},
        ("start", "policy"): (tuning.over_heuristic, tuning.prelink),
        **{("calls", calls): inlines for calls, inlines in tuning.sorted_rules()},
        **{("steps", body): steps for body, steps in sorted(tuning.steps.items())},
    }


def _recipe(like: Recipe, lines: Mapping[Line, Any]) -> Recipe:
    def of(wanted: str) -> dict[Any, Any]:
        found = lines.items()
        return {
            key: value
            for (kind, key), value in found
            if kind == wanted and value is not None
        }

    over_heuristic, prelink = lines["start", "policy"]
    flags = frozenset(of("flag"))
    return like.changed(
        over_heuristic=over_heuristic,
        prelink=prelink,
        flags=flags,
        rules=of("calls"),
        steps=of("steps"),
    )


def _described(line: Line, value: Any) -> str:
    kind, subject = line
    if kind == "start":
        return "the policy's own inlining"
    if value is None:
        return f"the line for {subject} taken out"
    if kind == "calls":
        text = format_rule(subject, value)
    else:
        text = format_steps(subject, value) if kind == "steps" else f"flag {subject}"
    return f"'{' '.join(text.split())}'"
