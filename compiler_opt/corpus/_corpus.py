"""Loads and checks a corpus in LLVM's format."""

import collections
import dataclasses
import hashlib
import itertools
import json
import sys
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from compiler_opt._console import warn
from compiler_opt._errors import UserError, some_of
from compiler_opt._files import digest, read_json, write_atomically
from compiler_opt.corpus._command_line import (
    PROFILE_FLAGS,
    Command,
    for_replay,
    format_cmd,
    parse_cmd,
)
from compiler_opt.corpus._flag_edits import FlagEdits
from compiler_opt.corpus._links import KEPT_DIR, Links, Program, read_links
from compiler_opt.llvm._bitcode import is_bitcode, producer_major
from compiler_opt.llvm._driver import optimization_level, optimizes_for_size

DESCRIPTION = "corpus_description.json"
NO_PROGRAM = "(no link recorded)"
_REMAKE = "Make the corpus again, with `compiler-opt capture`."


@dataclasses.dataclass(frozen=True)
class Module:
    """Bitcode and the command line that compiles it."""

    name: str
    bitcode: Path
    command: Command
    bitcode_bytes: int
    # Of the bitcode, the index and the command: all that decides the object.
    digest: str
    llvm_major: int | None = None
    thinlto_index: Path | None = None
    # A whole full-LTO program. lld compiles it, since clang lacks that pipeline.
    is_merged: bool = False
    # The programs that link it. Shared code is counted once in each.
    programs: tuple[str, ...] = (NO_PROGRAM,)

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

    @property
    def all_programs(self) -> list[Program]:
        """With a stand-in for the modules that are in none."""
        loose = tuple(m.name for m in self.modules if m.programs == (NO_PROGRAM,))
        return [*self.programs, *([Program(NO_PROGRAM, loose)] if loose else [])]

    @property
    def counted_programs(self) -> list[Program]:
        """Where links were recorded, a module that none took in is not shipped."""
        has_links = any(program.link for program in self.programs)
        return list(self.programs) if has_links else self.all_programs


class _UnusableModule(Exception):
    """The argument ends the sentence 'N modules ...' and gives the fix."""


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


def load_corpus(root: Path, edits: FlagEdits | None = None) -> Corpus:
    """Reads a corpus. Unusable modules are reported and left out."""
    root = root.expanduser().absolute()
    edits = edits or FlagEdits()
    names, override, has_thinlto = _read_description(root)
    links = read_links(root)
    programs: dict[str, tuple[str, ...]] = collections.defaultdict(tuple)
    for program in links.programs:
        for name in program.modules:
            programs[name] += (program.name,)
    modules, unusable = [], collections.defaultdict(list)
    for name in names:
        try:
            module = _load_module(root, name, override, has_thinlto, edits, links)
        except _UnusableModule as problem:
            unusable[str(problem)].append(name)
            continue
        if name in programs:
            module = dataclasses.replace(module, programs=programs[name])
        modules.append(module)
    problems = [
        f"{len(bad)} of {len(names)} modules ({some_of(bad)}) {problem}"
        for problem, bad in unusable.items()
    ]
    if not modules:
        raise UserError("\n".join([f"No module in {root} can be used.", *problems]))
    for line in problems:
        warn(f"skipped: {line}")
    for flag in edits.replace:
        if not any(a.partition("=")[0] == flag for m in modules for a in m.command):
            warn(f"flags_to_replace: no command line in the corpus has {flag}.")
    return Corpus(root, tuple(modules), links.programs)


def _read_description(root: Path) -> tuple[list[str], Command | None, bool]:
    path = root / DESCRIPTION
    if not path.exists():
        raise UserError(
            f"{path} does not exist. --data_path must name the folder that holds "
            f"{DESCRIPTION}; `compiler-opt capture` makes one."
        )
    description = read_json(path, _REMAKE)
    names = description.get("modules") if isinstance(description, dict) else None
    if not _is_string_list(names):
        raise UserError(f"{path} needs 'modules', a list of paths. {_REMAKE}")
    if not names:
        raise UserError(
            f"{path} lists no modules. Were the objects built with "
            f"'-Xclang -fembed-bitcode=all'? {_REMAKE}"
        )
    for name in names:
        if name.startswith("/") or ".." in PurePosixPath(name).parts or "\0" in name:
            raise UserError(
                f"{path} lists {name!r}, which is outside the corpus. Module paths "
                "must be relative to its folder, with no '..'."
            )
    override = description.get("global_command_override")
    if override is not None and (
        not _is_string_list(override) or "<UNSPECIFIED>" in override
    ):
        raise UserError(
            f"'global_command_override' in {path} is not filled in: it is "
            f"{json.dumps(override)}. Set it to a list of the clang flags that "
            'compile these modules, such as ["-c", "-Oz"].'
        )
    has_thinlto = description.get("has_thinlto", False)
    if not isinstance(has_thinlto, bool):
        raise UserError(f"'has_thinlto' in {path} must be true or false.")
    return list(dict.fromkeys(names)), tuple(override or ()) or None, has_thinlto


def _is_string_list(value: object) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


def _read_part(root: Path, name: str, suffix: str) -> bytes:
    path = root / (name + suffix)
    if not path.is_file():
        raise _UnusableModule(f"have no {suffix} file. {_REMAKE}")
    return path.read_bytes()


def _load_module(
    root: Path,
    name: str,
    override: Command | None,
    has_thinlto: bool,
    edits: FlagEdits,
    links: Links,
) -> Module:
    bitcode = _read_part(root, name, ".bc")
    if not is_bitcode(bitcode):
        raise _UnusableModule(f"have a .bc file that is not LLVM bitcode. {_REMAKE}")
    recorded = override or parse_cmd(_read_part(root, name, ".cmd"))
    if not recorded:
        raise _UnusableModule(
            "have an empty .cmd file. Build with '-Xclang -fembed-bitcode=all' and "
            f"extract again, or set 'global_command_override' in {DESCRIPTION}."
        )
    command = tuple(map(sys.intern, for_replay(edits.apply(recorded))))
    level = optimization_level(command)
    # A build that mixes ThinLTO with other code has an index for only some modules.
    has_thinlto = has_thinlto or (root / f"{name}.thinlto.bc").exists()
    is_merged = name in links.merged_modules
    # A linker optimises at -O2, with -Oz recorded on each function.
    if level == "-O0" or not (has_thinlto or is_merged or optimizes_for_size(command)):
        raise _UnusableModule(
            f"are compiled at {level}, where a size policy makes no inlining "
            "decisions. Build them at -Oz or -Os."
        )
    index = _read_part(root, name, ".thinlto.bc") if has_thinlto else b""
    return Module(
        name=name,
        bitcode=root / f"{name}.bc",
        command=tuple(_with_kept_profile(arg, root, links) for arg in command),
        bitcode_bytes=len(bitcode),
        digest=digest(
            hashlib.sha256(bitcode).digest(), index, *command, *links.profiles.values()
        ),
        llvm_major=producer_major(bitcode),
        thinlto_index=root / f"{name}.thinlto.bc" if has_thinlto else None,
        is_merged=is_merged,
    )


def _with_kept_profile(arg: str, root: Path, links: Links) -> str:
    flag, _, path = arg.partition("=")
    if flag in PROFILE_FLAGS and path in links.profiles:
        return f"{flag}={root / KEPT_DIR / links.profiles[path]}"
    return arg
