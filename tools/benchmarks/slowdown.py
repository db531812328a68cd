"""Shrinks five programs with each limit on speed, and runs them on another workload.

The search sees the first workload at most. Instructions and time are measured on the
other. Rows are kept in ./slowdown.json as they come, and are not measured again.
"""

import argparse
import dataclasses
import json
import shutil
import sys
from pathlib import Path
from typing import Any

from boards import BOARDS
from builds import COMPILER_OPT, WORKLOADS, Build, output_of

from compiler_opt.base.command import new_parser, positive_float, run_command
from compiler_opt.base.errors import UserError
from compiler_opt.base.files import write_atomically
from compiler_opt.base.scratch import private_scratch
from compiler_opt.build.baseline import build_baseline
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built
from compiler_opt.build.workload import Workload
from compiler_opt.recipe.folder import load_recipe
from compiler_opt.search.checks.user_command import UserCommand
from compiler_opt.search.speed.benchmark import Benchmark
from compiler_opt.toolchain.clang import Clang
from compiler_opt.toolchain.probe import choose_clang

Row = dict[str, Any]
_RESULTS = Path("slowdown.json")
_BOARD = BOARDS["cortex-m3"]
_SOME_TESTS = "Factorial*:MyString*:QueueTest.*:CounterTest*:*PrimeTableTest/*"


@dataclasses.dataclass(frozen=True)
class Subject:
    program: str
    first: str
    other: str
    minutes: float


def _hosted(program: str, first: str, other: str, minutes: float) -> Subject:
    return Subject(program, f'"$PROGRAM" {first}', f'"$PROGRAM" {other}', minutes)


def _on_board(workload: str) -> str:
    # QEMU hands the image's path to the program, so that must not change.
    runner = " ".join(_BOARD.runner("storage.elf", workload))
    return f'cd "$PROGRAM_DIR" && {runner}'


SUBJECTS = {
    "googletest": _hosted(
        "samples",
        f"--gtest_repeat=60 '--gtest_filter={_SOME_TESTS}'",
        f"--gtest_repeat=20 --gtest_print_time=0 '--gtest_filter=-{_SOME_TESTS}'",
        1.5,
    ),
    "libsass": _hosted("sass", f"{WORKLOADS}/first.scss", f"{WORKLOADS}/other.scss", 3),
    "objdump": _hosted("objdump", "-d /bin/cat", "-dxs -Mintel /bin/sed", 3),
    "lua": _hosted("lua", f"{WORKLOADS}/first.lua", f"{WORKLOADS}/other.lua", 1.25),
    "storage": Subject("storage.elf", _on_board("first"), _on_board("other"), 0.75),
}
# What each way adds to `shrink`, and whether it has the benchmark.
WAYS = {
    "any": (["--max_slowdown=any"], False),
    "default": ([], False),
    "benchmark": ([], True),
    "from-O2": (["--allow=speed-code"], True),
}


def corpus_of(name: str, clang: Clang, is_for_speed: bool) -> Path:
    if name != "storage":
        return Build(name, clang, "fast" if is_for_speed else "strong").corpus()
    folder = Path(f"storage-{'fast' if is_for_speed else 'strong'}").absolute()
    if not (corpus := folder / "corpus").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        make = _BOARD.strong_build(name, clang, "-O2" * is_for_speed)
        output_of(
            *COMPILER_OPT, "capture", f"--output_dir={corpus}", "--", *make, cwd=folder
        )
    return corpus


def _judged(subject: Subject, corpus: Path, result: Path, clang: Clang) -> Row:
    workload = Workload([corpus], [subject.program], clang.path, is_trusted=True)
    selection, compiler = workload.open()
    with workload.collector(compiler) as collector:
        builder = Builder(selection, collector, keeps_programs=True)
        before = build_baseline(builder).built
        after = builder.build(load_recipe(result), before, cached=True)
        if not isinstance(after, Built):
            raise UserError(f"{result} does not build: {after}")
        command, printed = UserCommand(subject.other, builder), set()
        for built in (before, after):
            with command.programs_of(built) as programs:
                printed.add(command.run(programs, 60))
        if len(printed) > 1:
            raise UserError(f"With {result}, the program prints something else.")
        benchmark = Benchmark(subject.other, builder, before, 60)
        return {
            "before": before.size.flash,
            "after": after.size.flash,
            "instructions": benchmark.slowdown(after),
            "time": benchmark.time_against(after, before),
        }


def _row(name: str, way: str, scale: float, clang: Clang) -> Row:
    subject, (flags, has_benchmark) = SUBJECTS[name], WAYS[way]
    corpus = corpus_of(name, clang, way == "from-O2")
    shutil.rmtree(result := Path(f"slowdown/{name}-{way}"), ignore_errors=True)
    argv = [*COMPILER_OPT, "shrink", f"--data_path={corpus}", f"--output_dir={result}"]
    argv += [f"--program={subject.program}", f"--clang={clang.path}", *flags]
    argv += [f"--benchmark={subject.first}"] * has_benchmark
    # From -O2, each change of the hot code compiles the sources again.
    minutes = scale * subject.minutes * (2 if way == "from-O2" else 1)
    print(output_of(*argv, f"--max_minutes={minutes}"), file=sys.stderr)
    search = json.loads((result / "search.json").read_text())
    return _judged(subject, corpus, result, clang) | {"profiled": search["slowdown"]}


@private_scratch()
def _run(flags: argparse.Namespace) -> None:
    clang = choose_clang(flags.clang).clang
    kept = json.loads(_RESULTS.read_text()) if _RESULTS.exists() else {}
    print(
        "| program | way | bytes | saved | instructions | time |\n"
        "|---|---|--:|--:|--:|--:|"
    )
    for name in flags.only or SUBJECTS:
        for way in flags.way or WAYS:
            if (key := f"{name} {way} {flags.scale:g}") not in kept:
                kept[key] = _row(name, way, flags.scale, clang)
                write_atomically(_RESULTS, json.dumps(kept))
            row = kept[key]
            saved = f"{row['before']:,} | {1 - row['after'] / row['before']:.2%}"
            time = "{:+.1f}% ± {:.1f}%".format(*row["time"])
            print(
                f"| {name} | {way} | {saved} | {row['instructions']:+.1f}% | {time} |",
                flush=True,
            )


def main() -> int:
    parser = new_parser(None, __doc__)
    parser.add_argument("--clang")
    parser.add_argument(
        "--scale", type=positive_float, default=1, help="multiplies each search's time"
    )
    parser.add_argument(
        "--only", action="append", choices=SUBJECTS, help="may be repeated"
    )
    parser.add_argument("--way", action="append", choices=WAYS, help="may be repeated")
    return run_command(parser, None, _run)


if __name__ == "__main__":
    sys.exit(main())
