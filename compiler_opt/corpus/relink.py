"""Repeats a captured link in a copy of the build's tree, with modules compiled anew."""

import dataclasses
import functools
import os
import re
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from compiler_opt.base.files import digest
from compiler_opt.binary.elf import DAMAGED, ElfFile, is_elf
from compiler_opt.corpus.gnu_lto import GnuLto, Run
from compiler_opt.corpus.linker_script import (
    rerooted_script,
    script_in,
    script_words,
    with_room,
)
from compiler_opt.corpus.links import LinkStep, Piece
from compiler_opt.corpus.trust import OPT_IN, unsafe_link_flag
from compiler_opt.toolchain.clang import Clang
from compiler_opt.toolchain.link_line import (
    dependencies,
    is_lld,
    rerooted,
    sysroot,
    under,
)
from compiler_opt.toolchain.process import ToolError, run
from compiler_opt.toolchain.response_files import through_files

_LINKER_NAME = re.compile(r"(.*-)?(ld|mold)(\.[a-z]+)?(-\d+)?")
_EDITOR_NAME = re.compile(r"(.*-)?(objcopy|strip)(-\d+)?")
_SNIFFED_BYTES = 512
# In a link's scratch folder. wasm-opt drops the names that this file has.
BEFORE_WASM_OPT = "linked.wasm"


class Relinked(NamedTuple):
    program: Path
    # It linked only once a full region had been given more room.
    has_overflowed: bool


@dataclasses.dataclass(frozen=True)
class Link:
    """A captured link with a file for each piece. A worker runs it, like a module."""

    name: str
    step: LinkStep
    inputs: Mapping[Piece, Path]
    # Of the step and the inputs' contents: all that decides the program.
    digest: str
    corpus_root: Path
    is_trusted: bool = False
    # The user's own, which are not checked.
    added_arguments: tuple[str, ...] = ()
    # How many compiles it counts as: ThinLTO makes one for each module.
    cost: int = 1
    bitcode_bytes: int = 0
    # The corpus's lld is not of the release that its modules are now compiled with.
    needs_clangs_lld: bool = False
    # For a program to run: where it finds its libraries, from its own folder.
    library_folders: tuple[str, ...] | None = None
    # Under full LTO: what the optimiser is known to make of the inputs.
    optimized: Path | None = None

    @property
    def programs(self) -> tuple[str, ...]:
        return (self.name,)

    @property
    def files(self) -> list[Path]:
        return [*dict.fromkeys(self.inputs.values()), *filter(None, [self.optimized])]

    def relocated(self, moved: Mapping[Path, Path]) -> "Link":
        inputs = {piece: moved[path] for piece, path in self.inputs.items()}
        optimized = self.optimized and moved[self.optimized]
        return dataclasses.replace(self, inputs=inputs, optimized=optimized)

    def for_running(self, library_folders: Sequence[str]) -> "Link":
        """Its search path makes it a few bytes larger, so it is not for measuring."""
        return dataclasses.replace(
            self,
            library_folders=tuple(library_folders),
            digest=digest(self.digest, "to run", *library_folders),
        )


def run_in(argv: list[str], cwd: Path) -> str:
    """A `Run` with no limits, for the user's own build."""
    return run(argv, None, cwd=cwd)


def relink(
    link: Link, clang: Clang, scratch: Path, run_tool: Run, extra: Sequence[str] = ()
) -> Relinked:
    """Writes the program under `scratch`, or raises ToolError."""
    inputs, made = dict(link.inputs), list[Path]()
    for number, step in enumerate((*link.step.earlier, link.step)):
        for piece in step.own_pieces:
            if piece.made_by > len(made):
                raise ToolError(f"no earlier step makes {piece.name}")
            if piece.made_by:
                inputs[piece] = made[piece.made_by - 1]
        if number < len(link.step.earlier):
            part = Link(link.name, step, inputs, "", link.corpus_root, link.is_trusted)
            made.append(prepare(part, clang, scratch / f"step{number}", run_tool))
    whole = dataclasses.replace(link, inputs=inputs)
    return _link(_Tree(whole, clang, scratch, run_tool), extra)


def prepare(link: Link, clang: Clang, scratch: Path, run_tool: Run) -> Path:
    """The same for one of a link's earlier steps, which makes an object."""
    tree, step = _Tree(link, clang, scratch, run_tool), link.step
    if not _EDITOR_NAME.fullmatch(os.path.basename(step.linker)):
        return _link(tree, ()).program
    tree.fill()
    (output := under(tree.root, step.output)).parent.mkdir(parents=True, exist_ok=True)
    arguments = rerooted(step.arguments, {*tree.paths, step.output}, tree.root)
    tree.run(_tool(tree.link, tree.clang), tree.checked(arguments), tree.cwd)
    return output


