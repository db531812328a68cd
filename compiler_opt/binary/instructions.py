"""What each instruction does to the stack and to control, in llvm-objdump's words."""

import dataclasses
import enum
import functools
import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from compiler_opt.binary import elf as _elf

Does = enum.Enum(
    "Does",
    # UNKNOWN sets the stack pointer in a way that we cannot follow. LOADS sets another
    # register, perhaps from the literal that its operand points to, and COPIES sets it
    # from the register of that number.
    "GROWS SHRINKS UNKNOWN LOADS COPIES CALLS BRANCHES JUMPS SWITCHES RETURNS",
)
_NUMBER = r"-?(?:0x[0-9a-f]+|\d+)"
_TARGET = re.compile(r"0x([0-9a-f]+) <")


class Instruction(NamedTuple):
    address: int
    does: Does
    # Bytes of stack, or the address that it leads to. None is one in a register.
    operand: int | None
    register: str = ""


class _Rule(NamedTuple):
    pattern: str
    does: Does
    operand: Callable[[str], int | None] = lambda text: None
    names_register: bool = False


@dataclasses.dataclass(frozen=True)
class InstructionSet:
    # The first that matches counts.
    rules: Sequence[_Rule]
    # What a call pushes, and what a leaf may use below the stack pointer.
    call_bytes: int = 0
    red_zone: int = 0

    @functools.cached_property
    def _line(self) -> re.Pattern[str]:
        choices = "|".join(f"({rule.pattern})" for rule in self.rules)
        return re.compile(rf"\n *([0-9a-f]+):[ \t]+(?:{choices})")

    def parse(self, listing: str) -> Iterator[Instruction]:
        """Only those that matter here, which is about one in three."""
        for match in self._line.finditer(listing):
            assert (group := match.lastindex)
            rule, text = self.rules[group - 2], match[group]
            register = re.split("[\t,]", text)[1] if rule.names_register else ""
            yield Instruction(
                int(match[1], 16), rule.does, rule.operand(text), register
            )


def _target(text: str) -> int | None:
    found = _TARGET.search(text)
    # After x86's star, the address is only that of a pointer.
    return int(found[1], 16) if found and "\t*" not in text else None


def _literal(text: str) -> int | None:
    return _target(text) if "[pc" in text else None


def _immediate(text: str) -> int:
    digits = re.findall(rf"[$# ]({_NUMBER})\b", text.replace(", lsl #12", ""))[-1]
    return int(digits, 16 if "x" in digits else 10) << 12 * ("lsl" in text)


def _magnitude(text: str) -> int:
    return abs(_immediate(text))


def _listed(text: str) -> int:
    return (text.count(",") + 1) * (8 if "{d" in text else 4)


