"""A linked program's frames and calls, read from its machine code.

Unlike -fstack-usage, that covers libraries, assembly and what the outliner adds.
"""

import collections
import functools
import gc
from collections.abc import Collection, Mapping

from compiler_opt.binary.code.block import Exit
from compiler_opt.binary.code.constants import Constants
from compiler_opt.binary.code.instruction import SP, State
from compiler_opt.binary.code.program import OUTLINED, Body, Function, Program
from compiler_opt.binary.code.quick_walk import NotEnough, QuickWalk
from compiler_opt.binary.code.routine import Doubt, Reason, Routine
from compiler_opt.binary.code.switches import COLD_PART
from compiler_opt.binary.code.values import AtEntry, Stack
from compiler_opt.binary.code.walk import Walk
from compiler_opt.binary.elf import ElfFile, is_elf
from compiler_opt.binary.memory_map import is_hosted
from compiler_opt.binary.recorded_frames import recorded_frames
from compiler_opt.binary.stack_hints import StackHints
from compiler_opt.toolchain.process import ToolError

_LONGEST_HELPER = 48  # Instructions.
# Functions that are walked within each other, before Python's own stack runs out.
_MOST_OPEN = 12
_RETURN_ADDRESS = AtEntry("the return address")


class _TooDeep(Exception):
    pass