def _link(tree: "_Tree", extra: Sequence[str]) -> Relinked:
    link, scratch = tree.link, tree.scratch
    tree.fill()
    arguments = tree.checked(tree.arguments())
    output, listing = under(scratch / "output", link.step.output), scratch / "inputs.d"
    output.parent.mkdir(parents=True, exist_ok=True)
    search = [f"-rpath=$ORIGIN/{folder}" for folder in link.library_folders or ()]
    arguments = [*search, *arguments, *link.added_arguments, *extra]
    if link.step.is_gcc and link.step.lto:
        (folder := scratch / "lto").mkdir()
        lto = GnuLto(
            _tool(link, tree.clang), tree.clang, tree.cwd, folder, tree.run_command
        )
        arguments = lto.arguments_after_lto(arguments)
    # wasm-ld has no folders of its own to read from, and would demangle its names.
    arguments += [
        "--no-demangle" if link.step.is_wasm else f"--dependency-file={listing}"
    ]
    listing.touch()
    has_overflowed = tree.run_linker([*arguments, "-o", str(output)])
    if not output.exists():
        raise ToolError("the linker wrote no program")
    for path in dependencies(os.fsdecode(listing.read_bytes()), tree.cwd, arguments):
        is_copy = Path(os.path.normpath(path)).is_relative_to(scratch)
        # The user's own arguments may name any file.
        if not is_copy and not link.added_arguments:
            raise ToolError(f"the linker read {path}, and not the corpus's copy")
    if link.step.wasm_opt:
        _optimize_wasm(tree, link.step.wasm_opt, output)
    return Relinked(output, has_overflowed)


def _optimize_wasm(tree: "_Tree", level: str, program: Path) -> None:
    if not (tool := tree.clang.tool("wasm-opt")):
        raise ToolError("its build ran wasm-opt, which is missing (install binaryen)")
    linked = program.rename(tree.scratch / BEFORE_WASM_OPT)
    tree.run_command([tool, str(linked), level, "-o", str(program)], tree.cwd)


