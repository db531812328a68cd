"""The deepest chain of calls from each of a program's entry points."""

import collections
import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from compiler_opt.base.documents import Count
from compiler_opt.binary.call_graph import CallGraph, Routine

_BY_POINTER = "(any other function)"


@dataclasses.dataclass(frozen=True)
class Chain:
    bytes: Count
    functions: tuple[str, ...]
    # What, anywhere below its start, makes `bytes` only a lower bound.
    doubts: tuple[str, ...] = ()


class _Need(NamedTuple):
    bytes: int
    # The next routine of the chain, and its own need there.
    rest: "tuple[int, _Need] | None" = None


class StackUse:
    def __init__(self, graph: CallGraph) -> None:
        self.graph, routines = graph, graph.routines
        self._needs: dict[int, _Need] = {}
        self._doubts: dict[int, frozenset[str]] = {}
        for group in _callees_first(routines):
            self._add(group)

    def _add(self, group: Sequence[int]) -> None:
        """A cycle counts as one call within it: the number of turns is unknown."""
        routines, members = self.graph.routines, set(group)
        doubts = set[str]().union(*(routines[start].doubts for start in group))
        alone = {}
        for start in group:
            alone[start] = _Need(routines[start].frame + self.graph.isa.red_zone)
            for callee, depth in routines[start].calls.items():
                if callee in members:
                    doubts.add("recursion")
                    continue
                doubts |= self._doubts[callee]
                if (need := self._needs[callee]).bytes + depth > alone[start].bytes:
                    alone[start] = _Need(need.bytes + depth, (callee, need))
        deepest = max(group, key=lambda start: alone[start].bytes)
        for start in group:
            calls, need = routines[start].calls, alone[start]
            if start != deepest:
                depth = min(calls[callee] for callee in calls.keys() & members)
                need = _Need(depth + alone[deepest].bytes, (deepest, alone[deepest]))
            self._needs[start] = (
                need if need.bytes > alone[start].bytes else alone[start]
            )
            self._doubts[start] = frozenset(doubts)

    def entry_points(self) -> dict[str, list[str]]:
        """What no call leads to. A hosted program's many are taken as one."""
        graph, routines = self.graph, self.graph.routines
        called = {c for start, r in routines.items() for c in r.calls if c != start}
        # Folded functions have one place, and may later part.
        roots = sorted(
            name
            for name, starts in graph.places.items()
            if not called.issuperset(starts) or graph.entry in starts
        )
        if not graph.is_hosted:
            return {name: [name] for name in roots}
        main = {"main": ["main"]} if "main" in graph.places else {}
        return main | {_BY_POINTER: [name for name in roots if name != "main"]}

    def chain_from(self, names: Iterable[str]) -> Chain | None:
        """The deepest from any of these functions, if it has one of them."""
        starts = [start for name in names for start in self.graph.places.get(name, ())]
        if not starts:
            return None
        first = max(starts, key=lambda start: self._needs[start].bytes)
        functions, link = [], _Need(0, (first, self._needs[first])).rest
        while link:
            functions.append(self.graph.routines[link[0]].name)
            link = link[1].rest
        doubts = frozenset[str]().union(*(self._doubts[start] for start in starts))
        return Chain(self._needs[first].bytes, tuple(functions), tuple(sorted(doubts)))


def _callees_first(routines: Mapping[int, Routine]) -> Iterator[list[int]]:
    """The strongly connected groups, by Kosaraju's algorithm."""
    callers = collections.defaultdict(list)
    for start, routine in routines.items():
        for callee in routine.calls:
            callers[callee].append(start)
    seen = set[int]()
    order = [each for start in routines for each in _finished(start, callers, seen)]
    callees, seen = {start: r.calls for start, r in routines.items()}, set()
    groups = (list(_finished(start, callees, seen)) for start in reversed(order))
    return filter(None, groups)


def _finished(
    first: int, edges: Mapping[int, Iterable[int]], seen: set[int]
) -> Iterator[int]:
    """In post-order, without recursion: chains can be thousands of calls long."""
    path = [] if first in seen else [(first, iter(edges[first]))]
    seen.add(first)
    while path:
        if (new := next((n for n in path[-1][1] if n not in seen), None)) is None:
            yield path.pop()[0]
        else:
            seen.add(new)
            path.append((new, iter(edges[new])))
