"""Runs a user's build with its compilers and linkers intercepted."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from compiler_opt.base.errors import UserError
from compiler_opt.base.files import PACKAGE_DIR
from compiler_opt.corpus.capture.recorder import FOLDER_VARIABLE
from compiler_opt.corpus.capture.records import Records
from compiler_opt.toolchain.host_library import host_library
from compiler_opt.toolchain.process import ToolError

_SOURCE = Path(__file__).with_name("intercept.c")


def _interceptor() -> Path:
    try:
        return host_library(_SOURCE)
    except ToolError as error:
        raise UserError(
            f"Cannot build the library that watches a build: {error}\nInstall a C "
            "compiler for this machine, or use --compile_commands."
        ) from None


def run_to_end(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Returns the exit status, as a shell would."""
    with subprocess.Popen(command, env=environment, close_fds=False) as build:
        try:
            status = build.wait()
        except KeyboardInterrupt:
            build.send_signal(signal.SIGTERM)
            build.wait()
            raise
    return status if status >= 0 else 128 - status


def run_build(
    command: Sequence[str], records: Records, variables: Mapping[str, str] | None = None
) -> int:
    """Returns the build's exit status."""
    if not shutil.which(command[0]):
        raise UserError(f"Cannot run the build: there is no program '{command[0]}'.")
    (records.folder / "start.py").write_text(
        f"import sys\nsys.path.append({str(PACKAGE_DIR.parent)!a})\n"
        "from compiler_opt.corpus.capture.recorder import main\nmain()\n"
    )
    with tempfile.TemporaryDirectory() as scratch:
        # LD_PRELOAD cannot hold a space or a colon, and a home folder may.
        library = Path(scratch, "intercept.so")
        library.symlink_to(_interceptor())
        environment = {
            **os.environ,
            **(variables or {}),
            FOLDER_VARIABLE: str(records.folder),
            "COMPILER_OPT_PYTHON": sys.executable,
            "LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {library}".strip(),
            "CCACHE_DISABLE": "1",  # A cache hit would run no compiler.
            # A build's own sanitised tools would refuse to start after a preload.
            "ASAN_OPTIONS": "verify_asan_link_order=0:" + os.getenv("ASAN_OPTIONS", ""),
        }
        with records.whole():
            status = run_to_end(command, environment)
    for _ in records.folder.glob("trial-*"):
        records.skip("", "the build system's trials of the compiler")
    return status
