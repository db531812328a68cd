"""Reads clang's command lines, and asks its driver what it would run."""

import re
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.toolchain.process import run

_QUOTED = re.compile(r'"((?:[^"\\]|\\.)*)"', re.DOTALL)
_JOB = re.compile(r'^(?: "(?:[^"\\]|\\.)*")+$', re.DOTALL | re.MULTILINE)
_UNREADABLE = {
    "Mach-O": "apple|darwin|macho",
    "COFF": "windows|mingw|cygwin|uefi",
    "XCOFF": "aix",
}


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


def wasm_opt_level(jobs: Sequence[Sequence[str]]) -> str | None:
    """The driver runs wasm-opt after a link by itself, if it finds one on PATH."""
    runs = jobs and Path(jobs[-1][0]).name == "wasm-opt"
    return optimization_level(jobs[-1]) if runs else None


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


def target_of(args: Sequence[str]) -> str | None:
    named = re.findall(r"-(?:triple|target)[ =](\S+)", " ".join(args))
    return named[-1] if named else None


def unreadable_format(triple: str) -> str | None:
    """The target's kind of object file, unless that is ELF or WebAssembly."""
    named = (
        name for name, pattern in _UNREADABLE.items() if re.search(pattern, triple)
    )
    return None if triple.endswith("elf") else next(named, None)
