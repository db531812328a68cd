"""Turns the sizes of a round's compiles into rewards."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from compiler_opt.collect._credit import function_advantages
from compiler_opt.collect._episode import Episode
from compiler_opt.collect._sharing import SharedCode
from compiler_opt.policy._trace import Trace


@dataclasses.dataclass(frozen=True)
class Rollout:
    """A compile's decisions, and the reward of each."""

    trace: Trace
    rewards: np.ndarray


class Rewards:
    """reward = 1 - cost / baseline.

    Among several rollouts of a module, each one's baseline is the mean cost of the
    others. A lone rollout's is the module's moving average.
    """

    def __init__(self, count_shared_once: bool, decay: float) -> None:
        self._count_shared_once = count_shared_once
        self._decay = decay
        self.shared = SharedCode()
        self.averages: dict[str, float] = {}

    def _cost(self, episode: Episode) -> float:
        if self._count_shared_once:
            return self.shared.cost(episode.module, episode.size)
        return episode.size.text

    def note_sharing(self, episodes: Sequence[Episode]) -> None:
        for episode in episodes:
            self.shared.record(episode.module, episode.size.shared)

    def start_averages(self, baselines: Sequence[Episode]) -> None:
        """Starts these modules' moving averages at the heuristic's size."""
        self.note_sharing(baselines)
        self.averages.update({e.module.name: self._cost(e) for e in baselines})

    def against_each_other(self, episodes: Sequence[Episode]) -> list[Rollout]:
        """Scores two or more rollouts of one module."""
        costs = [self._cost(episode) for episode in episodes]
        return [
            _score(episode, cost, (sum(costs) - cost) / (len(costs) - 1))
            for episode, cost in zip(episodes, costs, strict=True)
        ]

    def by_function(self, episodes: Sequence[Episode]) -> list[Rollout]:
        """Like `against_each_other`, but each decision gets a reward of its own."""
        traces = [episode.trace for episode in episodes]
        advantages = function_advantages(
            [trace.call_sites for trace in traces if trace.call_sites],
            [trace.actions for trace in traces],
            [self._function_costs(episode) for episode in episodes],
        )
        # In kilobytes, these are about as large as a whole module's rewards.
        return [Rollout(t, a / 1000) for t, a in zip(traces, advantages, strict=True)]

    def _function_costs(self, episode: Episode) -> Mapping[str, float]:
        if self._count_shared_once:
            return self.shared.function_costs(episode.module, episode.size)
        return {name: size.bytes for name, size in episode.size.functions.items()}

    def against_average(self, episode: Episode) -> Rollout:
        name, cost = episode.module.name, self._cost(episode)
        baseline = self.averages[name]
        self.averages[name] = self._decay * baseline + (1 - self._decay) * cost
        return _score(episode, cost, baseline)


def _score(episode: Episode, cost: float, baseline: float) -> Rollout:
    # The extra byte keeps an empty object from dividing by zero.
    reward = 1 - (cost + 1) / (baseline + 1)
    return Rollout(episode.trace, np.full(len(episode.trace), reward))
