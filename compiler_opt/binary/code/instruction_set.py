"""Decodes bytes with Capstone. A subclass says what the instructions mean."""

import abc
import contextlib
import re
from collections.abc import Iterator, Sequence

import capstone

from compiler_opt.binary.code.instruction import PC, SP, Flow, Instruction, Role
from compiler_opt.binary.code.values import Arithmetic

_OPERAND = re.compile(r"(?:\[[^\]]*\]|\{[^}]*\}|[^,\s\[{])(?:\[[^\]]*\]|[^,\[])*")
_NUMBER = re.compile(r"\b(?:0x[0-9a-f]+|\d+)\b")
_LEAVES = {capstone.CS_GRP_JUMP, capstone.CS_GRP_RET, capstone.CS_GRP_IRET}
_MOST_CACHED = 300_000


class Unfamiliar(Exception):
    """The instruction has a form whose result we do not work out."""


class InstructionSet(abc.ABC):
    # In bytes.
    word: int
    stack_alignment: int
    # What a leaf may use below the stack pointer.
    red_zone = 0
    # The register that has the return address, or "" for the stack.
    link: str
    # Those that a function must give back as it got them, and those that it need not.
    saved: frozenset[str]
    scratch: frozenset[str]
    # The register that is followed, by each of its names.
    registers: dict[str, str]
    frame_pointers: frozenset[str]
    # Thumb sets the lowest bit of a return address.
    return_bit = 0

    def __init__(self, architecture: int, mode: int) -> None:
        self.math = Arithmetic(8 * self.word, self.stack_alignment)
        self._quick, self._detailed = (capstone.Cs(architecture, mode) for _ in "ab")
        self._quick.skipdata = self._detailed.detail = True
        self._meanings: dict[tuple[str, str], Instruction] = {}
        self._branches: dict[tuple[str, str], Instruction] = {}
        self._writes: dict[tuple[str, str], tuple[list[str], Flow]] = {}

    def decode(self, code: bytes, start: int) -> Iterator[tuple[int, int, Instruction]]:
        """Each instruction's address, the next one's, and its meaning."""
        if len(meanings := self._meanings) > _MOST_CACHED:
            meanings.clear()
        for address, size, name, operands in self._quick.disasm_lite(code, start):
            if not (found := meanings.get((name, operands))):
                raw = code[address - start : address - start + size]
                found = meanings[name, operands] = self._meaning(name, operands, raw)
            yield address, address + size, found

    def marker(self, flow: Flow) -> Instruction:
        made = Instruction(self.math, self.word)
        made.flow = flow
        return made

    @property
    def call_bytes(self) -> int:
        """What a call itself puts on the stack."""
        return 0 if self.link else self.word

    def _meaning(self, name: str, text: str, raw: bytes) -> Instruction:
        # Nearly every branch is new, but only in its last operand.
        head, _, last = text.rpartition(" ")
        if (like := self._branches.get((name, head))) and last[:1].isdecimal():
            made = Instruction(self.math, self.word)
            vars(made).update(vars(like), target=int(last, 0))
            return made
        made = self._described(name, text, raw)
        made.role = self._role(made)
        if isinstance(made.target, int):
            self._branches[name, head] = made
        return made

    def _role(self, made: Instruction) -> Role:
        if isinstance(made.target, int):
            if made.flow is Flow.CALL and not made.condition:
                return Role.CALL if made.link == self.link else Role.STACK
            is_plain = made.flow is Flow.JUMP and SP not in (made.compares or ())
            return Role.BRANCH if made.condition and is_plain else Role.STACK
        inputs = {each for each in made.reads if isinstance(each, str)}
        if made.flow in (Flow.JUMP, Flow.CALL):
            is_return = made.restores or self.link in (made.target, *inputs)
            return Role.STACK if is_return else Role.NEEDS_VALUES
        if made.moves_stack:
            is_plain = inputs <= {SP} or (inputs <= self.frame_pointers)
            return Role.STACK if is_plain else Role.NEEDS_VALUES
        makes_frame = SP in inputs and not self.frame_pointers.isdisjoint(made.writes)
        if made.flow is not Flow.NEXT or made.saves or makes_frame:
            return Role.STACK
        is_link = self.link in inputs or (made.restores and self.link in made.writes)
        return Role.STACK if is_link else Role.OTHER

    def _described(self, name: str, text: str, raw: bytes) -> Instruction:
        if name == ".byte":
            return self.marker(Flow.UNDECODED)
        operands, made = _OPERAND.findall(text), self.marker(Flow.NEXT)
        try:
            self.describe(made, name, operands, len(raw))
        except Unfamiliar:
            made = self.marker(Flow.NEXT)
            if (shape := (name, _NUMBER.sub("0", text))) not in self._writes:
                self._writes[shape] = self._asked_of_capstone(raw)
            written, flow = self._writes[shape]
            with contextlib.suppress(Unfamiliar):
                self.describe_roughly(made, name, operands, len(raw))
            made.forget(written)
            made.goes(flow, link=self.link)
        if PC in made.writes and made.flow is Flow.NEXT:
            made.goes(Flow.JUMP, PC)
        return made

    def _asked_of_capstone(self, raw: bytes) -> tuple[list[str], Flow]:
        """The registers that an instruction writes, and where control goes."""
        found = next(self._detailed.disasm(raw, 0), None)
        if found is None:
            return [], Flow.UNDECODED
        names = (self._detailed.reg_name(each) for each in found.regs_access()[1])
        written = [self.registers[name] for name in names if name in self.registers]
        if capstone.CS_GRP_CALL in found.groups:
            return written, Flow.CALL
        return written, Flow.JUMP if _LEAVES & set(found.groups) else Flow.NEXT

    @abc.abstractmethod
    def describe(
        self, made: Instruction, name: str, operands: Sequence[str], size: int
    ) -> None:
        """Fills in `made`, or raises Unfamiliar."""

    @abc.abstractmethod
    def describe_roughly(
        self, made: Instruction, name: str, operands: Sequence[str], size: int
    ) -> None:
        """Adds what Capstone's list of written registers leaves out."""

    def register(self, operand: str) -> str:
        if operand not in self.registers:
            raise Unfamiliar
        return self.registers[operand]


def number(operand: str) -> int:
    try:
        return int(operand.lstrip("#"), 0)
    except ValueError:
        raise Unfamiliar from None
