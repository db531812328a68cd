"""Reads a WebAssembly object or program: its sections, functions and data."""

import dataclasses
import os
import re
from collections.abc import Iterator
from typing import NamedTuple

from compiler_opt.binary.cursor import Cursor

_HEADER_BYTES, _PAGE_BYTES = 8, 1 << 16
_SECTIONS = """custom type import function table memory global export start element code
    data datacount tag""".split()
# What `wasm-ld --strip-all` leaves out, and what only a linker reads.
_UNSHIPPED = re.compile(r"name|producers|target_features|linking|(\.debug_|reloc\.).*")
_FUNCTION, _TABLE, _MEMORY, _GLOBAL, _TAG = range(5)
_FUNCTION_NAMES, _SEGMENT_NAMES = 1, 9
_SEGMENT_INFO, _COMDAT_INFO, _SYMBOL_TABLE = 5, 7, 8
_DATA_SYMBOL, _SECTION_SYMBOL, _UNDEFINED, _HAS_NAME = 1, 3, 0x10, 0x40
_IS_PASSIVE, _NAMES_MEMORY, _END = 1, 2, 0x0B
_GLOBAL_GET, _CONSTANTS, _SUBTRACTIONS = 0x23, (0x41, 0x42), (0x6B, 0x7D)


def is_wasm(data: bytes) -> bool:
    return data.startswith(b"\0asm")


class Section(NamedTuple):
    name: str
    # With its header.
    whole: bytes
    content: bytes

    @property
    def is_shipped(self) -> bool:
        return not _UNSHIPPED.fullmatch(self.name)


@dataclasses.dataclass
class Definition:
    """A function or a segment of data."""

    # With its header.
    size: int
    content: bytes
    names: list[str] = dataclasses.field(default_factory=list)
    comdat: bytes | None = None

    @property
    def name(self) -> str:
        return self.names[0] if self.names else ""


class WasmFile:
    """Raises IndexError or ValueError if it is damaged."""

    def __init__(self, data: bytes) -> None:
        self._header, self.sections = data[:_HEADER_BYTES], list(_sections(data))
        self._imported_functions = self.memory_bytes = 0
        self.imports: list[str] = []
        for cursor in self._entries("import"):
            self._read_import(cursor)
        for cursor in self._entries("memory"):
            self.memory_bytes += _PAGE_BYTES * _least(cursor)
        self.functions = [_definition(c, c.offset) for c in self._entries("code")]
        self.segments = list(map(_segment, self._entries("data")))
        self.is_object = any(section.name == "linking" for section in self.sections)
        self._read_names()
        self._read_linking()

    @property
    def shipped(self) -> bytes:
        """The file without its names and debug sections."""
        return self._header + b"".join(s.whole for s in self.sections if s.is_shipped)

    @property
    def exports(self) -> Iterator[str]:
        for cursor in self._entries("export"):
            yield os.fsdecode(cursor.block())
            cursor.byte(), cursor.number()

    def _entries(self, name: str) -> Iterator[Cursor]:
        for section in self.sections:
            if section.name == name:
                yield from _each(Cursor(section.content))

    def _parts(self, name: str, skipped: int = 0) -> Iterator[tuple[int, Cursor]]:
        for section in self.sections:
            cursor = Cursor(section.content[skipped:])
            while section.name == name and cursor.has_more:
                yield cursor.byte(), Cursor(cursor.block())

    def _read_import(self, cursor: Cursor) -> None:
        self.imports.append(os.fsdecode(cursor.block() + b"." + cursor.block()))
        kind = cursor.byte()
        self._imported_functions += kind == _FUNCTION
        if kind in (_TABLE, _GLOBAL, _TAG):
            cursor.byte()
        if kind in (_TABLE, _MEMORY):
            self.memory_bytes += _least(cursor) * _PAGE_BYTES * (kind == _MEMORY)
        else:
            cursor.number()

    def _name_function(self, index: int, name: bytes) -> None:
        if index >= self._imported_functions:
            self.functions[index - self._imported_functions].names.append(
                os.fsdecode(name)
            )

    def _read_names(self) -> None:
        for kind, part in self._parts("name"):
            for cursor in (
                _each(part) if kind in (_FUNCTION_NAMES, _SEGMENT_NAMES) else ()
            ):
                index, name = cursor.number(), cursor.block()
                if kind == _FUNCTION_NAMES:
                    self._name_function(index, name)
                elif index < len(self.segments):  # Zeros have a name and no segment.
                    self.segments[index].names.append(os.fsdecode(name))

    def _read_linking(self) -> None:
        for kind, part in self._parts("linking", skipped=1):  # Its version.
            if kind == _SEGMENT_INFO:
                for index, cursor in enumerate(_each(part)):
                    self.segments[index].names.append(os.fsdecode(cursor.block()))
                    cursor.number(), cursor.number()
            elif kind == _COMDAT_INFO:
                for cursor in _each(part):
                    self._read_comdat(cursor)
            elif kind == _SYMBOL_TABLE:
                for cursor in _each(part):
                    self._read_symbol(cursor)

    def _read_comdat(self, cursor: Cursor) -> None:
        name, _ = cursor.block(), cursor.number()
        for _ in range(cursor.number()):
            kind, index = cursor.byte(), cursor.number()
            if kind == 0:
                self.segments[index].comdat = name
            elif kind == 1:
                self.functions[index - self._imported_functions].comdat = name

    def _read_symbol(self, cursor: Cursor) -> None:
        kind, flags = cursor.byte(), cursor.number()
        if kind == _DATA_SYMBOL:
            cursor.block()
            for _ in range(0 if flags & _UNDEFINED else 3):
                cursor.number()
            return
        index = cursor.number()
        if kind != _SECTION_SYMBOL and (flags & _HAS_NAME or not flags & _UNDEFINED):
            name = cursor.block()
            if kind == _FUNCTION:
                self._name_function(index, name)


