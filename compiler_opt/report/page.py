"""Writes a measurement, and perhaps its run, as one offline HTML page."""

import base64
import io
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import jinja2

from compiler_opt.base.files import write_atomically
from compiler_opt.report.measurement import Measurement
from compiler_opt.rl.evaluator import Comparison
from compiler_opt.rl.run_history import RunHistory

_TEMPLATES = Path(__file__).with_name("templates")
_ROWS = 1000  # A browser sorts this many at once.


def write_page(
    path: Path,
    measurement: Measurement,
    history: RunHistory | None = None,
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


def _learning_curve(history: RunHistory) -> str:
    def draw(axes: Any) -> None:
        series = {"saved_percent": "all evaluated modules"}
        if history.summary["held_out"]["modules"]:
            series["held_out_saved_percent"] = "held-out modules"
        compiles = [metrics["compiles"] for metrics in history.evaluations]
        for key, label in series.items():
            axes.plot(
                compiles, [m[key] for m in history.evaluations], "o-", label=label
            )

    return chart(draw)


def chart(draw: Callable[[Any], None]) -> str:
    """Curves of the saving against compiles, as an SVG image in base64."""
    from matplotlib.figure import Figure  # It takes a second to import.

    figure = Figure(figsize=(8, 3.2), layout="constrained")
    draw(axes := figure.subplots())
    axes.axhline(0, color="grey", linewidth=0.8)
    axes.set(
        xlabel="compiles", ylabel="estimated linked size saved (%)", xlim=(0, None)
    )
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    image = io.BytesIO()
    figure.savefig(image, format="svg", metadata={"Date": None})
    return base64.b64encode(image.getvalue()).decode()
