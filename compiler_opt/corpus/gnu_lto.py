"""Runs LTO for a link that GNU ld makes, with the user's own script.

Each of clang's objects has machine code and also bitcode. A first link shows which
inputs the linker takes. lld then compiles the bitcode of those, and the one object that
it makes takes their place.
"""

import dataclasses
import fnmatch
import functools
import itertools
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from pathlib import Path

from compiler_opt.binary.elf import ElfFile, is_elf, is_elf_object
from compiler_opt.corpus.capture.archive import archive_members, is_archive
from compiler_opt.corpus.linker_script import keep_patterns, script_in, script_words
from compiler_opt.toolchain.clang import Clang
from compiler_opt.toolchain.link_line import dependencies, for_relink
from compiler_opt.toolchain.process import ToolError
from compiler_opt.toolchain.response_files import through_files

# Runs a command in a folder, and returns what it printed or raises ToolError.
Run = Callable[[list[str], Path], str]
# lld numbers the objects that LTO makes, from this name.
LTO_OBJECT = "lto.o"
_BITCODE_SECTION = b".llvm.lto"
_OPTION_OF_LLVM = re.compile(r"--lto-.*|--load-pass-plugin=.*", re.DOTALL)
# These decide which symbols others may use.
_FOR_BOTH = re.compile(r"--?(pie|shared|E|export-dynamic|Bsymbolic.*)")
_FOR_BOTH_WITH_VALUE = re.compile(r"--?(version-script|dynamic-list)(=.*)?", re.DOTALL)
_SYMBOL = re.compile(r"[A-Za-z_$][\w$]*")


@dataclasses.dataclass(eq=False)
class _Object:
    path: Path
    # Empty unless `path` is an archive.
    member: str
    data: bytes

    @functools.cached_property
    def bitcode(self) -> bytes:
        if _BITCODE_SECTION not in self.data or not is_elf_object(self.data):
            return b""
        elf = ElfFile(self.data)
        section = elf.section_named(_BITCODE_SECTION)
        return elf.contents(section) if section else b""

    def globals(self) -> Iterator[tuple[str, str]]:
        """Each one that it defines, with its section."""
        elf = ElfFile(self.data)
        for symbol in elf.symbols:
            if not symbol.is_local and 0 < symbol.section < len(elf.sections):
                section = elf.section_name(elf.sections[symbol.section])
                yield os.fsdecode(elf.symbol_name(symbol)), os.fsdecode(section)

    def is_named_by(self, pattern: str) -> bool:
        """A pattern that any object matches does not count."""
        archive, colon, file = pattern.rpartition(":")
        if colon:
            return bool(self.member) and fnmatch.fnmatch(str(self.path), f"*{archive}")
        names = (str(self.path), self.member)
        return not fnmatch.fnmatch(LTO_OBJECT, file) and any(
            fnmatch.fnmatch(name, each)
            for name in names
            for each in (file, f"*/{file}")
        )


