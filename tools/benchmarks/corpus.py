"""The builds that `builtin` is trained on, and those that it is tested on."""

import dataclasses
import functools
import shutil
import tomllib
from collections.abc import Sequence
from pathlib import Path

import msgspec
from boards import BOARDS, PROGRAMS, make
from builds import COMPILER_OPT, SIZE_FLAGS, Build, output_of
from downloads import sources
from sizes import REAL_PROGRAMS

from compiler_opt.base.console import note
from compiler_opt.base.files import cache_dir, digest, staged_directory
from compiler_opt.toolchain.clang import Clang
from compiler_opt.toolchain.probe import choose_clang

HOST, MICROCONTROLLERS = "x86-64", ("cortex-m0", "cortex-m3", "rv32")
_HOME = Path(__file__).resolve().with_name("training_set")
_LTO = {"strong": "-flto", "thin": "-flto=thin", "plain": "-fno-lto"}
# These have build scripts of their own, in recipes/.
_SCRIPTED = ("googletest", "libsass", "objdump", "lua")


@dataclasses.dataclass(frozen=True)
class _Source:
    """An entry of programs.toml."""

    builds: str
    archive: str = ""
    files: str = ""
    without: str = ""
    include: str = ""
    flags: str = ""
    driver: str = ""
    roots: str = ""


_SOURCES = msgspec.convert(
    tomllib.loads((_HOME / "programs.toml").read_text()), dict[str, _Source]
)


@functools.cache
def clang() -> Clang:
    return choose_clang(None, 22).clang


@dataclasses.dataclass(frozen=True)
class Entry:
    program: str
    target: str = HOST
    kind: str = "strong"

    def __str__(self) -> str:
        return f"{self.program}.{self.target}.{self.kind}"

    @property
    def script(self) -> Build | None:
        is_scripted = self.target == HOST and self.program in _SCRIPTED
        return Build(self.program, clang(), self.kind) if is_scripted else None

    @property
    def image(self) -> str:
        if known := self.script and REAL_PROGRAMS.get(self.program):
            return known.path
        return self.program if self.script else f"{self.program}.elf"

    def command(self, flags: str = "", link_flags: str = "") -> list[str]:
        """Builds it in the current folder."""
        flags, own = f"{_LTO[self.kind]} {flags}", list[str]()
        if source := _SOURCES.get(self.program):
            own = _variables(self.program, source)
            # These are never run, so a board need not have all that they call.
            link_flags += " -Wl,--unresolved-symbols=ignore-all,-z,muldefs"
            link_flags += "".join(f" -Wl,-u,{root}" for root in source.roots.split())
        if self.target != HOST:
            board = BOARDS[self.target]
            return board.strong_build(self.program, clang(), flags, link_flags) + own
        return (
            make(
                self.program,
                CC=clang().path,
                CXX=clang().path,
                CFLAGS=f"{SIZE_FLAGS} {flags}",
                DIALECT="-std=c++17",
                LDFLAGS=f"-fuse-ld=lld -Wl,--gc-sections,--icf=all,-O2 {link_flags}",
                LDLIBS="-Wl,--as-needed -lstdc++ -lm",
            )
            + own
        )

    def corpus(self) -> Path:
        if self.script:
            return self.script.corpus()
        command = self.command()
        key = digest(clang().identity, *(w for w in command if w[:2] != "-j"))[:8]
        home = cache_dir("benchmark") / f"{self}-{key}"
        if not (corpus := home / "corpus").exists():
            note(f"Building {self}...")
            shutil.rmtree(folder := home / "build", ignore_errors=True)
            folder.mkdir(parents=True)
            with staged_directory(corpus) as staged:
                capture = [*COMPILER_OPT, "capture", f"--output_dir={staged}", "--"]
                output_of(*capture, *command, cwd=folder)
        return corpus


def _variables(name: str, source: _Source) -> list[str]:
    root = sources(source.archive or name) / (source.archive or name)
    files = [
        file
        for pattern in source.files.split()
        for file in sorted(root.glob(pattern))
        if not any(map(file.match, source.without.split()))
    ]
    if main := source.driver or (source.roots and "library.c"):
        files.append(_HOME / main)
    flags = [source.flags, *(f"-I{root / each}" for each in source.include.split())]
    return [
        f"{name}_files={' '.join(map(str, files))}",
        f"{name}_flags={' '.join(flags)}",
    ]


def corpus_flags(entries: Sequence[Entry]) -> list[str]:
    return [f"--data_path={entry.corpus()}" for entry in entries]


TRAINING_SET = [
    Entry(name, *build.split("/"))
    for name, source in _SOURCES.items()
    for build in source.builds.split()
]
# Fixed before any training. Nothing is trained on these, and nothing is chosen by them.
TEST_SET = {
    "x86-64 C++": [Entry(name) for name in ("googletest", "libsass", "box2d")],
    "x86-64 C": [Entry(name) for name in ("objdump", "lua", "wasm3", "storage")],
    **{board: [Entry(name, board) for name in PROGRAMS] for board in MICROCONTROLLERS},
    "ThinLTO": [
        Entry("googletest", kind="thin"),
        Entry("lua", kind="thin"),
        Entry("storage", "cortex-m3", "thin"),
    ],
    "no LTO": [
        Entry("googletest", kind="plain"),
        Entry("lua", kind="plain"),
        Entry("storage", "cortex-m3", "plain"),
    ],
}
