"""What the instructions of AArch64 mean."""

import re
from collections.abc import Sequence

import capstone

from compiler_opt.binary.code.instruction import (
    ADDRESS,
    OPERAND,
    SP,
    Flow,
    Instruction,
    Source,
)
from compiler_opt.binary.code.instruction_set import InstructionSet, Unfamiliar, number

_TRANSFER = re.compile(r"(ld|st)(?:u?r|n?p)(s?)([bhw]?)")
_SHIFT = re.compile(r"(?:lsl|uxt[bhwx]|sxt[bhwx])(?: #(\d+))?")
_SIZES = {"b": 1, "h": 2, "w": 4, "s": 4, "x": 8, "d": 8, "q": 16}
# These sign or check a return address, which still leads to the same place.
_WITHOUT_EFFECT = ("nop", "paci", "auti", "xpac", "bti")
_LOW_HALF = 0xFFFFFFFF


class AArch64(InstructionSet):
    word, stack_alignment, link = 8, 16, "x30"
    saved = frozenset(f"x{n}" for n in range(19, 30))
    frame_pointers = frozenset(["x29"])
    scratch = frozenset(f"x{n}" for n in (*range(19), 30))
    registers = {
        **{f"{width}{n}": f"x{n}" for width in "wx" for n in range(31)},
        **{SP: SP, "wsp": SP, "fp": "x29", "lr": "x30"},
    }

    def __init__(self) -> None:
        super().__init__(capstone.CS_ARCH_AARCH64, capstone.CS_MODE_ARM)

    def describe(
        self, made: Instruction, name: str, operands: Sequence[str], size: int
    ) -> None:
        if name in ("b", "bl", "br", "blr"):
            target = self.registers.get(operands[0]) or number(operands[0])
            made.goes(Flow.CALL if "l" in name else Flow.JUMP, target, self.link)
        elif name.startswith(("b.", "cbz", "cbnz", "tbz", "tbnz")):
            made.condition = name[2:] if "." in name else "?"
            made.goes(Flow.JUMP, number(operands[-1]))
        elif name.startswith("ret"):
            made.goes(Flow.JUMP, self.register(operands[0]) if operands else self.link)
        elif name in ("brk", "udf", "eret"):
            made.flow = Flow.ENDS_INTERRUPT if name == "eret" else Flow.END
        elif name in ("svc", "hvc", "smc", "hlt"):
            made.forget(["x0", "x1", "x2", "x3"])
            made.flow = Flow.MAY_END
        elif name.startswith(_WITHOUT_EFFECT):
            made.is_padding = name == "nop"
        elif name == "cmp":
            made.sets_flags = True
            made.compares = self.register(operands[0]), self._source(made, operands[1:])
        elif parts := _TRANSFER.fullmatch(name):
            self._transfer(made, parts, operands)
        else:
            target = self.register(operands[0] if operands else "")
            self._compute(made, name, target, operands[1:])
            if operands[0].startswith("w"):
                made.assign(target, self.math.bit_and, target, _LOW_HALF)

    def _compute(
        self, made: Instruction, name: str, target: str, rest: Sequence[str]
    ) -> None:
        math = self.math
        if name in ("mov", "adr", "adrp"):
            made.move(target, source := self._source(made, rest))
            made.makes_number = isinstance(source, int) and name != "adr"
        elif name == "movk":
            bits = number(rest[1].removeprefix("lsl ")) if rest[1:] else 0
            made.assign(target, math.bit_and, target, ~(0xFFFF << bits))
            made.assign(target, math.bit_or, target, number(rest[0]) << bits)
        elif name in ("add", "sub", "and", "orr"):
            a, b = self._source(made, rest[:1]), self._source(made, rest[1:])
            operators = {"sub": math.subtract, "and": math.bit_and, "orr": math.bit_or}
            if name == "add":
                made.add(target, a, b)
            else:
                made.assign(target, operators[name], a, b)
        elif name in ("lsl", "ubfiz", "sbfiz"):
            made.scale(target, self.register(rest[0]), 1 << number(rest[1]))
        elif name in ("mul", "umull", "smull", "madd", "umaddl", "smaddl"):
            a, b, *addend = map(self.register, rest)
            made.assign(OPERAND, math.multiply, a, b)
            made.add(target, OPERAND, addend[0] if addend else 0)
        elif name == "csel":
            a, b = (self._source(made, [each]) for each in rest[:2])
            made.assign(target, math.either, a, b)
        else:
            raise Unfamiliar

    def _source(self, made: Instruction, parts: Sequence[str]) -> Source:
        """An immediate or a register, which may be extended and shifted left."""
        is_zero = parts[0] in ("xzr", "wzr")
        source = 0 if is_zero else self.registers.get(parts[0]) or number(parts[0])
        if len(parts) == 1:
            return source
        if not (shift := _SHIFT.fullmatch(parts[1])):
            raise Unfamiliar
        if isinstance(source, int):
            return source << int(shift[1] or 0)
        if parts[1].startswith("sxt"):
            size = _SIZES[parts[1][3]]
            made.assign(OPERAND, self.math.sign_extend, source, size)
            source = OPERAND
        made.scale(OPERAND, source, 1 << int(shift[1] or 0))
        return OPERAND

    def _transfer(
        self, made: Instruction, parts: re.Match[str], operands: Sequence[str]
    ) -> None:
        count = 2 if "p" in parts[0] else 1
        if not (size := _SIZES.get(parts[3] or operands[0][0])):
            raise Unfamiliar
        registers = [self.registers.get(name, "") for name in operands[:count]]
        memory, after = operands[count], operands[count + 1 :]
        name, *rest = memory.strip("[]!").split(", ")
        base, offset = ADDRESS, self._source(made, rest) if rest else 0
        if not memory.startswith("["):
            made.move(ADDRESS, number(memory))
        elif isinstance(offset, int):
            base = self.register(name)
        else:
            made.add(ADDRESS, self.register(name), offset)
        distance = offset if isinstance(offset, int) else 0
        if parts[1] == "ld":
            made.load(registers, base, distance, size, bool(parts[2]))
        else:
            made.store(registers, base, distance, size)
        if after or memory.endswith("!"):
            made.add(base, base, number(after[0]) if after else distance)

    def describe_roughly(
        self, made: Instruction, name: str, operands: Sequence[str], size: int
    ) -> None:
        made.sets_flags = name.endswith(("s", "tst", "cmp", "cmpe", "cmn"))
        for position, operand in enumerate(operands):
            if operand.startswith("["):
                base = self.register(operand.strip("[]!").partition(",")[0])
                made.may_store(base)
                if operand.endswith("!") or operands[position + 1 :]:
                    made.forget([base])
