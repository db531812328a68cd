"""Trains `builtin` on the training set, and measures it on the test set.

`all` fetches and builds the corpus, trains with three seeds, and prints the test set's
table. Work is kept in the current folder, so a stopped experiment carries on.
"""

import argparse
import functools
import json
import os
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from boards import BOARDS
from builds import COMPILER_OPT, output_of
from corpus import HOST, TEST_SET, Entry, clang, corpus_flags
from learning import (
    SEEDS,
    opened,
    side_by_side,
    succeeded,
    train,
    trained,
    untrained,
    without_policy,
)
from slowdown import SUBJECTS

from compiler_opt.base.command import new_parser, run_command
from compiler_opt.base.errors import UserError
from compiler_opt.base.files import write_atomically
from compiler_opt.base.scratch import private_scratch
from compiler_opt.build.built import Built
from compiler_opt.build.comparison import Comparison
from compiler_opt.recipe.policy import INLINING, STEPS, Policy
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.storage import BUILTIN, policy_hash, save_policy
from compiler_opt.search.checks.user_command import UserCommand
from compiler_opt.search.speed.benchmark import Benchmark

Row = dict[str, Any]
_TIMED = [
    *(Entry(name) for name in ("googletest", "box2d", "lua", "wasm3")),
    Entry("storage", "cortex-m0"),
    Entry("lua", "cortex-m3"),
    Entry("lwip", "rv32"),
    Entry("storage", "cortex-m3", "plain"),
]
_SEARCHED = [Entry("googletest"), Entry("lua", "cortex-m3")]


def _kept(name: str, measure: Callable[[], Row]) -> Row:
    if not (path := Path("results", f"{name}.json")).exists():
        write_atomically(path, json.dumps(measure()))
    return dict(json.loads(path.read_text()))


def _workload(entry: Entry) -> str:
    if entry.target != HOST:
        # QEMU hands the image's path to the program, so that must not change.
        runner = " ".join(BOARDS[entry.target].runner(entry.image, "other"))
        return f'cd "$PROGRAM_DIR" && {runner}'
    return SUBJECTS[entry.program].other if entry.script else '"$PROGRAM" other'


def _judged(policies: Sequence[Policy], entry: Entry) -> Row:
    with opened(entry, keeps_programs=True) as (builder, plain):
        latest, command = plain, UserCommand(_workload(entry), builder)

        def built(policy: Policy) -> Built:
            nonlocal latest
            latest = succeeded(builder.build(Recipe(policy), latest))
            return latest

        def saved(build: Built) -> float:
            return Comparison.of(plain.size, build.size).saved_percent

        def printed(build: Built) -> object:
            with command.programs_of(build) as programs:
                return command.run(programs, 60)

        wholes = list(map(built, policies))
        if len(set(map(printed, [plain, *wholes]))) > 1:
            raise UserError(f"Under the policy, {entry} prints something else.")
        benchmark = Benchmark(_workload(entry), builder, plain, 120)
        row = {
            "bytes": plain.size.flash,
            "saved": list(map(saved, wholes)),
            "instructions": list(map(benchmark.slowdown, wholes)),
            "inlining": [saved(built(each.without(STEPS))) for each in policies],
            "untrained": [saved(built(untrained()))],
        }
        if entry.kind == "plain":
            row["portable"] = [saved(built(policies[0].networks[INLINING]))]
        return row


def _row(policies: Sequence[Policy], entry: Entry) -> Row:
    name = f"{entry}-{policy_hash(policies[0])[:8]}"
    return _kept(name, lambda: _judged(policies, entry))


def _mean(percentages: Sequence[float], sign: int = -1) -> float:
    """Geometric, of what is left after each saving, or each growth."""
    return sign * (statistics.geometric_mean(100 + sign * p for p in percentages) - 100)


