"""Shrinks four firmware programs that GCC builds, by `shrink` and the launcher.

Each is rebuilt by its own build system, and must have the promised size and print what
GCC's image does. Rows are kept in ./gcc_firmware.json as they come, and are not
measured again.
"""

import argparse
import dataclasses
import json
import shlex
import shutil
import statistics
import sys
from pathlib import Path

from boards import FIRMWARE, finished
from builds import COMPILER_OPT, output_of
from downloads import sources

from compiler_opt.base.command import new_parser, positive_float, run_command
from compiler_opt.base.errors import UserError
from compiler_opt.base.files import write_atomically
from compiler_opt.binary.sizes import measure

_RESULTS = Path("gcc_firmware.json")
_CLASSES = {"default": "", "lto": "lto,folding"}
_SIZE = "-Os -ffunction-sections -fdata-sections"
_NANO = f"--specs=rdimon.specs -T{FIRMWARE}/nano.ld -Wl,--gc-sections"
_QEMU = "-nographic -monitor none -serial none -semihosting -kernel"


def _picolibc(flash: int, ram: int) -> str:
    places = f"__flash={flash:#x} __flash_size=1M __ram={ram:#x} __ram_size=4M"
    places += " __stack_size=64K"
    return "--oslib=semihost --crt0=semihost " + " ".join(
        f"-Wl,--defsym={each}" for each in places.split()
    )


@dataclasses.dataclass(frozen=True)
class _Program:
    # For the shell, in an empty folder. $LAUNCH is empty, or else the launcher.
    prepare: str
    build: str
    image: str
    qemu: str


def _by_our_makefile(name: str, flags: str, link_flags: str, machine: str) -> _Program:
    build = f"""make -s -j2 -f {FIRMWARE}/Makefile PROGRAM={name} SOURCES="$SOURCES" \\
        CC="$LAUNCH arm-none-eabi-gcc" CXX="$LAUNCH arm-none-eabi-g++" \\
        CFLAGS="{_SIZE} {flags}" LDFLAGS="{link_flags}" LDLIBS=-lm"""
    return _Program(
        "", build, f"{name}.elf", f"qemu-system-arm -M {machine} {_QEMU} {name}.elf"
    )


_RV32 = f"-march=rv32imac -mabi=ilp32 --specs=picolibc.specs {_SIZE}"
_PROGRAMS = {
    "wasm3, Cortex-M0, newlib-nano": _by_our_makefile(
        "wasm3",
        "-mcpu=cortex-m0 --specs=nano.specs",
        f"{_NANO} {FIRMWARE}/nano_start.c",
        "mps2-an385",
    ),
    "box2d, Cortex-M4F, newlib-nano": _by_our_makefile(
        "box2d",
        "-mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16 --specs=nano.specs",
        f"{_NANO} {FIRMWARE}/nano_start.c",
        "mps2-an386",
    ),
    "lua, RV32, picolibc": _Program(
        f"""lua="$SOURCES"/lupa/third-party/lua54
        cp "$lua"/l*.[ch] "$lua"/makefile {FIRMWARE}/workload.lua .""",
        f"""make -s -j2 lua CC="$LAUNCH riscv64-unknown-elf-gcc" \\
          CFLAGS="{_RV32} -DLUA_USE_C89" \\
          MYLIBS=-Wl,--defsym=rename=sys_semihost_rename \\
          MYLDFLAGS="{_RV32} {_picolibc(0x80000000, 0x80200000)}" \\
          AR="riscv64-unknown-elf-ar rc" RANLIB=riscv64-unknown-elf-ranlib""",
        "lua",
        f"qemu-system-riscv32 -M virt -bios none {_QEMU} lua "
        "-semihosting-config arg=workload.lua",
    ),
    "lwip, Cortex-M3, picolibc": _Program(
        f'cp -r "$SOURCES"/lwip . && launcher=$(echo "$LAUNCH" | tr " " ";")'
        f""" && cmake --log-level=ERROR -S {FIRMWARE} -B . -DLWIP_DIR=$PWD/lwip \\
          -DCMAKE_SYSTEM_NAME=Generic -DCMAKE_C_COMPILER=arm-none-eabi-gcc \\
          -DCMAKE_TRY_COMPILE_TARGET_TYPE=STATIC_LIBRARY \\
          -DCMAKE_C_FLAGS="-mcpu=cortex-m3 --specs=picolibc.specs {_SIZE}" \\
          -DCMAKE_EXE_LINKER_FLAGS="{_picolibc(0, 0x20000000)}" \\
          -DCMAKE_C_COMPILER_LAUNCHER="$launcher" \\
          -DCMAKE_C_LINKER_LAUNCHER="$launcher" """,
        "cmake --build . -j2",
        "lwip.elf",
        f"qemu-system-arm -M mps2-an385 {_QEMU} lwip.elf",
    ),
}


