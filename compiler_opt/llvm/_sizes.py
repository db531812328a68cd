"""Measures an object file, split by what a linker would keep only once."""

import collections
import dataclasses
import hashlib
import struct
from collections.abc import Iterator
from pathlib import Path

from compiler_opt.llvm import _elf
from compiler_opt.llvm._process import ToolError, run

_UNWIND_INDEX_ENTRY_BYTES = 8  # The linker's .eh_frame_hdr has one per function.


@dataclasses.dataclass(frozen=True)
class ObjectSize:
    """Bytes of code, read-only data and unwind tables."""

    # The `text` column of llvm-size.
    text: int
    # What a link takes from this object whatever the others hold.
    exclusive: int
    # What a link keeps once, by a hash of its name or content: comdat functions
    # with their unwind entries and exception tables, and merged constants.
    shared: dict[int, int]


def measure(path: Path, llvm_size: str | None = None) -> ObjectSize:
    """Sizes an object. Formats other than ELF need llvm-size, and get only a total."""
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        raise ToolError("clang wrote no object file") from None
    if _elf.is_elf(data):
        return measure_elf(data)
    if not llvm_size:
        raise ToolError(
            "the output is not ELF, and llvm-size was not found to measure it; "
            "set the gin macro llvm_size_path"
        )
    report = run([llvm_size, str(path)], timeout=60)
    try:
        text = int(report.splitlines()[-1].split()[0])
    except (ValueError, IndexError):
        raise ToolError(f"llvm-size gave no size: {report}") from None
    return ObjectSize(text, text, {})


def measure_elf(data: bytes) -> ObjectSize:
    try:
        return _split_by_owner(_elf.ElfFile(data))
    except _elf.DAMAGED as error:
        raise ToolError(f"the object file is damaged ({error})") from error


def _split_by_owner(elf: _elf.ElfFile) -> ObjectSize:
    group_of = {i: name for name, members in elf.comdat_groups() for i in members}
    owned: dict[bytes | None, int] = collections.defaultdict(int)
    text = 0
    for index, section in enumerate(elf.sections):
        if not section.is_text:
            continue
        text += section.size
        if index in group_of:
            owned[group_of[index]] += _padded(section)
        elif section.flags & _elf.SHF_MERGE and section.entry_size:
            for constant in _merged_constants(elf, section):
                owned[b"\0" + constant] = len(constant)
        elif elf.section_name(section) == b".eh_frame":
            functions = elf.relocations(index)
            for offset, record, is_common in _unwind_records(elf, section):
                if is_common:
                    owned[b"\0" + record] = len(record)
                    continue
                function = functions.get(offset + 8)
                owner = group_of.get(function.section) if function else None
                owned[owner] += len(record) + _UNWIND_INDEX_ENTRY_BYTES
        else:
            owned[None] += _padded(section)
    shared = {_key(name): size for name, size in owned.items() if name is not None}
    return ObjectSize(text, owned[None], shared)


def _key(name: bytes) -> int:
    return int.from_bytes(hashlib.blake2b(name, digest_size=6).digest(), "little")


def _padded(section: _elf.Section) -> int:
    return section.size + -section.size % max(section.alignment, 1)


def _merged_constants(elf: _elf.ElfFile, section: _elf.Section) -> list[bytes]:
    data, step = elf.contents(section), section.entry_size
    if not section.flags & _elf.SHF_STRINGS:
        return [data[start : start + step] for start in range(0, len(data), step)]
    if step > 1:
        return [data]
    return [text + b"\0" for text in data.split(b"\0")[:-1]]


def _unwind_records(
    elf: _elf.ElfFile, section: _elf.Section
) -> Iterator[tuple[int, bytes, bool]]:
    """Each record's offset and bytes, and whether it is a CIE rather than an FDE."""
    data, offset = elf.contents(section), 0
    while offset + 8 <= len(data):
        length, parent = struct.unpack_from(elf.byte_order + "II", data, offset)
        yield offset, data[offset : offset + 4 + length], parent == 0
        offset += 4 + length
