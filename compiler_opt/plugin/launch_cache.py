"""Keeps what the launcher has worked out, so that it does so once for a whole build."""

import marshal
import os
import zlib
from collections.abc import Callable

from compiler_opt import __version__


def stamp(path: str) -> object:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return os.path.abspath(path), status.st_size, status.st_mtime_ns


def remembered(
    key: object, work_out: Callable[[], tuple[list[str], list[str]]]
) -> list[str]:
    """`work_out` gives the value, and the files without which that is out of date."""
    home = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    text = ascii((__version__, key))
    entry = f"{home}/compiler_opt/launcher/{zlib.crc32(text.encode()):08x}"
    try:
        with open(entry, "rb") as file:
            its_key, value, files = marshal.load(file)
        if its_key == text and all(map(os.path.exists, files)):
            return list(value)
    except (OSError, EOFError, ValueError, TypeError):
        pass
    from compiler_opt.base.files import cache_dir, write_atomically

    value, files = work_out()
    path = cache_dir("launcher") / os.path.basename(entry)
    write_atomically(path, marshal.dumps((text, value, files)), sync=False)
    return value
