"""What one linked program takes: flash, RAM and stack."""

import collections
import dataclasses
import functools
import gzip
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec

from compiler_opt.binary.image import KINDS, Item, items_of, wasm_items
from compiler_opt.binary.memory_map import MemoryMap
from compiler_opt.binary.regions import Region
from compiler_opt.binary.stack import Chain
from compiler_opt.binary.wasm import WasmFile, is_wasm
from compiler_opt.build.jobs import JobResult
from compiler_opt.build.link_memory import memory_map_of
from compiler_opt.build.origins import Origins
from compiler_opt.corpus.relink import Link
from compiler_opt.report.stacks import StackOptions, deepest_chains
from compiler_opt.toolchain.clang import Clang
from compiler_opt.toolchain.process import ToolError


class Use(NamedTuple):
    flash: int = 0
    ram: int = 0


@dataclasses.dataclass(frozen=True)
class Section:
    name: str
    size: int
    # Where it runs. The region is "" under an operating system.
    address: int
    region: str
    # Where it is stored, if it is.
    load_address: int | None
    load_region: str
    # The part of `size` that only fills what others have left.
    free: int


@dataclasses.dataclass(frozen=True)
class Footprint:
    # Every breakdown sums these, and so adds up.
    symbols: tuple[Item, ...]
    regions: tuple[Region, ...] = ()
    # By entry point. Reset, handlers and tasks come first, and then the deepest.
    stack: dict[str, Chain] = dataclasses.field(default_factory=dict)
    # Of WebAssembly, which is mostly downloaded.
    gzip: int | None = None
    sections: tuple[Section, ...] = ()
    # Of a firmware: the length of what `objcopy -O binary` writes.
    image_bytes: int | None = None

    @classmethod
    def of(
        cls, memory: MemoryMap, file_at: Callable[[int], str] = lambda address: ""
    ) -> "Footprint":
        sections = tuple(
            Section(
                span.name,
                span.section.size,
                span.section.address,
                span.region,
                span.load_address,
                span.load_region,
                span.free,
            )
            for span in memory.spans
            if span.section.size
        )
        is_firmware = any(section.region for section in sections)
        return cls(
            tuple(items_of(memory, file_at)),
            memory.regions,
            sections=sections,
            image_bytes=memory.image_bytes if is_firmware else None,
        )

    @classmethod
    def of_wasm(cls, program: bytes) -> "Footprint":
        file = WasmFile(program)
        return cls(tuple(wasm_items(file)), gzip=len(gzip.compress(file.shipped)))

    @property
    def free_sections(self) -> set[str]:
        return {each.name for each in self.sections if each.free == each.size}

    def stack_warnings(self, program: str) -> Iterator[str]:
        """A script's section may be only the least stack, so this fails no gate."""
        own = [s for s in self.sections if "stack" in s.name and s.load_address is None]
        for entry, chain in list(self.stack.items())[:1] if own else ():
            if not chain.is_guessed and chain.bytes > (
                room := sum(s.size for s in own)
            ):
                yield (
                    f"In {program}, {entry} needs {chain.bytes:,} bytes of stack, and "
                    f"{own[0].name} has only {room:,}."
                )

    def without(self, sections: set[str]) -> "Footprint":
        kept = (item for item in self.symbols if item.section not in sections)
        return dataclasses.replace(self, symbols=tuple(kept))

    @functools.cached_property
    def total(self) -> Use:
        return self.by(lambda item: "").get("", Use())

    @property
    def kinds(self) -> dict[str, int]:
        found = self.by(lambda item: item.kind)
        return {kind: found.get(kind, Use()).flash for kind in KINDS}

    def by(self, key: Callable[[Item], str]) -> dict[str, Use]:
        flash, ram = collections.Counter[str](), collections.Counter[str]()
        for item in self.symbols:
            flash[key(item)] += item.flash
            ram[key(item)] += item.ram
        return {name: Use(flash[name], ram[name]) for name in flash}

    def to_json(self) -> dict[str, Any]:
        return {
            **self.total._asdict(),
            "kinds": self.kinds,
            **msgspec.to_builtins(self),
        }


class Change(NamedTuple):
    """Of a section or a symbol."""

    name: str
    before: Use
    after: Use

    @property
    def growth(self) -> Use:
        return Use(
            self.after.flash - self.before.flash, self.after.ram - self.before.ram
        )


def symbol_or_rest(item: Item) -> str:
    if item.kind == "padding":
        return item.section
    return item.name or f"(no symbol, in {item.section})"


@dataclasses.dataclass(frozen=True)
class Footprints:
    """Of one program, built in two ways."""

    before: Footprint
    after: Footprint
    # The frames that grew, by the most first: each one's bytes before and after.
    grown_frames: dict[str, tuple[int, int]] = dataclasses.field(default_factory=dict)

    @property
    def total(self) -> Change:
        return Change("", self.before.total, self.after.total)

    def changes(self, key: Callable[[Item], str]) -> list[Change]:
        """The largest first."""
        old, new = self.before.by(key), self.after.by(key)
        every = (Change(n, old.get(n, Use()), new.get(n, Use())) for n in old | new)
        changed = (change for change in every if change.before != change.after)
        return sorted(changed, key=lambda c: (-max(map(abs, c.growth)), c.name))

    def chains(self) -> Iterator[tuple[str, Chain | None, Chain]]:
        for entry, chain in self.after.stack.items():
            yield entry, self.before.stack.get(entry), chain

    def to_json(self) -> dict[str, Any]:
        return {
            "baseline": self.before.to_json(),
            "policy": self.after.to_json(),
            "grown_frames": self.grown_frames,
        }


def measure_footprints(
    before: JobResult,
    after: JobResult,
    clang: Clang,
    stack: StackOptions,
    caveats: list[str],
) -> Footprints:
    """Of two links that kept their programs. Says in `caveats` what it cannot find."""
    outcomes = [before] if before is after else [before, after]
    prints = [_footprint_of(each, clang, caveats) for each in outcomes]
    found = (stack.use_of(each.file.path.read_bytes(), caveats) for each in outcomes)
    if not (uses := list(filter(None, found))):
        return Footprints(prints[0], prints[-1])
    entries = uses[0].entry_points()
    prints = [
        dataclasses.replace(each, stack=deepest_chains(use, entries))
        for each, use in zip(prints, uses, strict=True)
    ]
    old, new = uses[0].graph.frames, uses[-1].graph.frames
    grown = (name for name in new if new[name] > old.get(name, new[name]))
    ranked = sorted(grown, key=lambda name: (old[name] - new[name], name))
    return Footprints(prints[0], prints[-1], {n: (old[n], new[n]) for n in ranked})


def _footprint_of(outcome: JobResult, clang: Clang, caveats: list[str]) -> Footprint:
    link, program = outcome.unit, outcome.file.path.read_bytes()
    assert isinstance(link, Link)
    if is_wasm(program):
        found = Footprint.of_wasm(program)
    else:
        found = Footprint.of(memory_map_of(link, program, caveats))
    try:
        source_of: Callable[[Item], str] = Origins(link, clang).of
    except ToolError as error:
        caveats.append(f"Symbols have no source files, since {error}.")
        source_of = lambda item: ""  # noqa: E731
    items = (
        dataclasses.replace(item, source=source_of(item)) for item in found.symbols
    )
    return dataclasses.replace(
        found, symbols=tuple(items), regions=outcome.memory.regions
    )
