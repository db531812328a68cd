"""Runs one command of a user's build under the result of a search, through the plugin.

A build runs this for every file. So whatever takes time is in launch_flags.py, which is
imported only if its answer is not in the cache.
"""

import os
import re
import signal
import sys
from collections.abc import Sequence
from types import ModuleType

from compiler_opt.plugin.launch_cache import remembered, stamp
from compiler_opt.toolchain.gcc.command import GccCommand, is_gcc_name

_LINKER = re.compile(r"(.*-)?ld(\.\w+)?")
_FORWARDED = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
# What an answer about GCC's options may depend on.
_VARIABLES = (
    "PATH",
    "CPATH",
    "C_INCLUDE_PATH",
    "CPLUS_INCLUDE_PATH",
    "GCC_EXEC_PREFIX",
    "COMPILER_OPT_CLANG",
)
_NAMES_A_PATH = ("-B", "-specs", "--specs", "--sysroot", "-isysroot")


def tuned_folder(policy_path: str) -> str | None:
    """The folder of its tuning, which a training run has one level down."""
    folder = os.path.expanduser(policy_path)
    folders = folder, os.path.join(folder, "saved_policy")
    return next((f for f in folders if os.path.isfile(f"{f}/tuning.txt")), None)


def _slow() -> ModuleType:
    from compiler_opt.plugin import launch_flags

    return launch_flags


def _found(tool: str) -> str:
    folders = [""] if "/" in tool else os.get_exec_path()
    paths = (os.path.join(folder, tool) for folder in folders)
    return next(filter(os.path.isfile, paths), tool)


def _run(argv: Sequence[str], is_quiet: bool = False) -> int:
    """Returns the status as `subprocess` does, which takes long to import."""
    silence = [(os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0)] * is_quiet
    try:
        child = os.posix_spawnp(
            argv[0],
            [*argv],
            os.environ,
            file_actions=silence,
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
        )
    except OSError as error:
        from compiler_opt.base.errors import UserError

        raise UserError(f"Cannot run {argv[0]}: {error.strerror}.") from None
    before = [
        signal.signal(n, lambda number, _: os.kill(child, number)) for n in _FORWARDED
    ]
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    for number, handler in zip(_FORWARDED, before, strict=True):
        signal.signal(number, handler)
    return status


class TunedLauncher:
    def __init__(self, folder: str) -> None:
        self._path = folder
        files = [
            stamp(os.path.join(folder, name)) for name in ("tuning.txt", "policy.json")
        ]
        self._key = files, [os.environ.get(name) for name in _VARIABLES]

    def _ask(self, question: str, *arguments: object, also: object = None) -> list[str]:
        return remembered(
            (self._key, question, arguments, also),
            lambda: getattr(_slow(), question)(self._path, *arguments),
        )

    def run(self, argv: Sequence[str]) -> int:
        """Returns the command's status, as `subprocess` does."""
        if not (compilers := self._ask("compilers")):
            return self._run_clang(argv)
        # A wrapper such as ccache may come first.
        start = int(len(argv) > 1 and not is_gcc_name(argv[0]) and is_gcc_name(argv[1]))
        expanded = list(argv[start:])
        if any(word.startswith("@") for word in expanded):
            expanded = _slow().expanded(expanded)
        if _LINKER.fullmatch(os.path.basename(argv[0])):
            return int(_slow().link(self._path, expanded))
        self._ask("check_gcc", tool := _found(expanded[0]), also=stamp(tool))
        command = GccCommand([tool, *expanded[1:]])
        if not command.makes_objects:
            return _run(argv)
        by_file = dict(zip(compilers[::2], compilers[1::2], strict=True))
        ported = [p for p in command.sources if _is_ported(command.argv[p], by_file)]
        if not command.only_compiles:
            return self._link(command, ported)
        done = [p for p in ported if self._compile(command, p, command.object_of(p))]
        if len(done) == len(command.inputs):
            return 0
        rest = [word for place, word in enumerate(command.argv) if place not in done]
        return self._after_refusals(command, ported, done, _run(rest if done else argv))

    def _run_clang(self, argv: Sequence[str]) -> int:
        tools = [_found(word) for word in argv[:2] if not word.startswith("-")]
        flags = self._ask(
            "for_clang",
            tools[0] if "ccache" not in tools[0] else tools[-1],
            also=stamp(tools[0]),
        )
        end = argv.index("--") if "--" in argv else len(argv)
        has_work = GccCommand(argv).makes_objects or "-S" in argv
        return _run([*argv[:end], *flags * has_work, *argv[end:]])

    def _compile(self, command: GccCommand, place: int, output: str) -> bool:
        """False if it stays with GCC."""
        has_path = any(option.startswith(_NAMES_A_PATH) for option in command.general)
        question = (
            "for_gcc_compile",
            command.tool,
            command.general,
            command.sources[place],
        )
        if not (
            found := self._ask(
                *question, also=(stamp(command.tool), has_path and os.getcwd())
            )
        ):
            return False
        status = _run(command.compile_of(place, output, found), is_quiet=True)
        if -status in _FORWARDED:
            signal.signal(-status, signal.SIG_DFL)
            signal.raise_signal(-status)
        return not status

    def _link(self, command: GccCommand, ported: Sequence[int]) -> int:
        import tempfile

        argv, done = [[word] for word in command.argv], []
        with tempfile.TemporaryDirectory() as scratch:
            for place in ported:
                if self._compile(command, place, made := f"{scratch}/{place}.o"):
                    # An earlier -x must not apply to the object.
                    has_language = any(word.startswith("-x") for word in command.argv)
                    again = ["-x", command.sources[place]] * (
                        place != command.inputs[-1]
                    )
                    argv[place] = (
                        ["-x", "none", made, *again] if has_language else [made]
                    )
                    done.append(place)
            flags = self._ask("for_gcc_link", also=sys.executable)
            os.environ["COMPILER_OPT_POLICY"] = os.path.abspath(self._path)
            status = _run([*(word for words in argv for word in words), *flags])
        return self._after_refusals(command, ported, done, status)

    @staticmethod
    def _after_refusals(
        command: GccCommand, ported: Sequence[int], done: Sequence[int], status: int
    ) -> int:
        for place in () if status else sorted({*ported} - {*done}):
            print(
                f"compiler-opt: clang can no longer compile {command.argv[place]}, "
                "so GCC has. Run `compiler-opt shrink` again to see why.",
                file=sys.stderr,
            )
        return status


def _is_ported(source: str, by_file: dict[str, str]) -> bool:
    """A tuning has the end of each file's path. A new file stays with GCC."""
    parts = os.path.abspath(source).split("/")
    endings = ("/".join(parts[first:]) for first in range(1, len(parts)))
    return next(filter(None, map(by_file.get, endings)), "gcc") == "clang"
