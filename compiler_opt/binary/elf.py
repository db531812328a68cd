"""Reads an ELF file's sections, symbols and relocations.

This runs once per compile. pyelftools needs about 5% of a compile's time for the
section headers alone, so the few tables that we need are unpacked here.
"""

import functools
import os
import struct
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from compiler_opt.binary.cursor import Cursor

SHT_SYMTAB, SHT_RELA, SHT_REL, SHT_GROUP = 2, 4, 9, 17
EM_ARM, EM_X86_64, EM_AARCH64, EM_RISCV = 40, 62, 183, 243
SHT_ARM_EXIDX, _SHT_CREL = 0x70000001, 0x40000014
RELOCATION_TABLES = (SHT_REL, SHT_RELA, _SHT_CREL)
SHT_DYNAMIC, SHT_NOBITS, _SHT_DYNSYM = 6, 8, 11
_ET_REL, _ET_DYN, _DT_SONAME = 1, 3, 14
SHF_WRITE, SHF_ALLOC, SHF_EXECINSTR, SHF_MERGE, SHF_STRINGS = 1, 2, 4, 16, 32
_SHT_SYMTAB_SHNDX = 18
_SHN_XINDEX = 0xFFFF
_GRP_COMDAT, _STB_WEAK = 1, 2
_STT_FUNC, STT_FILE, STT_TLS = 2, 4, 6
SHF_TLS, _SHF_COMPRESSED, _PT_LOAD, _PF_X = 0x400, 0x800, 1, 1
SHN_ABS = 0xFFF1
# The relocation that adds only the address at which the program is loaded.
_RELATIVE = {EM_ARM: 23, EM_X86_64: 8, EM_AARCH64: 1027, EM_RISCV: 3}
_MOST_UNPACKED = 2 << 30

# What reading a cut or damaged file raises.
DAMAGED = (struct.error, zlib.error, IndexError, ValueError)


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
        return self.is_stored and not self.is_text

    @property
    def is_stored(self) -> bool:
        """Whether the program's image has its bytes."""
        return bool(self.flags & SHF_ALLOC) and self.type != SHT_NOBITS

    @property
    def end(self) -> int:
        return self.address + self.size


class Symbol(NamedTuple):
    name_offset: int
    info: int
    section: int
    value: int
    size: int

    @property
    def type(self) -> int:
        return self.info & 0xF

    @property
    def is_function(self) -> bool:
        return self.info & 0xF == _STT_FUNC

    @property
    def is_local(self) -> bool:
        return not self.info >> 4

    @property
    def is_weak(self) -> bool:
        return self.info >> 4 == _STB_WEAK


def is_elf(data: bytes) -> bool:
    return data.startswith(b"\x7fELF")


def is_elf_object(data: bytes) -> bool:
    return is_elf(data) and data[16:18] in (bytes([_ET_REL, 0]), bytes([0, _ET_REL]))


