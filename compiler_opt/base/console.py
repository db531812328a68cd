"""Messages for people, logged through absl. Results go to standard output instead."""

import functools
import logging
import re
import sys
from pathlib import Path
from typing import Any


class _StandardError(logging.Handler):
    """Looks the stream up each time, since callers redirect it."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr, flush=True)


_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")
_TERMINAL = _StandardError()


def _is_worth_showing(record: logging.LogRecord) -> bool:
    """TensorFlow's libraries chatter through the same logger."""
    return hasattr(record, "is_ours") or record.levelno >= logging.ERROR


@functools.cache
def _absl() -> Any:
    # Imported late: the launcher runs for each file of a build, and is mostly silent.
    from absl import logging as absl_logging

    logger = absl_logging.get_absl_logger()
    logger.propagate = False
    logger.addFilter(_is_worth_showing)
    logger.addHandler(_TERMINAL)
    logger.register_frame_to_skip(__file__, "_log")
    for name in ("detail", "note", "warn", "complain"):
        logger.register_frame_to_skip(__file__, name)
    # Or else absl adds a handler of its own, which other libraries' logs would reach.
    logging.root.addHandler(logging.NullHandler())
    absl_logging.set_verbosity(absl_logging.INFO)
    return absl_logging


def quieten_libraries() -> None:
    """Leaves only their errors of what libraries log through absl."""
    _absl()


def configure_logging(verbosity: int, log_dir: Path | None, prefixed: bool) -> None:
    """`prefixed` gives standard error absl's level, time and place on each line."""
    absl = _absl()
    absl.set_verbosity(verbosity)
    _TERMINAL.setFormatter(absl.PythonFormatter() if prefixed else None)
    if log_dir:
        log_dir.mkdir(parents=True, exist_ok=True)
        file = logging.FileHandler(
            log_dir / "compiler_opt.INFO", encoding="utf-8", errors="backslashreplace"
        )
        file.setFormatter(absl.PythonFormatter())
        absl.get_absl_logger().addHandler(file)


def printable(text: str) -> str:
    """Names come from files, and must not steer a terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def show(result: object) -> None:
    """Prints a line of a command's result."""
    print(printable(str(result)), flush=True)


def _log(level: str, message: str) -> None:
    absl = _absl()
    absl.log(getattr(absl, level), "%s", printable(message), extra={"is_ours": True})


def detail(message: str) -> None:
    _log("DEBUG", message)


def note(message: str) -> None:
    _log("INFO", message)


def warn(message: str) -> None:
    _log("WARNING", f"warning: {message}")


def complain(message: str) -> None:
    _log("ERROR", f"error: {message}")


def progress(round_number: int, compiles: int, seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"round {round_number:3}  {compiles:6,} compiles  {minutes:2}:{rest:02}"
