"""Compares a linked program with the user's own, in all that must stay the same."""

import functools
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from compiler_opt.base.errors import some_of
from compiler_opt.binary.call_graph import CallGraph
from compiler_opt.binary.elf import ElfFile, is_elf
from compiler_opt.binary.global_pointer import doubt_about_gp
from compiler_opt.binary.interface import Interface, interface_of
from compiler_opt.binary.placement import Crossing, Placement
from compiler_opt.build.built import Built
from compiler_opt.build.cache import Blob
from compiler_opt.build.jobs import JobResult
from compiler_opt.build.kept_symbols import kept_symbols, scripts_of
from compiler_opt.build.link_memory import memory_map_of
from compiler_opt.corpus.linker_script import wholly_kept_sections
from compiler_opt.corpus.relink import Link
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.toolchain.link_line import is_shared
from compiler_opt.toolchain.process import ToolError

# The class of --allow under which a library may export less.
_CLOSED_WORLD = "closed-world"
# LLVM calls these in place of others of the C library's, as bcmp for memcmp.
_SUBSTITUTES = frozenset(
    """bcmp memchr memcmp memcpy memmove memset stpcpy strchr strcpy strlen fputc fputs
    fwrite putchar puts calloc""".split()
)
# Reads a program's code, or raises ToolError.
ReadCalls = Callable[[Blob], CallGraph]


class Harm(NamedTuple):
    reason: str
    # The functions that may end it, if they are left to LLVM.
    culprits: Collection[str] = ()
    # Or else those that now need too much stack.
    deepened: Collection[str] = ()
    # Or a whole recipe that may end it.
    remedy: Recipe | None = None


class ImageCheck:
    """Every build must have kept its programs."""

    def __init__(self, baseline: Built, read_calls: ReadCalls) -> None:
        self._read_calls = read_calls
        self._own = {n: _Image(e, read_calls) for n, e in baseline.links.items()}

    def harms(self, built: Built) -> Iterator[Harm]:
        for name, outcome in built.links.items():
            own, new = self._own[name], _Image(outcome, self._read_calls)
            if own.outcome.file.digest == outcome.file.digest:
                continue
            found = [*_interface_changes(own, new.interface, built.recipe)]
            if not own.link.step.is_wasm:
                found += [*_moves(own, new), *_losses(own, new), *_new_paths(own, new)]
            if "--relax-gp" in built.recipe.link_arguments(lto=False):
                found += _gp_doubts(new)
            yield from (Harm(f"{name} {h.reason}", h.culprits) for h in found)


class _Image:
    def __init__(self, outcome: JobResult, read_calls: ReadCalls) -> None:
        assert isinstance(outcome.unit, Link)
        self.outcome, self.link, self._read_calls = outcome, outcome.unit, read_calls

    @functools.cached_property
    def interface(self) -> Interface:
        program = self.outcome.file.path.read_bytes()
        return interface_of(program, is_shared(self.link.step.arguments))

    @functools.cached_property
    def offered_by_libraries(self) -> set[str]:
        files = (self.link.inputs[p] for p in self.link.step.files if p.file)
        contents = filter(is_elf, map(Path.read_bytes, files))
        libraries = filter(ElfFile.is_shared, contents)
        return {name for data in libraries for name in interface_of(data, True).exports}

    @functools.cached_property
    def placement(self) -> Placement:
        program = self.outcome.file.path.read_bytes()
        return Placement(memory_map_of(self.link, program, []))

    @property
    def calls(self) -> CallGraph:
        return self._read_calls(self.outcome.file)

    @functools.cached_property
    def crossings(self) -> dict[Crossing, set[str]]:
        try:
            return self.placement.crossings(self.calls)
        except ToolError:
            return {}  # The user is told so where the stack is measured.

    @functools.cached_property
    def kept_symbols(self) -> list[str]:
        inputs = ((piece.name, path) for piece, path in self.link.inputs.items())
        named = kept_symbols(self.link, inputs) | self.outcome.kept_by_lto
        return sorted(named & self.placement.symbols.keys())

    @functools.cached_property
    def kept_sections(self) -> set[str]:
        named = set[str]().union(*map(wholly_kept_sections, scripts_of(self.link)))
        return named & self.placement.section_bytes.keys()


