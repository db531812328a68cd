"""A tuning: what a search has found, as lines of text (docs/tuning.md)."""

import dataclasses
import re
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

from compiler_opt.base.console import warn
from compiler_opt.base.errors import UserError
from compiler_opt.base.files import read_limited
from compiler_opt.recipe.catalogue import action_of, catalogue, flag_named
from compiler_opt.stored.formats import TUNING_FORMAT

TUNING_FILE = "tuning.txt"
# The bytes of locals that inlining may add to a frame, beyond the heuristic's.
STACK_BYTES = 256
_ACTIONS = {"keep": False, "inline": True}
_STARTS = {"policy": False, "heuristic": True}
# The field for each kind of line that only names a function.
_LISTS = {"leave": "left", "keep-frame": "kept_frames", "unshared": "unshared"}
_PREAMBLE = """\
# Written by `compiler-opt shrink` or `tune`. The most specific line decides a call,
# and lines that match no call do nothing.
"""
# What acts in a compile for LTO: the network and the rules, the network, or neither. Or
# else the heuristic, but only on the calls that are not worth leaving to the link.
Prelink = Literal["all", "policy", "heuristic", "deferred"]
# If it is not ld.lld: one that `flags --link` must not replace, or wasm-ld.
Linker = Literal["own", "wasm"]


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


class Body(NamedTuple):
    """A function as it reaches its steps. Its shape changes when its code does."""

    name: str
    shape: int

    def __str__(self) -> str:
        return f"{shlex.quote(self.name)} {self.shape:08x}"


Steps = tuple[str, ...]
# Whether to inline each set of calls.
Rules = Mapping[Calls, bool]
# Functions that must stay fast, each with the checksums of its cold blocks.
Hot = Mapping[str, frozenset[str]]


@dataclasses.dataclass(frozen=True)
class Tuning:
    rules: Rules = dataclasses.field(default_factory=dict)
    # Whether LLVM's heuristic, and not the network, decides the other calls.
    over_heuristic: bool = False
    # None leaves it to the policy.
    prelink: Prelink | None = None
    # Whether the policy's networks for steps and registers act. None follows the start.
    codegen: bool | None = None
    stack_bytes: int = STACK_BYTES
    linker: Linker | None = None
    # Entries of the catalogue.
    flags: frozenset[str] = frozenset()
    steps: Mapping[Body, Steps] = dataclasses.field(default_factory=dict)
    # The functions that the plugin leaves to LLVM, with the calls in them and of them.
    left: frozenset[str] = frozenset()
    # Those that get no change which could deepen their frames.
    kept_frames: frozenset[str] = frozenset()
    # Those that share no code and no section. If there are any, all others are linked.
    unshared: frozenset[str] = frozenset()
    hot: Hot = dataclasses.field(default_factory=dict)
    # Whether the plugin guesses what is hot, in the functions that `hot` does not name.
    estimates_speed: bool = False
    # For a GCC build: each source's compiler, "gcc" or "clang", and clang's release.
    compilers: Mapping[str, str] = dataclasses.field(default_factory=dict)
    clang_release: int | None = None

    @property
    def num_lines(self) -> int:
        return (
            len(self.rules)
            + len(self.flags)
            + len(self.steps)
            + [*self.compilers.values()].count("clang")
        )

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


def format_steps(body: Body, steps: Steps) -> str:
    return " ".join(["steps ", str(body), *steps])


def format_tuning(tuning: Tuning) -> str:
    settings = [f"prelink {tuning.prelink}"] * bool(tuning.prelink)
    if tuning.codegen is not None:
        settings.append(f"codegen {'policy' if tuning.codegen else 'heuristic'}")
    settings += [f"stack {tuning.stack_bytes}"] * (tuning.stack_bytes != STACK_BYTES)
    settings += [f"linker {tuning.linker}"] * bool(tuning.linker)
    settings += ["speed estimated"] * tuning.estimates_speed
    settings += [f"clang-release {tuning.clang_release}"] * bool(tuning.clang_release)
    settings += [
        f"flag {name}  # {flag_named(name).about}" for name in sorted(tuning.flags)
    ]
    for keyword, field in _LISTS.items():
        names = sorted(getattr(tuning, field))
        settings += [f"{keyword} {shlex.quote(name)}" for name in names]
    settings += [
        f"{tool:6} {shlex.quote(name)}"
        for name, tool in sorted(tuning.compilers.items())
    ]
    for name, cold in sorted(tuning.hot.items()):
        exceptions = ["except", *sorted(cold)] if cold else []
        settings.append(shlex.join(["hot", name, *exceptions]))
    steps = [format_steps(*line) for line in sorted(tuning.steps.items())]
    lines = [
        f"{TUNING_FORMAT.name} {TUNING_FORMAT.version}",
        f"start {'heuristic' if tuning.over_heuristic else 'policy'}",
        *settings,
        *(format_rule(*rule) for rule in tuning.sorted_rules()),
        *steps,
    ]
    return _PREAMBLE + "".join(f"{line}\n" for line in lines)


