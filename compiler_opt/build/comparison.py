"""A size without a recipe, beside the size with it."""

import dataclasses
from collections.abc import Iterable

from compiler_opt.base.documents import Count
from compiler_opt.binary.sizes import Size


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Its fields are named as our files have them: `text`, and then text + data."""

    baseline_bytes: Count
    policy_bytes: Count
    # None where a stored file counted no data.
    baseline_flash_bytes: Count | None = None
    policy_flash_bytes: Count | None = None

    @classmethod
    def of(cls, before: Size, after: Size) -> "Comparison":
        return cls(before.text, after.text, before.flash, after.flash)

    @property
    def before(self) -> int:
        return self.baseline_flash_bytes or self.baseline_bytes

    @property
    def after(self) -> int:
        return self.policy_flash_bytes or self.policy_bytes

    @property
    def saved_bytes(self) -> int:
        return self.before - self.after

    @property
    def saved_percent(self) -> float:
        return 100 * self.saved_bytes / max(self.before, 1)

    @property
    def text_saved_percent(self) -> float:
        return Comparison(self.baseline_bytes, self.policy_bytes).saved_percent

    def fields(self) -> dict[str, int]:
        return {name: size for name, size in vars(self).items() if size is not None}

    def percentages(self, prefix: str = "") -> dict[str, float]:
        return {
            f"{prefix}saved_percent": self.text_saved_percent,
            f"{prefix}flash_saved_percent": self.saved_percent,
        }

    def __str__(self) -> str:
        if not self.saved_bytes:
            return "the same size"
        change = "smaller" if self.saved_bytes > 0 else "LARGER"
        count = abs(self.saved_bytes)
        unit = "byte" if count == 1 else "bytes"
        return f"{count:,} {unit} ({abs(self.saved_percent):.2f}%) {change}"

    def versus(self, baseline: str) -> str:
        return f"{self} {'than' if self.saved_bytes else 'as'} {baseline}"


def total_of(comparisons: Iterable[Comparison]) -> Comparison:
    rows = [(c.baseline_bytes, c.policy_bytes, c.before, c.after) for c in comparisons]
    return Comparison(*(sum(row[column] for row in rows) for column in range(4)))


@dataclasses.dataclass(frozen=True)
class Offer:
    """The smallest build that was measured within a budget of speed."""

    # Both in percent. None is no limit.
    limit: float | None
    flash_bytes: Count
    slowdown: float

    @property
    def budget(self) -> str:
        return "any" if self.limit is None else f"{self.limit:g}%"
