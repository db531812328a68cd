"""Finds the flags by which a downloaded corpus could run code or write files.

Tools run in an empty folder, and so need a path to reach outside it. Hence the rule:
only flags that are known to be harmless may have one. That covers flags of later
releases too.
"""

import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.corpus.command_line import PROFILE_FLAGS
from compiler_opt.toolchain.link_line import KEPT_VERBATIM

OPT_IN = "If you trust the corpus, pass --trust_corpus."

# These load a library, or run a program, that they find by its name alone.
_RUNS_CODE = re.compile(
    r"^@|(^|[,=])--?(f?(add-|pass-|load-pass-|hipspv-pass-|cas-)?plugin(?!-opt)"
    r"|load($|[=,])|ccc-|cc1.|wrapper|config|driver-mode|exec-on-|print-changed|view-"
    r"|error-h|thinlto-(distributor|remote)|[\w-]*-(tool|path)($|=))"
)
_ONLY_READ = PROFILE_FLAGS | frozenset(
    """-fsanitize-ignorelist -fsanitize-system-ignorelist -fbasic-block-sections
    -fsanitize-coverage-allowlist -fsanitize-coverage-ignorelist -fprofile-list
    -fprofile-instrument-path -fprofile-use -fprofile-instr-use -fmemory-profile
    -fxray-always-instrument -fxray-never-instrument -fxray-attr-list""".split()
)


def unsafe_compile_flag(command: Sequence[str]) -> str | None:
    """The first argument of a replayed command that needs the user's trust."""
    for before, arg in zip(["", *command], command, strict=False):
        if arg.partition("=")[0] in _ONLY_READ and ".." not in arg:
            continue
        if "/" in arg or ".." in arg or _runs_code(arg):
            return arg if arg.startswith(("-", "@")) else f"{before} {arg}"
    return None


@functools.lru_cache(maxsize=4096)
def _runs_code(arg: str) -> bool:
    return bool(_RUNS_CODE.search(arg))


def unsafe_link_flag(arguments: Sequence[str], cwd: Path, tree: Path) -> str | None:
    """The same for a link in `cwd`, all of whose files should be under `tree`."""

    def escapes(path: str) -> bool:
        return not Path(os.path.normpath(cwd / path)).is_relative_to(tree)

    for before, arg in zip(["", *arguments], arguments, strict=False):
        option = arg.partition("=")[0] if arg.startswith("-") else before
        value = re.sub(r"^(--?[\w-]+=)+|^-[A-Za-z]", "", arg)
        paths = [] if KEPT_VERBATIM.fullmatch(option) else re.split("[=,;]", value)
        paths += [arg] if arg.startswith("-") else []
        is_folder = re.match("--?(library|rpath)-path", arg)
        if any(map(escapes, paths)) or (_runs_code(arg) and not is_folder):
            return arg
    return None
