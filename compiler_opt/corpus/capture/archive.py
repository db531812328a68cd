"""Reads the members of a static library: GNU, BSD or thin."""

import os
from collections.abc import Iterator
from pathlib import Path

_REGULAR, _THIN = b"!<arch>\n", b"!<thin>\n"
_HEADER_BYTES = 60
_INDEXES = (b"/", b"/SYM64/", b"__.SYMDEF", b"__.SYMDEF SORTED")


def is_archive(data: bytes) -> bool:
    return data.startswith((_REGULAR, _THIN))


def is_thin(data: bytes) -> bool:
    return data.startswith(_THIN)


def archive_members(data: bytes, folder: Path) -> Iterator[tuple[str, bytes]]:
    """Each member's name and content. A thin archive's are files under `folder`."""
    offset, long_names = len(_REGULAR), b""
    while offset + _HEADER_BYTES <= len(data):
        header = data[offset : offset + _HEADER_BYTES]
        name, size = header[:16].rstrip(), header[48:58].strip()
        if not header.endswith(b"`\n") or not size.isdigit():
            raise ValueError("an archive is damaged")
        is_elsewhere = is_thin(data) and name not in (*_INDEXES, b"//")
        stored = 0 if is_elsewhere else int(size)
        offset += _HEADER_BYTES
        content = data[offset : offset + stored]
        offset += stored + stored % 2
        if name.startswith(b"#1/"):
            length = int(name[3:])
            name, content = content[:length].rstrip(b"\0"), content[length:]
        if name == b"//":
            long_names = content
        elif name not in _INDEXES:
            if name.startswith(b"/"):
                name = long_names[int(name[1:].strip(b"/ ")) :].partition(b"\n")[0]
            text = os.fsdecode(name.removesuffix(b"/"))
            yield text, (folder / text).read_bytes() if is_elsewhere else content
