"""Loads and checks a corpus in LLVM's format."""

import collections
import contextlib
import dataclasses
import functools
import json
import os
import stat
import sys
from pathlib import Path

from compiler_opt.base.console import warn
from compiler_opt.base.documents import Text, read_json, typed
from compiler_opt.base.errors import UserError, some_of
from compiler_opt.base.files import check_size, digest, read_limited
from compiler_opt.binary.bitcode import is_bitcode, producer_major
from compiler_opt.corpus.command_line import (
    PROFILE_FLAGS,
    Command,
    for_replay,
    parse_cmd,
    without_front_end,
)
from compiler_opt.corpus.corpus import (
    DESCRIPTION,
    LARGE_CORPUS,
    NO_PROGRAM,
    Corpus,
    Module,
)
from compiler_opt.corpus.flag_edits import FlagEdits
from compiler_opt.corpus.links import KEPT_DIR, Links, read_links
from compiler_opt.corpus.trust import OPT_IN, unsafe_compile_flag
from compiler_opt.toolchain.driver import optimization_level, optimizes_for_size

_MOST_MODULES, _BITCODE_MB, _COMMAND_MB = 2_000_000, 2048, 4
_HEAD_BYTES = 256
_REMAKE = "Make the corpus again, with `compiler-opt capture`."
_GIVE_COMMAND = (
    f"If bitcode has no command line, put the flags that compile it in {DESCRIPTION}, "
    'as in "global_command_override": ["-c", "-Oz"]. For Rust or an LTO link, capture '
    "the build instead."
)


class _UnusableModule(Exception):
    """The argument ends the sentence 'N modules ...' and gives the fix."""


class _NotForSize(_UnusableModule):
    """No policy changes such a module, so nothing is lost without it."""


@dataclasses.dataclass(frozen=True)
class _Description:
    modules: list[Text]
    has_thinlto: bool = False
    global_command_override: list[Text] | None = None


def load_corpus(
    root: Path, edits: FlagEdits | None = None, is_trusted: bool = False
) -> Corpus:
    """Reads a corpus. Unusable modules are reported and left out."""
    root = root.expanduser().absolute()
    edits = edits or FlagEdits()
    description, links = _read_description(root), read_links(root)
    names = [*description.modules, *links.lto_sources]
    _check_names(names, root)
    names = list(dict.fromkeys(map(os.path.normpath, names)))
    _check_edits_reach(links, edits)
    programs: dict[str, tuple[str, ...]] = collections.defaultdict(tuple)
    for program in links.programs:
        pieces = program.link.pieces if program.link else ()
        for name in {*program.modules, *(piece.module for piece in pieces)}:
            programs[name] += (program.name,)
    reader = _Reader(root, description, edits, links, is_trusted)
    found, unusable, damaged = [], collections.defaultdict(list), []
    for name in names:
        try:
            found.append(reader.module(name, programs.get(name, (NO_PROGRAM,))))
        except _UnusableModule as problem:
            unusable[str(problem)].append(name)
            damaged += [] if isinstance(problem, _NotForSize) else [name]
    problems = [
        f"{len(bad)} of {len(names)} modules ({some_of(bad)}) {problem}"
        for problem, bad in unusable.items()
    ]
    modules = tuple(m for m in found if not (m.is_lto_source or m.is_for_speed))
    # A build that is all for speed can still be compiled for size.
    modules = modules or tuple(m for m in found if not m.is_lto_source)
    if not modules:
        raise UserError("\n".join([f"No module in {root} can be used.", *problems]))
    for line in problems:
        warn(f"skipped: {line}")
    linked = [p.link.arguments for p in links.programs if p.link]
    for flag in edits.replace:
        commands = [*(module.command for module in found), *linked]
        wanted = flag.removeprefix("-Wl,")
        if not any(a.partition("=")[0] == wanted for each in commands for a in each):
            warn(f"flags_to_replace: no command line in the corpus has {flag}.")
    listed = {module.name for module in modules}
    sources = tuple(module for module in found if module.name not in listed)
    is_partial = len(names) > len(found) + len(damaged)
    has_fixed_code = is_partial and not links.has_every_source
    return Corpus(
        root,
        modules,
        links.programs,
        is_trusted,
        sources,
        edits,
        links.unrecorded,
        tuple(damaged),
        has_fixed_code,
    )


def _check_edits_reach(links: Links, edits: FlagEdits) -> None:
    has_lto = any(program.link and program.link.lto for program in links.programs)
    if has_lto and not links.has_every_source and (flags := edits.beyond_the_link()):
        raise UserError(
            f"flags_to_add and the other edits cannot apply {some_of(flags)}: this "
            f"corpus has an LTO link, and not the sources of its bitcode. {_REMAKE}"
        )


def _check_names(names: list[str], root: Path) -> None:
    if len(names) > _MOST_MODULES:
        raise UserError(f"{root} has more than {_MOST_MODULES:,} modules. Split it.")
    for name in names:
        if name.startswith("/") or ".." in name.split("/"):
            raise UserError(
                f"{root} lists {name!r}, which is outside the corpus. Module paths "
                "must be relative to its folder, with no '..'."
            )