def _row(program: _Program, home: Path, classes: str, minutes: float) -> dict[str, int]:
    folder, result = home / "build", home / "small"

    def built(wrapper: list[str], launcher: str) -> tuple[int, str]:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        setting = ["env", f"LAUNCH={launcher}", f"SOURCES={sources()}", "sh", "-ec"]
        output_of(*setting, program.prepare, cwd=folder)
        print(output_of(*wrapper, *setting, program.build, cwd=folder), file=sys.stderr)
        return measure(folder / program.image).whole.flash, finished(
            program.qemu.split(), folder
        )

    shutil.rmtree(result, ignore_errors=True)
    flags = [f"--output_dir={result}", f"--max_minutes={minutes}", f"--allow={classes}"]
    before, printed = built([*COMPILER_OPT, "shrink", *flags, "--"], "")
    search = json.loads((result / "search.json").read_text())
    command = str(Path(sys.executable).with_name("compiler-opt"))
    after, printed_now = built(
        [], shlex.join([command, "launch", f"--policy_path={result}", "--"])
    )
    if after != search["policy_flash_bytes"] or printed_now != printed:
        raise UserError(f"{program.image} has {after:,} bytes, or another output.")
    return {
        "before": before,
        "after": after,
        "by GCC's LTO": search["gcc_lto_bytes"] or before,
    }


def _run(flags: argparse.Namespace) -> None:
    kept = json.loads(_RESULTS.read_text()) if _RESULTS.exists() else {}
    table = {}
    print("| program | GCC -Os | GCC's -flto | by default | --allow=lto,folding |")
    for name, program in _PROGRAMS.items():
        if flags.only and name.partition(",")[0] not in flags.only:
            continue
        for kind, classes in _CLASSES.items():
            if (key := f"{name} {kind} {flags.minutes:g}") not in kept:
                home = Path(f"gcc-{name.partition(',')[0]}-{kind}").absolute()
                kept[key] = _row(program, home, classes, flags.minutes)
                write_atomically(_RESULTS, json.dumps(kept))
        rows = [kept[f"{name} {kind} {flags.minutes:g}"] for kind in _CLASSES]
        sizes = [rows[0]["by GCC's LTO"], *(row["after"] for row in rows)]
        table[name] = [size / rows[0]["before"] for size in sizes]
        savings = " | ".join(f"{1 - ratio:.2%}" for ratio in table[name])
        print(f"| {name} | {rows[0]['before']:,} | {savings} |", flush=True)
    means = map(statistics.geometric_mean, zip(*table.values(), strict=True))
    print(f"| geometric mean | | {' | '.join(f'{1 - mean:.2%}' for mean in means)} |")


def main() -> int:
    parser = new_parser(None, __doc__)
    parser.add_argument("--minutes", type=positive_float, default=2)
    parser.add_argument("--only", action="append", help="wasm3, box2d, lua or lwip")
    return run_command(parser, None, _run)


if __name__ == "__main__":
    sys.exit(main())
