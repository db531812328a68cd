"""Writes a measurement, and perhaps its run, as one offline HTML page."""

import base64
import io
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

import jinja2

from compiler_opt.base.files import write_atomically
from compiler_opt.build.comparison import Comparison
from compiler_opt.report.measurement import Measurement

_TEMPLATES = Path(__file__).with_name("templates")
_ROWS = 1000  # A browser sorts this many at once.


class History(Protocol):
    """A training run, as its page shows it."""

    @property
    def summary(self) -> Any: ...

    @property
    def evaluations(self) -> Sequence[tuple[int, float, float]]: ...


def write_page(
    path: Path,
    measurement: Measurement,
    history: History | None = None,
    reliance: Mapping[str, float] | None = None,
) -> None:
    render_page(
        path,
        "measurement.html",
        measurement=measurement,
        modules=_largest_changes(measurement.modules),
        functions=_largest_changes(measurement.functions),
        history=history,
        curve=_learning_curve(history) if history and history.evaluations else None,
        reliance=reliance,
    )


def render_page(path: Path, template: str, **values: object) -> None:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    page = environment.get_template(template).render(**values)
    write_atomically(path, page.encode("utf-8", "replace"))


def _largest_changes(sizes: Mapping[str, Comparison]) -> dict[str, Comparison]:
    kept = set(sorted(sizes, key=lambda name: -abs(sizes[name].saved_bytes))[:_ROWS])
    return {name: size for name, size in sizes.items() if name in kept}


def _learning_curve(history: History) -> str:
    def draw(axes: Any) -> None:
        compiles, *savings = zip(*history.evaluations, strict=True)
        axes.plot(compiles, savings[0], "o-", label="all that is evaluated")
        if history.summary.held_out.modules:
            axes.plot(compiles, savings[1], "o-", label="held-out modules")

    return chart(draw)


def chart(draw: Callable[[Any], None]) -> str:
    """Curves of the saving against compiles, as an SVG image in base64."""
    from matplotlib.figure import Figure  # It takes a second to import.

    figure = Figure(figsize=(8, 3.2), layout="constrained")
    draw(axes := figure.subplots())
    axes.axhline(0, color="grey", linewidth=0.8)
    axes.set(xlabel="compiles", ylabel="size saved (%)", xlim=(0, None))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None})
    return base64.b64encode(image.getvalue()).decode()
