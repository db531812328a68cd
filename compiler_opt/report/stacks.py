"""Measures the stack of linked programs, with the user's hints."""

import dataclasses
from collections.abc import Iterable, Mapping

from compiler_opt.binary.call_graph import CallGraph
from compiler_opt.binary.stack import Chain, StackUse
from compiler_opt.binary.stack_hints import StackHints
from compiler_opt.toolchain.clang import Clang
from compiler_opt.toolchain.process import ToolError


@dataclasses.dataclass(frozen=True)
class StackOptions:
    hints: StackHints = dataclasses.field(default_factory=StackHints)
    # From -fstack-usage.
    compiled_frames: Mapping[str, int] = dataclasses.field(default_factory=dict)

    def for_programs(
        self, programs: Iterable[bytes], clang: Clang | None
    ) -> "StackOptions":
        return dataclasses.replace(self, hints=self.hints.for_programs(programs, clang))

    def use_of(self, program: bytes, caveats: list[str]) -> StackUse | None:
        try:
            return StackUse(CallGraph(program, self.hints, self.compiled_frames))
        except ToolError as error:
            caveats.append(f"The stack is not measured, since {error}.")
            return None


def deepest_chains(use: StackUse, entries: Mapping[str, list[str]]) -> dict[str, Chain]:
    chains = {e: c for e, names in entries.items() if (c := use.chain_from(names))}
    known = {function.name for function in use.known_entries} | {"main"}
    marked = {
        entry: dataclasses.replace(chain, is_guessed=entry not in known)
        for entry, chain in chains.items()
    }
    return dict(sorted(marked.items(), key=lambda e: (e[1].is_guessed, -e[1].bytes)))
