"""Works out what the launcher adds to a command, for the result of a search.

Each function that returns an `Answer` is asked once, and its answer is kept.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.base.console import complain
from compiler_opt.base.errors import UserError
from compiler_opt.corpus.gnu_lto import GnuLto
from compiler_opt.plugin.flags import (
    check_release,
    for_compiles,
    for_gcc_compiles,
    for_link,
    installed,
)
from compiler_opt.plugin.library import lld_flags
from compiler_opt.recipe.folder import load_recipe
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.toolchain.clang import Clang, identify, installed_clangs
from compiler_opt.toolchain.gcc.answers import Answers
from compiler_opt.toolchain.gcc.options import StaysWithGcc
from compiler_opt.toolchain.gcc.translation import clang_options
from compiler_opt.toolchain.link_line import is_partial, link_output
from compiler_opt.toolchain.process import ToolError, become, exit_like, run
from compiler_opt.toolchain.response_files import expand_response_files, through_files

# Some words, and the files that must still exist for them to hold.
Answer = tuple[list[str], list[str]]


def expanded(argv: Sequence[str]) -> list[str]:
    return expand_response_files(argv, Path.cwd(), keeps_empty=True)


def compilers(policy_path: str) -> Answer:
    """Each file, followed by its compiler. Empty unless the build is GCC's."""
    pairs = load_recipe(policy_path).compilers.items()
    return [word for pair in pairs for word in pair], []


def for_clang(policy_path: str, tool: str) -> Answer:
    recipe, clang = load_recipe(policy_path), identify(tool)
    check_release(recipe, clang.major)
    library = installed(recipe, clang)
    flags = [*for_compiles(recipe, library), *for_link(recipe, library)]
    return ["--start-no-unused-arguments", *flags, "--end-no-unused-arguments"], [
        str(library)
    ]


def check_gcc(policy_path: str, tool: str) -> Answer:
    try:
        Answers(tool, [], "c", Path.cwd())
    except ToolError as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise UserError(
            f"{cause}. {policy_path} is for a build by GCC, so put that GCC "
            "after the --."
        ) from None
    return [], []


def _clang_for(recipe: Recipe) -> Clang:
    wanted = recipe.tuning and recipe.tuning.clang_release
    if name := os.environ.get("COMPILER_OPT_CLANG"):
        return identify(name)
    if not (found := [clang for clang in installed_clangs() if clang.major == wanted]):
        raise UserError(
            f"This result needs clang {wanted}. Install it (on Debian or Ubuntu: "
            f"apt-get install clang-{wanted}), or name it in COMPILER_OPT_CLANG."
        )
    return found[0]


def for_gcc_compile(
    policy_path: str, gcc: str, options: Sequence[str], language: str
) -> Answer:
    """clang and its options, or nothing if such a compile stays with GCC."""
    recipe = load_recipe(policy_path)
    clang = _clang_for(recipe)
    try:
        own = clang_options(gcc, options, language, clang, Path.cwd())
    except StaysWithGcc:
        return [], []
    words = [clang.path, *own, *for_gcc_compiles(recipe, clang)]
    paths = (word.removeprefix("-fpass-plugin=") for word in words)
    return words, [path for path in paths if path.startswith("/")]


def for_gcc_link(policy_path: str) -> Answer:
    recipe = load_recipe(policy_path)
    if not recipe.adds_lto:
        return [f"-Wl,{word}" for word in recipe.link_arguments(lto=False)], []
    if "," in sys.executable:
        raise UserError(f"GCC cannot run {sys.executable}, which has a comma. Move it.")
    return ["-wrapper", f"{sys.executable},-m,{__name__}"], []


def link(policy_path: str, argv: Sequence[str]) -> int:
    """Runs a linker's own command, and returns its status."""
    recipe, (linker, *arguments) = load_recipe(policy_path), argv
    if is_partial(arguments) or not link_output(arguments):
        become(argv)
    arguments += recipe.link_arguments(lto=recipe.adds_lto)
    with tempfile.TemporaryDirectory() as name:
        if recipe.adds_lto:
            clang = _clang_for(recipe)
            loading = lld_flags(installed(recipe, clang)) if recipe.needs_plugin else []
            lto = GnuLto(
                linker,
                clang,
                Path.cwd(),
                Path(name),
                lambda a, cwd: run(a, None, cwd=cwd),
            )
            try:
                arguments = lto.arguments_after_lto([*arguments, *loading])
            except ToolError as error:
                raise UserError(f"The link failed:\n{error}") from None
        return subprocess.call([linker, *through_files(arguments, Path(name))])


def _wrap(argv: Sequence[str]) -> None:
    """GCC's driver runs each of its tools through this."""
    try:
        if os.path.basename(argv[0]) not in ("collect2", "ld"):
            become(argv)
        exit_like(link(os.environ["COMPILER_OPT_POLICY"], expanded(argv)))
    except UserError as error:
        complain(str(error))
        sys.exit(1)


if __name__ == "__main__":
    _wrap(sys.argv[1:])
