"""The map of memory of a captured link's program, by that link's own scripts."""

import dataclasses
from typing import NamedTuple

from compiler_opt.binary.elf import parsed
from compiler_opt.binary.layout import Layout, layout_of
from compiler_opt.binary.memory_map import MemoryMap
from compiler_opt.binary.regions import Region
from compiler_opt.binary.script_expressions import ScriptError
from compiler_opt.binary.sizes import Size
from compiler_opt.binary.wasm import WasmFile, is_wasm
from compiler_opt.build.kept_symbols import scripts_of
from compiler_opt.corpus.relink import Link
from compiler_opt.toolchain.process import ToolError


class MemoryUse(NamedTuple):
    ram: int = 0
    regions: tuple[Region, ...] = ()
    # What llvm-size counts, although it only fills the rest of a region.
    filler: Size = Size()


def memory_map_of(link: Link, program: bytes, caveats: list[str]) -> MemoryMap:
    elf = parsed(program)
    try:
        layout = layout_of(scripts_of(link), elf)
    except ScriptError as error:
        caveats.append(f"The regions of {link.name} cannot be read, since {error}.")
        layout = Layout()
    return MemoryMap(elf, layout)


def memory_use(link: Link, program: bytes, has_overflowed: bool = False) -> MemoryUse:
    if is_wasm(program):
        return MemoryUse(WasmFile(program).memory_bytes)
    problems: list[str] = []
    memory = memory_map_of(link, program, problems)
    regions = memory.regions
    if has_overflowed and all(region.fits for region in regions):
        if problems:
            raise ToolError(problems[0])
        # The linker has the last word. A gap may be no room after all.
        regions = tuple(
            dataclasses.replace(r, used=r.size + 1)
            if r.name in link.step.full_regions
            else r
            for r in regions
        )
    return MemoryUse(memory.ram, regions, memory.filler)
