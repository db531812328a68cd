"""Trains inlining on modules and LTO links, and ranks policies by the real links."""

import dataclasses
import itertools
from collections.abc import Collection, Sequence

from compiler_opt.base.console import note, warn
from compiler_opt.base.errors import UserError
from compiler_opt.build.baseline import build_baseline
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Failed
from compiler_opt.build.collector import Collector
from compiler_opt.build.jobs import Job, Unit
from compiler_opt.corpus.corpus import LARGE_CORPUS
from compiler_opt.corpus.relink import Link
from compiler_opt.recipe.policy import LINK_INLINING, Policy
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.rl.data.evaluator import BuildEvaluator, Evaluator
from compiler_opt.rl.data.initial_traces import InitialTraces, Split, split_units
from compiler_opt.rl.data.training_set import TrainingSet
from compiler_opt.rl.settings import Settings
from compiler_opt.rl.setups.setup import Setup

# The baseline, the start and the end each take a build. The rest is for learning.
_FEWEST_BUILDS = 5
_SECOND_CHANCES = 2


class _ModuleSetup(Setup):
    def __post_init__(self) -> None:
        builder = self.builder
        self.explorer = self.learner.explorer(
            self.settings, builder.selection, builder.collector.compiler
        )
        self.units = self._training_set()

    def _training_set(self) -> TrainingSet:
        return _modules_and_links(self.builder, self.settings)

    def initial_traces(self, collector: Collector) -> InitialTraces:
        return _heuristic_traces(
            self.units, split_units(self.units, self.settings), collector
        )

    def evaluator(
        self, collector: Collector, sample: Sequence[str], held_out: Collection[str]
    ) -> Evaluator:
        return BuildEvaluator(self.units, collector, sample, held_out)


class InliningSetup(_ModuleSetup):
    learners = ("ppo", "dqn", "es", "rehearsal")
    is_portable = True

    def whole_policy(self, network: Policy) -> Policy:
        # One that learns in links has learned nothing of the compiles before.
        in_links = bool(self.builder.plan.lto_programs)
        return dataclasses.replace(network, link_only=in_links)


class LinkInliningSetup(_ModuleSetup):
    learners = ("ppo", "rehearsal")

    def _training_set(self) -> TrainingSet:
        builder = self.builder
        if not builder.plan.lto_programs:
            raise UserError(
                f"{builder.selection} has no LTO link for {LINK_INLINING} to learn in. "
                "Capture a build with -flto, or train with ppo_nn_agent.gin."
            )
        if obstacle := _obstacle(builder, self.settings):
            raise UserError(f"The links cannot be trained in: {obstacle}.")
        units = super()._training_set()
        links = {n: unit for n, unit in units.by_name.items() if isinstance(unit, Link)}
        if not self.settings.in_compiles:
            return dataclasses.replace(units, by_name=dict(links))
        deferring = Recipe().changed(over_heuristic=True, prelink="deferred")
        start = builder.build(deferring, units.baseline, cached=True)
        if isinstance(start, Failed):
            raise UserError(f"With doubtful calls left to the link, {start}")
        by_name = {
            p.lto_name: start.links[p.name].unit for p in builder.plan.lto_programs
        }
        return dataclasses.replace(units, by_name=by_name, start=start)

    def whole_policy(self, network: Policy) -> Policy:
        in_compiles = bool(self.settings.in_compiles)
        return super().whole_policy(
            dataclasses.replace(network, in_compiles=in_compiles)
        )


def _modules_and_links(builder: Builder, settings: Settings) -> TrainingSet:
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


def _heuristic_traces(
    units: TrainingSet, split: Split, collector: Collector
) -> InitialTraces:
    held_out, rest, num_evaluated, num_traced = split
    # One ThinLTO link is many compiles.
    spent = itertools.accumulate((unit.cost for unit in rest), initial=0)
    num_traced = min(sum(cost < num_traced for cost in spent), len(rest))
    sample = rest[:num_traced]
    note(
        f"Recording the heuristic's decisions in {sum(unit.cost for unit in sample)} "
        "modules..."
    )
    episodes = collector.run_some([Job(module, record=True) for module in sample])
    failed = [module.name for module in sample if module.name in collector.failures]
    if len(failed) > max(len(episodes), 2):
        raise collector.too_many_failed(failed[0], len(failed), len(sample))
    if not any(episode.trace for episode in episodes):
        # The sample may have been unlucky. Calls are likeliest in the largest modules.
        untried = held_out + rest[num_traced:]
        untried.sort(key=lambda module: -module.bitcode_bytes)
        jobs = [Job(module, record=True) for module in untried[:_SECOND_CHANCES]]
        episodes = [*filter(None, collector.run(jobs)), *episodes]
        held_out = [m for m in held_out if m not in untried[:_SECOND_CHANCES]]
    if not any(episode.trace for episode in episodes):
        raise UserError(
            f"clang makes no inlining decisions in the {len(episodes)} modules tried "
            f"from {units.builder.selection}, so there is nothing to learn. Build "
            "the corpus at -Oz or -Os, without -fno-inline, from code whose functions "
            "make calls."
        )
    trained = [episode.unit for episode in episodes]
    trained += [m for m in rest[num_traced:][:num_evaluated] if m not in trained]
    evaluated = units.judged if units.baseline else (held_out + trained)[:num_evaluated]
    return InitialTraces(held_out, evaluated, episodes)
