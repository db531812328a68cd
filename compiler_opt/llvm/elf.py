"""Reads an ELF file's sections, symbols and relocations.

This runs once per compile. pyelftools needs about 5% of a compile's time for the
section headers alone, so the few tables that we need are unpacked here.
"""

import functools
import struct
from collections.abc import Iterator
from typing import NamedTuple

SHT_SYMTAB, SHT_RELA, SHT_REL, SHT_GROUP = 2, 4, 9, 17
EM_ARM, EM_RISCV = 40, 243
SHT_ARM_EXIDX = 0x70000001
_SHT_DYNAMIC, _SHT_NOBITS = 6, 8
_ET_DYN, _DT_SONAME = 3, 14
SHF_WRITE, SHF_ALLOC, SHF_EXECINSTR, SHF_MERGE, SHF_STRINGS = 1, 2, 4, 16, 32
_SHT_SYMTAB_SHNDX = 18
_SHN_XINDEX = 0xFFFF
_GRP_COMDAT = 1
_STT_FUNC, _STT_FILE = 2, 4

# What reading a cut or damaged file raises.
DAMAGED = (struct.error, IndexError, ValueError)


class Section(NamedTuple):
    name_offset: int
    type: int
    flags: int
    address: int
    offset: int
    size: int
    link: int
    info: int
    alignment: int
    entry_size: int

    @property
    def is_text(self) -> bool:
        """Whether llvm-size counts it in the `text` column."""
        return bool(self.flags & SHF_ALLOC) and (
            bool(self.flags & SHF_EXECINSTR) or not self.flags & SHF_WRITE
        )

    @property
    def is_data(self) -> bool:
        """Whether llvm-size counts it in the `data` column."""
        is_stored = self.flags & SHF_ALLOC and self.type != _SHT_NOBITS
        return bool(is_stored) and not self.is_text


class Symbol(NamedTuple):
    name_offset: int
    info: int
    section: int
    value: int
    size: int

    @property
    def is_function(self) -> bool:
        return self.info & 0xF == _STT_FUNC


def is_elf(data: bytes) -> bool:
    return data.startswith(b"\x7fELF")


class ElfFile:
    """A 32- or 64-bit ELF file of either byte order."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.is_wide = data[4] == 2
        self.byte_order = "<" if data[5] == 1 else ">"
        (self.machine,) = struct.unpack_from(self.byte_order + "H", data, 18)
        layout = self._layout("32xI12xHH", "40xQ12xHH")
        table, count, names = layout.unpack_from(data)
        header = self._layout("10I", "IIQQQQIIQQ")
        first = Section._make(header.unpack_from(data[table : table + header.size]))
        # Counts that overflow 16 bits are kept in the first section header.
        end = table + (count or first.size) * header.size
        self.sections = list(map(Section._make, header.iter_unpack(data[table:end])))
        self._names = self.sections[first.link if names == _SHN_XINDEX else names]

    @staticmethod
    def is_shared(head: bytes) -> bool:
        return (
            int.from_bytes(head[16:18], "little" if head[5] == 1 else "big") == _ET_DYN
        )

    @property
    def has_soname(self) -> bool:
        dynamic = self._section_of_type(_SHT_DYNAMIC)
        table = self.contents(dynamic) if dynamic else b""
        return any(
            t == _DT_SONAME for t, _ in self._layout("II", "QQ").iter_unpack(table)
        )

    @property
    def source_file(self) -> bytes:
        files = (s for s in self.symbols if s.info & 0xF == _STT_FILE)
        return next(map(self.symbol_name, files), b"")

    def _layout(self, narrow: str, wide: str) -> struct.Struct:
        return struct.Struct(self.byte_order + (wide if self.is_wide else narrow))

    def contents(self, section: Section) -> bytes:
        return self._data[section.offset : section.offset + section.size]

    def words(self, section: Section) -> tuple[int, ...]:
        data = self.contents(section)
        return struct.unpack(f"{self.byte_order}{len(data) // 4}I", data)

    def _string(self, table: Section, offset: int) -> bytes:
        start = table.offset + offset
        return self._data[start : self._data.index(b"\0", start)]

    def section_name(self, section: Section) -> bytes:
        return self._string(self._names, section.name_offset)

    def _section_of_type(self, kind: int) -> Section | None:
        return next((s for s in self.sections if s.type == kind), None)

    @functools.cached_property
    def _symbol_table(self) -> Section:
        return self._section_of_type(SHT_SYMTAB) or self.sections[0]._replace(size=0)

    def symbol_name(self, symbol: Symbol) -> bytes:
        return self._string(self.sections[self._symbol_table.link], symbol.name_offset)

    @functools.cached_property
    def symbols(self) -> list[Symbol]:
        layout = self._layout("IIIBxH", "IBxHQQ")
        rows = layout.iter_unpack(self.contents(self._symbol_table))
        if not self.is_wide:
            rows = ((row[0], row[3], row[4], row[1], row[2]) for row in rows)
        symbols = list(map(Symbol._make, rows))
        if overflow := self._section_of_type(_SHT_SYMTAB_SHNDX):
            for index, section in enumerate(self.words(overflow)):
                if symbols[index].section == _SHN_XINDEX:
                    symbols[index] = symbols[index]._replace(section=section)
        return symbols

    def comdat_groups(self) -> Iterator[tuple[bytes, list[int]]]:
        """Each group's signature and the indices of its sections."""
        for section in self.sections:
            if section.type == SHT_GROUP:
                flags, *members = self.words(section)
                if flags & _GRP_COMDAT:
                    yield self.symbol_name(self.symbols[section.info]), members

    def relocations(self, target: int) -> dict[int, Symbol]:
        """The symbol that each relocated offset in section `target` refers to."""
        found = {}
        shift = 32 if self.is_wide else 8
        layouts = {
            SHT_REL: self._layout("II", "QQ"),
            SHT_RELA: self._layout("II4x", "QQ8x"),
        }
        for section in self._relocation_tables.get(target, ()):
            for offset, info in layouts[section.type].iter_unpack(
                self.contents(section)
            ):
                # MIPS64 packs `info` its own way; those entries are left out.
                if info >> shift < len(self.symbols):
                    found[offset] = self.symbols[info >> shift]
        return found

    @functools.cached_property
    def _relocation_tables(self) -> dict[int, list[Section]]:
        tables: dict[int, list[Section]] = {}
        for section in self.sections:
            if section.type in (SHT_REL, SHT_RELA):
                tables.setdefault(section.info, []).append(section)
        return tables


@functools.lru_cache(maxsize=1)
def parsed(data: bytes) -> ElfFile:
    """Several readers look at each output in turn, and share its tables this way."""
    return ElfFile(data)
