"""Shows a measurement as text."""

import itertools
from collections.abc import Iterable, Iterator, Mapping

from rich import box
from rich.console import Console
from rich.table import Column, Table

from compiler_opt.base.console import printable
from compiler_opt.base.errors import counted
from compiler_opt.binary.image import Item
from compiler_opt.binary.sources import parts_of
from compiler_opt.binary.stack import Chain
from compiler_opt.build.comparison import Comparison
from compiler_opt.report.footprint import Footprint, Footprints, symbol_or_rest
from compiler_opt.report.measurement import Measurement

_ROWS, _LONGEST_CHAIN = 5, 40
_NAME_LIMIT = 160
_SAVED = ("without", "with policy", "saved")


def _short(name: str) -> str:
    name = printable(name)
    return name if len(name) <= _NAME_LIMIT else name[:_NAME_LIMIT] + "..."


def _table(subject: str, *headings: str) -> Table:
    numbers = (Column(heading, justify="right", no_wrap=True) for heading in headings)
    first = Column(_short(subject), overflow="fold")
    return Table(first, *numbers, box=box.SIMPLE_HEAD, pad_edge=False)


def _cells(size: Comparison) -> list[str]:
    return [f"{n:,}" for n in (size.before, size.after, size.saved_bytes)]


def _extremes(subject: str, sizes: dict[str, Comparison]) -> Iterable[Table]:
    for change, sign, items in (
        ("shrank", 1, sizes.items()),
        ("grew", -1, reversed(sizes.items())),
    ):
        table = _table(f"{subject} that {change} most", *_SAVED)
        for name, size in itertools.islice(items, _ROWS):
            if sign * size.saved_bytes > 0:
                table.add_row(_short(name), *_cells(size))
        if table.rows:
            yield table


def _programs(measurement: Measurement) -> Table:
    table = _table("program", *_SAVED, "%", "size is", "objects %")
    for program in measurement.programs:
        table.add_row(
            _short(program.name),
            *_cells(program.size),
            f"{program.size.saved_percent:.2f}",
            program.kind,
            f"{program.objects.saved_percent:.2f}",
        )
    return table


def _footprint(
    name: str, prints: Footprints, measurement: Measurement
) -> Iterator[Table | str]:
    has_policy, before, after = bool(measurement.policy), prints.before, prints.after
    table = _table(name, *(_SAVED if has_policy else ["bytes"]))

    def add(label: str, old: int, new: int) -> None:
        table.add_row(
            _short(label), *_cells(Comparison(old, new))[: 1 + 2 * has_policy]
        )

    add("flash", before.total.flash, after.total.flash)
    for (kind, old), new in zip(
        before.kinds.items(), after.kinds.values(), strict=True
    ):
        if old or new:
            add(f"  {kind}", old, new)
    if before.gzip and after.gzip:
        add("after gzip -9", before.gzip, after.gzip)
    add("RAM", before.total.ram, after.total.ram)
    for was, now in zip(before.regions, after.regions, strict=True):
        add(f"region {now.name}, of {now.size:,}", was.used, now.used)
        for place, room in now.free.items():
            add(f"  and free room {place}", was.free.get(place, 0), room)
    if before.image_bytes and after.image_bytes not in (None, after.total.flash):
        add("as one file, with its gaps", before.image_bytes, after.image_bytes or 0)
    num_known = sum(not chain.is_guessed for chain in after.stack.values())
    chains = list(prints.chains())[: num_known + _ROWS]
    for entry, earlier, chain in chains:
        label = f"stack from {measurement.name_of(entry)}"
        add(
            label + ", at least" * bool(chain.doubts),
            (earlier or chain).bytes,
            chain.bytes,
        )
    for function, sizes in itertools.islice(prints.grown_frames.items(), _ROWS):
        add(f"  frame of {measurement.name_of(function)}", *sizes)
    yield table
    for entry, _, chain in chains:
        yield from _chain(entry, chain, measurement)
    if rest := len(after.stack) - len(chains):
        yield f"--html and --json have {counted(rest, 'more entry point')}."
    if not has_policy:
        yield from _largest(after, measurement)


def _chain(entry: str, chain: Chain, measurement: Measurement) -> Iterator[str]:
    def name_of(symbol: str) -> str:
        return _short(measurement.short_names.get(symbol, symbol))

    names = list(map(name_of, chain.functions))
    if len(names) > _LONGEST_CHAIN:
        names[_LONGEST_CHAIN - 5 : -5] = [f"({len(names) - _LONGEST_CHAIN:,} more)"]
    if len(names) > 1 or chain.doubts:
        yield f"The deepest chain from {name_of(entry)} is {' > '.join(names)}."
    if chain.doubts:
        yield f"  It may need more, because of {chain.reasons(name_of)}."


def _largest(footprint: Footprint, measurement: Measurement) -> Iterator[Table]:
    def origin(item: Item) -> str:
        return parts_of(item.source)[0] or "(no source file)"

    for subject, key in (
        ("folders, files and libraries", origin),
        ("symbols", symbol_or_rest),
    ):
        table, uses = _table(f"largest {subject}", "flash", "RAM"), footprint.by(key)
        for name in sorted(uses, key=lambda name: -max(uses[name]))[: 2 * _ROWS]:
            cells = (f"{count:,}" for count in uses[name])
            table.add_row(_short(measurement.name_of(name)), *cells)
        if len(uses) > 1:
            yield table


def _changes(name: str, prints: Footprints, measurement: Measurement) -> Table:
    table = _table(f"{name}, against the stored result", "flash", "RAM")
    for change in [prints.total, *prints.changes(symbol_or_rest)[: 2 * _ROWS]]:
        label = f"  {measurement.name_of(change.name)}" if change.name else "in all"
        table.add_row(_short(label), *(f"{count:+,}" for count in change.growth))
    for entry, earlier, chain in prints.chains():
        if earlier and not chain.is_guessed and (growth := chain.bytes - earlier.bytes):
            label = f"the stack of {measurement.name_of(entry)}"
            table.add_row(_short(label), "", f"{growth:+,}")
    return table


def show_measurement(
    measurement: Measurement, against: Mapping[str, Footprints]
) -> None:
    # Names such as `operator[]` must not be read as markup.
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 120
    total, has_policy = measurement.total, bool(measurement.policy)
    print(measurement.verdict)
    if has_policy:
        print(f"  {total.before:,} bytes without it, {total.after:,} with.")
    print(f"  {measurement.method}")
    if measurement.is_faithful and total.saved_bytes > 0:
        print(f"  {measurement.instructions}")
    if has_policy:
        print(f"  The sum of the objects is {measurement.objects}.")
        console.print(_programs(measurement))
    parts = [
        *(
            part
            for name, prints in measurement.footprints.items()
            for part in _footprint(name, prints, measurement)
        ),
        *(_changes(name, prints, measurement) for name, prints in against.items()),
        *_extremes("functions", measurement.functions),
        *_extremes("modules", measurement.modules),
    ]
    for part in parts:
        console.print(part)
