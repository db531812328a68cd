"""Measures a policy on five programs from Debian's source packages.

The first run fetches, builds and captures them, which takes about 15 minutes on two
cores. Needs apt-get, make, cmake, bison and flex.
"""

import argparse
import collections
import contextlib
import dataclasses
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmark_builds import COMPILER_OPT, RECIPES, Build, output_of

from compiler_opt.base.command import new_parser, positive_float, run_command
from compiler_opt.base.console import note
from compiler_opt.base.errors import UserError
from compiler_opt.base.files import digest
from compiler_opt.base.scratch import private_scratch
from compiler_opt.corpus.examples import example_programs
from compiler_opt.llvm.probe import choose_clang
from compiler_opt.llvm.sizes import measure
from compiler_opt.llvm.toolchain import Clang
from compiler_opt.recipe.storage import load_policy, save_policy
from compiler_opt.recipe.tuning import TUNING_FILE, Calls, Tuning, format_tuning

_TIMED_RUNS = 5
# symtab.cc instantiates this only implicitly, and other files call it.
_GOLD_BORROWS = (
    "_ZNK4gold12Symbol_table19compute_final_valueILi{}EEENS_12Sized_symbolIXT_EE"
    "10Value_typeEPKS3_PNS0_26Compute_final_value_statusE"
)


def _expect(text: str, output: str) -> str:
    if text not in output:
        raise UserError(f"A program's output lacks {text!r}.")
    return output


def _run_googletest(program: Path, clang: Clang) -> str:
    output = output_of(program, "--gtest_repeat=200", "--gtest_print_time=0")
    return _expect("[  PASSED  ] 48 tests.", output)


def _run_sass(program: Path, clang: Clang) -> str:
    return _expect("order: 2584;", output_of(program, RECIPES / "workload.scss"))


def _run_gold(program: Path, clang: Clang) -> str:
    """Links the whole C++ library into a program, and runs that."""
    main, linked = Path("main.o"), Path("linked").absolute()
    if not main.exists():
        source = b"#include <iostream>\nint main() { std::cout << 6 * 7; }"
        output_of(clang.path, "-c", "-xc++", "-", "-o", main, input=source)
    whole = ["-Wl,--whole-archive", "-l:libstdc++.a", "-Wl,--no-whole-archive", "-lm"]
    output_of(clang.path, f"--ld-path={program}", main, *whole, "-o", linked)
    return _expect("42", output_of(linked)) + digest(linked.read_bytes())


def _run_objdump(program: Path, clang: Clang) -> str:
    return _expect("<main", output_of(program, "-dxs", "/bin/bash"))


def _run_example(program: Path, clang: Clang) -> str:
    return _expect("\n", output_of(program))


@dataclasses.dataclass(frozen=True)
class _Program:
    recipe: str
    # In the build's folder. The recipe also links it without GC, as PATH.nogc.
    path: str
    # Checks the program's output, and returns it.
    run: Callable[[Path, Clang], str] | None


REAL_PROGRAMS = {
    "googletest": _Program("googletest", "samples", _run_googletest),
    "libsass": _Program("libsass", "sass", _run_sass),
    "gold": _Program("binutils", "gold/ld-new", _run_gold),
    "objdump": _Program("binutils", "binutils/objdump", _run_objdump),
    "newlib": _Program("newlib", "firmware", None),
}
_EXAMPLES = {
    name: _Program("examples", name, _run_example) for name in example_programs()
}
_PROGRAMS = REAL_PROGRAMS | _EXAMPLES
_HEADINGS = (
    "program | -Oz bytes | policy bytes | saved | without GC | estimate | objects "
    "| -Oz seconds | policy seconds"
)


def _run_times(program: _Program, binaries: list[Path], clang: Clang) -> list[str]:
    """The best of several runs of each binary, which must all give one output."""
    if not program.run:
        return ["not run"] * len(binaries)
    outputs, best = set(), dict.fromkeys(binaries, float("inf"))
    for binary in binaries * _TIMED_RUNS:
        start = time.perf_counter()
        outputs.add(program.run(binary, clang))
        best[binary] = min(best[binary], time.perf_counter() - start)
    if len(outputs) > 1:
        raise UserError(f"{program.path} gives another output under the policy.")
    return [f"{seconds:.3f}" for seconds in best.values()]


def _saved(sizes: dict[str, int]) -> str:
    return f"{100 * (1 - sizes['policy_bytes'] / sizes['baseline_bytes']):.2f}%"


