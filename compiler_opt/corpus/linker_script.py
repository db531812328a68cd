"""Rewrites a linker script for a relink: its absolute paths, and its full regions."""

import fnmatch
import os
import re
from collections.abc import Collection, Mapping
from pathlib import Path

from compiler_opt.corpus.link_line import under

_TOKEN = re.compile(
    r'/\*.*?(?:\*/|\Z)|"[^"]*"|[(){},;]|[^\s(){},;"]+',
    re.DOTALL,
)
_READ_FILES = ("INPUT", "GROUP")
_NAME_A_PATH = ("INCLUDE", "SEARCH_DIR", "STARTUP")


def script_words(script: str) -> list[str]:
    return [word.strip('"') for word in _TOKEN.findall(script) if word[:2] != "/*"]


def rerooted_script(
    script: str, inputs: Collection[str], root: Path, sysroot: str | None
) -> str:
    """`inputs` are the files that the captured link read, with that `sysroot`."""
    commands: list[str] = []  # Those whose parentheses are open.
    before = ""

    def moved(token: re.Match[str]) -> str:
        nonlocal before
        word = token[0]
        if word.startswith("/*"):
            return word
        previous, before = before, word
        if word == "(":
            commands.append(previous)
        elif word == ")":
            del commands[-1:]
        path, command = word.strip('"'), commands[0] if commands else previous
        if not path.startswith("/"):
            return word
        if command in _NAME_A_PATH or previous == "INCLUDE":
            is_ours = True
        elif sysroot and os.path.normpath(sysroot + path) in inputs:
            is_ours = False  # The linker looks for it there, and the sysroot has moved.
        elif command in _READ_FILES:
            is_ours = True
        else:  # A pattern that picks the sections of some files, or else a division.
            pattern = os.path.normpath(path.partition(":")[0])
            is_ours = bool(fnmatch.filter(inputs, pattern))
        if not is_ours:
            return word
        name, colon, member = path.partition(":")
        path = f"{under(root, name)}{colon}{member}"
        # Quotes would turn a pattern into a plain name.
        is_plain = word[0] != '"' and re.fullmatch(r"[\w./-]*", str(root), re.ASCII)
        return path if is_plain else f'"{path}"'

    return _TOKEN.sub(moved, script)


def with_room(script: str, regions: Mapping[str, int]) -> str:
    """Makes these regions, of these sizes, large enough to measure an overflow."""
    script = _TOKEN.sub(lambda token: " " if token[0][:2] == "/*" else token[0], script)
    for name, size in regions.items():
        head = (
            rf'(?<![\w.])"?{re.escape(name)}"?\s*(\([^()]*\)\s*)?:\s*(ORIGIN|org|o)\s*='
            r"[^{}=]*?\b(LENGTH|len|l)\s*="
        )
        # Nothing binds more loosely, so we need not find where the old length ends.
        script = re.sub(head, rf"\g<0> 1 ? {2 * size + (1 << 20)} : ", script)
    return script
