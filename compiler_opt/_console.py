"""Messages for people. They go to standard error; results go to standard output."""

import sys


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def warn(message: str) -> None:
    note(f"warning: {message}")
