"""A walk that is several times faster, and is enough for most functions.

Between blocks it knows only the stack pointer, the frame pointer and the return
address. It skips the instructions that touch none of those, apart from the few before a
jump through a register. At the first doubt it gives up, and the full walk decides.
"""

from compiler_opt.binary.code.block import Block, Exit
from compiler_opt.binary.code.instruction import LOCALS, SP, Flow, Role, State
from compiler_opt.binary.code.program import Body, Function
from compiler_opt.binary.code.routine import Reason, Routine
from compiler_opt.binary.code.values import AtEntry, Stack
from compiler_opt.binary.code.walk import Walk

# How many instructions it takes to work out a jump's target, or a large frame.
_LEAD = 12
# Looking up an enum's member takes as long as skipping an instruction does.
_OTHER, _BRANCH, _CALL, _NEEDS_VALUES = (
    Role.OTHER,
    Role.BRANCH,
    Role.CALL,
    Role.NEEDS_VALUES,
)
_CAREFUL = (Role.LEAD, Role.NEEDS_VALUES)


class NotEnough(Exception):
    """Only a full walk can tell."""


class QuickWalk(Walk):
    def run(self, state: State) -> tuple[Routine, list[Exit]]:
        rows = self._body.rows
        self._block, self._found = Block(), Routine()
        self._roles = [row[2].role for row in rows]
        for row in [n for n, role in enumerate(self._roles) if role is _NEEDS_VALUES]:
            first = max(row - _LEAD, 0)
            self._roles[first:row] = [Role.LEAD] * (row - first)
        self._seen: dict[int, State] = {}
        # The address after the latest instruction, and those with no other way in.
        self._follows = 0
        self._whole: set[int] = set()
        self._waiting: list[tuple[int, State]] = []
        self._pieces: set[Body] = set()
        self._is_reached = bytearray(len(rows))
        self._go_to(self._function.start, state)
        while self._waiting:
            address, known = self._waiting.pop()
            if address not in self._body.index:
                raise NotEnough
            self._run_from(self._body.index[address], known)
        found = self._completed(self._found, self._is_reached)
        bodies = [self._body, *self._pieces]
        changed = set[str]().union(*(body.written for body in bodies))
        found.spoils |= (
            changed.difference(*(b.restored for b in bodies)) & self._isa.saved
        )
        return found, self._block.exits

    def _run_from(self, first: int, state: State) -> None:
        rows, roles, stops = self._body.rows, self._roles, self._body.jump_targets
        # A state that others hold too is copied before it is changed.
        is_own, extent, is_reached = False, self._function.extent, self._is_reached
        for row in range(first, len(rows)):
            address, following, instruction = rows[row]
            if address in stops and row != first:
                return self._go_to(address, state)
            is_reached[row], role = 1, roles[row]
            if (
                role is _OTHER
                and LOCALS not in state
                and state.keys().isdisjoint(instruction.writes)
            ):
                continue
            if role is _BRANCH and instruction.target in extent:
                self._go_to(int(instruction.target), state)
                continue
            if role is _CALL and self._is_plain_call(row, state):
                continue
            state, is_own = state if is_own else dict(state), True
            self._block.end = following
            if instruction.condition:
                self._follows = following
                return self._run_conditional(row, state)
            self._execute(row, state)
            if instruction.flow is not Flow.NEXT:
                self._follows = following if instruction.flow is Flow.CALL else 0
                return self._leave(row, state)
            if role is _OTHER:
                for name in instruction.writes:
                    state.pop(name, None)
        return self._jump(rows[-1][1], dict(state))

    def _is_plain_call(self, row: int, state: State) -> bool:
        """Notes a call, if it returns to more code and changes nothing that we know."""
        rows, target = self._body.rows, int(self._body.rows[row][2].target)
        callee = self._program.function_starting(target, self._function.section)
        if not callee or row + 1 == len(rows) or self._isa.link in state:
            return False
        after, routine = rows[row + 1][2], self._analysis.routine_of(callee)
        if not routine or routine.is_piece or not routine.returns or LOCALS in state:
            return False
        if after.is_padding or after.flow is Flow.DATA:
            return False
        if not state.keys().isdisjoint(routine.spoils):
            return False
        self._found.named.add(callee)
        self._found.add_call(callee, self._isa.call_bytes - state[SP].offset)
        self._found.spoils |= routine.spoils
        return True

    def _go_to(self, address: int, state: State, is_sure: bool = True) -> None:
        is_join = address != self._follows or address in self._body.jump_targets
        is_in_lead = self._roles[self._body.index.get(address, 0)] in _CAREFUL
        essentials = self._essentials(state)
        if (seen := self._seen.get(address)) is None:
            self._seen[address] = essentials
            is_whole = is_in_lead and not is_join
            if is_whole:
                self._whole.add(address)
            self._waiting.append((address, state if is_whole else essentials))
        elif seen != essentials or address in self._whole:
            raise NotEnough

    def _essentials(self, state: State) -> State:
        top, link = state[SP].offset, self._isa.link
        kept: State = {SP: state[SP]}
        for key, value in state.items():
            if type(key) is Stack:
                if key.offset >= top and type(value) is AtEntry:
                    kept[key] = value
            elif key in self._isa.frame_pointers and type(value) is Stack:
                kept[key] = value
        is_saved = any(type(key) is Stack for key in kept)
        if link in state and not is_saved:
            kept[link] = state[link]
        return kept

    def _walk_piece(self, piece: Function, state: State) -> None:
        self._pieces.add(self._analysis.body_of(piece))
        super()._walk_piece(piece, state)

    def _doubt(self, reason: Reason) -> None:
        if reason is not Reason.OUTSIDE:
            raise NotEnough
        super()._doubt(reason)
