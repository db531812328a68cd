"""Reads the decisions that the plugin logged (source/Inline/Log.h)."""

import os
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from compiler_opt.recipe.trace import NO_DECISIONS, CallSites, Trace
from compiler_opt.toolchain.process import ToolError

_COUNTS = struct.Struct("=3Q")


class _Block(NamedTuple):
    module: str
    features: tuple[str, ...]
    # Each one's name, and then its file.
    functions: list[str]
    rows: np.ndarray
    logits: np.ndarray


def _blocks(data: bytes) -> Iterator[_Block]:
    offset = 0
    while offset < len(data):
        width, count, name_bytes = _COUNTS.unpack_from(data, offset)
        offset += _COUNTS.size
        rows = np.frombuffer(data, np.int64, count * (width + 4), offset)
        offset += rows.nbytes
        logits = np.frombuffer(data, np.float64, count * 2, offset)
        offset += logits.nbytes
        (text,) = struct.unpack_from(f"{name_bytes}s", data, offset)
        offset += name_bytes
        module, *names = os.fsdecode(text).split("\0")[:-1]
        table = rows.reshape(count, width + 4)
        yield _Block(module, tuple(names[:width]), names[width:], table, logits)


def parse_log(data: bytes) -> Trace:
    """Joins the log's blocks, one for each time that the inliner ran."""
    if not data:
        return NO_DECISIONS
    rows, functions, files = [], list[str](), list[str]()
    try:
        # ThinLTO's threads finish in any order.
        blocks = sorted(_blocks(data), key=lambda block: block.module)
        for block in blocks:
            rows.append(block.rows.copy())
            rows[-1][:, -2:] += len(functions)
            functions += block.functions[::2]
            files += block.functions[1::2]
        table = np.concatenate(rows)
    except (struct.error, ValueError, OverflowError) as error:
        raise ToolError(f"the plugin's log is damaged ({error})") from None
    return Trace(
        blocks[0].features,
        features=table[:, :-4],
        actions=table[:, -4],
        logits=np.concatenate([b.logits for b in blocks])
        .astype(np.float32)
        .reshape(-1, 2),
        call_sites=CallSites(
            tuple(functions), table[:, -2], table[:, -1], tuple(files), table[:, -3]
        ),
    )
