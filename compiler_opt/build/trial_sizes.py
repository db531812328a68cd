"""Sizes the copies of functions that a trial of steps has compiled."""

from typing import NamedTuple

from compiler_opt.binary import elf as _elf
from compiler_opt.binary.cursor import Cursor
from compiler_opt.binary.sizes import measure_bytes
from compiler_opt.binary.wasm import WasmFile, frame_bytes, is_wasm
from compiler_opt.plugin.listing import TRIAL_PREFIX
from compiler_opt.toolchain.process import ToolError

# The most that a function's steps may add to its frame.
FRAME_BYTES = 32


class TrialSize(NamedTuple):
    # With its unwind entry, its tables, and the constants that it loads.
    bytes: int
    code: int
    frame: int


def trial_sizes(data: bytes, count: int) -> list[TrialSize]:
    functions = measure_bytes(data, functions=True).functions
    names = [f"{TRIAL_PREFIX}{number}" for number in range(count)]
    if not functions.keys() >= set(names):
        raise ToolError("a trial's object lacks one of its functions")
    if is_wasm(data):
        bodies = {function.name: function for function in WasmFile(data).functions}
        return [
            TrialSize(body.size, body.size, frame_bytes(body))
            for body in map(bodies.__getitem__, names)
        ]
    elf = _elf.parsed(data)
    groups, sizes = dict(elf.comdat_groups()), []
    for name in names:
        constants, frame = set[_elf.Symbol](), 0
        for index in groups[name.encode()]:
            section = elf.sections[index]
            if section.flags & _elf.SHF_EXECINSTR:
                constants.update(elf.relocations(index).values())
            elif elf.section_name(section) == b".stack_sizes":
                frame = Cursor(
                    elf.contents(section)[8 if elf.is_wide else 4 :]
                ).number()
        pooled = sum(_pooled_bytes(elf, symbol) for symbol in constants)
        sizes.append(
            TrialSize(functions[name].bytes + pooled, functions[name].code, frame)
        )
    return sizes


def _pooled_bytes(elf: _elf.ElfFile, symbol: _elf.Symbol) -> int:
    section = elf.sections[symbol.section if symbol.section < len(elf.sections) else 0]
    is_pool = section.flags & (_elf.SHF_MERGE | _elf.SHF_STRINGS) == _elf.SHF_MERGE
    return section.entry_size if is_pool else 0
