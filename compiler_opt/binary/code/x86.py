"""What the instructions of x86-64 mean."""

import re
from collections.abc import Sequence

import capstone

from compiler_opt.binary.code.instruction import (
    ADDRESS,
    OPERAND,
    PC,
    SP,
    TARGET,
    Flow,
    Instruction,
    Source,
)
from compiler_opt.binary.code.instruction_set import InstructionSet, Unfamiliar, number

_MEMORY = re.compile(r"(?:(\w+) ptr )?(\w+:)?\[(.*)\]")
_SIZES = {"byte": 1, "word": 2, "dword": 4, "qword": 8, "xmmword": 16}
_UNSIGNED = {"ja": "hi", "jbe": "ls", "jae": "hs", "jb": "lo"}
_PREFIXES = re.compile(r"^(?:(?:notrack|bnd|repz?) )+(?=call|j|ret)")
# Each register's names, for 8, 4, 2 and 1 of its bytes.
_NAMES = [
    *((f"r{x}x", f"e{x}x", f"{x}x", f"{x}l", f"{x}h") for x in "abcd"),
    *((f"r{x}", f"e{x}", x, f"{x}l") for x in ("si", "di", "bp", "sp")),
    *((f"r{n}", f"r{n}d", f"r{n}w", f"r{n}b") for n in range(8, 16)),
]
_WIDTHS = {name: max(8 >> n, 1) for each in _NAMES for n, name in enumerate(each)}


class X86(InstructionSet):
    word, stack_alignment, red_zone, link = 8, 8, 128, ""
    saved = frozenset("rbx rbp r12 r13 r14 r15".split())
    frame_pointers = frozenset(["rbp"])
    scratch = frozenset("rax rcx rdx rsi rdi r8 r9 r10 r11".split())
    registers = {n: each[0].replace("rsp", SP) for each in _NAMES for n in each}

    def __init__(self) -> None:
        super().__init__(capstone.CS_ARCH_X86, capstone.CS_MODE_64)

    def describe(
        self, made: Instruction, name: str, operands: Sequence[str], size: int
    ) -> None:
        name = _PREFIXES.sub("", name)
        if name == "call" or name.startswith(("j", "loop")):
            target = self._source(made, operands[0], size, TARGET)
            made.goes(Flow.CALL if name == "call" else Flow.JUMP, target)
            if name not in ("call", "jmp"):
                made.condition = _UNSIGNED.get(name, "?")
        elif name == "ret":
            made.load([TARGET], SP, 0, 8)
            made.add(SP, SP, 8 + sum(map(number, operands)))
            made.goes(Flow.JUMP)
        elif name in ("push", "pushfq"):
            source = self._source(made, operands[0], size) if operands else ""
            made.store([source], SP, -8, 8)
            made.add(SP, SP, -8)
        elif name in ("pop", "popfq", "leave"):
            if name == "leave":
                made.move(SP, "rbp")
            target = self.register(operands[0]) if operands else ""
            made.load(["rbp" if name == "leave" else target], SP, 0, 8)
            made.add(SP, SP, 8)
        elif name in ("ud2", "int3", "iretq", "sysretq"):
            made.flow = Flow.ENDS_INTERRUPT if "ret" in name else Flow.END
        elif name in ("syscall", "int", "hlt"):
            made.forget(["rax", "rcx", "r11"])
            made.flow = Flow.MAY_END
        elif name in ("nop", "endbr64"):
            made.is_padding = name == "nop"
        elif name == "enter":
            made.forget([SP, "rbp"])
        elif name == "cmp":
            made.sets_flags = True
            a, b = (self._source(made, each, size) for each in operands)
            made.compares = a, b
        elif name == "mov" and "[" in operands[0]:
            base, offset, width = self._address(made, operands[0], size)
            source = self._source(made, operands[1], size)
            made.move(OPERAND, source)
            made.store([OPERAND], base, offset, width)
        elif len(operands) > 1 and _WIDTHS.get(operands[0], 0) >= 4:
            target = self.registers[operands[0]]
            self._compute(made, name, target, operands[1:], size)
            if _WIDTHS[operands[0]] == 4:
                made.assign(target, self.math.bit_and, target, 0xFFFFFFFF)
        else:
            raise Unfamiliar

    def _compute(
        self, made: Instruction, name: str, target: str, rest: Sequence[str], size: int
    ) -> None:
        math, is_memory = self.math, "[" in rest[0]
        operators = {"sub": math.subtract, "and": math.bit_and, "or": math.bit_or}
        made.sets_flags = not name.startswith(("mov", "lea", "cmov"))
        if name == "lea":
            made.add(target, *self._address(made, rest[0], size)[:2])
        elif name in ("mov", "movabs", "movzx", "movsxd") and is_memory:
            made.load([target], *self._address(made, rest[0], size), name == "movsxd")
        elif name in ("mov", "movabs"):
            made.move(target, self._source(made, rest[0], size))
        elif name == "movzx" and not rest[0].endswith("h"):
            mask = (1 << 8 * _WIDTHS[rest[0]]) - 1
            made.assign(target, math.bit_and, self.register(rest[0]), mask)
        elif name == "movsxd":
            made.assign(target, math.sign_extend, self.register(rest[0]), 4)
        elif name == "add":
            made.add(target, target, self._source(made, rest[0], size))
        elif name in operators:
            made.assign(
                target, operators[name], target, self._source(made, rest[0], size)
            )
        elif name == "xor" and self.registers.get(rest[0]) == target:
            made.move(target, 0)
        elif name == "shl":
            made.scale(target, target, 1 << number(rest[0]))
        elif name == "imul" and len(rest) == 2:
            made.scale(target, self._source(made, rest[0], size), number(rest[1]))
        elif name.startswith("cmov"):
            made.assign(target, math.either, target, self._source(made, rest[0], size))
        else:
            raise Unfamiliar

    def _source(
        self, made: Instruction, operand: str, size: int, holder: str = OPERAND
    ) -> Source:
        if "[" not in operand:
            return self.registers.get(operand) or number(operand)
        made.load([holder], *self._address(made, operand, size))
        return holder

    def _address(
        self, made: Instruction, operand: str, size: int
    ) -> tuple[str, int, int]:
        """A register, an offset from it, and the bytes that are used there."""
        if not (parts := _MEMORY.fullmatch(operand)):
            raise Unfamiliar
        width, offset, registers = _SIZES.get(parts[1], 64), 0, []
        if parts[2]:  # A thread's own storage.
            return "", 0, width
        for term in parts[3].replace("- ", "+ -").split(" + "):
            name, _, factor = term.partition("*")
            if factor:
                made.scale(ADDRESS, self.register(name), int(factor))
                registers.append(ADDRESS)
            elif name == "rip":
                made.pc = size, 0
                registers.append(PC)
            elif name in self.registers:
                registers.append(self.registers[name])
            else:
                offset = number(name)
        if len(registers) == 1:
            return registers[0], offset, width
        made.add(ADDRESS, *(registers or (0, 0)))
        return ADDRESS, offset, width

    def describe_roughly(
        self, made: Instruction, name: str, operands: Sequence[str], size: int
    ) -> None:
        made.sets_flags = True
        for operand in (each for each in operands if "[" in each):
            made.may_store("")
            made.may_store(*self._address(made, operand, size)[:2])
