"""Looks for harm: builds awkward programs with levers forced on, and runs them.

Each must print what its stock build does, and keep its exports, its alignment and its
code in RAM. LLVM's machine verifier checks our build. `tools/setup.sh --dev` installs
all that the targets need. One seed, target and clang always give the same case.
"""

import argparse
import collections
import concurrent.futures
import dataclasses
import functools
import random
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from programs import Writer
from random_recipes import RandomRecipe
from targets import MAIN_TARGETS, RUNTIME, TARGETS, Target

from compiler_opt.base.command import (
    add_workers_flag,
    available_cores,
    new_parser,
    path,
    positive_int,
    run_command,
)
from compiler_opt.base.scratch import private_scratch
from compiler_opt.binary.elf import ElfFile
from compiler_opt.plugin.library import Plugin, plugin_for
from compiler_opt.recipe.tuning import format_tuning
from compiler_opt.toolchain.clang import Clang, identify
from compiler_opt.toolchain.process import ToolError, run, supervised

_SAME, _NO_STOCK, _HARMED = "same", "stock build fails", "HARMED"
_VERIFY = ["-mllvm", "-verify-machineinstrs", "-Wl,-mllvm,-verify-machineinstrs"]
_BAD_CODE = re.compile(r"Bad machine code: .*\n(?:- .*\n)+")
# What the verifier says of the outliner that LLVM itself runs on Arm. That saves an lr
# which holds nothing, lists registers that a piece does not read, and jumps through a
# register that only a function's own epilogue would overwrite. Such programs still run.
_HARMLESS = re.compile(
    r"undefined physical register(?s:.*)"
    r"((ORRXrs|STRXpre|t2STR_PRE|tMOVr) .*\$lr|@OUTLINED_FUNCTION)"
    r"|Illegal physical register(?s:.*)OUTLINED_FUNCTION(?s:.*)tTAILJMPr"
)
# On RISC-V, stock LLVM marks its call of outlined code as a barrier, though it returns.
_FALSE_BARRIER = "unconditional fall-through but ends with a barrier"
_BUILD_SECONDS, _RUN_SECONDS = 120, 10


@dataclasses.dataclass(frozen=True)
class _Toolchain:
    clang: Clang
    plugin: Plugin
    target_name: str

    @property
    def target(self) -> Target:
        return TARGETS[self.target_name]

    @property
    def command(self) -> list[str]:
        target = self.target
        flags = [f"--target={target.triple}", *target.flags.split(), f"-I{RUNTIME}"]
        return [self.clang.path, "-w", "-fuse-ld=lld", *flags]

    @functools.cached_property
    def runtime(self) -> str:
        """Built without us, as a library is."""
        output = f"{tempfile.mkdtemp()}/runtime.o"
        flags = ["-O1", "-fPIC" if not self.target.script else "-fno-builtin"]
        source = str(RUNTIME / "runtime.c")
        run([*self.command, *flags, "-c", source, "-o", output], _BUILD_SECONDS)
        return output


