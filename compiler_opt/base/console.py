"""Messages for people. They go to standard error; results go to standard output."""

import sys


def note(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def warn(message: str) -> None:
    note(f"warning: {message}")


def progress(round_number: int, compiles: int, seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"round {round_number:3}  {compiles:6,} compiles  {minutes:2}:{rest:02}"
