"""Finds the template instances that one module calls and only others define.

C++ does not promise that an implicit instance exists, but some programs count on it.
A policy that inlines the only copy away breaks their link.
"""

import os
from collections.abc import Iterable

from compiler_opt.llvm.elf import ElfFile, is_elf
from compiler_opt.llvm.sizes import ObjectSize


def shared_functions(sizes: Iterable[ObjectSize]) -> set[str]:
    return {n for size in sizes for n, f in size.functions.items() if f.shared_key}


def undefined_symbols(objects: Iterable[bytes]) -> set[str]:
    return {
        os.fsdecode(elf.symbol_name(symbol))
        for elf in map(ElfFile, filter(is_elf, objects))
        for symbol in elf.symbols
        if not symbol.section
    }
