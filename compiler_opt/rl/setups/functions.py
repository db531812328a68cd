"""Trains and ranks on shards, for the problems that act after the optimiser."""

import collections
import dataclasses
import re
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from compiler_opt.base.console import note
from compiler_opt.base.errors import UserError
from compiler_opt.binary.sizes import Size
from compiler_opt.build.baseline import build_baseline
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Failed
from compiler_opt.build.collector import Collector
from compiler_opt.build.comparison import Comparison
from compiler_opt.build.jobs import Job, JobResult
from compiler_opt.build.shards import ShardModule, shards_of
from compiler_opt.corpus.corpus import LARGE_CORPUS
from compiler_opt.corpus.split import shuffled
from compiler_opt.problems.problem import FunctionProblem
from compiler_opt.problems.steps.families import families_of
from compiler_opt.recipe.policy import NO_NETWORKS, Policy
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.rl.data.evaluator import Evaluation, Evaluator
from compiler_opt.rl.data.initial_traces import InitialTraces, split_units
from compiler_opt.rl.data.linked_shares import RoundLinker
from compiler_opt.rl.data.rewards import Rewards, Rollout
from compiler_opt.rl.data.training_set import TrainingSet
from compiler_opt.rl.setups.setup import Setup

_MODULES_IF_LARGE = 200


class FunctionSetup(Setup):
    problem: FunctionProblem

    def __post_init__(self) -> None:
        self.shards = shards = _cut_shards(self.builder, self.problem, self.fixed)
        modules = {name: shard.module for name, shard in shards.items()}
        self.units = TrainingSet(self.builder, dict(modules), chances=_chances(shards))
        copies = self.settings.rollouts_per_module
        self.explorer = PerFunction(self.problem, shards, copies)

    def initial_traces(self, collector: Collector) -> InitialTraces:
        split, rng = split_units(self.units, self.settings), np.random.default_rng(0)
        sample = split.trained[: min(split.num_traced, self.settings.num_modules)]
        note(f"Recording the decisions in {len(sample)} shards...")
        jobs = [
            self.problem.exploring(self.shards[unit.name], self.fixed, 2, rng)
            for unit in sample
        ]
        traced = [
            dataclasses.replace(result, trace=result.finding.trace)
            for result in collector.run_some(jobs)
            if result.finding.trace
        ]
        if not traced:
            raise UserError(
                f"The code that was tried has no decision of {self.problem.name}, so "
                "there is nothing to learn. Add a corpus with larger functions."
            )
        evaluated = (split.held_out + split.trained)[: split.num_evaluated]
        return InitialTraces(split.held_out, evaluated, traced)

    def evaluator(
        self, collector: Collector, sample: Sequence[str], held_out: Collection[str]
    ) -> Evaluator:
        return ShardEvaluator(self, collector, sample, held_out)


class StepsSetup(FunctionSetup):
    def whole_policy(self, network: Policy) -> Policy:
        """Steps act only on the architectures that they were trained on."""
        default = self.builder.collector.compiler.capabilities.clang.target
        triples = {shard.module.target or default for shard in self.shards.values()}
        # Without Arm's versions, so that Cortex-M3 stands for Cortex-M4 too.
        names = {re.sub(r"((?<!risc)v\d|-).*", "", triple) for triple in triples}
        return super().whole_policy(
            dataclasses.replace(network, architectures=tuple(sorted(names)))
        )


def _chances(shards: Mapping[str, ShardModule]) -> dict[str, float]:
    """Sampling weights, so that a small corpus is not drowned out."""
    homes = {
        name: (shard.module.target, *shard.source.unit.programs)
        for name, shard in shards.items()
    }
    counts = collections.Counter(homes.values())
    return {name: counts[home] ** -0.5 for name, home in homes.items()}


