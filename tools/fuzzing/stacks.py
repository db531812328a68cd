"""Compares the stack figure of generated programs with the depth that they reach.

QEMU logs the stack pointer at every instruction. Even seeds are built by GCC, and odd
ones by clang. It exits with 1 if a figure with no mark is too low, or over 5% too high.
"""

import argparse
import concurrent.futures
import functools
import random
import re
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from deep_programs import program

from compiler_opt.base.command import available_cores, new_parser, path, run_command
from compiler_opt.base.errors import UserError
from compiler_opt.binary.call_graph import CallGraph
from compiler_opt.binary.code.walk import SAVE_ROUTINES
from compiler_opt.binary.stack import Chain, StackUse
from compiler_opt.plugin.flags import for_compiles, for_link, installed
from compiler_opt.recipe.folder import load_recipe
from compiler_opt.toolchain.clang import identify


class Target(NamedTuple):
    gcc: str
    triple: str
    flags: str
    qemu: str
    # What stands before the stack pointer in QEMU's log.
    label: str
    # Each is added to one build in four.
    options: Sequence[str]


_ARM = "arm-none-eabi-gcc", "arm-none-eabi"
_TARGETS = {
    "cortex-m0": Target(
        *_ARM, "-mthumb -mcpu=cortex-m0", "qemu-arm", "R13=", ["-mlong-calls"]
    ),
    "cortex-m3": Target(
        *_ARM,
        "-mthumb -mcpu=cortex-m3",
        "qemu-arm",
        "R13=",
        ["-mlong-calls", "-mpure-code"],
    ),
    "rv32": Target(
        "riscv64-unknown-elf-gcc",
        "riscv32-unknown-elf",
        "-march=rv32imac -mabi=ilp32",
        "qemu-riscv32",
        "x2/sp +",
        ["-msave-restore", "-mcmodel=medany", "-march=rv32imac_zba"],
    ),
    "aarch64": Target(
        "aarch64-linux-gnu-gcc",
        "aarch64-linux-gnu",
        "-fno-pie",
        "qemu-aarch64",
        "SP=",
        ["-fstack-clash-protection", "-mbranch-protection=standard"],
    ),
    "x86-64": Target(
        "gcc",
        "x86_64-linux-gnu",
        "-mno-red-zone",
        "qemu-x86_64",
        "RSP=",
        ["-fstack-clash-protection", "-fno-pie"],
    ),
}
_LEVELS = ("-O0", "-O1", "-O2", "-O3", "-Os", "-Os", "-Oz", "-Oz", "-Oz")
_OPTIONS = ("-flto", "-fno-omit-frame-pointer", "-g", "-ffunction-sections")
_MOST_EXCESS = 0.05


class Outcome(NamedTuple):
    command: str
    chain: Chain
    measured: int
    # The figure includes this whether or not the code uses it.
    red_zone: int

    @property
    def excess(self) -> float:
        return (self.chain.bytes - self.red_zone) / self.measured - 1

    @property
    def is_wrong(self) -> bool:
        return not (self.chain.doubts or 0 <= self.excess <= _MOST_EXCESS)


def _output(argv: Sequence[str], folder: Path | None = None) -> str:
    done = subprocess.run(argv, cwd=folder, capture_output=True, text=True, timeout=300)
    if done.returncode:
        raise UserError(f"This failed: {' '.join(argv)}\n{done.stderr[-2000:]}")
    return done.stdout


@functools.cache
def _libgcc(target: str) -> str:
    gcc, _, flags, *_ = _TARGETS[target]
    return _output([gcc, *flags.split(), "-print-libgcc-file-name"]).strip()


@functools.cache
def _sharing_flags() -> list[str]:
    names = frozenset(["share-code", "share-calls", "save-restore"])
    recipe = load_recipe("builtin").changed(over_heuristic=True, flags=names)
    library = installed(recipe, identify("clang-22"))
    return [*for_compiles(recipe, library), *for_link(recipe, library)]


