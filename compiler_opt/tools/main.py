"""`compiler-opt`. It imports only the command that is asked for."""

import importlib
import signal
import sys
from collections.abc import Sequence

from compiler_opt import __version__

_COMMANDS = {
    "shrink": ("tools.shrink", "capture a build, and search for its smallest link"),
    "doctor": ("tools.doctor", "say what the toolchain can do, and how to fix it"),
    "capture": ("tools.capture", "make a corpus from a build"),
    "train": ("rl.train_locally", "train a policy on a corpus"),
    "sweep": ("tools.sweep", "compare learners and settings"),
    "tune": ("tools.tune", "search for what one compiler flag can apply"),
    "evaluate": ("tools.evaluate", "measure a policy's saving on the linked programs"),
    "report": ("tools.report", "write a page about a training run"),
    "flags": ("tools.flags", "print the flags that apply a policy"),
    "launch": ("tools.launch", "run one compiler command under a policy"),
    "export": ("tools.export", "write a model for building into LLVM"),
}
_USAGE = "\n".join(
    [
        "usage: compiler-opt COMMAND [--help] [FLAGS]",
        "",
        *(f"  {name:10}{summary}" for name, (_, summary) in _COMMANDS.items()),
    ]
)


def main(argv: Sequence[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if argv is None else argv) or [""]
    if name in _COMMANDS:
        try:
            command = importlib.import_module(f"compiler_opt.{_COMMANDS[name][0]}")
        except KeyboardInterrupt:
            return 128 + signal.SIGINT
        return command.main(rest, f"compiler-opt {name}")
    # The launcher starts for every file of a build, and has no use for these.
    from compiler_opt.base.console import note
    from compiler_opt.base.errors import did_you_mean

    if name in ("-h", "--help", "--version"):
        print(__version__ if name == "--version" else _USAGE)
        return 0
    if name:
        note(f"error: there is no command '{name}'.{did_you_mean(name, _COMMANDS)}")
    note(_USAGE)
    return 2
