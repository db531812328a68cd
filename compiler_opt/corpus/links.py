"""`links.json`, our addition to a corpus: its programs, and how they are linked."""

import dataclasses
import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from compiler_opt.base.errors import UserError
from compiler_opt.base.files import Format, read_json, write_atomically

# Copies of the build's other files, each named by a digest of its content.
KEPT_DIR = "build_inputs"
_FILE = "links.json"
_FORMAT = Format("compiler_opt links", 1)
_FIX = "Capture the build again, or delete the file to do without its links."


@dataclasses.dataclass(frozen=True)
class Piece:
    """An input of a link: a module's object, or else a kept file."""

    name: str
    module: str = ""
    file: str = ""


@dataclasses.dataclass(frozen=True)
class LinkStep:
    linker: str
    directory: str
    arguments: tuple[str, ...]
    output: str
    # Each is named by its absolute path on the build machine.
    files: tuple[Piece, ...]
    archives: Mapping[str, tuple[Piece, ...]]
    # The `text` size of the program that the build made.
    built_bytes: int
    lto: bool

    @property
    def pieces(self) -> list[Piece]:
        return [
            *self.files,
            *(m for members in self.archives.values() for m in members),
        ]


@dataclasses.dataclass(frozen=True)
class Program:
    name: str
    modules: tuple[str, ...]
    # Without it, the program's size can only be estimated.
    link: LinkStep | None = None


@dataclasses.dataclass(frozen=True)
class Links:
    programs: tuple[Program, ...] = ()
    # Modules that hold a whole full-LTO program, for lld to compile.
    merged_modules: tuple[str, ...] = ()
    # The kept copy of each profile that a command line names.
    profiles: Mapping[str, str] = dataclasses.field(default_factory=dict)


def write_links(root: Path, links: Links) -> None:
    document = {**_FORMAT.header, **dataclasses.asdict(links)}
    write_atomically(root / _FILE, json.dumps(document, indent=1) + "\n")


def read_links(root: Path) -> Links:
    path = root / _FILE
    if not path.exists():
        return Links()
    document = read_json(path, _FIX, limit_mb=512)
    _FORMAT.check(document, path)
    try:
        return Links(
            tuple(map(_program, document["programs"])),
            _texts(document["merged_modules"]),
            {path: _key(key) for path, key in document["profiles"].items()},
        )
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        raise UserError(f"{path} is damaged ({error!r}). {_FIX}") from error


def _texts(values: Any) -> tuple[str, ...]:
    if isinstance(values, list) and all(
        isinstance(v, str) and "\0" not in v for v in values
    ):
        return tuple(values)
    raise TypeError(f"expected strings, not {values!r:.60}")


def _key(key: str) -> str:
    if not re.fullmatch(r"[0-9a-f]*", key):
        raise ValueError(f"{key!r} is not the name of a kept file")
    return key


def _pieces(entries: list[dict[str, str]]) -> tuple[Piece, ...]:
    _texts([entry[key] for entry in entries for key in ("name", "module")])
    return tuple(Piece(e["name"], e["module"], _key(e["file"])) for e in entries)


def _program(fields: dict[str, Any]) -> Program:
    (name,), link = _texts([fields["name"]]), fields["link"]
    if link is not None:
        linker, directory, output = _texts(
            [link["linker"], link["directory"], link["output"]]
        )
        link = LinkStep(
            linker,
            directory,
            _texts(link["arguments"]),
            output,
            _pieces(link["files"]),
            {path: _pieces(members) for path, members in link["archives"].items()},
            int(link["built_bytes"]),
            bool(link["lto"]),
        )
    return Program(name, _texts(fields["modules"]), link)