class ElfFile:
    """A 32- or 64-bit ELF file of either byte order."""

    def __init__(self, data: bytes) -> None:
        self._data = data
        self.is_wide = data[4] == 2
        self.word_size = 8 if self.is_wide else 4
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

    def check(self) -> None:
        """Raises one of DAMAGED unless its tables and their contents are there."""
        if not self._layout("32xI", "40xQ").unpack_from(self._data)[0]:
            raise ValueError("it lists no sections")
        for section in self.sections:
            name = os.fsdecode(self.section_name(section))
            if (
                section.type != SHT_NOBITS
                and len(self.contents(section)) < section.size
            ):
                raise ValueError(f"{name} ends after the file does")
        for symbol in self.symbols:
            self.symbol_name(symbol)

    @staticmethod
    def is_shared(head: bytes) -> bool:
        return (
            int.from_bytes(head[16:18], "little" if head[5] == 1 else "big") == _ET_DYN
        )

    @property
    def has_soname(self) -> bool:
        dynamic = self._section_of_type(SHT_DYNAMIC)
        table = self.contents(dynamic) if dynamic else b""
        return any(
            t == _DT_SONAME for t, _ in self._layout("II", "QQ").iter_unpack(table)
        )

    @property
    def source_files(self) -> list[str]:
        files = (self.symbol_name(s) for s in self.symbols if s.type == STT_FILE)
        return [os.path.basename(os.fsdecode(file)) for file in files]

    def _layout(self, narrow: str, wide: str) -> struct.Struct:
        return struct.Struct(self.byte_order + (wide if self.is_wide else narrow))

    def contents(self, section: Section) -> bytes:
        return self._data[section.offset : section.offset + section.size]

    def unpacked(self, section: Section) -> bytes:
        """Debug sections may be compressed. Raises ValueError unless by zlib."""
        data = self.contents(section)
        if not section.flags & _SHF_COMPRESSED:
            return data
        kind, size = (header := self._layout("II4x", "I4xQ8x")).unpack_from(data)
        if kind != 1 or size > _MOST_UNPACKED:
            raise ValueError("it is not compressed by zlib, or is over 2 GB")
        return zlib.decompressobj().decompress(data[header.size :], max(size, 1))

    def bytes_in(self, section: Section, address: int, size: int) -> bytes:
        start = section.offset + address - section.address
        return self._data[start : min(start + size, section.offset + section.size)]

    def words(self, section: Section) -> tuple[int, ...]:
        data = self.contents(section)
        return struct.unpack(f"{self.byte_order}{len(data) // 4}I", data)

    def _string(self, table: Section, offset: int) -> bytes:
        start = table.offset + offset
        return self._data[start : self._data.index(b"\0", start)]

    def section_name(self, section: Section) -> bytes:
        return self._string(self._names, section.name_offset)

    def section_named(self, name: bytes) -> Section | None:
        return next((s for s in self.sections if self.section_name(s) == name), None)

    def value_of(self, name: bytes) -> int | None:
        """Of a symbol that has no size."""
        marks = (s for s in self.symbols if s.section and not s.size)
        return next((s.value for s in marks if self.symbol_name(s) == name), None)

    @functools.cached_property
    def relocated_words(self) -> dict[int, int | None]:
        """What a loader writes, by address. None comes from another file."""
        words: dict[int, int | None] = {}
        kind_mask = 0xFFFFFFFF if self.is_wide else 0xFF
        for table in self.sections:
            if table.type in (SHT_REL, SHT_RELA) and table.flags & SHF_ALLOC:
                layouts = ("II", "QQ") if table.type == SHT_REL else ("III", "QQQ")
                rows = self._layout(*layouts).iter_unpack(self.contents(table))
                for address, info, *addend in rows:
                    if info & kind_mask != _RELATIVE.get(self.machine):
                        words[address] = None
                    elif addend:
                        words[address] = addend[0]
        return words

    def _section_of_type(self, kind: int) -> Section | None:
        return next((s for s in self.sections if s.type == kind), None)

    @functools.cached_property
    def _symbol_table(self) -> Section:
        return self._section_of_type(SHT_SYMTAB) or self.sections[0]._replace(size=0)

    def symbol_name(self, symbol: Symbol) -> bytes:
        return self._string(self.sections[self._symbol_table.link], symbol.name_offset)

    def _symbols_in(self, table: Section) -> list[Symbol]:
        rows = self._layout("IIIBxH", "IBxHQQ").iter_unpack(self.contents(table))
        if not self.is_wide:
            rows = ((row[0], row[3], row[4], row[1], row[2]) for row in rows)
        return list(map(Symbol._make, rows))

    @property
    def dynamic_symbols(self) -> list[tuple[bytes, Symbol]]:
        """What it exports or imports, each with its name."""
        if not (table := self._section_of_type(_SHT_DYNSYM)):
            return []
        names = self.sections[table.link]
        visible = (s for s in self._symbols_in(table) if not s.is_local)
        return [(self._string(names, s.name_offset), s) for s in visible]

    @property
    def entry(self) -> int:
        return self._layout("24xI", "24xQ").unpack_from(self._data)[0]

    def code_address(self, value: int) -> int:
        """On Arm, the lowest bit only says that the code is Thumb."""
        return value & ~1 if self.machine == EM_ARM else value

    def load_address(self, section: Section) -> int:
        """Where it is stored, which for a firmware's data is not where it is used."""
        table, count = self._layout("28xI12xH", "32xQ16xH").unpack_from(self._data)
        header = self._layout("II4xII12x", "I4xQ8xQQ16x")
        segments = header.iter_unpack(self._data[table : table + count * header.size])
        for kind, offset, address, size in segments:
            if kind == _PT_LOAD and offset <= section.offset < offset + size:
                return address + section.offset - offset
        return section.address

    @property
    def first_code_segment(self) -> int:
        """The address of the lowest segment that may run."""
        table, count = self._layout("28xI12xH", "32xQ16xH").unpack_from(self._data)
        header = self._layout("I4xI12xI4x", "II8xQ32x")
        segments = header.iter_unpack(self._data[table : table + count * header.size])
        rows = (row if self.is_wide else (row[0], row[2], row[1]) for row in segments)
        return min(a for kind, flags, a in rows if kind == _PT_LOAD and flags & _PF_X)

    @functools.cached_property
    def symbols(self) -> list[Symbol]:
        symbols = self._symbols_in(self._symbol_table)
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
        return {
            offset: self.symbols[symbol]
            for table in self._relocation_tables.get(target, ())
            for offset, symbol in self.relocations_in(table)
            # MIPS64 packs its entries another way, and they are left out.
            if 0 <= symbol < len(self.symbols)
        }

    def relocations_in(self, table: Section) -> list[tuple[int, int]]:
        """Each one's offset, and its symbol's index."""
        if table.type == _SHT_CREL:
            return list(_compact_relocations(self.contents(table)))
        layouts = ("II", "QQ") if table.type == SHT_REL else ("II4x", "QQ8x")
        rows = self._layout(*layouts).iter_unpack(self.contents(table))
        shift = 32 if self.is_wide else 8
        return [(offset, info >> shift) for offset, info in rows]

    @functools.cached_property
    def _relocation_tables(self) -> dict[int, list[Section]]:
        tables: dict[int, list[Section]] = {}
        for section in self.sections:
            if section.type in RELOCATION_TABLES:
                tables.setdefault(section.info, []).append(section)
        return tables


def _compact_relocations(data: bytes) -> Iterator[tuple[int, int]]:
    """An entry has flags for the fields that differ from the last, and by how much."""
    cursor, offset, symbol = Cursor(data), 0, 0
    header = cursor.number()
    flag_bits = 3 if header & 4 else 2
    for _ in range(header >> 3):
        entry = cursor.number()
        offset = (offset + (entry >> flag_bits << (header & 3))) % (1 << 64)
        steps = [
            entry >> bit & 1 and cursor.number(signed=True) for bit in range(flag_bits)
        ]
        symbol += steps[0]
        yield offset, symbol


@functools.lru_cache(maxsize=1)
def parsed(data: bytes) -> ElfFile:
    """Several readers look at each output in turn, and share its tables this way."""
    return ElfFile(data)
