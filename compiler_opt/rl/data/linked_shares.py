"""Links a round's objects, so that credit sees section GC and code folding.

A function counts for nothing if the link drops it, and for its share if the link folds
it. An LTO link is a unit of its own, whose sizes need no such correction.
"""

import dataclasses
import re
import statistics
from collections.abc import Iterable, Mapping, Sequence

from compiler_opt.build.collector import Collector
from compiler_opt.build.jobs import Job, JobResult, Unit
from compiler_opt.build.outputs import fold_shares
from compiler_opt.corpus.links import Program
from compiler_opt.recipe.trace import plain_name
from compiler_opt.rl.data.training_set import TrainingSet

Groups = Sequence[Sequence[JobResult]]
_COMPLETE_OBJECT = re.compile(r"(?<=[CD])1(?=[BEI])")


def _shares_of(link: JobResult) -> dict[str, float]:
    """Runs on the worker that linked."""
    linked = link.size.functions
    # A constructor's second name is an alias, and no sign of folding.
    twins = {name: _COMPLETE_OBJECT.sub("2", name) for name in linked}
    names = {name for name, twin in twins.items() if twin == name or twin not in linked}
    return {plain_name(n): share for n, share in fold_shares(linked, names).items()}


@dataclasses.dataclass(frozen=True)
class LinkedShares:
    """By program, the share of each function that one link kept."""

    shares: Mapping[str, Mapping[str, float]]

    def weight(self, unit: Unit, function: str) -> float:
        kept = [
            self.shares[p].get(function, 0) for p in unit.programs if p in self.shares
        ]
        return statistics.fmean(kept) if kept else 1


class RoundLinker:
    """The modules that a round leaves out are linked as the user's build has them."""

    def __init__(self, units: TrainingSet | None = None) -> None:
        self._units = units
        self._programs: dict[str, Program] = {}
        if units and units.baseline:
            programs = units.baseline.programs
            self._programs = {p.name: p for p in programs if p.link and not p.link.lto}

    def links_for(self, units: Iterable[Unit]) -> set[str]:
        """The programs that are linked for each rollout of these."""
        return {
            name for unit in units for name in unit.programs if name in self._programs
        }

    def prepared(self, job: Job) -> Job:
        return dataclasses.replace(job, keep_output=bool(self.links_for([job.unit])))

    def link(self, collector: Collector, groups: Groups) -> list[LinkedShares]:
        """The Nth is for each group's Nth episode, or its first if it has too few."""
        groups = [group for group in groups if group and group[0].job.keep_output]
        if not (self._units and self._units.baseline and groups):
            return []
        plan, baseline = self._units.builder.plan, self._units.baseline
        names = sorted(self.links_for(group[0].unit for group in groups))
        jobs = []
        for index in range(max(map(len, groups))):
            chosen = (group[index if index < len(group) else 0] for group in groups)
            compiles = {**baseline.compiles, **{e.unit.name: e for e in chosen}}
            links = (
                plan.link(self._programs[n], compiles, baseline.links) for n in names
            )
            jobs += [Job(link, analysis=_shares_of) for link in links]
        results = collector.attempt(jobs)
        rows = [
            results[start : start + len(names)]
            for start in range(0, len(jobs), len(names))
        ]
        # A program that fails to link, as when a probe overflows its flash, leaves its
        # modules their plain sizes for the round.
        whole = [
            i
            for i in range(len(names))
            if all(isinstance(row[i], JobResult) for row in rows)
        ]
        return [
            LinkedShares({names[i]: _finding(row[i]) for i in whole}) for row in rows
        ]

    def run(
        self, collector: Collector, groups: Sequence[Sequence[Job]]
    ) -> list[list[JobResult]]:
        """Each group's successes, sized as the links have kept them."""
        jobs = [[self.prepared(job) for job in group] for group in groups]
        jobs = [
            [dataclasses.replace(j, itemize=j.keep_output) for j in g] for g in jobs
        ]
        episodes = run_groups(collector, jobs)
        if not (links := self.link(collector, episodes)):
            return episodes
        return [
            [
                _as_kept(e, links[i]) if e.job.keep_output else e
                for i, e in enumerate(group)
            ]
            for group in episodes
        ]


def run_groups(
    collector: Collector, groups: Sequence[Sequence[Job]]
) -> list[list[JobResult]]:
    """Runs all the jobs as one batch, and returns each group's successes."""
    results = iter(collector.run([job for group in groups for job in group]))
    return [[episode for _ in group if (episode := next(results))] for group in groups]


def _finding(link: object) -> Mapping[str, float]:
    assert isinstance(link, JobResult)
    return link.finding


def _as_kept(episode: JobResult, link: LinkedShares) -> JobResult:
    size = episode.size
    exclusive, shared = size.exclusive, dict(size.shared)
    places: dict[tuple[int, int], list[str]] = {}
    for name, function in size.functions.items():
        places.setdefault(function.place, []).append(name)
    for names in places.values():
        function = size.functions[names[0]]
        kept = max(link.weight(episode.unit, plain_name(name)) for name in names)
        dropped = round((1 - kept) * function.bytes)
        if function.shared_key is None:
            exclusive -= dropped
        else:
            shared[function.shared_key] -= dropped
    size = dataclasses.replace(size, exclusive=exclusive, shared=shared, functions={})
    return dataclasses.replace(episode, size=size, output=b"", parts={})
