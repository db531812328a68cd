"""The frames that a compiler has recorded, to check those that we work out."""

import bisect
import collections
import contextlib
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from compiler_opt.base.errors import UserError
from compiler_opt.base.files import read_limited
from compiler_opt.binary import elf as _elf
from compiler_opt.binary.cursor import Cursor
from compiler_opt.binary.image import lasting_name

_SU_LINE = re.compile(r"^.*:\d+:([\w.$]+)\t(\d{1,12})\t", re.MULTILINE)
# DWARF's instructions for call frames, by their operands: numbers, a block, or bytes.
_NUMBERS = {5: 2, 6: 1, 7: 1, 8: 1, 9: 2, 13: 1, 17: 2, 20: 2, 21: 2, 46: 1, 47: 2}
_BYTES = {0: 0, 2: 1, 3: 2, 4: 4, 10: 0, 11: 0, 45: 0}
_DEFINE, _DEFINE_OFFSET = 12, 14
_RELATIVE_WORD = 0x1B


# A function's address, its length if that is known, and its frame.
_Record = tuple[int, int, int]


def recorded_frames(elf: _elf.ElfFile, starts: Sequence[int]) -> dict[int, int]:
    """By address, from `.stack_sizes` and DWARF's unwind tables.

    `starts` are those of the functions, in order. One rule for several is left out.
    """
    frames = collections.defaultdict[int, int](int)
    for section in elf.sections:
        name = elf.section_name(section)
        if name in (b".stack_sizes", b".eh_frame", b".debug_frame"):
            read = _stack_sizes if name == b".stack_sizes" else _unwind_frames
            # These only check a figure, so a table of another form is passed over.
            with contextlib.suppress(*_elf.DAMAGED, KeyError):
                for value, length, size in read(elf, section):
                    address = elf.code_address(value)
                    end = bisect.bisect_left(starts, address + length)
                    if end <= bisect.bisect(starts, address):
                        frames[address] = max(frames[address], size)
    return frames


def _stack_sizes(elf: _elf.ElfFile, section: _elf.Section) -> Iterator[_Record]:
    cursor = Cursor(elf.contents(section))
    while cursor.has_more:
        yield cursor.fixed(elf.word_size), 0, cursor.number()


class _Common(NamedTuple):
    has_extras: bool
    is_relative: bool


def _unwind_frames(elf: _elf.ElfFile, section: _elf.Section) -> Iterator[_Record]:
    cursor, commons = Cursor(elf.unpacked(section)), dict[int, _Common]()
    is_loaded = bool(section.flags & _elf.SHF_ALLOC)
    while cursor.has_more:
        start, length = cursor.offset, cursor.fixed(4)
        end = cursor.offset + length
        if length and (parent := cursor.fixed(4)) == (0 if is_loaded else 0xFFFFFFFF):
            commons[start] = _common(cursor)
        elif length:
            common = commons[start + 4 - parent if is_loaded else parent]
            size = 4 if common.is_relative else elf.word_size
            origin = (section.address + cursor.offset) * common.is_relative
            address = origin + cursor.fixed(size, signed=common.is_relative)
            code_bytes = cursor.fixed(size)
            if common.has_extras:
                cursor.block()
            yield address, code_bytes, max(_frame_offsets(cursor, end), default=0)
        cursor.offset = end


def _common(cursor: Cursor) -> _Common:
    cursor.byte()
    if not cursor.string().startswith(b"z"):
        return _Common(False, False)
    for _ in range(3):
        cursor.number()
    return _Common(True, _RELATIVE_WORD in cursor.block()[-1:])


def _frame_offsets(cursor: Cursor, end: int) -> Iterator[int]:
    """How far each rule puts the caller's stack pointer above a register."""
    while cursor.offset < end:
        code = cursor.byte()
        if code in (_DEFINE, _DEFINE_OFFSET):
            yield [cursor.number() for _ in range(1 + (code == _DEFINE))][-1]
        elif code in _BYTES:
            cursor.offset += _BYTES[code]
        elif code in _NUMBERS or code >> 6:
            for _ in range(_NUMBERS.get(code, code >> 6 == 2)):
                cursor.number()
        else:
            return


def read_su_files(folder: Path) -> dict[str, int]:
    """What -fstack-usage wrote there, for the names that only one file defines."""
    files = sorted(folder.rglob("*.su"))
    if not files:
        raise UserError(
            f"There is no .su file in {folder}. Build with -fstack-usage, and name the "
            "folder that has the objects."
        )
    found = collections.defaultdict[str, set[int]](set)
    for file in files:
        for name, size in _SU_LINE.findall(os.fsdecode(read_limited(file, 64))):
            found[lasting_name(name)].add(int(size))
    return {name: min(sizes) for name, sizes in found.items() if len(sizes) == 1}
