"""Names the source files of a program, with its libraries apart from the user's own."""

import collections
import dataclasses
import os
import re
from collections.abc import Sequence

from compiler_opt.binary.image import Item

# A toolchain's libraries were built in folders of these names. Cargo has one per crate.
_LIBRARY = re.compile(
    r"/\.?cargo/registry/(?:src/[^/]+/)?([^/]+)/|/(rustc)/"
    r"|/(newlib|libgloss|picolibc|libgcc|libstdc\+\+|compiler-rt|libcxx|libunwind|musl"
    r"|glibc|avr-libc|picocrt)(?:abi|-[^/]*)?/|\.\./(semihost)/"
)
# picolibc has kept newlib's folders, so a path does not tell the two apart.
_PARTS_OF_LIBC = ("newlib", "libgloss", "picolibc", "picocrt", "semihost")
_MEMBER = re.compile(r"(.+?)\((.+)\)")
_INSTALLED = ("/usr/", "/opt/", "/lib/")


def with_short_sources(items: Sequence[Item]) -> list[Item]:
    """A library's file becomes `libc(printf.c)`. Others lose their shared folder."""
    names = {item.source: _as_member(item.source) for item in items}
    # A symbol that debug information misses may still have its file's last name.
    by_last = collections.defaultdict(set)
    for source in filter(os.path.dirname, names):
        by_last[os.path.basename(source)].add(names[source])
    names |= {n: min(by_last[n]) for n in names if len(by_last.get(n, ())) == 1}
    folders = [os.path.dirname(name) for name in names.values() if os.path.isabs(name)]
    root = os.path.commonpath(folders).rstrip("/") + "/" if folders else ""
    return [
        dataclasses.replace(item, source=names[item.source].removeprefix(root))
        for item in items
    ]


def _as_member(path: str) -> str:
    if found := _LIBRARY.search(path):
        name = found[found.lastindex or 0]
        return f"{'libc' if name in _PARTS_OF_LIBC else name}({os.path.basename(path)})"
    if path.startswith(_INSTALLED) and path.endswith(".o"):
        return f"toolchain({os.path.basename(path)})"
    return path


def parts_of(source: str) -> list[str]:
    """Its folders and then its file. A library stands in place of a folder."""
    if (member := _MEMBER.fullmatch(source)) and not source.startswith("("):
        return [f"{member[1]} (library)", member[2]]
    *folders, file = source.split("/")
    return [*(f"{folder}/" for folder in folders if folder), file]
