"""Measures programs that are already linked, by any compiler."""

import dataclasses
import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from compiler_opt.base.errors import UserError, counted
from compiler_opt.base.files import read_limited
from compiler_opt.binary import elf as _elf
from compiler_opt.binary.debug_info import DebugInfo
from compiler_opt.binary.layout import Layout, layout_of, read_scripts
from compiler_opt.binary.linker_map import LinkerMap, is_linker_map
from compiler_opt.binary.memory_map import MemoryMap, is_hosted
from compiler_opt.binary.script_expressions import ScriptError
from compiler_opt.binary.sizes import Size, measure_bytes
from compiler_opt.binary.sources import with_short_sources
from compiler_opt.binary.wasm import WasmFile, is_wasm
from compiler_opt.build.comparison import Comparison
from compiler_opt.report.footprint import Footprint, Footprints
from compiler_opt.report.measurement import Measurement, ProgramSizes
from compiler_opt.report.stacks import StackOptions, deepest_chains
from compiler_opt.toolchain.demangle import demangled, short_names

_LIMIT_MB = 2048


@dataclasses.dataclass(frozen=True)
class Binary:
    name: str
    path: Path
    content: bytes
    script: Path | None = None
    linker_map: Path | None = None


def open_binaries(
    paths: Sequence[Path], scripts: Sequence[Path], maps: Sequence[Path]
) -> list[Binary]:
    """One script or map is for all of them. Otherwise each has its own, in order."""
    for flag, given in (("--linker_script", scripts), ("--linker_map", maps)):
        if len(given) not in (0, 1, len(paths)):
            raise UserError(
                f"There are {counted(len(given), flag)} flags for "
                f"{counted(len(paths), 'image')}. Give one, or one for each in order."
            )
    is_distinct = len({path.name for path in paths}) == len(set(paths))
    return [
        Binary(
            path.name if is_distinct else str(path),
            path,
            read_program(path),
            *(each[number % len(each)] if each else None for each in (scripts, maps)),
        )
        for number, path in enumerate(paths)
        if path not in paths[:number]
    ]


def is_program(path: Path) -> bool:
    head = read_limited(path, _LIMIT_MB)[:8]
    return _elf.is_elf(head) or is_wasm(head)


def read_program(path: Path) -> bytes:
    content = read_limited(path, _LIMIT_MB)
    if not (_elf.is_elf(content) or is_wasm(content)):
        raise UserError(
            f"{path} is not an ELF or WebAssembly file. Give the linker's own output, "
            "and not a .hex or .bin that was made from it."
        )
    try:
        is_object = _elf.is_elf_object(content)
        if is_wasm(content):
            is_object = WasmFile(content).is_object
        else:
            _elf.ElfFile(content).check()
    except _elf.DAMAGED as error:
        raise _damaged(path, error) from None
    if is_object:
        raise UserError(f"{path} is an object file. Give the program that is linked.")
    return content


def _damaged(path: Path, error: Exception) -> UserError:
    return UserError(
        f"{path} is cut short, is damaged, or has lost its section headers ({error}). "
        "Give the linker's own output."
    )


def measure_binaries(
    binaries: Sequence[Binary], stack: StackOptions, other_symbols: Iterable[str] = ()
) -> Measurement:
    caveats, programs = list[str](), list[ProgramSizes]()
    for binary in binaries:
        try:
            footprint, size = _measured(binary, stack, caveats)
        except _elf.DAMAGED as error:
            raise _damaged(binary.path, error) from None
        same, prints = Comparison.of(size, size), Footprints(footprint, footprint)
        programs.append(ProgramSizes(binary.name, same, same, same, footprints=prints))
    sides = [program.footprints.after for program in programs if program.footprints]
    named = {item.name for side in sides for item in side.symbols}
    symbols = sorted(named.union(other_symbols) - {""})
    return Measurement(
        compiler="; ".join(sorted({c for each in binaries for c in _compilers(each)})),
        policy="",
        programs=programs,
        modules={},
        functions={},
        caveats=list(dict.fromkeys(caveats)),
        names=dict(zip(symbols, demangled(symbols), strict=True)),
        short_names=dict(zip(symbols, short_names(symbols), strict=True)),
        is_relinked=False,
    )


