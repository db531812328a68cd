"""Ends a search: spends what is left of the budget of speed, and prices other budgets."""

import contextlib
import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

from compiler_opt.build.built import Built
from compiler_opt.build.comparison import Offer
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.search.choices import with_flags
from compiler_opt.search.speed.check import SpeedCheck
from compiler_opt.search.state import SearchState
from compiler_opt.toolchain.process import OutOfTime, ToolError

_SHOWN_PERCENTS = (0.0, 1.0, 2.0, 5.0)
_OUTLINERS = {"share-code", "outline-calls"}
# Another workload costs more than the one that was profiled, so we aim below the limit.
_AIM = 0.5
# Some of them run side by side.
_BUILDS, _RUNS = 4, 7


class _Point(NamedTuple):
    built: Built
    slowdown: float
    # The share of the instructions that is in code which counts as cold.
    cold_share: float


def seconds_to_spend(speed: SpeedCheck, build_seconds: float) -> float:
    if not (benchmark := speed.benchmark):
        return 0
    seconds = _BUILDS * build_seconds + _RUNS * benchmark.seconds
    return seconds + benchmark.seconds_to_time


class Spending:
    """Its builds differ only in their hot code, and do not count as compiles."""

    def __init__(self, state: SearchState, speed: SpeedCheck) -> None:
        self._state, self._speed, self._start = state, speed, state.best
        self._builder = state.builder.on(state.builder.collector.branch())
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
        has_blocks = self._speed.counts_runs and _OUTLINERS & recipe.flags.keys()
        labelled = with_flags(recipe, ["label-blocks"]) if has_blocks else recipe
        profiled, unlimited = self._build([labelled, free])
        self._measure(unlimited, 1)
        self._keep_best()
        try:
            self._profile = self._speed.profile_of(profiled or self._start)
        except ToolError:
            self._profile = self._speed.profile_of(self._start)
        if not self._profile:
            return
        others = [percent for percent in _SHOWN_PERCENTS if percent != limit]
        self._aim_at([limit, others[0]])
        self._keep_best()
        # The first guess went by a straight line, and the second has a nearer point.
        again = [limit] * (
            not _AIM * _AIM * limit <= self._speed.slowdown(self._state.best)
        )
        self._aim_at([*again, *others[1:]])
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
        shares = dict.fromkeys(self._share_for(percent) for percent in percents)
        wanted = [share for share in shares if share is not None]
        # Some names are of functions that are inlined everywhere, and no run shows them.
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
        """Between the nearest points. None if the one with no hot code is fast enough."""
        points = sorted(self._points, key=lambda point: point.cold_share)
        if points[-1].cold_share == 1 and points[-1].slowdown <= percent:
            return None
        aim, low = _AIM * percent, (0.0, min(points[0].slowdown, 0))
        for point in points:
            if point.slowdown > aim:
                way = (aim - low[1]) / (point.slowdown - low[1])
                return low[0] + way * (point.cold_share - low[0])
            low = point.cold_share, point.slowdown
        return None

    def _keep_best(self) -> None:
        state, limit = self._state, self._speed.limit.percent
        fast = (point.built for point in self._points if point.slowdown <= limit)
        smallest, most = (
            min(fast, key=lambda built: built.size.flash),
            state.best.size.flash,
        )
        if kept := state.candidates.keep(smallest, state.best, most - 1):
            saved = state.search.saved
            saved["speed"] = saved.get("speed", 0) + most - kept.size.flash
            state.best = kept
        # One that the other checks refuse, or have mended, cannot be offered.
        self._points = [
            point._replace(built=state.best) if point.built is smallest else point
            for point in self._points
        ]

    def _offers(self) -> list[Offer]:
        own = _Point(self._state.baseline, 0, 0)
        offers = []
        for limit in sorted({*_SHOWN_PERCENTS, self._speed.limit.percent, math.inf}):
            fast = (
                Offer(None, point.built.size.flash, self._speed.slowdown(point.built))
                for point in (own, *self._points)
            )
            best = min(
                (o for o in fast if o.slowdown <= limit), key=lambda o: o.flash_bytes
            )
            offers.append(
                dataclasses.replace(best, limit=limit if math.isfinite(limit) else None)
            )
        return offers