@dataclasses.dataclass(frozen=True)
class GnuLto:
    linker: str
    clang: Clang
    cwd: Path
    # An empty folder, which must last until the link has ended.
    scratch: Path
    run: Run

    def arguments_after_lto(self, given: Sequence[str]) -> list[str]:
        """`given` may have lld's options for LTO among it. Raises ToolError."""
        arguments, for_llvm = _split(given)
        files, objects, trace = self._inputs(arguments)
        scripts = list(filter(None, map(script_in, files)))
        taken = _in_link_order(objects, trace)
        if not (merged := _to_merge(taken, scripts, arguments)):
            return arguments
        defined = {name for each in merged for name, _ in each.globals()}
        needed = _names_in(scripts, arguments, merged) | _used_by_libraries(
            objects, taken
        )
        libraries = [str(path) for path in files if _is_shared(path)]
        options = [*for_llvm, *_options_for_both(arguments), *libraries]
        made = self._compile(taken, merged, needed & defined, options)
        return self._replaced(arguments, objects, merged, made)

    def _tool(self, name: str) -> str:
        if not (tool := self.clang.tool(name)):
            major = self.clang.major
            raise ToolError(
                f"{name} is missing (apt-get install lld-{major} llvm-{major})"
            )
        return tool

    def _run(self, tool: str, arguments: Sequence[str]) -> str:
        return self.run([tool, *through_files(arguments, self.scratch)], self.cwd)

    def _inputs(
        self, arguments: Sequence[str]
    ) -> tuple[list[Path], list[_Object], str]:
        """Its files, every object in them, and the linker's trace of those it took."""
        listing, output = self.scratch / "first.d", self.scratch / "first"
        asking = ["-t", "-t", f"--dependency-file={listing}", "-o", str(output)]
        # Without LTO it may not fit, or need what only LTO defines.
        asking += ["--noinhibit-exec", "--no-check-sections", "--no-fatal-warnings"]
        trace = self._run(self.linker, [*for_relink(self.linker, arguments), *asking])
        named = dependencies(os.fsdecode(listing.read_bytes()), self.cwd, arguments)
        files, objects = list(dict.fromkeys(map(Path.resolve, named))), list[_Object]()
        for path in files:
            if is_archive(data := path.read_bytes()):
                objects += (
                    _Object(path, *each) for each in archive_members(data, path.parent)
                )
            elif is_elf_object(data):
                objects.append(_Object(path, "", data))
        return files, objects, trace

    def _compile(
        self,
        taken: Sequence[_Object],
        merged: Collection[_Object],
        needed: set[str],
        options: Sequence[str],
    ) -> Path:
        inputs = []
        for number, each in enumerate(taken):
            inputs.append(path := self.scratch / f"input{number}.o")
            path.write_bytes(each.bitcode if each in merged else each.data)
        made = self.scratch / LTO_OBJECT
        # With this option, lld stops once it has compiled.
        arguments = [f"--lto-obj-path={made}", "--thinlto-index-only", *options]
        arguments += [f"--undefined={name}" for name in sorted(needed)]
        if not any(b".ARM.exidx" in each.data for each in merged):
            arguments += ["-mllvm", "-exception-model=dwarf"]
        arguments += ["--allow-multiple-definition", *map(str, inputs)]
        self._run(
            self._tool("ld.lld"), [*arguments, "-o", str(self.scratch / "unused")]
        )
        chosen = (each.partition("=") for each in reversed(arguments))
        return Path(next(path for name, _, path in chosen if name == "--lto-obj-path"))

    def _replaced(
        self,
        arguments: Sequence[str],
        objects: Sequence[_Object],
        merged: Collection[_Object],
        made: Path,
    ) -> list[str]:
        """An archive gives way to a copy of the same name, less what was merged."""
        changed: dict[Path, list[str]] = {each.path: [] for each in merged}
        for number, archive in enumerate(
            {each.path: 0 for each in merged if each.member}
        ):
            rest = [
                each for each in objects if each.path == archive and each not in merged
            ]
            changed[archive] = [
                self._packed(rest, self.scratch / str(number) / archive.name)
            ]
        by_option = {
            f"-l{path.name.removeprefix('lib').removesuffix('.a')}": path
            for path in changed
        }
        by_option |= {f"-l:{path.name}": path for path in changed}
        result, waiting, seen = list[str](), [str(made)], set[Path]()
        for argument in _with_joined_libraries(arguments):
            path = by_option.get(argument) or (self.cwd / argument).resolve()
            if path in changed:
                result += [*waiting, *changed[path]]
                waiting = []
                seen.add(path)
            else:
                result.append(argument)
        if missing := sorted(changed.keys() - seen):
            raise ToolError(
                f"only a linker script names {missing[0]}, so LTO cannot replace it"
            )
        return result

    def _packed(self, members: Sequence[_Object], archive: Path) -> str:
        files = [
            archive.parent / str(n) / os.path.basename(m.member)
            for n, m in enumerate(members)
        ]
        archive.parent.mkdir()
        for file, member in zip(files, members, strict=True):
            file.parent.mkdir()
            file.write_bytes(member.data)
        self._run(self._tool("llvm-ar"), ["qcsD", str(archive), *map(str, files)])
        return str(archive)


