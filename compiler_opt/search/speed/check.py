"""Says which code a search must keep fast, and checks each result's speed."""

import math
from collections.abc import Callable, Iterator

from compiler_opt.base.console import note, warn
from compiler_opt.base.errors import UserError
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built
from compiler_opt.build.collector import indented
from compiler_opt.build.image_check import Harm
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.tuning import Hot
from compiler_opt.search.checks.hot_code import read_profile
from compiler_opt.search.checks.inlined_calls import InlinedCalls
from compiler_opt.search.speed.benchmark import Benchmark
from compiler_opt.search.speed.limit import SpeedLimit
from compiler_opt.search.speed.profile import Profile
from compiler_opt.toolchain.process import ToolError

# A search starts as if cold code could become slower by so much. The second is for code
# that was built for speed. What that leaves of the budget is spent at the end.
_COLD_SLOWDOWN, _COLD_SLOWDOWN_FROM_SPEED = 0.5, 2
# A move that takes this much of the budget must save so many percent of the size, for
# each percent that it costs. Otherwise an outliner would make better use of it.
_LARGE_MOVE, PRICE = 0.25, 0.2
_TIGHTENING, _MOST_TIGHTENINGS = 3, 3


class SpeedCheck:
    def __init__(
        self,
        limit: SpeedLimit,
        builder: Builder,
        baseline: Built,
        most_seconds: float,
        stock_calls: Callable[[], InlinedCalls] | None,
    ) -> None:
        """`stock_calls` is given where code for speed may be compiled for size."""
        self.limit, self._baseline, self._stock_calls = limit, baseline, stock_calls
        self.benchmark = None
        if limit.benchmark:
            note("Running the benchmark...")
            self.benchmark = Benchmark(limit.benchmark, builder, baseline, most_seconds)
        slowdown = _COLD_SLOWDOWN_FROM_SPEED if stock_calls else _COLD_SLOWDOWN
        # The share of the instructions that may be in code that we change.
        self.cold_share, self._tightenings = limit.percent / 100 / slowdown, 0
        self._counted = self._first_run()
        self._first = self._counted or self._given(builder)
        if limit.profile and (self._counted or not limit.is_set):
            reason = (
                "the benchmark shows what is hot"
                if self._counted
                else "speed has no limit"
            )
            note(f"{limit.profile} is not used, since {reason}.")

    def _first_run(self) -> Profile | None:
        if not (benchmark := self.benchmark):
            return None
        try:
            profile = Profile.of_run(self._baseline, benchmark.counts(self._baseline))
        except (ToolError, UserError) as error:  # It has a cost of its own.
            warn(f"the benchmark's instructions cannot be counted: {error}")
            return None
        if benchmark.has_own_cost:
            note(f"The benchmark's own cost is {benchmark.usual_cost:,.10g}.")
        if not profile.entered_bytes:
            return None
        note(
            f"The benchmark runs {profile.total:,} instructions. The functions that it "
            f"reaches are {profile.reached_percent:.0f}% of the code."
        )
        return profile

    def _given(self, builder: Builder) -> Profile | None:
        if not self.limit.profile:
            return None
        clang = builder.collector.compiler.capabilities.clang
        counts = read_profile(self.limit.profile, clang)
        linked = (
            n for p in self._baseline.programs for n in self._baseline.functions_of(p)
        )
        if not any(counts[name.partition(".")[0]] for name in linked):
            raise UserError(
                f"No function that ran in {self.limit.profile} is in these programs. "
                "Profile the same code."
            )
        return Profile.of_functions(counts)

    @property
    def reached_percent(self) -> float | None:
        return self._counted.reached_percent if self._counted else None

    @property
    def sees_blocks(self) -> bool:
        """No outliner acts on any block of a function that is built for speed."""
        return bool(self._counted and not self._stock_calls)

    def limited(self, recipe: Recipe) -> Recipe:
        """With the lines that a search starts from."""
        if not self.limit.is_set:
            return recipe.changed(hot={}, estimates_speed=False)
        if self._first:
            hot = self.hot(self._first, self.cold_share)
            return recipe.changed(hot=hot, estimates_speed=False)
        # What an earlier search has measured is better than a guess.
        return recipe.changed(estimates_speed=recipe.estimates_speed or not recipe.hot)

    def hot(self, profile: Profile, cold_share: float) -> Hot:
        if not self._stock_calls:
            return profile.hot_blocks(cold_share)
        # A function that is inlined into a hot one must be built for speed as well.
        names = self._stock_calls().inlined_into(profile.hot_functions(cold_share))
        return dict.fromkeys(names, frozenset())

    def profile_of(self, built: Built) -> Profile | None:
        """The one that was given, if runs cannot be counted."""
        if not (self._counted and self.benchmark):
            return self._first
        return Profile.of_run(built, self.benchmark.counts(built))

    def harms(self, built: Built, good: Built) -> Iterator[Harm]:
        if not (benchmark := self.benchmark):
            return
        try:
            slowdown = benchmark.slowdown(built)
        except ToolError as error:
            yield Harm(f"--benchmark fails:\n{indented(str(error))}")
            return
        added = slowdown - benchmark.slowdown(good)
        saved = 100 * (good.size.flash - built.size.flash) / self._baseline.size.flash
        if slowdown > self.limit.percent:
            yield Harm(
                f"the benchmark is {slowdown:.1f}% slower, which is over "
                "--max_slowdown",
                remedy=self._with_more_hot_code(built, good, slowdown),
            )
        elif (
            good.recipe.changes_code
            and built.recipe.hot == good.recipe.hot
            and added > max(_LARGE_MOVE * self.limit.percent, saved / PRICE)
        ):
            yield Harm(
                f"it saves {saved:.2f}% of the size for {added:.1f}% of the speed"
            )

    def _with_more_hot_code(
        self, built: Built, good: Built, slowdown: float
    ) -> Recipe | None:
        """None if the hot code itself has become slower, as by an option of LLVM's."""
        now, hot = self.profile_of(built), built.recipe.hot
        if not now or self._tightenings == _MOST_TIGHTENINGS:
            return None
        if self._counted and (before := self.profile_of(good)):
            in_hot_code = [
                sum(f.runs for name, f in each.functions.items() if name in hot)
                for each in (before, now)
            ]
            growth = 100 * (in_hot_code[1] - in_hot_code[0]) / self._counted.total
            if growth > (slowdown - self.slowdown(good)) / 2:
                return None
        self._tightenings += 1
        self.cold_share /= max(
            _TIGHTENING, min(slowdown / (self.limit.percent or math.inf), 10)
        )
        names = InlinedCalls.recorded_in(built).inlined_into(
            self.hot(now, self.cold_share)
        )
        recipe = built.recipe.changed(hot=dict.fromkeys({*hot, *names}, frozenset()))
        return None if recipe == built.recipe else recipe

    def slowdown(self, built: Built) -> float:
        assert self.benchmark
        return self.benchmark.slowdown(built)
