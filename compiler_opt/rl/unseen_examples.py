"""The examples' corpus has no links, so the held-out ones are built from source."""

import concurrent.futures
from pathlib import Path

from compiler_opt.base.console import show, warn
from compiler_opt.build.comparison import Comparison
from compiler_opt.build.compiler import Compiler
from compiler_opt.corpus.examples import example_programs, linked_size
from compiler_opt.plugin.library import compile_flags
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.storage import load_policy
from compiler_opt.rl.state.run_history import RunHistory
from compiler_opt.toolchain.process import ToolError

_STRONG = ["-flto", "-Wl,--icf=all,-O2"]


def show_unseen_examples(root: Path, compiler: Compiler) -> None:
    held_out = set(RunHistory.read(root).summary.held_out.modules)
    names = [n for n, own in example_programs().items() if held_out.issuperset(own)]
    if not (names and compiler.plugin):
        return
    clang = compiler.capabilities.clang
    ours = compile_flags(compiler.plugin.install(Recipe(load_policy(root))))
    for name in names:
        try:
            with concurrent.futures.ThreadPoolExecutor() as threads:
                ways = [[], _STRONG, ours]
                plain, strong, size = threads.map(
                    linked_size, [clang] * 3, [name] * 3, ways
                )
        except ToolError as error:
            warn(f"the held-out example {name} cannot be linked: {error}")
            continue
        show(f"The policy never saw {name}. With it, that program links to")
        show(f"  {Comparison.of(plain, size).versus('-Oz')}, and")
        show(
            f"  {Comparison.of(strong, size).versus('the strong build')}, which has "
            "LTO and folding."
        )
