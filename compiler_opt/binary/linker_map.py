"""Reads the map that GNU ld or lld writes for `-Map`."""

import bisect
import os
import re

from compiler_opt.binary.layout import DeclaredRegion

_HEX = r"([0-9a-f]{1,16})"
_REGION = re.compile(rf"^(\S+)[ \t]+0x{_HEX}[ \t]+0x{_HEX}[ \t]*(\S*)", re.MULTILINE)
# A piece's section may be on the line before its address.
_GNU_PIECE = re.compile(
    rf"^ ([^\s*]+)\s+0x{_HEX}[ \t]+0x{_HEX}[ \t]+(\S[^\r\n]*)", re.MULTILINE
)
_LLD_PIECE = re.compile(
    rf"^ *{_HEX} +[0-9a-f]+ +{_HEX} +\d+ +(\S[^\r\n]*):\((\S+)\)", re.MULTILINE
)
_LLD_HEADING = re.compile(r"\s*VMA +LMA +Size +Align ")
_GNU_HEADING = re.compile(r"^Memory Configuration\s*^Name", re.MULTILINE)
_NOT_LOADED = re.compile(r"\.(z?debug|comment|stab|\w+\.attributes|stack_sizes)")
_MEMBER = re.compile(r"(.*\.(?:a|rlib))\((.*)\)")


def is_linker_map(text: str) -> bool:
    return bool(_LLD_HEADING.match(text) or _GNU_HEADING.search(text))


class LinkerMap:
    def __init__(self, text: str) -> None:
        self.regions: tuple[DeclaredRegion, ...] = ()  # lld does not list them.
        if heading := _GNU_HEADING.search(text):
            table, _, rest = text[heading.end() :].partition("*default*")
            self.regions = tuple(
                DeclaredRegion(name, int(origin, 16), int(length, 16), attributes)
                for name, origin, length, attributes in _REGION.findall(table)
            )
            rows = _GNU_PIECE.findall(rest)
        else:
            rows = [(row[3], *row[:3]) for row in _LLD_PIECE.findall(text)]
        self._pieces = sorted(
            (int(start, 16), int(start, 16) + int(size, 16), _file_name(file))
            for section, start, size, file in rows
            if int(size, 16) and not _NOT_LOADED.match(section)
        )

    def file_at(self, address: int) -> str:
        position = bisect.bisect(self._pieces, (address, 1 << 65, ""))
        _, end, file = self._pieces[position - 1] if position else (0, 0, "")
        return file if address < end else ""


def _file_name(path: str) -> str:
    """An archive's member is named as `libc.a(printf.o)`, with no folder."""
    path = path.strip().replace("\\", "/")
    if member := _MEMBER.fullmatch(path):
        return f"{os.path.basename(member[1])}({member[2]})"
    is_from_lto = re.search(r"\.ltrans\d*\.|lto\.(tmp|o)|^<internal>", path)
    return "" if is_from_lto else os.path.normpath(path)
