"""Sizes the copies of functions that a trial of steps has compiled."""

import itertools
from typing import NamedTuple

from compiler_opt.llvm import elf as _elf
from compiler_opt.llvm.process import ToolError
from compiler_opt.llvm.sizes import measure_elf
from compiler_opt.plugin.outline import TRIAL_PREFIX

# The most that a function's steps may add to its frame.
FRAME_BYTES = 32


class TrialSize(NamedTuple):
    # With its unwind entry, its tables, and the constants that it loads.
    bytes: int
    code: int
    frame: int


def trial_sizes(data: bytes, count: int) -> list[TrialSize]:
    functions, elf = measure_elf(data, functions=True).functions, _elf.parsed(data)
    groups, sizes = dict(elf.comdat_groups()), []
    for name in (f"{TRIAL_PREFIX}{number}" for number in range(count)):
        if name not in functions:
            raise ToolError("a trial's object lacks one of its functions")
        constants, frame = set[_elf.Symbol](), 0
        for index in groups[name.encode()]:
            section = elf.sections[index]
            if section.flags & _elf.SHF_EXECINSTR:
                constants.update(elf.relocations(index).values())
            elif elf.section_name(section) == b".stack_sizes":
                frame = _leb128(elf.contents(section)[8 if elf.is_wide else 4 :])
        pooled = sum(_pooled_bytes(elf, symbol) for symbol in constants)
        sizes.append(
            TrialSize(functions[name].bytes + pooled, functions[name].code, frame)
        )
    return sizes


def _pooled_bytes(elf: _elf.ElfFile, symbol: _elf.Symbol) -> int:
    section = elf.sections[symbol.section if symbol.section < len(elf.sections) else 0]
    is_pool = section.flags & (_elf.SHF_MERGE | _elf.SHF_STRINGS) == _elf.SHF_MERGE
    return section.entry_size if is_pool else 0


def _leb128(data: bytes) -> int:
    length = sum(1 for _ in itertools.takewhile(lambda byte: byte > 127, data)) + 1
    return sum((byte & 127) << 7 * place for place, byte in enumerate(data[:length]))
