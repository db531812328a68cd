"""What a linked program offers to others, and what it needs from them."""

import os
from typing import NamedTuple

from compiler_opt.binary.elf import ElfFile
from compiler_opt.binary.wasm import WasmFile, is_wasm


class Interface(NamedTuple):
    exports: frozenset[str]
    imports: frozenset[str]


def interface_of(program: bytes, is_library: bool) -> Interface:
    if is_wasm(program):
        file = WasmFile(program)
        return Interface(frozenset(file.exports), frozenset(file.imports))
    exports, imports = set(), set()
    for name, symbol in ElfFile(program).dynamic_symbols:
        # An executable lists its copy of an inline function only so that a library
        # can use that one in place of its own.
        is_spare = not is_library and symbol.is_weak and name.startswith(b"_Z")
        if not symbol.section:
            imports.add(os.fsdecode(name))
        elif not is_spare:
            exports.add(os.fsdecode(name))
    return Interface(frozenset(exports), frozenset(imports))
