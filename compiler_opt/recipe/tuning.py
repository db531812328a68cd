"""A tuning: decisions, by name, that override a policy's (docs/tuning.md)."""

import dataclasses
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from compiler_opt.base.documents import Format
from compiler_opt.base.errors import UserError
from compiler_opt.base.files import read_limited

TUNING_FILE = "tuning.txt"
_FORMAT = Format("compiler_opt tuning", 2)
# The bytes of locals that inlining may add to a frame, beyond the heuristic's.
STACK_BYTES = 256
_ACTIONS = {"keep": False, "inline": True}
_STARTS = {"policy": False, "heuristic": True}
_PREAMBLE = """\
# Written by `compiler-opt tune`. The most specific line decides a call, and lines
# that match no call do nothing.
"""
# What acts in a compile for LTO: the network and the rules, the network, or neither.
Prelink = Literal["all", "policy", "heuristic"]


class Calls(NamedTuple):
    """Some calls of a function. A static function's name ends in @ and its file."""

    callee: str
    # Empty for every caller.
    caller: str = ""
    # Which of that caller's calls, from 1, or 0 for all of them.
    ordinal: int = 0

    def __str__(self) -> str:
        words = [self.callee]
        words += ["in", self.caller] if self.caller else []
        words += ["at", str(self.ordinal)] if self.ordinal else []
        return shlex.join(words)


# Whether to inline each set of calls.
Rules = Mapping[Calls, bool]


@dataclasses.dataclass(frozen=True)
class Tuning:
    rules: Rules = dataclasses.field(default_factory=dict)
    # Whether LLVM's heuristic, and not the network, decides the other calls.
    over_heuristic: bool = False
    # None leaves it to the policy.
    prelink: Prelink | None = None
    stack_bytes: int = STACK_BYTES

    def sorted_rules(self) -> list[tuple[Calls, bool]]:
        return sorted(self.rules.items())

    def updated(self, changes: Rules) -> "Tuning":
        """A new rule also replaces the narrower ones that would override it."""
        kept = {
            calls: inlines
            for calls, inlines in self.rules.items()
            if Calls(calls.callee) not in changes and Calls(*calls[:2]) not in changes
        }
        return dataclasses.replace(self, rules={**kept, **changes})


def format_rule(calls: Calls, inlines: bool) -> str:
    return f"{'inline' if inlines else 'keep':6} {calls}"


def format_tuning(tuning: Tuning) -> str:
    settings = [f"prelink {tuning.prelink}"] * bool(tuning.prelink)
    settings += [f"stack {tuning.stack_bytes}"] * (tuning.stack_bytes != STACK_BYTES)
    lines = [
        # What version 1 can say stays in version 1, whose text resumes a search.
        f"{_FORMAT.name} {_FORMAT.version if settings else 1}",
        f"start {'heuristic' if tuning.over_heuristic else 'policy'}",
        *settings,
        *(format_rule(*rule) for rule in tuning.sorted_rules()),
    ]
    return _PREAMBLE + "".join(f"{line}\n" for line in lines)


def _parse_setting(line: str) -> dict[str, Any]:
    """Empty for a line that is not a setting. Raises ValueError."""
    match line.partition("#")[0].split():
        case ["prelink", choice] if choice in get_args(Prelink):
            return {"prelink": choice}
        case ["prelink", *_]:
            raise ValueError("expected 'prelink', then 'all', 'policy' or 'heuristic'")
        case ["stack", count] if re.fullmatch(r"[0-9]{1,12}", count):
            return {"stack_bytes": int(count)}
        case ["stack", *_]:
            raise ValueError("expected 'stack', then a number of bytes")
    return {}


def parse_rule(line: str) -> tuple[Calls, bool]:
    """Raises ValueError."""
    # shlex is slow, and few names need it.
    words = (
        shlex.split(line, comments=True)
        if re.search("['\"\\\\#]", line)
        else line.split()
    )
    match words:
        case [action, callee] if action in _ACTIONS and callee:
            return Calls(callee), _ACTIONS[action]
        case [action, callee, "in", caller] if action in _ACTIONS and callee and caller:
            return Calls(callee, caller), _ACTIONS[action]
        case [action, callee, "in", caller, "at", ordinal] if (
            action in _ACTIONS
            and callee
            and caller
            and re.fullmatch(r"[1-9]\d{0,8}", ordinal)
        ):
            return Calls(callee, caller, int(ordinal)), _ACTIONS[action]
    raise ValueError("expected 'inline' or 'keep', then CALLEE [in CALLER [at N]]")


def parse_tuning(text: str, source: Path) -> Tuning:
    numbered = enumerate(map(str.strip, text.split("\n")), start=1)
    lines = [(n, line) for n, line in numbered if line and not line.startswith("#")]
    header, start = ([*lines, (0, ""), (0, "")][i][1].split() for i in range(2))
    version = (
        int(header[-1]) if header and re.fullmatch(r"\d{1,9}", header[-1]) else None
    )
    _FORMAT.check({"format": " ".join(header[:-1]), "version": version}, source)
    if len(start) != 2 or start[0] != "start" or start[1] not in _STARTS:
        raise UserError(
            f"{source} needs 'start policy' or 'start heuristic' after its version."
        )
    rules: dict[Calls, bool] = {}
    settings: dict[str, Any] = {}
    for number, line in lines[2:]:
        try:
            if setting := _parse_setting(line):
                if any(settings.setdefault(k, v) != v for k, v in setting.items()):
                    raise ValueError("an earlier line says otherwise")
                continue
            calls, inlines = parse_rule(line)
            if rules.setdefault(calls, inlines) != inlines:
                raise ValueError("an earlier line says the opposite")
        except ValueError as error:
            raise UserError(
                f"{source}:{number}: {error}. Correct or delete the line."
            ) from None
    return Tuning(rules, _STARTS[start[1]], **settings)


def read_tuning(path: Path) -> Tuning:
    try:
        text = read_limited(path, limit_mb=64).decode("utf-8-sig")
        return parse_tuning(re.sub("\r\n?", "\n", text), path)
    except UnicodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as that.") from None