def _read_description(root: Path) -> _Description:
    path = root / DESCRIPTION
    if not path.exists():
        raise UserError(
            f"{path} does not exist. --data_path must name the folder that holds "
            f"{DESCRIPTION}; `compiler-opt capture` makes one."
        )
    fields = typed(read_json(path, _REMAKE, limit_mb=256), _Description, path, _REMAKE)
    if not fields.modules:
        raise UserError(
            f"{path} lists no modules. Were the objects built with "
            f"'-Xclang -fembed-bitcode=all'? {_REMAKE}"
        )
    if "<UNSPECIFIED>" in (override := fields.global_command_override or ()):
        raise UserError(
            f"'global_command_override' in {path} is not filled in: it is "
            f"{json.dumps(override)}. Set it to a list of the clang flags that "
            'compile these modules, such as ["-c", "-Oz"].'
        )
    return fields


@dataclasses.dataclass
class _Reader:
    root: Path
    description: _Description
    edits: FlagEdits
    links: Links
    is_trusted: bool

    def __post_init__(self) -> None:
        self.is_large = len(self.description.modules) > LARGE_CORPUS
        self._sources = set(self.links.lto_sources)
        self._distributed = set(self.links.distributed_modules)
        # Most modules differ only in flags that a replay drops.
        self._replayed = functools.lru_cache(maxsize=1024)(self._replay)
        self._level = functools.lru_cache(maxsize=1024)(optimization_level)

    def module(self, name: str, programs: tuple[str, ...]) -> Module:
        path = self.root / f"{name}.bc"
        size, bitcode = self._read_bitcode(path, ".bc")
        if not is_bitcode(bitcode):
            raise _UnusableModule(
                f"have a .bc file that is not LLVM bitcode. {_REMAKE}"
            )
        command, profiles, flags_digest = self._replayed(self._recorded(name))
        level = self._level(command)
        # A build that mixes ThinLTO with other code has an index for only some modules.
        index_name = f"{self.root}/{name}.thinlto.bc"
        is_source = name in self._sources
        has_index = self.description.has_thinlto or os.path.exists(index_name)
        index = Path(index_name) if has_index and not is_source else None
        is_merged = name in self.links.merged_modules
        # A linker optimises at -O2, with -Oz recorded on each function.
        is_for_speed = level == "-O0" or not (
            index or is_merged or optimizes_for_size([level])
        )
        # The build's own ThinLTO back end is reached only by the launcher.
        is_for_speed |= name in self._distributed and not optimizes_for_size([level])
        if is_for_speed and programs == (NO_PROGRAM,):
            raise _NotForSize(
                f"are compiled at {level}, where a size policy makes no inlining "
                "decisions. Build them at -Oz or -Os."
            )
        index_size, indexed = (
            self._read_bitcode(index, ".thinlto.bc") if index else (0, b"")
        )
        return Module(
            name=name,
            bitcode=path,
            command=command,
            bitcode_bytes=size,
            digest=digest(bitcode, indexed, f"{size} {index_size}", flags_digest),
            llvm_major=producer_major(bitcode),
            thinlto_index=index,
            is_merged=is_merged,
            programs=programs,
            profiles=profiles,
            is_lto_source=is_source,
            is_for_speed=is_for_speed,
            is_distributed=name in self._distributed,
        )

    def _read_bitcode(self, path: Path, suffix: str) -> tuple[int, bytes]:
        size = _size_of(path, suffix)
        check_size(path, size, _BITCODE_MB)
        with open(path, "rb", buffering=0) as file:
            return size, file.read(_HEAD_BYTES if self.is_large else -1)

    def _recorded(self, name: str) -> Command:
        recorded = tuple(self.description.global_command_override or ())
        if not recorded:
            _size_of(path := self.root / f"{name}.cmd", ".cmd", _GIVE_COMMAND)
            recorded = parse_cmd(read_limited(path, _COMMAND_MB))
        if not recorded:
            raise _UnusableModule(f"have an empty .cmd file. {_GIVE_COMMAND}")
        return without_front_end(recorded)

    def _replay(self, recorded: Command) -> tuple[Command, tuple[Path, ...], str]:
        """The command to run, the kept profiles in it, and a digest of both."""
        # What the user adds or replaces is the user's own.
        theirs = FlagEdits(
            delete=self.edits.delete, replace=dict.fromkeys(self.edits.replace, "-")
        )
        flag = unsafe_compile_flag(for_replay(theirs.apply(recorded)))
        if flag and not self.is_trusted:
            raise UserError(
                f"The corpus {self.root} has the flag '{flag}', which could run code "
                f"or write files. {OPT_IN} Or drop the flag, with the gin binding "
                "flags_to_delete.delete_flags."
            )
        command, profiles = list(for_replay(self.edits.apply(recorded))), []
        flags_digest = digest(*command, *self.links.profiles.values())
        for index, arg in enumerate(command):
            flag, _, path = arg.partition("=")
            if flag in PROFILE_FLAGS and path in self.links.profiles:
                profiles.append(self.root / KEPT_DIR / self.links.profiles[path])
                command[index] = f"{flag}={profiles[-1]}"
        return tuple(map(sys.intern, command)), tuple(profiles), flags_digest


def _size_of(path: Path, suffix: str, fix: str = _REMAKE) -> int:
    with contextlib.suppress(OSError, ValueError):
        if stat.S_ISREG((status := os.stat(path)).st_mode):
            return status.st_size
    raise _UnusableModule(f"have no {suffix} file. {fix}")
