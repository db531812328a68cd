"""Compares a measurement with a stored one, and with a ceiling."""

import dataclasses
from collections.abc import Iterator, Mapping
from pathlib import Path

from compiler_opt.base.errors import UserError, some_of
from compiler_opt.report.footprint import Footprint, Footprints, symbol_or_rest
from compiler_opt.report.measurement import Measurement
from compiler_opt.stored.formats import EVALUATION_FORMAT

_FIX = "Store it again, with `compiler-opt evaluate --json > FILE`."


@dataclasses.dataclass(frozen=True)
class _Sides:
    policy: Footprint


@dataclasses.dataclass(frozen=True)
class _Program:
    name: str
    footprint: _Sides | None = None


@dataclasses.dataclass(frozen=True)
class _Stored:
    compiler: str
    programs: list[_Program]


@dataclasses.dataclass(frozen=True)
class Earlier:
    """What a measurement is compared with."""

    compiler: str
    footprints: Mapping[str, Footprint]

    @property
    def symbols(self) -> list[str]:
        return [item.name for each in self.footprints.values() for item in each.symbols]


def read_stored(path: Path) -> Earlier:
    stored = EVALUATION_FORMAT.read(path, _Stored, _FIX, limit_mb=512)
    footprints = {p.name: p.footprint.policy for p in stored.programs if p.footprint}
    if not footprints:
        raise UserError(
            f"{path} has no flash or RAM, as it is an estimate or an earlier "
            f"release's. {_FIX}"
        )
    return Earlier(stored.compiler, footprints)


def against(measurement: Measurement, earlier: Earlier) -> dict[str, Footprints]:
    """Each program, from the earlier result to this one. A new one grows from zero."""
    old, new = earlier.footprints, measurement.footprints
    if len(old) == len(new) == 1 and not measurement.is_relinked:
        old = dict(zip(new, old.values(), strict=True))  # Its file may be renamed.
    if old.keys().isdisjoint(new):
        raise UserError(
            f"--against has {some_of(old)}, and not {some_of(new)}. Store a result of "
            "the same build."
        )
    if earlier.compiler != measurement.compiler:
        measurement.caveats.append(f"The stored result is from {earlier.compiler}.")
    if gone := sorted(old.keys() - new.keys()):
        measurement.caveats.append(f"Only the stored result has {some_of(gone)}.")
    return {n: _compared(old.get(n, Footprint(())), f.after) for n, f in new.items()}


def _compared(old: Footprint, new: Footprint) -> Footprints:
    """A heap that only one side knew to be free room must not hide any growth."""
    free = old.free_sections | new.free_sections
    return Footprints(old.without(free), new.without(free))


def failures(
    measurement: Measurement,
    changes: Mapping[str, Footprints],
    max_growth: int | None,
    max_bytes: int | None,
) -> Iterator[str]:
    if measurement.is_harmed:
        yield "The policy changes more than the size. The warnings say what."
    for name, each in measurement.footprints.items():
        yield from (f"In {name}, {r}." for r in each.after.regions if not r.fits)
        if max_bytes is not None and (flash := each.after.total.flash) > max_bytes:
            yield f"{name} has {flash:,} bytes of flash, over --max_bytes={max_bytes}."
    for name, each in changes.items():
        for index, memory in enumerate(("flash", "RAM")):
            if max_growth is None or (growth := each.total.growth[index]) <= max_growth:
                continue
            symbols = sorted(
                each.changes(symbol_or_rest), key=lambda c: -c.growth[index]
            )
            causes = (
                f"{measurement.name_of(c.name)} (+{c.growth[index]:,})"
                for c in symbols
                if c.growth[index] > 0
            )
            yield (
                f"The {memory} of {name} grew by {growth:,} bytes, over "
                f"--max_growth={max_growth}: {some_of(causes)}."
            )
