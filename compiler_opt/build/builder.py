"""The one answer to "how big are these programs, built this way?"."""

import collections
import copy
import dataclasses
from collections.abc import Mapping, Sequence

from compiler_opt.base.errors import UserError
from compiler_opt.build.built import Built, Failed
from compiler_opt.build.cache import Blob
from compiler_opt.build.collector import Collector
from compiler_opt.build.jobs import Failure, Job, JobResult, Unit
from compiler_opt.build.plan import Plan
from compiler_opt.corpus.corpus import Module
from compiler_opt.corpus.links import Program
from compiler_opt.corpus.relink import Link
from compiler_opt.corpus.selection import Selection
from compiler_opt.plugin.flags import check_release
from compiler_opt.plugin.model_file import StepsTask
from compiler_opt.recipe.recipe import LtoFlag, Recipe
from compiler_opt.recipe.trace import Trace, plain_name


@dataclasses.dataclass
class _Progress:
    recipe: Recipe
    plan: Plan
    compiles: dict[str, JobResult]
    links: dict[str, JobResult] = dataclasses.field(default_factory=dict)
    failures: list[Failure] = dataclasses.field(default_factory=list)


@dataclasses.dataclass(frozen=True)
class _Jobs:
    """Gives each job the least of a recipe, so that more of them can be reused."""

    record: bool
    shards: bool
    keeps_programs: bool
    keeps_optimized: bool

    def compile(self, build: _Progress, module: Module) -> Job:
        recipe, keeps = build.recipe, module.name in build.plan.linked_names
        if module.is_lto_source:
            recipe = recipe.before_link
        if module.is_for_speed and not recipe.reaches_speed_code:
            recipe = recipe.for_speed_code
        elif not module.is_lto_source:
            return self._deciding(module, recipe.for_module, keeps)
        return Job(module, recipe, itemize=not module.is_lto_source, keep_output=keeps)

    def link(self, build: _Progress, program: Program) -> Job:
        link = build.plan.link(program, build.compiles, build.links)
        keeps = self.keeps_programs or program.name in build.plan.libraries
        if link.step.lto:
            job = self._deciding(link, build.recipe, keeps)
            is_full = self.record and build.plan.lto_kind(program) == "full"
            return dataclasses.replace(
                job, keep_optimized=self.keeps_optimized and is_full
            )
        return Job(link, build.recipe.for_plain_link, itemize=True, keep_output=keeps)

    def _deciding(self, unit: Unit, recipe: Recipe, keeps: bool) -> Job:
        task = None
        if self.shards or recipe.steps:
            task = StepsTask("shards" if self.shards else "names")
        job = Job(unit, recipe, record=self.record, itemize=True, task=task)
        return dataclasses.replace(job, keep_output=keeps)


# Where a result goes, for which build, under what name, and the job that gives it.
_Wanted = tuple[dict[str, JobResult], _Progress, str, Job]


