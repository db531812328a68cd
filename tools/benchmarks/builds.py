"""Fetches and builds the benchmark's packages, outside the repository."""

import contextlib
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psutil
from downloads import sources

from compiler_opt.base.console import note
from compiler_opt.base.errors import UserError
from compiler_opt.base.files import cache_dir, digest, staged_directory
from compiler_opt.toolchain.clang import Clang

RECIPES = Path(__file__).resolve().parent / "recipes"
WORKLOADS = RECIPES.with_name("workloads")
SIZE_FLAGS = "-Oz -ffunction-sections -fdata-sections"
_LINK_FLAGS = "-fuse-ld=lld -Wl,--gc-sections"
# The strong build has LTO, section GC and folding. `thin` is that with ThinLTO, and
# `fast` that at -O2.
KINDS = ("strong", "thin", "plain", "fast")
COMPILER_OPT = [
    sys.executable,
    "-c",
    "import sys; from compiler_opt.tools.main import main; sys.exit(main())",
]
_AS_THIS_USER = ("-o", "APT::Sandbox::User=root")  # Else apt warns, under root.
# For each recipe, its Debian packages and the paths to take from them.
_PACKAGES: dict[str, dict[str, str]] = {
    "examples": {},
    "lua": {},
    "googletest": {"googletest": "./usr/src"},
    "googletest_cross": {"googletest": "./usr/src"},
    "markdown": {
        f"librust-{crate}-dev": "./usr/share/cargo"
        for crate in "pulldown-cmark bitflags memchr unicase version-check".split()
    },
    "libsass": {"golang-github-bep-golibsass-dev": "./usr/share/gocode"},
    "gold": {"binutils-source": "./usr/src"},
    "objdump": {"binutils-source": "./usr/src"},
    "newlib": {
        "newlib-source": "./usr/src",
        "gcc-arm-none-eabi": "*/v7-m/nofp/libgcc.a",
    },
}


def output_of(*argv: object, **options: Any) -> str:
    """Runs a command, with its standard error shown."""
    done = subprocess.run(list(map(str, argv)), stdout=subprocess.PIPE, **options)
    if done.returncode:
        raise UserError(f"This failed: {' '.join(map(str, argv))}")
    return done.stdout.decode(errors="replace")


def run_watched(argv: Sequence[str]) -> tuple[float, int]:
    """Returns a command's CPU seconds, and the peak memory of all its processes."""
    before, peak = sum(os.times()[2:4]), 0
    process = psutil.Popen(argv, stdout=sys.stderr)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            family = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in family))
        time.sleep(0.25)
    if process.returncode:
        raise UserError(f"This failed: {' '.join(argv)}")
    return sum(os.times()[2:4]) - before, peak


class Build:
    """One recipe, built by one clang: as its users would ship it, or at plain -Oz."""

    def __init__(
        self, recipe: str, clang: Clang, kind: str = "strong", target: str = ""
    ) -> None:
        self._target = target
        self._recipe, self._clang = recipe, clang
        self._script = RECIPES / f"{recipe}.sh"
        self.compile_flags, self.link_flags = SIZE_FLAGS, _LINK_FLAGS
        if kind != "plain":
            # Full LTO is too slow and too large for the builders of a program like
            # gold.
            self.compile_flags += (
                " -flto=thin" if recipe == "gold" or kind == "thin" else " -flto"
            )
            self.link_flags += ",--icf=all,-O2"
        if kind == "fast":
            self.compile_flags = self.compile_flags.replace("-Oz", "-O2")
        flags = self.compile_flags, self.link_flags + target
        key = digest(clang.identity, *flags, self._script.read_bytes())[:8]
        self._home = cache_dir("benchmark") / f"{recipe}-{key}"
        # Always the same, since programs hold the paths of their sources.
        self.folder = self._home / "build"

    def corpus(self) -> Path:
        corpus = self._home / "corpus"
        if not corpus.exists():
            with staged_directory(corpus) as staged:
                self.run([*COMPILER_OPT, "capture", f"--output_dir={staged}", "--"])
        return corpus

    def run(
        self,
        wrapper: Sequence[str] = (),
        flags: str = "",
        link_flags: str = "",
        **variables: str,
    ) -> None:
        """Builds from clean."""
        tools = self._clang.prefix / "bin"
        environment = {
            **os.environ,
            "PACKAGES": str(self.packages()),
            "SOURCES": str(sources()) if self._recipe == "lua" else "",
            "RECIPES": str(RECIPES),
            "LLVM_BIN": str(tools),
            "CC": f"{tools}/clang",
            "CXX": f"{tools}/clang++",
            "SIZE_FLAGS": f"{self.compile_flags} {flags}".strip(),
            "LINK_FLAGS": f"{self.link_flags} {link_flags}".strip(),
            "TARGET": self._target,
            **variables,
            "JOBS": str(len(os.sched_getaffinity(0))),
        }
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        log = self._home / "build.log"
        note(f"Building {self._recipe}; its log is {log}")
        with log.open("w") as output:
            argv = [*wrapper, "bash", "-eu", str(self._script)]
            if subprocess.call(
                argv, cwd=self.folder, env=environment, stdout=output, stderr=output
            ):
                raise UserError(f"The build failed. See {log}")

    def packages(self) -> Path:
        folder = cache_dir("benchmark") / f"{self._recipe}-packages"
        if not folder.exists():
            with staged_directory(folder) as staged:
                for package, paths in _PACKAGES[self._recipe].items():
                    output_of(
                        "apt-get",
                        "download",
                        "-qq",
                        *_AS_THIS_USER,
                        package,
                        cwd=staged,
                    )
                    unpack = (
                        f"dpkg-deb --fsys-tarfile *.deb | tar -x --wildcards '{paths}'"
                    )
                    output_of("sh", "-c", f"{unpack} && rm *.deb", cwd=staged)
        return folder
