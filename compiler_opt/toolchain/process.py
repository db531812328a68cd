"""Runs a tool under a deadline, and leaves none of its processes behind."""

import contextlib
import ctypes
import errno
import functools
import math
import os
import resource
import select
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any, NoReturn

from compiler_opt.base.errors import UserError
from compiler_opt.base.scratch import is_out_of_space

_PR_SET_PDEATHSIG = 1
_MESSAGE_BYTES = 2000
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None
# Each line lists the process groups that are running. Its input closes when we end.
_REAPER = (
    'while read line; do last=$line; done; [ -z "$last" ] || kill -s KILL -- $last'
)
_GROUPS, _GROUPS_LOCK = set[int](), threading.Lock()


class ToolError(Exception):
    """A tool failed. The message holds what it printed."""


class OutOfTime(Exception):
    """The user's limit on time has passed, with work still running."""


def _confine(memory_bytes: int | None) -> None:
    # A clang whose channel has lost its host waits for an answer for ever.
    if _prctl:
        _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if memory_bytes:
        with contextlib.suppress(ValueError):  # A lower limit is in force already.
            resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


class Child:
    """A running tool, whose exit can be awaited together with a pipe."""

    def __init__(
        self,
        argv: Sequence[str],
        timeout: float | None,
        *,
        inherit: bool = False,
        memory_bytes: int | None = None,
        **popen_args: Any,
    ) -> None:
        """With `inherit`, the tool gets every file that this process was given."""
        self._timeout = timeout
        self._deadline = None if timeout is None else time.monotonic() + timeout
        # The child holds the write end, so the read end closes when it exits.
        # Popen.wait(timeout) would instead sleep in steps of up to 50 ms.
        self._lifeline, held = os.pipe()
        os.set_inheritable(held, True)
        popen_args.update(close_fds=not inherit, pass_fds=[] if inherit else [held])
        try:
            self.process = subprocess.Popen(
                argv, preexec_fn=lambda: _confine(memory_bytes), **popen_args
            )
        except OSError as error:
            os.close(self._lifeline)
            raise ToolError(f"cannot run {argv[0]}: {error.strerror}") from error
        finally:
            os.close(held)

    def wait_for(self, pipe: int | None) -> bool:
        """Waits until `pipe` can be read (True) or the tool has exited (False)."""
        poller = select.poll()
        poller.register(self._lifeline, select.POLLIN)
        if pipe is not None:
            poller.register(pipe, select.POLLIN)
        while True:
            left = math.inf
            if self._deadline is not None:
                left = self._deadline - time.monotonic()
            if left <= 0:
                raise ToolError(f"timed out after {self._timeout:g} s")
            ready = dict(poller.poll(min(left, 1) * 1000))
            if pipe in ready:
                return True
            # A daemon that the tool started may hold the lifeline for good.
            if ready or self.process.poll() is not None:
                return False

    def stop_gently(self) -> None:
        """Gives a tool that is still running time to delete its partial outputs."""
        self.process.terminate()
        with contextlib.suppress(subprocess.TimeoutExpired):
            self.process.wait(timeout=5)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self._lifeline)


def _new_log() -> IO[bytes]:
    """In memory where it can be, so that a tool can say that the disk is full."""
    try:
        return open(os.memfd_create("log"), "w+b")
    except (AttributeError, OSError):
        return tempfile.TemporaryFile()


@functools.cache
def _reaper() -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        ["/bin/sh", "-c", _REAPER],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        cwd="/",
        env={},
        start_new_session=True,
    )


@contextlib.contextmanager
def _reaped_after_us(group: int) -> Iterator[None]:
    """If we die, the kernel ends a tool, but not what a wrapper script has started."""

    def tell() -> None:
        pipe = _reaper().stdin
        assert pipe
        with contextlib.suppress(BrokenPipeError):
            pipe.write(" ".join([*map(str, list(_GROUPS)), "\n"]).encode())

    with _GROUPS_LOCK:
        _GROUPS.add(-group)
        tell()
    try:
        yield
    finally:
        with _GROUPS_LOCK:
            _GROUPS.discard(-group)
            tell()


@contextlib.contextmanager
def supervised(
    argv: Sequence[str],
    timeout: float | None,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
    output: list[str] | None = None,
    memory_bytes: int | None = None,
) -> Iterator[Child]:
    """Runs a tool around a block, then raises ToolError unless it succeeded.

    What the tool printed, on either stream, is appended to `output`.
    """
    with _new_log() as log:
        child = Child(
            argv,
            timeout,
            memory_bytes=memory_bytes,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            cwd=cwd,
            env={**os.environ, **env} if env else None,
            start_new_session=True,
        )
        try:
            with _reaped_after_us(child.process.pid):
                yield child
                child.wait_for(None)
                status = child.process.wait()
        finally:
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(child.process.pid, signal.SIGKILL)
            child.close()
        if output is not None:
            log.seek(0)
            output.append(os.fsdecode(log.read()))
        if status:
            log.seek(0)
            printed = log.read(_MESSAGE_BYTES).decode(errors="replace").strip()
            if is_out_of_space(printed):  # That is no fault of what the tool was given.
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            raise ToolError(_describe_failure(argv[0], status, printed))


def _describe_failure(tool: str, status: int, printed: str) -> str:
    if status < 0:
        cause = f"{Path(tool).name} was killed by signal {-status}"
        return f"{cause}\n{printed}".strip()
    return printed or f"{Path(tool).name} exited with status {status}"


def run(
    argv: Sequence[str],
    timeout: float | None,
    *,
    cwd: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> str:
    """Runs a tool to its end and returns what it printed, or raises ToolError."""
    output: list[str] = []
    with supervised(argv, timeout, cwd=cwd, env=env, output=output):
        pass
    return output[0]


def become(argv: Sequence[str]) -> NoReturn:
    """Replaces this process with a tool."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    try:
        os.execvp(argv[0], list(argv))
    except OSError as error:
        raise UserError(f"Cannot run {argv[0]}: {error.strerror}.") from None


def exit_like(status: int) -> NoReturn:
    """Ends this process as a tool with that return code ended."""
    if status < 0:
        with contextlib.suppress(OSError):  # SIGKILL has no handler to reset.
            signal.signal(-status, signal.SIG_DFL)
        signal.raise_signal(-status)
    os._exit(status)  # Python's own shutdown would only add time.