def _interface_changes(own: _Image, new: Interface, recipe: Recipe) -> Iterator[Harm]:
    may_hide = any(flag.risk == _CLOSED_WORLD for flag in recipe.flags.values())
    exports, imports = own.interface.exports, new.imports - own.interface.imports
    # Another compiler calls other helpers of the same libraries. Code for size calls
    # what code for speed has inlined from their headers.
    may_call_more = recipe.ported or "for-size" in recipe.flags
    if excused := imports if may_call_more else imports & _SUBSTITUTES:
        imports -= excused & own.offered_by_libraries
    changes = {
        "no longer exports": () if may_hide else exports - new.exports,
        "now also exports": new.exports - exports,
        "now also imports": imports,
    }
    for verb, names in changes.items():
        if names:
            yield Harm(f"{verb} {some_of(sorted(names))}", names)


def _moves(own: _Image, new: _Image) -> Iterator[Harm]:
    for name in sorted(new.placement.at_address_zero - own.placement.at_address_zero):
        yield Harm(f"needs {name}, which its link has left at address 0")
    for name, copies in new.placement.symbols.items():
        before = own.placement.places_of(name)
        if before and (moved := [c for c in copies if c.place not in before]):
            yield Harm(
                f"moves {name} from {min(before)} to {moved[0].place}",
                [name],
            )


def _gp_doubts(new: _Image) -> Iterator[Harm]:
    try:
        doubt = doubt_about_gp(new.calls)
    except ToolError as error:
        doubt = f"cannot be read for its use of gp, since {error}"
    if doubt:
        yield Harm(doubt)


def _losses(own: _Image, new: _Image) -> Iterator[Harm]:
    """Of what KEEP places. A linker also folds equal constants into one."""
    before, now = own.placement, new.placement
    for name in sorted(own.kept_sections):
        if (size := now.section_bytes.get(name, 0)) != before.section_bytes[name]:
            yield Harm(
                f"has {size:,} bytes in {name}, where its script's KEEP had "
                f"{before.section_bytes[name]:,}"
            )
    owners: dict[int, str] = {}
    for name in own.kept_symbols:
        old, copies = before.symbols[name], now.symbols.get(name, [])
        sizes = [
            sorted(c.size for c in each if not c.is_function) for each in (old, copies)
        ]
        if not copies or sizes[0] != sizes[1]:
            yield Harm(f"loses {name}, which its script places with KEEP")
            continue
        twin = owners.setdefault(copies[0].address, name)
        if before.symbols[twin][0].address != old[0].address:
            yield Harm(f"folds {name}, which its script places with KEEP, into {twin}")


def _new_paths(own: _Image, new: _Image) -> Iterator[Harm]:
    """Code leaves its section with no symbol moved, if it is inlined or outlined."""
    if not (special := own.placement.special_code_places):
        return
    for crossing, callers in new.crossings.items():
        if crossing.origin in special and _is_missing(crossing, own, new.placement):
            yield Harm(
                f"now calls {crossing.callee} from {crossing.origin}",
                {crossing.callee, *callers},
            )
    for crossing, callers in own.crossings.items():
        if crossing.destination in special and _is_missing(
            crossing, new, own.placement
        ):
            yield Harm(
                f"no longer calls {crossing.callee} in {crossing.destination}, so that "
                f"code may now run from {crossing.origin}",
                {crossing.callee, *callers},
            )


def _is_missing(crossing: Crossing, image: _Image, names: Placement) -> bool:
    return crossing not in image.crossings and not any(
        crossing._replace(callee=alias) in image.crossings
        for alias in names.aliases_of(crossing.callee)
    )
