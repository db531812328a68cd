"""Records a link, with a copy of every file that the linker read."""

import contextlib
import os
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from compiler_opt.binary.bitcode import is_bitcode
from compiler_opt.binary.regions import PRINT_USAGE, parse_usage
from compiler_opt.binary.sizes import can_measure, measure_bytes
from compiler_opt.binary.wasm import is_wasm
from compiler_opt.corpus.capture.archive import archive_members, is_archive, is_thin
from compiler_opt.corpus.capture.records import Records, first_error
from compiler_opt.toolchain.link_line import (
    dependencies,
    for_relink,
    is_lld,
    is_partial,
    link_output,
    links_with_policy,
    named_files,
)
from compiler_opt.toolchain.process import ToolError, supervised

_LINK_SECONDS = 3600


def record_link(records: Records, argv: Sequence[str], cwd: Path) -> None:
    """Call it after the link has succeeded."""
    name = link_output(argv[1:])
    if name is None or not (cwd / name).is_file():
        return  # The linker was only asked for its version, say.
    program = (cwd / name).read_bytes()
    if not can_measure(program):
        return records.skip(name, "a link whose output is neither ELF nor WebAssembly")
    size = measure_bytes(program)
    try:
        _add(
            records,
            argv,
            cwd,
            _traced(argv, cwd, is_wasm=is_wasm(program)),
            built_bytes=size.text,
            built_data_bytes=size.data,
            made=records.keep(program),
            is_wasm=is_wasm(program),
        )
    except ToolError as error:
        records.skip(name, f"a link that cannot be repeated: {first_error(error)}")
        records.add("unrecorded", output=os.path.normpath(cwd / name))


def record_failed_link(records: Records, argv: Sequence[str], cwd: Path) -> None:
    """Records it if a memory region is full. A relink will show if that is all."""
    if link_output(argv[1:]) and not is_partial(argv):
        traced = _traced(argv, cwd, has_failed=True)
        regions = parse_usage(traced.printed)
        if full := {region.name: region.size for region in regions if not region.fits}:
            _add(records, argv, cwd, traced, made="", full_regions=full)


class _Traced(NamedTuple):
    printed: str
    paths: list[Path]


def _traced(
    argv: Sequence[str], cwd: Path, has_failed: bool = False, is_wasm: bool = False
) -> _Traced:
    """Links once more, into a scratch folder, and has the linker say what it read.

    A cheaper LTO would take other members of a library, and might not fit its region.
    """
    with tempfile.TemporaryDirectory() as scratch:
        listing, printed = Path(scratch, "inputs.d"), list[str]()
        listing.touch()
        again = [argv[0], *for_relink(argv[0], argv[1:]), *[PRINT_USAGE] * has_failed]
        again += [f"--{'reproduce' if is_wasm else 'dependency-file'}={listing}"]
        again += ["-t", "-t", "-o", f"{scratch}/out"]
        with (
            contextlib.suppress(*[ToolError] * has_failed),
            supervised(again, _LINK_SECONDS, cwd=cwd, output=printed),
        ):
            pass
        paths = (
            _reproduced(listing)
            if is_wasm
            else dependencies(os.fsdecode(listing.read_bytes()), cwd, argv)
        )
    return _Traced("".join(printed), [*paths, *named_files(again[1:-5], cwd)])


def _reproduced(archive: Path) -> list[Path]:
    """wasm-ld lists its inputs only by packing them, each under its own path."""
    import tarfile

    with tarfile.open(archive) as packed:
        paths = [Path("/", name.partition("/")[2]) for name in packed.getnames()]
    return [path for path in paths if path.is_file()]


def _add(
    records: Records, argv: Sequence[str], cwd: Path, traced: _Traced, **outcome: Any
) -> None:
    records.add(
        "earlier" if is_partial(argv) else "link",
        output=os.path.normpath(cwd / str(link_output(argv[1:]))),
        linker=argv[0],
        directory=str(cwd),
        arguments=for_relink(argv[0], argv[1:]),
        had_policy=links_with_policy(argv),
        **_inputs(records, argv[0], *traced),
        **outcome,
    )


def _inputs(
    records: Records, linker: str, trace: str, paths: Sequence[Path]
) -> dict[str, Any]:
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
            # A thin archive's member may be named after the regular one that holds it.
            used = _is_traced(trace, "" if is_thin(data) else path.name, name)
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
