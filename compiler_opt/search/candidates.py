"""The sequence that every candidate goes through: build, check, mend, keep."""

import bisect
import os
import re
import time
from collections.abc import Sequence

from compiler_opt.base.console import note
from compiler_opt.base.errors import some_of
from compiler_opt.build.budget import Budget
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built, Failed
from compiler_opt.build.image_check import Harm
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.search.changes import Changes, ban_of
from compiler_opt.search.checks.all_checks import Checks
from compiler_opt.search.checks.inlined_calls import InlinedCalls
from compiler_opt.search.porting import Port
from compiler_opt.search.shallower import new_lines_on, with_frames_kept

# How often a candidate is mended in each of two ways, before it is given up.
_MOST_MENDED_FUNCTIONS, _MOST_DROPPED_LINES = 6, 8


class Candidates:
    def __init__(
        self, builder: Builder, checks: Checks, budget: Budget, port: Port | None = None
    ) -> None:
        self._port = port
        self._builder, self._checks, self._budget = builder, checks, budget
        # The lines that did harm, which no lever proposes again.
        self.banned: list[str] = []
        self._said = set[str]()

    def build_all(
        self, recipes: Sequence[Recipe], base: Built, *, may_be_kept: bool = True
    ) -> list[Built | Failed]:
        """Levers measure their moves by this, and send the best on to `keep`."""
        started = time.monotonic()
        builds = self._builder.build_all(
            recipes, base, record=True, optimized=may_be_kept
        )
        seconds = (time.monotonic() - started) / len(recipes)
        if len(recipes) > 1:
            self._budget.batched_seconds = seconds
        elif isinstance(builds[0], Built):
            self._budget.build_seconds = seconds
        return builds

    def build(self, recipe: Recipe, base: Built) -> Built | None:
        (result,) = self.build_all([recipe], base)
        return result if isinstance(result, Built) else None

    def build_if_affordable(self, recipe: Recipe, base: Built) -> Built | None:
        return self.build(recipe, base) if self._can_pay(base) else None

    def _can_pay(self, base: Built) -> bool:
        return self._budget.compiles_left >= base.plan.trial_cost

    def keep(self, built: Built, good: Built, most_bytes: float) -> Built | None:
        """`built`, mended if it does harm. None if that fails, or makes it too large.

        `good` is a build that passes the checks, to trace a harm from.
        """
        candidate: Built | None = built
        leavings = drops = 0
        while candidate and candidate.size.flash <= most_bytes:
            harms = self._checks.harms(candidate, good)
            if not harms:
                return candidate
            if leavings < _MOST_MENDED_FUNCTIONS and (
                recipe := self._mended(candidate, good, harms)
            ):
                leavings += 1
                candidate = self.build_if_affordable(recipe, candidate)
            elif drops < _MOST_DROPPED_LINES:
                drops += 1
                candidate = self._without_harmful_line(candidate, good, harms[0])
            else:
                self._say("A smaller result", harms[0].reason)
                break
        return None

    def _mended(
        self, built: Built, good: Built, harms: Sequence[Harm]
    ) -> Recipe | None:
        """With less done to the functions at fault, if that could end every harm."""
        if harms[0].remedy:
            return harms[0].remedy
        if not all(harm.culprits or harm.deepened for harm in harms):
            return None
        # Where only the compiler has changed, no less can be done to a function.
        is_bare_port = self._port and not built.recipe.needs_plugin
        recipe = None if is_bare_port else self._gentler(built, good, harms)
        return recipe or self._back_with_gcc(built, harms)

    def _back_with_gcc(self, built: Built, harms: Sequence[Harm]) -> Recipe | None:
        names = (name for harm in harms for name in (*harm.culprits, *harm.deepened))
        if not (
            files := self._port and self._port.files_of(names) & built.recipe.ported
        ):
            return None
        self.banned += [ban_of("clang", name) for name in sorted(files)]
        self._say(
            f"clang for {some_of(sorted(map(os.path.basename, files)))}",
            harms[0].reason,
        )
        return built.recipe.unporting(files)

    def _gentler(
        self, built: Built, good: Built, harms: Sequence[Harm]
    ) -> Recipe | None:
        if names := {name for harm in harms for name in harm.culprits}:
            # What is inlined into a function changes it too.
            names |= InlinedCalls.recorded_in(built).with_callees(
                names & built.recipe.left
            )
            return built.recipe.leaving(names) if names - built.recipe.left else None
        names = {name for harm in harms for name in harm.deepened}
        changes = Changes(good.recipe, built.recipe)
        if not (lines := new_lines_on(names, changes, built)):
            return with_frames_kept(names, built)
        self.banned += {ban_of(*line): None for line in lines}
        return changes.recipe_with([n for n in changes.lines if n not in lines])

    def _without_harmful_line(
        self, candidate: Built, good: Built, harm: Harm
    ) -> Built | None:
        """Bisects for the first of the changed lines with which the checks fail."""
        changes = Changes(good.recipe, candidate.recipe)
        lines = changes.lines
        if not lines or (
            self._budget.compiles_left
            < (len(lines) - 1).bit_length() * candidate.plan.trial_cost
        ):
            self._say("A smaller result", harm.reason)
            return None
        reasons = {len(lines): harm.reason}

        def fails(count: int) -> bool:
            (built,) = self.build_all([changes.recipe_with(lines[:count])], candidate)
            if isinstance(built, Failed):
                reasons[count] = str(built)
            elif harms := self._checks.harms(built, good):
                reasons[count] = harms[0].reason
            return count in reasons

        index = bisect.bisect_left(range(1, len(lines)), True, key=fails)
        culprit = lines.pop(index)
        self.banned.append(ban_of(*culprit))
        self._say(changes.describe(culprit), reasons[index + 1])
        if not lines:
            return None
        return self.build_if_affordable(changes.recipe_with(lines), candidate)

    def _say(self, what: str, reason: str) -> None:
        """The same message with other figures is said once."""
        message = f"{what[0].upper()}{what[1:]} is not used: {reason}"
        if (kind := re.sub(r"[\d,]+", "", message)) not in self._said:
            note(message if "\n" in message else f"{message}.")
            self._said.add(kind)
