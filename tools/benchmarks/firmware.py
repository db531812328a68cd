"""Shrinks five firmware programs for four processors, and runs each under QEMU.

Each result is rebuilt by its own Makefile with the printed flags, and must have the
promised size and print what the strong build does. Rows are kept in ./firmware.json as
they come, and are not measured again.
"""

import argparse
import json
import os
import shutil
import statistics
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from boards import BOARDS, PROGRAMS
from builds import COMPILER_OPT, output_of

from compiler_opt.base.command import new_parser, positive_float, run_command
from compiler_opt.base.errors import UserError
from compiler_opt.base.files import write_atomically
from compiler_opt.binary.sizes import measure
from compiler_opt.recipe.catalogue import catalogue
from compiler_opt.recipe.folder import load_recipe, save_recipe
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.tuning import Tuning
from compiler_opt.toolchain.clang import Clang
from compiler_opt.toolchain.probe import choose_clang

Row = dict[str, Any]
_RESULTS = Path("firmware.json")


def _built(command: Sequence[str], folder: Path) -> float:
    """Builds from clean, and returns the processor's seconds for it."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    before = sum(os.times()[2:4])
    output_of(*command, cwd=folder)
    return sum(os.times()[2:4]) - before


def _with_stock_flags(result: Path, triple: str, clang: Clang) -> int:
    """The size with only those of a search's flags that need no plugin of ours."""
    recipe = load_recipe(result)
    stock = {
        name
        for name, flag in catalogue().flags.items()
        if flag.stock and flag.suits(triple, clang.major)
        if name in recipe.flags or flag.needless_with in recipe.flags
    }
    tuning = Tuning(over_heuristic=True, prelink="heuristic", flags=frozenset(stock))
    (folder := result / "stock").mkdir()
    save_recipe(Recipe(recipe.policy, tuning), folder)
    flags = [f"--data_path={result}/corpus", f"--policy_path={folder}", "--json"]
    report = output_of(*COMPILER_OPT, "evaluate", *flags, f"--clang={clang.path}")
    return int(json.loads(report)["policy_flash_bytes"])


def _row(board_name: str, program: str, asked: argparse.Namespace, clang: Clang) -> Row:
    board, home = BOARDS[board_name], Path(f"{board_name}-{program}").absolute()
    folder, result = home / "build", home / f"small-{asked.minutes:g}-{asked.any}"
    image, make = folder / f"{program}.elf", board.strong_build(program, clang)
    shutil.rmtree(result, ignore_errors=True)
    capture = [*COMPILER_OPT, "capture", f"--output_dir={result}/corpus", "--"]
    _built([*capture, *make], folder)
    before, (printed, instructions) = measure(image).whole.flash, board.run(image)
    shrink = [
        *COMPILER_OPT,
        "shrink",
        f"--output_dir={result}",
        f"--clang={clang.path}",
    ]
    shrink += [f"--max_minutes={asked.minutes}", *["--max_slowdown=any"] * asked.any]
    print(output_of(*shrink, cwd=folder), file=sys.stderr)
    search = json.loads((result / "search.json").read_text())

    asking = [
        *COMPILER_OPT,
        "flags",
        f"--policy_path={result}",
        f"--clang={clang.path}",
    ]
    flags = [output_of(*asking, *more).strip() for more in ([], ["--link"])]
    plain_seconds = _built(make, folder)
    seconds = _built(board.strong_build(program, clang, *flags), folder)
    after, (printed_now, instructions_now) = (
        measure(image).whole.flash,
        board.run(image),
    )
    if after != search["policy_flash_bytes"] or printed_now != printed:
        raise UserError(f"{image} has another size than promised, or another output.")
    return {
        "before": before,
        "after": after,
        "stock": _with_stock_flags(result, board.triple, clang),
        "instructions": instructions_now / instructions,
        "build time": seconds / plain_seconds,
        "curve": search["curve"],
        "withheld": search["withheld"],
    }


def _print_table(board: str, rows: dict[str, Row]) -> None:
    print(f"\n| {board} | bytes | saved | stock flags | instructions | build time |")
    print("|---|--:|--:|--:|--:|--:|")
    ratios = {
        name: (
            row["after"] / row["before"],
            row["stock"] / row["before"],
            row["instructions"],
            row["build time"],
        )
        for name, row in rows.items()
    }
    columns = zip(*ratios.values(), strict=True)
    means = tuple(map(statistics.geometric_mean, columns))
    for name, (size, stock, run, build) in (*ratios.items(), ("geometric mean", means)):
        before = f"{rows[name]['before']:,}" if name in rows else ""
        changes = (
            f"{1 - size:.2%} | {1 - stock:.2%} | {run - 1:+.1%} | {build - 1:+.0%}"
        )
        print(f"| {name} | {before} | {changes} |")


def _run(flags: argparse.Namespace) -> None:
    clang = choose_clang(flags.clang).clang
    kept = json.loads(_RESULTS.read_text()) if _RESULTS.exists() else {}
    for board in flags.board or BOARDS:
        rows = {}
        for program in flags.only or PROGRAMS:
            if (key := f"{board} {program} {flags.minutes:g} {flags.any}") not in kept:
                kept[key] = _row(board, program, flags, clang)
                write_atomically(_RESULTS, json.dumps(kept))
            rows[program] = kept[key]
        _print_table(board, rows)


def main() -> int:
    parser = new_parser(None, __doc__)
    parser.add_argument("--clang")
    parser.add_argument("--minutes", type=positive_float, default=2)
    parser.add_argument("--any", action="store_true", help="use --max_slowdown=any")
    parser.add_argument(
        "--board", action="append", choices=BOARDS, help="may be repeated"
    )
    parser.add_argument(
        "--only", action="append", choices=PROGRAMS, help="may be repeated"
    )
    return run_command(parser, None, _run)


if __name__ == "__main__":
    sys.exit(main())
