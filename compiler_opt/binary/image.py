"""Gives each byte of a linked program's flash and RAM to a section and a symbol."""

import collections
import dataclasses
import os
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple, get_args

from compiler_opt.base.documents import Count
from compiler_opt.binary import elf as _elf
from compiler_opt.binary.memory_map import LOADER_TABLES, MemoryMap, Span
from compiler_opt.binary.wasm import WasmFile

Kind = Literal[
    "code", "constants", "data", "unwind tables", "dynamic linking", "padding"
]
KINDS: tuple[Kind, ...] = get_args(Kind)
_UNWIND = re.compile(r"\.(eh_frame|gcc_except_table|ARM\.ex|sframe)")
# What LTO adds to a static's name, and changes with any edit.
_NUMBERS = re.compile(r"(\.(llvm\.)?\d+)+$")


@dataclasses.dataclass(frozen=True)
class Item:
    """A symbol, or with no name, the rest of a section."""

    name: str
    section: str
    kind: Kind
    flash: Count
    ram: Count
    # The file that defines it. A program itself knows that only of some statics.
    source: str = ""


class _Extent(NamedTuple):
    start: int
    name: str
    size: int
    is_function: bool
    file: str


def lasting_name(symbol: str) -> str:
    return _NUMBERS.sub("", symbol)


def stem_of(symbol: str) -> str:
    """Less any suffix with which a compiler marks its own copy of a function."""
    return symbol.partition(".")[0]


def _kind(span: Span) -> Kind:
    if _UNWIND.match(span.name):
        return "unwind tables"
    if LOADER_TABLES.match(span.name):
        return "dynamic linking"
    if span.section.flags & _elf.SHF_EXECINSTR:
        return "code"
    return "constants" if span.section.is_text else "data"


def items_of(
    memory: MemoryMap, file_at: Callable[[int], str] = lambda address: ""
) -> list[Item]:
    """Free room is left out. `file_at` knows the source files of some addresses."""
    extents, items = _extents(memory.elf, file_at), list[Item]()
    for span in memory.spans:
        used = span.section._replace(size=span.used)
        stored, in_ram = span.section.is_stored, span.takes_ram
        items += [
            Item(name, span.name, kind, size * stored, size * in_ram, file)
            for name, kind, size, file in _shares(
                used, _kind(span), extents[span.index]
            )
            if size and (stored or in_ram)
        ]
    if memory.padding:
        items.append(
            Item("", "(padding between sections)", "padding", memory.padding, 0)
        )
    return items


def wasm_items(file: WasmFile) -> list[Item]:
    items = [
        Item(lasting_name(f.name), "code", "code", f.size, 0) for f in file.functions
    ]
    for segment in file.segments:
        kind: Kind = "constants" if segment.name.startswith(".rodata") else "data"
        items.append(Item("", segment.name or "data", kind, segment.size, 0))
    rest = len(file.shipped) - sum(item.flash for item in items)
    return [
        *items,
        Item("", "(types, imports, exports and tables)", "dynamic linking", rest, 0),
        Item("", "(initial memory)", "data", 0, file.memory_bytes),
    ]


def _extents(
    elf: _elf.ElfFile, file_at: Callable[[int], str]
) -> dict[int, list[_Extent]]:
    threads = min(
        (s.address for s in elf.sections if s.flags & _elf.SHF_TLS), default=0
    )
    found, file = collections.defaultdict(list), ""
    for symbol in elf.symbols:
        if symbol.type == _elf.STT_FILE:
            file = os.fsdecode(elf.symbol_name(symbol))
        elif symbol.size:
            start = symbol.value + threads * (symbol.type == _elf.STT_TLS)
            start = elf.code_address(start) if symbol.is_function else start
            found[symbol.section].append(
                _Extent(
                    start,
                    lasting_name(os.fsdecode(elf.symbol_name(symbol))),
                    symbol.size,
                    symbol.is_function,
                    file_at(start) or (file if symbol.is_local else ""),
                )
            )
    return found


def _shares(
    section: _elf.Section, kind: Kind, extents: Sequence[_Extent]
) -> Iterator[tuple[str, Kind, int, str]]:
    """A byte that has several names goes to the first."""
    position, end = section.address, section.address + section.size
    # A firmware's script often puts constants after the code, in the same section.
    data_kind: Kind = "constants" if kind == "code" else kind
    code_end = max((e.start for e in extents if e.is_function), default=end)
    unnamed = collections.Counter[Kind]()
    for extent in sorted(extents):
        start, stop = max(extent.start, position), min(extent.start + extent.size, end)
        if start < stop:
            unnamed[kind if start <= code_end else data_kind] += start - position
            own = kind if extent.is_function else data_kind
            yield extent.name, own, stop - start, extent.file
            position = stop
    unnamed[kind if end <= code_end else data_kind] += end - position
    yield from (("", each, size, "") for each, size in unnamed.items())
