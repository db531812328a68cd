"""Prints the flags that make clang, or lld, follow a policy."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.base.command import add_policy_flag, new_parser, path, run_command
from compiler_opt.base.console import note, warn
from compiler_opt.base.errors import UserError
from compiler_opt.plugin.flags import (
    as_line,
    check_release,
    for_cargo,
    for_compiles,
    for_link,
    installed,
    unapplied,
)
from compiler_opt.plugin.library import (
    PluginUnavailable,
)
from compiler_opt.recipe.folder import load_recipe
from compiler_opt.toolchain.clang import identify
from compiler_opt.toolchain.probe import choose_clang


def _run(flags: argparse.Namespace) -> None:
    recipe = load_recipe(flags.policy_path)
    if recipe.compilers:
        raise UserError(
            "This result is for a GCC build, which takes no flags of clang's. Put "
            f"`compiler-opt launch --policy_path={flags.policy_path} --` before your "
            "GCC."
        )
    clang = identify(flags.clang) if flags.clang else choose_clang(None).clang
    if not flags.clang:
        note(f"These flags are for {clang.path}. Name another with --clang.")
    if flags.wasm:
        recipe = recipe.changed(linker="wasm")
    check_release(recipe, clang.major)
    try:
        library = installed(recipe, clang, flags.output_dir)
    except PluginUnavailable as problem:
        raise UserError(f"{problem}\n`compiler-opt launch` needs no plugin.") from None
    if left_out := unapplied(recipe, clang.major):
        warn(left_out)
    if as_line([str(library)]) != str(library):
        warn(
            "the plugin's path is quoted, which make and CMake undo but $(...) does "
            "not. Use `eval`, or an --output_dir with a plainer name."
        )
    if flags.link and not recipe.selects_lld:
        note(
            "This tuning is for a build without lld or LTO, so its link loads no "
            "plugin."
        )
    if flags.cargo:
        for name in {"RUSTFLAGS", "CARGO_ENCODED_RUSTFLAGS"} & os.environ.keys():
            warn(f"Cargo ignores this table while {name} is set. Move those flags in.")
        print(for_cargo(recipe, library, clang, Path.cwd()))
    else:
        print(as_line((for_link if flags.link else for_compiles)(recipe, library)))


def main(argv: Sequence[str], prog: str) -> int:
    parser = new_parser(prog, __doc__)
    add_policy_flag(parser)
    parser.add_argument("--clang", help="the build's compiler (default: one on PATH)")
    parser.add_argument(
        "--link", action="store_true", help="print the flags for the link line instead"
    )
    parser.add_argument(
        "--wasm",
        action="store_true",
        help="the link is wasm-ld's; a tuning for WebAssembly says so itself",
    )
    parser.add_argument(
        "--cargo",
        action="store_true",
        help="print a table for .cargo/config.toml instead",
    )
    parser.add_argument(
        "--output_dir",
        type=path,
        help="write a self-contained copy here (default: use the cache)",
    )
    return run_command(parser, argv, _run)
