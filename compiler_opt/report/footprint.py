"""What one linked program takes: flash, RAM and stack."""

import collections
import dataclasses
import functools
import gzip
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import msgspec

from compiler_opt.binary.call_graph import CallGraph
from compiler_opt.binary.image import KINDS, Item, items_of
from compiler_opt.binary.regions import Region
from compiler_opt.binary.stack import Chain, StackUse
from compiler_opt.binary.wasm import WasmFile, is_wasm
from compiler_opt.build.jobs import JobResult
from compiler_opt.build.origins import Origins
from compiler_opt.corpus.relink import Link
from compiler_opt.toolchain.clang import Clang
from compiler_opt.toolchain.process import ToolError


class Use(NamedTuple):
    flash: int = 0
    ram: int = 0


@dataclasses.dataclass(frozen=True)
class Footprint:
    # Every breakdown sums these, and so adds up.
    symbols: tuple[Item, ...]
    regions: tuple[Region, ...] = ()
    # By entry point, deepest first.
    stack: dict[str, Chain] = dataclasses.field(default_factory=dict)
    # Of WebAssembly, which is mostly downloaded.
    gzip: int | None = None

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
        own = msgspec.to_builtins([self.regions, self.stack, self.symbols])
        named = zip(("regions", "stack", "symbols"), own, strict=True)
        return {
            **self.total._asdict(),
            "kinds": self.kinds,
            "gzip": self.gzip,
            **dict(named),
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
    before: JobResult, after: JobResult, clang: Clang, caveats: list[str]
) -> Footprints:
    """Of two links that kept their programs. Says in `caveats` what it cannot find."""
    outcomes = [before] if before is after else [before, after]
    prints = [
        Footprint(_items(e, clang, caveats), e.regions, gzip=_gzip_bytes(e))
        for e in outcomes
    ]
    try:
        uses = [StackUse(CallGraph(e.file.path, clang)) for e in outcomes]
    except ToolError as error:
        caveats.append(f"The stack is not measured, since {error}.")
        return Footprints(prints[0], prints[-1])
    entries = uses[0].entry_points()
    prints = [
        dataclasses.replace(each, stack=_deepest(use, entries))
        for each, use in zip(prints, uses, strict=True)
    ]
    old, new = uses[0].graph.frames, uses[-1].graph.frames
    grown = (name for name in new if new[name] > old.get(name, new[name]))
    ranked = sorted(grown, key=lambda name: (old[name] - new[name], name))
    return Footprints(prints[0], prints[-1], {n: (old[n], new[n]) for n in ranked})


def _gzip_bytes(outcome: JobResult) -> int | None:
    data = outcome.file.path.read_bytes()
    return len(gzip.compress(WasmFile(data).shipped)) if is_wasm(data) else None


def _items(outcome: JobResult, clang: Clang, caveats: list[str]) -> tuple[Item, ...]:
    items = items_of(outcome.file.path.read_bytes(), outcome.regions)
    assert isinstance(outcome.unit, Link)
    try:
        origins = Origins(outcome.unit, clang)
    except ToolError as error:
        caveats.append(f"Symbols have no source files, since {error}.")
        return tuple(dataclasses.replace(item, source="") for item in items)
    return tuple(dataclasses.replace(i, source=origins.of(i)) for i in items)


def _deepest(use: StackUse, entries: dict[str, list[str]]) -> dict[str, Chain]:
    chains = {e: c for e, names in entries.items() if (c := use.chain_from(names))}
    return dict(sorted(chains.items(), key=lambda item: -item[1].bytes))