class _Case:
    def __init__(self, tools: _Toolchain, seed: int, folder: Path) -> None:
        rng, target = random.Random(seed), tools.target
        self._tools, self._folder, self._printed = tools, folder, list[str]()
        is_cpp = target.has_exceptions and rng.random() < 0.4
        source = f"case.{'cpp' if is_cpp else 'c'}"
        (folder / source).write_text(Writer(seed, target, is_cpp).program())
        chosen = [each for each in target.optional_flags if rng.random() < 0.15]
        chosen += rng.choice([["-Oz"]] * 6 + [["-Os"], ["-O2"]])
        chosen += rng.choice([[], [], [], ["-flto"], ["-flto"], ["-flto=thin"]])
        own = " ".join(chosen).split()
        self.levers = RandomRecipe(seed, tools.clang, target.triple, own)
        own += [f"-T{RUNTIME / target.script}"] * bool(target.script)
        self._command = [
            *tools.command,
            *["--driver-mode=g++"] * is_cpp,
            *own,
        ]
        self._command += [source, shutil.copy(tools.runtime, folder)]

    def build(self, name: str, flags: Sequence[str] = ()) -> None:
        argv = [*self._command, *flags, "-o", name]
        # So that a kept case can be built again where it lies.
        script = shlex.join(argv).replace(str(self._folder), ".")
        (self._folder / f"{name}.sh").write_text(script + "\n")
        self._printed = []
        env = {"LLVM_DISABLE_SYMBOLIZATION": "1"}
        with supervised(
            argv, _BUILD_SECONDS, cwd=self._folder, env=env, output=self._printed
        ):
            pass

    def _build_verified(self, name: str, flags: Sequence[str]) -> None:
        try:
            self.build(name, [*flags, *_VERIFY])
        except ToolError:
            if not (faults := _BAD_CODE.findall("".join(self._printed))):
                raise
            if "riscv" in self._tools.target.triple:
                faults = [fault for fault in faults if _FALSE_BARRIER not in fault]
            if fault := next((f for f in faults if not _HARMLESS.search(f)), None):
                raise ToolError(" ".join(fault.split())) from None
            self.build(name, flags)

    def output_of(self, name: str) -> tuple[str, int]:
        """Its checksum, and how often code for RAM ran from elsewhere."""
        argv = [*self._tools.target.runner.split(), f"./{name}"]
        printed = run(argv, _RUN_SECONDS, cwd=self._folder)
        if not (found := re.fullmatch(r"(\w{8}) (\w{8})\n", printed)):
            raise ToolError(f"it prints {printed!r}")
        return found[1], int(found[2], 16)

    def harms(self, checksum: str, strays: int) -> Iterator[str]:
        """Raises ToolError if it does not build or run."""
        build = functools.partial(self.build, "ours")
        flags = self.levers.flags_for(self._tools.plugin, self._folder, build)
        self._build_verified("ours", flags)
        if (ours := self.output_of("ours"))[0] != checksum:
            # LLVM's own -Oz is sometimes the one that is wrong.
            self.build("unoptimised", ["-O0"])
            checksum = self.output_of("unoptimised")[0]
        if ours[0] != checksum:
            yield f"it prints {ours[0]}, and not {checksum}"
        if self._tools.target.is_wasm:
            return
        elf = ElfFile((self._folder / "ours").read_bytes())
        for symbol in elf.symbols:
            if b"aligned64_" in elf.symbol_name(symbol) and symbol.value % 64:
                yield "it loses a table's alignment"
        # These have LLVM itself inline otherwise. A search checks where that leads.
        if any(
            flag.stage in ("optimizer", "importer")
            for flag in self.levers.recipe.flags.values()
        ):
            return
        if ours[1] > strays:
            yield "it runs code for RAM from elsewhere"
        if new := self._called_from_ram("ours") - self._called_from_ram("stock"):
            yield f"code in RAM now calls {sorted(new)}"
        if "-rdynamic" in self._command and "-fPIC" in self._command:
            changed = self._exports("ours") ^ self._exports("stock")
            yield from [f"it changes exports: {sorted(changed)}"] * bool(changed)

    def _tool(self, name: str, *arguments: str) -> str:
        tool = self._tools.clang.tool(name) or name
        return run([tool, *arguments], _BUILD_SECONDS, cwd=self._folder)

    def _called_from_ram(self, name: str) -> set[str]:
        if b"IN_RAM" not in next(self._folder.glob("case.*")).read_bytes():
            return set()
        listing = self._tool("llvm-objdump", "-d", "--section=ramfunc", name)
        listing = re.sub(r"__\w+Thunk_|\.llvm\.\d+|\s[#@/]+ .*", "", listing)
        own = re.findall(r"<([\w.]+)>:", listing)
        called = re.findall(r"\t(?:b|call|j)\S*\s.*<([\w.]+)>$", listing, re.MULTILINE)
        return set(called).difference(own)

    def _exports(self, name: str) -> set[str]:
        return set(self._tool("llvm-nm", "-D", "-j", "--defined-only", name).split())


def _outcome(tools: _Toolchain, seed: int, keep_in: Path | None) -> str:
    title = f"{tools.target_name}-clang{tools.clang.major}-{seed}"
    with tempfile.TemporaryDirectory() as name:
        case, outcome = _Case(tools, seed, folder := Path(name)), _NO_STOCK
        try:
            case.build("stock")
            expected, outcome = case.output_of("stock"), _HARMED
            harms = list(case.harms(*expected))
        except ToolError as error:
            lines = str(error).splitlines()
            harms = [next((n for n in lines if re.search("error|Bad", n)), lines[0])]
        if not harms:
            return _SAME
        flags = " ".join(case.levers.recipe.flags) * (outcome == _HARMED)
        print(f"{title}: {outcome}: {'; '.join(harms)} [{flags}]", flush=True)
        if keep_in and case.levers.recipe.tuning:
            (folder / "tuning.txt").write_text(format_tuning(case.levers.recipe.tuning))
            shutil.copytree(folder, keep_in / title, dirs_exist_ok=True)
    return outcome


@private_scratch()
def _run(flags: argparse.Namespace) -> int:
    clangs = map(identify, flags.clang or ["clang-19", "clang-22"])
    toolchains = [
        _Toolchain(clang, plugin_for(clang), target)
        for clang in clangs
        for target in flags.target or MAIN_TARGETS
    ]
    seeds = range(flags.first_seed, flags.first_seed + flags.count)
    chosen = [toolchains[seed % len(toolchains)] for seed in seeds]
    counts = collections.defaultdict[str, collections.Counter[str]](collections.Counter)
    workers = flags.num_workers or available_cores()
    threads = concurrent.futures.ThreadPoolExecutor(workers)
    try:
        outcomes = threads.map(_outcome, chosen, seeds, [flags.keep_in] * len(seeds))
        for seed, tools, outcome in zip(seeds, chosen, outcomes, strict=True):
            counts[f"{tools.target_name}, clang {tools.clang.major}"][outcome] += 1
            if seed % 500 == 0:
                print(f"Done up to seed {seed}.", flush=True)
    finally:
        threads.shutdown(cancel_futures=True)
    for name, count in sorted(counts.items()):
        print(f"{name}: {dict(count)}")
    total = sum(counts.values(), collections.Counter[str]())
    print(f"In all: {dict(total)}")
    return int(bool(total[_HARMED]) or not total[_SAME])


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser(None, __doc__)
    parser.add_argument("--count", type=positive_int, default=3000)
    parser.add_argument("--first_seed", type=positive_int, default=1)
    parser.add_argument("--clang", action="append", help="default: clang 19 and 22")
    parser.add_argument(
        "--target", action="append", choices=TARGETS, help="default: the first five"
    )
    parser.add_argument("--keep_in", type=path, help="a folder for the cases that fail")
    add_workers_flag(parser)
    return run_command(parser, argv, _run)


if __name__ == "__main__":
    sys.exit(main())
