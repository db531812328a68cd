"""The part of a program's memory that never changes, and the tables in it."""

import bisect
import functools
import os
import re
from collections.abc import Iterator

from compiler_opt.binary import elf as _elf
from compiler_opt.binary.code.program import Function, Program
from compiler_opt.binary.code.values import Entry, Indexed
from compiler_opt.binary.memory_map import MemoryMap

# Writable only so that a loader can fill in addresses.
_FIXED_AT_START = re.compile(r"\.(data\.rel\.ro|got$|(pre)?(init|fini)_array|[cd]tors)")
# A linker puts a pair of such symbols around a list that many files add to.
_LIST_ENDS = (("_start", "_end"), ("__start_", "__stop_"), ("_begin", "_end"))
_MOST_ENTRIES = 1 << 16


class Constants:
    def __init__(self, program: Program) -> None:
        self._program, self._elf = program, program.elf
        self.math = program.isa.math
        spans = MemoryMap(self._elf).spans
        # A section beside the code in flash is constant, whatever its flags say.
        flash = {s.region for s in spans if s.section.is_text and not s.is_in_ram} - {
            ""
        }
        self._sections = [
            span.section
            for span in spans
            if span.section.is_stored
            if not span.section.flags & _elf.SHF_WRITE
            or span.region in flash
            or _FIXED_AT_START.match(span.name)
        ]
        objects = {
            (symbol.value, symbol.value + symbol.size)
            for symbol in self._elf.symbols
            if symbol.size and not symbol.is_function and symbol.type != _elf.STT_TLS
        }
        self._objects = sorted(objects)
        self._object_starts = {start for start, _ in objects}

    def read(
        self, address: int, size: int, is_signed: bool, reader: Function | None = None
    ) -> int | None:
        """A function's own literals are constant, even if it runs from RAM."""
        if reader and address in reader.extent:
            section = self._elf.sections[reader.section]
        else:
            holders = [s for s in self._sections if s.address <= address < s.end]
            if len(holders) != 1:
                return None
            (section,) = holders
        if address in self._elf.relocated_words:
            return self._elf.relocated_words[address]
        data = self._elf.bytes_in(section, address, size)
        value = int.from_bytes(data, "little", signed=is_signed)
        return value & self.math.mask if len(data) == size else None

    def values(
        self, entry: Entry, stop: int, reader: Function | None = None
    ) -> Iterator[tuple[int, int | None]]:
        """Each place of a table before `stop`, with the value that it leads to."""
        (base, stride, _, _), mask = entry.places, self.math.mask
        for place in range(base, min(stop, base + stride * _MOST_ENTRIES), stride):
            word = self.read(place, entry.size, entry.is_signed, reader)
            yield (
                place,
                None if word is None else entry.addend + entry.scale * word & mask,
            )

    def pointers(self, entry: Entry) -> frozenset[int] | None:
        """All that it can be, if we can tell where its table ends."""
        base, stride, limit, _ = entry.places
        lists = [end for start, end in self._lists if 0 <= base - start < stride]
        position = bisect.bisect(self._objects, (base, 1 << 64))
        start, end = self._objects[position - 1] if position else (0, 0)
        if lists and max(lists) > base:
            end = max(lists)
        elif lists:
            # The list is empty, unless another table happens to start here too.
            found = self._all(entry, end) if base < end else None
            return found if found and any(map(self.is_function, found)) else frozenset()
        elif base >= end:
            if not self.read(base, entry.size, False):
                return None  # It may be the padding before a table.
            end = base + stride * limit if limit else self._end_of_functions(entry)
        elif base - start >= stride or end - start < 2 * stride:
            return None  # It is not this object that the index steps through.
        found = self._all(entry, end)
        return found if found and found != {entry.addend} else None

    def _all(self, entry: Entry, end: int) -> frozenset[int] | None:
        found = {value for _, value in self.values(entry, end)}
        is_cut = end > entry.places.base + entry.places.stride * _MOST_ENTRIES
        if None in found or is_cut:
            return None
        return frozenset(value for value in found if value is not None)

    def _end_of_functions(self, entry: Entry) -> int:
        """Of a table with no symbol, such as one that a compiler makes of a switch."""
        for place, value in self.values(entry, 1 << 64):
            is_pointer = value is not None and (not value or self.is_function(value))
            if not is_pointer or place in self._object_starts:
                return place
        return entry.places.base

    def is_function(self, pointer: int) -> bool:
        return self._elf.code_address(pointer) in self._program.starts

    def is_pointer(self, number: int) -> bool:
        """Whether it is null, or names something that is not an item of a list."""
        if number in self._object_starts:
            return not any(start < number < end for start, end in self._lists)
        return not number or self.is_function(number)

    @functools.cached_property
    def _lists(self) -> list[tuple[int, int]]:
        elf = self._elf
        marks = {
            os.fsdecode(elf.symbol_name(s)): s.value
            for s in elf.symbols
            if s.section and not (s.size or s.is_function)
        }
        return [
            (address, marks[twin])
            for name, address in marks.items()
            for opening, closing in _LIST_ENDS
            if opening in name and (twin := name.replace(opening, closing)) in marks
            if self._is_list(address, marks[twin])
        ]

    def _is_list(self, start: int, end: int) -> bool:
        """Such pairs also enclose whole sections of code, or of unrelated data."""
        first = bisect.bisect_left(self._objects, (start, 0))
        last = bisect.bisect_left(self._objects, (end, 0))
        sizes = {stop - begin for begin, stop in self._objects[first:last]}
        return start == end or (
            start < end and len(sizes) < 2 and start not in self._program.starts
        )

    @functools.cached_property
    def vectors(self) -> list[int]:
        """A Cortex-M's handlers. Its table has the first stack pointer, then reset."""
        if self._elf.machine != _elf.EM_ARM:
            return []
        for section in sorted(self._sections, key=lambda section: section.address):
            stack, reset = (self.read(section.address + n, 4, False) for n in (0, 4))
            if stack and not stack & 3 and reset and self._is_handler(reset):
                table = Entry(Indexed(section.address + 4, 4), 4, False)
                ends = [e for s, e in self._objects if s == section.address < e - 4]
                handlers = []
                for _, value in self.values(table, min(ends, default=section.end)):
                    if value and self._is_handler(value):
                        handlers.append(value - 1)
                    elif value and not ends:
                        break
                return handlers
        return []

    def _is_handler(self, pointer: int) -> bool:
        if self._program.is_stripped:
            return bool(pointer & 1 and self._program.functions_at(pointer - 1))
        return bool(pointer & 1) and self.is_function(pointer)
