"""A run's evaluations, which decide the policy that it keeps."""

from compiler_opt.build.collector import Collector
from compiler_opt.rl.data.evaluator import Evaluation
from compiler_opt.rl.data.prefetch import PrefetchQueue
from compiler_opt.rl.setups.setup import Setup
from compiler_opt.rl.state.checkpoint import PendingWork, State


class Evaluations:
    """Making it compiles the baselines, and counts them on `baselines_on`."""

    def __init__(
        self,
        state: State,
        setup: Setup,
        collector: Collector,
        baselines_on: Collector,
    ) -> None:
        self._state = state
        self._evaluator = setup.evaluator(
            baselines_on, state.evaluated, set(state.held_out)
        )
        self._queue = PrefetchQueue(
            collector,
            lambda branch, pending, _: self._evaluator(branch, pending.policy),
            state.evaluations_ahead,
        )

    def evaluate_the_best(self, collector: Collector) -> None:
        """Also drops the modules that have no baseline."""
        state = self._state
        state.evaluated = self._evaluator.names
        state.held_out = [name for name in state.held_out if name in state.evaluated]
        state.best_evaluation = self._evaluator(collector, state.best)

    def begin(self) -> None:
        state = self._state
        self._queue.add(PendingWork(state.averaged, state.round))
        state.evaluated_round = state.round

    def take(self, last_round: int) -> Evaluation | None:
        """Takes in those of rounds up to `last_round`, and returns the latest."""
        state, waiting, evaluation = self._state, self._queue.waiting, None
        while waiting and waiting[0].policy_version <= last_round:
            pending, evaluation = self._queue.take()
            state.stale_evaluations += 1
            if evaluation.beats(state.best_evaluation):
                state.best, state.best_evaluation = pending.policy, evaluation
                state.best_round, state.stale_evaluations = pending.policy_version, 0
        return evaluation
