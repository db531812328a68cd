"""A finished sweep's table, its page, and its winner's gin file."""

import re
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from compiler_opt.base.files import write_atomically
from compiler_opt.report.page import chart, render_page
from compiler_opt.rl.sweep.grid import Setting
from compiler_opt.rl.sweep.sweeper import Standing
from compiler_opt.rl.sweep.trial import Result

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


def _curves(standings: Sequence[Standing]) -> str:
    def draw(axes: Any) -> None:
        for index, standing in enumerate(standings):
            for seed, result in enumerate(standing.results):
                label = None if seed else standing.setting.name.replace("$", r"\$")
                compiles, savings = (
                    [point[i] for point in result.curve] for i in (0, 1)
                )
                axes.plot(compiles, savings, ".-", color=f"C{index}", label=label)

    return chart(draw)


def _write_winner(setting: Setting, root: Path) -> list[Path]:
    """A gin file for each stage, in place of an earlier winner's."""
    for old in root.iterdir():
        if re.fullmatch(r"best-\d+\.gin", old.name):
            old.unlink()
    files: list[Path] = []
    for number, config in enumerate(setting.stages, start=1):
        heading = f"# {' '.join(setting.name.split())}\n"
        if files:
            before = files[-1].name
            heading += f"# Set train_eval.warmstart_policy_dir to a run of {before}.\n"
        files.append(root / (f"best-{number}.gin" if files else "best.gin"))
        write_atomically(files[-1], heading + config)
    return files


def _show_table(rows: Sequence[Sequence[str]]) -> None:
    table = Table(*(Column(h, overflow="fold") for h in _HEADINGS), box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = console.width if console.is_terminal else 160
    console.print(table)


def _method(results: Sequence[Result]) -> str:
    is_estimate = any(result.is_estimate for result in results)
    kind = "estimated linked" if is_estimate else "linked"
    method = f"These are {kind} sizes against -Oz, of the code that was trained on."
    if len({result.size.baseline_bytes for result in results}) > 1:
        method += " Their -Oz sizes differ: each has its own compiler and flags."
    return method


def publish(standings: Sequence[Standing], root: Path) -> None:
    results = [result for each in standings for result in each.results + each.copies]
    method = _method(results)
    rows = list(map(_cells, standings))
    render_page(
        root / "sweep.html",
        "sweep.html",
        standings=standings,
        method=method,
        headings=_HEADINGS,
        rows=rows,
        curves=_curves(standings),
    )
    files = _write_winner(standings[0].setting, root)
    _show_table(rows)
    print(method)
    best = max(results, key=lambda result: result.size.saved_percent)
    print(f"Best setting: {', then '.join(map(str, files))}")
    print(f"Best policy, {best.size.versus('-Oz')}: {best.policy}")
    print(f"Page: {root / 'sweep.html'}")
