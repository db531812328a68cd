"""Looks for miscompiles: csmith's programs must print the checksum that they do at -O0.

`tools/setup.sh --dev` installs all that it needs.
"""

import argparse
import collections
import concurrent.futures
import dataclasses
import shlex
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from random_recipes import RandomRecipe

from compiler_opt.base.command import (
    add_workers_flag,
    available_cores,
    new_parser,
    positive_int,
    run_command,
)
from compiler_opt.plugin.library import plugin_for
from compiler_opt.recipe.tuning import format_tuning
from compiler_opt.toolchain.clang import Clang, identify
from compiler_opt.toolchain.process import ToolError, run

_COMPILER_OPT = str(Path(sys.executable).with_name("compiler-opt"))
_SAME, _ENDLESS = "same", "too slow at -O0"


@dataclasses.dataclass(frozen=True)
class _Case:
    clang: Clang
    is_arm: bool
    seed: int
    folder: Path

    @property
    def _triple(self) -> str:
        return "thumbv7a-linux-gnueabihf" if self.is_arm else "x86_64-linux-gnu"

    def command(self, *flags: str) -> list[str]:
        target = [
            "--target=arm-linux-gnueabihf",
            "-march=armv7-a",
            "-mthumb",
            "-static",
        ]
        common = ["-w", "-I/usr/include/csmith", "-fuse-ld=lld", "case.c"]
        return [self.clang.path, *target * self.is_arm, *common, *flags]

    def checksum(self, *flags: str) -> str:
        run(self.command(*flags), 120, cwd=self.folder)
        return run(
            [*["qemu-arm"] * self.is_arm, "./a.out"],
            0.5 if "-O0" in flags else 20,
            cwd=self.folder,
        )

    def random_flags(self) -> list[str]:
        own = ["-Oz", *["-fno-inline"] * (self.seed % 2)]
        levers = RandomRecipe(self.seed, self.clang, self._triple, own)
        flags = levers.flags_for(
            plugin_for(self.clang),
            self.folder,
            lambda more: run(self.command(*own, *more), 120, cwd=self.folder),
        )
        assert levers.recipe.tuning
        (self.folder / "tuning.txt").write_text(format_tuning(levers.recipe.tuning))
        return [*own, *flags]

    def shrunk_flags(self) -> list[str]:
        flags = ["-Oz", *["-flto"] * (self.seed % 2)]
        shrink = [_COMPILER_OPT, "shrink", "--output_dir=small", "--max_compiles=40"]
        shrink += ["--num_workers=1", f"--clang={self.clang.path}"]
        run([*shrink, "--", *self.command(*flags)], 900, cwd=self.folder)
        ask = [
            _COMPILER_OPT,
            "flags",
            "--policy_path=small",
            f"--clang={self.clang.path}",
        ]
        for more in ([], ["--link"]):
            flags += shlex.split(run([*ask, *more], 60, cwd=self.folder))
        return flags


def try_seed(clang: Clang, seed: int, is_arm: bool, shrinks: bool) -> str:
    """Returns how the program fared."""
    with tempfile.TemporaryDirectory() as name:
        case = _Case(clang, is_arm, seed, Path(name))
        csmith = [
            "csmith",
            "--seed",
            str(seed),
            "--max-funcs",
            "4",
            "--max-block-depth",
            "4",
        ]
        run(
            [*csmith, "--max-array-dim", "2", "--concise", "-o", "case.c"],
            60,
            cwd=case.folder,
        )
        try:
            expected = case.checksum("-O0")
        except ToolError as error:
            return (
                _ENDLESS
                if "timed out" in str(error)
                else f"seed {seed}, at -O0: {error}"
            )
        try:
            printed = case.checksum(
                *case.shrunk_flags() if shrinks else case.random_flags()
            )
        except ToolError as error:
            printed = str(error)
        if printed == expected and "checksum = " in printed:
            return _SAME
        tuning = "".join(path.read_text() for path in case.folder.rglob("tuning.txt"))
        return f"seed {seed}: {printed.strip()}, and not {expected}{tuning}"


def _run(flags: argparse.Namespace) -> int:
    clang, outcomes = identify(flags.clang), collections.Counter[str]()
    plugin_for(clang)
    seed = flags.first_seed
    with concurrent.futures.ThreadPoolExecutor(
        flags.num_workers or available_cores()
    ) as pool:
        while (left := flags.count - outcomes.total() + outcomes[_ENDLESS]) > 0:
            seeds = range(seed, seed := seed + min(left, 100))
            for outcome in pool.map(
                lambda s: try_seed(clang, s, flags.arm, flags.shrink), seeds
            ):
                is_fine = outcome in (_SAME, _ENDLESS)
                outcomes[outcome if is_fine else "WRONG"] += 1
                print(end="" if is_fine else outcome + "\n", flush=True)
            print(f"before seed {seed}: {dict(outcomes)}", flush=True)
    return int("WRONG" in outcomes)


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser(None, __doc__)
    parser.add_argument("--count", type=positive_int, default=2000)
    parser.add_argument("--first_seed", type=positive_int, default=1)
    parser.add_argument("--clang", default="clang-22")
    parser.add_argument("--arm", action="store_true", help="Thumb-2, under QEMU")
    parser.add_argument(
        "--shrink", action="store_true", help="not random steps, but `shrink`"
    )
    add_workers_flag(parser)
    return run_command(parser, argv, _run)


if __name__ == "__main__":
    sys.exit(main())