class Builder:
    """Builds as the user would, with `flags` on each compile and `flags --link`.

    Every tool runs in the collector's pool, under its limits. Threads may share one,
    each through `on`.
    """

    def __init__(
        self,
        selection: Selection,
        collector: Collector,
        *,
        keeps_programs: bool = False,
    ) -> None:
        self.selection, self.collector = selection, collector
        major = collector.compiler.capabilities.clang.major
        self.plan = Plan(selection, major)
        self._plans: dict[tuple[LtoFlag, bool, frozenset[str]], Plan] = {
            (None, False, frozenset()): self.plan
        }
        self._keeps_programs = keeps_programs
        if not (
            self.plan.modules
            or self.plan.lto_programs
            or self.plan.gcc_files
            or self.plan.is_all_for_speed
        ):
            raise UserError("No module of a captured program can be used.")

    def on(self, collector: Collector) -> "Builder":
        """The same builder, counting on a branch of its collector."""
        twin = copy.copy(self)
        twin.collector = collector
        return twin

    def check_recipe(self, recipe: Recipe) -> None:
        """Refuses a recipe that cannot reach every part of these programs."""
        self.collector.compiler.check_recipe(recipe)
        check_release(recipe, self.plan.llvm_major)
        if self.selection.is_gcc and not recipe.tuning:
            raise UserError(
                "This corpus is of a GCC build, to which only `compiler-opt shrink` "
                "and its result apply."
            )
        if self.plan.lto_programs and recipe.foreign:
            raise UserError(
                f"{self.plan.lto_programs[0].name} is linked with LTO, where a "
                "SavedModel cannot be asked. Distil it into a policy, with "
                "train_eval.warmstart_policy_dir, or capture a build without LTO."
            )
        if self.plan.lto_programs and not self.collector.compiler.plugin:
            raise UserError(
                f"{self.plan.lto_programs[0].name} is linked with LTO, and only the "
                "plugin reaches a link. Leave out --route=channel, or see what "
                "`compiler-opt doctor` asks for."
            )
        if any(module.is_distributed for module in self.plan.modules):
            recipe.check_untuned("distributed ThinLTO (-fthinlto-index)")

    def plan_for(self, recipe: Recipe) -> Plan:
        """A recipe may bring LTO, or reach the code that was built for speed."""
        reaches = recipe.lto_flag or recipe.compile_arguments or recipe.protections
        key = (
            recipe.lto_flag,
            bool(reaches) or recipe.reaches_speed_code,
            recipe.ported,
        )
        if key not in self._plans:
            self._plans[key] = Plan(self.selection, self.plan.llvm_major, *key)
        return self._plans[key]

    def build(
        self, recipe: Recipe, base: Built | None = None, **options: bool
    ) -> Built | Failed:
        return self.build_all([recipe], base, **options)[0]

    def build_all(
        self,
        recipes: Sequence[Recipe],
        base: Built | None = None,
        *,
        record: bool = False,
        shards: bool = False,
        cached: bool = False,
        optimized: bool = False,
    ) -> list[Built | Failed]:
        """Builds side by side, and takes from `base` what a recipe does not change.

        `record` keeps the decisions, and `shards` the bitcode that reaches code
        generation. `cached` is for builds that later commands repeat. `optimized`
        keeps what lets a build on this base skip the optimiser of a full-LTO link.
        """
        builds = [_Progress(r, self.plan_for(r), {}) for r in recipes]

        jobs = _Jobs(record, shards, self._keeps_programs, optimized)
        wanted = [
            (b.compiles, b, m.name, jobs.compile(b, m))
            for b in builds
            for m in b.plan.modules
        ]
        self._run(wanted, base.compiles if base else {}, cached)
        for stage in range(len(self.plan.stages)):
            wanted = [
                (build.links, build, program.name, jobs.link(build, program))
                for build in builds
                if not build.failures
                for program in build.plan.stages[stage]
            ]
            self._run(wanted, base.links if base else {}, cached)
        return [
            Failed(b.recipe, b.failures, b.compiles)
            if b.failures
            else Built(b.recipe, b.plan, _in_order(b), dict(sorted(b.links.items())))
            for b in builds
        ]

    def _run(
        self, wanted: Sequence[_Wanted], done: Mapping[str, JobResult], cached: bool
    ) -> None:
        stale = []
        for into, build, name, job in wanted:
            if name in done and not _is_stale(done[name], job):
                into[name] = done[name]
            else:
                stale.append((into, build, name, _resumed(job, done.get(name))))
        results = self.collector.attempt([job for *_, job in stale], cached=cached)
        for (into, build, name, job), result in zip(stale, results, strict=True):
            if isinstance(result, Failure):
                build.failures.append(result)
            elif isinstance(job.unit, Link) and job.unit.optimized:
                into[name] = dataclasses.replace(
                    result, trace=done[name].trace, optimized=done[name].optimized
                )
            else:
                into[name] = result


def _resumed(job: Job, done: JobResult | None) -> Job:
    """A link that differs from `done` only after the optimiser starts from there."""
    if not (
        done
        and isinstance(done.optimized, Blob)
        and isinstance(job.unit, Link)
        and job.record
        and job.unit.digest == done.unit.digest
        and job.recipe.for_optimizer == done.job.recipe.for_optimizer
    ):
        return job
    link = dataclasses.replace(job.unit, optimized=done.optimized.path)
    return dataclasses.replace(job, unit=link, keep_optimized=False)


def _in_order(build: _Progress) -> dict[str, JobResult]:
    """Whatever was reused, so that a resumed search sees the same."""
    return {module.name: build.compiles[module.name] for module in build.plan.modules}


def _is_stale(done: JobResult, job: Job) -> bool:
    """Whether `job` could give anything else than `done` has."""
    before, now = done.job.recipe, job.recipe
    if (done.unit.digest, done.job.record) != (job.unit.digest, job.record):
        return True
    had = done.job.task.listing if done.job.task else None
    if job.task and had not in (job.task.listing, "shards"):
        return True
    if before == now or not (before.changes_code or now.changes_code):
        return False
    old_rest, new_rest = (each.changed(rules={}, steps={}) for each in (before, now))
    if not job.record or old_rest != new_rest:
        return True
    bodies = (f.body for shard in done.listing for f in shard.functions)
    return _holds_call(done.trace, _changed_calls(before, now)) or any(
        before.steps.get(body) != now.steps.get(body) for body in bodies
    )


def _changed_calls(before: Recipe, now: Recipe) -> Mapping[str, set[str]]:
    callers = collections.defaultdict(set)
    for calls, _ in before.rules.items() ^ now.rules.items():
        callers[plain_name(calls.callee)].add(plain_name(calls.caller))
    return callers


def _holds_call(trace: Trace, callers: Mapping[str, set[str]]) -> bool:
    sites = trace.call_sites
    functions = {"", *map(plain_name, sites.functions if sites else ())}
    return any(callers[callee] & functions for callee in functions & callers.keys())
