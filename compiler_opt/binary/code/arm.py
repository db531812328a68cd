"""What the instructions of 32-bit Arm mean: Thumb-1, Thumb-2 and A32."""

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

_CONDITIONS = "eq|ne|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le"
_NAME = re.compile(
    r"(?:(mov|mvn|add|sub|rsb|and|bic|orr|lsl|lsr|mul|mla)(s?)"
    r"|(b|bl|blx|bx|blxns|bxns|cbn?z|tb[bh]|v?push|v?pop|(?:ld|st)r(?:d|s?[bh])?"
    r"|(?:ldm|stm)(?:db|ib|da)?|mov[wt]|addw|subw|adr|bfc|uxt[bh]|cmp|it[te]*"
    rf"|nop|svc|bkpt|udf|trap|rfe(?:ia|db)|eret|msr))({_CONDITIONS})?(?:\.[nw])?"
)
_ANY_NAME = re.compile(rf"(\w\w\w+?)({_CONDITIONS})?(?:\..*)?")
_SIZES = {"b": 1, "h": 2}


class Arm(InstructionSet):
    # An interrupt may find the stack aligned to only four bytes.
    word, stack_alignment, link = 4, 4, "lr"
    saved = frozenset(f"r{n}" for n in range(4, 12))
    frame_pointers = frozenset(["r7", "r11"])
    scratch = frozenset(["r0", "r1", "r2", "r3", "r12", "lr"])
    registers = {
        **{name: name for name in (*saved, *scratch, SP, PC)},
        **{"r13": SP, "r14": "lr", "r15": PC},
    }

    def __init__(self, is_thumb: bool, is_microcontroller: bool) -> None:
        mode = capstone.CS_MODE_V8 | capstone.CS_MODE_THUMB * is_thumb
        mode |= capstone.CS_MODE_MCLASS * is_microcontroller
        super().__init__(capstone.CS_ARCH_ARM, mode)
        self.return_bit, self._pc_ahead = (1, 4) if is_thumb else (0, 8)

    def describe(
        self, made: Instruction, name: str, operands: Sequence[str], size: int
    ) -> None:
        if not (parts := _NAME.fullmatch(name)):
            raise Unfamiliar
        verb, made.condition = parts[1] or parts[3], parts[4] or ""
        made.sets_flags = bool(parts[2]) or verb == "cmp"
        if any(PC in operand for operand in operands) or verb == "adr":
            # Thumb rounds pc down where it adds an immediate.
            is_rounded = verb.startswith(("ld", "adr")) or "#" in operands[-1]
            made.pc = self._pc_ahead, 3 * (is_rounded and verb != "tbh")
        if (parts[2] and operands[0] == PC) or "^" in "".join(operands):
            made.flow = Flow.ENDS_INTERRUPT if PC in "".join(operands) else Flow.NEXT
        elif verb.endswith(("push", "pop")):
            kind = "stmdb" if verb.endswith("push") else "ldm"
            self._transfer_many(made, kind, "sp!", operands[0])
        elif verb.startswith(("ldm", "stm")):
            self._transfer_many(made, verb, *operands)
        elif verb.startswith(("ldr", "str")):
            self._transfer(made, verb, operands)
        elif not self._control(made, verb, operands):
            self._compute(made, verb, self.register(operands[0]), operands[1:])

    def _control(self, made: Instruction, verb: str, operands: Sequence[str]) -> bool:
        if verb in ("b", "bl", "blx", "bx", "blxns", "bxns"):
            target = self.registers.get(operands[0]) or number(operands[0])
            made.goes(Flow.CALL if verb.startswith("bl") else Flow.JUMP, target, "lr")
        elif verb.startswith("cb"):
            made.condition = "?"
            made.goes(Flow.JUMP, number(operands[1]))
        elif verb.startswith("tb"):
            made.load([TARGET], *self._address(made, operands[0]), _SIZES[verb[2]])
            made.scale(TARGET, TARGET, 2)
            made.add(TARGET, TARGET, PC)
            made.goes(Flow.JUMP)
        elif verb == "cmp":
            made.compares = self.register(operands[0]), self._source(made, operands[1:])
        elif verb in ("svc", "bkpt"):
            made.forget(["r0", "r1"])
            made.flow = Flow.MAY_END
        elif verb.startswith(("udf", "trap", "rfe", "eret")):
            made.flow = Flow.END if verb in ("udf", "trap") else Flow.ENDS_INTERRUPT
        elif verb == "msr":
            made.sets_flags = True
            if operands[0] in ("msp", "psp"):
                made.move(SP, self.register(operands[1]))
        elif verb == "nop" or verb.startswith("it"):
            made.is_padding = verb == "nop"
        else:
            return False
        return True

    def _compute(
        self, made: Instruction, verb: str, target: str, rest: Sequence[str]
    ) -> None:
        math = self.math
        if verb in ("mov", "movw"):
            source = self._source(made, rest)
            made.makes_number = isinstance(source, int)
            made.is_padding = source == target  # Thumb-1's nop.
            if source != target:
                made.move(target, source)
        elif verb == "mvn":
            made.assign(target, math.subtract, -1, self._source(made, rest))
            made.makes_number = True
        elif verb == "movt":
            made.assign(target, math.bit_and, target, 0xFFFF)
            made.assign(target, math.bit_or, target, number(rest[0]) << 16)
        elif verb == "adr":
            made.add(target, PC, number(rest[0]))
        elif verb == "bfc":
            cleared = (1 << number(rest[1])) - 1 << number(rest[0])
            made.assign(target, math.bit_and, target, ~cleared)
        elif verb.startswith("uxt") and len(rest) == 1:
            mask = (1 << 8 * _SIZES[verb[3]]) - 1
            made.assign(target, math.bit_and, self.register(rest[0]), mask)
        elif verb == "mla":
            a, b, addend = map(self.register, rest)
            made.assign(OPERAND, math.multiply, a, b)
            made.add(target, OPERAND, addend)
        else:
            a = target if len(rest) == 1 else self.register(rest[0])
            self._combine(made, verb, target, a, self._source(made, rest[1:] or rest))

    def _combine(
        self, made: Instruction, verb: str, target: str, a: str, b: Source
    ) -> None:
        math = self.math
        operators = {
            "sub": math.subtract,
            "subw": math.subtract,
            "and": math.bit_and,
            "orr": math.bit_or,
            "lsr": math.shift_right,
            "mul": math.multiply,
        }
        if verb in operators:
            made.assign(target, operators[verb], a, b)
        elif verb in ("add", "addw"):
            made.add(target, a, b)
        elif verb == "rsb":
            made.assign(target, math.subtract, b, a)
        elif verb == "bic" and isinstance(b, int):
            made.assign(target, math.bit_and, a, ~b)
        elif verb == "lsl" and isinstance(b, int):
            made.scale(target, a, 1 << b)
        else:
            raise Unfamiliar

    def _source(self, made: Instruction, parts: Sequence[str]) -> Source:
        """An immediate, or a register that may be shifted left."""
        if len(parts) == 1:
            return self.registers.get(parts[0]) or number(parts[0])
        if parts[1].isdecimal() or parts[1].startswith("#"):  # A32 rotates a number.
            value, turns = map(number, parts)
            return (value >> turns | value << 32 - turns) & self.math.mask
        bits = number(parts[1].removeprefix("lsl "))
        made.scale(OPERAND, self.register(parts[0]), 1 << bits)
        return OPERAND

    def _address(self, made: Instruction, operand: str) -> tuple[str, int]:
        name, *rest = operand.strip("[]!").split(", ")
        base, offset = self.register(name), self._source(made, rest) if rest else 0
        if isinstance(offset, int):
            return base, offset
        made.add(ADDRESS, base, offset)
        return ADDRESS, 0

    def _transfer(self, made: Instruction, verb: str, operands: Sequence[str]) -> None:
        count = next((n for n, each in enumerate(operands) if each[0] == "["), 0)
        if not count:
            raise Unfamiliar
        registers = [self.register(name) for name in operands[:count]]
        memory, after = operands[count], operands[count + 1 :]
        base, offset = self._address(made, memory)
        size = _SIZES.get(verb[-1], 4)
        if verb.startswith("ld"):
            made.load(registers, base, offset, size, verb.startswith("ldrs"))
        else:
            made.store(registers, base, offset, size)
        if after or memory.endswith("!"):
            moved = self.register(memory.strip("[]!").partition(",")[0])
            made.add(moved, base, self._source(made, after) if after else offset)

    def _transfer_many(
        self, made: Instruction, verb: str, operand: str, listed: str
    ) -> None:
        names = listed.strip("{}").split(", ")
        registers = [self.registers.get(name, "") for name in names]
        base, size = self.register(operand.rstrip("!")), 8 if listed[1] == "d" else 4
        total, order = size * len(names), verb[3:]
        offset = {"": 0, "ib": 4, "db": -total, "da": 4 - total}[order]
        if verb.startswith("ld"):
            made.load(registers, base, offset, size)
        else:
            made.store(registers, base, offset, size)
        if operand.endswith("!"):
            made.add(base, base, -total if order.startswith("d") else total)

    def describe_roughly(
        self, made: Instruction, name: str, operands: Sequence[str], size: int
    ) -> None:
        if parts := _ANY_NAME.fullmatch(name):
            made.condition = parts[2] or ""
            made.sets_flags = parts[1].endswith(("s", "tst", "teq", "cmn"))
        for position, operand in enumerate(operands):
            base = self.registers.get(re.split(r"[,:\]!]", operand.lstrip("["))[0], "")
            is_memory = operand.startswith("[")
            if is_memory or "stm" in name:
                made.may_store(base)
            if operand.endswith("!") or (is_memory and operands[position + 1 :]):
                made.forget([base or SP])