def _cut_shards(
    builder: Builder, problem: FunctionProblem, fixed: Policy
) -> dict[str, ShardModule]:
    """One of each function that the links keep, as the fixed networks leave it."""
    selection, collector = builder.selection, builder.collector.branch()
    if not all(
        map(
            collector.compiler.can_size_functions,
            (c.modules[0] for c in selection.corpora),
        )
    ):
        raise UserError(
            f"Training {problem.name} needs the plugin, and ELF or WebAssembly. "
            "Leave out --route=channel, or see what `compiler-opt doctor` asks for."
        )
    if len(selection.modules) > LARGE_CORPUS:
        note(f"The corpus is large, so only {_MODULES_IF_LARGE} modules are used.")
        sample = shuffled(selection.modules)[:_MODULES_IF_LARGE]
        selection = selection.as_estimate({module.name for module in sample})
    note("Optimising the programs once, and cutting them into small shards...")
    cutter = Builder(selection, collector)
    plain = build_baseline(cutter).built
    built = cutter.build(Recipe(fixed), plain, shards=True, cached=True)
    if isinstance(built, Failed):
        raise UserError(f"Under the warm start, {built}")
    every, kept = list(shards_of(built)), collections.defaultdict(list)
    for family in families_of(built, every):
        kept[family.shard.module.name].append(family.first)
    shards = {
        shard.module.name: shard._replace(functions=kept[shard.module.name])
        for shard in every
        if kept[shard.module.name]
    }
    if not shards:
        raise UserError(
            f"No function of {selection} is built for size, so there is nothing to "
            "learn. Build the corpus at -Oz or -Os."
        )
    return shards


@dataclasses.dataclass(frozen=True)
class PerFunction:
    """The explorer. One compile of a shard holds all its rollouts."""

    problem: FunctionProblem
    shards: Mapping[str, ShardModule]
    copies: int
    compiles_per_module = 1

    def explore(
        self,
        collector: Collector,
        linker: RoundLinker,
        greedy: Sequence[Job],
        rng: np.random.Generator,
    ) -> list[list[JobResult]]:
        def exploring(job: Job) -> Job:
            shard, policy = self.shards[job.unit.name], job.recipe.policy or NO_NETWORKS
            trial = self.problem.exploring(shard, policy, self.copies, rng)
            return dataclasses.replace(trial, policy_version=job.policy_version)

        episodes = collector.run(list(map(exploring, greedy)))
        return [[episode] if episode else [] for episode in episodes]

    def has_decisions(self, first: JobResult) -> bool:
        """Another sample of the shard's functions may have some."""
        return True

    def score(
        self,
        groups: Sequence[Sequence[JobResult]],
        rewards: Rewards,
        collector: Collector,
        linker: RoundLinker,
    ) -> list[Rollout]:
        return [
            Rollout(e.finding.trace, e.finding.rewards, e.job.policy_version)
            for (e,) in groups
        ]


class ShardEvaluator:
    """Sums the bytes of functions, with their tables. A link would take far longer."""

    def __init__(
        self,
        setup: FunctionSetup,
        collector: Collector,
        sample: Sequence[str],
        held_out: Collection[str],
    ) -> None:
        self._problem, self._held_out = setup.problem, held_out
        jobs = [setup.problem.plain(setup.shards[n], setup.fixed) for n in sample]
        self._plain = _bytes_by_shard(collector.run_some(jobs))
        self._shards = [setup.shards[name] for name in self._plain]
        self.names = list(self._plain)

    def __call__(self, collector: Collector, policy: Policy) -> Evaluation:
        jobs = [self._problem.greedy(shard, policy) for shard in self._shards]
        sizes = _bytes_by_shard([e for e in collector.run(jobs) if e])
        failed = tuple(name for name in self.names if name not in sizes)

        def compared(names: Collection[str]) -> Comparison:
            sides = self._plain, self._plain if failed else sizes
            totals = (sum(side.get(name, 0) for name in names) for side in sides)
            return Comparison.of(*(Size(total, 0) for total in totals))

        return Evaluation(compared(self.names), compared(self._held_out), failed)


def _bytes_by_shard(episodes: Sequence[JobResult]) -> dict[str, int]:
    return {e.unit.name: sum(size.bytes for size in e.finding) for e in episodes}
