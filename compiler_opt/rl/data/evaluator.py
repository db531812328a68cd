"""Sizes the programs under a greedy policy, beside the user's own build."""

import dataclasses
from collections.abc import Collection, Sequence
from typing import Protocol

from compiler_opt.binary.sizes import Size
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built, Failed
from compiler_opt.build.collector import Collector
from compiler_opt.build.comparison import Comparison
from compiler_opt.build.strong import strong_bytes
from compiler_opt.recipe.policy import Policy
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.rl.data.training_set import TrainingSet


@dataclasses.dataclass(frozen=True)
class Evaluation:
    total: Comparison
    # The links of `held_out_programs`. With none, an estimate of the held-out modules.
    held_out: Comparison
    # What failed under the policy. It then has no size, and the baseline's stands in.
    failed: tuple[str, ...] = ()
    is_estimate: bool = True
    # Whether it is of whole builds, and not of a sample of the modules.
    by_builds: bool = False
    held_out_programs: tuple[str, ...] = ()
    # The strong build of those, or else of all. None where it is not measured.
    strong_bytes: int | None = None

    @property
    def judged(self) -> Comparison:
        """What `strong_bytes` stands beside."""
        return self.held_out if self.held_out_programs else self.total

    def beats(self, other: "Evaluation") -> bool:
        # The total decides: in a small corpus, the held-out modules are too few to
        # rank policies, and the trained ones are code that the user ships.
        is_smaller = self.total.after < other.total.after
        return not self.failed and (is_smaller or bool(other.failed))

    def metrics(self) -> dict[str, float]:
        if self.failed:
            return {}
        return {
            **self.total.fields(),
            **self.total.percentages(),
            **self.held_out.percentages("held_out_"),
        }


class Evaluator(Protocol):
    # The units that have a baseline, and so are evaluated.
    names: list[str]

    def __call__(self, collector: Collector, policy: Policy) -> Evaluation: ...


class BuildEvaluator:
    """By the real links, or else by an estimate of some of the modules."""

    def __init__(
        self,
        units: TrainingSet,
        collector: Collector,
        sample: Sequence[str],
        held_out: Collection[str],
    ) -> None:
        self._held_out, self._strong_bytes = held_out, None
        self._start = units.start
        self._held_out_programs = tuple(
            name
            for name, own in units.programs.items()
            if units.baseline and not units.baseline.is_estimate
            if all(unit.name in held_out for unit in own)
        )
        if units.baseline:
            self._builder, self._baseline = units.builder, units.baseline
            self.names = units.counted
            self._strong_bytes = strong_bytes(
                units.baseline, collector.branch(), self._held_out_programs
            )
        else:
            self._builder, self._baseline = _estimated(units, collector, sample)
            self.names = [name for name in sample if name in self._baseline.compiles]

    def __call__(self, collector: Collector, policy: Policy) -> Evaluation:
        builder, before = self._builder.on(collector), self._baseline
        result = builder.build(Recipe(policy), self._start or before)
        after, failed = (
            (before, result.units) if isinstance(result, Failed) else (result, ())
        )
        for failure in result.failures if isinstance(result, Failed) else ():
            collector.report(failure)
        return Evaluation(
            Comparison.of(before.size, after.size),
            Comparison.of(self._held_out_size(before), self._held_out_size(after)),
            failed,
            before.is_estimate,
            bool(before.links),
            self._held_out_programs,
            self._strong_bytes,
        )

    def _held_out_size(self, built: Built) -> Size:
        if whole := [p for p in built.programs if p.name in self._held_out_programs]:
            return Size.total(map(built.size_of, whole))
        return Size.total(built.estimate_of(p, self._held_out) for p in built.programs)


def _estimated(
    units: TrainingSet, collector: Collector, sample: Sequence[str]
) -> tuple[Builder, Built]:
    """The sample is of the modules that compile, since no link needs the others."""
    builder = Builder(units.builder.selection.as_estimate(set(sample)), collector)
    result = builder.build(Recipe())
    if isinstance(result, Built):
        return builder, result
    for failure in result.failures:
        collector.report(failure)
    if not result.compiles:
        raise collector.too_many_failed(result.units[0], len(sample), len(sample))
    # These are in the cache by now, and have been counted.
    return _estimated(units, collector.branch(), list(result.compiles))
