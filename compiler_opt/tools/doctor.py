"""Says what each installed clang can do, and how to fix what it cannot."""

import argparse
import contextlib
import functools
import shutil
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from compiler_opt.base.command import new_parser, run_command
from compiler_opt.base.errors import UserError, counted
from compiler_opt.base.files import cache_dir
from compiler_opt.plugin.library import plugin_for
from compiler_opt.rl.tf.start import INSTALL_TENSORFLOW, has_tensorflow
from compiler_opt.search.speed.counters import emulators, find_valgrind, plugin_for_qemu
from compiler_opt.toolchain.clang import INSTALL_HINT, Clang, identify, installed_clangs
from compiler_opt.toolchain.gcc.options import StaysWithGcc
from compiler_opt.toolchain.gcc.translation import clang_options
from compiler_opt.toolchain.probe import DEFAULT_DECISION, probe
from compiler_opt.toolchain.process import ToolError, run

_USUAL_GCCS = ("arm-none-eabi-gcc", "riscv64-unknown-elf-gcc", "gcc")
_PROGRAM = "#include <string>\nint main() { return std::to_string(1).size() - 1; }\n"


def _check(name: str, check: Callable[[], str]) -> bool:
    try:
        print(f"  ok       {name}: {check()}", flush=True)
    except UserError as problem:
        print(f"  MISSING  {name}: " + str(problem).replace("\n", "\n" + " " * 11))
        return False
    return True


def _channel(clang: Clang) -> str:
    found = probe(clang)
    text = f"{len(found.features)} features; training and the launcher work"
    if found.default_slot != DEFAULT_DECISION:
        text += " (its inlining_default is unreliable, which is worked around)"
    return text


def _plugin(clang: Clang) -> str:
    plugin_for(clang)
    return "`compiler-opt flags` and fast training work"


def _builds(clang: Clang, flags: Sequence[str], works: str, package: str) -> str:
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "main.cpp").write_text(_PROGRAM)
        try:
            argv = [clang.path, "--driver-mode=g++", "main.cpp", *flags]
            run(argv, timeout=60, cwd=Path(scratch))
        except ToolError as error:
            raise UserError(
                f"{str(error).splitlines()[0]}\n"
                f"On Debian or Ubuntu: apt-get install {package}"
            ) from None
    return works


def _examine(clang: Clang) -> bool:
    """Returns whether this clang can train."""
    print(clang, flush=True)
    if not _check("interactive channel", lambda: _channel(clang)):
        return False
    _check("plugin", lambda: _plugin(clang))
    _check("C++ headers", lambda: _builds(clang, ["-c"], "the examples build", "g++"))
    lto = ["-flto=thin", "-fuse-ld=lld"]
    _check("lld", lambda: _builds(clang, lto, "LTO links work", f"lld-{clang.major}"))
    return True


def _pair(gcc: str, clang: Clang) -> str:
    try:
        options = clang_options(gcc, ["-Os"], "c", clang, Path.cwd())
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "a.c").write_text("int twice(int x) { return 2 * x; }\n")
            run([clang.path, *options, "-c", "a.c"], 60, cwd=Path(scratch))
            run([gcc, "-nostdlib", "-r", "a.o", "-o", "b.o"], 60, cwd=Path(scratch))
    except (StaysWithGcc, ToolError) as error:
        raise UserError(
            f"{str(error).splitlines()[0].rstrip('.')}. Name a GCC for Arm, RISC-V "
            "or x86, such as arm-none-eabi-gcc (on Debian or Ubuntu: "
            "gcc-arm-none-eabi)."
        ) from None
    return f"clang {clang.major} keeps its ABI, and its linker takes clang's objects"


def _tensorflow() -> str:
    if not has_tensorflow():
        raise UserError(f"training and export need it. {INSTALL_TENSORFLOW}")
    return "training and export work"


def _emulators() -> str:
    if not (found := emulators()):
        raise UserError(
            "no qemu-… is on PATH. Only a --benchmark of firmware needs one."
        )
    for path in found.values():
        with contextlib.suppress(ToolError):
            if "-plugin" not in run([str(path), "-h"], 60):
                raise UserError(f"{path} was built without plugins, and cannot count.")
    plugin_for_qemu(found[min(found)])
    return f"{counted(len(found), 'emulator')} can count instructions"


def _run(flags: argparse.Namespace) -> None:
    print("Python")
    _check("TensorFlow", _tensorflow)
    _check("cache", lambda: str(cache_dir("")))
    clangs = [identify(flags.clang)] if flags.clang else installed_clangs()
    if not clangs:
        raise UserError(f"No clang was found on PATH. {INSTALL_HINT}")
    if not any(list(map(_examine, clangs))):
        raise UserError("No clang here can apply a policy.")
    print("--benchmark")
    _check("valgrind", find_valgrind)
    _check("QEMU", _emulators)
    clang = max(clangs, key=lambda each: each.major)
    if gccs := flags.gcc or list(filter(shutil.which, _USUAL_GCCS)):
        print("GCC")
    works = [_check(gcc, functools.partial(_pair, gcc, clang)) for gcc in gccs]
    if flags.gcc and not all(works):
        raise UserError("A build by that GCC cannot be shrunk.")


def main(argv: Sequence[str], prog: str) -> int:
    parser = new_parser(prog, __doc__)
    parser.add_argument("--clang", help="the compiler (default: each one on PATH)")
    parser.add_argument(
        "--gcc", action="append", help="a build's GCC (default: the usual ones on PATH)"
    )
    return run_command(parser, argv, _run)
