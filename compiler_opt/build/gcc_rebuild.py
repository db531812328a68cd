"""Builds a GCC build's sources again: as the launcher would, or with GCC's own LTO."""

import os
import shlex
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from compiler_opt.corpus.commands import Invocation
from compiler_opt.toolchain.clang import Clang
from compiler_opt.toolchain.gcc.command import GccCommand
from compiler_opt.toolchain.gcc.options import StaysWithGcc
from compiler_opt.toolchain.gcc.translation import clang_options
from compiler_opt.toolchain.process import ToolError

# Runs a command in a folder with more variables, and returns what it printed.
Run = Callable[[Sequence[str], Path, dict[str, str]], str]


def _compiled(
    invocation: Invocation,
    source: str,
    options: Callable[[GccCommand, str], list[str]],
    run: Run,
) -> bytes:
    command, folder = GccCommand(invocation.argv), Path(invocation.directory)
    place = next(
        p
        for p in command.sources
        if os.path.normpath(folder / command.argv[p]) == os.path.normpath(source)
    )
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "made.o")
        argv = command.compile_of(
            place, str(output), options(command, command.sources[place])
        )
        # The last of these counts, and the build's own file must stay as it is.
        if any(word.startswith(("-M", "-Wp,-M")) for word in command.for_one_file):
            argv = [word for word in argv if not word.startswith("-Wp,-M")]
            argv += ["-MD", "-MF", f"{scratch}/made.d"]
        run(argv, folder, invocation.environment)
        return output.read_bytes()


class GccRebuilder:
    def __init__(self, clang: Clang, run: Run) -> None:
        self._clang, self._run = clang, run
        self._known: dict[tuple[str, ...], list[str]] = {}

    def by_clang(
        self, invocation: Invocation, source: str, flags: Sequence[str]
    ) -> bytes:
        def options(command: GccCommand, language: str) -> list[str]:
            key = (command.tool, invocation.directory, language, *command.general)
            if key not in self._known:
                try:
                    self._known[key] = clang_options(
                        command.tool,
                        command.general,
                        language,
                        self._clang,
                        Path(invocation.directory),
                    )
                except StaysWithGcc as reason:
                    raise ToolError(
                        f"{source} now stays with GCC, since {reason}"
                    ) from None
            return [self._clang.path, *self._known[key], *flags]

        return _compiled(invocation, source, options, self._run)

    def by_gcc_for_lto(
        self, invocation: Invocation, source: str, is_archived: bool
    ) -> bytes:
        """An archiver finds the symbols only of an object that has machine code too."""
        flags = ["-w", "-flto", *["-ffat-lto-objects"] * is_archived]
        return _compiled(
            invocation,
            source,
            lambda command, _: [command.tool, *command.general, *flags],
            self._run,
        )

    def lto_link(self, invocation: Invocation) -> tuple[list[str], dict[str, str]]:
        """The linker's options and variables with which GCC's driver has it do LTO."""
        folder = Path(invocation.directory)
        listing = self._run(
            [*invocation.argv, "-flto", "-w", "-###"], folder, invocation.environment
        )
        lines = listing.splitlines()
        settings = (
            line.partition("=")
            for line in lines
            if line.startswith(("COLLECT_", "COMPILER_PATH="))
        )
        words = shlex.split(
            next((line for line in reversed(lines) if " -plugin " in line), "")
        )
        if not words:
            raise ToolError(f"{invocation.argv[0]} has no LTO")
        options = [word for word in words if word.startswith("-plugin-opt")]
        plugin = words[words.index("-plugin") + 1]
        return ["-plugin", plugin, *options], {
            name: value for name, _, value in settings
        }
