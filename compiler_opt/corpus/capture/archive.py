"""Reads the members of a static library: GNU, BSD or thin."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path

_REGULAR, _THIN = b"!<arch>\n", b"!<thin>\n"
_HEADER_BYTES = 60
_LONG_NAMES = b"//"
_INDEXES = (b"/", b"/SYM64/", b"__.SYMDEF", b"__.SYMDEF SORTED")


def is_archive(data: bytes) -> bool:
    return data.startswith((_REGULAR, _THIN))


def is_thin(data: bytes) -> bool:
    return data.startswith(_THIN)


def archive_members(data: bytes, folder: Path) -> Iterator[tuple[str, bytes]]:
    """Each member's name and content. A thin archive's are files under `folder`."""
    long_names = b""

    @functools.cache
    def nested(path: Path) -> dict[int, tuple[str, bytes]]:
        if not (inner := path.read_bytes()).startswith(_REGULAR):
            raise ValueError(f"a thin archive holds {path}, which is no regular one")
        places = (at for at, name, _ in _entries(inner) if name != _LONG_NAMES)
        return dict(zip(places, archive_members(inner, folder), strict=True))

    for _, name, content in _entries(data):
        if name == _LONG_NAMES:
            long_names = content
            continue
        place = b""
        if name.startswith(b"/"):
            # GNU ar refers to a member of another archive by its place there.
            start, _, place = name.strip(b"/ ").partition(b":")
            name = long_names[int(start) :].partition(b"\n")[0]
        text = os.fsdecode(name.removesuffix(b"/"))
        if not is_thin(data):
            yield text, content
        elif not place:
            yield text, (folder / text).read_bytes()
        elif member := nested(folder / text).get(int(place)):
            yield member
        else:
            raise ValueError(f"{text} has changed since a thin archive took it in")


def _entries(data: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    """The place, name and stored content of each that is not an index."""
    offset = len(_REGULAR)
    while offset + _HEADER_BYTES <= len(data):
        header, place = data[offset : offset + _HEADER_BYTES], offset
        name, size = header[:16].rstrip(), header[48:58].strip()
        if not header.endswith(b"`\n") or not size.isdigit():
            raise ValueError("an archive is damaged")
        is_elsewhere = is_thin(data) and name not in (*_INDEXES, _LONG_NAMES)
        stored = 0 if is_elsewhere else int(size)
        offset += _HEADER_BYTES
        content = data[offset : offset + stored]
        offset += stored + stored % 2
        if name.startswith(b"#1/"):
            length = int(name[3:])
            name, content = content[:length].rstrip(b"\0"), content[length:]
        if name not in _INDEXES:
            yield place, name, content
