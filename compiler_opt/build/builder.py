"""The one answer to "how big are these programs, built this way?"."""

import collections
import copy
import dataclasses
from collections.abc import Mapping, Sequence

from compiler_opt.base.errors import UserError
from compiler_opt.build.borrowing import lost_functions
from compiler_opt.build.built import Built, Failed
from compiler_opt.build.collector import Collector
from compiler_opt.build.jobs import Episode, Failure, Job
from compiler_opt.build.plan import Plan
from compiler_opt.corpus.corpus import Module
from compiler_opt.corpus.links import Program
from compiler_opt.corpus.selection import Selection
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.trace import Trace, plain_name
from compiler_opt.recipe.tuning import Calls


@dataclasses.dataclass
class _Progress:
    recipe: Recipe
    compiles: dict[str, Episode]
    links: dict[str, Episode] = dataclasses.field(default_factory=dict)
    failures: list[Failure] = dataclasses.field(default_factory=list)


class Builder:
    """Builds as the user would, with `flags` on each compile and `flags --link`.

    Every tool runs in the collector's pool, under its limits. It keeps no state, so
    threads may share one through `on`.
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
        self._keeps_programs = keeps_programs
        if not (self.plan.modules or self.plan.lto_programs):
            raise UserError("No module of a captured program can be used.")

    def on(self, collector: Collector) -> "Builder":
        """The same builder, counting on a branch of its collector."""
        twin = copy.copy(self)
        twin.collector = collector
        return twin

    def check_recipe(self, recipe: Recipe) -> None:
        """Refuses a recipe that cannot reach every part of these programs."""
        self.collector.compiler.check_recipe(recipe)
        if self.plan.lto_programs and not self.collector.compiler.plugin:
            raise UserError(
                f"{self.plan.lto_programs[0].name} is linked with LTO, and only the "
                "plugin reaches a link. Leave out --route=channel, or see what "
                "`compiler-opt doctor` asks for."
            )
        if any(module.is_distributed for module in self.plan.modules):
            recipe.check_untuned("distributed ThinLTO (-fthinlto-index)")

    def build(
        self,
        recipe: Recipe,
        base: Built | None = None,
        *,
        record: bool = False,
        cached: bool = False,
    ) -> Built | Failed:
        return self.build_all([recipe], base, record=record, cached=cached)[0]

    def build_all(
        self,
        recipes: Sequence[Recipe],
        base: Built | None = None,
        *,
        record: bool = False,
        cached: bool = False,
    ) -> list[Built | Failed]:
        """Builds side by side, and takes from `base` what a recipe does not change.

        `record` keeps the decisions. `cached` is for builds that later commands repeat.
        """
        builds = [_Progress(r, dict(base.compiles) if base else {}) for r in recipes]
        wanted = [
            (build, module.name, self._compile_job(module, build.recipe, record))
            for build in builds
            for module in self.stale_modules(build.recipe, base, record)
        ]
        self._run(wanted, "compiles", cached)
        for stage in self.plan.stages:
            wanted = []
            for build in (each for each in builds if not each.failures):
                for program in stage:
                    job = self._link_job(program, build, record)
                    done = base.links[program.name] if base else None
                    if (
                        done
                        and done.unit.digest == job.unit.digest
                        and not _is_stale(done, job)
                    ):
                        build.links[program.name] = done
                    else:
                        wanted.append((build, program.name, job))
            self._run(wanted, "links", cached)
        return [
            Failed(b.recipe, b.failures, b.compiles)
            if b.failures
            else Built(b.recipe, self.plan.programs, b.compiles, b.links)
            for b in builds
        ]

    def build_mending(
        self,
        recipe: Recipe,
        baseline: Built,
        *,
        record: bool = False,
        cached: bool = False,
    ) -> Built | Failed:
        """Adds `keep` rules for the functions that a link cannot do without."""
        result = self.build(recipe, baseline, record=record, cached=cached)
        while isinstance(result, Failed) and self.collector.compiler.plugin:
            lost = lost_functions(baseline.compiles, result.compiles)
            mended = result.recipe.with_rules({Calls(name): False for name in lost})
            if mended.rules == result.recipe.rules:
                break
            done = dataclasses.replace(baseline, compiles=result.compiles)
            result = self.build(mended, done, record=record, cached=cached)
        return result

    def stale_modules(
        self, recipe: Recipe, base: Built | None, record: bool
    ) -> list[Module]:
        """Those that `recipe` may compile otherwise than `base` did."""
        if not base:
            return self.plan.modules
        return [
            module
            for module in self.plan.modules
            if _is_stale(
                base.compiles[module.name], self._compile_job(module, recipe, record)
            )
        ]

    def cost(self, modules: Sequence[Module]) -> int:
        """The most compiles that a build counts as, if it compiles these modules."""
        links = (p for stage in self.plan.stages for p in stage)
        return len(modules) + sum(map(self.plan.link_cost, links))

    def _compile_job(self, module: Module, recipe: Recipe, record: bool) -> Job:
        if module.is_lto_source:
            return Job(module, recipe.before_link, keep_output=True)
        is_linked = module.name in self.plan.linked_names
        return Job(module, recipe, record=record, itemize=True, keep_output=is_linked)

    def _link_job(self, program: Program, build: _Progress, record: bool) -> Job:
        link = self.plan.link(program, build.compiles, build.links)
        recipe = build.recipe if link.step.lto else Recipe()
        record &= link.step.lto
        is_kept = self._keeps_programs or program.name in self.plan.libraries
        return Job(link, recipe, record=record, itemize=True, keep_output=is_kept)

    def _run(
        self, wanted: Sequence[tuple[_Progress, str, Job]], kind: str, cached: bool
    ) -> None:
        results = self.collector.attempt([job for *_, job in wanted], cached=cached)
        for (build, name, _), result in zip(wanted, results, strict=True):
            if isinstance(result, Failure):
                build.failures.append(result)
            else:
                getattr(build, kind)[name] = result


def _is_stale(done: Episode, job: Job) -> bool:
    """Whether `job` could make something else of the same input than `done` did."""
    before, now = done.job.recipe, job.recipe
    if job.record != done.job.record:
        return True
    if before is now or not (before.changes_code or now.changes_code):
        return False
    if not job.record or before.without_rules() != now.without_rules():
        return before != now
    return _holds_call(done.trace, _changed_calls(before, now))


def _changed_calls(before: Recipe, now: Recipe) -> Mapping[str, set[str]]:
    callers = collections.defaultdict(set)
    for calls, _ in before.rules.items() ^ now.rules.items():
        callers[plain_name(calls.callee)].add(plain_name(calls.caller))
    return callers


def _holds_call(trace: Trace, callers: Mapping[str, set[str]]) -> bool:
    sites = trace.call_sites
    functions = {"", *map(plain_name, sites.functions if sites else ())}
    return any(callers[callee] & functions for callee in functions & callers.keys())
