"""Writes a random program that is awkward for a compiler, and has one right output.

Its functions call only earlier ones. They draw their statements, constants and lists of
arguments from small pools, so that there are repeats to outline and to fold.
"""

import dataclasses
import random
from collections.abc import Callable

from targets import Target

# The most calls that one call of a function may lead to.
_MOST_WORK = 300
_VARIABLES = "abcdef"
# Writes one kind of statement.
_Kind = Callable[[], str]


@dataclasses.dataclass
class _Function:
    name: str
    arity: int
    work: int = 1
    # Whether it may throw, or wait for an interrupt, which a handler must not.
    is_disruptive: bool = False


class Writer:
    def __init__(self, seed: int, target: Target, is_cpp: bool) -> None:
        self._rng = rng = random.Random(seed)
        self._target, self._is_cpp = target, is_cpp
        self._constants = [
            rng.getrandbits(rng.choice([4, 8, 12, 32])) for _ in range(8)
        ]
        self._argument_lists = [rng.choices(self._constants, k=6) for _ in range(2)]
        self._phrases = [self._sum() + self._sum() + self._store() for _ in range(3)]
        self._done: list[_Function] = []
        self._now = _Function("", 0)
        # A program has a few habits, so that rare mixtures come up often in some.
        kinds = self._statement_kinds()
        self._habits = [*rng.sample(kinds, 5), *rng.choices(kinds[:6], k=5)]
        self._has_sections = not target.is_wasm and rng.random() < 0.4

    def program(self) -> str:
        rng = self._rng
        table = ", ".join(str(rng.getrandbits(8)) for _ in range(16))
        parts = [
            '#include "runtime.h"',
            "volatile unsigned total, inputs[6] = {3, 141, 59, 26, 535, 8979};",
            "unsigned state[8];",
            f"static const ALIGNED(64) unsigned char aligned64_table[] = {{{table}}};",
            *(self._leaf() for _ in range(rng.randint(3, 7))),
            *(self._caller() for _ in range(rng.randint(8, 20))),
        ]
        if self._target.script:
            self._now = _Function("on_interrupt", 0)
            calm = [each for each in self._done if not each.is_disruptive]
            body = f"{self._locals()} {self._call(rng.choice(calm))} total += a;"
            parts.append(f"HANDLER void on_interrupt(void) {{ {body} served(); }}")
        calls = [f"a = {f.name}({self._arguments(f)}); note(a);" for f in self._done]
        if self._is_cpp:
            calls = [f"try {{ {c} }} catch (unsigned n) {{ note(n); }}" for c in calls]
        self._now = _Function("main", 0)
        ending = "for (int i = 0; i < 8; ++i) note(state[i]); finish(total);"
        parts.append(
            f"int main(void) {{ {self._locals()} {' '.join(calls)} {ending} }}"
        )
        return "\n".join(parts) + "\n"

    # Functions.

    def _leaf(self) -> str:
        rng = self._rng
        self._begin()
        work = rng.choice([self._frame, self._frame, self._sum, self._store])()
        attributes = rng.choice(["static NOINLINE"] * 3 + [self._attributes()])
        return self._finished(attributes, f"{work} return a + {self._variable()};")

    def _caller(self) -> str:
        rng = self._rng
        self._begin()
        body = "".join(self._statement() for _ in range(rng.choice([1, 1, 2, 4, 7])))
        # Each value is then alive across all that came before.
        live = rng.sample(_VARIABLES, rng.choice([1, 2, 6]))
        ending = f"return {' + '.join(f'{v} * {n + 1}' for n, v in enumerate(live))};"
        if rng.random() < 0.25 and (callee := self._callee()):
            is_forced = self._target.has_musttail and callee.arity == self._now.arity
            is_forced &= "setjmp" not in body and rng.random() < 0.5
            ending = f"return {callee.name}({self._arguments(callee)});"
            ending = "__attribute__((musttail)) " * is_forced + ending
        return self._finished(self._attributes(), body + ending)

    def _begin(self) -> None:
        self._now = _Function(f"f{len(self._done)}", self._rng.choice([1, 2, 4, 4, 6]))

    def _attributes(self) -> str:
        rng = self._rng
        linkages = ["static", "static", "", "__attribute__((weak))"]
        linkages += ["inline", "template <int = 0>"] * self._is_cpp
        linkage = rng.choice(linkages)
        extras = ["", "", "NOINLINE", "NOINLINE", "__attribute__((cold))"]
        extra = rng.choice(extras)
        if self._has_sections and linkage in ("static", "") and rng.random() < 0.3:
            return f"{linkage} {extra} IN_RAM"
        return f"{linkage} {extra}"

    def _finished(self, attributes: str, body: str) -> str:
        function = self._now
        parameters = ", ".join(f"unsigned {v}" for v in _VARIABLES[: function.arity])
        start = self._locals() + "check_place();" * ("IN_RAM" in attributes)
        self._done.append(function)
        return (
            f"{attributes} unsigned {function.name}({parameters}) {{ {start} {body} }}"
        )

    def _locals(self) -> str:
        first = self._now.arity
        sources = (
            f"a + {n}" if first and self._rng.random() < 0.7 else f"inputs[{n}]"
            for n in range(first, len(_VARIABLES))
        )
        pairs = zip(_VARIABLES[first:], sources, strict=True)
        return "".join(f"unsigned {name} = {source}; " for name, source in pairs)

    # Statements.

    def _statement_kinds(self) -> list[_Kind]:
        kinds: list[_Kind] = [
            self._call,
            self._call,
            self._fixed_call,
            self._fixed_call,
        ]
        kinds += [self._phrase, self._sum, self._store, self._frame, self._branch]
        kinds += [self._loop, self._switch, self._varargs, self._indirect_call]
        kinds += [self._struct, self._lookup, self._weak_call, self._wide_sum]
        if not self._target.is_wasm:
            kinds += [self._assembly, self._long_jump, self._computed_goto]
        kinds += [self._interrupt] * bool(self._target.script)
        return kinds + [self._throw, self._catch, self._cleanup] * 2 * self._is_cpp

    def _statement(self) -> str:
        return self._rng.choice(self._habits)() + " "

    def _simple(self) -> str:
        kinds: list[_Kind] = [self._sum, self._store, self._phrase, self._call]
        return self._rng.choice([*kinds, self._fixed_call])()

    def _variable(self) -> str:
        return self._rng.choice(_VARIABLES)

    def _operand(self) -> str:
        rng = self._rng
        return (
            self._variable()
            if rng.random() < 0.7
            else f"{rng.choice(self._constants)}u"
        )

    def _sum(self) -> str:
        rng, v = self._rng, self._variable()
        mixed = f"{self._operand()} {rng.choice('+-^|*')} {self._operand()}"
        return f"{v} = ({v} >> {rng.randint(0, 5)}) {rng.choice('+-^')} ({mixed});"

    def _wide_sum(self) -> str:
        v, wide = self._variable(), f"(unsigned long long){self._variable()} << 29"
        return f"{v} += (({wide}) + {self._operand()}) >> 30;"

    def _store(self) -> str:
        place = self._rng.choice(["total", f"state[{self._operand()} & 7]"])
        return f"{place} = {place} * 33 + {self._operand()};"

    def _phrase(self) -> str:
        return self._rng.choice(self._phrases)

    def _frame(self) -> str:
        rng, v = self._rng, self._variable()
        size = rng.choice([8, 32, 120, 128, 136, 600, 5000, 9000])
        declaration = rng.choice(
            [
                f"volatile unsigned char t[{size}]",
                f"ALIGNED({rng.choice([16, 32, 64])}) volatile unsigned char t[{size}]",
                f"volatile unsigned char t[8 + ({v} & 63)]",
                f"volatile unsigned char *t = ALLOCA(8 + ({v} & 63))",
            ]
        )
        return f"{{ {declaration}; t[{v} & 7] = {self._operand()}; a += t[{v} & 7]; }}"

    def _callee(self) -> _Function | None:
        """Leaves are the likeliest."""
        now = self._now
        affordable = [f for f in self._done if now.work + 4 * f.work <= _MOST_WORK]
        if not affordable:
            return None
        callee = self._rng.choice(affordable[: self._rng.choice([3, 5, 99])])
        now.work += 4 * callee.work
        now.is_disruptive |= callee.is_disruptive
        return callee

    def _arguments(self, callee: _Function) -> str:
        return ", ".join(self._operand() for _ in range(callee.arity))

    def _call(self, callee: _Function | None = None) -> str:
        if not (callee := callee or self._callee()):
            return self._sum()
        return f"{self._variable()} += {callee.name}({self._arguments(callee)});"

    def _fixed_call(self) -> str:
        """Of the runtime's functions, whose arguments no optimiser can take away."""
        arguments = ", ".join(
            f"{n}u" for n in self._rng.choice(self._argument_lists)[:4]
        )
        return f"sink{self._rng.randrange(4)}({arguments});"

    def _indirect_call(self) -> str:
        if not (callee := self._callee()):
            return self._sum()
        types = ", ".join(["unsigned"] * callee.arity)
        pointer = f"unsigned (*volatile p)({types}) = {callee.name};"
        return f"{{ {pointer} a += p({self._arguments(callee)}); }}"

    def _weak_call(self) -> str:
        return f"{self._variable()} += overridden({self._operand()});"

    def _branch(self) -> str:
        test = f"{self._variable()} & {1 << self._rng.randrange(4)}"
        return f"if ({test}) {{ {self._simple()} }} else {{ {self._simple()} }}"

    def _loop(self) -> str:
        count = f"{self._variable()} & 3"
        return f"for (unsigned n = {count}; n; --n) {{ a += n; {self._simple()} }}"

    def _switch(self) -> str:
        cases = (
            f"case {n}: {self._simple()} {'break;' * (self._rng.random() < 0.8)}"
            for n in range(self._rng.randint(3, 7))
        )
        return f"switch ({self._variable()} & 7) {{ {' '.join(cases)} }}"

    def _varargs(self) -> str:
        count = self._rng.randint(1, 9)
        return (
            f"a += sum_of({count}, {', '.join(self._operand() for _ in range(count))});"
        )

    def _struct(self) -> str:
        fields = ", ".join(self._operand() for _ in range(5))
        return f"{{ struct Wide w = {{{{{fields}}}}}; a += turned(w).n[b & 3]; }}"

    def _lookup(self) -> str:
        return f"{self._variable()} += aligned64_table[{self._variable()} & 15];"

    def _assembly(self) -> str:
        target, v = self._target, self._variable()
        spare = f', "{target.spare_register}"' * self._rng.randrange(2)
        operands = f'"+r"({v}) : "r"({self._variable()}) : "cc"{spare}'
        return f'__asm__ volatile("{target.addition}" : {operands});'

    def _long_jump(self) -> str:
        return (
            "{ jmp_buf place; volatile unsigned kept = b; "
            "if (!setjmp(place)) { kept += 3; leave_if_odd(place, c); kept ^= 9; } "
            "note(kept); }"
        )

    def _computed_goto(self) -> str:
        # No jump may enter the scope of a variable array or of a destructor.
        return f"{self._variable()} += by_label({self._operand()});"

    def _interrupt(self) -> str:
        self._now.is_disruptive = True
        return "interrupt_me();"

    def _throw(self) -> str:
        self._now.is_disruptive = True
        return f"throw_if({self._variable()});"

    def _catch(self) -> str:
        body = f"{self._call()} {self._throw()} {self._simple()}"
        return f"try {{ {body} }} catch (unsigned n) {{ a += n; {self._simple()} }}"

    def _cleanup(self) -> str:
        return (
            f"{{ Guard guard = {{{self._operand()}}}; {self._call()} {self._throw()} }}"
        )
