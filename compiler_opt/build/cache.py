"""Outputs on disk: those of this command, and results kept from earlier ones."""

import contextlib
import functools
import os
import pickle
import tempfile
import weakref
from pathlib import Path
from typing import Any

from compiler_opt.base.files import PACKAGE_DIR, cache_dir, digest, write_atomically

_LIMIT_BYTES = 2 << 30


class Blob:
    """A temporary file, which lasts as long as this object."""

    def __init__(self, content: bytes) -> None:
        self.digest = digest(content)
        handle, name = tempfile.mkstemp(prefix=f"{self.digest[:16]}.")
        self.path = Path(name)
        weakref.finalize(self, self.path.unlink, missing_ok=True)
        with open(handle, "wb") as file:
            file.write(content)


@functools.cache
def source_digest() -> str:
    """Of this package, which decides how outputs are measured and stored."""
    files = [*PACKAGE_DIR.rglob("*.py"), *PACKAGE_DIR.rglob("*.toml")]
    return digest(*(p.read_bytes() for p in sorted(files)))


class ResultCache:
    """Values by key, in the user's cache. Past a limit, the least recently used go."""

    def __init__(self) -> None:
        self._folder, self._has_grown = cache_dir("builds"), False

    def _entry(self, key: str) -> Path:
        return self._folder / digest(source_digest(), key)

    def load(self, key: str) -> Any:
        # An entry that a crash has cut short can raise nearly anything.
        with contextlib.suppress(Exception):
            os.utime(entry := self._entry(key))
            return pickle.loads(entry.read_bytes())

    def store(self, key: str, value: object) -> None:
        write_atomically(self._entry(key), pickle.dumps(value), sync=False)
        self._has_grown = True

    def trim(self, limit_bytes: int = _LIMIT_BYTES) -> None:
        entries = []
        for path in self._folder.iterdir() if self._has_grown else ():
            with contextlib.suppress(FileNotFoundError):  # Another command trims too.
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size, path))
        for _, size, path in sorted(entries, reverse=True):
            if (limit_bytes := limit_bytes - size) < 0:
                path.unlink(missing_ok=True)