def frame_bytes(function: Definition) -> int:
    """What its prologue takes from the stack pointer."""
    cursor = Cursor(function.content)
    for _ in _each(cursor):  # Its locals.
        cursor.number(), cursor.byte()
    if cursor.byte() != _GLOBAL_GET:
        return 0
    cursor.number()
    if cursor.byte() not in _CONSTANTS:
        return 0
    size = cursor.number(signed=True)
    return size if cursor.byte() in _SUBTRACTIONS else 0


def _sections(data: bytes) -> Iterator[Section]:
    cursor = Cursor(data)
    cursor.offset = _HEADER_BYTES
    while cursor.has_more:
        start, kind, content = cursor.offset, cursor.byte(), cursor.block()
        name = _SECTIONS[kind]
        if not kind:
            name = os.fsdecode((inner := Cursor(content)).block())
            name = f"custom {name}" if name in _SECTIONS else name
            content = content[inner.offset :]
        yield Section(name, data[start : cursor.offset], content)


def _each(cursor: Cursor) -> Iterator[Cursor]:
    """The cursor, once for each entry of a list that starts with its length."""
    for _ in range(cursor.number()):
        yield cursor


def _least(cursor: Cursor) -> int:
    flags, least = cursor.number(), cursor.number()
    for _ in range(bool(flags & 1) + bool(flags & 8)):  # The most, and the page's size.
        cursor.number()
    return least


def _definition(cursor: Cursor, start: int) -> Definition:
    content = cursor.block()
    return Definition(cursor.offset - start, content)


def _segment(cursor: Cursor) -> Definition:
    start, flags = cursor.offset, cursor.number()
    if flags & _NAMES_MEMORY:
        cursor.number()
    # Its address is an expression.
    while not flags & _IS_PASSIVE and (operation := cursor.byte()) != _END:
        if operation in (_GLOBAL_GET, *_CONSTANTS):
            cursor.number()
    return _definition(cursor, start)
