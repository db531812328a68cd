"""The training loop: collect, learn, evaluate, checkpoint."""

import contextlib
import time
from pathlib import Path

import numpy as np

from compiler_opt._console import note
from compiler_opt.collect._collector import Collector
from compiler_opt.collect._evaluation import Evaluation, Evaluator
from compiler_opt.corpus._selection import Selection
from compiler_opt.training._checkpoint import Identity, State
from compiler_opt.training._learner import Learner
from compiler_opt.training._rollouts import NO_DECISIONS, Rollouts
from compiler_opt.training._run_directory import (
    RunDirectory,
    claim_directory,
    save_operative_config,
)
from compiler_opt.training._settings import Settings
from compiler_opt.training._summary import show_round, show_verdict, summarize
from compiler_opt.training._survey import survey


def train(
    corpus: Selection,
    collector: Collector,
    learner: Learner,
    settings: Settings,
    root: Path,
) -> None:
    """Starts or resumes the run in `root`, and exports its best policy."""
    with claim_directory(root), contextlib.closing(RunDirectory(root)) as directory:
        run = _Run(corpus, collector, learner, settings, directory)
        try:
            while not (reason := run.stop_reason()):
                run.train_one_round()
            run.evaluate_last_round()
        except KeyboardInterrupt:
            run.finish("interrupted")
            raise
        run.finish(reason)


class _Run:
    def __init__(
        self,
        corpus: Selection,
        collector: Collector,
        learner: Learner,
        settings: Settings,
        directory: RunDirectory,
    ) -> None:
        self._corpus, self._collector, self._learner = corpus, collector, learner
        self._settings, self._directory = settings, directory
        self._clock = time.monotonic()
        identity = Identity(
            {module.name: module.digest for module in corpus.modules},
            {
                "compiler": collector.compiler.capabilities.clang.identity,
                "train_eval.seed": str(settings.seed),
                "train_eval.reward": settings.reward,
                **learner.identity,
            },
        )
        saved = directory.load(identity)
        self._state = self._resume(saved) if saved else self._start(identity)
        self._rollouts = Rollouts(corpus, settings, collector, self._state)
        self._checkpoint()
        save_operative_config(directory.root)
        if not saved:
            show_round(self._state, self._state.best_evaluation)

    def train_one_round(self) -> None:
        state, settings, collector = self._state, self._settings, self._collector
        started, busy_before = time.monotonic(), collector.busy_seconds
        rng = self._rng(state.round + 1)

        rollouts = self._rollouts.collect(self._affordable_modules(), rng)
        collected = time.monotonic()

        metrics = self._learner.learn(rollouts, rng) if rollouts else {}
        state.policy = self._learner.policy()
        state.round += 1
        # The first rounds move far, so the average starts as their plain mean.
        share = max(1 - settings.weight_averaging, 1 / state.round)
        state.averaged = state.averaged.moved_toward(state.policy, share)
        learned = time.monotonic()

        due = state.round % settings.eval_every == 0 or self.stop_reason()
        evaluation = self._evaluate() if due else None

        self._update_counters()
        self._directory.log(
            {
                "round": state.round,
                "compiles": state.compiles,
                "seconds": state.seconds,
                "collect_seconds": collected - started,
                "learn_seconds": learned - collected,
                "evaluate_seconds": time.monotonic() - learned,
                "decisions": sum(len(rollout.trace) for rollout in rollouts),
                **metrics,
                **(evaluation.metrics() if evaluation else {}),
            }
        )
        state.busy_seconds += collector.busy_seconds - busy_before
        state.worker_seconds += (time.monotonic() - started) * collector.num_workers
        self._checkpoint()
        show_round(state, evaluation)

    def stop_reason(self) -> str | None:
        state, settings = self._state, self._settings
        self._update_counters()
        if state.round >= settings.num_policy_iterations:
            return f"reached train_eval.num_policy_iterations={state.round}"
        if not self._affordable_modules():
            return f"reached train_eval.max_compiles={settings.max_compiles}"
        if (
            settings.max_minutes is not None
            and state.seconds >= 60 * settings.max_minutes
        ):
            return f"reached train_eval.max_minutes={settings.max_minutes}"
        if settings.patience and state.stale_evaluations >= settings.patience:
            return f"reached a plateau (train_eval.patience={settings.patience})"
        return None

    def evaluate_last_round(self) -> None:
        """Covers a limit that was reached, or lowered, between two rounds."""
        if (
            self._state.evaluated_round < self._state.round
            and self._spare_compiles() >= 0
        ):
            evaluation = self._evaluate()
            self._checkpoint()
            show_round(self._state, evaluation)

    def finish(self, reason: str) -> None:
        state = self._state
        note(f"Stopped: {reason}. Exporting the best policy...")
        self._learner.export(state.best, self._directory.root)
        self._update_counters()
        self._directory.publish(state.best, summarize(state, self._corpus, reason))
        show_verdict(state, self._corpus, self._directory.root)

    def _rng(self, round_number: int) -> np.random.Generator:
        return np.random.default_rng([self._settings.seed, round_number])

    def _start(self, identity: Identity) -> State:
        found = survey(self._corpus, self._settings, self._collector)
        self._learner.start([e.trace for e in found.episodes if e.trace], self._rng(0))
        held_out = {module.name for module in found.held_out}
        self._evaluator = Evaluator(self._collector, found.evaluated, held_out)
        evaluated = [episode.module.name for episode in self._evaluator.baselines]
        policy = self._learner.policy()
        return State(
            identity,
            held_out=[name for name in evaluated if name in held_out],
            evaluated=evaluated,
            policy=policy,
            averaged=policy,
            best=policy,
            best_evaluation=self._evaluator(policy),
            set_aside={
                e.module.name: NO_DECISIONS for e in found.episodes if not e.trace
            },
            kept={e.module.name: frozenset(e.size.shared) for e in found.episodes},
        )

    def _resume(self, state: State) -> State:
        note(f"Resuming {self._directory.root} after round {state.round}.")
        self._learner.restore(state.policy, state.arrays)
        by_name = {module.name: module for module in self._corpus.modules}
        evaluated = [by_name[name] for name in state.evaluated]
        self._evaluator = Evaluator(self._collector, evaluated, set(state.held_out))
        self._collector.compiles = state.compiles
        return state

    def _spare_compiles(self) -> float:
        """What is left of the budget, after one more evaluation."""
        budget = self._settings.max_compiles or float("inf")
        return budget - self._collector.compiles - len(self._state.evaluated)

    def _affordable_modules(self) -> int:
        affordable = self._spare_compiles() / self._rollouts.compiles_per_module
        return int(max(min(self._settings.num_modules, affordable), 0))

    def _evaluate(self) -> Evaluation:
        state = self._state
        evaluation = self._evaluator(state.averaged)
        state.evaluated_round = state.round
        state.stale_evaluations += 1
        if evaluation.beats(state.best_evaluation):
            state.best, state.best_evaluation = state.averaged, evaluation
            state.best_round, state.stale_evaluations = state.round, 0
        return evaluation

    def _update_counters(self) -> None:
        now = time.monotonic()
        self._state.seconds += now - self._clock
        self._state.compiles = self._collector.compiles
        self._clock = now

    def _checkpoint(self) -> None:
        state = self._state
        self._update_counters()
        state.arrays = self._learner.arrays()
        self._directory.save(state)
        self._directory.publish(state.best, summarize(state, self._corpus, None))
