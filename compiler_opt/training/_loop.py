"""The training loop: collect, learn, evaluate, checkpoint."""

import contextlib
import time
from pathlib import Path

import numpy as np

from compiler_opt._console import note
from compiler_opt.collect._collector import Collector
from compiler_opt.collect._episode import Episode, Job
from compiler_opt.collect._evaluation import Comparison, Evaluation, Evaluator
from compiler_opt.collect._rewards import Rewards, Rollout
from compiler_opt.corpus._selection import Selection
from compiler_opt.training._budget import Budget
from compiler_opt.training._checkpoint import Errand, Identity, State
from compiler_opt.training._errands import Errands
from compiler_opt.training._learner import Learner
from compiler_opt.training._roster import NO_DECISIONS, Roster
from compiler_opt.training._run_directory import (
    RunDirectory,
    claim_directory,
    save_operative_config,
)
from compiler_opt.training._settings import Settings
from compiler_opt.training._summary import show_round, show_verdict, summarize
from compiler_opt.training._survey import survey

# The separate streams of a round's randomness.
_CHOOSING, _EXPLORING, _LEARNING = range(3)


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
        self._modules = {module.name: module for module in corpus.modules}
        self._explorer = learner.explorer(settings, corpus, collector.compiler)
        identity = Identity.of(
            corpus.modules,
            {
                "compiler": collector.compiler.capabilities.clang.identity,
                "train_eval.seed": str(settings.seed),
                "train_eval.reward": settings.reward,
                **learner.identity,
            },
        )
        saved = directory.load(identity)
        self._state = state = self._resume(saved) if saved else self._start(identity)
        self._budget = Budget(
            settings, state, collector, self._explorer.compiles_per_module
        )
        self._roster = Roster(corpus.modules, collector, state, directory.root)
        self._rewards = self._restored_rewards()
        self._rounds = Errands(
            collector, self._explore, state.rounds_ahead, state.round + 1
        )
        self._evaluations = Errands(
            collector,
            lambda branch, errand, _: self._evaluator(branch, errand.policy),
            state.evaluations_ahead,
        )
        self._saved_best = state.best if saved else None
        if not saved:
            self._evaluate_the_start()
        self._checkpoint()
        save_operative_config(directory.root)
        if not saved:
            show_round(self._state, self._state.best_evaluation)

    def train_one_round(self) -> None:
        state, settings, collector = self._state, self._settings, self._collector
        started, busy_before = time.monotonic(), collector.busy_seconds

        rollouts = self._collect()
        collected = time.monotonic()

        rng = self._rng(state.round + 1, _LEARNING)
        metrics = self._learner.learn(rollouts, rng) if rollouts else {}
        lag = max((state.round - each.policy_version for each in rollouts), default=0)
        state.policy = self._learner.policy()
        state.round += 1
        # The first rounds move far, so the average starts as their plain mean.
        share = max(1 - settings.weight_averaging, 1 / state.round)
        state.averaged = state.averaged.moved_toward(state.policy, share)
        learned = time.monotonic()

        if state.round % settings.eval_every == 0:
            self._begin_evaluation()
        evaluation = self._take_evaluations(state.round - settings.policy_lag)
        if self.stop_reason():
            evaluation = self._evaluate_now() or evaluation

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
                "policy_lag": lag,
                **metrics,
                **(evaluation.metrics() if evaluation else {}),
            }
        )
        state.busy_seconds += collector.busy_seconds - busy_before
        elapsed = time.monotonic() - started
        state.worker_seconds += elapsed * collector.pool.num_workers
        self._checkpoint()
        show_round(state, evaluation)

    def stop_reason(self) -> str | None:
        self._update_counters()
        return self._budget.stop_reason()

    def evaluate_last_round(self) -> None:
        """Covers a limit that was reached, or lowered, between two rounds."""
        if evaluation := self._evaluate_now():
            self._checkpoint()
            show_round(self._state, evaluation)

    def finish(self, reason: str) -> None:
        state = self._state
        note(f"Stopped: {reason}. Exporting the best policy...")
        self._learner.export(state.best, self._directory.root)
        self._update_counters()
        self._directory.publish(state.best, summarize(state, self._corpus, reason))
        show_verdict(state, self._corpus, self._directory.root)

    def _rng(self, round_number: int, stream: int) -> np.random.Generator:
        return np.random.default_rng([self._settings.seed, round_number, stream])

    def _begin_rounds(self) -> None:
        """Begins the next round, and as many after it as the lag allows."""
        state, settings = self._state, self._settings
        last = min(
            state.round + 1 + settings.policy_lag, settings.num_policy_iterations
        )
        for number in range(state.round + len(state.rounds_ahead) + 1, last + 1):
            if count := self._budget.affordable_modules():
                names = self._roster.choose(count, self._rng(number, _CHOOSING))
                self._rounds.add(Errand(state.policy, state.round, names))

    def _collect(self) -> list[Rollout]:
        self._begin_rounds()
        errand, groups = self._rounds.take()
        verdicts = [self._explorer.has_decisions(g[0]) if g else None for g in groups]
        self._roster.review(dict(zip(errand.modules, verdicts, strict=True)))
        groups = list(filter(None, groups))
        rollouts = self._explorer.score(groups, self._rewards, self._collector)
        return [rollout for rollout in rollouts if rollout.rewards.size]

    def _explore(
        self, branch: Collector, errand: Errand, number: int
    ) -> list[list[Episode]]:
        greedy = [
            Job(
                self._modules[name], errand.policy, policy_version=errand.policy_version
            )
            for name in errand.modules
        ]
        return self._explorer.explore(branch, greedy, self._rng(number, _EXPLORING))

    def _restored_rewards(self) -> Rewards:
        state, settings = self._state, self._settings
        rewards = Rewards(
            settings.reward == "linked", settings.moving_average_decay_rate
        )
        for name, keys in state.kept.items():
            rewards.shared.record(self._modules[name], keys)
        # Both now change in place, so that the state always holds the latest.
        state.kept, rewards.averages = rewards.shared.kept, state.moving_averages
        return rewards

    def _start(self, identity: Identity) -> State:
        found = survey(self._corpus, self._settings, self._collector)
        traces = [episode.trace for episode in found.episodes if episode.trace]
        self._learner.start(traces, self._rng(0, _LEARNING))
        policy, nothing = self._learner.policy(), Comparison(0, 0)
        return State(
            identity,
            held_out=[module.name for module in found.held_out],
            evaluated=[module.name for module in found.evaluated],
            policy=policy,
            averaged=policy,
            best=policy,
            best_evaluation=Evaluation(nothing, nothing),
            set_aside={
                e.module.name: NO_DECISIONS for e in found.episodes if not e.trace
            },
            kept={e.module.name: frozenset(e.size.shared) for e in found.episodes},
        )

    def _evaluate_the_start(self) -> None:
        """The first round begins now, and need not wait for the baselines."""
        state, collector = self._state, self._collector
        branch, expected = collector.branch(), 2 * len(state.evaluated)
        collector.compiles += expected
        if not self.stop_reason():
            self._begin_rounds()
            note(f"Round 1 has begun. Evaluating {len(state.evaluated)} modules too...")
        self._evaluator = self._new_evaluator(branch, state)
        state.evaluated = [e.module.name for e in self._evaluator.baselines]
        state.held_out = [name for name in state.held_out if name in state.evaluated]
        state.best_evaluation = self._evaluator(branch, state.best)
        collector.compiles += branch.compiles - expected

    def _new_evaluator(self, collector: Collector, state: State) -> Evaluator:
        modules = [self._modules[name] for name in state.evaluated]
        return Evaluator(collector, modules, set(state.held_out))

    def _resume(self, state: State) -> State:
        note(f"Resuming {self._directory.root} after round {state.round}.")
        self._learner.restore(state.policy, state.arrays)
        self._evaluator = self._new_evaluator(self._collector, state)
        self._collector.compiles = state.compiles
        return state

    def _begin_evaluation(self) -> None:
        state = self._state
        self._evaluations.add(Errand(state.averaged, state.round))
        state.evaluated_round = state.round

    def _take_evaluations(self, last_round: int) -> Evaluation | None:
        """Takes in those of rounds up to `last_round`, and returns the latest."""
        state, evaluation = self._state, None
        while (
            state.evaluations_ahead
            and state.evaluations_ahead[0].policy_version <= last_round
        ):
            errand, evaluation = self._evaluations.take()
            state.stale_evaluations += 1
            if evaluation.beats(state.best_evaluation):
                state.best, state.best_evaluation = errand.policy, evaluation
                state.best_round, state.stale_evaluations = errand.policy_version, 0
        return evaluation

    def _evaluate_now(self) -> Evaluation | None:
        state = self._state
        if state.evaluated_round < state.round and self._budget.can_evaluate():
            self._begin_evaluation()
        return self._take_evaluations(state.round)

    def _update_counters(self) -> None:
        now = time.monotonic()
        self._state.seconds += now - self._clock
        self._state.compiles = self._collector.compiles
        self._clock = now

    def _checkpoint(self) -> None:
        state = self._state
        self._update_counters()
        state.arrays = self._learner.arrays()
        is_best, self._saved_best = state.best is not self._saved_best, state.best
        self._directory.save(state, is_best, self._settings.keep_checkpoints)
        self._directory.publish(state.best, summarize(state, self._corpus, None))
