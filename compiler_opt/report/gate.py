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
class Stored:
    compiler: str
    programs: list[_Program]

    @property
    def footprints(self) -> dict[str, Footprint]:
        return {p.name: p.footprint.policy for p in self.programs if p.footprint}


def read_stored(path: Path) -> Stored:
    stored = EVALUATION_FORMAT.read(path, Stored, _FIX, limit_mb=512)
    if not stored.footprints:
        raise UserError(
            f"{path} has no flash or RAM, as it is an estimate or an earlier "
            f"release's. {_FIX}"
        )
    return stored


def against(measurement: Measurement, stored: Stored) -> dict[str, Footprints]:
    """Each program, from the stored result to this one. A new one grows from zero."""
    old, new = stored.footprints, measurement.footprints
    if old.keys().isdisjoint(new):
        raise UserError(
            f"--against has {some_of(old)}, and this corpus {some_of(new)}. Store a "
            "result of the same build."
        )
    if stored.compiler != measurement.compiler:
        measurement.caveats.append(f"The stored result is from {stored.compiler}.")
    if gone := sorted(old.keys() - new.keys()):
        measurement.caveats.append(f"Only the stored result has {some_of(gone)}.")
    return {n: Footprints(old.get(n, Footprint(())), f.after) for n, f in new.items()}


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
