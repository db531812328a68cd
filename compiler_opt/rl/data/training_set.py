"""What a run trains on: modules, LTO links, or shards of their code."""

import collections
import dataclasses
import functools
import re
from collections.abc import Mapping

from compiler_opt.base.console import note, warn
from compiler_opt.base.errors import UserError
from compiler_opt.build.baseline import build_baseline
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built
from compiler_opt.build.jobs import Unit
from compiler_opt.build.shards import ShardModule
from compiler_opt.corpus.corpus import LARGE_CORPUS
from compiler_opt.corpus.relink import Link
from compiler_opt.problems.inlining.problem import Inlining, LinkInlining
from compiler_opt.problems.problem import Problem
from compiler_opt.recipe.policy import (
    INLINING,
    LINK_INLINING,
    NO_NETWORKS,
    STEPS,
    Policy,
)
from compiler_opt.rl.settings import Settings

# The baseline, the start and the end each take a build. The rest is for learning.
_FEWEST_BUILDS = 5


@dataclasses.dataclass(frozen=True)
class TrainingSet:
    builder: Builder
    by_name: dict[str, Unit]
    # The user's own build, where real links rank the policies.
    baseline: Built | None = None
    # The unit that stands for each module of an LTO link.
    merged_into: dict[str, str] = dataclasses.field(default_factory=dict)
    problem: Problem = dataclasses.field(default_factory=Inlining)
    # The networks of the other problems, which act and do not learn.
    fixed: Policy = NO_NETWORKS
    shards: Mapping[str, ShardModule] = dataclasses.field(default_factory=dict)

    @property
    def counted(self) -> list[str]:
        """Those that the real links are made of."""
        plan = self.builder.plan
        names = {m.name for m in plan.modules} | {p.lto_name for p in plan.lto_programs}
        return [name for name in self.by_name if name in names]

    def scoped(self, network: Policy) -> Policy:
        """The whole policy, given the learner's network."""
        if self.problem.name == STEPS:
            network = dataclasses.replace(network, architectures=self._architectures)
        if self.problem.name != INLINING:
            return self.fixed.with_network(self.problem.name, network)
        # One that learns in links has learned nothing of the compiles before.
        in_links = bool(self.builder.plan.lto_programs)
        return dataclasses.replace(network, link_only=in_links)

    @functools.cached_property
    def _architectures(self) -> tuple[str, ...]:
        """Less Arm's versions, so that Cortex-M3 stands for Cortex-M4 too."""
        default = self.builder.collector.compiler.capabilities.clang.target
        triples = (shard.module.target or default for shard in self.shards.values())
        return tuple(sorted({re.sub(r"((?<!risc)v\d|-).*", "", t) for t in triples}))

    @property
    def chances(self) -> dict[str, float]:
        """For shards: each corpus gets a say, as its target may be no other's."""
        homes = {
            name: (shard.module.target, *shard.source.unit.programs)
            for name, shard in self.shards.items()
        }
        counts = collections.Counter(homes.values())
        return {name: counts[home] ** -0.5 for name, home in homes.items()}


def link_units(builder: Builder, settings: Settings, fixed: Policy) -> TrainingSet:
    if not builder.plan.lto_programs:
        raise UserError(
            f"{builder.selection} has no LTO link for {LINK_INLINING} to learn in. "
            "Capture a build with -flto, or train with ppo_nn_agent.gin."
        )
    if obstacle := _obstacle(builder, settings):
        raise UserError(f"The links cannot be trained in: {obstacle}.")
    units = units_of(builder, settings)
    links = {n: unit for n, unit in units.by_name.items() if isinstance(unit, Link)}
    return dataclasses.replace(
        units, by_name=dict(links), problem=LinkInlining(), fixed=fixed
    )


def units_of(builder: Builder, settings: Settings) -> TrainingSet:
    selection, plan = builder.selection, builder.plan
    modules: dict[str, Unit] = {module.name: module for module in selection.modules}
    if not selection.has_links:
        return TrainingSet(builder, modules)
    if obstacle := _obstacle(builder, settings):
        warn(f"policies are ranked by an estimate, and not by the link: {obstacle}.")
        return TrainingSet(builder, modules)
    note("Building the programs without a policy...")
    baseline = build_baseline(builder)
    for caveat in baseline.caveats:
        warn(caveat)
    merged_into = {}
    for program in plan.lto_programs:
        modules[program.lto_name] = baseline.built.links[program.name].unit
        for module in plan.link_time_modules(program):
            merged_into[module.name] = program.lto_name
    by_name = {name: unit for name, unit in modules.items() if name not in merged_into}
    return TrainingSet(builder, by_name, baseline.built, merged_into)


def _obstacle(builder: Builder, settings: Settings) -> str | None:
    if builder.plan.lto_programs and not builder.collector.compiler.plugin:
        return "only the plugin reaches an LTO link"
    if len(builder.selection.modules) > LARGE_CORPUS:
        return f"the corpus has over {LARGE_CORPUS:,} modules; narrow it with --program"
    needed = _FEWEST_BUILDS * builder.plan.trial_cost
    if settings.max_compiles and settings.max_compiles < needed:
        return f"that needs a train_eval.max_compiles of at least {needed:,}"
    return None
