"""A recipe as the two lists of flags that the user's build takes."""

import json
import os
import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.base.errors import UserError
from compiler_opt.base.files import digest, own_folder, write_atomically
from compiler_opt.plugin.library import compile_flags, link_flags, plugin_for
from compiler_opt.recipe.policy import LINK_INLINING, STEPS
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.toolchain.cargo_config import OUR_TABLE, displaced_rustflags
from compiler_opt.toolchain.clang import Clang
from compiler_opt.toolchain.response_files import format_response_file
from compiler_opt.toolchain.rust import lto_in_lld


def for_compiles(recipe: Recipe, library: Path) -> list[str]:
    # The driver warns of an -mllvm on a line that only links, and not of an -Xclang.
    options = [f"-Xclang={word}" for word in recipe.llvm_arguments]
    own = [argument for flag in recipe.flags.values() for argument in flag.compile]
    return [*compile_flags(library), *own, *options]


def for_gcc_compiles(recipe: Recipe, clang: Clang) -> list[str]:
    """What follows a GCC command's translation.

    An object for LTO has machine code too, so that any tool can read it.
    """
    own = recipe.before_link if recipe.adds_lto else recipe.for_module
    flags = (
        for_compiles(own, installed(own, clang))
        if own.needs_plugin
        else [*own.compile_arguments]
    )
    return flags + ["-flto=full", "-ffat-lto-objects"] * recipe.adds_lto


def for_link(recipe: Recipe, library: Path) -> list[str]:
    is_lld = recipe.selects_lld
    flags = (
        [*link_flags(library, recipe.is_for_wasm), *["-flto=full"] * recipe.adds_lto]
        if is_lld
        else []
    )
    for argument in recipe.link_arguments(lto=is_lld):
        if not re.fullmatch(r"[\w=.-]+", argument):
            # No one quoting suits both $(...) and make, and -Wl splits at commas.
            file = library.with_name(f"link-{digest(argument)[:16]}.rsp")
            write_atomically(file, format_response_file([argument]))
            argument = f"@{file}"
        flags.append(f"-Wl,{argument}")
    return flags


def for_cargo(recipe: Recipe, library: Path, clang: Clang, folder: Path) -> str:
    """A table to append to .cargo/config.toml, for a build in `folder`."""
    flags = [
        *displaced_rustflags(folder),
        *lto_in_lld(clang),
        *(f"-Clink-arg={w}" for w in for_link(recipe, library)),
    ]
    lines = "".join(f"  {json.dumps(flag, ensure_ascii=False)},\n" for flag in flags)
    return f"\n[target.'{OUR_TABLE}']\nrustflags = [\n{lines}]"


def is_plain(word: object) -> bool:
    """Whether it comes whole through $(...), make and -Wl alike."""
    return bool(re.fullmatch(r"[\w@%+=:./\x80-\U0010ffff-]+", str(word)))


def as_line(words: Sequence[str]) -> str:
    """Quotes only what needs it, since $(...) does not undo quoting."""
    return " ".join(
        w if is_plain(w.replace(",", "")) else shlex.quote(w) for w in words
    )


def installed(recipe: Recipe, clang: Clang, folder: Path | None = None) -> Path:
    """The library for a user's build, by default at a path that needs no quoting."""
    plugin = plugin_for(clang)
    if not (folder or is_plain(plugin.folder)):
        folder = own_folder(Path(f"/var/tmp/compiler_opt-{os.getuid()}"))
    return plugin.install(recipe, folder)


def check_release(recipe: Recipe, llvm_major: int) -> None:
    for name, flag in recipe.flags.items():
        if llvm_major < flag.llvm:
            raise UserError(
                f"The tuning's 'flag {name}' needs LLVM {flag.llvm}. Delete that line, "
                "or run `compiler-opt shrink` again with this clang."
            )


def has_register_hooks(llvm_major: int) -> bool:
    return llvm_major == 22


def unapplied(recipe: Recipe, llvm_major: int, has_plugin: bool = True) -> str | None:
    """Says which of its networks cannot act here, if any."""
    used = [*recipe.code_networks]
    if not has_plugin:
        used += [LINK_INLINING] * bool(
            recipe.network and LINK_INLINING in recipe.network.others
        )
        cause = "only the plugin can"
    else:
        used = [n for n in used if n != STEPS and not has_register_hooks(llvm_major)]
        cause = f"that needs LLVM 22, and this is {llvm_major}"
    if not used:
        return None
    return f"The policy is applied without its {', '.join(used)}: {cause}."
