"""What can be known about a register's value without running the program.

An `int` is a known number, a `frozenset` is one of several, and None is unknown.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

# The `source` of a pointer that a loop steps through a table.
IN_LOOP = -1
_MOST_CHOICES = 8


class Stack(NamedTuple):
    """The stack pointer at the function's entry, plus `offset`."""

    offset: int


class ShiftedStack(NamedTuple):
    """Thumb-1 and RISC-V align the stack by shifting it right, and then left."""

    offset: int
    bits: int


class AtEntry(NamedTuple):
    """What this register held at the function's entry."""

    register: str


class ReturnAddress(int):
    """Unlike other numbers, it is safe on the stack while another function runs."""


class Indexed(NamedTuple):
    """`base + i * stride`, where `i` is unknown, and below `limit` unless that is 0."""

    base: int
    stride: int
    limit: int = 0
    # Values with the same positive source have the same `i`.
    source: int = 0


class Entry(NamedTuple):
    """`addend + scale * x`, where `x` is loaded from some place in a table."""

    places: Indexed
    size: int
    is_signed: bool
    scale: int = 1
    addend: int = 0


Value = int | frozenset[int] | Stack | ShiftedStack | AtEntry | Indexed | Entry | None
Operator = Callable[[Value, Value], Value]


class Arithmetic:
    """Each operator gives all that is known of its result."""

    def __init__(self, bits: int, stack_alignment: int) -> None:
        self.mask, self._sign = (1 << bits) - 1, 1 << bits - 1
        self._stack_alignment = stack_alignment

    def signed(self, number: int) -> int:
        return ((number & self.mask) ^ self._sign) - self._sign

    def offset(self, a: Value, b: Value) -> Value:
        """Adds an immediate, which is never taken for the address of a table."""
        assert isinstance(b, int)
        if a is None or not b:
            return a
        if type(a) is Stack:
            return Stack(a.offset + self.signed(b))
        if isinstance(a, int):
            return (a + b) & self.mask
        if type(a) is Indexed and (a.base or a.stride > 1):
            # The code means the table that it named, even in `table[i - 4]`.
            if (step := self.signed(b)) < 0 and a.base and a.source != IN_LOOP:
                return Indexed(a.base + step % a.stride, a.stride)
            return a._replace(base=(a.base + b) & self.mask)
        if type(a) is Entry:
            return a._replace(addend=(a.addend + b) & self.mask)
        if type(a) is frozenset:
            return frozenset((each + b) & self.mask for each in a)
        return None

    def add(self, a: Value, b: Value) -> Value:
        if isinstance(a, int):
            a, b = b, a
        if isinstance(b, int):
            if a is None or type(a) is AtEntry:
                return Indexed(b, 1) if b else a
            if type(a) is Indexed:
                return a._replace(base=(a.base + b) & self.mask)
            return self.offset(a, b)
        if type(a) is Indexed and type(b) is Indexed:
            base = (a.base + b.base) & self.mask
            if a.source == b.source > 0:
                return Indexed(base, a.stride + b.stride, a.limit, a.source)
            return Indexed(base, math.gcd(a.stride, b.stride))
        return None

    def subtract(self, a: Value, b: Value) -> Value:
        if isinstance(b, int):
            return self.offset(a, -b)
        if type(a) is Stack and type(b) is Stack:
            return (a.offset - b.offset) & self.mask
        if type(a) is Indexed and type(b) is Indexed and a.source == b.source > 0:
            is_index = a.stride > b.stride and not (a.base or b.base)
            return a._replace(stride=a.stride - b.stride) if is_index else None
        return None

    def multiply(self, a: Value, b: Value) -> Value:
        if isinstance(a, int):
            a, b = b, a
        if not isinstance(b, int):
            return None
        if isinstance(a, int):
            return a * b & self.mask
        if type(a) is ShiftedStack and b == 1 << a.bits:
            return self._aligned(a.offset, b)
        if not 0 < b < self._sign:
            return None
        if type(a) is Entry and not a.addend:
            return a._replace(scale=a.scale * b)
        if type(a) is Indexed and not a.base:
            return a._replace(stride=a.stride * b)
        return Indexed(0, b)

    def shift_right(self, a: Value, b: Value) -> Value:
        if not isinstance(b, int):
            return None
        if type(a) is Stack:
            return ShiftedStack(a.offset, b)
        return a >> b if isinstance(a, int) else None

    def bit_and(self, a: Value, b: Value) -> Value:
        if isinstance(a, int):
            a, b = b, a
        if not isinstance(b, int):
            return None
        b &= self.mask
        if isinstance(a, int):
            return a & b
        if type(a) is Stack:
            boundary = self.mask - b + 1
            is_alignment = b >= self._sign and not boundary & (boundary - 1)
            return self._aligned(a.offset, boundary) if is_alignment else None
        if not b & (b + 1):  # It keeps only the low bits, as a cast does.
            fits = type(a) is Indexed and not a.base and a.limit * a.stride <= b + 1
            if type(a) is Indexed and fits and (a.limit or b > 0xFFFF):
                return a
            if type(a) is Entry and not a.is_signed and 1 << 8 * a.size <= b + 1:
                return a
        if not 0 < b < 0xFF:
            return None
        return Indexed(0, b & -b, b // (b & -b) + 1)

    def sign_extend(self, a: Value, size: Value) -> Value:
        assert isinstance(size, int)
        if isinstance(a, int):
            sign = 1 << 8 * size - 1
            return ((a & 2 * sign - 1) ^ sign) - sign & self.mask
        if type(a) is Entry and a.size == size:
            return a._replace(is_signed=True)
        is_kept = type(a) is Indexed or (type(a) is Entry and a.size < size)
        return a if is_kept else None

    def bit_or(self, a: Value, b: Value) -> Value:
        return (
            (a | b) & self.mask if isinstance(a, int) and isinstance(b, int) else None
        )

    def either(self, a: Value, b: Value) -> Value:
        """A value that stands for both."""
        if a == b:
            return a
        if isinstance(a, int | frozenset) and isinstance(b, int | frozenset):
            both = numbers_in(a) | numbers_in(b)
            is_new = both != a and both != b
            return None if is_new and len(both) > _MOST_CHOICES else both
        if isinstance(a, int):
            a, b = b, a
        if type(a) is Indexed and isinstance(b, int):
            b = Indexed(b, a.stride, 1)
        if type(a) is not Indexed or type(b) is not Indexed or a.stride != b.stride:
            return None
        if (distance := self.signed(b.base - a.base)) < 0:
            a, b = b, a
        if abs(distance) not in (0, a.stride):
            return None
        limit = a.limit and b.limit and max(a.limit, b.limit + bool(distance))
        return Indexed(a.base, a.stride, limit, min(a.source, b.source, 0))

    def stepping(self, a: int, b: int) -> Value:
        """Stands for both, and for what a loop that has made one of the other makes."""
        step = self.signed(b - a)
        return (
            Indexed(a if step > 0 else b, abs(step), 0, IN_LOOP)
            if step**2 > 1
            else None
        )

    def _aligned(self, offset: int, boundary: int) -> Stack:
        """The lowest that it can be, given only the alignment that the ABI promises."""
        known = min(self._stack_alignment, boundary)
        return Stack(offset - offset % known - (boundary - known))


def first(a: Value, _: Value) -> Value:
    return a


def numbers_in(value: int | frozenset[int]) -> frozenset[int]:
    return frozenset([value]) if isinstance(value, int) else value