def _measured(
    binary: Binary, stack: StackOptions, caveats: list[str]
) -> tuple[Footprint, Size]:
    size = measure_bytes(binary.content).whole
    if is_wasm(binary.content):
        return Footprint.of_wasm(binary.content), size
    elf = _elf.ElfFile(binary.content)
    layout, linker_map = _layout(binary, elf)
    memory = MemoryMap(elf, layout)
    names = {region.name for region in layout.regions}
    if names and names.isdisjoint(span.region for span in memory.spans):
        raise UserError(
            f"No section of {binary.path} is in a region of "
            f"{binary.script or binary.linker_map}. Give the one of its own link."
        )
    if not names and not is_hosted(elf):
        caveats.append(
            f"Flash and RAM are told apart by their addresses in {binary.name}. For "
            "its regions and their limits, give a --linker_script that has MEMORY, or "
            "GNU ld's --linker_map."
        )
    if not any(symbol.size for symbol in elf.symbols):
        caveats.append(f"{binary.name} is stripped, so only its sections have names.")
    footprint = Footprint.of(memory, _file_finder(binary, elf, linker_map, caveats))
    use = stack.use_of(binary.content, caveats)
    return dataclasses.replace(
        footprint,
        symbols=tuple(with_short_sources(footprint.symbols)),
        stack=deepest_chains(use, use.entry_points()) if use else {},
    ), size.less(memory.filler)


def _layout(binary: Binary, elf: _elf.ElfFile) -> tuple[Layout, LinkerMap | None]:
    """Either flag takes either kind of file."""
    layout, linker_map = Layout(), None
    for path in filter(None, (binary.linker_map, binary.script)):
        texts = read_scripts(path)
        if is_linker_map(first := next(texts)):
            linker_map = LinkerMap(first)
            layout = layout if layout.regions else Layout(linker_map.regions)
        elif path == binary.linker_map:
            raise UserError(
                f"{path} is not a map of GNU ld's or lld's. Link with -Wl,-Map=FILE."
            )
        else:
            try:
                layout = layout_of([first, *texts], elf)
            except ScriptError as error:
                raise UserError(
                    f"The regions of {path} cannot be read, since {error}. If your "
                    "build preprocesses it, give the result. Or give GNU ld's "
                    "--linker_map."
                ) from None
            if not layout.regions and layout.stretched is None:
                raise UserError(
                    f"{path} has neither MEMORY nor SECTIONS. Is it a script?"
                )
    return layout, linker_map


def _file_finder(
    binary: Binary, elf: _elf.ElfFile, linker_map: LinkerMap | None, caveats: list[str]
) -> Callable[[int], str]:
    finders = [linker_map.file_at] if linker_map else []
    if elf.section_named(b".debug_info"):
        try:
            finders.insert(0, DebugInfo(elf).file_at)
        except (*_elf.DAMAGED, KeyError) as error:
            caveats.append(
                f"The debug information of {binary.name} is not read: {error}."
            )
    elif not finders and elf.symbols:
        caveats.append(
            f"{binary.name} names the files of only its static symbols. Build with -g, "
            "which adds nothing to flash, or give --linker_map."
        )
    return lambda address: next(filter(None, (find(address) for find in finders)), "")


def _compilers(binary: Binary) -> list[str]:
    if is_wasm(binary.content):
        return []
    elf = _elf.ElfFile(binary.content)
    section = elf.section_named(b".comment")
    notes = os.fsdecode(elf.contents(section)).split("\0") if section else []
    return [note for note in notes if note and not note.startswith("Linker")]
