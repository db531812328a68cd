"""Files that appear whole or not at all, and the user's cache."""

import contextlib
import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator
from pathlib import Path

from compiler_opt.base.errors import UserError

PACKAGE_DIR = Path(__file__).resolve().parent.parent


def digest(*parts: str | bytes) -> str:
    """A SHA-256 over the parts that keeps their boundaries."""
    hasher = hashlib.sha256()
    for part in parts:
        data = os.fsencode(part)
        hasher.update(b"%d:" % len(data))
        hasher.update(data)
    return hasher.hexdigest()


def cache_home() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(home, "compiler_opt").absolute()


def cache_dir(purpose: str) -> Path:
    """A folder for things that can be made again."""
    folder = cache_home() / purpose
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(
            f"Cannot create the cache {folder}: {error.strerror}. "
            "Set XDG_CACHE_HOME to a folder that you can write to."
        ) from error
    return folder


def own_folder(folder: Path) -> Path:
    """In a place that all may write to, so one that another user made is refused."""
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o022:
        raise UserError(f"{folder} is not yours alone. Name an --output_dir instead.")
    return folder


def is_empty_or_absent(folder: Path) -> bool:
    return not folder.exists() or (folder.is_dir() and not any(folder.iterdir()))


def _new_file_beside(path: Path) -> Path:
    if path.is_dir():
        raise UserError(f"{path} is a folder, where a file's name is needed.")
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.urandom(6).hex()}.partial")
    partial.touch()
    return partial


def check_writable(path: Path) -> None:
    """Raises now what writing `path` would raise after long work."""
    _new_file_beside(path).unlink()


@contextlib.contextmanager
def staged_file(path: Path) -> Iterator[Path]:
    """Yields a new file that replaces `path` if the block succeeds."""
    partial = _new_file_beside(path)
    try:
        yield partial
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_atomically(path: Path, content: str | bytes, *, sync: bool = True) -> None:
    """Replaces `path` in one step. `sync=False` suits files that can be made again."""
    try:
        with staged_file(path) as partial, partial.open("wb") as file:
            file.write(os.fsencode(content))
            if sync:
                file.flush()
                os.fsync(file.fileno())
    except OSError as error:
        error.filename = error.filename or str(path)  # Which says what disk is full.
        raise


@contextlib.contextmanager
def staged_directory(destination: Path, *, replace: bool = False) -> Iterator[Path]:
    """Yields an empty folder that becomes `destination` if the block succeeds.

    Without `replace`, a destination that another process filled first is kept.
    """
    destination.parent.mkdir(parents=True, exist_ok=True)
    prefix = f".{destination.name}."
    holder = Path(tempfile.mkdtemp(".partial", prefix, destination.parent))
    try:
        staged = holder / "new"
        staged.mkdir()
        yield staged
        if replace and destination.exists():
            destination.rename(holder / "old")
        try:
            staged.rename(destination)
        except OSError:
            if replace or not destination.is_dir():
                raise
    finally:
        shutil.rmtree(holder, ignore_errors=True)


def check_size(path: Path, size: int, limit_mb: int) -> None:
    if size > limit_mb << 20:
        raise UserError(
            f"{path} is larger than {limit_mb:,} MB, the limit for a file of its kind. "
            "Check that it is the right file."
        )


def read_limited(path: Path, limit_mb: int) -> bytes:
    """Reads a file that someone else may have made. docs/formats.md has the limits."""
    # Without O_NONBLOCK, opening a pipe would wait for ever.
    with open(path, "rb", opener=lambda p, f: os.open(p, f | os.O_NONBLOCK)) as file:
        status = os.fstat(file.fileno())
        if not stat.S_ISREG(status.st_mode):
            raise UserError(f"{path} is a pipe or a device, where a file is needed.")
        check_size(path, status.st_size, limit_mb)
        return file.read()
