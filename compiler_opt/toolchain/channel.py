"""LLVM's interactive channel: clang asks about each decision, and we answer.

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

from compiler_opt.toolchain.process import Child, ToolError

_TYPES = {
    "float": "float32",
    "double": "float64",
    **{f"{u}int{n}_t": f"{u}int{n}" for u in ("", "u") for n in (8, 16, 32, 64)},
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
                layout += f"{count * np.dtype(_TYPES[spec['type']]).itemsize}x"
        return cls(tuple(names), struct.Struct(layout))

    @property
    def size(self) -> int:
        return self.layout.size

    def read(self, data: bytes) -> np.ndarray:
        return np.array(self.layout.unpack_from(data), dtype=np.int64)


@dataclasses.dataclass(frozen=True)
class TensorHeader:
    """Every feature, with its own type and shape. An observation is one record."""

    record: np.dtype

    @classmethod
    def parse(cls, specs: list[dict]) -> Self:
        fields = [
            (s["name"], _TYPES[s["type"]], (math.prod(s["shape"]),)) for s in specs
        ]
        return cls(np.dtype(fields))

    @property
    def size(self) -> int:
        return self.record.itemsize

    def read(self, data: bytes) -> np.ndarray:
        return np.frombuffer(data, self.record, 1)


class Parser:
    """Splits clang's stream into headers and observations, however it is chunked."""

    def __init__(self, kind: type[Header | TensorHeader] = Header) -> None:
        self._kind, self._buffer = kind, b""
        self._header: Header | TensorHeader | None = None
        self._in_observation = False
        # The function that the latest observation is of, in the register allocator.
        self.context = ""

    def feed(self, chunk: bytes) -> Iterator[Header | TensorHeader | np.ndarray]:
        self._buffer += chunk
        while self._buffer:
            if self._in_observation and self._header:
                size = self._header.size
                if len(self._buffer) <= size:
                    return
                if self._buffer[size] != ord("\n"):
                    raise ToolError("clang's features do not match its header")
                values = self._header.read(self._buffer)
                self._buffer = self._buffer[size + 1 :]
                self._in_observation = False
                yield values
                continue
            line, newline, rest = self._buffer.partition(b"\n")
            if not newline:
                return
            self._buffer = rest
            if self._header and line.startswith(b'{"observation"'):
                self._in_observation = True
            elif header := self._parse(line):
                self._header = header
                yield header

    def _parse(self, line: bytes) -> Header | TensorHeader | None:
        try:
            if line.startswith(b'{"context"'):
                self.context = json.loads(os.fsdecode(line))["context"]
                return None
            return self._kind.parse(json.loads(line)["features"])
        except (ValueError, KeyError, TypeError, struct.error) as error:
            raise ToolError(f"clang sent an unknown message: {line[:80]!r}") from error


class Channel:
    """The two named pipes of one clang command, in `folder`."""

    def __init__(self, folder: Path, name: str = "channel") -> None:
        self.base = folder / name
        self._answers = self._open(".in")
        self._questions = self._open(".out")

    def _open(self, suffix: str) -> int:
        path = self.base.with_suffix(suffix)
        os.mkfifo(path)
        # Opening both ends never blocks, even if clang exits without opening its own.
        return os.open(path, os.O_RDWR)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for pipe, suffix in ((self._answers, ".in"), (self._questions, ".out")):
            os.close(pipe)
            self.base.with_suffix(suffix).unlink()

    def flags(self, *, include_default: bool = False) -> list[str]:
        options = [
            "-enable-ml-inliner=release",
            f"-inliner-interactive-channel-base={self.base}",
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
                elif isinstance(message, np.ndarray):
                    os.write(self._answers, _ANSWERS[decide(message)])

    def serve_tensors(
        self, clang: Child, answer: Callable[[str, np.ndarray], bytes]
    ) -> None:
        """`answer` gets the name of the function, and the record."""
        parser = Parser(TensorHeader)
        while clang.wait_for(self._questions):
            for message in parser.feed(os.read(self._questions, 1 << 16)):
                if isinstance(message, np.ndarray):
                    os.write(self._answers, answer(parser.context, message))
