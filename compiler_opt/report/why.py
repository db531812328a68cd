"""Says what keeps a symbol in a linked program."""

from collections.abc import Iterator, Mapping, Sequence

from compiler_opt.base.console import printable
from compiler_opt.base.errors import UserError, did_you_mean
from compiler_opt.binary.call_graph import CallGraph
from compiler_opt.binary.references import Link, References
from compiler_opt.toolchain.demangle import names_to_match, symbols_matching
from compiler_opt.toolchain.process import ToolError

_MOST_SYMBOLS = 20


def explain(programs: Mapping[str, bytes], patterns: Sequence[str]) -> list[str]:
    """The lines to print."""
    lines, known, unmatched = list[str](), set[str](), set(patterns)
    for program, content in programs.items():
        try:
            references = References(CallGraph(content, wants_mentions=True))
        except ToolError as error:
            raise UserError(f"--why cannot read {program}, since {error}.") from None
        names = names_to_match(sorted(references.named))
        known.update(names.values())
        for pattern in patterns:
            symbols = symbols_matching(pattern, names)
            unmatched -= {pattern} if symbols else set()
            for symbol in symbols[:_MOST_SYMBOLS]:
                for chain in references.chains_to(symbol):
                    lines += _told(program, chain, names)
            if rest := len(symbols[_MOST_SYMBOLS:]):
                lines.append(f"{rest:,} more symbols match {pattern}.")
    for pattern in sorted(unmatched):
        raise UserError(
            f"No symbol matches --why={pattern}.{did_you_mean(pattern, known)} The "
            "linker may have dropped it, or it is inlined, or the image is stripped."
        )
    return list(map(printable, lines))


def _told(
    program: str, chain: Sequence[Link], names: Mapping[str, str]
) -> Iterator[str]:
    first, *rest = (
        link._replace(name=names.get(link.name, link.name)) for link in chain
    )
    yield f"{[first, *rest][-1].name} is in {program}, because:"
    yield f"  {first.name} {first.how}" + "," * bool(rest)
    for number, link in enumerate(rest):
        yield f"  {'which' if number else 'and'} {link.how} {link.name}"
