"""The lever that reverses inlining decisions: try many at once, then confirm."""

import numpy as np

from compiler_opt.base.console import note
from compiler_opt.build.built import Built, Failed
from compiler_opt.problems.inlining.calls import Namer
from compiler_opt.problems.inlining.trials import Move, Result, results_of
from compiler_opt.recipe.tuning import format_rule, parse_rule
from compiler_opt.search.changes import ban_of
from compiler_opt.search.folder import TuningFolder
from compiler_opt.search.levers.confirming import choose, confirm, with_moves
from compiler_opt.search.levers.moves import Experience, Moves
from compiler_opt.search.state import SearchState

# Trials share a confirmation, but more of their savings clash the more there are.
_TRIALS_A_ROUND = 4
_BUILDS_TO_CONFIRM = 2


class InliningLever:
    name = "inlining"

    def __init__(self, state: SearchState, folder: TuningFolder) -> None:
        self._state, self._folder = state, folder
        self._tried = folder.tried(state.search)
        self._exhausted_at: Built | None = None
        self._has_shown_failure = False

    @property
    def is_exhausted(self) -> bool:
        return self._exhausted_at is self._state.bare

    def run_round(self, rng: np.random.Generator) -> str | None:
        state = self._state
        search, base = state.search, state.bare
        after = _BUILDS_TO_CONFIRM + state.has_late_changes
        budget, cost = state.budget, state.trial_cost
        count = budget.batch_of(_TRIALS_A_ROUND, cost, after)
        # The end of the budget may still cover one trial, with no second confirmation.
        if not (count := count or budget.batch_of(1, cost, after - 1)):
            return None
        experience, namer = Experience(search.experience), Namer(base)
        promising = set(map(parse_rule, search.promising))
        tried = {
            rule: seen for rule, seen in self._tried.items() if rule not in promising
        }
        assert base.recipe.policy
        moves, banned = (
            Moves(base, base.recipe.policy, namer, tried),
            set(search.banned),
        )
        if banned:
            moves.untried = [
                m for m in moves.untried if ban_of("calls", m.calls) not in banned
            ]
        if not (trials := moves.plan(count, experience, promising, rng)):
            self._exhausted_at = base
            return None

        builds = state.candidates.build_all(
            [with_moves(base, trial) for trial in trials], base, may_be_kept=False
        )
        results = [
            r
            for each in zip(trials, builds, strict=True)
            for r in self._measure(*each, namer)
        ]
        for result in results:
            for move in result.moves:
                experience.add(move.kind, result.saved_bytes / len(result.moves))
        chosen, clashing = choose(results)
        confirmed = confirm(
            state.candidates.build, base, chosen, namer, self._can_afford
        )

        promising -= {move.rule for trial in trials for move in trial}
        if state.offer_bare(confirmed, self.name):
            promising |= {move.rule for result in clashing for move in result.moves}
        search.promising = sorted(format_rule(*rule) for rule in promising)
        return f"{sum(map(len, trials)):6,} moves"

    def _measure(
        self, trial: list[Move], build: Built | Failed, namer: Namer
    ) -> list[Result]:
        base = self._state.bare
        if isinstance(build, Built):
            results = results_of(base, build, trial, namer)
        else:
            if not self._has_shown_failure:
                note(f"Some inlining moves are rejected, since with them {build}")
            self._has_shown_failure = True
            # The better half gets another chance, among other moves.
            trial = trial[len(trial) // 2 :]
            results = [Result(trial, 0, frozenset())]
        end = self._folder.add_moves(base, results, isinstance(build, Built))
        self._state.search.tried_to = end
        for move in trial:
            self._tried.setdefault(move.rule, set()).add(move.situation)
        return results

    def _can_afford(self, has_result: bool) -> bool:
        state = self._state
        budget, builds = state.budget, 1 + state.has_late_changes
        # Running a little late is better than losing a whole round.
        if has_result and budget.seconds_left < builds * budget.build_seconds:
            return False
        return budget.compiles_left >= builds * state.trial_cost
