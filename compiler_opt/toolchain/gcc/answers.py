"""Asks a GCC what its options come to."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.toolchain.process import ToolError, run

_MACRO = re.compile(r"^#define (\S+) ?(.*)$", re.MULTILINE)
_SETTING = re.compile(r"^  (-[\w-]+)=?\S*[ \t]+(\S*)$", re.MULTILINE)
_HEADERS = re.compile(
    r"^#include <\.\.\.> search starts here:\n((?: .*\n)*)", re.MULTILINE
)
_FRONT_END = re.compile(r"^ \S*/cc1(?:plus)? (.*)$", re.MULTILINE)
_FROM_SPECS = re.compile(r"-[DU].+|-[fm].+|-std=.+")


def _printed(argv: Sequence[str], cwd: Path) -> str:
    return run(argv, 60, cwd=cwd, env={"LC_ALL": "C"})


def macros_of(argv: Sequence[str], language: str, cwd: Path) -> dict[str, str]:
    """Those that a compiler defines by itself."""
    printed = _printed([*argv, "-E", "-dM", "-x", language, "/dev/null"], cwd)
    return dict(_MACRO.findall(printed))


class Answers:
    def __init__(
        self, gcc: str, options: Sequence[str], language: str, cwd: Path
    ) -> None:
        """Raises ToolError."""
        argv = [gcc, *options]
        account = _printed([*argv, "-E", "-v", "-x", language, "/dev/null"], cwd)
        target, headers = (
            re.search(r"^Target: (\S+)", account, re.M),
            _HEADERS.search(account),
        )
        front_end = _FRONT_END.search(account)
        if not (target and headers and front_end and "\ngcc version " in account):
            raise ToolError(f"{gcc} does not answer as GCC does")
        self.machine: str = target[1]
        self.header_folders = [str(cwd / line[1:]) for line in headers[1].splitlines()]
        # What its driver and its specs files add.
        self.added_options = [
            word
            for word in shlex.split(front_end[1])
            if _FROM_SPECS.fullmatch(word) and word not in options
        ]
        self.macros = macros_of(argv, language, cwd)
        kinds = [f"--help={kind}" for kind in ("target", "common", "optimizers")]
        self._settings = dict(_SETTING.findall(_printed([*argv, "-Q", *kinds], cwd)))

    def value_of(self, option: str) -> str:
        return self._settings.get(option, "")

    def is_on(self, option: str) -> bool:
        return self.value_of(option) == "[enabled]"
