"""What a function does to the stack, as far as its callers need to know."""

import dataclasses
import enum
from typing import NamedTuple

from compiler_opt.binary.code.program import Function


class Reason(enum.StrEnum):
    """Why a figure may be too low."""

    INDIRECT = "indirect calls"
    MOVED = "alloca or assembly"
    OUTSIDE = "calls of shared or unnamed code"
    RECURSION = "recursion"
    UNDECODED = "instructions that cannot be followed"
    RECORDED = "a frame that its compiler gives as larger"
    STRIPPED = "a lack of symbols"


class Doubt(NamedTuple):
    reason: Reason
    function: str


@dataclasses.dataclass
class Routine:
    frame: int = 0
    # The bytes of stack that are in use when each callee starts.
    calls: dict[Function, int] = dataclasses.field(default_factory=dict)
    # The callees that its code names, and so does not take from a table or a hint.
    named: set[Function] = dataclasses.field(default_factory=set)
    doubts: set[Doubt] = dataclasses.field(default_factory=set)
    # The addresses that it uses, if those were asked for.
    mentions: set[int] = dataclasses.field(default_factory=set)
    returns: bool = False
    is_handler: bool = False
    # The registers that it may change. GCC keeps values in all others across a call.
    spoils: frozenset[str] = frozenset()
    # It makes sense only as a part of its caller, as an outlined prologue does.
    is_piece: bool = False

    def add_call(self, callee: Function, depth: int) -> None:
        self.calls[callee] = max(depth, self.calls.get(callee, 0))

    def absorb(self, part: "Routine") -> None:
        self.frame = max(self.frame, part.frame)
        self.returns |= part.returns
        self.is_handler |= part.is_handler
        self.spoils |= part.spoils
        self.named |= part.named
        self.doubts |= part.doubts
        self.mentions |= part.mentions
        for callee, depth in part.calls.items():
            self.add_call(callee, depth)
