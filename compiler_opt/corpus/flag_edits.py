"""The `problem_config` bindings, which edit every command line of a corpus."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping, Sequence

import gin

from compiler_opt.base.errors import UserError, check_strings
from compiler_opt.corpus.command_line import Command, without_flags
from compiler_opt.corpus.links import LinkStep

_FOR_LINKER = "-Wl,"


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
        added = (arg for arg in self.add if not arg.startswith(_FOR_LINKER))
        return (*without_flags(edited, self.delete), *added)

    def apply_to_link(self, step: LinkStep) -> tuple[LinkStep, Command]:
        """The step less what is deleted or replaced, and the arguments to add to it.

        A link takes the edits of `-Wl,` flags. Under LTO it also takes those of LLVM's
        own options and of the CPU, since it is the link that generates code.
        """
        if self == FlagEdits():
            return step, ()
        delete, replace = set(_for_linker(self.delete)) - {"-z"}, {}
        for flag, value in self.replace.items():
            replace.update(dict.fromkeys(_for_linker([flag]), value))
        added = _for_linker(self.add)
        if step.lto:
            added += [
                w
                for pair in itertools.pairwise(self.add)
                if pair[0] == "-mllvm"
                for w in pair
            ]
        arguments: list[str] = []
        for arg in FlagEdits(delete=(), replace=replace).apply(step.arguments):
            if arg in delete or arg.partition("=")[0] in delete:
                del arguments[len(arguments) - (arguments[-1:] == ["-z"]) :]
            else:
                arguments += self._as_llvm_option(arguments, arg) if step.lto else [arg]
        return dataclasses.replace(step, arguments=tuple(arguments)), tuple(added)

    def _as_llvm_option(self, before: list[str], arg: str) -> list[str]:
        """An argument of an LTO link, edited if it is one of LLVM's options."""
        if arg.startswith("-plugin-opt=mcpu=") and "-target-cpu" in self.replace:
            return [f"-plugin-opt=mcpu={self.replace['-target-cpu']}"]
        prefix = "-plugin-opt=" if arg.startswith("-plugin-opt=-") else ""
        if not prefix and before[-1:] != ["-mllvm"]:
            return [arg]
        edits = dataclasses.replace(self, add=())
        edited = [prefix + option for option in edits.apply([arg.removeprefix(prefix)])]
        if not edited and not prefix:
            before.pop()
        return edited

    def beyond_the_link(self) -> list[str]:
        """The edits that only a compile can take."""
        options = {b for a, b in itertools.pairwise(self.add) if a == "-mllvm"}
        flags = [*self.add, *self.delete, *self.replace]
        return [
            f
            for f in flags
            if f not in {"-mllvm", *options} and not f.startswith(_FOR_LINKER)
        ]


def _for_linker(flags: Iterable[str]) -> list[str]:
    return [w for f in flags if f.startswith(_FOR_LINKER) for w in f.split(",")[1:]]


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
