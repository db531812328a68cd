"""Which functions a build has inlined into which."""

import collections
import os
import re
from collections.abc import Collection, Iterable

from compiler_opt.binary.elf import ElfFile, is_elf
from compiler_opt.binary.image import lasting_name
from compiler_opt.build.built import Built
from compiler_opt.problems.inlining.calls import Namer
from compiler_opt.recipe.trace import plain_name

# plugin/source/Inline/Notes.cpp writes these.
_NOTE = re.compile(r"compiler_opt (inlines|keeps)\t([^\0\t]+)\t([^\0]+)")


class InlinedCalls:
    def __init__(self, calls: Iterable[tuple[str, str, bool]]) -> None:
        """Takes each decision's callee and caller, and whether it inlined."""
        self._callees = collections.defaultdict[str, set[str]](set)
        self._inlined = collections.defaultdict[str, set[str]](set)
        self._holders = collections.defaultdict[str, set[str]](set)
        for *names, is_inlined in calls:
            callee, caller = map(lasting_name, names)
            self._callees[caller].add(callee)
            if is_inlined:
                self._inlined[caller].add(callee)
                self._holders[callee].add(caller)

    @classmethod
    def recorded_in(cls, built: Built) -> "InlinedCalls":
        """Only those in code for size, and under LTO only those of the link."""
        calls = Namer(built).all_calls(built.recorded.values())
        return cls(
            (plain_name(c.callee), plain_name(c.caller), c.inlined) for c in calls
        )

    @classmethod
    def noted_in(cls, built: Built) -> "InlinedCalls":
        """All of them, for a build with the flag `note-inlining`."""
        notes = []
        for link in built.links.values():
            if is_elf(data := link.file.path.read_bytes()):
                elf = ElfFile(data)
                if comments := elf.section_named(b".comment"):
                    notes += _NOTE.findall(os.fsdecode(elf.contents(comments)))
        return cls(
            (callee, caller, verb == "inlines") for verb, callee, caller in notes
        )

    @property
    def callees(self) -> set[str]:
        return set[str]().union(*self._callees.values())

    def inlined_into(self, names: Collection[str]) -> set[str]:
        """With those functions themselves."""
        return _reached(names, self._inlined)

    def holding(self, names: Collection[str]) -> set[str]:
        """Those functions, and all that they are inlined into."""
        return _reached(names, self._holders)

    def with_callees(self, names: Collection[str]) -> set[str]:
        """And all that they call, since a callee that changes may be inlined."""
        merged = self.inlined_into(names)
        return merged.union(*(self._callees[name] for name in merged))


def _reached(names: Collection[str], edges: dict[str, set[str]]) -> set[str]:
    found, waiting = set(names), list(names)
    while waiting:
        waiting += (new := edges.get(waiting.pop(), set()) - found)
        found |= new
    return found
