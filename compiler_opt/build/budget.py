"""The time and the compiles that a search or a training run may still spend."""

import dataclasses
import math
import time

from compiler_opt.build.collector import Collector

# Ending a little late is better than losing a whole round.
_OVERRUN = 0.05


@dataclasses.dataclass(frozen=True)
class Limits:
    max_minutes: float = math.inf
    max_compiles: float = math.inf


class Budget:
    """With no limit of time, no clock is read, and so a seed gives one result."""

    def __init__(
        self, limits: Limits, collector: Collector, overrun: float = _OVERRUN
    ) -> None:
        """`overrun` is the share of the time by which work in progress may be late."""
        self.limits, self._collector, self._overrun = limits, collector, overrun
        self._began = time.monotonic()
        # The wall time of a build on its own, and of each among several.
        self.build_seconds = self.batched_seconds = 0.0
        # What the end of the search will need.
        self.reserved_seconds = 0.0
        self._set_deadline()

    def carry_on_from(self, seconds: float, compiles: int) -> None:
        self._began -= seconds
        self._collector.compiles = compiles
        self._set_deadline()

    def reserve(self, seconds: float) -> None:
        """For what follows the search."""
        self.reserved_seconds = seconds
        self._set_deadline()

    @property
    def end(self) -> float | None:
        """The `time.monotonic()` by which the command must have done all its work."""
        allowed = 60 * self.limits.max_minutes * (1 + self._overrun)
        return self._began + allowed if self.is_timed else None

    def _set_deadline(self) -> None:
        # A run of zero minutes only evaluates its start, and must be let do that.
        end = self.end if self.limits.max_minutes else None
        self._collector.deadline.at = end and end - self.reserved_seconds

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    @property
    def is_timed(self) -> bool:
        return math.isfinite(self.limits.max_minutes)

    @property
    def spent(self) -> float:
        """In seconds, or else in compiles. The levers' rates are in the same unit."""
        return self.seconds if self.is_timed else self._collector.compiles

    @property
    def whole(self) -> float:
        return (
            60 * self.limits.max_minutes if self.is_timed else self.limits.max_compiles
        )

    @property
    def share_left(self) -> float:
        by_compiles = 1 - self._collector.compiles / self.limits.max_compiles
        return min(by_compiles, 1 - self.seconds / (60 * self.limits.max_minutes))

    @property
    def seconds_left(self) -> float:
        return 60 * self.limits.max_minutes - self.seconds - self.reserved_seconds

    @property
    def compiles_left(self) -> float:
        return self.limits.max_compiles - self._collector.compiles

    def batch_of(self, most: int, cost: int, then_builds: int) -> int:
        """How many builds of this cost fit side by side, with more to come after."""
        seconds = self.seconds_left - then_builds * self.build_seconds
        by_time = seconds / max(self.batched_seconds, 1e-3)
        return int(max(min(most, by_time, self.compiles_left / cost - then_builds), 0))

    def tighter_limit(self, cost: int) -> str:
        limits = self.limits
        if (
            self.seconds_left / max(self.build_seconds, 1e-3)
            < self.compiles_left / cost
        ):
            return f"--max_minutes={limits.max_minutes:g}"
        return f"--max_compiles={limits.max_compiles:g}"
