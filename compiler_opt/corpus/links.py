"""`links.json`, our addition to a corpus: its programs, and how they are linked."""

import dataclasses
import itertools
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from compiler_opt.base.documents import Count, Text
from compiler_opt.stored.formats import LINKS_FORMAT

# Copies of the build's other files, each named by a digest of its content.
KEPT_DIR = "build_inputs"
LINKS_FILE = "links.json"
_FIX = "Capture the build again, or delete the file to do without its links."
_Level = Annotated[str, msgspec.Meta(pattern=r"\A-O[0-4sz]?\Z")]
_Key = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]*\Z")]


@dataclasses.dataclass(frozen=True)
class Piece:
    """An input of a link: a module's output or a kept file.

    Code for speed has both, and so has a file of a GCC build.
    """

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
    # GCC made its objects, and each piece's module is clang's translation of one.
    is_gcc: bool = False
    # Then: the sources that have no module, with the reason, and those built for speed.
    stayed: dict[Text, Text] = dataclasses.field(default_factory=dict)
    for_speed: tuple[Text, ...] = ()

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
    # False if it lacks the sources of LTO bitcode, and of code that is built for speed.
    has_every_source: bool = True


def source_of(module: str) -> str:
    """A source that is compiled in several ways has numbered modules."""
    return re.sub(r"~\d+$", "", module)


def write_links(root: Path, links: Links) -> None:
    LINKS_FORMAT.write(root / LINKS_FILE, links, indent=1)


def read_links(root: Path) -> Links:
    path = root / LINKS_FILE
    if not path.exists():
        return Links(())
    return LINKS_FORMAT.read(path, Links, _FIX, limit_mb=512)
