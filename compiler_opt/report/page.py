"""Writes a measurement, and perhaps its run, as one offline HTML page."""

import base64
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from compiler_opt.base.files import write_atomically
from compiler_opt.binary.sources import parts_of
from compiler_opt.build.comparison import Comparison, Offer
from compiler_opt.report.footprint import Footprint, Footprints, symbol_or_rest
from compiler_opt.report.measurement import Measurement

_TEMPLATES = Path(__file__).with_name("templates")
_ROWS = 1000  # A browser sorts this many at once.


class History(Protocol):
    """A training run, as its page shows it."""

    @property
    def summary(self) -> Any: ...

    @property
    def evaluations(self) -> Sequence[tuple[int, float, float]]: ...

    def plot(self) -> bytes: ...


def write_page(
    path: Path,
    measurement: Measurement,
    *,
    levers: Mapping[str, int] | None = None,
    offers: Sequence[Offer] = (),
    against: Mapping[str, Footprints] | None = None,
    history: History | None = None,
    reliance: Mapping[str, float] | None = None,
) -> None:
    differences = {
        name: (
            each.total,
            each.changes(lambda item: item.section),
            each.changes(symbol_or_rest),
        )
        for name, each in (against or {}).items()
    }
    render_page(
        path,
        "measurement.html",
        measurement=measurement,
        levers=levers or {"the policy": measurement.total.saved_bytes},
        offers=offers,
        differences=differences,
        rows=_ROWS,
        explored=_explored(measurement),
        modules=_largest_changes(measurement.modules),
        functions=_largest_changes(measurement.functions),
        history=history,
        curve=embedded(history.plot()) if history and history.evaluations else None,
        reliance=reliance,
    )


def _explored(measurement: Measurement) -> dict[str, Any]:
    """For templates/explorer.js. Each text is sent once, and then by its number."""
    numbers: dict[str, int] = {}

    def number(text: str) -> int:
        return numbers.setdefault(text, len(numbers))

    def symbol(name: str) -> int:
        return number(measurement.name_of(name))

    def rows(footprint: Footprint) -> list[list[int]]:
        return [
            [
                *map(number, (item.kind, item.section, item.source)),
                number(measurement.short_names.get(item.name, symbol_or_rest(item))),
                symbol(symbol_or_rest(item)),
                item.flash,
                item.ram,
            ]
            for item in footprint.symbols
        ]

    programs = [
        {
            "name": name,
            "before": rows(each.before),
            "after": rows(each.after),
            "frames": {symbol(n): sizes for n, sizes in each.grown_frames.items()},
        }
        for name, each in measurement.footprints.items()
    ]
    treatments = {
        symbol(name): [[verb, symbol(other), n] for (verb, other), n in done.items()]
        for name, done in measurement.treatments.items()
    }
    sides = (
        s for each in measurement.footprints.values() for s in (each.before, each.after)
    )
    sources = sorted({item.source for side in sides for item in side.symbols})
    return {
        "hasPolicy": bool(measurement.policy),
        "programs": programs,
        "treatments": treatments,
        "folders": {number(s): list(map(number, parts_of(s))) for s in sources},
        "texts": list(numbers),
    }


def render_page(path: Path, template: str, **values: object) -> None:
    import jinja2  # Most commands write no page, and it is slow to import.

    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = environment.get_template(template).render(**values)
    write_atomically(path, page.encode("utf-8", "replace"))


def _largest_changes(sizes: Mapping[str, Comparison]) -> dict[str, Comparison]:
    kept = set(sorted(sizes, key=lambda name: -abs(sizes[name].saved_bytes))[:_ROWS])
    return {name: size for name, size in sizes.items() if name in kept}


def embedded(image: bytes) -> str:
    return base64.b64encode(image).decode()
