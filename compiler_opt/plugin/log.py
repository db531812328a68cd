"""Reads the decisions that the plugin logged (plugin/log.h)."""

import os
import struct

import numpy as np

from compiler_opt.llvm.process import ToolError
from compiler_opt.recipe.trace import NO_DECISIONS, CallSites, Trace

_COUNTS = struct.Struct("=3Q")


def parse_log(data: bytes) -> Trace:
    """Joins the log's blocks, one for each time that the inliner ran."""
    if not data:
        return NO_DECISIONS
    rows, logits, functions, files = [], [], list[str](), list[str]()
    offset = 0
    try:
        while offset < len(data):
            width, count, name_bytes = _COUNTS.unpack_from(data, offset)
            offset += _COUNTS.size
            block = np.frombuffer(data, np.int64, count * (width + 4), offset)
            offset += block.nbytes
            logits.append(np.frombuffer(data, np.float64, count * 2, offset))
            offset += logits[-1].nbytes
            (text,) = struct.unpack_from(f"{name_bytes}s", data, offset)
            offset += name_bytes
            names = os.fsdecode(text).split("\0")[:-1]
            rows.append(block.reshape(count, width + 4).copy())
            rows[-1][:, -2:] += len(functions)
            functions += names[width::2]
            files += names[width + 1 :: 2]
        table = np.concatenate(rows)
    except (struct.error, ValueError, OverflowError) as error:
        raise ToolError(f"the plugin's log is damaged ({error})") from None
    return Trace(
        tuple(names[:width]),
        features=table[:, :-4],
        actions=table[:, -4],
        logits=np.concatenate(logits).astype(np.float32).reshape(-1, 2),
        call_sites=CallSites(
            tuple(functions), table[:, -2], table[:, -1], tuple(files), table[:, -3]
        ),
    )
