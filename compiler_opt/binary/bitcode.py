"""Recognises LLVM bitcode, and reads which LLVM wrote it."""

import re
import string

_MAGIC = b"BC\xc0\xde"
_WRAPPER_MAGIC = b"\xde\xc0\x17\x0b"
_WRAPPER_BYTES = 20
_CHAR6 = string.ascii_lowercase + string.ascii_uppercase + string.digits + "._"
_ENTER_BLOCK, _DEFINE_ABBREVIATION, _PLAIN_RECORD, _FIRST_ABBREVIATION = 1, 2, 3, 4
_IDENTIFICATION_BLOCK = 13
_HEAD_BYTES = 256


def is_bitcode(data: bytes) -> bool:
    return data.startswith((_MAGIC, _WRAPPER_MAGIC))


class _Bits:
    """Reads a bitstream, and gives zeros past its end."""

    def __init__(self, data: bytes) -> None:
        self._bits = int.from_bytes(data, "little")

    def fixed(self, width: int) -> int:
        value = self._bits & ((1 << width) - 1)
        self._bits >>= width
        return value

    def variable(self, width: int) -> int:
        value = shift = 0
        while True:
            value |= self.fixed(width - 1) << shift
            shift += width - 1
            if not self.fixed(1):
                return value


def producer_major(data: bytes) -> int | None:
    """The major version of the LLVM that wrote `data`, if it says."""
    start = _WRAPPER_BYTES if data.startswith(_WRAPPER_MAGIC) else 0
    bits = _Bits(data[start + len(_MAGIC) : _HEAD_BYTES])
    if (bits.fixed(2), bits.variable(8)) != (_ENTER_BLOCK, _IDENTIFICATION_BLOCK):
        return None
    width = bits.fixed(4) & 7
    bits.fixed(18 + 32)  # Padding to a word, and the block's length.
    if bits.fixed(width) != _DEFINE_ABBREVIATION:
        return None
    bits.fixed(5 + 9 + 4 + 4)  # Three operands: a literal code, an array, char6.
    kind = bits.fixed(width)
    if kind == _PLAIN_RECORD:
        bits.variable(6)  # The record's code.
    elif kind != _FIRST_ABBREVIATION:
        return None
    producer = "".join(
        chr(bits.variable(6) & 0x7F) if kind == _PLAIN_RECORD else _CHAR6[bits.fixed(6)]
        for _ in range(min(bits.variable(6), 16))
    )
    match = re.match(r"LLVM(\d+)\.", producer)
    return int(match[1]) if match else None
