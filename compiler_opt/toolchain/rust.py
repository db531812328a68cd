"""Moves rustc's LTO into lld, where the plugin can act."""

import os
import re
import shutil

from compiler_opt.base.errors import UserError
from compiler_opt.toolchain.clang import Clang, installed_clangs
from compiler_opt.toolchain.process import ToolError, run


def clang_for_rustc(cargo: str) -> Clang:
    """One with the LLVM of the rustc that this cargo runs."""
    beside = os.path.join(os.path.dirname(shutil.which(cargo) or ""), "rustc")
    rustc = os.environ.get("RUSTC") or shutil.which(beside) or "rustc"
    try:
        found = re.search(r"^LLVM version: (\d+)", run([rustc, "-vV"], 600), re.M)
    except ToolError as error:
        raise UserError(f"Cannot ask rustc for its LLVM: {error}") from None
    if not found:
        raise UserError(f"{rustc} -vV names no LLVM. Use a stable Rust toolchain.")
    clangs, major = installed_clangs(), int(found[1])
    for clang in clangs:
        if clang.major == major:
            return clang
    others = ", ".join(str(clang.major) for clang in clangs) or "none"
    raise UserError(
        f"rustc has LLVM {major}, and the clangs here have {others}. Install those of "
        f"{major} (apt-get install clang-{major} lld-{major} llvm-{major}-dev), or use "
        "a Rust release that has the LLVM of one."
    )


def lto_in_lld(clang: Clang) -> list[str]:
    """rustc's flags for it. Without the last, it would use an lld of its own."""
    if not (lld := clang.tool("ld.lld")):
        raise UserError(f"lld is missing (apt-get install lld-{clang.major}).")
    return [
        "-Clinker-plugin-lto",
        f"-Clinker={clang.path}",
        f"-Clink-arg=--ld-path={lld}",
    ]
