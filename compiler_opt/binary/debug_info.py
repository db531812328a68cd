"""Which source file defines the function or variable at each address, from DWARF.

pyelftools builds an object for every entry, and takes minutes for a large firmware.
This skips over all but the few attributes that it needs.
"""

import bisect
import functools
import os
import re
from typing import NamedTuple

from compiler_opt.binary.cursor import Cursor
from compiler_opt.binary.elf import ElfFile

_UNIT_TAGS, _FUNCTION, _VARIABLE = (0x11, 0x3C), 0x2E, 0x34
_LOCATION, _NAME, _LOW_PC, _HIGH_PC, _FOLDER, _ORIGIN = 2, 3, 0x11, 0x12, 0x1B, 0x31
_STRING_BASE, _ADDRESS_BASE = 0x72, 0x73
_OP_ADDRESS, _OP_ADDRESS_INDEX = 0x03, 0xA1
# Forms, by how their values are stored.
_ADDRESS, _STRING, _REFERENCE, _IMPLICIT = 0x01, 0x08, 0x10, 0x21
_FIXED = {
    **dict.fromkeys((0x19, _IMPLICIT), 0),
    **dict.fromkeys((0x0B, 0x0C, 0x11, 0x25, 0x29), 1),
    **dict.fromkeys((0x05, 0x12, 0x26, 0x2A), 2),
    **dict.fromkeys((0x27, 0x2B), 3),
    **dict.fromkeys((0x06, 0x0E, _REFERENCE, 0x13, 0x17, 0x1C, 0x1F, 0x28, 0x2C), 4),
    **dict.fromkeys((0x1D, 0x1F20, 0x1F21), 4),
    **dict.fromkeys((0x07, 0x14, 0x20, 0x24), 8),
    0x1E: 16,
}
_NUMBERS = (0x0D, 0x0F, 0x15, 0x1A, 0x1B, 0x22, 0x23, 0x1F01, 0x1F02)
_BLOCKS, _SIZED_BLOCKS = (0x09, 0x18), {0x0A: 1, 0x03: 2, 0x04: 4}
_STRING_TABLES = {0x0E: b".debug_str", 0x1F: b".debug_line_str"}
_STRING_INDICES, _ADDRESS_INDICES = (
    (0x1A, *range(0x25, 0x29)),
    (0x1B, *range(0x29, 0x2D)),
)


# Its code, and then its tag, whether it has children, and its pairs of numbers.
_ABBREVIATION = re.compile(
    rb"(?!\0)(N)(N.(?:(?!\0)N(?:\x21N|N))*+\0\0)".replace(b"N", rb"[\x80-\xff]*+."),
    re.DOTALL,
)


class _Shape(NamedTuple):
    tag: int
    # Each attribute and its form.
    fields: list[tuple[int, int]]
    # Set for an entry that we do not read, if its length is always the same.
    length: int | None


class _Unit(NamedTuple):
    start: int
    file: str
    # Empty unless its code is in one piece.
    code: range


