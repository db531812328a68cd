"""A difference in size, as a comment for a pull request."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from compiler_opt.base.console import printable
from compiler_opt.report.footprint import Change, Footprints, symbol_or_rest
from compiler_opt.report.measurement import Measurement

# GitHub takes 65,536 characters.
_ROWS, _NAME_LIMIT = 20, 200


def as_code(text: str) -> str:
    """Nothing in it is markup or a mention, and it cannot end a table's cell."""
    text = printable(text).replace("\n", " ")
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return " ".join([fence, text.replace("|", r"\|"), fence])


def _signed(count: int) -> str:
    return f"{count:+,}" if count else "0"


def _table(
    subject: str, changes: Sequence[Change], name_of: Callable[[str], str] = str
) -> Iterator[str]:
    if not changes:
        return
    yield f"\n| {subject} | flash | change | RAM | change |\n|---|--:|--:|--:|--:|"
    for change in changes[:_ROWS]:
        name = name_of(change.name)
        cells = [as_code(name[:_NAME_LIMIT] + "..." * (len(name) > _NAME_LIMIT))]
        for now, growth in zip(change.after, change.growth, strict=True):
            cells += [f"{now:,}", _signed(growth)]
        yield f"| {' | '.join(cells)} |"
    if rest := changes[_ROWS:]:
        flash, ram = (_signed(sum(c.growth[i] for c in rest)) for i in (0, 1))
        yield f"| {len(rest):,} more | | {flash} | | {ram} |"


def markdown(
    measurement: Measurement, changes: Mapping[str, Footprints], failed: Sequence[str]
) -> str:
    lines = [f"### {'The size gate fails' if failed else 'Size'}"]
    lines += [f"\n{as_code(text)}" for text in (*failed, *measurement.caveats)]
    totals = [each.total._replace(name=name) for name, each in changes.items()]
    lines += _table("program", sorted(totals, key=lambda c: -max(map(abs, c.growth))))
    for name, each in changes.items():
        if symbols := each.changes(symbol_or_rest):
            lines.append(f"\n#### {as_code(name)}")
            lines += [f"\n{as_code(str(region))}" for region in each.after.regions]
            lines += _table("section", each.changes(lambda item: item.section))
            lines += _table("symbol", symbols, measurement.name_of)
    return "\n".join(lines)
