"""Values that change from round to round, for gin files."""

from collections.abc import Sequence

import gin
import numpy as np

from compiler_opt.base.errors import UserError, check_number


class Schedule:
    """Joins (round, value) points with straight lines, and is flat beyond them."""

    def __init__(self, name: str, points: Sequence[tuple[float, float]]) -> None:
        try:
            self._rounds, self._values = zip(*points, strict=True)
        except (TypeError, ValueError):
            raise UserError(
                f"{name} needs (round, value) pairs, as in ((0, 0.1), (20, 0.01)), "
                f"not {points!r}."
            ) from None
        for number, value in points:
            check_number(f"A round of {name}", number, 0)
            check_number(f"A value of {name}", value, 0, 1)
        if not all(np.diff(self._rounds) > 0):
            raise UserError(f"The rounds of {name} must ascend, unlike {self._rounds}.")

    def __call__(self, rounds_done: int) -> float:
        return float(np.interp(rounds_done, self._rounds, self._values))


@gin.configurable(module="compiler_opt.rl._schedules")
def linear_schedule(start: float = 1, end: float = 0, rounds: int = 100) -> Schedule:
    return Schedule("linear_schedule", [(0, start), (rounds, end)])


@gin.configurable(module="compiler_opt.rl._schedules")
def piecewise_schedule(points: Sequence[tuple[float, float]] = ()) -> Schedule:
    return Schedule("piecewise_schedule", points)


def as_schedule(name: str, value: Schedule | float) -> Schedule:
    if isinstance(value, Schedule):
        return value
    if callable(value):
        raise UserError(f"{name} needs parentheses, as in @linear_schedule().")
    return Schedule(name, [(0, value)])
