"""What a link's scripts place with KEEP, and so must stay in the program."""

import fnmatch
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from compiler_opt.binary.elf import ElfFile, is_elf_object
from compiler_opt.binary.image import lasting_name
from compiler_opt.corpus.capture.archive import archive_members, is_archive
from compiler_opt.corpus.linker_script import KeepPattern, keep_patterns, script_in
from compiler_opt.corpus.relink import Link


def scripts_of(link: Link) -> list[str]:
    files = (link.inputs[p] for p in link.step.files if not (p.module or p.made_by))
    return list(filter(None, map(script_in, files)))


def kept_symbols(link: Link, objects: Iterable[tuple[str, Path]]) -> frozenset[str]:
    """Those that these objects or archives define, each given with its name."""
    patterns = [each for script in scripts_of(link) for each in keep_patterns(script)]
    found = set[str]()
    for name, path in objects if patterns else ():
        data = path.read_bytes()
        members = archive_members(data, path) if is_archive(data) else [(name, data)]
        for member, content in members:
            if is_elf_object(content):
                found.update(_matches(ElfFile(content), member, patterns))
    return frozenset(found)


def _matches(elf: ElfFile, file: str, patterns: Sequence[KeepPattern]) -> Iterator[str]:
    wanted = [
        section
        for pattern in patterns
        if fnmatch.fnmatchcase(file, f"*{pattern.file.rpartition(':')[2]}")
        for section in pattern.sections
    ]
    names = (os.fsdecode(elf.section_name(section)) for section in elf.sections)
    kept = {
        index
        for index, name in enumerate(names)
        if index and any(fnmatch.fnmatchcase(name, each) for each in wanted)
    }
    for symbol in elf.symbols if kept else ():
        if symbol.section in kept and symbol.size:
            yield lasting_name(os.fsdecode(elf.symbol_name(symbol)))
