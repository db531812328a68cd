"""Follows every path through a function, with what is known of each register.

A block is run again until what is known at its start stops changing. Whatever moves the
stack pointer, or jumps, in a way that is not understood leaves a `Doubt`.
"""

import collections
import heapq
from collections.abc import Collection, Iterable
from typing import Protocol

from compiler_opt.binary.code.block import Block, Exit
from compiler_opt.binary.code.constants import Constants
from compiler_opt.binary.code.instruction import (
    ADDRESS,
    LOCALS,
    OPERAND,
    PC,
    SP,
    TARGET,
    Flow,
    Instruction,
    Source,
    State,
)
from compiler_opt.binary.code.loads import Loads
from compiler_opt.binary.code.program import Body, Function, Program
from compiler_opt.binary.code.routine import Doubt, Reason, Routine
from compiler_opt.binary.code.states import OPPOSITE, UNSIGNED, bound, depth_of
from compiler_opt.binary.code.switches import COLD_PART, cases_of
from compiler_opt.binary.code.values import (
    AtEntry,
    Entry,
    Indexed,
    ReturnAddress,
    Stack,
    Value,
)

_TEMPORARIES = (ADDRESS, OPERAND, TARGET, PC)
SAVE_ROUTINES = ("__riscv_save_", "__riscv_restore_")
_MOST_NESTED_PIECES, _PIECES_FOR_AN_INSTRUCTION = 8, 50
# In bytes: the longest loop of stack probes, and its step.
_PROBE_LOOP, _PAGE = 32, 4096


class Analysis(Protocol):
    program: Program
    constants: Constants
    wants_mentions: bool

    def routine_of(self, function: Function) -> Routine | None:
        """None while it is being worked out, which means a cycle."""

    def body_of(self, function: Function) -> Body: ...

    def hinted_callees(self, function: Function) -> Collection[Function] | None: ...


