"""Finds what flags would change in a real rebuild, and cannot change in a relink."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path

from compiler_opt.binary import elf as _elf
from compiler_opt.binary.bitcode import is_bitcode
from compiler_opt.binary.memory_map import is_hosted
from compiler_opt.corpus.capture.lineage import Lineage, Record
from compiler_opt.corpus.capture.records import Records
from compiler_opt.toolchain.clang import Clang

_SOURCE = re.compile(r".*\.(c|C|cc|cp|cpp|cxx|c\+\+|m|mm)")
# Less code than this may well be the same by chance.
_LEAST_CODE_BYTES = 16


def unbuilt_objects(
    link: Record, lineage: Lineage, records: Records, clang: Clang
) -> Iterator[str]:
    """Those in the build's folders that this clang made, but not during the capture."""
    homes = [Path(link["directory"]), Path.cwd()]
    version = os.fsencode(clang.identity.partition(",")[0])
    for path, entry in link["inputs"].items():
        if not any(home != Path("/") and home in Path(path).parents for home in homes):
            continue
        name = os.path.basename(path)
        keys = (
            {name: entry}
            if isinstance(entry, str)
            else {
                f"{name}({member['name']})": member["file"]
                for member in entry
                if member["used"]
            }
        )
        for title, key in keys.items():
            if earlier := lineage.step_of(key):
                yield from unbuilt_objects(earlier, lineage, records, clang)
            elif not lineage.compile_of(key):
                data = records.kept(key).read_bytes()
                if is_bitcode(data) or (version in data and _is_of_source(data)):
                    yield title


def _is_of_source(data: bytes) -> bool:
    return _elf.is_elf_object(data) and any(
        map(_SOURCE.fullmatch, _elf.ElfFile(data).source_files)
    )


class Embedding:
    """Which programs hold the code of another, as an application its boot loader."""

    def __init__(self, links: Mapping[str, Record], records: Records) -> None:
        self._files = {
            n: records.kept(r["made"]) for n, r in links.items() if r["made"]
        }
        self._code, self._hosted = dict[str, bytes](), set[str]()
        for name, file in self._files.items() if len(links) > 1 else ():
            if _elf.is_elf(data := file.read_bytes()):
                elf = _elf.ElfFile(data)
                code = (s for s in elf.sections if s.flags & _elf.SHF_EXECINSTR)
                self._code[name] = max(map(elf.contents, code), key=len, default=b"")
                self._hosted |= {name} if is_hosted(elf) else set()

    def programs_in(self, holder: str) -> Iterator[str]:
        data = self._files[holder].read_bytes() if holder in self._code else b""
        # One for an operating system is embedded whole, so most need no search.
        has_file = data.find(b"\x7fELF", 1) > 0
        for name, code in self._code.items():
            if (
                (has_file or name not in self._hosted)
                and len(code) >= _LEAST_CODE_BYTES
                and code != self._code.get(holder)
                and code in data
            ):
                yield name
