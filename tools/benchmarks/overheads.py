"""Times a trial of code generation, the outliner on large code, and the launcher.

Run it on a quiet machine.
"""

import argparse
import os
import random
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from boards import BOARDS
from builds import COMPILER_OPT, output_of

from compiler_opt.base.command import new_parser, run_command
from compiler_opt.base.errors import UserError
from compiler_opt.base.scratch import private_scratch
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built
from compiler_opt.build.workload import Workload
from compiler_opt.plugin.flags import for_compiles, installed
from compiler_opt.recipe.folder import load_recipe, save_recipe
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.toolchain.clang import Clang
from compiler_opt.toolchain.probe import choose_clang

_BOARD = BOARDS["cortex-m3"]
# Builds share their optimised code only if they have the very same policy.
_BUILTIN = load_recipe("builtin")


def _with_flags(*flags: str) -> Recipe:
    return _BUILTIN.changed(
        over_heuristic=True, prelink="heuristic", flags=frozenset(flags)
    )


def _trials(clang: Clang, folder: Path) -> None:
    """Both links include the sizing of their output."""
    make = _BOARD.strong_build("lua", clang)
    output_of(*COMPILER_OPT, "capture", "--output_dir=corpus", "--", *make, cwd=folder)
    workload = Workload([folder / "corpus"], clang=clang.path)
    selection, compiler = workload.open()
    with workload.collector(compiler) as collector:
        builder = Builder(selection, collector)
        base = builder.build(_with_flags(), record=True, optimized=True)
        assert isinstance(base, Built)

        def seconds(recipe: Recipe, record: bool) -> float:
            built = builder.build(recipe, base, record=record)
            assert isinstance(built, Built)
            return sum(link.seconds for link in built.links.values())

        for flag in ("no-machine-licm", "share-code"):
            ratio = statistics.median(
                seconds(_with_flags(flag), True) / seconds(Recipe(), False)
                for _ in range(5)
            )
            print(f"a trial of {flag}: {ratio:.2f} of a plain LTO link")


def _source(functions: int) -> str:
    rng = random.Random(0)

    def statement() -> str:
        a, b, c = (rng.randrange(8) for _ in range(3))
        return rng.choice(
            [
                f"p[{a}] = p[{b}] * {c + 3} + x;",
                f"if (p[{a}] > {c}) x = work{b}(p, {c});",
                f"x ^= work{a}(p + {b}, x);",
            ]
        )

    declarations = (f"int work{n}(int *, int);" for n in range(8))
    bodies = (
        f"int f{n}(int *p, int x) {{"
        + "".join(statement() for _ in range(12))
        + "return x; }"
        for n in range(functions)
    )
    return "\n".join([*declarations, *bodies])


def _usage(argv: Sequence[str], folder: Path) -> tuple[float, float]:
    """The seconds in our passes, and the compile's peak megabytes."""
    with (folder / "times").open("w+") as report:
        clang = subprocess.Popen([*argv, "-ftime-report"], cwd=folder, stderr=report)
        _, status, used = os.wait4(clang.pid, 0)
        report.seek(0)
        ours = re.findall(r"([\d.]+) \( *[\d.]+%\) +compiler_opt\b", report.read())
    if status:
        raise UserError(f"This failed: {' '.join(argv)}")
    return sum(map(float, ours)), used.ru_maxrss / 1024


def _outliner(clang: Clang, folder: Path) -> None:
    recipe = _with_flags("share-code", "share-calls")
    flags = for_compiles(recipe, installed(recipe, clang))
    argv = [clang.path, *BOARDS["cortex-m0"].clang_flags.split(), "-Oz", "-c", "a.c"]
    for functions in (200, 2000):
        (folder / "a.c").write_text(_source(functions))
        plain, shared = (_usage([*argv, *more], folder) for more in ([], flags))
        added = f"{shared[0]:.2f} s and {shared[1] - plain[1]:.0f} MB"
        print(f"the outliner on {functions:,} functions: {added}")


def _launcher(clang: Clang, folder: Path) -> None:
    (folder / "a.c").write_text("int twice(int x) { return 2 * x; }\n")
    gcc = [*_BOARD.gcc.split(), "-Os", "-c", "a.c"]
    launcher = [str(Path(sys.executable).with_name("compiler-opt")), "launch"]
    launcher += ["--policy_path=.", "--"]

    def milliseconds(argv: Sequence[str]) -> float:
        started = time.perf_counter()
        output_of(*argv, cwd=folder)
        return 1000 * (time.perf_counter() - started)

    for compiler in ("gcc", "clang"):
        recipe = _with_flags("share-code").changed(
            compilers={"a.c": compiler}, clang_release=clang.major
        )
        save_recipe(recipe, folder)
        added = statistics.median(
            milliseconds([*launcher, *gcc]) - milliseconds(gcc) for _ in range(21)
        )
        print(f"a tiny file that {compiler} compiles: {added:+.0f} ms over GCC alone")


@private_scratch()
def _run(flags: argparse.Namespace) -> None:
    clang = choose_clang(flags.clang).clang
    for measure in (_trials, _outliner, _launcher):
        with tempfile.TemporaryDirectory() as folder:
            measure(clang, Path(folder))


def main() -> int:
    parser = new_parser(None, __doc__)
    parser.add_argument("--clang")
    return run_command(parser, None, _run)


if __name__ == "__main__":
    sys.exit(main())
