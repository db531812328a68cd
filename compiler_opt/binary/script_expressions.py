"""Works out the expressions of a linker script."""

import operator
import re
from collections.abc import Callable
from typing import Protocol

_TOKEN = re.compile(r'\s*("[^"]*"|[\w.$]+|<<|>>|[<>=!]=|&&|\|\||\S|$)')
_NUMBER = re.compile(r"(?:0x([0-9a-f]+)|([0-9a-f]+)h|(\d+))([km]?)", re.IGNORECASE)
_MASK = (1 << 64) - 1
# From those that bind most loosely.
_LEVELS: list[dict[str, Callable[[int, int], int]]] = [
    {"||": lambda a, b: bool(a or b)},
    {"&&": lambda a, b: bool(a and b)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, ">": operator.gt, "<=": operator.le, ">=": operator.ge},
    {"<<": lambda a, b: a << min(b, 64), ">>": operator.rshift},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": operator.floordiv, "%": operator.mod},
]
_UNARY: dict[str, Callable[[int], int]] = {
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
    "!": operator.not_,
}
_OF_A_NAME = ("ORIGIN", "LENGTH", "DEFINED", "ADDR", "SIZEOF", "LOADADDR")


class ScriptError(Exception):
    """Its message ends the sentence 'The regions cannot be read, since ...'."""


class Names(Protocol):
    def value_of(self, name: str, function: str = "") -> int:
        """Of a symbol, or of a call such as `ORIGIN(name)`. Raises ScriptError."""


# A branch that is not taken may name what does not exist, so nothing is worked out
# until it is needed.
Expression = Callable[[Names], int]


def parse_expression(text: str, position: int = 0) -> tuple[Expression, int]:
    """The one that starts there, and where it ends."""
    parser = _Parser(text, position)
    try:
        return parser.choice(), parser.position
    except RecursionError:
        raise ScriptError("an expression is nested too deeply") from None


class _Parser:
    def __init__(self, text: str, position: int) -> None:
        self._text, self.position = text, position

    def _take(self, *wanted: str) -> str:
        """The next token, if it is one of these or none is given."""
        found = _TOKEN.match(self._text, self.position)
        if not found or (wanted and found[1] not in wanted):
            return ""
        self.position = found.end()
        return found[1]

    def _expect(self, token: str) -> None:
        if not self._take(token):
            raise ScriptError(f"'{token}' is missing before '{self._take()[:40]}'")

    def choice(self) -> Expression:
        test = self._binary(0)
        if not self._take("?"):
            return test
        yes = self.choice()
        self._expect(":")
        no = self.choice()
        return lambda names: (yes if test(names) else no)(names)

    def _binary(self, level: int) -> Expression:
        if level == len(_LEVELS):
            return self._single()
        left = self._binary(level + 1)
        while sign := self._take(*_LEVELS[level]):
            left = _applied(_LEVELS[level][sign], left, self._binary(level + 1))
        return left

    def _single(self) -> Expression:
        token = self._take()
        if token in _UNARY:
            return _applied(_UNARY[token], self._single())
        if token == "(":
            inside = self.choice()
            self._expect(")")
            return inside
        if number := _NUMBER.fullmatch(token[:40]):
            return _constant(number)
        if not re.match(r'[\w.$"]', token):
            raise ScriptError(f"an expression has '{token}' in place of a value")
        if not self._take("("):
            return lambda names: names.value_of(token.strip('"'))
        if token in _OF_A_NAME:
            name = self._take().strip('"')
            self._expect(")")
            return lambda names: names.value_of(name, token)
        arguments = [self.choice()]
        while self._take(","):
            arguments.append(self.choice())
        self._expect(")")
        return _function(token, arguments)


def _constant(number: re.Match[str]) -> Expression:
    digits = number[1] or number[2] or number[3]
    is_octal = bool(re.fullmatch("0[0-7]+", digits))
    value = int(digits, (8 if is_octal else 10) if number[3] else 16)
    return lambda _: value << {"": 0, "k": 10, "m": 20}[number[4].lower()]


def _function(name: str, arguments: list[Expression]) -> Expression:
    if name == "ALIGN" and len(arguments) == 1:
        arguments = [lambda names: names.value_of("."), *arguments]
    functions: dict[tuple[str, int], Callable[..., int]] = {
        ("ALIGN", 2): lambda value, step: value + -value % step,
        ("MAX", 2): max,
        ("MIN", 2): min,
        ("ABSOLUTE", 1): operator.pos,
        ("LOG2CEIL", 1): lambda value: max(value - 1, 0).bit_length(),
    }
    if (name, len(arguments)) not in functions:
        return lambda names: names.value_of(f"{name}(...)")
    return _applied(functions[name, len(arguments)], *arguments)


def _applied(function: Callable[..., int], *operands: Expression) -> Expression:
    def value(names: Names) -> int:
        try:
            return function(*(each(names) for each in operands)) & _MASK
        except ZeroDivisionError:
            raise ScriptError("an expression divides by zero") from None
        except RecursionError:
            raise ScriptError("an expression is nested too deeply") from None

    return value