def _all() -> None:
    policies = list(map(trained, SEEDS))
    save_policy(policies[0], Path(BUILTIN))
    entries = [entry for group in TEST_SET.values() for entry in group]
    found = side_by_side(functools.partial(_row, policies), entries)
    rows = dict(zip(entries, found, strict=True))
    columns = {"saved": -1, "inlining": -1, "untrained": -1, "instructions": 1}
    print(f"| group | program | bytes | each seed | {' | '.join(columns)} |")
    for name, group in TEST_SET.items():
        means = {c: [statistics.mean(rows[e][c]) for e in group] for c in columns}
        for index, entry in enumerate(group):
            seeds = ", ".join(f"{saved:.2f}" for saved in rows[entry]["saved"])
            cells = " | ".join(f"{means[column][index]:.2f}%" for column in columns)
            print(
                f"| {name} | {entry} | {rows[entry]['bytes']:,} | {seeds} | {cells} |"
            )
        cells = " | ".join(f"{_mean(means[c], s):.2f}%" for c, s in columns.items())
        print(f"| {name} | geometric mean | | | {cells} |")
    for entry, row in rows.items():
        for saved in row.get("portable", ()):
            print(f"With LLVM's features alone, {entry} saves {saved:.2f}%.")
    print("To ship it, copy builtin/policy.json into compiler_opt/recipe/builtin/.")


def _build_seconds(entry: Entry, flags: str = "", link_flags: str = "") -> float:
    before = sum(os.times()[2:4])
    if entry.script:
        entry.script.run(flags=flags, link_flags=link_flags)
    else:
        with tempfile.TemporaryDirectory() as folder:
            output_of(*entry.command(flags, link_flags), cwd=folder)
    return sum(os.times()[2:4]) - before


def _build_time() -> None:
    asking = [
        *COMPILER_OPT,
        "flags",
        "--policy_path=builtin",
        f"--clang={clang().path}",
    ]
    flags = [output_of(*asking, *more).strip() for more in ([], ["--link"])]
    for entry in _TIMED:
        before, after = _build_seconds(entry), _build_seconds(entry, *flags)
        print(f"| {entry} | {before:.1f} s | {after / before - 1:+.0%} |", flush=True)


def _searched(task: tuple[Entry, str, int]) -> Row:
    entry, policy, minutes = task

    def search() -> Row:
        shutil.rmtree(root := Path(f"search-{entry}-{minutes}"), ignore_errors=True)
        argv = [*COMPILER_OPT, "shrink", *corpus_flags([entry]), f"--output_dir={root}"]
        argv += [f"--policy_path={policy}", f"--max_minutes={minutes}"]
        argv += [f"--program={Path(entry.image).name}", "--max_slowdown=any"]
        print(output_of(*argv, "--num_workers=1"), file=sys.stderr)
        return dict(json.loads((root / "search.json").read_text()))

    return _kept(f"search-{entry}-{minutes}", search)


def _searches() -> None:
    """Each has one core, and so two run at once."""
    save_policy(without_policy(), Path("heuristic"))
    ways = ("heuristic", 10), (BUILTIN, 3)
    tasks = [(entry, *way) for way in ways for entry in _SEARCHED]
    for task, row in zip(tasks, side_by_side(_searched, tasks), strict=True):
        saved = 1 - row["policy_flash_bytes"] / row["baseline_flash_bytes"]
        print(f"| {' | '.join(map(str, task))} | {saved:.2%} |")


def _registers() -> None:
    entries = [Entry("objdump"), Entry("lua", "cortex-m3")]
    for problem in ("eviction", "priority"):
        policy = train(
            problem, problem, corpus_flags(entries), num_policy_iterations=16
        )
        for entry in entries:
            with opened(entry) as (builder, plain):
                size = succeeded(builder.build(Recipe(policy), plain)).size
            print(f"| {problem} | {entry} | {Comparison.of(plain.size, size)} |")


_EXPERIMENTS = {
    "all": _all,
    "build_time": _build_time,
    "searches": _searches,
    "registers": _registers,
}


@private_scratch()
def _run(flags: argparse.Namespace) -> None:
    _EXPERIMENTS[flags.experiment]()


def main() -> int:
    parser = new_parser(None, __doc__)
    parser.add_argument("experiment", choices=_EXPERIMENTS)
    return run_command(parser, None, _run)


if __name__ == "__main__":
    sys.exit(main())
