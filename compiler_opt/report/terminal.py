"""Shows a measurement as text."""

import itertools
from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.table import Column, Table

from compiler_opt.build.comparison import Comparison
from compiler_opt.report.measurement import Measurement

_ROWS = 5
_NAME_LIMIT = 160


def _table(subject: str, *more: str) -> Table:
    headings = ("without", "with policy", "saved", *more)
    numbers = (Column(heading, justify="right", no_wrap=True) for heading in headings)
    return Table(
        Column(subject, overflow="fold"), *numbers, box=box.SIMPLE_HEAD, pad_edge=False
    )


def _cells(size: Comparison) -> list[str]:
    return [f"{n:,}" for n in (size.before, size.after, size.saved_bytes)]


def _extremes(subject: str, sizes: dict[str, Comparison]) -> Iterable[Table]:
    for change, sign, items in (
        ("shrank", 1, sizes.items()),
        ("grew", -1, reversed(sizes.items())),
    ):
        table = _table(f"{subject} that {change} most")
        for name, size in itertools.islice(items, _ROWS):
            if sign * size.saved_bytes > 0:
                short = name if len(name) <= _NAME_LIMIT else name[:_NAME_LIMIT] + "..."
                table.add_row(short, *_cells(size))
        if table.rows:
            yield table


def show_measurement(measurement: Measurement) -> None:
    # Names such as `operator[]` must not be read as markup.
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 120
    total = measurement.total
    print(measurement.verdict)
    print(f"  {total.before:,} bytes without it, {total.after:,} with.")
    print(f"  {measurement.method}")
    if measurement.is_faithful and total.saved_bytes > 0:
        print(f"  {measurement.instructions}")
    print(f"  The sum of the objects is {measurement.objects}.")
    programs = _table("program", "%", "size is", "objects %")
    for program in measurement.programs:
        programs.add_row(
            program.name,
            *_cells(program.size),
            f"{program.size.saved_percent:.2f}",
            program.kind,
            f"{program.objects.saved_percent:.2f}",
        )
    console.print(
        programs,
        *_extremes("functions", measurement.functions),
        *_extremes("modules", measurement.modules),
    )
