"""The training loop: collect, learn, evaluate, checkpoint."""

import contextlib
import time
from pathlib import Path

import numpy as np

from compiler_opt.base.claims import claim_directory
from compiler_opt.base.console import note
from compiler_opt.base.errors import UserError
from compiler_opt.base.files import write_atomically
from compiler_opt.build.budget import Budget
from compiler_opt.build.builder import Builder
from compiler_opt.build.collector import Collector
from compiler_opt.build.jobs import Job, JobResult
from compiler_opt.corpus.selection import Selection
from compiler_opt.problems.known import problem_named
from compiler_opt.recipe.policy import NO_NETWORKS, Policy
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.rl.data.evaluator import Evaluation
from compiler_opt.rl.data.linked_shares import RoundLinker
from compiler_opt.rl.data.module_sampler import ModuleSampler
from compiler_opt.rl.data.prefetch import PrefetchQueue
from compiler_opt.rl.data.rewards import Rewards, Rollout
from compiler_opt.rl.evaluations import Evaluations
from compiler_opt.rl.learner import Learner
from compiler_opt.rl.rounds import RoundPlanner
from compiler_opt.rl.settings import Settings
from compiler_opt.rl.setups.known import SETUPS
from compiler_opt.rl.state.checkpoint import Identity, PendingWork, State
from compiler_opt.rl.state.run_directory import (
    PLOT_FILE,
    SUBFOLDERS,
    RunDirectory,
    save_operative_config,
)
from compiler_opt.rl.state.run_history import RunHistory
from compiler_opt.rl.state.summary import show_round, show_verdict, summarize
from compiler_opt.toolchain.process import OutOfTime

# The separate streams of a round's randomness.
_CHOOSING, _EXPLORING, _LEARNING = range(3)


