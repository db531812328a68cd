"""A linked program's frames and calls, read from its machine code.

Unlike -fstack-usage, that covers libraries, assembly and what the outliner adds.
"""

import bisect
import collections
import dataclasses
import functools
import heapq
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from compiler_opt.binary.elf import ElfFile, is_elf
from compiler_opt.binary.image import is_hosted, lasting_name
from compiler_opt.binary.instructions import INSTRUCTION_SETS, Does, Instruction
from compiler_opt.toolchain.clang import Clang
from compiler_opt.toolchain.process import ToolError, run

_INDIRECT = "indirect calls"
_UNKNOWN, _OUTSIDE = "alloca or assembly", "calls of shared or unnamed code"
_ENDINGS = (Does.JUMPS, Does.SWITCHES, Does.RETURNS)
_LONGEST_UNSIZED = 4096
_LABEL = re.compile(r"^([0-9a-f]+) <.*>:$", re.MULTILINE)
# Addresses, comments, the width of an encoding, padding and literals.
_PLACEMENT = re.compile(
    r"^.*\t(nop|int3|trap|\.[a-z]+\t).*\n|^ *[0-9a-f]+:|<.*|\s+[#@/]+ .*"
    r"|-?0x[0-9a-f]+(?= <|\(%rip)|(?<=\[pc), #.*|(?<=mov[wt]\t).*|\.w\b",
    re.MULTILINE,
)


@dataclasses.dataclass
class Routine:
    name: str
    frame: int = 0
    # By each callee's address: the bytes of stack that are in use when it starts.
    calls: dict[int, int] = dataclasses.field(default_factory=dict)
    # What may make it need more.
    doubts: set[str] = dataclasses.field(default_factory=set)


class _Symbol(NamedTuple):
    start: int
    name: str
    size: int


class CallGraph:
    def __init__(self, program: Path, clang: Clang) -> None:
        """Raises ToolError, with the reason, where the code cannot be read."""
        data = program.read_bytes()
        if not is_elf(data) or (elf := ElfFile(data)).machine not in INSTRUCTION_SETS:
            raise ToolError("we follow calls only on x86-64, Arm, AArch64 and RISC-V")
        self._elf = elf
        if not (objdump := clang.tool("llvm-objdump")):
            raise ToolError(f"llvm-objdump is missing (install llvm-{clang.major})")
        self.isa, self.is_hosted = INSTRUCTION_SETS[elf.machine], is_hosted(elf)
        self.entry = elf.code_address(elf.entry)
        self._symbols = sorted(
            _Symbol(
                elf.code_address(s.value),
                lasting_name(os.fsdecode(elf.symbol_name(s))),
                s.size,
            )
            for s in elf.symbols
            if s.is_function and s.section
        )
        self.places = collections.defaultdict[str, list[int]](list)
        for symbol in self._symbols:
            self.places[symbol.name].append(symbol.start)
        self._listing = run([objdump, "-d", "--no-show-raw-insn", str(program)], 3600)

    @functools.cached_property
    def routines(self) -> dict[int, Routine]:
        """By address. A call into the middle of a function starts one too."""
        code = list(self._with_known_callees(self.isa.parse(self._listing)))
        called = {i.operand for i in code if i.does is Does.CALLS and i.operand}
        owners = self._owners(called)
        starts, addresses = list(owners), [each.address for each in code]
        routines = {}
        for start, following in zip(starts, [*starts[1:], 1 << 64], strict=False):
            name, end = owners[start]
            first, last = (
                bisect.bisect_left(addresses, a) for a in (start, min(end, following))
            )
            body = code[first:last]
            if following < end and not (body and body[-1].does in _ENDINGS):
                body.append(Instruction(following, Does.JUMPS, following))
            routines[start] = _walked(
                name, body, range(start, min(end, following)), self.isa.call_bytes
            )
        for routine in routines.values():
            calls, routine.calls = routine.calls, {}
            for target, depth in calls.items():
                start = starts[bisect.bisect(starts, target) - 1]
                if start <= target < owners[start][1]:
                    routine.calls[start] = max(depth, routine.calls.get(start, 0))
                else:
                    routine.doubts.add(_OUTSIDE)
        return routines

    def _with_known_callees(self, code: Iterable[Instruction]) -> Iterator[Instruction]:
        """Resolves a call through a register that the same function has loaded."""
        starts = sorted({symbol.start for symbol in self._symbols})
        loads: dict[str, Instruction] = {}
        for each in code:
            if each.does is Does.COPIES:
                unknown = each._replace(operand=None)
                loads[each.register] = loads.get(f"r{each.operand}", unknown)
                continue
            if each.does is Does.LOADS:
                loads[each.register] = each
                continue
            if (load := loads.get(each.register)) and load.operand:
                owners = {bisect.bisect(starts, i.address) for i in (load, each)}
                target = self._elf.code_address(self._elf.word_at(load.operand))
                if (
                    len(owners) == 1
                    and starts[bisect.bisect(starts, target) - 1] == target
                ):
                    each = each._replace(operand=target)
            if each.does is Does.CALLS:
                loads.pop("r0", None)  # It now holds a result.
            yield each

    def _owners(self, called: Iterable[int]) -> dict[int, tuple[str, int]]:
        """Each routine's name, and where its symbol ends."""
        owners: dict[int, tuple[str, int]] = {}
        for start, name, size in self._symbols:
            first, end = owners.get(start, (name, start))
            owners[start] = first, max(end, start + size)
        starts = list(owners)
        for start, following in zip(starts, [*starts[1:], 1 << 64], strict=False):
            if owners[start][1] == start:  # Assembly often gives no size.
                owners[start] = (
                    owners[start][0],
                    min(following, start + _LONGEST_UNSIZED),
                )
        for target in sorted(called) if starts else ():
            start = starts[bisect.bisect(starts, target) - 1]
            if start < target < owners[start][1]:
                owners.setdefault(target, owners[start])
        return dict(sorted(owners.items()))

    @functools.cached_property
    def frames(self) -> dict[str, int]:
        return {
            name: max(self.routines[start].frame for start in starts)
            for name, starts in self.places.items()
        }

    def instructions_of(self, names: Iterable[str]) -> dict[str, list[str]]:
        """Each one's code, less all that changes when it or its callees move."""
        texts = dict(_by_label(self._listing))
        return {
            name: [
                word
                for start in self.places.get(name, ())
                for word in _PLACEMENT.sub("", texts.get(start, "")).split()
            ]
            for name in names
        }


