"""Takes from an LTO link the modules that the linker optimises.

They serve what cannot use the link itself: MLGO's tools, traces and the channel.
"""

import dataclasses
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.corpus.command_line import Command, without_flags, without_lto
from compiler_opt.corpus.links import LinkStep
from compiler_opt.corpus.relink import Link, relink, run_in
from compiler_opt.toolchain.clang import Clang
from compiler_opt.toolchain.driver import optimization_level
from compiler_opt.toolchain.process import ToolError, run

_IMPORTED, _MERGED = ".3.import.bc", ".0.2.internalize.bc"


@dataclasses.dataclass(frozen=True)
class LinkTimeModule:
    name: str
    bitcode: bytes
    # ThinLTO's. The one merged module of full LTO has none.
    index: bytes | None


def link_time_modules(link: Link, clang: Clang) -> list[LinkTimeModule]:
    flags = [
        "--save-temps=import",
        "--save-temps=internalize",
        "--thinlto-emit-index-files",
    ]
    if link.step.is_wasm:
        flags[:2] = ["--save-temps"]
        del flags[1 if clang.major < 20 else 2 :]
    modules = []
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        # A link of its own, because lld writes these files beside its inputs.
        output = relink(link, clang, scratch, run_in, flags).program
        for path in sorted(scratch.rglob(f"*{_IMPORTED}")):
            stem = path.name.removesuffix(_IMPORTED)
            index = path.with_name(f"{stem}.thinlto.bc").read_bytes()
            # An archive's member is called "libx.a(y.o at 1234)".
            name = re.sub(r"\((.*) at \d+\)$", r"/\1", stem)
            modules.append(LinkTimeModule(name, path.read_bytes(), index))
        merged = output.with_name(output.name + _MERGED)
        if merged.exists():
            modules.append(LinkTimeModule("merged", merged.read_bytes(), None))
    return modules


def link_time_command(compile_command: Sequence[str], step: LinkStep) -> Command:
    """The -cc1 command nearest to what the linker does with bitcode."""
    levels = re.findall(r"(?:plugin-opt=|lto-)O(\d)", " ".join(step.arguments))
    return (
        *without_flags(
            without_lto(compile_command), [optimization_level(compile_command)]
        ),
        f"-O{levels[-1] if levels else 2}",
        "-ffunction-sections",
        "-fdata-sections",
    )


def foreign_command(module: LinkTimeModule, step: LinkStep, clang: Clang) -> Command:
    """The same, where no compile shows it. Each function knows its own processor."""
    if not (reader := clang.tool("llvm-dis")):
        raise ToolError(f"llvm-dis is missing (apt-get install llvm-{clang.major})")
    with tempfile.NamedTemporaryFile() as file:
        Path(file.name).write_bytes(module.bitcode)
        text = run([reader, "--materialize-metadata", file.name, "-o", "-"], 3600)
    triple = re.search(r'^target triple = "(.+)"$', text, re.MULTILINE)
    command = ["-cc1", "-triple", triple[1] if triple else clang.target, "-emit-obj"]
    command += ["-mrelocation-model", "pic", "-pic-level", "2"]
    return link_time_command(command, step)
