"""Turns the sizes of a round's compiles into rewards."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from compiler_opt.build.jobs import JobResult, Unit
from compiler_opt.recipe.policy import Noise
from compiler_opt.recipe.trace import Trace
from compiler_opt.rl.data.sharing import SharedCode

# Keeps memory and checkpoints flat. Widely shared code shows in any such sample.
_REMEMBERED_MODULES = 1000


@dataclasses.dataclass(frozen=True)
class Rollout:
    """A compile's decisions, and the reward of each."""

    trace: Trace
    rewards: np.ndarray
    policy_version: int = 0
    # Where `trace` holds measured moves: a sample of what the policy itself decided.
    # A move's reward is then the bytes that it saved over the policy's own choice.
    visited: Trace | None = None
    # Where the one reward is for a change to the weights, and there is no trace.
    noise: Noise | None = None

    def sides(self) -> list["Rollout"]:
        """A move measures two actions, each with the other as its baseline.

        Both are always taken, so each has a probability of a half, whatever the policy
        gave it. PPO's ratios are right only with those true probabilities.
        """
        if self.visited is None:
            return [self]
        even = np.zeros((len(self.trace), 2), np.float32)
        moved = dataclasses.replace(self.trace, logits=even)
        usual = dataclasses.replace(moved, actions=1 - moved.actions)
        return [
            dataclasses.replace(self, trace=moved),
            dataclasses.replace(self, trace=usual, rewards=-self.rewards),
        ]


class Rewards:
    """reward = 1 - cost / baseline.

    Among several rollouts of a module, each one's baseline is the mean cost of the
    others. A lone rollout's is the module's moving average.
    """

    def __init__(self, count_shared_once: bool, decay: float) -> None:
        self._count_shared_once = count_shared_once
        self._decay = decay
        self.shared = SharedCode(_REMEMBERED_MODULES)
        self.averages: dict[str, float] = {}

    def cost(self, episode: JobResult) -> float:
        if self._count_shared_once:
            return self.shared.cost(episode.unit, episode.size)
        return episode.size.text

    def note_sharing(self, episodes: Sequence[JobResult]) -> None:
        for episode in episodes:
            self.shared.record(episode.unit, episode.size.shared)

    def start_averages(self, baselines: Sequence[JobResult]) -> None:
        """Starts these modules' moving averages at the heuristic's size."""
        self.note_sharing(baselines)
        self.averages.update({e.unit.name: self.cost(e) for e in baselines})

    def against_each_other(self, episodes: Sequence[JobResult]) -> list[Rollout]:
        """Scores two or more rollouts of one module."""
        costs = [self.cost(episode) for episode in episodes]
        return [
            _score(episode, cost, (sum(costs) - cost) / (len(costs) - 1))
            for episode, cost in zip(episodes, costs, strict=True)
        ]

    def share(self, module: Unit, shared_key: int | None) -> float:
        """How much of a function's size counts against `module`."""
        return self.shared.share(module, shared_key) if self._count_shared_once else 1

    def against_average(self, episode: JobResult) -> Rollout:
        name, cost = episode.unit.name, self.cost(episode)
        baseline = self.averages[name]
        self.averages[name] = self._decay * baseline + (1 - self._decay) * cost
        return _score(episode, cost, baseline)


def _score(episode: JobResult, cost: float, baseline: float) -> Rollout:
    # The extra byte keeps an empty object from dividing by zero.
    reward = 1 - (cost + 1) / (baseline + 1)
    rewards = np.full(len(episode.trace), reward)
    return Rollout(episode.trace, rewards, episode.job.policy_version)
