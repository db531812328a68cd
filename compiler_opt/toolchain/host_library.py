"""Builds one of our small C libraries for this machine."""

import platform
import shutil
from pathlib import Path

from compiler_opt.base.files import cache_dir, digest, staged_file
from compiler_opt.toolchain.clang import installed_clangs
from compiler_opt.toolchain.process import ToolError, run


def host_library(source: Path, *flags: str) -> Path:
    """It is built on first use. Raises ToolError."""
    host = platform.machine(), *platform.libc_ver()
    key = digest(source.read_bytes(), *flags, *host)[:16]
    library = cache_dir("libraries") / f"{source.stem}-{key}.so"
    if library.exists():
        return library
    problem = ToolError("there is no C compiler on PATH")
    compilers = [shutil.which("cc"), *(clang.path for clang in installed_clangs())]
    for compiler in filter(None, compilers):
        command = [compiler, "-O1", "-shared", "-fPIC", *flags, str(source)]
        try:
            with staged_file(library) as output:
                run([*command, "-o", str(output)], timeout=60)
            return library
        except ToolError as error:
            problem = error
    raise problem