def _saved_by_helper(text: str) -> int:
    return (int(re.findall(r"\d+", text)[-1]) // 2 + 1) * 16


_X86_64 = InstructionSet(
    [
        _Rule(r"pushf?q", Does.GROWS, lambda text: 8),
        _Rule(r"popf?q", Does.SHRINKS, lambda text: 8),
        _Rule(r"(?:notrack\s+)?callq\t.*", Does.CALLS, _target),
        _Rule(r"(?:notrack\s+)?jmpq?\t.*", Does.JUMPS, _target),
        _Rule(r"j[a-z]+\t.*", Does.BRANCHES, _target),
        _Rule(r"(?:rep\s+)?retq|ud2|hlt", Does.RETURNS),
        _Rule(rf"subq\t\${_NUMBER}, %rsp", Does.GROWS, _immediate),
        _Rule(rf"addq\t\${_NUMBER}, %rsp", Does.SHRINKS, _immediate),
        _Rule(r"andq\t\$-0x[0-9a-f]+, %rsp", Does.GROWS, _magnitude),
        # The end of a loop that probes each page of a large frame.
        _Rule(r"subq\t\$0x[0-9a-f]+000, %r11", Does.GROWS, _immediate),
        _Rule(r"(?:sub|mov)q\t%r(?!bp)\w+, %rsp", Does.UNKNOWN),
    ],
    call_bytes=8,
    red_zone=128,
)
_IF = "(?:eq|ne|cs|cc|hs|lo|mi|pl|vs|vc|hi|ls|ge|lt|gt|le)"
_WIDTH = r"(?:\.w|w)?\t"
_BEFORE = rf"st[a-z]+{_WIDTH}.*\[sp, #{_NUMBER}\]!"
_AFTER = rf"ld[a-z]+{_WIDTH}.*\[sp\], #{_NUMBER}"
_FROM_SP = rf"{_WIDTH}sp, (?:sp, )?#{_NUMBER}(?:, lsl #12)?"
# A conditional one that frees stack is passed over, which errs on the safe side.
_ARM = InstructionSet(
    [
        _Rule(rf"v?push{_IF}?{_WIDTH}{{.*}}", Does.GROWS, _listed),
        _Rule(rf"pop{_WIDTH}{{.*pc}}|bx\tlr|ldr{_WIDTH}pc, \[sp.*|udf", Does.RETURNS),
        _Rule(rf"v?pop{_WIDTH}{{.*}}", Does.SHRINKS, _listed),
        _Rule(f"sub{_FROM_SP}", Does.GROWS, _immediate),
        _Rule(f"add{_FROM_SP}", Does.SHRINKS, _immediate),
        _Rule(_BEFORE, Does.GROWS, _magnitude),
        _Rule(rf"(?!ldr{_IF}){_AFTER}", Does.SHRINKS, _immediate),
        _Rule(rf"(?:b{_IF}{_WIDTH}|cbn?z\t|bx{_IF}\t(?!lr)).*", Does.BRANCHES, _target),
        _Rule(rf"blx?{_IF}?\t.*", Does.CALLS, _target, names_register=True),
        _Rule(rf"bx?{_WIDTH}.*|ldr{_WIDTH}pc,", Does.JUMPS, _target),
        _Rule(r"tb[bh]\t|(?:mov|add)\tpc,", Does.SWITCHES),
        _Rule(rf"(?:mov|sub|add|ldr|bic){_WIDTH}sp,|msr\t[mp]sp,", Does.UNKNOWN),
        # At -Oz, a function that is called three times is called through a register.
        _Rule(
            r"mov\t\w+, r\d+(?=\n)",
            Does.COPIES,
            lambda t: int(t.rpartition("r")[2]),
            True,
        ),
        _Rule(r"(?:ldr|mov|add|orr)[a-z.]*\t[rl].*", Does.LOADS, _literal, True),
    ]
)
_AARCH64 = InstructionSet(
    [
        _Rule(f"sub{_FROM_SP}", Does.GROWS, _immediate),
        _Rule(f"add{_FROM_SP}", Does.SHRINKS, _immediate),
        _Rule(_BEFORE, Does.GROWS, _magnitude),
        _Rule(_AFTER, Does.SHRINKS, _immediate),
        _Rule(r"blr?\t.*", Does.CALLS, _target),
        _Rule(r"br?\t.*", Does.JUMPS, _target),
        _Rule(r"(?:b\.\w+|[ct]bn?z)\t.*", Does.BRANCHES, _target),
        _Rule(r"ret|brk", Does.RETURNS),
        _Rule(r"(?:mov|sub|and|addvl)\tsp,", Does.UNKNOWN),
    ]
)
_RISC_V = InstructionSet(
    [
        _Rule(r"(?:addi\tsp, sp|cm\.push\t.*), -\w+", Does.GROWS, _magnitude),
        _Rule(r"(?:addi\tsp, sp|cm\.pop\t.*), \w+", Does.SHRINKS, _immediate),
        _Rule(r"jalr?\t.*<__riscv_save_\d+", Does.GROWS, _saved_by_helper),
        _Rule(r"jalr?\t.*", Does.CALLS, _target),
        # An outlined function returns through t0.
        _Rule(r"m?ret|jr\tt0|cm\.popret|unimp", Does.RETURNS),
        _Rule(r"jr?\t.*", Does.JUMPS, _target),
        _Rule(r"b(?:eq|ne|lt|ge|gt|le)[uz]?\t.*", Does.BRANCHES, _target),
        _Rule(r"(?:mv|sub|andi|auipc|lui)\tsp,", Does.UNKNOWN),
    ]
)
INSTRUCTION_SETS = {
    _elf.EM_X86_64: _X86_64,
    _elf.EM_ARM: _ARM,
    _elf.EM_AARCH64: _AARCH64,
    _elf.EM_RISCV: _RISC_V,
}
