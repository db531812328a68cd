"""A function's instructions as text, to tell whether a build has changed them."""

import collections
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from compiler_opt.binary.elf import ElfFile, is_elf
from compiler_opt.binary.image import lasting_name
from compiler_opt.toolchain.clang import Clang
from compiler_opt.toolchain.process import ToolError, run

_LABEL = re.compile(r"^([0-9a-f]+) <.*>:$", re.MULTILINE)
# Addresses, comments, the width of an encoding, padding and literals.
_PLACEMENT = re.compile(
    r"^.*\t(nop|int3|trap|\.[a-z]+\t).*\n|^ *[0-9a-f]+:|<.*|\s+[#@/]+ .*"
    r"|-?0x[0-9a-f]+(?= <|\(%rip)|(?<=\[pc), #.*|(?<=mov[wt]\t).*|\.w\b",
    re.MULTILINE,
)


def instructions_of(
    program: Path, names: Iterable[str], clang: Clang
) -> dict[str, list[str]]:
    """Each one's code, less all that changes when it or its callees move."""
    if not is_elf(data := program.read_bytes()):
        raise ToolError("we read code only in ELF files")
    if not (objdump := clang.tool("llvm-objdump")):
        raise ToolError(f"llvm-objdump is missing (install llvm-{clang.major})")
    elf, starts = ElfFile(data), collections.defaultdict(list)
    for symbol in sorted(elf.symbols, key=lambda symbol: symbol.value):
        if symbol.is_function and symbol.section:
            name = lasting_name(os.fsdecode(elf.symbol_name(symbol)))
            starts[name].append(elf.code_address(symbol.value))
    texts = dict(
        _by_label(run([objdump, "-d", "--no-show-raw-insn", str(program)], 3600))
    )
    return {
        name: [
            word
            for start in starts[name]
            for word in _PLACEMENT.sub("", texts.get(start, "")).split()
        ]
        for name in names
    }


def _by_label(listing: str) -> Iterator[tuple[int, str]]:
    parts = _LABEL.split(listing)
    for address, text in zip(parts[1::2], parts[2::2], strict=True):
        yield int(address, 16), text.partition("\n\n")[0] + "\n"
