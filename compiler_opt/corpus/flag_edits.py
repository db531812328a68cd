"""The `problem_config` bindings, which edit every command line of a corpus."""

import dataclasses
from collections.abc import Mapping, Sequence

import gin

from compiler_opt.base.errors import UserError, check_strings
from compiler_opt.corpus.command_line import Command, without_flags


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


@gin.configurable(module="problem_config")
def flags_to_add(add_flags: Sequence[str] = ()) -> Command:
    return check_strings("flags_to_add.add_flags", add_flags)


@gin.configurable(module="problem_config")
def flags_to_delete(delete_flags: Sequence[str] = ()) -> Command:
    return check_strings("flags_to_delete.delete_flags", delete_flags)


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
