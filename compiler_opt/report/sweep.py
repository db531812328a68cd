"""Shows a sweep's settings as a table, and as a page with their learning curves."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from compiler_opt.base.charts import savings_chart
from compiler_opt.report.page import embedded, render_page

_HEADINGS = ("Setting", "Mean saved", "Spread", "Each seed", "Notes")
# Compiles, and the saving in percent.
Curve = Sequence[tuple[float, float]]


def show_sweep(rows: Sequence[Sequence[str]]) -> None:
    table = Table(*(Column(h, overflow="fold") for h in _HEADINGS), box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 160
    console.print(table)


def write_sweep_page(
    path: Path,
    rows: Sequence[Sequence[str]],
    method: str,
    curves: Mapping[str, Sequence[Curve]],
    failures: Mapping[str, Sequence[str]],
) -> None:
    """`curves` and `failures` are by setting, best first."""

    def draw(axes: Any) -> None:
        for index, (name, seeds) in enumerate(curves.items()):
            for seed, curve in enumerate(seeds):
                label = None if seed else name.replace("$", r"\$")
                compiles, savings = ([point[i] for point in curve] for i in (0, 1))
                axes.plot(compiles, savings, ".-", color=f"C{index}", label=label)

    render_page(
        path,
        "sweep.html",
        method=method,
        headings=_HEADINGS,
        rows=rows,
        curves=embedded(savings_chart(draw)),
        failures=failures,
    )
