"""Records a link, with a copy of every file that the linker read."""

import os
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from compiler_opt.corpus.capture.archive import archive_members, is_archive
from compiler_opt.corpus.capture.records import Records, first_error
from compiler_opt.corpus.link_line import for_relink, is_lld, link_output
from compiler_opt.llvm.bitcode import is_bitcode
from compiler_opt.llvm.elf import is_elf
from compiler_opt.llvm.process import ToolError, run
from compiler_opt.llvm.sizes import measure_elf

_LINK_SECONDS = 3600


def record_link(records: Records, argv: Sequence[str], cwd: Path) -> None:
    """Call it after the link has succeeded."""
    name = link_output(argv[1:])
    if name is None or not (cwd / name).is_file():
        return  # The linker was only asked for its version, say.
    program = (cwd / name).read_bytes()
    if {"-r", "--relocatable", "-Ur", "-i"} & set(argv):
        records.skip(name, "a partial link, whose modules count as not linked")
    elif not is_elf(program):
        records.skip(name, "a link whose output is not ELF")
    else:
        arguments = for_relink(argv[0], argv[1:])
        try:
            inputs = _inputs(records, argv[0], arguments, cwd)
        except ToolError as error:
            records.skip(name, f"a link that cannot be repeated: {first_error(error)}")
            return
        records.add(
            "link",
            output=os.path.normpath(cwd / name),
            linker=argv[0],
            directory=str(cwd),
            arguments=arguments,
            inputs=inputs,
            built_bytes=measure_elf(program).text,
        )


def _inputs(
    records: Records, linker: str, arguments: Sequence[str], cwd: Path
) -> dict[str, Any]:
    """Links once more, into a scratch folder, and has the linker say what it read."""
    with tempfile.TemporaryDirectory() as scratch:
        listing = Path(scratch, "inputs.d")
        extra = ["-t", "-t", f"--dependency-file={listing}", "-o", f"{scratch}/out"]
        if is_lld(linker):
            extra.append("--lto-O0")
        trace = run([linker, *arguments, *extra], _LINK_SECONDS, cwd=cwd)
        paths = dependencies(os.fsdecode(listing.read_bytes()), cwd)
    inputs: dict[str, Any] = {}
    for path in paths:
        data = path.read_bytes()
        if is_archive(data):
            inputs[os.path.normpath(path)] = [
                {
                    "name": os.path.basename(name),
                    "file": records.keep(content),
                    "used": _is_traced(trace, path.name, name),
                }
                for name, content in archive_members(data, path.parent)
            ]
        elif is_bitcode(data) and not is_lld(linker):
            raise ToolError("LTO is recorded only with lld; add -fuse-ld=lld")
        else:
            inputs[os.path.normpath(path)] = records.keep(data)
    return inputs


def dependencies(makefile: str, cwd: Path) -> list[Path]:
    """The files in a linker's dependency file, which gives each an empty rule."""
    paths = []
    for name in dict.fromkeys(re.findall(r"^(.+):$", makefile, re.MULTILINE)):
        # lld escapes names for make, and GNU ld does not.
        unescaped = re.sub(r"\\([ #])", r"\1", name).replace("$$", "$")
        paths.append(cwd / name if (cwd / name).exists() else cwd / unescaped)
    return paths


def _is_traced(trace: str, archive: str, member: str) -> bool:
    """Whether the linker took a member. Each has its own way of saying so."""
    if f"{archive}({member})" in trace or f"{archive}){member}\n" in trace:
        return True
    return f"/{os.path.basename(member)}\n" in trace or f"\n{member}\n" in trace
