"""Turns a capture's records into a corpus."""

import collections
import dataclasses
import os
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from compiler_opt.base.files import digest
from compiler_opt.corpus.capture.lto import link_time_command, link_time_modules
from compiler_opt.corpus.capture.records import Records, first_error
from compiler_opt.corpus.corpus import Corpus, write_description, write_module
from compiler_opt.corpus.links import (
    KEPT_DIR,
    Links,
    LinkStep,
    Piece,
    Program,
    write_links,
)
from compiler_opt.corpus.relink import Linker
from compiler_opt.llvm.driver import optimization_level, optimizes_for_size
from compiler_opt.llvm.process import ToolError
from compiler_opt.llvm.toolchain import identify

Record = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Outcome:
    modules: list[str]
    programs: list[Program]
    # The sources that are not compiled for size, by their level.
    other_levels: dict[str, list[str]]
    # LTO sources that no recorded link took in.
    unlinked_lto: list[str]


def _shortened(paths: Sequence[str]) -> list[str]:
    """Each path, relative to the folder that they all share."""
    normal = [os.path.normpath(path) for path in paths]
    shared = os.path.commonpath([os.path.dirname(path) for path in normal] or ["/"])
    return [os.path.relpath(path, shared) for path in normal]


class Assembler:
    def __init__(self, records: Records, root: Path) -> None:
        self._records, self._root = records, root
        self._compiles = sorted(
            records.all("compile"),
            key=lambda r: (r["source"], r["command"], r["bitcode"]),
        )
        sources = _shortened([record["source"] for record in self._compiles])
        for record, name in zip(self._compiles, sources, strict=True):
            record["name"] = name
        # Objects are known by their content, which survives moves and archives.
        self._made_by = {r["object"]: r for r in self._compiles if r["object"]}
        self._modules: dict[str, str] = {}  # Names, by content.
        self._names: set[str] = set()
        self._thin: set[str] = set()
        self._merged: list[str] = []
        self._linked_lto: set[str] = set()

    def assemble(self) -> Outcome:
        for record in self._compiles:
            if not record["lto"]:
                record["module"] = self._add_compile(record)
        # Of several links to one path, the last is the one that the build left.
        links = sorted({r["output"]: r for r in self._records.all("link")}.items())
        links = [(path, link) for path, link in links if self._compiles_in(link)]
        names = _shortened([path for path, _ in links])
        found = [
            self._program(n, link) for n, (_, link) in zip(names, links, strict=True)
        ]
        programs = [program for program in found if program and program.modules]
        unlinked = [
            r
            for r in self._compiles
            if r["lto"] and r["object"] not in self._linked_lto
        ]
        for record in unlinked:
            self._add_compile(record)
        profiles = {
            path: key for r in self._compiles for path, key in r["profiles"].items()
        }
        self._keep(profiles.values())

        modules = sorted(self._names)
        write_description(self._root, modules, has_thinlto=self._thin == self._names)
        write_links(self._root, Links(tuple(programs), tuple(self._merged), profiles))
        levels = collections.defaultdict(list)
        for record in self._compiles:
            if not optimizes_for_size(record["command"]):
                levels[optimization_level(record["command"])].append(record["name"])
        return Outcome(modules, programs, levels, [r["name"] for r in unlinked])

    def _add_compile(self, record: Record) -> str:
        bitcode = self._records.kept(record["bitcode"]).read_bytes()
        return self._add_module(record["name"], bitcode, record["command"])

    def _add_module(
        self,
        wanted: str,
        bitcode: bytes,
        command: Sequence[str],
        index: bytes | None = None,
    ) -> str:
        """Returns the module's name. The same module is kept only once."""
        key = digest(bitcode, *command)
        if key in self._modules:
            return self._modules[key]
        name, copies = wanted, 1
        while name in self._names:
            copies += 1
            name = f"{wanted}~{copies}"
        self._modules[key] = name
        self._names.add(name)
        write_module(self._root, name, bitcode, command, index)
        if index:
            self._thin.add(name)
        return name

    def _keep(self, keys: Iterable[str]) -> None:
        for key in keys:
            (self._root / KEPT_DIR).mkdir(exist_ok=True)
            if not (self._root / KEPT_DIR / key).exists():
                shutil.copyfile(self._records.kept(key), self._root / KEPT_DIR / key)

    def _compiles_in(self, link: Record) -> list[Record]:
        """The compiles whose objects a link took in."""
        keys = []
        for entry in link["inputs"].values():
            keys += (
                [entry]
                if isinstance(entry, str)
                else [m["file"] for m in entry if m["used"]]
            )
        return [self._made_by[key] for key in keys if key in self._made_by]

    def _piece(self, name: str, key: str, used: bool = True) -> Piece:
        record = self._made_by.get(key, {})
        if used and "module" in record and optimizes_for_size(record["command"]):
            return Piece(name, module=record["module"])
        self._keep([key])
        return Piece(name, file=key)

    def _program(self, name: str, link: Record) -> Program | None:
        files, archives = [], {}
        for path, entry in link["inputs"].items():
            if isinstance(entry, str):
                files.append(self._piece(path, entry))
            else:
                archives[path] = tuple(
                    self._piece(m["name"], m["file"], m["used"]) for m in entry
                )
        lto = [r for r in self._compiles_in(link) if r["lto"]]
        step = LinkStep(
            linker=link["linker"],
            directory=link["directory"],
            arguments=tuple(link["arguments"]),
            output=os.path.basename(link["output"]),
            files=tuple(files),
            archives=archives,
            built_bytes=link["built_bytes"],
            lto=bool(lto),
        )
        modules = [piece.module for piece in step.pieces if piece.module]
        try:
            modules += self._link_time_modules(name, step, lto) if lto else []
        except (ToolError, OSError) as error:
            self._records.skip(name, f"an LTO link that failed: {first_error(error)}")
            return None
        return Program(name, tuple(dict.fromkeys(modules)), step)

    def _link_time_modules(
        self, program: str, step: LinkStep, compiles: Sequence[Record]
    ) -> list[str]:
        for_size = [r for r in compiles if optimizes_for_size(r["command"])]
        if not for_size:
            return []
        command = link_time_command(for_size[0]["command"], step)
        own_build = Corpus(self._root, (), is_trusted=True)
        linker = Linker(own_build, identify(for_size[0]["clang"]))
        # In a mixed link, the ordinary modules stand in as the build made them.
        built = {
            r["module"]: self._records.kept(key)
            for key, r in self._made_by.items()
            if "module" in r
        }
        has_full = any(record["lto"] == "full" for record in compiles)
        names = []
        for found in link_time_modules(linker, step, built):
            if found.index or has_full:
                name = f"{program}.lto/{found.name}"
                names.append(
                    self._add_module(name, found.bitcode, command, found.index)
                )
                if not found.index:
                    self._merged.append(names[-1])
        self._linked_lto.update(record["object"] for record in compiles)
        return names
