"""Ends a search: spends the rest of the budget of speed, and prices other budgets."""

import contextlib
import math
from collections.abc import Sequence
from typing import NamedTuple

from compiler_opt.build.built import Built
from compiler_opt.build.comparison import Offer
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.search.choices import with_flags
from compiler_opt.search.speed.check import PRICE, SpeedCheck
from compiler_opt.search.speed.profile import Profile
from compiler_opt.search.state import SearchState
from compiler_opt.toolchain.process import OutOfTime, ToolError

_SHOWN_PERCENTS = (0.0, 1.0, 2.0, 5.0)
_OUTLINERS = {"share-code", "outline-calls"}
# Another workload may cost more than the one that was profiled. So a build that takes
# more than this share of the budget must pay the price of speed for the rest.
_SAFE_SHARE = 0.5
# We aim at these shares of the user's own budget, and at the first of each other.
_AIMS = (0.45, 0.85)
_WORTH_A_BUILD = 0.0005
# Some of them run side by side.
_BUILDS, _RUNS = 5, 9


class _Point(NamedTuple):
    built: Built
    slowdown: float
    # The share of the instructions that is in code which counts as cold.
    cold_share: float


def seconds_to_spend(speed: SpeedCheck, state: SearchState) -> float:
    if not (benchmark := speed.benchmark):
        return 0
    build_seconds, best = state.budget.build_seconds, state.best
    if best.recipe.before_link.hot:  # Then LTO's sources are compiled again too.
        compiles = (c.seconds for c in best.compiles.values() if not c.job.record)
        build_seconds += sum(compiles) / max(
            state.builder.collector.pool.num_workers, 1
        )
    seconds = _BUILDS * build_seconds + _RUNS * benchmark.seconds
    return seconds + benchmark.seconds_to_time


class Spending:
    """Its builds differ only in their hot code, and do not count as compiles."""

    def __init__(self, state: SearchState, speed: SpeedCheck) -> None:
        self._state, self._speed, self._start = state, speed, state.best
        self._builder = state.builder.on(state.builder.collector.branch())
        self._profile: Profile | None = None
        # For two builds side by side.
        self._seconds = 0.0
        share = speed.cold_share if speed.limit.is_set else 1
        self._points = [_Point(state.best, speed.slowdown(state.best), min(share, 1))]

    def run(self) -> None:
        try:
            with contextlib.suppress(OutOfTime):
                self._explore()
        finally:
            self._state.search.offers = self._offers()

    def _explore(self) -> None:
        recipe, limit = self._start.recipe, self._speed.limit.percent
        free = recipe.changed(hot={}, estimates_speed=False)
        has_blocks = self._speed.sees_blocks and _OUTLINERS & recipe.flags.keys()
        labelled = with_flags(recipe, ["label-blocks"]) if has_blocks else recipe
        began = self._state.budget.seconds
        profiled, unlimited = self._build([labelled, free])
        self._seconds = self._state.budget.seconds - began
        self._measure(unlimited, 1)
        self._keep_best()
        try:
            self._profile = self._speed.profile_of(profiled or self._start)
        except ToolError:
            self._profile = self._speed.profile_of(self._start)
        if not self._profile:
            return
        # The second guess has nearer points to go by.
        for _ in range(2):
            self._aim_at([aim * limit for aim in _AIMS])
            self._keep_best()
        self._aim_at(
            [_AIMS[0] * percent for percent in _SHOWN_PERCENTS if percent != limit]
        )
        self._keep_best()

    def _build(self, recipes: Sequence[Recipe]) -> list[Built | None]:
        builds = self._builder.build_all(recipes, self._start, record=True)
        return [built if isinstance(built, Built) else None for built in builds]

    def _measure(self, built: Built | None, cold_share: float) -> None:
        with contextlib.suppress(ToolError):
            if built:
                self._points.append(
                    _Point(built, self._speed.slowdown(built), cold_share)
                )

    def _aim_at(self, percents: Sequence[float]) -> None:
        assert self._profile
        if self._state.budget.seconds_left < self._seconds:
            return
        shares = dict.fromkeys(self._share_for(percent) for percent in percents)
        wanted = [share for share in shares if share is not None]
        # No run shows the functions that are inlined everywhere.
        unseen = {
            name: cold
            for name, cold in self._start.recipe.hot.items()
            if name not in self._profile.functions
            and "for-size" not in self._start.recipe.flags
        }
        recipes = [
            self._start.recipe.changed(
                hot={**unseen, **self._speed.hot(self._profile, share)}
            )
            for share in wanted
        ]
        for share, built in zip(wanted, self._build(recipes), strict=True):
            self._measure(built, share)

    def _share_for(self, percent: float) -> float | None:
        """Between the nearest points. None if another build would gain too little."""
        points = sorted(self._points, key=lambda point: point.cold_share)
        low = _Point(self._state.baseline, min(points[0].slowdown, 0), 0)
        for high in points:
            if high.slowdown > percent:
                way = (percent - low.slowdown) / (high.slowdown - low.slowdown)
                gain = way * (low.built.size.flash - high.built.size.flash)
                if low.cold_share and gain < _WORTH_A_BUILD * low.built.size.flash:
                    return None
                if not low.cold_share:
                    return way * high.cold_share
                # Counts differ by orders of magnitude, so shares go by their ratio.
                return low.cold_share * (high.cold_share / low.cold_share) ** way
            low = high
        return None

    def _best_within(self, limit: float) -> _Point:
        own = _Point(self._state.baseline, 0, 0)
        price = PRICE * own.built.size.flash / 100

        def cost(point: _Point) -> float:
            excess = max(point.slowdown - _SAFE_SHARE * limit, 0)
            return point.built.size.flash + price * excess

        return min((p for p in (own, *self._points) if p.slowdown <= limit), key=cost)

    def _keep_best(self) -> None:
        state, best = self._state, self._best_within(self._speed.limit.percent)
        before = state.best.size.flash
        if kept := state.candidates.keep(best.built, state.best, before - 1):
            saved = state.search.saved
            saved["speed"] = saved.get("speed", 0) + before - kept.size.flash
            state.best = kept
        # One that the other checks refuse, or have mended, cannot be offered.
        if best.built.size.flash < before and kept is not best.built:
            self._points = [point for point in self._points if point is not best]
            self._measure(kept, best.cold_share)
            self._keep_best()

    def _offers(self) -> list[Offer]:
        offers, own = [], self._speed.limit.percent
        for limit in sorted({*_SHOWN_PERCENTS, own, math.inf}):
            built = self._best_within(limit).built
            if limit == own:
                built = min(
                    self._state.best, self._state.baseline, key=lambda b: b.size.flash
                )
            shown = limit if math.isfinite(limit) else None
            offers.append(Offer(shown, built.size.flash, self._speed.slowdown(built)))
        return offers
