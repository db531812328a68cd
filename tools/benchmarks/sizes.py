"""Measures a policy on five programs from Debian's source packages.

Each is built as its users would ship it, with LTO, section GC and folding. The first
run fetches, builds and captures them, which takes about 12 minutes on two cores. Needs
apt-get, make, cmake, ninja, bison, flex and QEMU. Each row is kept in ./benchmark.json
as it comes, and is not measured again.
"""

import argparse
import contextlib
import dataclasses
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from builds import COMPILER_OPT, KINDS, WORKLOADS, Build, output_of, run_watched

from compiler_opt.base.command import new_parser, positive_float, run_command
from compiler_opt.base.errors import UserError
from compiler_opt.base.files import digest, write_atomically
from compiler_opt.base.scratch import private_scratch
from compiler_opt.binary.sizes import Size, measure
from compiler_opt.build.comparison import Comparison
from compiler_opt.corpus.examples import example_programs
from compiler_opt.plugin.model_file import encode_model
from compiler_opt.recipe.folder import load_recipe
from compiler_opt.recipe.storage import BUILTIN
from compiler_opt.toolchain.clang import Clang
from compiler_opt.toolchain.probe import choose_clang

Row = dict[str, str]
_TIMED_RUNS = 5


def _expect(text: str, output: str) -> str:
    if text not in output:
        raise UserError(f"A program's output lacks {text!r}.")
    return output


def _run_googletest(program: Path, clang: Clang) -> str:
    output = output_of(program, "--gtest_repeat=200", "--gtest_print_time=0")
    return _expect("[  PASSED  ] 48 tests.", output)


def _run_sass(program: Path, clang: Clang) -> str:
    return _expect("order: 144;", output_of(program, WORKLOADS / "first.scss"))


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


def _run_firmware(program: Path, clang: Clang) -> str:
    lines = [
        f"121-{n % 12 + 1}-{n % 28 + 1} {n}.25 dB\n{n}.5,0x1f\n" for n in range(99)
    ]
    # qemu-arm cannot start a Cortex-M3, and this processor runs the same code.
    board = ["qemu-arm", "-cpu", "cortex-a15", program]
    return _expect("Mon Feb  1", output_of(*board, input="".join(lines).encode()))


def _run_example(program: Path, clang: Clang) -> str:
    return _expect("\n", output_of(program))


@dataclasses.dataclass(frozen=True)
class _Program:
    recipe: str
    # In the build's folder.
    path: str
    # Checks the program's output, and returns it.
    run: Callable[[Path, Clang], str]

    @property
    def name(self) -> str:
        return os.path.basename(self.path)


REAL_PROGRAMS = {
    "googletest": _Program("googletest", "samples", _run_googletest),
    "libsass": _Program("libsass", "sass", _run_sass),
    "gold": _Program("gold", "gold/ld-new", _run_gold),
    "objdump": _Program("objdump", "binutils/objdump", _run_objdump),
    "newlib": _Program("newlib", "firmware", _run_firmware),
}
_EXAMPLES = {
    name: _Program("examples", name, _run_example) for name in example_programs()
}
_PROGRAMS = REAL_PROGRAMS | _EXAMPLES
_RESULTS = Path("benchmark.json")


def _run_times(program: _Program, binaries: list[Path], clang: Clang) -> list[str]:
    """The best of several runs of each binary, which must all give one output."""
    outputs, best = set(), dict.fromkeys(binaries, float("inf"))
    for binary in binaries * _TIMED_RUNS:
        start = time.perf_counter()
        outputs.add(program.run(binary, clang))
        best[binary] = min(best[binary], time.perf_counter() - start)
    if len(outputs) > 1:
        raise UserError(f"{program.path} gives another output under the policy.")
    return [f"{seconds:.3f}" for seconds in best.values()]


def _measure(name: str, corpus: Path, policy: str, clang: Clang) -> tuple[Row, Size]:
    """The program's row, and its size under the policy."""
    program = _PROGRAMS[name]
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        flags = [f"--data_path={corpus}", f"--policy_path={policy}"]
        flags += [f"--clang={clang.path}", f"--program={program.name}"]
        report = output_of(
            *COMPILER_OPT, "evaluate", "--json", *flags, "--output_dir=."
        )
        linked = next(p for p in json.loads(report)["programs"] if p["counted"])
        if not linked["relinked"]:
            raise UserError(f"{name} could not be relinked.")
        binaries = [
            Path(scratch, way, linked["name"]) for way in ("baseline", "policy")
        ]
        plain_seconds, seconds = _run_times(program, binaries, clang)
    before, after = (linked[f"{way}_flash_bytes"] for way in ("baseline", "policy"))
    row = {
        "program": name,
        "bytes": f"{before:,}",
        "with it": f"{after:,}",
        "saved": f"{Comparison(before, after).saved_percent:.2f}%",
        "by the estimate": f"{Comparison(**linked['estimate']).saved_percent:.2f}%",
        "run (s)": plain_seconds,
        "run with it (s)": seconds,
    }
    return row, Size(linked["policy_bytes"], after - linked["policy_bytes"])


