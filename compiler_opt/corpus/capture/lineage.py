"""Traces an object of a link back to the compiles that it came from."""

import functools
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from compiler_opt.base.files import digest
from compiler_opt.binary import elf as _elf
from compiler_opt.corpus.capture.records import Records
from compiler_opt.toolchain.process import ToolError, run

Record = dict[str, Any]
_COMPILE_SECONDS = 3600


def used_keys(step: Record) -> Iterator[str]:
    """Of the files and archive members that a link took in."""
    for entry in step["inputs"].values():
        if isinstance(entry, str):
            yield entry
        else:
            yield from (member["file"] for member in entry if member["used"])


class Lineage:
    """Objects are known by their content, which survives moves and archives."""

    def __init__(self, records: Records, compiles: Sequence[Record]) -> None:
        self._records, self._compiles = records, compiles
        self._made_by = {r["object"]: r for r in compiles if r["object"]}
        self._steps, seen = dict[str, Record](), set(self._made_by)
        for step in records.all("earlier"):
            # One that restores an older object would make a circle.
            seen.update(used_keys(step))
            if step["made"] not in seen and not step.get("has_bitcode"):
                self._steps[step["made"]] = step
            seen.add(step["made"])

    def compile_of(self, key: str) -> Record | None:
        """The compile that gives this object, directly or by way of assembly."""
        if key in self._made_by or not self._staged:
            return self._made_by.get(key)
        return self._staged.get(_fingerprint(self._records.kept(key).read_bytes()))

    def step_of(self, key: str) -> Record | None:
        """The `ld -r`, objcopy or strip that makes it from a compile's object."""
        step = self._steps.get(key)
        return step if step and self.compiles_in(step) else None

    def compiles_in(self, step: Record) -> list[Record]:
        return [record for key in used_keys(step) for record in self.compiles_of(key)]

    def compiles_of(self, key: str) -> list[Record]:
        if step := self._steps.get(key):
            return self.compiles_in(step)
        return list(filter(None, [self.compile_of(key)]))

    def give_up(self, step: Record) -> None:
        del self._steps[step["made"]]

    def unfollowed(self, step: Record, candidates: Sequence[Record]) -> list[str]:
        """Those of `candidates` that its other objects name as their sources."""
        named, installed = set[str](), self._installed(step)
        for key in used_keys(step) if candidates else ():
            if earlier := self.step_of(key):
                named.update(map(_stem, self.unfollowed(earlier, candidates)))
            elif not self.compile_of(key) and key not in installed:
                named.update(map(_stem, _sources(self._records.kept(key).read_bytes())))
        return [r["name"] for r in candidates if _stem(r["source"]) in named]

    @staticmethod
    def _installed(step: Record) -> set[str]:
        """The system's libraries may well have sources of the same names."""
        system = {
            p: e
            for p, e in step["inputs"].items()
            if p.startswith(("/usr/lib", "/lib"))
        }
        return set(used_keys({"inputs": system}))

    @functools.cached_property
    def _staged(self) -> dict[str | None, Record]:
        """By the object that each would have made if it had been asked for one."""
        found: dict[str | None, Record] = {}
        for record in (r for r in self._compiles if r["is_staged"] and r["object"]):
            with tempfile.NamedTemporaryFile() as output:
                bitcode = str(self._records.kept(record["bitcode"]))
                argv = [record["clang"], *record["command"], "-x", "ir", bitcode]
                try:
                    run([*argv, "-o", output.name], _COMPILE_SECONDS)
                except ToolError:
                    continue  # It is then named among those that were not followed.
                found[_fingerprint(Path(output.name).read_bytes())] = record
        found.pop(None, None)
        return found


def _stem(source: str) -> str:
    """-save-temps gives a source another ending."""
    return os.path.splitext(os.path.basename(source))[0]


def _sources(data: bytes) -> list[str]:
    try:
        return _elf.ElfFile(data).source_files if _elf.is_elf_object(data) else []
    except _elf.DAMAGED:
        return []


def _fingerprint(data: bytes) -> str | None:
    """Of what an object loads and what it defines or needs, in any order."""
    if not _elf.is_elf_object(data):
        return None
    try:
        elf = _elf.ElfFile(data)
        loaded = (s for s in elf.sections if s.flags & _elf.SHF_ALLOC and s.size)
        parts = [
            elf.section_name(s)
            + (b"%d" % s.size if s.type == _elf.SHT_NOBITS else elf.contents(s))
            for s in loaded
        ]
        parts += [
            elf.symbol_name(s) + bytes([s.info]) for s in elf.symbols if not s.is_local
        ]
    except _elf.DAMAGED:
        return None
    return digest(*sorted(parts))