class Walk:
    def __init__(
        self, function: Function, analysis: Analysis, outer: "Walk | None" = None
    ) -> None:
        """A piece is walked within its caller's walk, which is `outer`."""
        self._function, self._analysis = function, analysis
        self._program, self._isa = analysis.program, analysis.program.isa
        self._outers: list[Walk] = [outer, *outer._outers] if outer else []
        self._body = analysis.body_of(function)
        self._blocks: dict[int, Block] = collections.defaultdict(Block)
        self._probe_loops: set[int] = set()
        self._loads = Loads(function, analysis.constants, self._isa.word)
        self._pieces_left = _PIECES_FOR_AN_INSTRUCTION * len(self._body.rows)
        self._has_switch = False
        self.num_instructions, self.has_called = 0, False

    def run(self, state: State) -> tuple[Routine, list[Exit]]:
        start = self._function.start
        self._blocks[start].arrivals[-1] = [(state, True)]
        waiting = [start]
        while waiting:
            start = heapq.heappop(waiting)
            if waiting and waiting[0] == start:
                continue
            self._block = block = self._blocks[start]
            known = block.next_state(start, self._analysis.constants)
            if isinstance(known, Reason):
                block.found.doubts.add(Doubt(known, self._function.name))
            if not isinstance(known, dict):
                continue
            self._found = block.found = Routine(-known[SP].offset)
            self._leaving: dict[int, list[tuple[State, bool]]] = {}
            block.state, block.exits = known, []
            self._run_block(start, dict(known))
            for target, states in self._leaving.items():
                self._blocks[target].arrivals[start] = states
                heapq.heappush(waiting, target)
        return self._summed(), [e for b in self._blocks.values() for e in b.exits]

    def _run_block(self, start: int, state: State) -> None:
        rows, stops = self._body.rows, self._body.jump_targets
        if (first := self._body.index.get(start)) is None:
            return self._doubt(Reason.UNDECODED)
        is_plain, goes_on = not self._analysis.wants_mentions, Flow.NEXT
        for row in range(first, len(rows)):
            address, self._block.end, instruction = rows[row]
            if address in stops and row != first:
                self._block.end = address
                return self._go_to(address, state)
            if instruction.condition:
                return self._run_conditional(row, state)
            if instruction.moves_stack or instruction.pc or not is_plain:
                self._execute(row, state)
            else:
                for effect in instruction.effects:
                    effect(state, self._loads)
            if instruction.flow is not goes_on:
                return self._leave(row, state)
        self._jump(self._block.end, state)  # Assembly may run on into the next symbol.

    def _execute(self, row: int, state: State) -> None:
        address, _, instruction = self._body.rows[row]
        before = state[SP]
        if instruction.pc:
            state[PC] = address + instruction.pc[0] & ~instruction.pc[1]
        for effect in instruction.effects:
            effect(state, self._loads)
        if self._analysis.wants_mentions and not instruction.makes_number:
            for register in instruction.writes:
                self._loads.mention(state.get(register))
        if not instruction.moves_stack:
            return
        if type(after := state.get(SP)) is not Stack:
            state[SP] = before
            # Start-up code points it at a new stack, which has nothing on it.
            if not isinstance(after, int):
                self._doubt(Reason.MOVED)
        elif row and (last := self._body.rows[row - 1][2]).makes_number:
            # The lower half of that stack's address may follow.
            state[SP] = before if last.moves_stack else after
        self._found.frame = max(self._found.frame, depth_of(state))

    def _run_conditional(self, first: int, state: State) -> None:
        """Instructions that depend on the same flags are run together, both ways."""
        rows, last = self._body.rows, first
        condition = rows[first][2].condition
        related = (condition, OPPOSITE.get(condition))
        while (
            rows[last][2].flow is Flow.NEXT
            and not rows[last][2].sets_flags
            and last + 1 < len(rows)
            and rows[last + 1][2].condition in related
        ):
            last += 1
        self._block.end = rows[last][1]
        is_telling = condition in UNSIGNED or self._body.compares_stack
        compared = self._compared_before(first) if is_telling else None
        if compared and SP in compared:
            self._skip_probes(rows[first][0], compared, state)
        for holding, own in zip(related, (dict(state), state), strict=True):
            if compared and holding:
                bound(own, *compared, holding)
            for row in range(first, last + 1):
                if rows[row][2].condition == holding:
                    self._execute(row, own)
            if rows[last][2].condition == holding:
                self._leave(last, own)
            else:
                self._jump(rows[last][1], own)

    def _compared_before(self, row: int) -> tuple[Source, Source] | None:
        """What a branch's flags are from, if those registers have not changed since."""
        written: set[Source] = set()
        for address, _, earlier in reversed(self._body.rows[max(row - 3, 0) : row + 1]):
            if earlier.compares:
                return (
                    earlier.compares if written.isdisjoint(earlier.compares) else None
                )
            if earlier.sets_flags or address in self._body.jump_targets:
                return None
            written.update(earlier.writes)
        return None

    def _skip_probes(
        self, address: int, compared: Iterable[Source], state: State
    ) -> None:
        """A loop that touches each page of a large frame ends at a known address."""
        for source in compared:
            end = (
                state.get(source) if isinstance(source, str) and source != SP else None
            )
            if type(end) is Stack and end.offset <= state[SP].offset:
                # Before an aligned frame, its last step goes past that address.
                beyond = (end.offset - state[SP].offset) % _PAGE
                state[SP] = end
                self._found.frame = max(self._found.frame, depth_of(state) + beyond)
                self._probe_loops.add(address)

    def _leave(self, row: int, state: State) -> None:
        _, following, instruction = self._body.rows[row]
        flow, source = instruction.flow, instruction.target
        target = source if isinstance(source, int) else state.get(source)
        if flow is Flow.JUMP:
            self._jump(target, state)
        elif flow is Flow.CALL:
            self._call(target, instruction, following, state)
        elif flow is Flow.MAY_END:
            self._resume(following, state, is_sure=True)
        elif flow is Flow.NEXT:
            self._jump(following, state)
        elif flow is Flow.ENDS_INTERRUPT:
            self._found.is_handler = True
        elif flow is not Flow.END:
            self._found.returns = True
            self._doubt(Reason.UNDECODED)

    def _go_to(self, address: int, state: State, is_sure: bool = True) -> None:
        for probe in self._probe_loops:
            if address <= probe < self._block.end <= address + _PROBE_LOOP:
                return
        for name in _TEMPORARIES:
            if name in state:
                del state[name]
        self._leaving.setdefault(address, []).append((state, is_sure))

    def _resume(self, address: int, state: State, is_sure: bool) -> None:
        """After a call. If nothing but data follows, its compiler knew that it ends."""
        rows, row = self._body.rows, self._body.index.get(address)
        while row is not None and row < len(rows) and rows[row][2].is_padding:
            row += 1
        if row is not None and row < len(rows) and rows[row][2].flow is not Flow.DATA:
            self._go_to(rows[row][0], state, is_sure)

    def _call(
        self, target: Value, instruction: Instruction, following: int, state: State
    ) -> None:
        self.has_called = True
        back = ReturnAddress(following | self._isa.return_bit)
        if instruction.link:
            state[instruction.link] = back
        else:
            state[SP] = Stack(state[SP].offset - self._isa.word)
            state[state[SP]] = back
        if isinstance(target, int):
            address = self._program.elf.code_address(target)
            is_own = address in self._function.extent[1:]
            if is_own and address not in self._program.starts:
                # Thumb-1 jumps far by a call, and assembly calls its own labels.
                return self._go_to(address, state)
        self._enter_any(target, state)

    def _jump(self, target: Value, state: State, is_sure: bool = True) -> None:
        if isinstance(target, int):
            address = self._program.elf.code_address(target)
            extent = self._function.extent
            if type(target) is ReturnAddress and extent.start < address <= extent.stop:
                return self._resume(address, state, is_sure)
            if address in extent:
                return self._go_to(address, state, is_sure)
            if type(target) is ReturnAddress or any(
                address in outer._function.extent[1:] for outer in self._outers
            ):
                return self._block.exits.append(Exit(target, state))
        elif type(target) is AtEntry:
            return self._block.exits.append(Exit(target, state))
        elif type(target) is frozenset and target:
            for each in target:
                self._jump(each, dict(state))
            return None
        elif isinstance(target, Entry | Indexed):
            if cases := self._cases(target):
                self._has_switch = True
                for case in cases:
                    self._jump(case, dict(state))
                return None
            if any(outer._cases(target) for outer in self._outers):
                return self._block.exits.append(Exit(target, state))
        return self._enter_any(target, state)

    def _cases(self, target: Entry | Indexed) -> set[int]:
        constants = self._analysis.constants
        return cases_of(target, self._function, self._body, self._program, constants)

    def _enter_any(self, target: Value, state: State) -> None:
        """A call, or a jump to another function, which then returns in our place."""
        callees, reason = self._callees(target), Reason.OUTSIDE
        if callees is None:
            reason = Reason.INDIRECT
            owners = (walk._function for walk in (self, *self._outers))
            hints = map(self._analysis.hinted_callees, owners)
            callees = next((each for each in hints if each is not None), None)
            self._has_switch |= callees is None
        if callees is None or (isinstance(target, int) and target and not callees):
            self._doubt(reason)
        if isinstance(target, int):
            self._found.named.update(callees or ())
        if not callees:
            is_sure = callees is not None and not target
            self._come_back(state, self._isa.scratch, is_sure)
        for callee in callees or ():
            self._enter(callee, dict(state) if len(callees or ()) > 1 else state)

    def _callees(self, target: Value) -> Collection[Function] | None:
        constants, section = self._analysis.constants, self._function.section
        if isinstance(target, int):
            if not target and not constants.is_function(0):
                return []  # A weak function that nothing defines.
            address = self._program.elf.code_address(target)
            return self._program.functions_at(address, section)
        pointers = constants.pointers(target) if type(target) is Entry else target
        if not isinstance(pointers, frozenset):
            return None
        if not all(constants.is_function(each) for each in pointers if each):
            return None
        return [
            function
            for pointer in sorted(pointers - {0})
            for function in self._callees(pointer) or ()
        ]

    def _enter(self, callee: Function, state: State) -> None:
        link = state.get(self._isa.link or state[SP])
        is_inside = callee.start != callee.extent.start or COLD_PART in callee.name
        if is_inside and type(link) is not ReturnAddress:
            return self._walk_piece(callee, state)
        routine = self._analysis.routine_of(callee)
        if routine and routine.is_piece:
            return self._walk_piece(callee, state)
        self._found.add_call(callee, depth_of(state))
        if not routine:
            self._come_back(state, self._isa.scratch, is_sure=True)
        elif routine.returns:
            self._come_back(state, routine.spoils, is_sure=True)
        return None

    def _walk_piece(self, piece: Function, state: State) -> None:
        outermost = self._outers[-1] if self._outers else self
        outermost._pieces_left -= 1
        if len(self._outers) == _MOST_NESTED_PIECES or outermost._pieces_left < 0:
            self._found.returns = True
            return self._doubt(Reason.UNDECODED)
        found, exits = Walk(piece, self._analysis, self).run(state)
        if piece.name.startswith(SAVE_ROUTINES) and exits:
            # libgcc's take more than they write, and give it back before they return.
            found.frame = max(depth_of(each.state) for each in exits)
        self._found.absorb(found)
        for target, after in exits:
            self._jump(target, dict(after))
        return None

    def _come_back(self, state: State, spoiled: frozenset[str], is_sure: bool) -> None:
        """From a function that keeps to the calling convention."""
        if self._isa.link:
            back = state.get(self._isa.link)
        else:
            back = state.get(state[SP])
            state[SP] = Stack(state[SP].offset + self._isa.word)
        self._found.spoils |= spoiled
        for name in (*(state.keys() & spoiled), self._isa.link, LOCALS):
            state.pop(name, None)
        if isinstance(back, int | AtEntry):
            self._jump(back, state, is_sure)
        else:
            self._found.returns = True
            self._doubt(Reason.INDIRECT)

    def _doubt(self, reason: Reason) -> None:
        self._found.doubts.add(Doubt(reason, self._function.name))

    def _summed(self) -> Routine:
        total, index = Routine(), self._body.index
        is_reached = bytearray(len(self._body.rows))
        for start, block in self._blocks.items():
            total.absorb(block.found)
            if start in index:
                stop = index.get(block.end, len(is_reached))
                is_reached[index[start] : stop] = b"\1" * (stop - index[start])
        return self._completed(total, is_reached)

    def _completed(self, total: Routine, is_reached: bytearray) -> Routine:
        self.num_instructions = is_reached.count(1)
        if self._analysis.wants_mentions:
            total.mentions |= self._loads.mentions
        total.spoils = (total.spoils | self._body.written) & self._isa.scratch
        if not self._outers and (self._has_switch or self._program.has_exceptions):
            self._found = total
            for (_, _, each), reached in zip(self._body.rows, is_reached, strict=True):
                if not reached and each.flow in (Flow.CALL, Flow.JUMP):
                    self._count_unreached(each)
        return total

    def _count_unreached(self, instruction: Instruction) -> None:
        """Only an exception leads here, or a table that was read too short."""
        target = instruction.target
        if not isinstance(target, int):
            if instruction.flow is Flow.CALL:
                self._doubt(Reason.INDIRECT)
        elif target not in self._function.extent:
            for callee in self._program.functions_at(target, self._function.section):
                self._found.named.add(callee)
                routine = self._analysis.routine_of(callee)
                is_piece = routine and routine.is_piece
                for each in routine.calls if routine and is_piece else [callee]:
                    self._found.add_call(each, self._found.frame + self._isa.call_bytes)
