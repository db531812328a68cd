"""LLVM's interactive channel: clang asks about each call site, and we answer.

clang sends a JSON header line that lists its features. Each question is then an
`{"observation": N}` line, the raw tensors in header order, and a newline.
"""

import dataclasses
import json
import math
import os
import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

import numpy as np

from compiler_opt.llvm.process import Child, ToolError

_ELEMENT_BYTES = {
    "float": 4,
    "double": 8,
    **{f"{u}int{bits}_t": bits // 8 for u in ("", "u") for bits in (8, 16, 32, 64)},
}
_ANSWERS = (struct.pack("=q", 0), struct.pack("=q", 1))

# Given one call site's feature values, whether to inline it.
Decide = Callable[[np.ndarray], bool]
# Given the names of a module's features, in order, the function that decides.
Advisor = Callable[[tuple[str, ...]], Decide]


@dataclasses.dataclass(frozen=True)
class Header:
    """The int64 scalar features. Other tensors, such as embeddings, are skipped."""

    names: tuple[str, ...]
    layout: struct.Struct

    @classmethod
    def parse(cls, specs: list[dict]) -> Self:
        names, layout = [], "="
        for spec in specs:
            count = math.prod(spec["shape"])
            if spec["type"] == "int64_t" and count == 1:
                names.append(spec["name"])
                layout += "q"
            else:
                layout += f"{count * _ELEMENT_BYTES[spec['type']]}x"
        return cls(tuple(names), struct.Struct(layout))


class Parser:
    """Splits clang's stream into headers and observations, however it is chunked."""

    def __init__(self) -> None:
        self._buffer = b""
        self._header: Header | None = None
        self._in_observation = False

    def feed(self, chunk: bytes) -> Iterator[Header | np.ndarray]:
        self._buffer += chunk
        while self._buffer:
            if self._in_observation and self._header:
                size = self._header.layout.size
                if len(self._buffer) <= size:
                    return
                if self._buffer[size] != ord("\n"):
                    raise ToolError("clang's features do not match its header")
                values = self._header.layout.unpack_from(self._buffer)
                self._buffer = self._buffer[size + 1 :]
                self._in_observation = False
                yield np.array(values, dtype=np.int64)
                continue
            line, newline, rest = self._buffer.partition(b"\n")
            if not newline:
                return
            self._buffer = rest
            if self._header and line.startswith(b'{"observation"'):
                self._in_observation = True
            elif not line.startswith(b'{"context"'):
                self._header = _parse_header(line)
                yield self._header


def _parse_header(line: bytes) -> Header:
    try:
        return Header.parse(json.loads(line)["features"])
    except (ValueError, KeyError, TypeError, struct.error) as error:
        raise ToolError(f"clang sent an unknown message: {line[:80]!r}") from error


class Channel:
    """The two named pipes of one clang command, in `folder`."""

    def __init__(self, folder: Path) -> None:
        self._base = folder / "channel"
        self._answers = self._open(".in")
        self._questions = self._open(".out")

    def _open(self, suffix: str) -> int:
        path = self._base.with_suffix(suffix)
        os.mkfifo(path)
        # Opening both ends never blocks, even if clang exits without opening its own.
        return os.open(path, os.O_RDWR)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for pipe, suffix in ((self._answers, ".in"), (self._questions, ".out")):
            os.close(pipe)
            self._base.with_suffix(suffix).unlink()

    def flags(self, *, include_default: bool = False) -> list[str]:
        options = [
            "-enable-ml-inliner=release",
            f"-inliner-interactive-channel-base={self._base}",
        ]
        if include_default:
            options.append("-inliner-interactive-include-default")
        return [flag for option in options for flag in ("-mllvm", option)]

    def serve(self, clang: Child, advisor: Advisor) -> None:
        """Answers every question until clang exits."""
        parser = Parser()
        while clang.wait_for(self._questions):
            for message in parser.feed(os.read(self._questions, 1 << 16)):
                if isinstance(message, Header):
                    decide = advisor(message.names)
                else:
                    os.write(self._answers, _ANSWERS[decide(message)])
