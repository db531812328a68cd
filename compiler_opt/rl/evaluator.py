"""Sizes a set of modules under a greedy policy, beside the heuristic."""

import dataclasses
from collections.abc import Collection, Iterable, Sequence

from compiler_opt.build.collector import Collector
from compiler_opt.build.jobs import Episode, Job
from compiler_opt.build.sharing import linked_shares
from compiler_opt.corpus.corpus import Module
from compiler_opt.recipe.policy import Policy


@dataclasses.dataclass(frozen=True)
class Comparison:
    baseline_bytes: int
    policy_bytes: int

    @property
    def saved_bytes(self) -> int:
        return self.baseline_bytes - self.policy_bytes

    @property
    def saved_percent(self) -> float:
        return 100 * self.saved_bytes / max(self.baseline_bytes, 1)

    def __str__(self) -> str:
        if not self.saved_bytes:
            return "the same size"
        change = "smaller" if self.saved_bytes > 0 else "LARGER"
        count = abs(self.saved_bytes)
        unit = "byte" if count == 1 else "bytes"
        return f"{count:,} {unit} ({abs(self.saved_percent):.2f}%) {change}"

    def versus(self, baseline: str) -> str:
        return f"{self} {'than' if self.saved_bytes else 'as'} {baseline}"


def total_of(comparisons: Iterable[Comparison]) -> Comparison:
    parts = list(comparisons)
    return Comparison(
        sum(part.baseline_bytes for part in parts),
        sum(part.policy_bytes for part in parts),
    )


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """Estimated linked sizes, with each shared function counted once a program."""

    total: Comparison
    # The held-out modules, as if they were linked alone.
    held_out: Comparison
    # Modules that failed under the policy. They count at their baseline size.
    failed: tuple[str, ...] = ()

    def beats(self, other: "Evaluation") -> bool:
        # The total decides: in a small corpus, the held-out modules are too few to
        # rank policies, and the trained ones are code that the user ships.
        return self.total.policy_bytes < other.total.policy_bytes

    def metrics(self) -> dict[str, float]:
        return {
            **vars(self.total),
            "saved_percent": self.total.saved_percent,
            "held_out_saved_percent": self.held_out.saved_percent,
        }


class Evaluator:
    def __init__(
        self, collector: Collector, modules: Sequence[Module], held_out: Collection[str]
    ) -> None:
        self._held_out = held_out
        self.baselines = collector.run_some([Job(module) for module in modules])

    def __call__(self, collector: Collector, policy: Policy) -> Evaluation:
        results = collector.run([Job(e.module, policy) for e in self.baselines])
        pairs = list(zip(self.baselines, results, strict=True))
        sized = [(baseline, result or baseline) for baseline, result in pairs]
        return Evaluation(
            _compare(sized),
            _compare([pair for pair in sized if pair[0].module.name in self._held_out]),
            tuple(baseline.module.name for baseline, result in pairs if not result),
        )


def _compare(pairs: Sequence[tuple[Episode, Episode]]) -> Comparison:
    return Comparison(
        round(sum(linked_shares([baseline for baseline, _ in pairs]))),
        round(sum(linked_shares([result for _, result in pairs]))),
    )
