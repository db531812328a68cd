"""Stands in for a compiler or linker of the build: runs it, then records it.

This starts once for each of the build's commands, so it uses only the standard library.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.corpus.capture.link_step import record_failed_link, record_link
from compiler_opt.corpus.capture.records import NOT_CLANG, Records
from compiler_opt.llvm.driver import expand_response_files, parse_jobs, with_flags
from compiler_opt.llvm.process import ToolError, exit_like, run

FOLDER_VARIABLE = "COMPILER_OPT_CAPTURE"


def main() -> None:
    tool, *argv = sys.argv[1:]
    environment = {**os.environ, "COMPILER_OPT_RECORDED": "1"}
    # Without the variable, the tools that we run for ourselves are left alone.
    records = Records(Path(os.environ.pop(FOLDER_VARIABLE)))
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    status = subprocess.call(argv, executable=tool, env=environment, close_fds=False)
    try:
        record = _record if status == 0 else _record_failure
        if status >= 0:
            record(records, [os.path.abspath(tool), *argv[1:]], Path.cwd())
    except (ToolError, OSError, ValueError) as error:
        records.skip(" ".join(argv[:1] + argv[-1:]), f"cannot be recorded: {error}")
    exit_like(status)


def _record_failure(records: Records, argv: Sequence[str], cwd: Path) -> None:
    if not Path(argv[0]).resolve().name.startswith(("cc1", "clang")):
        record_failed_link(records, expand_response_files(argv, cwd), cwd)


def _record(records: Records, argv: Sequence[str], cwd: Path) -> None:
    name = Path(argv[0]).resolve().name
    if name.startswith("cc1"):
        sources = [arg for arg in argv[1:] if os.path.isfile(cwd / arg)]
        if sources and "-E" not in argv:
            records.skip(sources[0], NOT_CLANG)
        return
    expanded = expand_response_files(argv, cwd)
    if not name.startswith("clang"):
        record_link(records, expanded, cwd)
    elif expanded[1:2] in (["-cc1"], ["-cc1as"]):
        records.add_job(expanded, cwd, has_run=True)
    elif "-###" not in expanded:
        # The driver's other jobs were processes of their own, and were seen as such.
        listing = run(with_flags(argv, ["-###"]), timeout=60)
        if "(in-process)" in listing:
            records.add_job(parse_jobs(listing)[0], cwd, has_run=True)
