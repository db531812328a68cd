"""Moves the files of a GCC build to clang, as many as compile and link."""

import collections
import functools
import os
from collections.abc import Collection, Iterable, Sequence

from compiler_opt.binary.elf import ElfFile, is_elf_object
from compiler_opt.binary.image import stem_of
from compiler_opt.binary.sizes import measure_bytes
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built, Failed
from compiler_opt.corpus.capture.gcc import refusal
from compiler_opt.corpus.capture.records import first_error
from compiler_opt.corpus.links import source_of
from compiler_opt.corpus.relink import Link
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.search.changes import ban_of

_FOR_SPEED = "it is compiled for speed, and --allow does not name speed-code"


class Port:
    def __init__(
        self, builder: Builder, baseline: Built, allows_speed_code: bool
    ) -> None:
        self._builder, self._baseline = builder, baseline
        steps = builder.plan.steps
        self.for_speed = {source_of(name) for step in steps for name in step.for_speed}
        self.files = builder.plan.gcc_files
        # Why each of these files cannot move.
        self.stayed = {name: why for step in steps for name, why in step.stayed.items()}
        self.stayed |= dict.fromkeys(
            () if allows_speed_code else sorted(self.for_speed), _FOR_SPEED
        )
        # What clang saves of each file, before any of our changes.
        self.savings: dict[str, int] = {}

    @functools.cached_property
    def unmoved(self) -> Recipe:
        release = self._builder.plan.llvm_major
        compilers = dict.fromkeys([*self.files, *self.stayed], "gcc")
        targets = (
            module.target or "" for module in self._builder.plan.described_modules
        )
        flags = frozenset(
            ["no-stack-note"] * all("linux" not in each for each in targets)
        )
        return Recipe().changed(compilers=compilers, clang_release=release, flags=flags)

    @functools.cached_property
    def _objects(self) -> list[tuple[str, bytes]]:
        """GCC's, each with its file."""
        units = (outcome.unit for outcome in self._baseline.links.values())
        inputs = (
            item
            for unit in units
            if isinstance(unit, Link)
            for item in unit.inputs.items()
        )
        return [
            (source_of(p.module), path.read_bytes()) for p, path in inputs if p.module
        ]

    def moved(self, banned: Collection[str]) -> Built:
        names = [
            n
            for n in self.files
            if n not in self.stayed and ban_of("clang", n) not in banned
        ]
        built = self._build(names, self._baseline)
        if isinstance(built, Failed) and (
            refused := [f for f in built.failures if not isinstance(f.job.unit, Link)]
        ):
            self.stayed |= {
                source_of(f.job.unit.name): refusal(Exception(f.message))
                for f in refused
            }
            names = [name for name in names if name not in self.stayed]
            built = self._build(names, self._baseline)
        if isinstance(built, Failed):
            unmoved = self._build([], self._baseline)
            built = self._with_most_of(
                names, unmoved if isinstance(unmoved, Built) else self._baseline
            )
        savings = collections.Counter[str]()
        for name, data in self._objects:
            savings[name] += measure_bytes(data).whole.flash
        for name, outcome in built.compiles.items():
            savings[source_of(name)] -= outcome.size.whole.flash
            self._homes.add(source_of(name), outcome.file.path.read_bytes())
        self.savings = {name: savings[name] for name in built.recipe.ported}
        return built

    def _build(self, names: Iterable[str], base: Built) -> Built | Failed:
        return self._builder.build(self.unmoved.porting(names), base, cached=True)

    def _with_most_of(self, names: Sequence[str], good: Built) -> Built:
        """Halves those that do not link, until each is a single file."""
        built = self._build([*good.recipe.ported, *names], good)
        if isinstance(built, Built):
            return built
        if len(names) <= 1:
            problem = first_error(Exception(built.failures[0].message)).rpartition(
                ": "
            )[2]
            self.stayed |= dict.fromkeys(
                names, f"clang's object does not link: {problem}"
            )
            return good
        half = len(names) // 2
        return self._with_most_of(names[half:], self._with_most_of(names[:half], good))

    @functools.cached_property
    def _homes(self) -> "_Homes":
        homes = _Homes()
        for name, data in self._objects:
            homes.add(name, data)
        return homes

    def files_of(self, symbols: Iterable[str]) -> set[str]:
        return {
            file for symbol in symbols for file in self._homes.files[stem_of(symbol)]
        }

    def reasons(self, recipe: Recipe, banned: Collection[str]) -> dict[str, str]:
        """For each file that stays with GCC."""
        return {
            name: self.stayed.get(name)
            or (
                "clang's code fails a check"
                if ban_of("clang", name) in banned
                else "that is smaller"
            )
            for name in self.unmoved.compilers
            if name not in recipe.ported
        }


class _Homes:
    """The files that define each symbol."""

    def __init__(self) -> None:
        self.files = collections.defaultdict[str, set[str]](set)

    def add(self, file: str, data: bytes) -> None:
        elf = ElfFile(data) if is_elf_object(data) else None
        for symbol in elf.symbols if elf else ():
            if elf and symbol.section and symbol.size:
                self.files[stem_of(os.fsdecode(elf.symbol_name(symbol)))].add(file)