def _parse_setting(line: str) -> dict[str, Any]:
    """Empty for a line that is not a setting. Raises ValueError."""
    match line.partition("#")[0].split():
        case ["prelink", choice] if choice in get_args(Prelink):
            return {"prelink": choice}
        case ["prelink", *_]:
            raise ValueError(
                "expected 'prelink', then 'all', 'policy', 'heuristic' or 'deferred'"
            )
        case ["codegen", choice] if choice in _STARTS:
            return {"codegen": choice == "policy"}
        case ["codegen", *_]:
            raise ValueError("expected 'codegen', then 'policy' or 'heuristic'")
        case ["linker", choice] if choice in get_args(Linker):
            return {"linker": choice}
        case ["linker", *_]:
            raise ValueError("expected 'linker', then 'own' or 'wasm'")
        case ["speed", "estimated"]:
            return {"estimates_speed": True}
        case ["speed", *_]:
            raise ValueError("expected 'speed estimated'")
        case ["clang-release", major] if re.fullmatch(r"[1-9][0-9]", major):
            return {"clang_release": int(major)}
        case ["clang-release", *_]:
            raise ValueError("expected 'clang-release', then a number such as 22")
        case ["stack", count] if re.fullmatch(r"[0-9]{1,18}", count):
            return {"stack_bytes": int(count)}
        case ["stack", *_]:
            raise ValueError("expected 'stack', then a number of bytes")
    return {}


def _words(line: str) -> list[str]:
    # shlex is slow, and few names need it.
    needs_shlex = re.search("['\"\\\\#]", line)
    return shlex.split(line, comments=True) if needs_shlex else line.split()


def _parse_flag(line: str) -> str:
    match _words(line):
        case ["flag", name]:
            if name not in catalogue().withdrawn:
                flag_named(name)
            return name
    raise ValueError("expected 'flag', then one name")


def _parse_name(line: str, what: str) -> str:
    match _words(line):
        case [_, name] if name:
            return name
    raise ValueError(f"expected '{line.split()[0]}', then one {what}")


def _parse_hot(line: str) -> tuple[str, frozenset[str]]:
    match _words(line):
        case ["hot", name] if name:
            return name, frozenset()
        case ["hot", name, "except", *cold] if name and all(
            re.fullmatch("[0-9a-fA-F]{6}", checksum) for checksum in cold
        ):
            return name, frozenset(map(str.lower, cold))
    raise ValueError("expected 'hot', then FUNCTION [except 6-digit checksums]")


def _parse_steps(line: str) -> tuple[Body, Steps]:
    match _words(line):
        case ["steps", name, shape, *steps] if (
            name and steps and re.fullmatch("[0-9a-fA-F]{8}", shape)
        ):
            for step in steps:
                action_of(step)
            return Body(name, int(shape, 16)), tuple(steps)
    raise ValueError("expected 'steps', then FUNCTION, its 8-digit shape, and steps")


def parse_rule(line: str) -> tuple[Calls, bool]:
    """Raises ValueError."""
    match _words(line):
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


def _add_once(lines: dict[Any, Any], subject: object, value: object) -> None:
    if lines.setdefault(subject, value) != value:
        raise ValueError("an earlier line says the opposite, or something else")


def parse_tuning(text: str, source: Path) -> Tuning:
    numbered = enumerate(map(str.strip, text.split("\n")), start=1)
    lines = [(n, line) for n, line in numbered if line and not line.startswith("#")]
    header, start = (
        [*lines, (0, ""), (0, "")][i][1].partition("#")[0].split() for i in range(2)
    )
    digits = re.fullmatch(r"(\d{1,9})(\.0+)?", header[-1]) if header else None
    version = int(digits[1]) if digits else None
    TUNING_FORMAT.check({"format": " ".join(header[:-1]), "version": version}, source)
    if len(start) != 2 or start[0] != "start" or start[1] not in _STARTS:
        raise UserError(
            f"{source} needs 'start policy' or 'start heuristic' after its version."
        )
    rules: dict[Calls, bool] = {}
    settings: dict[str, Any] = {}
    flags, steps, compilers = set[str](), dict[Body, Steps](), dict[str, str]()
    hot = dict[str, frozenset[str]]()
    named = {keyword: set[str]() for keyword in _LISTS}
    for number, line in lines[2:]:
        try:
            if (keyword := line.split()[0]) == "flag":
                flags.add(_parse_flag(line))
            elif keyword in named:
                named[keyword].add(_parse_name(line, "function"))
            elif keyword in ("gcc", "clang"):
                _add_once(compilers, _parse_name(line, "file"), keyword)
            elif keyword == "hot":
                _add_once(hot, *_parse_hot(line))
            elif keyword == "steps":
                _add_once(steps, *_parse_steps(line))
            elif setting := _parse_setting(line):
                _add_once(settings, *setting.popitem())
            else:
                _add_once(rules, *parse_rule(line))
        except ValueError as error:
            raise UserError(
                f"{source}:{number}: {str(error).rstrip('?')}. Correct or delete the "
                "line."
            ) from None
    settings |= {field: frozenset(named[keyword]) for keyword, field in _LISTS.items()}
    if compilers and "clang_release" not in settings:
        raise UserError(
            f"{source} names files, and needs a line such as 'clang-release 22'."
        )
    for name in sorted(flags & catalogue().withdrawn.keys()):
        flags.remove(name)
        warn(
            f"'flag {name}' in {source} is ignored, since {catalogue().withdrawn[name]}"
            ". Rebuild anything that you shipped with it, and delete the line."
        )
    return Tuning(
        rules,
        _STARTS[start[1]],
        flags=frozenset(flags),
        steps=steps,
        compilers=compilers,
        hot=hot,
        **settings,
    )


def read_tuning(path: Path) -> Tuning:
    try:
        text = read_limited(path, limit_mb=64).decode("utf-8-sig")
        return parse_tuning(re.sub("\r\n?", "\n", text), path)
    except UnicodeError:
        raise UserError(f"{path} is not UTF-8 text. Save it as that.") from None
