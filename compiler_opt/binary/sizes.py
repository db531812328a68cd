"""Measures an object file, split by what a linker would keep only once."""

import collections
import dataclasses
import hashlib
import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from compiler_opt.binary import elf as _elf
from compiler_opt.binary.wasm import WasmFile, is_wasm
from compiler_opt.toolchain.process import ToolError, run

# Of exceptions and of jumps, each followed by its function's name.
_TABLES = (b".gcc_except_table.", b".rodata.")
_CANNOT_UNWIND, _IS_INLINE = 1, 1 << 31  # Second words of Arm's unwind entries.
_UNWIND_INDEX_ENTRY_BYTES = 8  # The linker's .eh_frame_hdr has one per function.


class Size(NamedTuple):
    """The first two columns of llvm-size."""

    text: int = 0
    data: int = 0

    @property
    def flash(self) -> int:
        """What is stored, and what we minimise."""
        return self.text + self.data

    def less(self, other: "Size") -> "Size":
        return Size(self.text - other.text, self.data - other.data)

    @classmethod
    def total(cls, sizes: Iterable["Size"]) -> "Size":
        return cls(*map(sum, zip(*sizes, strict=True)))


class FunctionSize(NamedTuple):
    """A function's code, with its unwind entry, exception table and jump tables."""

    bytes: int
    # The part of `bytes` that a linked program's symbol covers.
    code: int
    # Its key in `ObjectSize.shared`, if it is a comdat function.
    shared_key: int | None
    # Equal for the several names of one function.
    place: tuple[int, int]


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
    # By symbol name. Filled in only on request.
    functions: dict[str, FunctionSize] = dataclasses.field(
        default_factory=dict, compare=False
    )
    # The `data` column, and the part of it that is in each comdat group.
    data: int = 0
    shared_data: dict[int, int] = dataclasses.field(default_factory=dict)
    # Whether its linker shortens instructions, which no estimate can see.
    is_relaxed: bool = False

    @property
    def whole(self) -> Size:
        return Size(self.text, self.data)


def measure(
    path: Path, llvm_size: str | None = None, *, functions: bool = False
) -> ObjectSize:
    """Formats other than ELF and WebAssembly need llvm-size, and get only a total."""
    try:
        data = path.read_bytes()
    except FileNotFoundError:
        raise ToolError("clang wrote no object file") from None
    if can_measure(data):
        return measure_bytes(data, functions=functions)
    if not llvm_size:
        raise ToolError(
            "the output is neither ELF nor WebAssembly, and llvm-size was not found; "
            "set the gin macro llvm_size_path"
        )
    report = run([llvm_size, str(path)], timeout=60)
    try:
        text, data_bytes = map(int, report.splitlines()[-1].split()[:2])
    except (ValueError, IndexError):
        raise ToolError(f"llvm-size gave no size: {report}") from None
    return ObjectSize(text, text, {}, data=data_bytes)


def can_measure(data: bytes) -> bool:
    return _elf.is_elf(data) or is_wasm(data)


def measure_bytes(data: bytes, *, functions: bool = False) -> ObjectSize:
    try:
        if is_wasm(data):
            return _wasm_size(WasmFile(data), functions)
        owners = _Owners(_elf.parsed(data))
        return owners.size(owners.functions() if functions else {})
    except _elf.DAMAGED as error:
        raise ToolError(f"the object file is damaged ({error})") from error


def _wasm_size(file: WasmFile, with_functions: bool) -> ObjectSize:
    """A program's `text` is all that is shipped: only names tell its data apart."""
    functions: dict[str, FunctionSize] = {}
    for index, function in enumerate(file.functions if with_functions else ()):
        key = _key(function.comdat) if function.comdat else None
        for name in function.names:
            size = function.size + (functions[name].code if name in functions else 0)
            functions[name] = FunctionSize(size, size, key, (1, index))
    if not file.is_object:
        return ObjectSize(len(file.shipped), len(file.shipped), {}, functions)
    text, data = collections.Counter[int | None](), collections.Counter[int | None]()
    for function in file.functions:
        text[_key(function.comdat) if function.comdat else None] += function.size
    for segment in file.segments:
        if not segment.name.startswith((".bss", ".tbss")):
            column = text if segment.name.startswith(".rodata") else data
            column[_key(segment.comdat) if segment.comdat else None] += len(
                segment.content
            )
    shared, shared_data = (
        {key: size for key, size in column.items() if key is not None}
        for column in (text, data)
    )
    return ObjectSize(
        text.total(), text[None], shared, functions, data.total(), shared_data
    )


