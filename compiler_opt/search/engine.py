"""The search behind `tune` and `shrink`: start, pull the lever that pays best, save."""

import contextlib
import dataclasses
import functools
import gc
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from compiler_opt.base.command import available_cores
from compiler_opt.base.console import note, progress, warn
from compiler_opt.base.errors import UserError
from compiler_opt.base.files import digest
from compiler_opt.build.baseline import build_baseline
from compiler_opt.build.budget import Budget, Limits
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built, Failed
from compiler_opt.build.collector import Collector
from compiler_opt.corpus.selection import Selection
from compiler_opt.recipe.folder import load_recipe
from compiler_opt.recipe.recipe import LtoFlag, Recipe
from compiler_opt.recipe.storage import policy_hash
from compiler_opt.recipe.tuning import Tuning, format_tuning
from compiler_opt.search.candidates import Candidates
from compiler_opt.search.changes import ban_of
from compiler_opt.search.checks.all_checks import Checks
from compiler_opt.search.checks.hot_code import HotCode
from compiler_opt.search.checks.inlined_calls import InlinedCalls
from compiler_opt.search.checks.memory import Growth
from compiler_opt.search.choices import SPEED_CODE, Choices, Scope, with_flags
from compiler_opt.search.folder import Search, TuningFolder
from compiler_opt.search.levers.compilers import CompilersLever
from compiler_opt.search.levers.flags import FlagsLever
from compiler_opt.search.levers.inlining import InliningLever
from compiler_opt.search.levers.schedule import ranked
from compiler_opt.search.levers.steps import StepsLever
from compiler_opt.search.porting import Port
from compiler_opt.search.promise import Promise
from compiler_opt.search.speed.check import SpeedCheck
from compiler_opt.search.speed.limit import SpeedLimit
from compiler_opt.search.speed.spending import Spending, seconds_to_spend
from compiler_opt.search.start import Start, Starter
from compiler_opt.search.state import Lever, SearchState
from compiler_opt.search.withheld import measure_withheld
from compiler_opt.toolchain.process import OutOfTime, ToolError

# Of the whole time, the most that is kept back to price speed.
_SHARE_FOR_SPEED = 0.45


@dataclasses.dataclass(frozen=True)
class SearchOptions:
    """What the user asks of a search."""

    limits: Limits
    seed: int = 0
    scope: Scope = Scope()
    check: str | None = None
    growth: Growth = Growth()
    hot_code: HotCode = HotCode()
    speed: SpeedLimit = SpeedLimit()