def train(
    corpus: Selection,
    collector: Collector,
    learner: Learner,
    settings: Settings,
    root: Path,
    fixed: Policy = NO_NETWORKS,
) -> None:
    """Starts or resumes the run in `root`, and exports its best policy.

    `fixed` has the networks that a new run keeps beside the one that it trains.
    """
    with (
        claim_directory(root, subfolders=SUBFOLDERS),
        contextlib.closing(RunDirectory(root)) as directory,
    ):
        try:
            run = _Run(corpus, collector, learner, settings, directory, fixed)
        except OutOfTime:
            raise UserError(
                f"train_eval.max_minutes={settings.max_minutes} has passed, and the "
                "first policy is not yet evaluated. Give the run more time."
            ) from None
        try:
            while not (reason := run.stop_reason()):
                run.train_one_round()
            run.evaluate_last_round()
        except OutOfTime:
            reason = f"reached train_eval.max_minutes={settings.max_minutes} in a round"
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
        fixed: Policy,
    ) -> None:
        self._corpus, self._collector, self._learner = corpus, collector, learner
        self._settings, self._directory = settings, directory
        # The export that follows the rounds takes the place of an overrun.
        self._budget = Budget(settings.limits, collector, overrun=0)
        self._round_seconds = self._evaluation_seconds = 0.0
        builder = Builder(corpus, collector)
        identity = Identity.of(
            corpus.modules,
            {
                "compiler": collector.compiler.capabilities.clang.identity,
                "links": builder.plan.links_digest,
                "train_eval.problem": settings.problem,
                "train_eval.seed": str(settings.seed),
                "train_eval.reward": settings.reward,
                **learner.identity,
            },
        )
        saved = directory.load(identity)
        fixed = saved.policy.without(settings.problem) if saved else fixed
        problem = problem_named(settings.problem, collector.compiler.capabilities.clang)
        self._setup = SETUPS[problem.name](problem, builder, learner, settings, fixed)
        self._units = units = self._setup.units
        self._explorer = self._setup.explorer
        self._linker = RoundLinker(units if settings.reward == "linked" else None)
        self._state = state = self._resume(saved) if saved else self._start(identity)
        state.identity = identity  # An earlier release's has fewer settings.
        best = state.best_evaluation
        # The budget now allows real links, or the sizes are of the text alone.
        is_outdated = saved and (
            best.total.baseline_flash_bytes is None
            or best.by_builds != bool(units.baseline)
        )
        if is_outdated:
            state.follow(units, self._setup.whole_policy)
        self._planner = RoundPlanner(
            settings,
            state,
            self._budget,
            units.by_name,
            self._linker,
            self._explorer.compiles_per_module,
            builder.plan.trial_cost if units.baseline else len(state.evaluated),
        )
        self._sampler = ModuleSampler(
            units.by_name, collector, state, directory.root, units.chances
        )
        self._rewards = self._restored_rewards()
        self._rounds = PrefetchQueue(
            collector, self._explore, state.rounds_ahead, state.round + 1
        )
        self._saved_best = state.best if saved else None
        if saved:
            # The checkpoint has counted these baselines already.
            self._evaluations = self._new_evaluations(collector.branch())
            if is_outdated:
                self._evaluations.evaluate_the_best(collector.branch())
        else:
            self._evaluate_the_start()
        if saved:
            # Only now, so that a run whose time is up can still be exported.
            self._budget.carry_on_from(saved.seconds, collector.compiles)
        self._checkpoint()
        save_operative_config(directory.root)
        if not saved:
            show_round(state, corpus, state.best_evaluation)

    def train_one_round(self) -> None:
        state, settings, collector = self._state, self._settings, self._collector
        started, busy_before = time.monotonic(), collector.busy_seconds

        rollouts = self._collect()
        collected = time.monotonic()

        rng = self._rng(state.round + 1, _LEARNING)
        metrics = self._learner.learn(rollouts, rng) if rollouts else {}
        lag = max((state.round - each.policy_version for each in rollouts), default=0)
        state.policy = self._setup.whole_policy(self._learner.policy())
        state.round += 1
        # The first rounds move far, so the average starts as their plain mean.
        share = max(1 - settings.weight_averaging, 1 / state.round)
        state.averaged = state.averaged.moved_toward(state.policy, share)
        learned = time.monotonic()
        self._round_seconds = learned - started

        if state.round % settings.eval_every == 0:
            self._evaluations.begin()
        evaluation = self._evaluations.take(state.round - settings.policy_lag)
        if evaluation:
            self._evaluation_seconds = time.monotonic() - learned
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
        show_round(state, self._corpus, evaluation)

    def stop_reason(self) -> str | None:
        self._update_counters()
        # A round is of use only if there is time to evaluate it.
        return self._planner.stop_reason(self._round_seconds + self._evaluation_seconds)

    def evaluate_last_round(self) -> None:
        """Covers a limit that was reached, or lowered, between two rounds."""
        if evaluation := self._evaluate_now():
            self._checkpoint()
            show_round(self._state, self._corpus, evaluation)

    def finish(self, reason: str) -> None:
        state = self._state
        note(f"Stopped: {reason}. Exporting the best policy...")
        if self._setup.is_portable:
            self._learner.export(state.best, self._directory.root)
        self._update_counters()
        self._directory.publish(state.best, summarize(state, self._corpus, reason))
        root = self._directory.root
        if (history := RunHistory.read(root)).evaluations:
            write_atomically(root / PLOT_FILE, history.plot())
        show_verdict(state, self._corpus, root)

    def _rng(self, round_number: int, stream: int) -> np.random.Generator:
        return np.random.default_rng([self._settings.seed, round_number, stream])

    def _begin_rounds(self) -> None:
        """Begins the next round, and as many after it as the lag allows."""
        state, settings = self._state, self._settings
        last = min(
            state.round + 1 + settings.policy_lag, settings.num_policy_iterations
        )
        for number in range(state.round + len(state.rounds_ahead) + 1, last + 1):
            if self._planner.can_begin_round():
                rng = self._rng(number, _CHOOSING)
                names = self._planner.affordable(
                    self._sampler.choose(settings.num_modules, rng)
                )
                self._rounds.add(PendingWork(state.policy, state.round, names))

    def _collect(self) -> list[Rollout]:
        self._begin_rounds()
        pending, groups = self._rounds.take()
        verdicts = [self._explorer.has_decisions(g[0]) if g else None for g in groups]
        self._sampler.review(dict(zip(pending.modules, verdicts, strict=True)))
        groups = list(filter(None, groups))
        rollouts = self._explorer.score(
            groups, self._rewards, self._collector, self._linker
        )
        return [rollout for rollout in rollouts if rollout.rewards.size]

    def _explore(
        self, branch: Collector, pending: PendingWork, number: int
    ) -> list[list[JobResult]]:
        greedy = [
            Job(
                self._units.by_name[name],
                Recipe(pending.policy),
                policy_version=pending.policy_version,
            )
            for name in pending.modules
        ]
        return self._explorer.explore(
            branch, self._linker, greedy, self._rng(number, _EXPLORING)
        )

    def _restored_rewards(self) -> Rewards:
        state, settings = self._state, self._settings
        rewards = Rewards(
            settings.reward == "linked", settings.moving_average_decay_rate
        )
        for name, keys in state.kept.items():
            rewards.shared.record(self._units.by_name[name], keys)
        # Both now change in place, so that the state always holds the latest.
        state.kept, rewards.averages = rewards.shared.kept, state.moving_averages
        return rewards

    def _start(self, identity: Identity) -> State:
        found = self._setup.initial_traces(self._collector)
        traces = [episode.trace for episode in found.episodes if episode.trace]
        self._learner.start(traces, self._rng(0, _LEARNING))
        return found.first_state(
            identity, self._setup.whole_policy(self._learner.policy())
        )

    def _evaluate_the_start(self) -> None:
        """The first round begins now, and need not wait for the baselines."""
        collector = self._collector
        branch = collector.branch()
        expected = self._planner.evaluation_cost * (1 if self._units.baseline else 2)
        collector.compiles += expected
        if not self.stop_reason():
            self._begin_rounds()
            note("Round 1 has begun. Measuring the first policy meanwhile...")
        self._evaluations = self._new_evaluations(branch)
        started = time.monotonic()
        self._evaluations.evaluate_the_best(branch)
        self._evaluation_seconds = time.monotonic() - started
        collector.compiles += branch.compiles - expected

    def _new_evaluations(self, baselines_on: Collector) -> Evaluations:
        return Evaluations(self._state, self._setup, self._collector, baselines_on)

    def _resume(self, state: State) -> State:
        note(f"Resuming {self._directory.root} after round {state.round}.")
        self._learner.restore(
            state.policy.networks[self._settings.problem], state.arrays
        )
        self._collector.compiles = state.compiles
        return state

    def _evaluate_now(self) -> Evaluation | None:
        state = self._state
        if state.evaluated_round < state.round and self._planner.can_evaluate():
            self._evaluations.begin()
        return self._evaluations.take(state.round)

    def _update_counters(self) -> None:
        self._state.seconds = self._budget.seconds
        self._state.compiles = self._collector.compiles

    def _checkpoint(self) -> None:
        state = self._state
        self._update_counters()
        state.arrays = self._learner.arrays()
        is_best, self._saved_best = state.best is not self._saved_best, state.best
        self._directory.save(state, is_best, self._settings.keep_checkpoints)
        self._directory.publish(state.best, summarize(state, self._corpus, None))
