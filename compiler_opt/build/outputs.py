"""Sizes what a job has made, on its worker."""

import collections
import dataclasses
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

from compiler_opt.binary.elf import parsed
from compiler_opt.binary.sizes import FunctionSize, ObjectSize, measure, measure_bytes
from compiler_opt.build.estimate import dynamic_tables
from compiler_opt.build.jobs import Job, JobResult, Part
from compiler_opt.build.kept_symbols import kept_symbols
from compiler_opt.build.link_memory import memory_use
from compiler_opt.corpus.corpus import Module
from compiler_opt.corpus.gnu_lto import LTO_OBJECT
from compiler_opt.corpus.relink import BEFORE_WASM_OPT, Link
from compiler_opt.toolchain.link_line import is_position_independent

_PIC_COMPILE = {"-pic-level", "-fPIC", "-fpic", "-fPIE", "-fpie"}


def sized_object(job: Job, output: Path, llvm_size: str | None) -> JobResult:
    module = job.unit
    assert isinstance(module, Module)
    if module.is_lto_source and output.exists():
        return JobResult(job, ObjectSize(0, 0, {}))  # Only the link can size it.
    size = measure(output, llvm_size, functions=job.itemize or bool(job.analysis))
    if not job.itemize:
        return JobResult(job, size)
    tables = dynamic_tables(
        output.read_bytes(), bool(_PIC_COMPILE & set(module.command))
    )
    return JobResult(job, size, parts={module.name: Part(size, tables)})


def sized_program(
    job: Job, output: Path, folder: Path, has_overflowed: bool
) -> JobResult:
    """A function's bytes include the unwind tables that it has in LTO's objects."""
    link = job.unit
    assert isinstance(link, Link)
    is_itemized = job.itemize or bool(job.analysis)
    size = measure(output, functions=is_itemized)
    if link.step.wasm_opt:
        named = measure(folder / BEFORE_WASM_OPT, functions=is_itemized)
        size = dataclasses.replace(size, functions=named.functions)
    memory = memory_use(link, output.read_bytes(), has_overflowed)
    text, data_bytes = size.whole.less(memory.filler)
    # A link is exact, where an object's share of one is only expected.
    size = dataclasses.replace(
        size, text=text, data=data_bytes, exclusive=text, shared={}, shared_data={}
    )
    parts: dict[str, Part] = {}
    if link.step.is_wasm and link.step.lto and is_itemized:
        parts[f"{link.name}/merged"] = Part(size)
    objects = sorted(folder.glob(f"{LTO_OBJECT}*") if is_itemized else ())
    for path in objects:
        data = path.read_bytes()
        if not data or not (sized := measure_bytes(data, functions=True)).text:
            continue
        source = "".join(parsed(data).source_files[:1])
        name = f"{link.name}/{'merged' if path.name == LTO_OBJECT else source}"
        name += f"~{path.name.removeprefix(LTO_OBJECT)}" * (name in parts)
        is_pic = is_position_independent(link.step.arguments)
        parts[name] = Part(sized, dynamic_tables(data, is_pic))
    functions = with_tables(size.functions, (part.size for part in parts.values()))
    slim = {
        name: Part(dataclasses.replace(part.size, functions={}), part.tables)
        for name, part in parts.items()
    }
    size = dataclasses.replace(size, functions=functions)
    kept = frozenset[str]()
    if objects and not job.recipe.changes_code:
        kept = kept_symbols(link, ((path.name, path) for path in objects))
    return JobResult(job, size, parts=slim, memory=memory, kept_by_lto=kept)


def merged_functions(objects: Iterable[ObjectSize]) -> dict[str, FunctionSize]:
    """A link keeps the first copy of a shared function, and every static one."""
    found: dict[str, FunctionSize] = {}
    for size in objects:
        for name, function in size.functions.items():
            twin = found.setdefault(name, function)
            if twin is not function and function.shared_key is None:
                found[name] = twin._replace(
                    bytes=twin.bytes + function.bytes, code=twin.code + function.code
                )
    return found


def with_tables(
    linked: Mapping[str, FunctionSize], objects: Iterable[ObjectSize]
) -> dict[str, FunctionSize]:
    """A program's symbols cover only code. Its objects know each function's tables."""
    compiled = merged_functions(objects)
    return {
        name: f._replace(bytes=f.bytes + own.bytes - own.code)
        if (own := compiled.get(name))
        else f
        for name, f in linked.items()
    }


def fold_shares(
    linked: Mapping[str, FunctionSize], names: Collection[str]
) -> dict[str, float]:
    """Each one's share of its place, for those of `names` that the link has kept."""
    live = {name: f.place for name, f in linked.items() if name in names}
    copies = collections.Counter(live.values())
    return {name: 1 / copies[place] for name, place in live.items()}
