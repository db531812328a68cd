"""What the instructions of RISC-V mean."""

import re
from collections.abc import Sequence

import capstone

from compiler_opt.binary.code.instruction import (
    OPERAND,
    PC,
    SP,
    TARGET,
    Flow,
    Instruction,
    Source,
)
from compiler_opt.binary.code.instruction_set import InstructionSet, Unfamiliar, number

_TRANSFER = re.compile(r"(f?)([ls])([bhwd])(u?)")
_MEMORY = re.compile(r"(.*)\((\w+)\)")
_BRANCH = re.compile(r"b(?:eq|ne|lt|ge)u?")
_UNSIGNED = {"bltu": "lo", "bgeu": "hs"}
_SIZES = {"b": 1, "h": 2, "w": 4, "d": 8}
_EXTENSIONS = "C A V ZBA ZBB ZBC ZBKB ZBS FD".split()


class RiscV(InstructionSet):
    stack_alignment, link = 16, "ra"
    saved = frozenset(f"s{n}" for n in range(12))
    frame_pointers = frozenset(["s0"])
    scratch = frozenset(
        ["ra", *(f"t{n}" for n in range(7)), *(f"a{n}" for n in range(8))]
    )
    registers = {name: name for name in (*saved, *scratch, SP, "gp", "tp")}

    def __init__(self, word: int, has_push: bool) -> None:
        """Zcmp's push and pop have the encodings of compressed floating point."""
        self.word = word
        mode = capstone.CS_MODE_RISCV32 if word == 4 else capstone.CS_MODE_RISCV64
        for name in _EXTENSIONS + ["ZCMP"] * has_push:
            mode |= getattr(capstone, f"CS_MODE_RISCV_{name}")
        super().__init__(capstone.CS_ARCH_RISCV, mode)
        # So that each instruction has one form, with all of its operands.
        self._quick.syntax = capstone.CS_OPT_SYNTAX_UNCOMPRESSED_REAL

    def describe(
        self, made: Instruction, name: str, operands: Sequence[str], size: int
    ) -> None:
        if name in ("jal", "jalr"):
            target: Source = TARGET if name == "jalr" else number(operands[1])
            if name == "jalr":
                made.add(TARGET, *self._address(operands[1]))
            is_call = operands[0] != "zero"
            made.goes(Flow.CALL if is_call else Flow.JUMP, target, operands[0])
        elif _BRANCH.fullmatch(name):
            made.compares = self._source(operands[0]), self._source(operands[1])
            made.condition = _UNSIGNED.get(name, "?")
            made.goes(Flow.JUMP, number(operands[2]))
        elif name in ("mret", "sret", "unimp", "c.unimp"):
            made.flow = Flow.ENDS_INTERRUPT if "ret" in name else Flow.END
        elif name in ("ecall", "ebreak"):
            made.forget(["a0", "a1"])
            made.flow = Flow.MAY_END
        elif parts := _TRANSFER.fullmatch(name):
            self._transfer(made, parts, operands)
        elif name.startswith("cm."):
            self._push_or_pop(made, name, operands)
        elif operands and operands[0] == "zero":
            made.is_padding = name == "addi"
        else:
            target = self.register(operands[0] if operands else "")
            self._compute(made, name, target, [*map(self._source, operands[1:])])

    def _compute(
        self, made: Instruction, name: str, target: str, rest: Sequence[Source]
    ) -> None:
        math, last = self.math, rest[-1] if rest else 0
        operators = {
            "sub": math.subtract,
            "and": math.bit_and,
            "andi": math.bit_and,
            "or": math.bit_or,
            "ori": math.bit_or,
            "srli": math.shift_right,
            "mul": math.multiply,
        }
        if name in ("lui", "auipc") and isinstance(last, int):
            made.pc = (0, 0) if name == "auipc" else None
            upper = ((last ^ 0x80000) - 0x80000) << 12
            made.add(target, PC if made.pc else 0, upper)
            made.makes_number = True
        elif name in ("add", "addi", "addiw"):
            made.add(target, *(rest if rest[0] or name != "add" else rest[::-1]))
            made.makes_number = not rest[0]
        elif name in operators:
            made.assign(target, operators[name], *rest)
        elif name == "slli" and isinstance(last, int):
            made.scale(target, rest[0], 1 << last)
        elif name in ("sh1add", "sh2add", "sh3add"):
            made.scale(OPERAND, rest[0], 1 << int(name[2]))
            made.add(target, OPERAND, last)
        else:
            raise Unfamiliar

    def _source(self, operand: str) -> Source:
        if operand == "zero":
            return 0
        return self.registers.get(operand) or number(operand)

    def _address(self, operand: str) -> tuple[Source, int]:
        if not (parts := _MEMORY.fullmatch(operand)):
            raise Unfamiliar
        return (0 if parts[2] == "zero" else self.register(parts[2])), number(
            parts[1] or "0"
        )

    def _transfer(
        self, made: Instruction, parts: re.Match[str], operands: Sequence[str]
    ) -> None:
        register = "" if parts[1] else self.registers.get(operands[0], "")
        (base, offset), size = self._address(operands[1]), _SIZES[parts[3]]
        if isinstance(base, int):
            made.move(OPERAND, base)
            base = OPERAND
        if parts[2] == "l":
            made.load([register], base, offset, size, not parts[4])
        else:
            made.store([register], base, offset, size)

    def _push_or_pop(
        self, made: Instruction, name: str, operands: Sequence[str]
    ) -> None:
        if name == "cm.mvsa01" or name == "cm.mva01s":
            for pair in zip(operands, ("a0", "a1"), strict=True):
                made.move(*(pair if name == "cm.mvsa01" else pair[::-1]))
            return
        if not name.startswith(("cm.push", "cm.pop")):
            made.goes(Flow.CALL if name == "cm.jalt" else Flow.JUMP, link="ra")
            return
        last = max(map(int, re.findall(r"s(\d+)", operands[0])), default=-1)
        registers = ["ra", *(f"s{n}" for n in range(last + 1))]
        moved, total = number(operands[1]), self.word * len(registers)
        if name == "cm.push":
            made.store(registers, SP, -total, self.word)
        else:
            made.load(registers, SP, moved - total, self.word)
        made.add(SP, SP, moved)
        if "ret" in name:
            made.forget(["a0"])
            made.goes(Flow.JUMP, "ra")

    def describe_roughly(
        self, made: Instruction, name: str, operands: Sequence[str], size: int
    ) -> None:
        if any(map(_MEMORY.fullmatch, operands)):
            made.may_store("")
        # Capstone does not know what every extension writes.
        made.forget(self.registers.keys() & operands[:1])
