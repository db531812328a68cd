"""Reads and writes @FILE arguments by the rules of LLVM and GNU, not the shell's."""

import codecs
import itertools
import os
import re
from collections.abc import Sequence
from pathlib import Path

# A backslash escapes within either kind of quotes, and the file's end closes one.
_PART = re.compile(
    r"""\\(.)|"((?:[^"\\]|\\.?)*+)"?|'((?:[^'\\]|\\.?)*+)'?|([^ \t\r\n])""", re.DOTALL
)
_WORD = re.compile(f"(?:{_PART.pattern})+", re.DOTALL)
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_MOST_NESTED = 20


def split_words(text: str, *, keeps_empty: bool = False) -> list[str]:
    """GNU's tools keep an empty pair of quotes as an argument, and LLVM's drop it."""

    def plain(part: re.Match[str]) -> str:
        return part[1] or part[4] or _ESCAPE.sub(r"\1", part[2] or part[3] or "")

    words = (_PART.sub(plain, word[0]) for word in _WORD.finditer(text))
    return [word for word in words if word or keeps_empty]


def expand_response_files(
    argv: Sequence[str], cwd: Path, *, keeps_empty: bool = False
) -> list[str]:
    def expand(args: Sequence[str], open_files: tuple[Path, ...]) -> list[str]:
        expanded = []
        for arg in args:
            file = cwd / arg[1:]
            is_open = file in open_files or len(open_files) == _MOST_NESTED
            if arg.startswith("@") and not is_open and os.path.isfile(file):
                words = split_words(_text(file.read_bytes()), keeps_empty=keeps_empty)
                expanded += expand(words, (*open_files, file))
            else:
                expanded.append(arg)
        return expanded

    return expand(argv, ())


def _text(data: bytes) -> str:
    """LLVM takes UTF-16 where a file starts with its mark, as MSBuild's do."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf-16", "replace")
    return data.decode("utf-8-sig", "surrogateescape")


def format_response_file(arguments: Sequence[str]) -> bytes:
    escaped = (re.sub(r'(["\\])', r"\\\1", arg) for arg in arguments)
    return os.fsencode("".join(f'"{arg}"\n' for arg in escaped))


def through_files(arguments: Sequence[str], folder: Path) -> list[str]:
    """A short command line for them. An empty one stays on it, where it is not lost."""
    line: list[str] = []
    for number, (has_text, run) in enumerate(itertools.groupby(arguments, bool)):
        if has_text:
            file = folder / f"arguments{number or ''}.rsp"
            file.write_bytes(format_response_file(list(run)))
        line += [f"@{file}"] if has_text else run
    return line
