"""What every command shares: flag parsing, and errors without a traceback."""

import argparse
import io
import math
import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from compiler_opt.base.console import complain, configure_logging, note
from compiler_opt.base.errors import UserError
from compiler_opt.base.scratch import is_out_of_space, out_of_space

Run = Callable[[argparse.Namespace], int | None]

# Apart from 1 and 2, so that a CI job can tell a program that is too big from an error.
TOO_BIG = 3
_INTERRUPTED = 128 + signal.SIGINT


def new_parser(prog: str | None, description: str | None) -> argparse.ArgumentParser:
    # An abbreviation that works today would stop working when a flag is added.
    return argparse.ArgumentParser(prog, description=description, allow_abbrev=False)


def run_command(
    parser: argparse.ArgumentParser, argv: Sequence[str] | None, run: Run
) -> int:
    """Parses the flags, runs the command and returns its exit status."""
    flags = parser.parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Paths can hold any bytes.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        if hasattr(flags, "verbosity"):
            configure_logging(flags.verbosity, flags.log_dir, flags.logtostderr)
        return run(flags) or 0
    except UserError as error:
        # gin appends a line for each configurable that an error passes through.
        message = str(error).partition("\n  In call to configurable")[0]
        complain(message)
    except OSError as error:
        outputs = (getattr(flags, name, None) for name in ("output_dir", "root_dir"))
        complain(_explained(error, next(filter(None, outputs), None)))
    except KeyboardInterrupt:
        note("Interrupted.")
        return _INTERRUPTED
    return 1


def _explained(error: OSError, output: Path | None) -> str:
    if is_out_of_space(str(error)):
        return str(out_of_space(error, output and Path(output)))
    place = f"{error.filename}: " if error.filename else ""
    return f"{place}{error.strerror or error}"


def path(text: str) -> Path:
    """A flag's path. The shell leaves the `~` in `--flag=~/x` as it is."""
    if not text:
        raise argparse.ArgumentTypeError("needs a path, and got an empty string")
    return Path(text).expanduser()


def positive_int(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"needs a whole number above 0, not {text!r}")
    return int(text)


def byte_count(text: str) -> int:
    """As a linker script has it: 4096, 0x1000 or 4K."""
    found = re.fullmatch(
        r"(0x[0-9a-f]+|\d+) ?(?:([km])i?)?b?", text.strip().lower(), re.A
    )
    if not found or len(text) > 12:
        raise argparse.ArgumentTypeError(f"needs bytes, as in 512 or 64K, not {text!r}")
    number = int(found[1], 16 if "x" in found[1] else 10)
    return number << {None: 0, "k": 10, "m": 20}[found[2]]


def positive_float(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"needs a number above 0, not {text!r}")


def fraction(text: str) -> float:
    if positive_float(text) > 1:
        raise argparse.ArgumentTypeError(f"needs a number up to 1, not {text!r}")
    return float(text)


def add_logging_flags(parser: argparse.ArgumentParser) -> None:
    """Those of absl's that MLGO's users pass."""
    parser.add_argument(
        "--verbosity",
        type=int,
        choices=(-1, 0, 1),
        default=0,
        help="-1 for warnings and errors alone, 1 for each compile and link too",
    )
    parser.add_argument("--log_dir", type=path, help="also log to a file there")
    parser.add_argument(
        "--logtostderr",
        "--alsologtostderr",
        action="store_true",
        help="start each message with absl's level, time and place",
    )


def add_policy_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--policy_path",
        required=True,
        help="a saved_policy folder, a run's folder, or 'builtin'",
    )


def wrapped(remainder: Sequence[str], example: str) -> list[str]:
    """The command that follows a `--`."""
    command = list(remainder[1:] if remainder[:1] == ["--"] else remainder)
    if not command:
        raise UserError(f"Put a command after the flags, as in: -- {example}")
    return command


def available_cores() -> int:
    return len(os.sched_getaffinity(0))


def add_workers_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--num_workers",
        type=positive_int,
        help="compiles to run at once (default: one for each core)",
    )