def _by_label(listing: str) -> Iterator[tuple[int, str]]:
    parts = _LABEL.split(listing)
    for address, text in zip(parts[1::2], parts[2::2], strict=True):
        yield int(address, 16), text.partition("\n\n")[0] + "\n"


def _walked(
    name: str, body: Sequence[Instruction], own: range, call_bytes: int
) -> Routine:
    """Follows the stack pointer in the order of addresses."""
    routine, depth, is_reached = Routine(name), 0, True
    # The depths that branches bring to later addresses, nearest first.
    ahead: list[tuple[int, int]] = []
    # For code that only a table or an exception leads to: the depth after the prologue.
    settled, has_called = 0, False
    for address, does, operand, _ in body:
        arriving = []
        while ahead and ahead[0][0] <= address:
            arriving.append(heapq.heappop(ahead)[1])
        if not is_reached:
            depth, is_reached = max(arriving, default=settled), True
        if does in (Does.GROWS, Does.SHRINKS):
            change = (operand or 0) * (1 if does is Does.GROWS else -1)
            depth = max(depth + change, 0)
            routine.frame = max(routine.frame, depth)
        elif does is Does.UNKNOWN:
            routine.doubts.add(_UNKNOWN)
        elif does is not Does.RETURNS:
            is_call = does is Does.CALLS
            if not (is_call and has_called):  # Later calls may have pushed arguments.
                settled, has_called = max(settled, depth), has_called or is_call
            if operand is None:
                # A jump from within a frame is a switch, since a tail call frees it.
                if is_call or (does is not Does.SWITCHES and not depth):
                    routine.doubts.add(_INDIRECT)
            elif is_call or operand not in own:
                used = depth + call_bytes * is_call
                routine.calls[operand] = max(used, routine.calls.get(operand, 0))
            elif operand > address:
                heapq.heappush(ahead, (operand, depth))
        is_reached = does not in _ENDINGS
    return routine
