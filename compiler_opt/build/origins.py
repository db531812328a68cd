"""Which source file defines each symbol. Under LTO, only a link's inputs know."""

import collections
import os
import re
import tempfile
from pathlib import Path

from compiler_opt.binary.bitcode import is_bitcode
from compiler_opt.binary.elf import ElfFile, is_elf
from compiler_opt.binary.image import Item, lasting_name
from compiler_opt.binary.wasm import is_wasm
from compiler_opt.corpus.capture.archive import is_archive
from compiler_opt.corpus.relink import Link
from compiler_opt.toolchain.clang import Clang
from compiler_opt.toolchain.process import ToolError, run
from compiler_opt.toolchain.response_files import format_response_file

_DEFINITION = re.compile(r"^(\d+)(?:\[(.*?)\])?: (.+) (\w) \S+ \S+$", re.MULTILINE)


class Origins:
    def __init__(self, link: Link, clang: Clang) -> None:
        """Raises ToolError."""
        if not (nm := clang.tool("llvm-nm")):
            raise ToolError(f"llvm-nm is missing (install llvm-{clang.major})")
        # A kept member of an archive may never have been linked.
        pieces = sorted(link.inputs, key=lambda piece: not piece.module)
        pieces = [piece for piece in pieces if _defines_own(link.inputs[piece])]
        with tempfile.TemporaryDirectory() as name:
            folder, numbers = Path(name), list(map(str, range(len(pieces))))
            for number, piece in zip(numbers, pieces, strict=True):
                (folder / number).symlink_to(link.inputs[piece])
            (folder / "files").write_bytes(format_response_file(numbers))
            listing = run([nm, "-AP", "--defined-only", "@files"], 3600, cwd=folder)
        self._statics = collections.defaultdict[str, set[str]](set)
        strong, weak = dict[str, str](), dict[str, str]()
        for number, member, symbol, letter in _DEFINITION.findall(listing):
            piece = pieces[int(number)]
            file = re.sub(r"~\d+$", "", piece.module) or os.path.basename(piece.name)
            file += f"({member})" * bool(member)
            if letter.islower() and letter != "u":
                self._statics[lasting_name(symbol)].add(file)
            else:
                (weak if letter in "VWu" else strong).setdefault(symbol, file)
        self._globals = weak | strong

    def of(self, item: Item) -> str:
        """An inline function is charged to the first file that has it."""
        files = self._statics.get(item.name, set())
        own = {file for file in files if os.path.basename(file) == item.source}
        if item.name in self._globals and not own:
            return self._globals[item.name]
        return "(several files)" if len(own or files) > 1 else min(own or files or [""])


def _defines_own(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(64)
    is_object = is_elf(head) and not ElfFile.is_shared(head)
    return is_object or is_wasm(head) or is_bitcode(head) or is_archive(head)
