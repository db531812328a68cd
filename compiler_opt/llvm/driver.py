"""Reads clang's command lines, and asks its driver what it would run."""

import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.llvm.process import run

_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"', re.DOTALL)
_JOB = re.compile(r'^(?: "(?:[^"\\]|\\.)*")+$', re.DOTALL | re.MULTILINE)


def parse_jobs(listing: str) -> list[list[str]]:
    """The commands in the output of `clang -###`."""
    return [
        [re.sub(r"\\(.)", r"\1", word) for word in _QUOTED.findall(job)]
        for job in _JOB.findall(listing)
    ]


def with_flags(argv: Sequence[str], flags: Sequence[str]) -> list[str]:
    """Adds flags at the end, since a wrapper such as ccache may come first."""
    end = argv.index("--") if "--" in argv else len(argv)
    return [*argv[:end], *flags, *argv[end:]]


def driver_jobs(argv: Sequence[str], cwd: Path | None = None) -> list[list[str]]:
    """The front-end, assembler and linker commands that a clang command stands for."""
    return parse_jobs(run(with_flags(argv, ["-###"]), timeout=60, cwd=cwd))


def optimization_level(args: Sequence[str]) -> str:
    """The -O flag that counts in a clang command line."""
    levels = [arg for arg in args if re.fullmatch(r"-O(\d*|s|z|g|fast)", arg)]
    return levels[-1] if levels else "-O0"


def optimizes_for_size(args: Sequence[str]) -> bool:
    return optimization_level(args) in ("-Os", "-Oz")


def lto_kind(job: Sequence[str]) -> str | None:
    """'thin' or 'full', if a -cc1 command makes bitcode for the linker."""
    kinds = [arg.partition("=")[2] for arg in job if arg.startswith("-flto=")]
    return kinds[-1] if kinds else None


def expand_response_files(argv: Sequence[str], cwd: Path, depth: int = 20) -> list[str]:
    expanded = []
    for arg in argv:
        if depth and arg.startswith("@") and (cwd / arg[1:]).is_file():
            text = (cwd / arg[1:]).read_text("utf-8-sig", "surrogateescape")
            expanded += expand_response_files(shlex.split(text), cwd, depth - 1)
        else:
            expanded.append(arg)
    return expanded


def format_response_file(arguments: Sequence[str]) -> bytes:
    escaped = (re.sub(r'(["\\])', r"\\\1", arg) for arg in arguments)
    return os.fsencode("".join(f'"{arg}"\n' for arg in escaped))
