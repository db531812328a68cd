"""Turns symbol names into the names in the source."""

import collections
import subprocess
from collections.abc import Sequence

from compiler_opt.base.console import warn
from compiler_opt.llvm.toolchain import Clang


def demangled(symbols: Sequence[str], clang: Clang) -> list[str]:
    """A distinct name for each symbol."""
    tool = clang.tool("llvm-cxxfilt") or clang.tool("c++filt")
    names = []
    if tool:
        names = subprocess.run(
            [tool],
            input="".join(f"{symbol}\n" for symbol in symbols),
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=600,
        ).stdout.splitlines()
    if len(names) != len(symbols):
        warn(f"function names stay mangled; install llvm-{clang.major}'s llvm-cxxfilt.")
        return list(symbols)
    # The variants of a constructor or destructor demangle alike.
    uses = collections.Counter(names)
    return [
        name if uses[name] == 1 else f"{name} [{symbol}]"
        for name, symbol in zip(names, symbols, strict=True)
    ]
