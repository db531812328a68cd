"""Plans the rounds that the budget covers, and says when a run stops."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence

from compiler_opt.build.budget import Budget
from compiler_opt.build.jobs import Unit
from compiler_opt.rl.data.linked_shares import RoundLinker
from compiler_opt.rl.settings import Settings
from compiler_opt.rl.state.checkpoint import State


@dataclasses.dataclass(frozen=True)
class RoundPlanner:
    settings: Settings
    state: State
    budget: Budget
    units: Mapping[str, Unit]
    linker: RoundLinker
    rollouts_per_unit: int
    evaluation_cost: int

    def stop_reason(self, round_seconds: float) -> str | None:
        """`round_seconds` is what one more round would take, with its evaluation."""
        state, settings = self.state, self.settings
        if state.round >= settings.num_policy_iterations:
            return f"reached train_eval.num_policy_iterations={state.round}"
        is_paid_for = state.rounds_ahead and self._spare(self._evaluations_due()) >= 0
        if not (is_paid_for or self.can_begin_round()):
            return f"reached train_eval.max_compiles={settings.max_compiles}"
        if round_seconds >= self.budget.seconds_left:
            return f"reached train_eval.max_minutes={settings.max_minutes}"
        if settings.patience and state.stale_evaluations >= settings.patience:
            return f"reached a plateau (train_eval.patience={settings.patience})"
        return None

    def can_begin_round(self) -> bool:
        """True if the budget covers a round of any one unit, and its evaluation."""
        return self._spare(self._evaluations_due() + 1) >= self._dearest_unit

    def affordable(self, names: Sequence[str]) -> list[str]:
        """As many of these as one more round can pay for."""
        spare, chosen = self._spare(self._evaluations_due() + 1), list(names)
        del chosen[int(min(len(chosen), spare / self.rollouts_per_unit)) :]
        while self._cost(chosen) > spare:
            chosen.pop()
        return chosen

    def can_evaluate(self) -> bool:
        return self._spare(1) >= 0

    @functools.cached_property
    def _dearest_unit(self) -> int:
        return max(self._cost([name]) for name in self.units)

    def _cost(self, names: Sequence[str]) -> int:
        units = [self.units[name] for name in names]
        links = len(self.linker.links_for(units))
        return self.rollouts_per_unit * (sum(unit.cost for unit in units) + links)

    def _evaluations_due(self) -> int:
        """Those that will follow the rounds that have begun."""
        done, every = self.state.round, self.settings.eval_every
        return (done + len(self.state.rounds_ahead)) // every - done // every

    def _spare(self, evaluations: int) -> float:
        """The compiles left after all that has begun, and so many more evaluations."""
        state = self.state
        promised = sum(self._cost(pending.modules) for pending in state.rounds_ahead)
        promised += (evaluations + len(state.evaluations_ahead)) * self.evaluation_cost
        return self.budget.compiles_left - promised
