"""Gives each byte of a linked program's flash and RAM to a section and a symbol."""

import collections
import dataclasses
import os
import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, get_args

from compiler_opt.base.documents import Count
from compiler_opt.binary import elf as _elf
from compiler_opt.binary.regions import Region
from compiler_opt.binary.wasm import WasmFile, is_wasm

Kind = Literal[
    "code", "constants", "data", "unwind tables", "dynamic linking", "padding"
]
KINDS: tuple[Kind, ...] = get_args(Kind)
_UNWIND = re.compile(rb"\.(eh_frame|gcc_except_table|ARM\.ex|sframe)")
_DYNAMIC = re.compile(
    rb"\.(interp|dyn(sym|str|amic)|(gnu\.)?hash|gnu\.version|rel[ar]?\.|i?plt|got"
    rb"|relro_padding)"
)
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


def is_hosted(elf: _elf.ElfFile) -> bool:
    """Whether an operating system loads it, and gives it a stack."""
    return any(
        s.type == _elf.SHT_DYNAMIC or elf.section_name(s) == b".note.ABI-tag"
        for s in elf.sections
    )


def _kind(elf: _elf.ElfFile, section: _elf.Section) -> Kind:
    if _UNWIND.match(name := elf.section_name(section)):
        return "unwind tables"
    if _DYNAMIC.match(name):
        return "dynamic linking"
    if section.flags & _elf.SHF_EXECINSTR:
        return "code"
    return "constants" if section.is_text else "data"


def _is_stored(section: _elf.Section) -> bool:
    return section.is_text or section.is_data


def _is_in_ram(elf: _elf.ElfFile, section: _elf.Section) -> bool:
    """Variables, and code that is copied there. The loader's tables are left out."""
    if not section.flags & _elf.SHF_ALLOC or _kind(elf, section) == "dynamic linking":
        return False
    return not section.is_text or elf.load_address(section) != section.address


def ram_bytes(program: bytes) -> int:
    if is_wasm(program):
        return WasmFile(program).memory_bytes
    elf = _elf.parsed(program)
    return sum(s.size for s in elf.sections if _is_in_ram(elf, s))


def items_of(program: bytes, regions: Sequence[Region]) -> list[Item]:
    """Their flash is text + data, and any gaps between sections in a region."""
    if is_wasm(program):
        return _wasm_items(WasmFile(program))
    elf = _elf.ElfFile(program)
    extents, items = _extents(elf), list[Item]()
    for index, section in enumerate(elf.sections):
        stored, in_ram = _is_stored(section), _is_in_ram(elf, section)
        title = os.fsdecode(elf.section_name(section))
        shares = _shares(section, _kind(elf, section), extents[index])
        items += [
            Item(name, title, kind, size * stored, size * in_ram, file)
            for name, kind, size, file in shares
            if size and (stored or in_ram)
        ]
    if gaps := _gaps(elf, regions):
        items.append(Item("", "(padding between sections)", "padding", gaps, 0))
    return items


def _wasm_items(file: WasmFile) -> list[Item]:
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


def _extents(elf: _elf.ElfFile) -> dict[int, list[_Extent]]:
    threads = min(
        (s.address for s in elf.sections if s.flags & _elf.SHF_TLS), default=0
    )
    found, file = collections.defaultdict(list), ""
    for symbol in elf.symbols:
        if symbol.type == _elf.STT_FILE:
            file = os.fsdecode(elf.symbol_name(symbol))
        elif symbol.size:
            start = symbol.value + threads * (symbol.type == _elf.STT_TLS)
            found[symbol.section].append(
                _Extent(
                    elf.code_address(start) if symbol.is_function else start,
                    lasting_name(os.fsdecode(elf.symbol_name(symbol))),
                    symbol.size,
                    symbol.is_function,
                    file if symbol.is_local else "",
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


def _gaps(elf: _elf.ElfFile, regions: Sequence[Region]) -> int:
    """Sections that span more than any region holds must be in different ones."""
    widest = max((region.used for region in regions), default=0)
    stored = (s for s in elf.sections if s.size and _is_stored(s))
    gaps, first, end = 0, None, 0
    for start, size in sorted((elf.load_address(s), s.size) for s in stored):
        if first is not None and start + size - first <= widest:
            gaps += max(start - end, 0)
        else:
            first = start
        end = start + size
    return gaps
