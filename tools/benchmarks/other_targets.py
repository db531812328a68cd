"""Shrinks and rebuilds a Rust program, and googletest for other targets.

Needs cargo, node, qemu-user, and the C++ libraries of each target. Each search is kept
in ./tuned.
"""

import argparse
import gzip
import json
import os
import sys
from pathlib import Path

from builds import COMPILER_OPT, Build, output_of

from compiler_opt.base.command import new_parser, positive_float, run_command
from compiler_opt.base.errors import UserError
from compiler_opt.binary.sizes import measure
from compiler_opt.binary.wasm import WasmFile
from compiler_opt.build.comparison import Comparison
from compiler_opt.toolchain.probe import choose_clang

_TOOLS = Path(__file__).absolute().parents[1]
# Each one's triple, and what runs its programs.
_TARGETS = {
    "rust": ("", []),
    "wasi": ("wasm32-wasi", ["node", "--no-warnings", str(_TOOLS / "run_wasi.js")]),
    "aarch64": ("aarch64-linux-gnu", ["qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"]),
    "riscv64": ("riscv64-linux-gnu", ["qemu-riscv64", "-L", "/usr/riscv64-linux-gnu"]),
}


def _observed(name: str, build: Build) -> tuple[int, str, str]:
    """The program's size, its size after gzip, and what it prints."""
    if name == "rust":
        program = build.folder / "target/release/markdown"
        text = b"".join(p.read_bytes() for p in sorted(_TOOLS.parent.glob("docs/*.md")))
        printed = output_of(program, input=text)
    else:
        program = build.folder / "samples"
        printed = output_of(*_TARGETS[name][1], program, "--gtest_print_time=0")
    if not printed:
        raise UserError(f"{program} prints nothing.")
    shipped = WasmFile(program.read_bytes()).shipped if name == "wasi" else b""
    packed = f"{len(gzip.compress(shipped)):,}" if shipped else ""
    return measure(program).whole.flash, packed, printed


def _row(name: str, minutes: float) -> str:
    clang, folder = choose_clang(None, 22).clang, os.path.abspath(f"tuned/{name}")
    recipe = "markdown" if name == "rust" else "googletest_cross"
    build = Build(recipe, clang, target=_TARGETS[name][0])
    shrink = [
        *COMPILER_OPT,
        "shrink",
        f"--output_dir={folder}",
        f"--clang={clang.path}",
    ]
    shrink.append(f"--max_minutes={minutes}")

    def flags(*more: str) -> str:
        given = f"--policy_path={folder}", f"--clang={clang.path}"
        return output_of(*COMPILER_OPT, "flags", *given, *more).strip()

    if name == "rust":
        build.run()
        before = _observed(name, build)
        argv = [*shrink, "--allow=speed-code", "--", "cargo", "build", "--release"]
        output_of(*argv, "--offline", cwd=build.folder)
        build.run(CARGO_TABLE=flags("--cargo"))
    else:
        build.run([*shrink, "--"] if not os.path.exists(folder) else [])
        before = _observed(name, build)
        build.run(flags=flags(), link_flags=flags("--link"))
    after = _observed(name, build)
    search = json.loads(Path(folder, "search.json").read_text())
    if after[0] != search["policy_flash_bytes"] or after[2] != before[2]:
        raise UserError(f"A real rebuild for {name} has another size or output.")
    saved = Comparison(before[0], after[0]).saved_percent
    cells = [name, f"{before[0]:,}", f"{after[0]:,}", f"{saved:.2f}%"]
    levers = ", ".join(f"{lever} {size:,}" for lever, size in search["saved"].items())
    return f"| {' | '.join([*cells, levers, before[1], after[1]])} |"


def _run(flags: argparse.Namespace) -> None:
    print("| target | bytes | shrunk | saved | by lever | gzip | shrunk gzip |")
    for name in flags.only or _TARGETS:
        print(_row(name, flags.minutes), flush=True)


def main() -> int:
    parser = new_parser(None, __doc__)
    parser.add_argument("--only", action="append", choices=_TARGETS)
    parser.add_argument("--minutes", type=positive_float, default=2)
    return run_command(parser, None, _run)


if __name__ == "__main__":
    sys.exit(main())
