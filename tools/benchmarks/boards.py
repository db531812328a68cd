"""How to build the benchmark's firmware for each processor, and how to run it."""

import dataclasses
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from builds import SIZE_FLAGS, output_of
from downloads import sources

from compiler_opt.base.errors import UserError
from compiler_opt.search.speed.counters import count_in_emulators, read_counts
from compiler_opt.toolchain.clang import Clang

FIRMWARE = Path(__file__).resolve().parent / "firmware"
PROGRAMS = ("storage", "wasm3", "lua", "lwip", "box2d")
_SYSTEM = "-nographic -monitor none -serial none -semihosting"
# Box2D uses only templates of the C++ library, so these serve every processor.
_CPP_HEADERS = "/usr/include/newlib/c++/12.2.1"


def make(program: str, **variables: str) -> list[str]:
    """The command that builds it in the current folder."""
    variables |= {"PROGRAM": program, "SOURCES": str(sources())}
    settings = (f"{name}={value}" for name, value in variables.items())
    jobs = f"-j{len(os.sched_getaffinity(0))}"
    return ["make", "-s", jobs, "-f", str(FIRMWARE / "Makefile"), *settings]


@dataclasses.dataclass(frozen=True)
class Board:
    # Each is split at its spaces.
    gcc: str
    clang_flags: str
    script: str
    qemu: str

    @property
    def triple(self) -> str:
        return self.clang_flags.split()[0].removeprefix("--target=")

    def _gcc_says(self, question: str) -> str:
        return output_of(*self.gcc.split(), question).strip()

    def strong_build(
        self, program: str, clang: Clang, flags: str = "", link_flags: str = ""
    ) -> list[str]:
        libc = Path("/usr/lib/picolibc", self._gcc_says("-dumpmachine"))
        libraries = libc / "lib" / self._gcc_says("-print-multi-directory")
        own = f"{self.clang_flags} -nostdlibinc {SIZE_FLAGS} -flto"
        return make(
            program,
            CC=clang.path,
            CXX=clang.path,
            CFLAGS=f"{own} -idirafter {libc}/include {flags}",
            CXXFLAGS=f"-isystem {_CPP_HEADERS} -isystem {_CPP_HEADERS}/arm-none-eabi",
            LDFLAGS=f"-nostdlib -fuse-ld=lld -Wl,--gc-sections,--icf=all,-O2 "
            f"-L{FIRMWARE} -T{self.script} {libraries}/crt0-semihost.o {link_flags}",
            LDLIBS=f"-L{libraries} -lc -lsemihost "
            + self._gcc_says("-print-libgcc-file-name"),
        )

    def runner(self, image: object, workload: str) -> list[str]:
        qemu = [*self.qemu.split(), *_SYSTEM.split()]
        return [*qemu, "-kernel", str(image), "-append", workload]

    def run(self, image: Path, workload: str = "first") -> tuple[str, int]:
        """What it prints, and how many instructions it runs."""
        with tempfile.TemporaryDirectory() as name:
            variables = count_in_emulators(Path(name))
            printed = finished(
                self.runner(image.name, workload), image.parent, variables
            )
            return printed, read_counts(Path(name), {"": image}, "").total


def finished(
    argv: Sequence[str], folder: Path, variables: Mapping[str, str] | None = None
) -> str:
    environment = {**os.environ, **(variables or {})}
    done = subprocess.run(
        argv, cwd=folder, env=environment, capture_output=True, text=True, timeout=300
    )
    printed = done.stdout + done.stderr
    if done.returncode or not printed.endswith("done\n"):
        raise UserError(f"{' '.join(argv)} failed, and printed: {printed}")
    return printed


def _cortex_m(triple: str, cpu: str) -> Board:
    return Board(
        f"arm-none-eabi-gcc -mcpu={cpu}",
        f"--target={triple} -mcpu={cpu} -fshort-enums",
        "cortex_m.ld",
        "qemu-system-arm -M mps2-an385",
    )


BOARDS = {
    "cortex-m0": _cortex_m("thumbv6m-none-eabi", "cortex-m0"),
    "cortex-m3": _cortex_m("thumbv7m-none-eabi", "cortex-m3"),
    "rv32": Board(
        "riscv64-unknown-elf-gcc -march=rv32imac -mabi=ilp32",
        "--target=riscv32-unknown-elf -march=rv32imac -mabi=ilp32",
        "rv32.ld",
        "qemu-system-riscv32 -M virt -bios none",
    ),
    "aarch64": Board(
        "aarch64-linux-gnu-gcc",
        "--target=aarch64-none-elf",
        "aarch64.ld",
        "qemu-system-aarch64 -M virt -cpu cortex-a53 -nic none",
    ),
}
