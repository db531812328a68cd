"""Finds the installed clangs and the LLVM tools that belong to each."""

import dataclasses
import functools
import os
import re
import shutil
from pathlib import Path

from compiler_opt.base.errors import UserError
from compiler_opt.toolchain.process import ToolError, run

INSTALL_HINT = (
    "Install clang 19 or newer (on Debian or Ubuntu: apt-get install clang-19), "
    "or name one with --clang or the gin macro clang_path."
)


@dataclasses.dataclass(frozen=True)
class Clang:
    path: str
    major: int
    # The version and default target. Unlike the path, they decide the code.
    identity: str

    def __str__(self) -> str:
        return f"{self.path} ({self.identity})"

    @property
    def target(self) -> str:
        return self.identity.split()[-1]

    @functools.cached_property
    def prefix(self) -> Path:
        """The installation's root, even when `path` is a link or a wrapper."""
        resources = run([self.path, "-print-resource-dir"], timeout=30).strip()
        return Path(resources).parent.parent.parent

    def tool(self, name: str) -> str | None:
        """An LLVM tool such as llvm-size, from this installation if it has one."""
        for candidate in (f"{self.prefix}/bin/{name}", f"{name}-{self.major}", name):
            if found := shutil.which(candidate):
                return found
        return None


def identify(name: str) -> Clang:
    """The clang that a path or a command name refers to."""
    path = shutil.which(os.path.expanduser(name))
    if not path:
        raise UserError(f"Cannot find a clang to run at '{name}'. {INSTALL_HINT}")
    try:
        banner = run([path, "--version"], timeout=10)
    except ToolError as error:
        raise UserError(f"'{path} --version' failed: {error}\n{INSTALL_HINT}") from None
    version = re.search(r"^.*clang version (\d+).*$", banner, re.MULTILINE)
    if not version:
        first_line = banner.partition("\n")[0]
        raise UserError(f"{path} is not clang: it says '{first_line}'. {INSTALL_HINT}")
    target = re.search(r"^Target: (.*)$", banner, re.MULTILINE)
    identity = version[0] + (f", {target[1]}" if target else "")
    return Clang(os.path.abspath(path), int(version[1]), identity)


def installed_clangs() -> list[Clang]:
    """The clangs on PATH: plain `clang` first, then `clang-NN`, newest first."""
    versions = {
        int(match[1])
        for folder in os.get_exec_path()
        for path in Path(folder).glob("clang-[0-9]*")
        if (match := re.fullmatch(r"clang-(\d+)", path.name))
    }
    found: dict[str, Clang] = {}
    for name in ["clang", *(f"clang-{v}" for v in sorted(versions, reverse=True))]:
        try:
            clang = identify(name)
        except UserError:
            continue
        found.setdefault(clang.identity, clang)
    return list(found.values())


def newest_clang(name: str | None) -> Clang:
    """The one that is named, or else the newest on PATH."""
    if not (found := [identify(name)] if name else installed_clangs()):
        raise UserError(f"No clang was found on PATH. {INSTALL_HINT}")
    return max(found, key=lambda clang: clang.major)
