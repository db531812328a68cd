"""Repeats a captured link, with modules compiled anew."""

import dataclasses
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from compiler_opt.corpus.corpus import Corpus
from compiler_opt.corpus.link_line import rerooted, under
from compiler_opt.corpus.links import KEPT_DIR, LinkStep, Piece
from compiler_opt.corpus.trust import OPT_IN, unsafe_link_flag
from compiler_opt.llvm.driver import format_response_file
from compiler_opt.llvm.process import ToolError, run
from compiler_opt.llvm.toolchain import Clang

_LINK_SECONDS = 4 * 3600
_LINKER_NAME = re.compile(r"(.*-)?(ld|mold)(\.[a-z]+)?(-\d+)?")


@dataclasses.dataclass(frozen=True)
class Linker:
    """Links the programs of a corpus."""

    corpus: Corpus
    clang: Clang

    def link(
        self,
        step: LinkStep,
        objects: Mapping[str, Path],
        scratch: Path,
        extra: Sequence[str] = (),
    ) -> Path:
        """Returns the program, written under `scratch`, or raises ToolError."""
        tree, output = scratch / "root", under(scratch / "output", step.output)
        output.parent.mkdir(parents=True)
        for piece in step.files:
            self._place(piece, objects, under(tree, piece.name))
        for number, (path, members) in enumerate(step.archives.items()):
            # Members may share a name, so each gets a folder.
            files = [
                scratch / f"members/{number}/{index}/{os.path.basename(member.name)}"
                for index, member in enumerate(members)
            ]
            for member, file in zip(members, files, strict=True):
                self._place(member, objects, file)
            under(tree, path).parent.mkdir(parents=True, exist_ok=True)
            arguments = ["qcsD", str(under(tree, path)), *map(str, files)]
            _run(self._archiver(), arguments, scratch, scratch)
        cwd = under(tree, step.directory)
        cwd.mkdir(parents=True, exist_ok=True)
        _make_detours(step, tree)
        inputs = {*step.archives, *(piece.name for piece in step.files)}
        arguments = rerooted(step.arguments, inputs, tree)
        if not self.corpus.is_trusted and (
            flag := unsafe_link_flag(arguments, cwd, tree)
        ):
            raise ToolError(
                f"its link has '{flag}', which could run code or write files. {OPT_IN}"
            )
        _run(self._linker(step), [*arguments, *extra, "-o", str(output)], cwd, scratch)
        return output

    def _place(self, piece: Piece, objects: Mapping[str, Path], path: Path) -> None:
        if piece.module and piece.module not in objects:
            raise ToolError(f"its module {piece.module} could not be compiled")
        source = (
            objects[piece.module]
            if piece.module
            else self.corpus.root / KEPT_DIR / piece.file
        )
        if not source.is_file():
            raise ToolError(f"the corpus has lost {source}, its copy of {piece.name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, path)

    def _archiver(self) -> str:
        if found := self.clang.tool("llvm-ar") or shutil.which("ar"):
            return found
        raise ToolError(f"llvm-ar is missing (apt-get install llvm-{self.clang.major})")

    def _linker(self, step: LinkStep) -> str:
        """The build's own linker if this machine has it, or else one of its name."""
        name = os.path.basename(step.linker)
        # A corpus must not be able to name just any program, nor bring its own.
        own = shutil.which(step.linker)
        homes = (Path("/usr"), Path("/opt"), self.clang.prefix)
        real = Path(own or "/").resolve()
        is_installed = any(map(real.is_relative_to, homes)) and not real.is_relative_to(
            self.corpus.root.resolve()
        )
        usable = own if is_installed or self.corpus.is_trusted else None
        if _LINKER_NAME.fullmatch(name) and (found := usable or self.clang.tool(name)):
            return found
        advice = f". {OPT_IN}" if own and not usable else ""
        raise ToolError(f"its linker, {name}, is not installed here{advice}")


def _make_detours(step: LinkStep, tree: Path) -> None:
    """Creates the folders that relative paths such as `a/../b.o` pass through."""
    for arg in step.arguments:
        for match in re.finditer(r"/\.\.", arg):
            detour = re.sub(r"^(-L|-T|--?[\w-]+=)", "", arg[: match.start()])
            folder = under(tree, os.path.join(step.directory, detour))
            folder.mkdir(parents=True, exist_ok=True)


def _run(tool: str, arguments: Sequence[str], cwd: Path, scratch: Path) -> None:
    # A large program's arguments do not fit on a command line.
    response = scratch / "arguments.rsp"
    response.write_bytes(format_response_file(arguments))
    run([tool, f"@{response}"], _LINK_SECONDS, cwd=cwd)
