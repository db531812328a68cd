"""A run of instructions with one way in, and what is known when it starts."""

from typing import NamedTuple

from compiler_opt.binary.code.constants import Constants
from compiler_opt.binary.code.instruction import SP, State
from compiler_opt.binary.code.routine import Reason, Routine
from compiler_opt.binary.code.states import depth_of, merged
from compiler_opt.binary.code.values import Value

_MOST_DEPTHS, _MOST_VISITS = 3, 100


class Exit(NamedTuple):
    """A jump back to whoever started the walk."""

    target: Value
    state: State


class Block:
    __slots__ = ("_depths", "_visits", "arrivals", "end", "exits", "found", "state")

    def __init__(self) -> None:
        # By the block that they are from. One after a call of unknown code is unsure.
        self.arrivals: dict[int, list[tuple[State, bool]]] = {}
        self._depths = self._visits = 0
        # Of its latest run: what it started with, and what came of that.
        self.state: State | None = None
        self.end = 0
        self.exits: list[Exit] = []
        self.found: Routine

    def next_state(self, start: int, constants: Constants) -> State | Reason | None:
        """None if another run would find nothing new. A reason, if it never settles."""
        if len(self.arrivals) == 1:
            ((source, states),) = self.arrivals.items()
            if len(states) == 1 and source < start:
                return None if states[0][0] == self.state else states[0][0]
        arrivals = [
            (source >= start, state, is_sure)
            for source, states in sorted(self.arrivals.items())
            for state, is_sure in states
        ]
        # Unknown code may never return, and then other code follows its call.
        depths = {depth_of(state) for _, state, is_sure in arrivals if is_sure}
        known: State | None = None
        has_loop = False
        for is_back, state, is_sure in arrivals:
            if is_sure or not depths or depth_of(state) in depths:
                has_loop |= is_back
                known = (
                    state if known is None else merged(known, state, constants, False)
                )
        assert known is not None
        if self.state is not None and has_loop:
            if known[SP] == self.state[SP]:
                known = merged(self.state, known, constants, True)
            else:
                self._depths += 1
        self._visits += 1
        if known == self.state:
            return None
        if self._depths > _MOST_DEPTHS:
            return Reason.MOVED
        return (
            Reason.UNDECODED if self._visits > _MOST_VISITS + len(arrivals) else known
        )
