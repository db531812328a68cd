"""Turns symbol names into the names in the source."""

import collections
import re
import subprocess
from collections.abc import Sequence

from compiler_opt.base.console import warn
from compiler_opt.toolchain.clang import Clang

_BRACKET = re.compile(r"operator ?(?:<=>|<<?=?|>>?=?|->\*?)|[<>]")


def _filtered(symbols: Sequence[str], clang: Clang, *flags: str) -> list[str]:
    if not any(symbol.startswith(("_Z", "_R")) for symbol in symbols):
        return list(symbols)
    tool = clang.tool("llvm-cxxfilt") or clang.tool("c++filt")
    names = []
    if tool:
        names = subprocess.run(
            [tool, *flags],
            input="".join(" ".join(symbol.splitlines()) + "\n" for symbol in symbols),
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=600,
        ).stdout.splitlines()
    if len(names) != len(symbols):
        warn(f"function names stay mangled; install llvm-{clang.major}'s llvm-cxxfilt.")
        return list(symbols)
    return names


def demangled(symbols: Sequence[str], clang: Clang) -> list[str]:
    """A distinct name for each symbol."""
    names = _filtered(symbols, clang)
    # The variants of a constructor or destructor demangle alike.
    uses = collections.Counter(names)
    return [
        name if uses[name] == 1 else f"{name} [{symbol}]"
        for name, symbol in zip(names, symbols, strict=True)
    ]


def short_names(symbols: Sequence[str], clang: Clang) -> list[str]:
    """Without parameters or template arguments, so a template's instances have one."""
    return list(map(without_template_arguments, _filtered(symbols, clang, "-p")))


def without_template_arguments(name: str) -> str:
    kept, depth, start = "", 0, 0
    for bracket in _BRACKET.finditer(name):
        if bracket[0] == "<" and not depth:
            kept, start = kept + name[start : bracket.start()], bracket.start()
        # Rust's `<T as Trait>::f` starts with a path, and not with arguments.
        if bracket[0] == ">" and depth == 1 and start:
            kept, start = kept + "<>", bracket.end()
        depth = max(depth + {"<": 1, ">": -1}.get(bracket[0], 0), 0)
    return kept + name[start:]
