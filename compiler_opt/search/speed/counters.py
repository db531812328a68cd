"""Counts the instructions that a command runs, by valgrind or by a plugin in QEMU."""

import collections
import dataclasses
import functools
import os
import re
import shlex
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from compiler_opt.base.errors import UserError
from compiler_opt.binary.elf import ElfFile, is_elf
from compiler_opt.toolchain.clang import Clang
from compiler_opt.toolchain.host_library import host_library
from compiler_opt.toolchain.process import ToolError, run

_PLUGIN = Path(__file__).with_name("count_instructions.c")
_EMULATOR = re.compile(r"qemu-(system-)?(arm|aarch64|riscv(32|64)|i386|x86_64)")
# The wrapper takes a program's place, and the program gets this ending.
_REAL = ".real"
_CALLGRIND = """--tool=callgrind --dump-instr=yes --dump-line=no --skip-plt=no
    --compress-pos=no --compress-strings=no -q""".split()
ByAddress = collections.Counter[int]


@dataclasses.dataclass
class Counts:
    # With those of the libraries.
    total: int = 0
    # By program: how often the instruction at each of its addresses ran.
    programs: dict[str, ByAddress] = dataclasses.field(
        default_factory=lambda: collections.defaultdict(ByAddress)
    )


def find_valgrind() -> str:
    if not (valgrind := shutil.which("valgrind")):
        raise UserError(
            "valgrind counts the instructions of a --benchmark, and is not on PATH. On "
            "Debian or Ubuntu: apt-get install valgrind"
        )
    return valgrind


def emulators() -> dict[str, Path]:
    """The first of each name on PATH."""
    found = (p for f in os.get_exec_path()[::-1] for p in Path(f).glob("qemu-*"))
    return {p.name: p.absolute() for p in found if _EMULATOR.fullmatch(p.name)}


@functools.cache
def plugin_for_qemu(emulator: Path) -> Path:
    try:
        release = re.search(r"version (\d+)", run([str(emulator), "-version"], 60))
        # QEMU 9 refuses the first version, for a change that does not touch us.
        version = 1 if release and int(release[1]) < 9 else 2
        return host_library(_PLUGIN, f"-DINTERFACE_VERSION={version}")
    except ToolError as error:
        raise UserError(f"Cannot count instructions in {emulator}: {error}") from None


def _write_script(path: Path, argv: Sequence[object]) -> None:
    path.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, argv))} "$@"\n')
    path.chmod(0o755)


def count_natively(
    programs: Iterable[Path], libraries: Iterable[Path], output: Path, clang: Clang
) -> None:
    """Puts a wrapper in the place of each program."""
    for path in (*(programs := list(programs)), *libraries):
        # valgrind gives up on the debug information of a newer compiler.
        if ElfFile(path.read_bytes()).section_named(b".debug_info"):
            objcopy = clang.tool("llvm-objcopy") or "objcopy"
            run([objcopy, "--strip-debug", str(path)], 600)
    # valgrind expands each % in this name.
    pattern = f"{output}/callgrind".replace("%", "%%") + ".%p"
    for path in programs:
        real = path.rename(f"{path}{_REAL}")
        options = [*_CALLGRIND, f"--callgrind-out-file={pattern}"]
        _write_script(path, [find_valgrind(), *options, real])


def count_in_emulators(output: Path) -> dict[str, str]:
    """Returns the variables with which a command finds our wrappers of QEMU."""
    (wrappers := output / "bin").mkdir()
    found = emulators()
    for name, emulator in found.items():
        plugin = plugin_for_qemu(found[min(found)])
        _write_script(
            wrappers / name, [emulator, "-plugin", str(plugin).replace(",", ",,")]
        )
    path = os.pathsep.join([str(wrappers), *os.get_exec_path()])
    return {"PATH": path, "COMPILER_OPT_COUNTS": str(output)}


def read_counts(output: Path, files: Mapping[str, Path], main: str) -> Counts:
    """QEMU does not say which file it ran, so that is taken to be `main`."""
    counts = Counts()
    names = {f"{p.resolve()}{end}": n for n, p in files.items() for end in ("", _REAL)}
    for path in output.glob("callgrind.*"):
        for file, found in parse_callgrind(os.fsdecode(path.read_bytes())).items():
            counts.total += found.total()
            if file in names:
                counts.programs[names[file]].update(found)
    for path in output.glob("qemu.*"):
        code_start, *numbers = map(int, path.read_bytes().split())
        shift = _load_shift(files[main].read_bytes(), code_start)
        counts.total += sum(numbers[1::2])
        for address, runs in zip(numbers[::2], numbers[1::2], strict=True):
            counts.programs[main][address - shift] += runs
    return counts


def _load_shift(program: bytes, code_start: int) -> int:
    if not (code_start and is_elf(program) and ElfFile.is_shared(program)):
        return 0
    return code_start - ElfFile(program).first_code_segment


def parse_callgrind(text: str) -> dict[str, ByAddress]:
    """By file. The line after a call has all that the call ran, and is left out."""
    files = collections.defaultdict[str, ByAddress](ByAddress)
    file, is_call = "", False
    for line in text.split("\n"):
        if line.startswith("0x") and not is_call:
            address, _, runs = line.partition(" ")
            files[file][int(address, 16)] += int(runs or 0)
        elif line.startswith("ob="):
            file = line.removeprefix("ob=")
        is_call = line.startswith("calls=")
    return dict(files)
