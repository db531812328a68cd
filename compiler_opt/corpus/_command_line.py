"""Turns a recorded clang command line into one that compiles its bitcode."""

import dataclasses
import os
from collections.abc import Collection, Mapping, Sequence

import gin

from compiler_opt._errors import UserError

Command = tuple[str, ...]

# Flags that name the build's own files, or write more than the object. Each set
# covers both the driver's spelling and the front end's.
_DROPPED_WITH_VALUE = frozenset(
    """-o -x -MF -MT -MQ -MJ -dependency-file -dependency-dot -header-include-file
    -split-dwarf-file -split-dwarf-output -serialize-diagnostic-file
    --serialize-diagnostics -diagnostic-log-file -opt-record-file -opt-record-format
    -opt-record-passes -stack-usage-file -include -include-pch -imacros""".split()
)
_DROPPED = frozenset(
    """-MD -MMD -MP -MG -MV -sys-header-deps -module-file-deps -gsplit-dwarf
    -fembed-bitcode -fembed-bitcode-marker -fthinlto-index -ftime-trace
    -fstack-usage -stats-file -save-temps -fmodule-file -fmodule-map-file
    --warning-suppression-mappings -fdepfile-entry""".split()
)


def parse_cmd(data: bytes) -> Command:
    """The arguments in a `.cmd` file, where each ends with a NUL."""
    text = os.fsdecode(data).removesuffix("\n").removesuffix("\r").removesuffix("\0")
    return tuple(text.split("\0")) if text.strip("\0 \t\r\n") else ()


def format_cmd(command: Sequence[str]) -> bytes:
    return b"".join(os.fsencode(arg) + b"\0" for arg in command)


def without_flags(
    command: Sequence[str], flags: Collection[str], with_value: Collection[str] = ()
) -> Command:
    """Drops `flags`, also as `flag=value`, and `with_value` with the next argument."""
    kept: list[str] = []
    args = iter(command)
    for arg in args:
        if arg in with_value:
            if next(args, None) == "-Xclang":
                next(args, None)
        elif arg not in flags and arg.partition("=")[0] not in flags:
            kept.append(arg)
            continue
        if kept[-1:] in (["-Xclang"], ["-mllvm"]):
            kept.pop()
    return tuple(kept)


def for_replay(command: Sequence[str]) -> Command:
    """The command less its outputs, to be followed by an input and `-o`."""
    kept = without_flags(command, _DROPPED, _DROPPED_WITH_VALUE)
    return kept if kept[:1] == ("-cc1",) or "-c" in kept else (*kept, "-c")


@dataclasses.dataclass(frozen=True)
class FlagEdits:
    """The user's changes to every command line."""

    add: Command = ()
    delete: Command = ()
    replace: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @classmethod
    def from_gin(cls) -> "FlagEdits":
        return cls(flags_to_add(), flags_to_delete(), flags_to_replace())

    def apply(self, command: Sequence[str]) -> Command:
        edited: list[str] = []
        owner = None  # The flag before this argument, if its value may follow.
        for arg in command:
            flag, equals, _ = arg.partition("=")
            if owner and not arg.startswith("-"):
                edited.append(self.replace.get(owner, arg))
                if owner in self.delete:
                    edited.pop()
            elif equals and flag in self.replace:
                edited.append(f"{flag}={self.replace[flag]}")
            else:
                edited.append(arg)
            owner = arg if arg.startswith("-") and not equals else None
        return (*without_flags(edited, self.delete), *self.add)


def _strings(name: str, value: object) -> Command:
    if not isinstance(value, list | tuple) or not all(
        isinstance(item, str) for item in value
    ):
        raise UserError(
            f"{name} must be a tuple of strings, such as ('-g',), not {value!r}."
        )
    return tuple(value)


@gin.configurable(module="problem_config")
def flags_to_add(add_flags: Sequence[str] = ()) -> Command:
    return _strings("flags_to_add.add_flags", add_flags)


@gin.configurable(module="problem_config")
def flags_to_delete(delete_flags: Sequence[str] = ()) -> Command:
    return _strings("flags_to_delete.delete_flags", delete_flags)


@gin.configurable(module="problem_config")
def flags_to_replace(replace_flags: Mapping[str, str] | None = None) -> dict[str, str]:
    edits = replace_flags or {}
    if not isinstance(edits, dict) or not all(
        isinstance(text, str) for edit in edits.items() for text in edit
    ):
        raise UserError(
            "flags_to_replace.replace_flags must map flags to their new values, "
            f"such as {{'-target-cpu': 'znver3'}}, not {replace_flags!r}."
        )
    return edits
