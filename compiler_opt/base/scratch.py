"""Temporary space that goes away however this process ends, and running out of it."""

import contextlib
import errno
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from compiler_opt.base.errors import UserError
from compiler_opt.base.files import cache_home

# Waits for its input to close. A dying worker may write once more, hence twice.
_JANITOR = 'read _; rm -rf -- "$0" || { sleep 1; rm -rf -- "$0"; }'
_FULL_BELOW_BYTES = 1 << 20


@contextlib.contextmanager
def private_scratch() -> Iterator[None]:
    """Puts every temporary file of the block, and of its children, in one folder."""
    folder, before = tempfile.mkdtemp(prefix="compiler_opt."), tempfile.gettempdir()
    with subprocess.Popen(
        ["/bin/sh", "-c", _JANITOR, folder],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": os.defpath},
        start_new_session=True,
    ):
        os.environ["TMPDIR"] = tempfile.tempdir = folder
        try:
            yield
        finally:
            os.environ["TMPDIR"] = tempfile.tempdir = before


def disk_full(place: object) -> UserError:
    homes = {"TMPDIR": Path(tempfile.gettempdir()), "XDG_CACHE_HOME": cache_home()}
    moves = (
        name for name, home in homes.items() if Path(str(place)).is_relative_to(home)
    )
    choice = "".join(f", or set {name} to a folder on another disk" for name in moves)
    return UserError(
        f"The disk that holds {place} is full. Free some space{choice}, and run the "
        "same command again: any finished rounds are kept."
    )


@contextlib.contextmanager
def watching_disk(root: Path) -> Iterator[None]:
    """Names a full disk as the cause, in whatever form a library reports it."""
    try:
        yield
    except Exception as error:
        for folder in (root, Path(tempfile.gettempdir())):
            if _free_bytes(folder) < _FULL_BELOW_BYTES:
                raise disk_full(folder) from error
        if not isinstance(error, UserError) and is_out_of_space(str(error)):
            raise out_of_space(error, root) from error
        raise


def _free_bytes(place: Path) -> int:
    existing = (folder for folder in (place, *place.parents) if folder.is_dir())
    return shutil.disk_usage(next(existing)).free


def out_of_space(error: Exception, output: Path | None) -> UserError:
    """A failed write seldom names its file, so the fullest disk of ours is blamed."""
    # A copy names its source first.
    if named := getattr(error, "filename2", None) or getattr(error, "filename", None):
        return disk_full(named)
    places = (output or Path.cwd(), Path(tempfile.gettempdir()), cache_home())
    return disk_full(min((place.absolute() for place in places), key=_free_bytes))


def is_out_of_space(message: str) -> bool:
    return any(os.strerror(code) in message for code in (errno.ENOSPC, errno.EDQUOT))
