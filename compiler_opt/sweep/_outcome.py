"""A finished sweep's table, its page, and its winner's gin file."""

import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from compiler_opt._files import write_atomically
from compiler_opt.report._page import chart, render_page
from compiler_opt.sweep._sweeper import Standing

_HEADINGS = ("Setting", "Mean saved", "Spread", "Each seed", "Notes")


def _cells(standing: Standing) -> list[str]:
    savings, notes = standing.savings, ["stopped half way"] * standing.was_stopped
    notes += [f"{len(standing.failures)} failed"] * bool(standing.failures)
    notes += [
        f"a copy saved {copy.size.saved_percent:.2f}%" for copy in standing.copies
    ]
    return [
        standing.setting.name,
        f"{standing.mean:.2f}%" if savings else "",
        f"± {statistics.stdev(savings):.2f}" if len(savings) > 1 else "",
        ", ".join(f"{saving:.2f}" for saving in savings),
        "; ".join(notes),
    ]


def publish(standings: Sequence[Standing], root: Path, is_estimate: bool) -> None:
    def draw(axes: Any) -> None:
        for index, standing in enumerate(standings):
            for seed, result in enumerate(standing.results):
                label = None if seed else standing.setting.name.replace("$", r"\$")
                compiles, savings = (
                    [point[i] for point in result.curve] for i in (0, 1)
                )
                axes.plot(compiles, savings, ".-", color=f"C{index}", label=label)

    kind = "estimated linked" if is_estimate else "linked"
    method = f"These are {kind} sizes against -Oz, of the code that was trained on."
    rows, winner = list(map(_cells, standings)), standings[0]
    render_page(
        root / "sweep.html",
        "sweep.html",
        standings=standings,
        method=method,
        headings=_HEADINGS,
        rows=rows,
        curves=chart(draw),
    )
    for old in root.glob("best*.gin"):
        old.unlink()
    names = [
        "best.gin",
        *(f"best-{n + 1}.gin" for n in range(1, len(winner.setting.stages))),
    ]
    for name, before, config in zip(
        names, ["", *names], winner.setting.stages, strict=False
    ):
        advice = f"# Set train_eval.warmstart_policy_dir to a run of {before}.\n"
        heading = f"# {' '.join(winner.setting.name.split())}\n" + advice * bool(before)
        write_atomically(root / name, heading + config)

    table = Table(*(Column(h, overflow="fold") for h in _HEADINGS), box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 160
    console.print(table)
    print(method)
    results = (result for each in standings for result in each.results + each.copies)
    best = min(results, key=lambda result: result.size.policy_bytes)
    print(f"Best setting: {', then '.join(str(root / name) for name in names)}")
    print(f"Best policy, {best.size.versus('-Oz')}: {best.policy}")
    print(f"Page: {root / 'sweep.html'}")
