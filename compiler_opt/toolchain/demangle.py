"""Turns symbol names into the names in the source."""

import collections
import fnmatch
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence

from compiler_opt.base.console import warn
from compiler_opt.toolchain.clang import Clang

_TOOLS = (
    "llvm-cxxfilt",
    "c++filt",
    "arm-none-eabi-c++filt",
    "riscv64-unknown-elf-c++filt",
)
_BRACKET = re.compile(r"operator ?(?:<=>|<<?=?|>>?=?|->\*?)|[<>]")


def _filtered(symbols: Sequence[str], clang: Clang | None, *flags: str) -> list[str]:
    if not any(symbol.startswith(("_Z", "_R")) for symbol in symbols):
        return list(symbols)
    tools = (clang.tool(name) if clang else shutil.which(name) for name in _TOOLS)
    for tool in filter(None, tools):  # An old llvm-cxxfilt lacks a flag.
        names = subprocess.run(
            [tool, *flags],
            input="".join(" ".join(symbol.splitlines()) + "\n" for symbol in symbols),
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=600,
        ).stdout.splitlines()
        if len(names) == len(symbols):
            return names
    warn("function names stay mangled. Install llvm-cxxfilt, or c++filt of binutils.")
    return list(symbols)


def demangled(symbols: Sequence[str], clang: Clang | None = None) -> list[str]:
    """A distinct name for each symbol."""
    names = _filtered(symbols, clang)
    # The variants of a constructor or destructor demangle alike.
    uses = collections.Counter(names)
    return [
        name if uses[name] == 1 else f"{name} [{symbol}]"
        for name, symbol in zip(names, symbols, strict=True)
    ]


def short_names(symbols: Sequence[str], clang: Clang | None = None) -> list[str]:
    """Without parameters or template arguments, so a template's instances have one."""
    return list(map(without_template_arguments, _filtered(symbols, clang, "-p")))


def names_to_match(
    symbols: Sequence[str], clang: Clang | None = None
) -> dict[str, str]:
    """Each one's name as a user would type it."""
    shorts = (name.replace("<>", "") for name in short_names(symbols, clang))
    return dict(zip(symbols, shorts, strict=True))


def symbols_matching(pattern: str, names: Mapping[str, str]) -> list[str]:
    """By a symbol, by its name from `names_to_match`, or by a glob of either.

    GCC's copies of a function, such as `send.constprop`, go by its name too.
    """
    return sorted(
        symbol
        for symbol, name in names.items()
        if pattern in (name, symbol.partition(".")[0])
        or fnmatch.fnmatchcase(symbol, pattern)
        or fnmatch.fnmatchcase(name, pattern)
    )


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