class _Owners:
    """Gives each of an object's bytes to a comdat group, a constant, or the object."""

    def __init__(self, elf: _elf.ElfFile) -> None:
        self._elf = elf
        self._group_of = {i: name for name, group in elf.comdat_groups() for i in group}
        self._owned: dict[bytes | None, int] = collections.defaultdict(int)
        # Outside groups: by the code's section, and by the function's name.
        self._unwind_bytes: dict[int, int] = collections.defaultdict(int)
        self._table_bytes: dict[bytes, int] = collections.defaultdict(int)
        self._text = self._data = 0
        self._shared_data: dict[int, int] = collections.defaultdict(int)
        self._last_arm_entry: int | None = _CANNOT_UNWIND
        for index, section in enumerate(elf.sections):
            if section.is_text:
                self._text += section.size
                self._add(index, section)
            elif section.is_data:
                self._data += section.size
                if index in self._group_of:
                    self._shared_data[_key(self._group_of[index])] += section.size

    def _add(self, index: int, section: _elf.Section) -> None:
        if (self._elf.machine, section.type) == (_elf.EM_ARM, _elf.SHT_ARM_EXIDX):
            self._add_arm_unwind_entries(index, section)
        elif index in self._group_of:
            self._owned[self._group_of[index]] += _padded(section)
        elif section.flags & _elf.SHF_MERGE and section.entry_size:
            for constant in _merged_constants(self._elf, section):
                self._owned[b"\0" + constant] = len(constant)
        elif (name := self._elf.section_name(section)) == b".eh_frame":
            self._add_unwind_records(index, section)
        else:
            self._owned[None] += _padded(section)
            for prefix in filter(name.startswith, _TABLES):
                self._table_bytes[name.removeprefix(prefix)] += section.size

    def _add_arm_unwind_entries(self, index: int, section: _elf.Section) -> None:
        """lld drops a section whose entries all repeat the one before them."""
        entries = [
            word if word == _CANNOT_UNWIND or word & _IS_INLINE else None
            for word in self._elf.words(section)[1::2]
        ]
        if any(entry is None or entry != self._last_arm_entry for entry in entries):
            self._last_arm_entry = entries[-1]
            self._owned[self._group_of.get(index)] += section.size
            self._unwind_bytes[section.link] += section.size

    def _add_unwind_records(self, index: int, section: _elf.Section) -> None:
        functions = self._elf.relocations(index)
        for offset, record, is_common in _unwind_records(self._elf, section):
            if is_common:
                self._owned[b"\0" + record] = len(record)
                continue
            code = functions[offset + 8].section if offset + 8 in functions else 0
            size = len(record) + _UNWIND_INDEX_ENTRY_BYTES
            self._owned[self._group_of.get(code)] += size
            self._unwind_bytes[code] += size

    def size(self, functions: dict[str, FunctionSize]) -> ObjectSize:
        shared = {_key(name): n for name, n in self._owned.items() if name is not None}
        return ObjectSize(
            self._text,
            self._owned[None],
            shared,
            functions,
            self._data,
            dict(self._shared_data),
            is_relaxed=self._elf.machine == _elf.EM_RISCV,
        )

    def functions(self) -> dict[str, FunctionSize]:
        symbols = [s for s in self._elf.symbols if s.is_function and s.size]
        places = {(symbol.section, symbol.value) for symbol in symbols}
        per_section = collections.Counter(section for section, _ in places)
        per_group = collections.Counter(self._group_of.get(s) for s, _ in places)
        found: dict[str, FunctionSize] = {}
        for symbol in symbols:
            name = self._elf.symbol_name(symbol)
            group = self._group_of.get(symbol.section)
            if group is not None and per_group[group] == 1:
                size = self._owned[group]
            else:
                size = symbol.size + self._table_bytes.get(name, 0)
                size += (
                    self._unwind_bytes[symbol.section] // per_section[symbol.section]
                )
            key = None if group is None else _key(group)
            place = symbol.section, symbol.value
            code = symbol.size
            if twin := found.get(os.fsdecode(name)):  # Static functions, once linked.
                size, code = size + twin.bytes, code + twin.code
            found[os.fsdecode(name)] = FunctionSize(size, code, key, place)
        return found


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
