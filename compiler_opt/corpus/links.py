"""`links.json`, our addition to a corpus: its programs, and how they are linked."""

import dataclasses
import itertools
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from compiler_opt.base.documents import Count, Format, Text
from compiler_opt.corpus.link_line import is_shared, soname

# Copies of the build's other files, each named by a digest of its content.
KEPT_DIR = "build_inputs"
LINKS_FILE = "links.json"
_FORMAT = Format("compiler_opt links", 3)
_FIX = "Capture the build again, or delete the file to do without its links."
_Level = Annotated[str, msgspec.Meta(pattern=r"\A-O[0-4sz]?\Z")]
_Key = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]*\Z")]


@dataclasses.dataclass(frozen=True)
class Piece:
    """An input of a link: a module's output or a kept file. Code for speed has both."""

    name: Text
    module: Text = ""
    file: _Key = ""
    # For a kept shared library: the program that builds it.
    program: Text = ""
    # Or else which of the link's `earlier` steps makes it, from 1.
    made_by: Count = 0


@dataclasses.dataclass(frozen=True)
class LinkStep:
    linker: Text
    directory: Text
    arguments: tuple[Text, ...]
    output: Text
    # Each is named by its absolute path on the build machine.
    files: tuple[Piece, ...]
    archives: dict[Text, tuple[Piece, ...]]
    # The `text` size of the program that the build made.
    built_bytes: Count
    lto: bool
    built_data_bytes: Count | None = None
    # The build applied a policy of ours, so a plain relink cannot match its size.
    had_policy: bool = False
    # The sizes of the regions that it overflowed. `built_bytes` is with more room.
    full_regions: dict[Text, Count] = dataclasses.field(default_factory=dict)
    is_wasm: bool = False
    # `ld -r`, objcopy and strip, in order, which make some of its objects of others.
    earlier: tuple["LinkStep", ...] = ()
    # The sources whose objects reach it by a step that the capture could not follow.
    unfollowed: tuple[Text, ...] = ()
    # What made its bitcode, if no captured compile did. Then only link flags apply.
    front_end: Literal["rustc", "unknown"] | None = None
    # Text + data where rustc does the LTO itself, as it does unless told otherwise.
    rustc_bytes: Count | None = None
    # The level at which clang's driver ran wasm-opt on its output.
    wasm_opt: _Level | None = None
    # Its objects that clang made before the capture, as in a partly built tree.
    unbuilt: tuple[Text, ...] = ()
    # The other programs whose code it holds, as they were when it was captured.
    embedded: tuple[Text, ...] = ()

    @property
    def own_pieces(self) -> list[Piece]:
        return [*self.files, *itertools.chain(*self.archives.values())]

    @property
    def pieces(self) -> list[Piece]:
        """All that it and its earlier steps must be given."""
        steps = (self, *self.earlier)
        return [p for step in steps for p in step.own_pieces if not p.made_by]

    def with_pieces(self, change: Callable[[Piece], Piece]) -> "LinkStep":
        return dataclasses.replace(
            self,
            files=tuple(map(change, self.files)),
            archives={path: tuple(map(change, m)) for path, m in self.archives.items()},
            earlier=tuple(step.with_pieces(change) for step in self.earlier),
        )


@dataclasses.dataclass(frozen=True)
class Program:
    name: Text
    modules: tuple[Text, ...]
    # Without it, the program's size can only be estimated.
    link: LinkStep | None = None

    @property
    def lto_name(self) -> str:
        """Names its link-time optimisation, beside the modules."""
        return f"{self.name}.lto"


@dataclasses.dataclass(frozen=True)
class Links:
    programs: tuple[Program, ...]
    # Modules that hold a whole full-LTO program, for lld to compile.
    merged_modules: tuple[Text, ...] = ()
    # The kept copy of each profile that a command line names.
    profiles: dict[Text, _Key] = dataclasses.field(default_factory=dict)
    # Stored as modules are, and compiled to the bitcode that an LTO link takes in.
    lto_sources: tuple[Text, ...] = ()
    # Modules that the build itself compiled with -fthinlto-index.
    distributed_modules: tuple[Text, ...] = ()
    # The outputs of links that the build made and capture could not record.
    unrecorded: tuple[Text, ...] = ()
    version: int = _FORMAT.version


def write_links(root: Path, links: Links) -> None:
    _FORMAT.write(root / LINKS_FILE, links, indent=1)


def read_links(root: Path) -> Links:
    path = root / LINKS_FILE
    if not path.exists():
        return Links(())
    links = _FORMAT.read(path, Links, _FIX, limit_mb=512)
    if links.version == 1:
        return dataclasses.replace(links, programs=_with_libraries(links.programs))
    return links


def _with_libraries(programs: Sequence[Program]) -> tuple[Program, ...]:
    """Version 1 does not say which program builds a library, but names show it."""
    builders: dict[str, set[str]] = {}
    for program in programs:
        if (step := program.link) and is_shared(step.arguments):
            stem, suffix, _ = step.output.partition(".so")
            for name in (step.output, stem + suffix, soname(step.arguments)):
                builders.setdefault(name or step.output, set()).add(program.name)

    def named(piece: Piece) -> Piece:
        found = builders.get(os.path.basename(piece.name), set())
        return dataclasses.replace(piece, program=min(found) if len(found) == 1 else "")

    return tuple(
        dataclasses.replace(program, link=program.link.with_pieces(named))
        if program.link and builders
        else program
        for program in programs
    )
