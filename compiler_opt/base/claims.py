"""Keeps two commands from working in one folder."""

import contextlib
import fcntl
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from compiler_opt.base.errors import UserError
from compiler_opt.base.scratch import watching_disk


@contextlib.contextmanager
def taking_turns(lock: Path) -> Iterator[None]:
    """Waits until no other process is in such a block."""
    lock.parent.mkdir(parents=True, exist_ok=True)
    with lock.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextlib.contextmanager
def claim_directory(
    root: Path, flag: str = "--root_dir", subfolders: Sequence[str] = ()
) -> Iterator[None]:
    """Creates `root`, and keeps other runs out of it during the block."""
    if root.exists() and not root.is_dir():
        raise UserError(f"{root} is a file. {flag} must name a folder.")
    root.mkdir(parents=True, exist_ok=True)
    # The kernel drops the lock when its holder dies, so none is ever stale.
    handle = os.open(root, os.O_RDONLY)
    try:
        try:
            fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(
                f"Another run is using {root}. Wait for it, or choose another {flag}."
            ) from None
        for folder in ("", *subfolders):
            for leftover in list((root / folder).glob(".*.*.partial")):
                shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
        with watching_disk(root):
            yield
    finally:
        os.close(handle)