class CallGraph:
    def __init__(
        self,
        program: bytes,
        hints: StackHints | None = None,
        compiled_frames: Mapping[str, int] | None = None,
        *,
        wants_mentions: bool = False,
    ) -> None:
        """Raises ToolError, with the reason, where the code cannot be read.

        `compiled_frames` are those of -fstack-usage, to check ours against.
        """
        if not is_elf(program):
            raise ToolError("we follow calls only in ELF files")
        self.program = Program(elf := ElfFile(program))
        self.constants, self.isa = Constants(self.program), self.program.isa
        self.is_hosted, self.wants_mentions = is_hosted(elf), wants_mentions
        self.hints, self._compiled_frames = hints or StackHints(), compiled_frames or {}
        self.entries = self.program.functions_at(elf.code_address(elf.entry))
        self.handlers = [
            function
            for address in self.constants.vectors
            for function in self.program.functions_at(address)
        ]
        self.named = collections.defaultdict[str, list[Function]](list)
        for function in {*self.program.functions, *self.entries, *self.handlers}:
            for name in function.names:
                self.named[name].append(function)
        for functions in self.named.values():
            functions.sort(key=lambda function: (function.start, function.section))
        self._routines: dict[Function, Routine] = {}
        # By section and extent, which the ways into one symbol share.
        self._bodies: dict[tuple[int, range], Body] = {}
        # Those that wait for a callee's routine, outermost first.
        self._open: dict[Function, None] = {}
        self._most_open = _MOST_OPEN

    @functools.cached_property
    def routines(self) -> dict[Function, Routine]:
        """A call into the middle of a function starts one too."""
        # The collector would look at millions of live objects again and again.
        gc.disable()
        try:
            self._walk_all()
        finally:
            gc.enable()
        return self._routines

    def _walk_all(self) -> None:
        for function in (*self.entries, *self.handlers, *self.program.functions):
            self._open = {} if function in self._routines else {function: None}
            while self._open:
                innermost, _ = self._open.popitem()
                self._most_open = len(self._open) + _MOST_OPEN
                try:
                    self.routine_of(innermost)
                except _TooDeep:
                    continue
        self._bodies.clear()

    @functools.cached_property
    def frames(self) -> dict[str, int]:
        return {
            name: max(self.routines[function].frame for function in functions)
            for name, functions in self.named.items()
        }

    def routine_of(self, function: Function) -> Routine | None:
        if function in self._routines or function in self._open:
            return self._routines.get(function)
        self._open[function] = None
        if len(self._open) > self._most_open:
            raise _TooDeep
        routine = self._routines[function] = self._walked(function)
        del self._open[function]
        if not routine.is_piece and function.start == function.extent.start:
            self._bodies.pop((function.section, function.extent), None)
        return routine

    def body_of(self, function: Function) -> Body:
        if (key := (function.section, function.extent)) not in self._bodies:
            self._bodies[key] = self.program.body_of(function)
        return self._bodies[key]

    def hinted_callees(self, function: Function) -> Collection[Function] | None:
        lists = [self.hints.calls[n] for n in function.names if n in self.hints.calls]
        names = (name for each in lists for name in each)
        return [f for n in names for f in self.named.get(n, ())] if lists else None

    def _walked(self, function: Function) -> Routine:
        walk, routine = self._quickly(function) or self._fully(function)
        # Save routines, helpers for a switch and stubs depend on their callers.
        is_helper = (
            not (routine.calls or walk.has_called)
            and walk.num_instructions <= _LONGEST_HELPER
        )
        is_odd = any(
            d.reason in (Reason.MOVED, Reason.INDIRECT) for d in routine.doubts
        )
        routine.is_piece = bool(OUTLINED.match(function.name)) or (is_helper and is_odd)
        for name in self.hints.frames.keys() & function.names:
            routine.frame, routine.is_piece = self.hints.frames[name], False
            routine.calls = dict.fromkeys(
                routine.calls, routine.frame + self.isa.call_bytes
            )
            routine.doubts = {d for d in routine.doubts if d.reason is not Reason.MOVED}
            return routine
        self._check_frame(function, routine)
        if self.program.is_stripped:
            routine.doubts = {Doubt(Reason.STRIPPED, "")}
        return routine

    def _quickly(self, function: Function) -> tuple[Walk, Routine] | None:
        if self.wants_mentions:
            return None
        walk = QuickWalk(function, self)
        try:
            routine, exits = walk.run(dict(self._state_at_entry))
        except NotEnough:
            return None
        routine.returns |= bool(exits)
        is_sure = all(d.reason is Reason.OUTSIDE for d in routine.doubts)
        return (
            (walk, routine) if is_sure and not any(map(self._oddity, exits)) else None
        )

    def _fully(self, function: Function) -> tuple[Walk, Routine]:
        saved: State = {name: AtEntry(name) for name in self.isa.saved}
        walk = Walk(function, self)
        routine, exits = walk.run({**self._state_at_entry, **saved})
        for each in exits:
            routine.returns = True
            routine.spoils |= {
                r for r in self.isa.saved if each.state.get(r) != saved[r]
            }
            if reason := self._oddity(each):
                routine.doubts.add(Doubt(reason, function.name))
        return walk, routine

    def _oddity(self, leaving: Exit) -> Reason | None:
        if leaving.target != _RETURN_ADDRESS:
            return Reason.INDIRECT
        return Reason.MOVED if leaving.state[SP].offset != self.isa.call_bytes else None

    def _check_frame(self, function: Function, routine: Routine) -> None:
        """If the compiler's own figure is larger, then we have missed something."""
        recorded = self._recorded_frames.get((function.section, function.start), 0)
        if len(self.named.get(function.name, ())) == 1:
            recorded = max(recorded, self._compiled_frames.get(function.name, 0))
        is_whole = not (routine.is_piece or COLD_PART in function.name)
        missed = recorded - routine.frame - self.isa.call_bytes - self.isa.red_zone
        if is_whole and missed > 0:
            routine.frame += missed
            routine.calls = {callee: n + missed for callee, n in routine.calls.items()}
            routine.doubts.add(Doubt(Reason.RECORDED, function.name))

    @functools.cached_property
    def _recorded_frames(self) -> dict[tuple[int, int], int]:
        """The records go by address, so overlays and dropped code are left out."""
        by_address = collections.defaultdict(list)
        for function in self.program.functions:
            by_address[function.start].append(function)
        return {
            (found[0].section, address): frame
            for address, frame in recorded_frames(
                self.program.elf, sorted(by_address)
            ).items()
            if address and len(found := by_address[address]) == 1
        }

    @functools.cached_property
    def _state_at_entry(self) -> State:
        state: State = {SP: Stack(0), self.isa.link or Stack(0): _RETURN_ADDRESS}
        if pointer := self.program.elf.value_of(b"__global_pointer$"):
            state["gp"] = pointer
        return state
