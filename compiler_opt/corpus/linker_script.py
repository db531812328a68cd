"""Reads what a linker script keeps, and rewrites its paths and regions for a relink."""

import fnmatch
import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from compiler_opt.toolchain.link_line import under

_TOKEN = re.compile(
    r'/\*.*?(?:\*/|\Z)|"[^"]*"|[(){},;]|[^\s(){},;"]+',
    re.DOTALL,
)
_READ_FILES = ("INPUT", "GROUP")
_NAME_A_PATH = ("INCLUDE", "SEARCH_DIR", "STARTUP")
_SNIFFED_BYTES = 512
# These wrap a pattern, or stand before one.
_ORDERS = re.compile(r"SORT(_\w+)?|REVERSE")
# A pattern for files, another script, or a move of the location counter.
_ADDS_BYTES = re.compile(r"[*?]|\.(o|obj|a)\b|INCLUDE|(^| )\. ?\+?=")
_FILTERS = ("EXCLUDE_FILE", "INPUT_SECTION_FLAGS")


class KeepPattern(NamedTuple):
    file: str
    sections: tuple[str, ...]


def script_in(path: Path) -> str | None:
    """The text of a link's input, unless that is an object, an archive or the like."""
    with path.open("rb") as file:
        head = file.read(_SNIFFED_BYTES)
        is_binary = b"\0" in head or head.startswith(b"!<arch>")
        return None if is_binary else os.fsdecode(head + file.read())


def script_words(script: str) -> list[str]:
    return [word.strip('"') for word in _TOKEN.findall(script) if word[:2] != "/*"]


def _enclosed(words: Iterator[str]) -> list[str]:
    """Takes a pair of parentheses from `words`, and returns what is between them."""
    inside, depth = [], 0
    for word in words:
        if (depth := depth + (word == "(") - (word == ")")) <= 0:
            break
        inside.append(word)
    return inside[1:]


def keep_patterns(script: str) -> Iterator[KeepPattern]:
    words = iter(script_words(script))
    for _ in (word for word in words if word == "KEEP"):
        inside, names = iter(_enclosed(words)), []
        for word in inside:
            if word in _FILTERS:
                _enclosed(inside)
            elif word not in ("(", ")", ",") and not _ORDERS.fullmatch(word):
                names.append(word)
        if names:
            yield KeepPattern(names[0], tuple(names[1:]) or ("*",))


def wholly_kept_sections(script: str) -> set[str]:
    """Of output sections that hold only what KEEP places, the words before the `{`.

    One that moves the location counter is left out, since its padding can vary.
    """
    words = iter(script_words(script))
    found, head, body, has_keep = set[str](), list[str](), list[str](), False
    for word in words:
        if word == "KEEP":
            has_keep = bool(_enclosed(words))
        elif word in ("{", "}"):
            if word == "}" and has_keep and not _ADDS_BYTES.search(" ".join(body)):
                found.update(each.partition(":")[0] for each in head)
            head, body, has_keep = body, [], False
        else:
            body.append(word)
    return found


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
