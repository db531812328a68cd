"""When a run stops, and what it can still afford."""

import dataclasses
import math

from compiler_opt.build.collector import Collector
from compiler_opt.rl.checkpoint import State
from compiler_opt.rl.settings import Settings


@dataclasses.dataclass(frozen=True)
class Budget:
    settings: Settings
    state: State
    collector: Collector
    compiles_per_module: int

    def stop_reason(self) -> str | None:
        state, settings = self.state, self.settings
        if state.round >= settings.num_policy_iterations:
            return f"reached train_eval.num_policy_iterations={state.round}"
        is_paid_for = state.rounds_ahead and self._spare(self._evaluations_due()) >= 0
        if not (is_paid_for or self.affordable_modules()):
            return f"reached train_eval.max_compiles={settings.max_compiles}"
        minutes = settings.max_minutes
        if minutes is not None and state.seconds >= 60 * minutes:
            return f"reached train_eval.max_minutes={minutes}"
        if settings.patience and state.stale_evaluations >= settings.patience:
            return f"reached a plateau (train_eval.patience={settings.patience})"
        return None

    def affordable_modules(self) -> int:
        """For one more round, and its evaluation."""
        modules = self._spare(self._evaluations_due() + 1) / self.compiles_per_module
        return int(max(min(self.settings.num_modules, modules), 0))

    def can_evaluate(self) -> bool:
        return self._spare(1) >= 0

    def _evaluations_due(self) -> int:
        """Those that will follow the rounds that have begun."""
        done, every = self.state.round, self.settings.eval_every
        return (done + len(self.state.rounds_ahead)) // every - done // every

    def _spare(self, evaluations: int) -> float:
        """The compiles left after all that has begun, and so many more evaluations."""
        state = self.state
        modules = sum(len(errand.modules) for errand in state.rounds_ahead)
        promised = modules * self.compiles_per_module
        promised += (evaluations + len(state.evaluations_ahead)) * len(state.evaluated)
        return (
            (self.settings.max_compiles or math.inf)
            - self.collector.compiles
            - promised
        )