def _build_seconds(build: Build, flags: str = "", link_flags: str = "") -> str:
    before = sum(os.times()[2:4])
    build.run(flags=flags, link_flags=link_flags)
    return f"{sum(os.times()[2:4]) - before:.0f}"


def _rebuild(name: str, build: Build, promised: Size, policy: str, clang: Clang) -> Row:
    """Builds from source with both lists of flags, and fails if the size differs."""
    command = [
        *COMPILER_OPT,
        "flags",
        f"--policy_path={policy}",
        f"--clang={clang.path}",
    ]
    flags, link_flags = (
        output_of(*command, *more).strip() for more in ([], ["--link"])
    )
    seconds, program = _build_seconds(build, flags, link_flags), _PROGRAMS[name]
    if (real := measure(build.folder / program.path).whole) != promised:
        raise UserError(
            f"A real rebuild of {name} has {real}, and its relink {promised}."
        )
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        program.run(build.folder / program.path, clang)
    return {"rebuild": "equal", "build with it (CPU s)": seconds}


def _search(name: str, corpus: Path, flags: argparse.Namespace) -> tuple[str, Row]:
    """Tunes or shrinks the program. Returns the folder, and what each lever saved."""
    command = "shrink" if flags.shrink_minutes else "tune"
    folder = os.path.abspath(f"tuned/{command}-{name}-{flags.build}")
    argv = [*COMPILER_OPT, command, f"--data_path={corpus}", f"--clang={flags.clang}"]
    argv += [f"--program={_PROGRAMS[name].name}", f"--policy_path={flags.policy_path}"]
    argv += [
        f"--output_dir={folder}",
        "--max_slowdown=any",
        f"--max_minutes={flags.shrink_minutes or flags.tune_minutes}",
    ]
    cpu_seconds, peak_bytes = run_watched(argv)
    search = json.loads(Path(folder, "search.json").read_text())
    plain, saved = search["baseline_flash_bytes"], search["saved"]
    saved["steps"] = plain - search["policy_flash_bytes"] - sum(saved.values())
    return folder, {
        "minutes": f"{search['seconds'] / 60:.1f}",
        "CPU minutes": f"{cpu_seconds / 60:.1f}",
        "peak GB": f"{peak_bytes / 2**30:.1f}",
        **{
            lever: f"{100 * saved.get(lever, 0) / plain:.2f}%"
            for lever in ("policy", "flags", "own flags", "inlining", "steps")
        },
    }


def _row(name: str, flags: argparse.Namespace, clang: Clang) -> Row:
    build = Build(_PROGRAMS[name].recipe, clang, flags.build)
    corpus, policy, levers = build.corpus(), flags.policy_path, dict[str, str]()
    if flags.tune_minutes or flags.shrink_minutes:
        policy, levers = _search(name, corpus, flags)
    row, promised = _measure(name, corpus, policy, clang)
    row |= levers
    if flags.time_build:
        row["build (CPU s)"] = _build_seconds(build)
    return row | (
        _rebuild(name, build, promised, policy, clang) if flags.rebuild else {}
    )


@private_scratch()
def _run(flags: argparse.Namespace) -> None:
    clang = choose_clang(flags.clang).clang
    flags.clang = clang.path
    names = flags.only or list(_EXAMPLES if flags.examples else REAL_PROGRAMS)
    if flags.capture_only:
        for program in map(_PROGRAMS.__getitem__, names):
            corpus = Build(program.recipe, clang, flags.build).corpus()
            print(f"--data_path={corpus} --program={program.name}")
        return
    if flags.policy_path != BUILTIN:
        flags.policy_path = os.path.abspath(flags.policy_path)
    settings = {key: value for key, value in vars(flags).items() if key != "only"}
    model = encode_model(load_recipe(flags.policy_path))
    for name in names:
        key = digest(name, repr(settings), model)
        if key not in _kept_rows():
            row = _row(name, flags, clang)
            write_atomically(_RESULTS, json.dumps(_kept_rows() | {key: row}, indent=1))
        row = _kept_rows()[key]
        if name == names[0]:
            print(f"| {' | '.join(row)} |\n|---{'|--:' * (len(row) - 1)}|")
        print(f"| {' | '.join(row.values())} |", flush=True)


def _kept_rows() -> dict[str, Row]:
    return json.loads(_RESULTS.read_text()) if _RESULTS.exists() else {}


def main() -> int:
    parser = new_parser(None, __doc__)
    parser.add_argument("--policy_path", default="builtin")
    parser.add_argument("--clang")
    parser.add_argument("--build", choices=KINDS, default="strong")
    parser.add_argument(
        "--time_build", action="store_true", help="also time a build without the policy"
    )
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
        help="also rebuild with `compiler-opt flags`, and fail if the size differs",
    )
    parser.add_argument(
        "--tune_minutes",
        type=positive_float,
        help="first tune each build, into ./tuned",
    )
    parser.add_argument(
        "--shrink_minutes", type=positive_float, help="or shrink each, into ./tuned"
    )
    return run_command(parser, None, _run)


if __name__ == "__main__":
    sys.exit(main())
