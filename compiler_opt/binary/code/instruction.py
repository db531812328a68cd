"""One instruction's meaning, in terms that all instruction sets share."""

import enum
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

from compiler_opt.binary.code.values import (
    Arithmetic,
    AtEntry,
    Indexed,
    Operator,
    ReturnAddress,
    Stack,
    Value,
    first,
)

SP, PC = "sp", "pc"
# These hold the intermediate results of one instruction.
ADDRESS, OPERAND, TARGET = "(address)", "(operand)", "(target)"
# What is on the stack, and may be changed by any code that has its address. Saved
# registers cannot be, and have their `Stack` address as their key.
LOCALS = "(locals)"
# By register. One that is missing is unknown.
State = dict[str | Stack, Any]
# A register's name, or an immediate.
Source = str | int

_SAFE_ON_THE_STACK = (AtEntry, ReturnAddress, Stack)
_sources = itertools.count(1)


class Memory(Protocol):
    def load(self, address: Value, size: int, is_signed: bool) -> Value: ...

    def mention(self, address: Value) -> None:
        """Notes that the code uses this address."""


class Flow(enum.Enum):
    NEXT = enum.auto()
    JUMP = enum.auto()
    CALL = enum.auto()
    # A trap.
    END = enum.auto()
    ENDS_INTERRUPT = enum.auto()
    # A breakpoint, which is either a call of the debugger or a trap.
    MAY_END = enum.auto()
    UNDECODED = enum.auto()
    DATA = enum.auto()


class Role(enum.Enum):
    """What an instruction is to a quick walk."""

    OTHER = enum.auto()
    # To a known address. A branch has a condition.
    BRANCH = enum.auto()
    CALL = enum.auto()
    # It may act on the stack, on the return address or on control.
    STACK = enum.auto()
    # It does so by a register's value, which the lead before it may have worked out.
    NEEDS_VALUES = enum.auto()
    LEAD = enum.auto()


class Instruction:
    """An instruction set fills it in by the methods below. It knows no address."""

    flow = Flow.NEXT
    target: Source = TARGET
    # The register in which a call leaves its return address, or "" for the stack.
    link = ""
    # In Arm's words, such as "eq". It runs only if that holds.
    condition = ""
    compares: tuple[Source, Source] | None = None
    sets_flags = False
    moves_stack = False
    is_padding = False
    # Its result is a plain number, or only the upper part of an address.
    makes_number = False
    # If it reads pc: what is added to its address, and the low bits that are dropped.
    pc: tuple[int, int] | None = None
    effects: tuple[Callable[[State, Memory], None], ...] = ()
    reads: tuple[Source, ...] = ()
    writes: tuple[str, ...] = ()
    # Whether it loads from the stack, and whether it stores there.
    restores = saves = False
    role = Role.STACK

    def __init__(self, arithmetic: Arithmetic, word: int) -> None:
        self._math, self._word = arithmetic, word

    def _add(self, effect: Callable[[State, Memory], None], *written: str) -> None:
        self.effects += (effect,)
        self.writes += written
        self.moves_stack |= SP in written

    def goes(self, flow: Flow, target: Source = TARGET, link: str = "") -> None:
        self.flow, self.target, self.link = flow, target, link

    def assign(self, target: str, operator: Operator, a: Source, b: Source = 0) -> None:
        mask = self._math.mask
        known_a, known_b = (x & mask if isinstance(x, int) else None for x in (a, b))

        def effect(state: dict[Any, Any], _: Memory) -> None:
            value = operator(state.get(a, known_a), state.get(b, known_b))
            if value is None:
                state.pop(target, None)
            else:
                state[target] = value

        self.reads += a, b
        self._add(effect, target)

    def move(self, target: str, source: Source) -> None:
        self.assign(target, first, source)

    def add(self, target: str, a: Source, b: Source) -> None:
        operator = self._math.offset if isinstance(b, int) else self._math.add
        self.assign(target, operator, a, b)

    def scale(self, target: str, source: Source, factor: int) -> None:
        def remember(state: State, _: Memory) -> None:
            # So that `i + 2 * i` is known to be `3 * i`.
            if isinstance(source, str) and source not in state:
                state[source] = Indexed(0, 1, 0, next(_sources))

        self._add(remember)
        self.assign(target, self._math.multiply, source, factor)

    def forget(self, registers: Iterable[str]) -> None:
        names = tuple(registers)

        def effect(state: State, _: Memory) -> None:
            for name in names:
                state.pop(name, None)

        if names:
            self._add(effect, *names)

    def load(
        self,
        targets: Sequence[str],
        base: str,
        offset: int,
        size: int,
        is_signed: bool = False,
    ) -> None:
        """From consecutive places. "" stands for a register that we do not follow."""
        moved, is_word = self._math.offset, size == self._word
        places = [(t, offset + size * n) for n, t in enumerate(targets) if t]

        def effect(state: State, memory: Memory) -> None:
            start = state.get(base)
            for target, distance in places:
                value = address = None if start is None else moved(start, distance)
                if type(address) is Stack:
                    value = _on_stack(state, address) if is_word else None
                elif address is not None:
                    value = memory.load(address, size, is_signed)
                if value is None:
                    state.pop(target, None)
                else:
                    state[target] = value

        self.restores |= base == SP
        self._add(effect, *filter(None, targets))

    def store(
        self, sources: Sequence[Source], base: str, offset: int, size: int
    ) -> None:
        moved, word, mask = self._math.offset, self._word, self._math.mask

        def effect(state: State, memory: Memory) -> None:
            start = state.get(base)
            if type(start) is not Stack:
                state.pop(LOCALS, None)
                if start is not None:
                    memory.mention(moved(start, offset))
                return
            for number, source in enumerate(sources):
                value = state.get(source) if isinstance(source, str) else source & mask
                place = Stack(start.offset + offset + size * number)
                state.pop(place, None)
                if LOCALS in state:
                    spoiled = range(place.offset - word + 1, place.offset + size)
                    state[LOCALS] = {
                        other: kept
                        for other, kept in state[LOCALS].items()
                        if other.offset not in spoiled
                    }
                if value is None or size != word:
                    continue
                if type(value) in _SAFE_ON_THE_STACK:
                    state[place] = value
                else:
                    state[LOCALS] = {**state.get(LOCALS, {}), place: value}

        self.saves |= base == SP
        self._add(effect)

    def may_store(self, base: str, offset: int = 0) -> None:
        """It uses memory there, in a way that we do not follow."""
        moved = self._math.offset

        def effect(state: State, memory: Memory) -> None:
            state.pop(LOCALS, None)
            if base in state:
                memory.mention(moved(state[base], offset))

        self._add(effect)


def _on_stack(state: State, place: Stack) -> Value:
    return state[place] if place in state else state.get(LOCALS, {}).get(place)