class DebugInfo:
    def __init__(self, elf: ElfFile) -> None:
        """Raises one of `elf.DAMAGED`, or KeyError, for a form that we do not know."""
        self._elf, self._tables = elf, dict[bytes, bytes]()
        self._units = list[_Unit]()
        # The entry that describes each address. Under GCC's LTO it is in another unit.
        self._entries = dict[int, int]()
        if elf.byte_order != "<":
            raise ValueError("it is big-endian")
        cursor = Cursor(self._table(b".debug_info"))
        while cursor.has_more:
            self._read_unit(cursor)
        self._starts = [unit.start for unit in self._units]
        self._by_code = sorted(
            (u.code.start, u.code.stop, u.file) for u in self._units if u.code
        )

    def file_at(self, address: int) -> str:
        if address in self._entries:
            return self._units[
                bisect.bisect(self._starts, self._entries[address]) - 1
            ].file
        position = bisect.bisect(self._by_code, (address, 1 << 65, ""))
        _, end, file = self._by_code[position - 1] if position else (0, 0, "")
        return file if address < end else ""

    def _table(self, name: bytes) -> bytes:
        if name not in self._tables:
            section = self._elf.section_named(name)
            self._tables[name] = self._elf.unpacked(section) if section else b""
        return self._tables[name]

    def _read_unit(self, cursor: Cursor) -> None:
        start, length = cursor.offset, cursor.fixed(4)
        end, version = cursor.offset + length, cursor.fixed(2)
        if length >= 0xFFFFFFF0 or not 2 <= version <= 5:
            raise ValueError("it is not 32-bit DWARF of version 2 to 5")
        if version == 5:
            kind, word, table = cursor.byte(), cursor.byte(), cursor.fixed(4)
        else:
            kind, table, word = 1, cursor.fixed(4), cursor.byte()
        sizes = _sizes(word, version)
        shapes = self._shapes(table, word, version) if kind in (1, 3) else {}
        unit: dict[int, tuple[int, int | bytes]] = {}
        while shapes and cursor.offset < end:
            entry = cursor.offset
            if not (code := cursor.number()):
                continue
            if (shape := shapes[code]).length is not None:
                cursor.offset += shape.length
                continue
            fields = {
                a: (form, _value(cursor, form, sizes)) for a, form in shape.fields
            }
            if shape.tag in _UNIT_TAGS:
                unit = fields
                self._units.append(self._unit(start, unit, word))
            elif address := self._address_in(shape.tag, fields, unit, word):
                form, origin = fields.get(_ORIGIN, (0, 0))
                is_elsewhere = form == _REFERENCE and isinstance(origin, int)
                self._entries[address] = int(origin) if is_elsewhere else entry
        cursor.offset = end

    def _shapes(self, table: int, word: int, version: int) -> dict[int, _Shape]:
        data, shapes = self._table(b".debug_abbrev"), {}
        while found := _ABBREVIATION.match(data, table):
            code = found[1][0] if len(found[1]) == 1 else Cursor(found[1]).number()
            shapes[code], table = _shape(found[2], word, version), found.end()
        return shapes

    def _unit(self, start: int, fields: "_Fields", word: int) -> _Unit:
        name, folder = (self._text(fields, each) for each in (_NAME, _FOLDER))
        # rustc adds the name of a part of the crate.
        file = os.path.normpath(os.path.join(folder, name.partition("/@/")[0]))
        low = self._address_in(_FUNCTION, fields, fields, word)
        form, high = fields.get(_HIGH_PC, (0, 0))
        stop = int(high) + low * (form != _ADDRESS) if low else 0
        return _Unit(
            start, "" if name in ("", "<artificial>") else file, range(low, stop)
        )

    def _text(self, unit: "_Fields", attribute: int) -> str:
        form, value = unit.get(attribute, (_STRING, b""))
        if isinstance(value, int):
            if form in _STRING_INDICES:
                value = self._indexed(
                    b".debug_str_offsets", unit[_STRING_BASE], value, 4
                )
            cursor = Cursor(self._table(_STRING_TABLES.get(form, b".debug_str")))
            cursor.offset = value
            value = cursor.string()
        return os.fsdecode(value).replace("\\", "/")

    def _address_in(
        self, tag: int, fields: "_Fields", unit: "_Fields", word: int
    ) -> int:
        """0 if it has none, which is also what a linker gives to dropped code."""
        form, value = fields.get(
            {_FUNCTION: _LOW_PC, _VARIABLE: _LOCATION}.get(tag, 0), (0, 0)
        )
        if isinstance(value, bytes):
            cursor = Cursor(value)
            if (operation := cursor.has_more and cursor.byte()) == _OP_ADDRESS:
                form, value = _ADDRESS, cursor.fixed(word)
            elif operation == _OP_ADDRESS_INDEX:
                form, value = _ADDRESS_INDICES[0], cursor.number()
            else:
                return 0
        if form in _ADDRESS_INDICES:
            value = self._indexed(b".debug_addr", unit[_ADDRESS_BASE], value, word)
        elif form != _ADDRESS:
            return 0
        return self._elf.code_address(value) if tag == _FUNCTION else value

    def _indexed(
        self, table: bytes, base: tuple[int, int | bytes], index: int, size: int
    ) -> int:
        cursor = Cursor(self._table(table))
        cursor.offset = int(base[1]) + index * size
        return cursor.fixed(size)


# By attribute: its form, and its value.
_Fields = dict[int, tuple[int, int | bytes]]


def _sizes(word: int, version: int) -> dict[int, int]:
    return _FIXED | {_ADDRESS: word} | ({_REFERENCE: word} if version == 2 else {})


@functools.lru_cache(1 << 14)
def _shape(abbreviation: bytes, word: int, version: int) -> _Shape:
    """Most units have the same few."""
    cursor, sizes = Cursor(abbreviation), _sizes(word, version)
    tag, _, fields = cursor.number(), cursor.byte(), []
    while (field := (cursor.number(), cursor.number())) != (0, 0):
        fields.append(field)
        if field[1] == _IMPLICIT:
            cursor.number()
    is_read = tag in _UNIT_TAGS or any(
        form not in sizes or (tag, attribute) == (_FUNCTION, _LOW_PC)
        for attribute, form in fields
    )
    return _Shape(tag, fields, None if is_read else sum(sizes[f] for _, f in fields))


def _value(cursor: Cursor, form: int, sizes: dict[int, int]) -> int | bytes:
    if form in sizes:
        return cursor.fixed(sizes[form])
    if form in _NUMBERS:
        return cursor.number()
    if form in _BLOCKS:
        return cursor.block()
    return (
        cursor.string()
        if form == _STRING
        else cursor.take(cursor.fixed(_SIZED_BLOCKS[form]))
    )
