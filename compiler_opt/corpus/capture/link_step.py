"""Records a link, with a copy of every file that the linker read."""

import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from compiler_opt.base.files import digest
from compiler_opt.corpus.capture.archive import archive_members, is_archive, is_thin
from compiler_opt.corpus.capture.records import Records, first_error
from compiler_opt.corpus.link_line import (
    dependencies,
    for_relink,
    is_lld,
    link_output,
    links_with_policy,
)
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
            records.add("unrecorded", output=os.path.normpath(cwd / name))
            return
        size = measure_elf(program)
        records.add(
            "link",
            output=os.path.normpath(cwd / name),
            linker=argv[0],
            directory=str(cwd),
            arguments=arguments,
            **inputs,
            built_bytes=size.text,
            built_data_bytes=size.data,
            had_policy=links_with_policy(argv),
            made=digest(program),
        )


def _inputs(
    records: Records, linker: str, arguments: Sequence[str], cwd: Path
) -> dict[str, Any]:
    """Links once more, into a scratch folder, and has the linker say what it read.

    A cheaper LTO would take other members of a library, and might not fit its region.
    """
    with tempfile.TemporaryDirectory() as scratch:
        listing = Path(scratch, "inputs.d")
        extra = ["-t", "-t", f"--dependency-file={listing}", "-o", f"{scratch}/out"]
        trace = run([linker, *arguments, *extra], _LINK_SECONDS, cwd=cwd)
        paths = dependencies(os.fsdecode(listing.read_bytes()), cwd)
    inputs: dict[str, Any] = {}
    whole, has_bitcode = {}, False
    for path in paths:
        data = path.read_bytes()
        if not is_archive(data):
            inputs[os.path.normpath(path)] = records.keep(data)
            has_bitcode |= is_bitcode(data)
            continue
        if not is_thin(data):
            whole[os.path.normpath(path)] = records.keep(data)
        members = inputs[os.path.normpath(path)] = []
        for name, content in archive_members(data, path.parent):
            used = _is_traced(trace, path.name, name)
            has_bitcode |= used and is_bitcode(content)
            members.append(
                {
                    "name": os.path.basename(name),
                    "file": records.keep(content),
                    "used": used,
                }
            )
    if has_bitcode and not is_lld(linker):
        raise ToolError("LTO is recorded only with lld; add -fuse-ld=lld")
    return {"inputs": inputs, "whole": whole, "has_bitcode": has_bitcode}


def _is_traced(trace: str, archive: str, member: str) -> bool:
    """Whether the linker took a member. Each has its own way of saying so."""
    if f"{archive}({member})" in trace or f"{archive}){member}\n" in trace:
        return True
    return f"/{os.path.basename(member)}\n" in trace or f"\n{member}\n" in trace
