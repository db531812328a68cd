"""Which modules train, and which are set aside."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from compiler_opt.base.console import warn
from compiler_opt.base.errors import UserError
from compiler_opt.base.files import digest
from compiler_opt.build.collector import Collector
from compiler_opt.rl.state.checkpoint import State

NOTHING_TO_LEARN = "it has no inlining decisions"
_FAILED_ROUNDS_ALLOWED = 2
# Whether most modules fail is judged on this many of the latest, at least and at most.
_FEWEST_JUDGED, _MOST_JUDGED = 16, 64


class ModuleSampler:
    def __init__(
        self,
        names: Iterable[str],
        collector: Collector,
        state: State,
        root: Path,
        chances: Mapping[str, float],
    ) -> None:
        self._collector, self._state, self._root = collector, state, root
        self._names, self._chances = list(names), chances

    def choose(self, count: int, rng: np.random.Generator) -> list[str]:
        left_out = {*self._state.held_out, *self._state.set_aside}
        usable = [name for name in self._names if name not in left_out]
        if not usable:
            reasons = self._state.set_aside.items()
            name, reason = min(reasons, key=lambda item: item[1] == NOTHING_TO_LEARN)
            raise UserError(f"No module is left to train on. {name}: {reason}")
        odds = np.array([self._chances[n] for n in usable if self._chances])
        shares = odds / odds.sum() if self._chances else None
        chosen = rng.choice(len(usable), min(count, len(usable)), False, shares)
        return [usable[index] for index in chosen]

    def review(self, has_decisions: dict[str, bool | None]) -> None:
        """Takes a round's verdict on each module, which is None if it failed."""
        state = self._state
        failed = [name for name, verdict in has_decisions.items() if verdict is None]
        state.recent_failures += [v is None for v in has_decisions.values()]
        recent = state.recent_failures = state.recent_failures[-_MOST_JUDGED:]
        if failed and len(recent) >= _FEWEST_JUDGED and 2 * sum(recent) > len(recent):
            raise self._collector.too_many_failed(failed[0], sum(recent), len(recent))
        for name, verdict in has_decisions.items():
            if verdict is None:
                self._note_failure(name)
                continue
            state.failed_rounds.pop(name, None)
            if not verdict:
                state.set_aside[name] = NOTHING_TO_LEARN

    def _note_failure(self, name: str) -> None:
        state = self._state
        state.failed_rounds[name] = state.failed_rounds.get(name, 0) + 1
        if state.failed_rounds[name] < _FAILED_ROUNDS_ALLOWED:
            return
        failure = self._collector.failures[name]
        folder = self._root.absolute() / "failures" / digest(name)[:12]
        command = self._collector.compiler.reproducer(failure.job, folder)
        advice = f"To reproduce it: {command}"
        state.set_aside[name] = f"{failure.message}\n{advice}"
        warn(f"{name} keeps failing, and is left out from now on. {advice}")