class Engine:
    """Making it builds the start. From then on, the folder holds the best so far."""

    def __init__(
        self,
        selection: Selection,
        collector: Collector,
        given: Recipe,
        root: Path,
        options: SearchOptions,
    ) -> None:
        # A round makes a hundred thousand small tuples, and no cycles among them.
        gc.set_threshold(200_000)
        self.options, self._folder = options, TuningFolder(root)
        self._builder = builder = Builder(selection, collector, keeps_programs=True)
        builder.check_recipe(given.changed())
        allows_speed_code = SPEED_CODE in options.scope.allowed
        if builder.plan.is_all_for_speed and not allows_speed_code:
            raise UserError(
                "No source is compiled at -Os or -Oz. To have the code that is not hot "
                "compiled for size, give `shrink` --allow=speed-code and a --benchmark."
            )
        self._choices: dict[LtoFlag, Choices] = {}
        self._budget = Budget(options.limits, collector)
        modules = builder.plan.described_modules
        assert given.policy
        old, links = self._folder.old_tuning(), builder.plan.links_digest
        held = self._folder.policy_within(given.policy) if old else None
        earlier = Recipe(held or given.policy, old)
        search = self._search_to_resume(old, links) if old and held else None
        options = self.options
        tunings = {format_tuning(t) for t in (old, given.tuning) if t and t.num_lines}
        needed = (3 + len(tunings)) * len(modules)
        if not search and needed > options.limits.max_compiles:
            raise UserError(
                f"The start takes {needed} compiles or more. Raise --max_compiles."
            )
        note("Building your programs as they are, to compare with...")
        baseline = build_baseline(builder)
        for caveat in baseline.caveats:
            warn(caveat)
        self._baseline, self.is_faithful = baseline.built, baseline.is_faithful
        self._changes_speed_code = (
            allows_speed_code and builder.plan.has_speed_code and not selection.is_gcc
        )
        self.speed = SpeedCheck(
            options.speed,
            builder,
            baseline.built,
            max(min(6 * options.limits.max_minutes, 600), 10),
            (lambda: self._stock_calls) if self._changes_speed_code else None,
        )
        hot, left = self._hot_code()
        clang = collector.compiler.capabilities.clang
        self._checks = Checks(
            builder, baseline.built, options.growth, self.speed, hot, options.check
        )
        self.port = (
            Port(builder, baseline.built, allows_speed_code)
            if selection.is_gcc
            else None
        )
        self._candidates = Candidates(builder, self._checks, self._budget, self.port)
        self._starter = Starter(
            builder,
            baseline.built,
            self.choices,
            self._budget,
            self.speed.limited,
            left,
            options.growth.stack,
            self._ported if self.port else None,
        )
        if not (search and self._resume(search, earlier)):
            self._start(given, earlier)
        self.promise = Promise(selection, clang, available_cores())
        linking = sum(link.seconds for link in self.state.best.links.values())
        # After a slow start, the first rounds are worth more than a promise is.
        whole = 60 * options.limits.max_minutes
        available = whole if self.search.rounds else self._budget.seconds_left
        self._seconds_to_confirm = (
            self.promise.seconds_to_reserve(linking, available)
            if self.promise.can_rebuild
            else self._budget.build_seconds
        )
        self._budget.reserve(self._seconds_to_confirm)
        self._save()

    def _ported(self) -> Built:
        assert self.port
        own = dataclasses.replace(self._baseline, recipe=self.port.unmoved)
        moved = self.port.moved(self._candidates.banned)
        return self._candidates.keep(moved, own, math.inf) or own

    def _search_to_resume(self, old: Tuning, links: str) -> Search | None:
        """One with no limit on speed carries on so, unless a flag sets a limit."""
        asked = self.options
        search = self._folder.search_to_resume(self._subject, links, old)
        if search or asked.speed != SpeedLimit():
            return search
        scope = dataclasses.replace(asked.scope, may_slow=True)
        self.options = dataclasses.replace(
            asked, scope=scope, speed=SpeedLimit(math.inf)
        )
        if search := self._folder.search_to_resume(self._subject, links, old):
            note(
                "This search began with no limit on speed, and goes on so. To have hot "
                "code kept fast, name a new --output_dir."
            )
        else:
            self.options = asked
        return search

    def _subject(self, hash_of_policy: str) -> str:
        """A digest of all that must be the same for a search to resume."""
        builder, options = self._builder, self.options
        return digest(
            builder.collector.compiler.capabilities.clang.identity,
            hash_of_policy,
            str(options.seed),
            *builder.selection.patterns,
            *(module.digest for module in builder.plan.described_modules),
            *options.scope.identity,
            *options.speed.identity,
        )

    def _hot_code(self) -> tuple[set[str], set[str]]:
        """The hot functions, and all that must be left for them to stay the same."""
        if not self.options.hot_code:
            return set(), set()
        if not self._baseline.links:
            raise UserError("Hot code is compared in links, and this corpus has none.")
        clang = self._builder.collector.compiler.capabilities.clang
        hot = self.options.hot_code.functions_in(
            self._baseline, self._stock_calls, clang
        )
        return hot, self._stock_calls.with_callees(hot)

    @functools.cached_property
    def _stock_calls(self) -> InlinedCalls:
        """Only `note-inlining` sees into code for speed, at the cost of a build."""
        notes = self._changes_speed_code
        plain = Recipe().changed(over_heuristic=True, prelink="heuristic")
        built = self._builder.build(
            with_flags(plain, ["note-inlining"] * notes),
            self._baseline,
            record=not notes,
            cached=True,
        )
        if isinstance(built, Failed):
            raise UserError(f"With the plugin loaded, {built}")
        return (
            InlinedCalls.noted_in(built) if notes else InlinedCalls.recorded_in(built)
        )

    @property
    def result(self) -> Built:
        """What the folder gives, which is never larger than the user's own build."""
        best, plain = self.state.best, self._baseline
        if best.recipe.changes_code and best.size.flash <= plain.size.flash:
            return best
        return dataclasses.replace(plain, recipe=best.recipe.unchanging())

    @property
    def search(self) -> Search:
        return self.state.search

    def choices(self, recipe: Recipe) -> Choices:
        if (flag := recipe.lto_flag) not in self._choices:
            builder, flags = self._builder, frozenset(filter(None, [flag]))
            self._choices[flag] = Choices(
                builder.plan_for(
                    Recipe().porting(builder.plan.gcc_files).changed(flags=flags)
                ),
                builder.collector.compiler.capabilities.clang.target,
                self.options.scope,
                [
                    name
                    for e in self._baseline.links.values()
                    for name in e.size.functions
                ],
            )
        return self._choices[flag]

    def run(self) -> None:
        try:
            self._search()
        except OutOfTime:
            self._save()
            minutes = self.options.limits.max_minutes
            note(f"Stopped: reached --max_minutes={minutes:g} during a trial.")
        with contextlib.suppress(OutOfTime):
            self._spend_speed()
            # Recording the heuristic's decisions could, in principle, change one.
            if self.result.recipe.changes_code and not self.promise.can_rebuild:
                self._budget.reserve(0)
                self._verify()

    def _spend_speed(self) -> None:
        if not (benchmark := self.speed.benchmark):
            return
        note("Measuring what each budget of speed would save...")
        self._budget.reserve(self._seconds_to_confirm + benchmark.seconds_to_time)
        try:
            Spending(self.state, self.speed).run()
            self._budget.reserve(self._seconds_to_confirm)
            if not benchmark.has_own_cost:
                with contextlib.suppress(ToolError):
                    times = benchmark.time_against(self.result, self._baseline)
                    self.search.wall_time = times
        finally:
            self._save()

    def confirm(self) -> None:
        """Call it once the pool has closed, so that no trial is still running."""
        search, result = self.search, self.result
        if search.confirmed == search.tuning_digest or not result.recipe.changes_code:
            self.promise.doubt = None
            return
        self.promise.confirm(load_recipe(self._folder.root), result, self._budget.end)
        search.confirmed = "" if self.promise.doubt else search.tuning_digest
        self._save()

    def _search(self) -> None:
        state, budget = self.state, self._budget
        levers: list[Lever] = [
            FlagsLever(state, self.choices),
            InliningLever(state, self._folder),
            StepsLever(state, self.choices),
        ]
        if self.port:
            levers = [*levers, CompilersLever(state, self.port)]
            levers = levers if state.best.recipe.ported else []
        # The first round saves the most, and must not wait for what is only told.
        any(map(self._pull, ranked(levers, state)))
        most = min(
            _SHARE_FOR_SPEED * 60 * budget.limits.max_minutes, budget.seconds_left
        )
        spending = min(seconds_to_spend(self.speed, state), max(most, 0))
        budget.reserve(self._seconds_to_confirm + spending)
        self._measure_alternatives()
        while any(map(self._pull, ranked(levers, state))):
            pass
        if all(lever.is_exhausted for lever in levers):
            note("Stopped: no move helps any more.")
        else:
            note(f"Stopped: reached {budget.tighter_limit(state.trial_cost)}.")

    def _measure_alternatives(self) -> None:
        """The largest first, in case the time runs out."""
        state, choices = self.state, self.choices(Recipe())
        measure_withheld(state, choices, self.port, are_large=True)
        # Nobody should change compilers for less than one flag of GCC's gives.
        if self.port and not self.search.gcc_lto_bytes:
            deadline = self._builder.collector.deadline.at
            self.search.gcc_lto_bytes = self.promise.bytes_with_gccs_lto(deadline)
        measure_withheld(state, choices, self.port, are_large=False)
        self._save()

    def _pull(self, lever: Lever) -> bool:
        state, search, budget = self.state, self.search, self._budget
        spent, size = budget.spent, state.best.size.flash
        tried = lever.run_round(
            np.random.default_rng([self.options.seed, search.rounds])
        )
        if not tried:
            return False
        cost = max(budget.spent - spent, 1e-3)
        rate = (size - state.best.size.flash) / cost
        search.rates[lever.name] = (rate + search.rates.get(lever.name, rate)) / 2
        search.spent[lever.name] = search.spent.get(lever.name, 0) + cost
        search.rounds += 1
        self._save()
        saving = search.saving.versus(self._builder.selection.baseline_name)
        note(
            f"{progress(search.rounds, search.compiles, search.seconds)}  {tried} "
            f"tried  {saving}"
        )
        return True

    def _verify(self) -> None:
        """Builds from the folder's own files, as the user's build will."""
        builder = self._builder.on(self._builder.collector.branch())
        built = builder.build(
            load_recipe(self._folder.root), self.state.best, cached=True
        )
        if isinstance(built, Failed):
            raise UserError(f"The result does not build from its files: {built}")
        if built.size != self.state.best.size:
            warn(
                "a build from the result's files has another size than the search saw."
            )
            self.state.best = dataclasses.replace(built, recipe=self.state.best.recipe)
            self._save()

    def _kept(self, builds: Sequence[Built]) -> Built:
        """The smallest that passes the checks, or else the user's own build."""
        own = dataclasses.replace(self._baseline, recipe=builds[0].recipe.unchanging())
        kept: Built | None = None
        for built in builds:
            # A start may be larger than the user's build, and get smaller later.
            most = kept.size.flash - 1 if kept else math.inf
            if not self._has_banned_flag(built):
                kept = self._candidates.keep(built, own, most) or kept
        return kept or own

    def _has_banned_flag(self, built: Built) -> bool:
        banned = self._candidates.banned
        return any(ban_of("flag", name) in banned for name in built.recipe.flags)

    def _begin(self, search: Search, best: Built) -> None:
        builder, bare = self._builder, best
        recipe = best.recipe.without_late_changes
        if recipe != best.recipe or not best.recorded:
            built = builder.build(
                recipe, best, record=True, cached=True, optimized=True
            )
            # Where only late changes make it fit, its decisions are still the same.
            bare = built if isinstance(built, Built) else best
        self.state = SearchState(
            builder,
            self._baseline,
            self._budget,
            search,
            self._candidates,
            best,
            bare,
        )
        seconds = self._starter.seconds_for(best)
        self._budget.build_seconds = self._budget.batched_seconds = seconds

    def _resume(self, search: Search, old: Recipe) -> bool:
        """False if the tuning no longer builds."""
        builder = self._builder
        built = builder.build(
            self._starter.fitted(old),
            self._baseline,
            record=True,
            cached=True,
            optimized=True,
        )
        if isinstance(built, Failed):
            return False
        note(f"Resuming {self._folder.root} after round {search.rounds}.")
        self._folder.keep_tuning_unless(format_tuning(old.tuning or Tuning()))
        if search.links is None:
            alone = self._starter.fitted(Recipe(old.policy))
            untuned = builder.build(alone, self._baseline)
            self._note_start(search, untuned if isinstance(untuned, Built) else None)
            search.saved = {"inlining": self._baseline.size.flash - built.size.flash}
        search.offers, search.wall_time = [], None
        self._candidates.banned = search.banned
        self._checks.accept(built)
        if self.port:
            self.port.moved(search.banned)
        self._begin(search, self._kept([built]))
        self._budget.carry_on_from(search.seconds, search.compiles)
        return True

    def _checked_start(self, given: Recipe, old: Recipe) -> tuple[Start, Built]:
        while True:
            start = self._starter.propose(given, old, self._candidates.banned)
            if start.is_earlier:
                self._checks.accept(start.builds[0])
            best = self._kept(start.builds)
            # Without one of its foundations, another start may be the best.
            if not self._has_banned_flag(start.founded):
                return start, best

    def _start(self, given: Recipe, old: Recipe) -> None:
        folder, plain = self._folder, self._baseline.size.flash
        start, best = self._checked_start(given, old)
        search = Search("", 0, None, 0, self._baseline.is_estimate)
        search.banned = self._candidates.banned
        self._note_start(search, start.untuned)
        self._begin(search, best)
        bare, founded = self.state.bare.size.flash, start.founded.size.flash
        lever = "policy" if best.recipe.code_networks else "inlining"
        if best.recipe.ported != start.founded.recipe.ported:
            founded = bare  # A check has sent files back to GCC.
        search.saved = {"flags": plain - founded, lever: founded - bare}
        if self.port and best.recipe.ported:
            moved = self._ported().size.flash
            search.saved |= {"compilers": plain - moved, "flags": moved - founded}
        if start.is_earlier and best.recipe.flags:
            search.saved = {"earlier": plain - best.size.flash}
        folder.keep_tuning_unless(format_tuning(self.result.recipe.tuning or Tuning()))
        self._save()  # First, so that a kill leaves a folder that is plainly ours.
        features = self._builder.collector.compiler.features
        search.tried_from = search.tried_to = folder.begin_moves(features)

    def _note_start(self, search: Search, untuned: Built | None) -> None:
        search.links, plain = self._builder.plan.links_digest, self._baseline.size
        search.baseline_bytes, search.baseline_flash_bytes = plain.text, plain.flash
        search.untuned_bytes = untuned.size.text if untuned else None
        search.untuned_flash_bytes = untuned.size.flash if untuned else None

    def _save(self) -> None:
        search, recipe, size = self.search, self.result.recipe, self.result.size
        assert recipe.policy
        search.subject = self._subject(policy_hash(recipe.policy))
        search.seconds = self._budget.seconds
        search.compiles = self._builder.collector.compiles
        search.policy_bytes, search.policy_flash_bytes = size.text, size.flash
        search.reached = self.speed.reached_percent
        search.slowdown = (
            self.speed.slowdown(self.result) if self.speed.benchmark else None
        )
        search.history[search.rounds :] = [(search.compiles, self.state.best.size.text)]
        search.curve[search.rounds :] = [(round(search.seconds, 1), size.flash)]
        self._folder.save(recipe, search)
