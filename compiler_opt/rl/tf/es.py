"""Antithetic evolution strategies (Salimans et al., 2017), on PPO's network."""

import dataclasses
from collections.abc import Sequence

import gin
import numpy as np
import tensorflow as tf

from compiler_opt.base.errors import UserError, check_number
from compiler_opt.base.gin_files import blaming_gin
from compiler_opt.build.collector import Collector
from compiler_opt.build.compiler import Compiler
from compiler_opt.build.jobs import Job, JobResult, count_decisions
from compiler_opt.corpus.selection import Selection
from compiler_opt.recipe.normalizer import Normalizer
from compiler_opt.recipe.policy import Noise
from compiler_opt.recipe.recipe import Perturbation
from compiler_opt.recipe.trace import NO_DECISIONS
from compiler_opt.rl.data.explorers import Explorer, new_seed
from compiler_opt.rl.data.linked_shares import RoundLinker
from compiler_opt.rl.data.rewards import Rewards, Rollout
from compiler_opt.rl.settings import Settings
from compiler_opt.rl.tf.actor import Actor
from compiler_opt.rl.tf.network_learner import NetworkLearner, numbered


@gin.configurable(module="compiler_opt.rl._es")
@dataclasses.dataclass(frozen=True)
class Evolution:
    sigma: float = 0.0125
    learning_rate: float = 2.0

    def __post_init__(self) -> None:
        check_number("Evolution.sigma", self.sigma, 1e-9, 100)
        check_number("Evolution.learning_rate", self.learning_rate, 0, 100)


@dataclasses.dataclass(frozen=True)
class Perturbing:
    """Compiles each module under pairs of opposite changes to the weights."""

    compiles_per_module: int
    sigma: float

    def explore(
        self,
        collector: Collector,
        linker: RoundLinker,
        greedy: Sequence[Job],
        rng: np.random.Generator,
    ) -> list[list[JobResult]]:
        def pairs(job: Job) -> list[Job]:
            job = dataclasses.replace(job, record=True, analysis=count_decisions)
            seeds = [new_seed(rng) for _ in range(self.compiles_per_module // 2)]
            return [
                dataclasses.replace(
                    job, variation=Perturbation(Noise(seed, sign * self.sigma))
                )
                for seed in seeds
                for sign in (1, -1)
            ]

        return linker.run(collector, list(map(pairs, greedy)))

    def has_decisions(self, first: JobResult) -> bool:
        return bool(first.finding)

    def score(
        self,
        groups: Sequence[Sequence[JobResult]],
        rewards: Rewards,
        collector: Collector,
        linker: RoundLinker,
    ) -> list[Rollout]:
        """A rollout for each whole pair: the bytes by which its plus side won."""
        costs = {
            e.job.variation.noise: (e, rewards.cost(e))
            for group in groups
            for e in group
            if isinstance(e.job.variation, Perturbation)
        }
        rewards.note_sharing([group[0] for group in groups])
        return [
            Rollout(
                NO_DECISIONS,
                np.array([minus[1] - cost]),
                plus.job.policy_version,
                noise=noise,
            )
            for noise, (plus, cost) in costs.items()
            if noise.scale > 0 and (minus := costs.get(Noise(noise.seed, -noise.scale)))
        ]


def signed_ranks(gains: np.ndarray) -> np.ndarray:
    """From -1 to 1, by the order of the magnitudes, so no one module decides a step."""
    sizes = np.sort(np.abs(gains))
    return np.sign(gains) * sizes.searchsorted(np.abs(gains), "right") / len(gains)


class EsLearner(NetworkLearner):
    name = "es"

    def _describe(self) -> dict[str, str]:
        return {}

    def explorer(
        self, settings: Settings, corpus: Selection, compiler: Compiler
    ) -> Explorer:
        if settings.rollouts_per_module % 2:
            raise UserError(
                "Evolution strategies compile in pairs, so "
                "train_eval.rollouts_per_module must be even."
            )
        return Perturbing(settings.rollouts_per_module, self._evolution.sigma)

    def _build(self, normalizer: Normalizer) -> None:
        self._reset_keras()
        with blaming_gin("build the network"):
            self._actor, self._evolution = Actor(normalizer), Evolution()
        self._actor.check_portable()

    _prepare = _build

    def learn(
        self, rollouts: Sequence[Rollout], rng: np.random.Generator
    ) -> dict[str, float]:
        gains = np.concatenate([rollout.rewards for rollout in rollouts])
        # Independent directions add up as √n, so a step's length is that of one noise.
        steps = (
            self._evolution.learning_rate * signed_ranks(gains) / np.sqrt(len(gains))
        )
        policy = self.policy()
        for rollout, step in zip(rollouts, steps.tolist(), strict=True):
            assert rollout.noise
            policy = policy.perturbed(
                Noise(rollout.noise.seed, step * rollout.noise.scale)
            )
        self._actor.assign(policy)
        return {"pairs": len(gains), "mean_gap_bytes": float(np.abs(gains).mean())}

    def _variables(self) -> dict[str, tf.Variable]:
        return numbered({"network": self._actor.network.variables})
