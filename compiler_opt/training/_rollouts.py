"""Collects one round's experience."""

from collections.abc import Sequence

import numpy as np

from compiler_opt._console import warn
from compiler_opt._errors import UserError
from compiler_opt.collect._collector import Collector
from compiler_opt.collect._episode import Episode, Job
from compiler_opt.collect._rewards import Rewards, Rollout
from compiler_opt.corpus._corpus import Module
from compiler_opt.corpus._selection import Selection
from compiler_opt.training._checkpoint import State
from compiler_opt.training._settings import Settings

NO_DECISIONS = "it has no inlining decisions"
_FAILED_ROUNDS_ALLOWED = 2


class Rollouts:
    """Chooses modules, compiles them under the policy, and scores the results."""

    def __init__(
        self, corpus: Selection, settings: Settings, collector: Collector, state: State
    ) -> None:
        self._settings, self._collector, self._state = settings, collector, state
        held_out = set(state.held_out)
        self._modules = [m for m in corpus.modules if m.name not in held_out]
        self._rewards = Rewards(
            settings.reward == "linked", settings.moving_average_decay_rate
        )
        for module in self._modules:
            if module.name in state.kept:
                self._rewards.shared.record(module, state.kept[module.name])
        # Both now change in place, so that the state always holds the latest.
        state.kept = self._rewards.shared.kept
        self._rewards.averages = state.moving_averages

    @property
    def compiles_per_module(self) -> int:
        """The most that one module can cost in a round."""
        return max(self._settings.rollouts_per_module, 2)

    def collect(self, num_modules: int, rng: np.random.Generator) -> list[Rollout]:
        modules = self._choose(num_modules, rng)
        repeats = self._settings.rollouts_per_module
        if repeats == 1:
            modules = self._with_averages(modules)
        jobs = [
            Job(module, self._state.policy, self._seed(rng), record=True)
            for module in modules
            for _ in range(repeats)
        ]
        results = self._collector.run(jobs)
        rollouts, latest = [], []
        for index, module in enumerate(modules):
            group = [e for e in results[index * repeats : (index + 1) * repeats] if e]
            self._review(module, group)
            latest += group[:1]
            if len(group) > 1 and self._can_credit_functions(group):
                rollouts += self._rewards.by_function(group)
            elif len(group) > 1:
                rollouts += self._rewards.against_each_other(group)
            elif group and repeats == 1:
                rollouts.append(self._rewards.against_average(group[0]))
        self._rewards.note_sharing(latest)
        return [rollout for rollout in rollouts if rollout.trace]

    def _can_credit_functions(self, episodes: Sequence[Episode]) -> bool:
        return self._settings.credit == "function" and all(
            episode.trace.call_sites and episode.size.functions for episode in episodes
        )

    def _seed(self, rng: np.random.Generator) -> int | None:
        return int(rng.integers(2**63)) if self._settings.samples else None

    def _choose(self, count: int, rng: np.random.Generator) -> list[Module]:
        usable = [m for m in self._modules if m.name not in self._state.set_aside]
        if not usable:
            reasons = self._state.set_aside.items()
            name, reason = min(reasons, key=lambda item: item[1] == NO_DECISIONS)
            raise UserError(f"No module is left to train on. {name}: {reason}")
        chosen = rng.choice(len(usable), min(count, len(usable)), replace=False)
        return [usable[index] for index in chosen]

    def _with_averages(self, modules: Sequence[Module]) -> list[Module]:
        new = [m for m in modules if m.name not in self._rewards.averages]
        baselines = self._collector.run([Job(module) for module in new])
        self._rewards.start_averages([episode for episode in baselines if episode])
        for module, episode in zip(new, baselines, strict=True):
            if not episode:
                self._review(module, [])
        return [m for m in modules if m.name in self._rewards.averages]

    def _review(self, module: Module, episodes: Sequence[Episode]) -> None:
        """Sets aside a module that has nothing to teach, or that keeps failing."""
        state, name = self._state, module.name
        if episodes:
            state.failed_rounds.pop(name, None)
            if not episodes[0].trace:
                state.set_aside[name] = NO_DECISIONS
            return
        state.failed_rounds[name] = state.failed_rounds.get(name, 0) + 1
        if state.failed_rounds[name] >= _FAILED_ROUNDS_ALLOWED:
            state.set_aside[name] = self._collector.failures[name]
            warn(f"{name} keeps failing, and is left out of training from now on.")
