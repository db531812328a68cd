"""A corpus in LLVM's format: its modules, and how to write one."""

import dataclasses
import itertools
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from compiler_opt.base.files import digest, write_atomically
from compiler_opt.corpus.command_line import Command, format_cmd, without_lto
from compiler_opt.corpus.flag_edits import FlagEdits
from compiler_opt.corpus.links import Program
from compiler_opt.toolchain.driver import optimization_level, target_of

DESCRIPTION = "corpus_description.json"
NO_PROGRAM = "(no link recorded)"
# Beyond this, reading all the bitcode would hold up the start by minutes.
LARGE_CORPUS = 2000


@dataclasses.dataclass(frozen=True, slots=True)
class Module:
    """Bitcode and the command line that compiles it."""

    name: str
    bitcode: Path
    command: Command
    bitcode_bytes: int
    # Of the bitcode, the index and the command: all that decides the object. In a
    # large corpus, the size and the first bytes stand for each file.
    digest: str
    llvm_major: int | None = None
    thinlto_index: Path | None = None
    # A whole full-LTO program. lld compiles it, since clang lacks that pipeline.
    is_merged: bool = False
    # The programs that link it. Shared code is counted once in each.
    programs: tuple[str, ...] = (NO_PROGRAM,)
    # The corpus's copies of the profiles that `command` names.
    profiles: tuple[Path, ...] = ()
    # Its output is bitcode, for an LTO link.
    is_lto_source: bool = False
    # The build itself runs this ThinLTO back end, and links its object.
    is_distributed: bool = False
    # It is compiled at -O0 to -O3, and only some flags of a recipe reach it.
    is_for_speed: bool = False
    # How many compiles it counts as.
    cost: ClassVar[int] = 1

    @property
    def is_link_time(self) -> bool:
        return self.is_merged or bool(self.thinlto_index)

    @property
    def target(self) -> str | None:
        """The triple, if its command names one."""
        return target_of(self.command)

    @property
    def files(self) -> list[Path]:
        """All that a compile reads."""
        return [self.bitcode, *filter(None, [self.thinlto_index]), *self.profiles]

    def for_lto(self, is_fat: bool = False) -> "Module":
        """The same, compiled as -flto=full would. A fat object has machine code too."""
        if self.is_lto_source or self.is_link_time:
            return self
        command = tuple(
            "-emit-llvm-bc" if a == "-emit-obj" else a for a in self.command
        )
        command = (*self.command, "-ffat-lto-objects") if is_fat else command
        return dataclasses.replace(
            self,
            command=(*command, "-flto=full", "-flto-unit"),
            digest=digest(self.digest, "for LTO"),
            is_lto_source=True,
        )

    def without_lto(self) -> "Module":
        """The same, compiled as -fno-lto would."""
        if not self.is_lto_source:
            return self
        return dataclasses.replace(
            self,
            command=without_lto(self.command),
            digest=digest(self.digest, "without LTO"),
            is_lto_source=False,
        )

    def relocated(self, moved: Mapping[Path, Path]) -> "Module":
        """The same module, with its `files` somewhere else."""
        command = self.command
        for path in self.profiles:
            command = tuple(arg.replace(str(path), str(moved[path])) for arg in command)
        return dataclasses.replace(
            self,
            command=command,
            bitcode=moved[self.bitcode],
            thinlto_index=self.thinlto_index and moved[self.thinlto_index],
            profiles=tuple(moved[path] for path in self.profiles),
        )

    def lld_arguments(self, output: Path, extra: Sequence[str] = ()) -> list[str]:
        """What follows `ld.lld` to compile this link-time module to `output`."""
        level = (
            optimization_level(self.command).replace("-Os", "-O2").replace("-Oz", "-O2")
        )
        args = ["-r", f"--lto{level}", *extra]
        if self.thinlto_index:
            args.append(f"--lto-newpm-passes=thinlto<{level[1:]}>")
        for flag, value in itertools.pairwise(self.command):
            if flag == "-mllvm":
                args += [flag, value]
        return [*args, str(self.bitcode), "-o", str(output)]

    def clang_arguments(self, output: Path, extra: Sequence[str] = ()) -> list[str]:
        """What follows `clang` to compile this module to `output`."""
        args = [*self.command, *extra]
        if self.thinlto_index:
            args += [f"-fthinlto-index={self.thinlto_index}"]
            args += ["-mllvm", "-thinlto-assume-merged"]
        return [*args, "-x", "ir", str(self.bitcode), "-o", str(output)]


@dataclasses.dataclass(frozen=True)
class Corpus:
    root: Path
    modules: tuple[Module, ...]
    programs: tuple[Program, ...] = ()
    # Whether its links may load plugins and write files.
    is_trusted: bool = False
    # What only links need: LTO's sources, and the modules that are built for speed.
    link_inputs: tuple[Module, ...] = ()
    # They are in its modules' commands already, and not yet in its links.
    edits: FlagEdits = dataclasses.field(default_factory=FlagEdits)
    # The links that its capture missed, and the modules whose files are damaged.
    unrecorded: tuple[str, ...] = ()
    damaged: tuple[str, ...] = ()
    # Its links hold objects that were built for speed, whose modules they do not name.
    has_fixed_code: bool = False
    # Begins each of its names.
    prefix: str = ""

    @property
    def all_programs(self) -> list[Program]:
        """With a stand-in for the modules that are in none."""
        name = self.prefix + NO_PROGRAM
        loose = tuple(m.name for m in self.modules if m.programs == (name,))
        return [*self.programs, *([Program(name, loose)] if loose else [])]

    @property
    def counted_programs(self) -> list[Program]:
        """Where links were recorded, a module that none took in is not shipped."""
        has_links = any(program.link for program in self.programs)
        return list(self.programs) if has_links else self.all_programs


def write_description(
    root: Path, names: Sequence[str], has_thinlto: bool = False
) -> None:
    description = {"has_thinlto": has_thinlto, "modules": list(names)}
    write_atomically(root / DESCRIPTION, json.dumps(description, indent=2) + "\n")


def write_module(
    root: Path,
    name: str,
    bitcode: bytes,
    command: Sequence[str],
    index: bytes | None = None,
) -> None:
    (root / name).parent.mkdir(parents=True, exist_ok=True)
    (root / f"{name}.bc").write_bytes(bitcode)
    (root / f"{name}.cmd").write_bytes(format_cmd(command))
    if index:
        (root / f"{name}.thinlto.bc").write_bytes(index)