def _split(arguments: Sequence[str]) -> tuple[list[str], list[str]]:
    """Into the linker's own, and those for LTO."""
    own, for_llvm, words = list[str](), list[str](), iter(arguments)
    for word in words:
        if word == "-mllvm":
            for_llvm += [word, next(words)]
        else:
            (for_llvm if _OPTION_OF_LLVM.fullmatch(word) else own).append(word)
    return own, for_llvm


def _with_joined_libraries(arguments: Sequence[str]) -> Iterator[str]:
    words = iter(arguments)
    return (word + next(words, "") if word == "-l" else word for word in words)


def _options_for_both(arguments: Sequence[str]) -> Iterator[str]:
    words = iter(arguments)
    for word in words:
        if found := _FOR_BOTH_WITH_VALUE.fullmatch(word):
            yield word if found[2] else f"{word}={next(words, '')}"
        elif _FOR_BOTH.fullmatch(word):
            yield word


def _is_shared(path: Path) -> bool:
    with path.open("rb") as file:
        return is_elf(head := file.read(64)) and ElfFile.is_shared(head)


def _in_link_order(objects: Sequence[_Object], trace: str) -> list[_Object]:
    """GNU ld writes a member as (archive)member, and lld as archive(member)."""
    places: dict[tuple[str, str], int] = {}
    for number, line in enumerate(trace.splitlines()):
        found = re.fullmatch(r"\((.+)\)(.+)|(.+)\((.+)\)", line)
        path, member = filter(None, found.groups()) if found else (line, "")
        places.setdefault((os.path.basename(path), os.path.basename(member)), number)

    def place(each: _Object) -> int | None:
        own = places.get((each.path.name, os.path.basename(each.member)))
        # The member of a thin archive has a line of its own.
        if own is None and each.member and (each.path.parent / each.member).is_file():
            return places.get((os.path.basename(each.member), ""))
        return own if each.member else own or 0

    taken = {each: at for each in objects if (at := place(each)) is not None}
    return sorted(taken, key=taken.__getitem__)


def _used_by_libraries(
    objects: Sequence[_Object], taken: Sequence[_Object]
) -> set[str]:
    """LTO may add a call that brings in another member, which then needs these."""
    others = (each for each in {*objects} - {*taken} if not each.bitcode)
    return {
        os.fsdecode(elf.symbol_name(symbol))
        for elf in (ElfFile(each.data) for each in others if is_elf_object(each.data))
        for symbol in elf.symbols
        if not symbol.section
    }


def _to_merge(
    taken: Sequence[_Object], scripts: Sequence[str], arguments: Sequence[str]
) -> list[_Object]:
    """A script must still find the files that it names. --wrap acts between files."""
    words = {word for script in scripts for word in script_words(script)}
    patterns = [word for word in words if re.search(r"^[^.].*[*.:]|^\*", word)]
    wrapped = set(re.findall(r"-wrap[=\0]([^\0]+)", "\0".join(arguments)))
    return [
        each
        for each in taken
        if each.bitcode and not any(map(each.is_named_by, patterns))
        if wrapped.isdisjoint(name for name, _ in each.globals())
    ]


def _names_in(
    scripts: Sequence[str], arguments: Sequence[str], merged: Sequence[_Object]
) -> set[str]:
    """The symbols that the link's scripts and options may name, or KEEP."""
    words = [word for script in scripts for word in script_words(script)]
    # A value may be joined to its option, as in -ustart.
    options = [re.sub(r"^-[ue]", "", word) for word in arguments if word[:1] == "-"]
    values = [b for a, b in itertools.pairwise(arguments) if a[:1] == "-"]
    names = {"_start", *_SYMBOL.findall(" ".join([*words, *options, *values]))}
    names |= {f"__wrap_{name}" for name in names}
    kept = [
        s
        for script in scripts
        for p in keep_patterns(script)
        for s in p.sections
        if s != "*"
    ]
    return names | {
        name
        for each in merged
        for name, section in each.globals()
        if any(fnmatch.fnmatchcase(section, pattern) for pattern in kept)
    }