@dataclasses.dataclass(frozen=True)
class _Tree:
    """A link's inputs, each at its own path under `root`."""

    link: Link
    clang: Clang
    scratch: Path
    run_command: Run
    # The copies of those that define memory regions.
    memory_scripts: list[Path] = dataclasses.field(default_factory=list)

    @property
    def root(self) -> Path:
        return self.scratch / "root"

    @property
    def cwd(self) -> Path:
        return under(self.root, self.link.step.directory)

    @functools.cached_property
    def paths(self) -> set[str]:
        step = self.link.step
        return {*step.archives, *(piece.name for piece in step.files)}

    def run(self, tool: str, arguments: Sequence[str], cwd: Path) -> str:
        # A large program's arguments do not fit on a command line.
        line = through_files(arguments, self.scratch)
        if is_lld(tool) and not _LINKER_NAME.fullmatch(os.path.basename(tool)):
            line[:0] = ["-flavor", "wasm" if self.link.step.is_wasm else "gnu"]
        return self.run_command([tool, *line], cwd)

    def checked(self, arguments: list[str]) -> list[str]:
        if not self.link.is_trusted and (
            flag := unsafe_link_flag(arguments, self.cwd, self.root)
        ):
            raise ToolError(
                f"its link has '{flag}', which could run code or write files. {OPT_IN}"
            )
        return arguments

    def run_linker(self, arguments: list[str]) -> bool:
        """One that overflowed in its capture may get more room. True if it needs it."""
        linker, full = _tool(self.link, self.clang), self.link.step.full_regions
        try:
            self.run(linker, arguments, self.cwd)
            return False
        except ToolError as error:
            if not (full and "region" in str(error)):
                raise
        for script in self.memory_scripts:
            text = with_room(os.fsdecode(script.read_bytes()), full)
            script.write_bytes(os.fsencode(text))
        self.run(linker, [*arguments, "--no-check-sections"], self.cwd)
        return True

    def fill(self) -> None:
        step = self.link.step
        self.cwd.mkdir(parents=True, exist_ok=True)
        self._make_detours(step.arguments)
        for piece in step.files:
            copy = self._place(piece, piece.name)
            self._mirror(piece.name)
            self._reroot_if_script(piece, copy)
        for number, (path, members) in enumerate(step.archives.items()):
            # Members may share a name, so each gets a folder.
            files = [
                self._place(m, f"/.members/{number}/{index}/{os.path.basename(m.name)}")
                for index, m in enumerate(members)
            ]
            under(self.root, path).parent.mkdir(parents=True, exist_ok=True)
            arguments = ["qcsD", str(under(self.root, path)), *map(str, files)]
            self.run(_archiver(self.clang), arguments, self.scratch)
            self._mirror(path)

    def arguments(self) -> list[str]:
        step = self.link.step
        given = step.arguments[2 * (step.arguments[:1] == ("-flavor",)) :]
        arguments = [word for arg in given for word in self._by_name(arg)]
        arguments = rerooted(arguments, self.paths, self.root)
        if self._sysroot or step.is_wasm:
            return arguments
        return [*arguments, f"--sysroot={self._system}"]

    @property
    def _sysroot(self) -> str | None:
        step = self.link.step
        given = sysroot(step.arguments)
        path = given and os.path.normpath(os.path.join(step.directory, given))
        return path if path != "/" else None

    @property
    def _system(self) -> Path:
        """A second copy, with scripts as they were, for the linker's own folders."""
        return self.root / ".system"

    def _mirror(self, path: str) -> None:
        under(self._system, path).parent.mkdir(parents=True, exist_ok=True)
        under(self._system, path).unlink(missing_ok=True)
        under(self._system, path).hardlink_to(under(self.root, path))

    def _place(self, piece: Piece, path: str) -> Path:
        copy = under(self.root, path)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(self.link.inputs[piece], copy)
        return copy

    def _reroot_if_script(self, piece: Piece, copy: Path) -> None:
        if piece.module or (script := script_in(copy)) is None:
            return
        self._make_detours(words := script_words(script))
        # A file that MEMORY includes has only the regions.
        if any(re.match(r"MEMORY$|:?ORIGIN\b", word) for word in words):
            self.memory_scripts.append(copy)
        script = rerooted_script(script, self.paths, self.root, self._sysroot)
        copy.unlink()  # Its mirror stays as it is.
        copy.write_bytes(os.fsencode(script))

    def _by_name(self, arg: str) -> list[str]:
        """A program names a library with no soname by the path that it was given."""
        path = os.path.normpath(os.path.join(self.link.step.directory, arg))
        copy = under(self.root, path)
        if "/" not in arg or path not in self.paths or not lacks_soname(copy):
            return [arg]
        if self.link.library_folders is not None:
            return [f"-L{os.path.dirname(path)}", f"-l:{copy.name}"]
        if not arg.startswith("/"):
            return [arg]
        # A relative path of the same length gives a program of the same size.
        stand_in = "_" + arg[1:]
        self._make_detours([stand_in])
        (self.cwd / stand_in).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(copy, self.cwd / stand_in)
        return [stand_in]

    def _make_detours(self, words: Iterable[str]) -> None:
        """Creates the folders that relative paths such as `a/../b.o` pass through."""
        for word in words:
            for match in re.finditer(r"/\.\.", word):
                detour = re.sub(r"^(-L|-T|--?[\w-]+=)", "", word[: match.start()])
                folder = os.path.join(self.link.step.directory, detour)
                under(self.root, folder).mkdir(parents=True, exist_ok=True)


def lacks_soname(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(_SNIFFED_BYTES)
    try:
        is_shared = is_elf(head) and ElfFile.is_shared(head)
        return is_shared and not ElfFile(path.read_bytes()).has_soname
    except DAMAGED:
        return False  # The linker will say what is wrong with it.


def _archiver(clang: Clang) -> str:
    if found := clang.tool("llvm-ar") or shutil.which("ar"):
        return found
    raise ToolError(f"llvm-ar is missing (apt-get install llvm-{clang.major})")


def _tool(link: Link, clang: Clang) -> str:
    """The build's own linker if this machine has it, or else one of its name."""
    name = os.path.basename(link.step.linker)
    stock_lld = "wasm-ld" if link.step.is_wasm else "ld.lld"
    if link.needs_clangs_lld and (lld := clang.tool(stock_lld)):
        return lld
    # A corpus must not be able to name just any program, nor bring its own.
    own = shutil.which(link.step.linker)
    homes = (Path("/usr"), Path("/opt"), clang.prefix)
    real = Path(own or "/").resolve()
    is_installed = any(map(real.is_relative_to, homes)) and not real.is_relative_to(
        link.corpus_root.resolve()
    )
    usable = own if is_installed or link.is_trusted else None
    if is_lld(link.step.linker):
        found = usable or clang.tool(stock_lld)
    elif _LINKER_NAME.fullmatch(name) or _EDITOR_NAME.fullmatch(name):
        found = usable or clang.tool(name)
    else:
        found = None
    if found:
        return found
    advice = f". {OPT_IN}" if own and not usable else ""
    raise ToolError(f"its linker, {name}, is not installed here{advice}")
