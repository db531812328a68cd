"""Reads the functions that reached the steps, and their shards (source/Steps)."""

import os
import struct
from typing import Any, NamedTuple

from compiler_opt.recipe.tuning import Body
from compiler_opt.toolchain.process import ToolError

TRIAL_PREFIX = "compiler_opt.trial."
# As source/Steps/FunctionFeatures.h has them.
FUNCTION_FEATURES = tuple(
    """instructions blocks arguments calls invokes last_calls most_call_arguments
    landing_pads returns branches backward_edges switch_cases phis selects loads stores
    arithmetic wide_values memory_intrinsics locals local_bytes local_uses global_uses
    large_constants values_across_calls values_across_blocks has_unwind_entry
    has_frame_pointer is_minsize is_x86 is_thumb1 is_arm is_riscv""".split()
)
_LENGTHS = struct.Struct("=2Q")


class ListedFunction(NamedTuple):
    symbol: str
    body: Body
    instructions: int
    # With a shard, a value for each of `FUNCTION_FEATURES`.
    features: tuple[int, ...] = ()


class Shard(NamedTuple):
    functions: list[ListedFunction]
    # Bytes from a worker, and then a file. Empty unless a job asks for it.
    bitcode: Any


def parse_listing(data: bytes) -> list[Shard]:
    shards, offset = [], 0
    try:
        while offset < len(data):
            lengths = _LENGTHS.unpack_from(data, offset)
            layout = struct.Struct("{}s{}s".format(*lengths))
            listing, bitcode = layout.unpack_from(data, offset + _LENGTHS.size)
            offset += _LENGTHS.size + layout.size
            fields = iter(os.fsdecode(listing).split("\0")[:-1])
            functions = [
                ListedFunction(
                    symbol,
                    Body(name, int(shape)),
                    int(count),
                    tuple(map(int, values.split())),
                )
                for symbol, name, shape, count, values in zip(
                    *[fields] * 5, strict=True
                )
            ]
            shards.append(Shard(functions, bitcode))
    except (struct.error, ValueError, OverflowError) as error:
        raise ToolError(
            f"the plugin's list of functions is damaged ({error})"
        ) from None
    return sorted(
        shards, key=lambda shard: shard.functions
    )  # Threads end in any order.