def _measure(name: str, corpus: Path, policy: str, clang: Clang) -> int:
    """Prints the program's row, and returns its size under the policy."""
    program = _PROGRAMS[name]
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        report = output_of(
            *COMPILER_OPT,
            "evaluate",
            "--json",
            f"--data_path={corpus}",
            f"--policy_path={policy}",
            f"--clang={clang.path}",
            f"--program={program.path}",
            f"--program={program.path}.nogc",
            f"--output_dir={scratch}/programs",
        )
        by_name = {each["name"]: each for each in json.loads(report)["programs"]}
        linked, no_gc = by_name[program.path], by_name[f"{program.path}.nogc"]
        if not (linked["relinked"] and no_gc["relinked"]):
            raise UserError(f"{name} could not be relinked.")
        binaries = [
            Path(scratch, "programs", way, program.path)
            for way in ("baseline", "policy")
        ]
        times = _run_times(program, binaries, clang)
    sizes = [f"{linked[key]:,}" for key in ("baseline_bytes", "policy_bytes")]
    savings = map(_saved, (linked, no_gc, no_gc["estimate"], no_gc["objects"]))
    print("|", " | ".join([name, *sizes, *savings, *times]), "|", flush=True)
    return linked["policy_bytes"]


def _rebuild(build: Build, promised: dict[str, int], policy: str, clang: Clang) -> None:
    flags = output_of(
        *COMPILER_OPT, "flags", f"--policy_path={policy}", f"--clang={clang.path}"
    )
    build.run(flags=flags.strip())
    for name, size in promised.items():
        program = _PROGRAMS[name]
        real = measure(build.folder / program.path).text
        verdict = "as relinked" if real == size else f"but {size:,} relinked"
        if program.run:
            with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
                program.run(build.folder / program.path, clang)
            verdict += ", and passes its check"
        note(f"{name}: a real rebuild has {real:,} bytes, {verdict}")


def _linkable(policy: str) -> str:
    """The policy, with gold's one fault worked around (docs/results.md)."""
    folder = Path(tempfile.mkdtemp())
    save_policy(loaded := load_policy(policy), folder)
    keeps = {Calls(_GOLD_BORROWS.format(bits)): False for bits in (32, 64)}
    tuning = (loaded.tuning or Tuning()).updated(keeps)
    (folder / TUNING_FILE).write_text(format_tuning(tuning))
    return str(folder)


def _tune(
    corpus: Path, names: list[str], policy: str, minutes: float, clang: Clang
) -> str:
    """A recipe's programs are tuned together, as one build takes one flag."""
    folder = f"tuned/{'-'.join(names)}"
    flags = [f"--program={_PROGRAMS[name].path}" for name in names]
    flags += [
        f"--data_path={corpus}",
        f"--policy_path={policy}",
        f"--clang={clang.path}",
    ]
    output_of(
        *COMPILER_OPT,
        "tune",
        *flags,
        f"--output_dir={folder}",
        f"--max_minutes={minutes}",
    )
    return os.path.abspath(folder)


@private_scratch()
def _run(flags: argparse.Namespace) -> None:
    clang = choose_clang(flags.clang).clang
    recipes = collections.defaultdict(list)
    for name in flags.only or (_EXAMPLES if flags.examples else REAL_PROGRAMS):
        recipes[_PROGRAMS[name].recipe].append(name)
    corpora = {recipe: Build(recipe, clang).corpus() for recipe in recipes}
    if flags.capture_only:
        for recipe, names in recipes.items():
            programs = (f"--program={_PROGRAMS[name].path}" for name in names)
            print(f"--data_path={corpora[recipe]}", *programs)
        return
    print(f"| {_HEADINGS} |\n|---{'|--:' * _HEADINGS.count('|')}|", flush=True)
    for recipe, names in recipes.items():
        policy = flags.policy_path
        policy = policy if policy == "builtin" else os.path.abspath(policy)
        if flags.tune_minutes:
            policy = _tune(corpora[recipe], names, policy, flags.tune_minutes, clang)
        elif "gold" in names:
            policy = _linkable(policy)
        promised = {
            name: _measure(name, corpora[recipe], policy, clang) for name in names
        }
        if flags.rebuild:
            _rebuild(Build(recipe, clang), promised, policy, clang)


def main() -> int:
    parser = new_parser(None, __doc__)
    parser.add_argument("--policy_path", default="builtin")
    parser.add_argument("--clang")
    parser.add_argument(
        "--only", action="append", choices=_PROGRAMS, help="may be repeated"
    )
    parser.add_argument(
        "--examples", action="store_true", help="measure the example programs instead"
    )
    parser.add_argument(
        "--capture_only",
        action="store_true",
        help="print the flags that train on the corpora",
    )
    parser.add_argument(
        "--rebuild",
        action="store_true",
        help="also rebuild with `compiler-opt flags`, and compare",
    )
    parser.add_argument(
        "--tune_minutes",
        type=positive_float,
        help="first tune each build, into ./tuned",
    )
    return run_command(parser, None, _run)


if __name__ == "__main__":
    sys.exit(main())
