"""Reads the functions that reached the steps, and their shards (source/shards.h)."""

import os
import struct
from typing import Any, NamedTuple

from compiler_opt.llvm.process import ToolError
from compiler_opt.recipe.tuning import Body

TRIAL_PREFIX = "compiler_opt.trial."
_LENGTHS = struct.Struct("=2Q")


class Outlined(NamedTuple):
    symbol: str
    body: Body
    instructions: int


class Shard(NamedTuple):
    functions: list[Outlined]
    # Bytes from a worker, and then a file. Empty unless a job asks for it.
    bitcode: Any


def parse_outline(data: bytes) -> list[Shard]:
    shards, offset = [], 0
    try:
        while offset < len(data):
            lengths = _LENGTHS.unpack_from(data, offset)
            layout = struct.Struct("{}s{}s".format(*lengths))
            listing, bitcode = layout.unpack_from(data, offset + _LENGTHS.size)
            offset += _LENGTHS.size + layout.size
            fields = iter(os.fsdecode(listing).split("\0")[:-1])
            functions = [
                Outlined(symbol, Body(name, int(shape)), int(count))
                for symbol, name, shape, count in zip(*[fields] * 4, strict=True)
            ]
            shards.append(Shard(functions, bitcode))
    except (struct.error, ValueError, OverflowError) as error:
        raise ToolError(f"the plugin's outline is damaged ({error})") from None
    return sorted(
        shards, key=lambda shard: shard.functions
    )  # Threads end in any order.