def _command(target: str, seed: int) -> list[str]:
    rng, chosen = random.Random(f"{target} {seed}"), _TARGETS[target]
    clang = ["clang-22", f"--target={chosen.triple}", "-fuse-ld=lld"]
    # Relaxing would use gp, which this start-up code does not set.
    gcc = [chosen.gcc, *["-Wl,--no-relax"] * (target == "rv32")]
    options = [each for each in (*_OPTIONS, *chosen.options) if rng.random() < 0.25]
    if not seed % 2:  # GCC's LTO drops a memcpy that only its own code calls.
        options = [each for each in options if each != "-flto"]
    elif "-mpure-code" in options:  # clang 22 crashes on the pair.
        options = [each for each in options if each != "-mlong-calls"]
    options += _sharing_flags() if seed % 4 == 1 else []
    far = "0x20000000" if target != "x86-64" else "0x2000000"
    return [
        *(clang if seed % 2 else gcc),
        *chosen.flags.split(),
        rng.choice(_LEVELS),
        *options,
        *"-w -static -nostdlib -ffreestanding -fno-stack-protector a.c".split(),
        f"-Wl,--section-start=.far={far},-u,memcpy,-u,raise",
        _libgcc(target),
    ]


def _try(target: str, seed: int, keep: Path | None) -> Outcome:
    chosen, command = _TARGETS[target], _command(target, seed)
    with tempfile.TemporaryDirectory() as scratch:
        folder = keep / f"{target}-{seed}" if keep else Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "a.c").write_text(program(seed))
        _output(command, folder)
        logging = ["-singlestep", "-d", "cpu,nochain", "-D", f"{scratch}/log"]
        _output([chosen.qemu, *logging, "a.out"], folder)
        log = Path(scratch, "log").read_text()
        graph = CallGraph((folder / "a.out").read_bytes())
    # Within libgcc's save routines the pointer dips for a moment, below all that is
    # written. -fstack-usage leaves that out, and so do we.
    saves = [f for f in graph.program.functions if f.name.startswith(SAVE_ROUTINES)]
    if places := {f"{address:08x}" for each in saves for address in each.extent}:
        steps = re.split(r"^ pc +", log, flags=re.MULTILINE)
        log = "".join(step for step in steps if step[:8] not in places)
    pointers = re.findall(rf"{chosen.label}([0-9a-f]+)", log)
    chain = StackUse(graph).chain_from(["_start"])
    assert chain
    measured = int(pointers[0], 16) - int(min(pointers), 16)
    return Outcome(" ".join(command), chain, measured, graph.isa.red_zone)


def _run(flags: argparse.Namespace) -> int:
    seeds, has_failed = range(flags.first_seed, flags.first_seed + flags.count), False
    with concurrent.futures.ProcessPoolExecutor(flags.num_workers) as pool:
        for target in flags.target or _TARGETS:
            one = functools.partial(_try, target, keep=flags.keep)
            outcomes = dict(zip(seeds, pool.map(one, seeds), strict=True))
            for seed, each in outcomes.items():
                if each.is_wrong or (flags.keep and each.chain.doubts):
                    print(
                        f"{target}, seed {seed}: {each.chain.bytes} bytes, and "
                        f"{each.measured} in its run. {each.chain.reasons()}\n"
                        f"  {each.command}"
                    )
            excesses = [o.excess for o in outcomes.values() if not o.chain.doubts]
            print(
                f"{target}: {len(excesses)} of {len(seeds)} have no mark. Of those, "
                f"{excesses.count(0)} are exact, {sum(e < 0 for e in excesses)} are "
                f"too low, and the highest is {max(excesses, default=0):.1%} over.",
                flush=True,
            )
            has_failed |= any(each.is_wrong for each in outcomes.values())
    return int(has_failed)


def main() -> int:
    parser = new_parser(None, __doc__)
    parser.add_argument("--target", action="append", choices=_TARGETS)
    parser.add_argument("--count", type=int, default=300, help="for each target")
    parser.add_argument("--first_seed", type=int, default=0)
    parser.add_argument("--num_workers", type=int, default=available_cores())
    parser.add_argument(
        "--keep", type=path, help="keep the programs here, and list the marked ones too"
    )
    return run_command(parser, None, _run)


if __name__ == "__main__":
    sys.exit(main())
