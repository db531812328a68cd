"""The deepest chain of calls from each of a program's entry points."""

import collections
import dataclasses
import functools
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from compiler_opt.base.documents import Count
from compiler_opt.binary.call_graph import CallGraph
from compiler_opt.binary.code.program import Function
from compiler_opt.binary.code.routine import Doubt, Reason
from compiler_opt.binary.image import stem_of

_BY_POINTER = "(any other function)"
# A compiler's library keeps several in one section, so unused ones are linked too.
_HELPER = re.compile(r"__(aeabi_|gnu_|riscv_|[a-z]+([sdt][fi]){1,2}\d?$)")
_NAMES_FOR_A_DOUBT = 5
# The paths through a cycle that are tried, for each of its functions.
_MOST_STEPS = 400
Edges = Mapping[Function, Mapping[Function, int]]


@dataclasses.dataclass(frozen=True)
class Chain:
    bytes: Count
    functions: tuple[str, ...]
    # What, anywhere below its start, makes `bytes` only a lower bound.
    doubts: tuple[str, ...] = ()
    # For each of those, the first few functions that have it.
    doubted: dict[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)
    # The bytes that each of `functions` adds.
    frames: tuple[int, ...] = ()
    # It is an entry point only since nothing is seen to call it, as with a callback.
    is_guessed: bool = False

    def reasons(self, name_of: Callable[[str], str] = str) -> str:
        """Its doubts, in words."""
        places = (", ".join(map(name_of, self.doubted.get(d, ()))) for d in self.doubts)
        pairs = zip(self.doubts, places, strict=True)
        return "; ".join(f"{doubt} in {at}" if at else doubt for doubt, at in pairs)


class _Need(NamedTuple):
    """The stack that is needed from a function's entry on."""

    bytes: int
    function: Function
    rest: "_Need | None" = None


class StackUse:
    def __init__(self, graph: CallGraph, less: Mapping[str, int] | None = None) -> None:
        """`less` asks what would be needed if these frames were so much smaller."""
        self.graph, self._less = graph, less or {}
        tasks = (f for name in graph.hints.tasks for f in graph.named.get(name, ()))
        handlers = (f for f in graph.program.functions if graph.routines[f].is_handler)
        self.known_entries = {*graph.entries, *graph.handlers, *handlers, *tasks}
        self._needs: dict[Function, _Need] = {}
        self._doubts: dict[Function, frozenset[Doubt]] = {}
        for group in _callees_first({f: r.calls for f, r in graph.routines.items()}):
            self._add(group)

    def _add(self, group: Collection[Function]) -> None:
        """The functions of a group can all reach each other."""
        routines, red_zone = self.graph.routines, self.graph.isa.red_zone
        doubts = set[Doubt]()
        # What each needs if it calls nothing in the group, and its calls within that.
        less = {f: self._less.get(f.name, 0) for f in group}
        alone = {f: _Need(routines[f].frame + red_zone - less[f], f) for f in group}
        within: dict[Function, dict[Function, int]] = {f: {} for f in group}
        for function in group:
            doubts |= routines[function].doubts
            for callee, whole_depth in routines[function].calls.items():
                depth = max(whole_depth - less[function], 0)
                if callee in within:
                    within[function][callee] = depth
                    continue
                doubts |= self._doubts[callee]
                alone[function] = _deeper(alone[function], depth, self._needs[callee])
        if not any(depth for calls in within.values() for depth in calls.values()):
            # Tail calls add nothing, however often they go round.
            needs = _by_shortest_paths(alone, within) if len(group) > 1 else alone
        elif not (needs := self._bounded(alone, within)):
            needs = _by_every_path(alone, within) or _by_shortest_paths(alone, within)
            doubts |= {Doubt(Reason.RECURSION, function.name) for function in group}
        self._needs |= needs
        self._doubts |= dict.fromkeys(group, _few_of(doubts))

    def _bounded(
        self, alone: Mapping[Function, _Need], within: Edges
    ) -> dict[Function, _Need]:
        """Empty unless each cycle has a function whose recursion a hint bounds."""
        limits = self.graph.hints.recursion
        bounds = {f: limits[n] for f in alone for n in f.names if n in limits}
        others = {f: [c for c in cs if c not in bounds] for f, cs in within.items()}
        order = list(_callees_first(others)) if bounds else []
        if len(order) < len(alone) or any(f in others[f] for f in others):
            return {}
        # Each turn allows one more call of a bounded function.
        fewer, needs = dict[Function, _Need](), dict[Function, _Need]()
        for _ in range(sum(bounds.values()) + 1):
            fewer, needs = needs, {}
            for (function,) in order:
                need = alone[function]
                for callee, depth in within[function].items():
                    if rest := (fewer if callee in bounds else needs).get(callee):
                        need = _deeper(need, depth, rest)
                needs[function] = need
        return needs | {function: fewer[function] for function in bounds}

    @functools.cached_property
    def _by_stem(self) -> dict[str, list[Function]]:
        found = collections.defaultdict[str, list[Function]](list)
        for name, functions in self.graph.named.items():
            found[stem_of(name)] += functions
        return found

    def depth_at(self, caller: str, callee: str | None) -> int:
        """What `caller` holds at that call, or else its whole frame, or 0."""
        routines = [self.graph.routines[f] for f in self._by_stem[stem_of(caller)]]
        calls = (call for routine in routines for call in routine.calls.items())
        depths = [
            n for f, n in calls if callee and stem_of(callee) in map(stem_of, f.names)
        ]
        return max(depths or [routine.frame for routine in routines], default=0)

    def entry_points(self, *, with_tables: bool = False) -> dict[str, list[str]]:
        """Each one's names, by its label. A hosted program's many are taken as one.

        `with_tables` adds the functions that are called only through a table or a hint.
        """
        graph, called = self.graph, set[Function]()
        for function, routine in graph.routines.items():
            callees = (
                routine.named if with_tables else routine.named.union(routine.calls)
            )
            called |= callees - {function}
        unused = (f for f in graph.program.functions if f not in called)
        roots = {*self.known_entries, *(f for f in unused if not _HELPER.match(f.name))}
        if graph.is_hosted:
            roots = {f for f in roots if "main" not in f.names}
        found = collections.defaultdict[str, list[str]](list)
        for function in sorted(roots, key=lambda function: function.name):
            is_apart = not graph.is_hosted or function.name in graph.hints.tasks
            found[function.name if is_apart else _BY_POINTER] += function.names
        has_main = graph.is_hosted and "main" in graph.named
        return ({"main": ["main"]} if has_main else {}) | found

    def chain_from(self, names: Iterable[str]) -> Chain | None:
        """The deepest from any of these functions, if it has one of them."""
        starts = [f for name in names for f in self.graph.named.get(name, ())]
        if not starts:
            return None
        needs = [max((self._needs[f] for f in starts), key=lambda need: need.bytes)]
        while needs[-1].rest:
            needs.append(needs[-1].rest)
        doubted = collections.defaultdict[str, tuple[str, ...]](tuple)
        for reason, name in sorted(
            _few_of({doubt for f in starts for doubt in self._doubts[f]})
        ):
            doubted[reason.value] += (name,) * bool(name)
        return Chain(
            needs[0].bytes,
            tuple(need.function.name for need in needs),
            tuple(doubted),
            dict(doubted),
            tuple(need.bytes - (need.rest.bytes if need.rest else 0) for need in needs),
        )


def _deeper(need: _Need, depth: int, callee: _Need) -> _Need:
    total = depth + callee.bytes
    return _Need(total, need.function, callee) if total > need.bytes else need


def _few_of(doubts: set[Doubt]) -> frozenset[Doubt]:
    """Each is handed up to every caller, so that all of them would take too long."""
    if len(doubts) <= _NAMES_FOR_A_DOUBT:
        return frozenset(doubts)
    by_reason = collections.defaultdict(list)
    for doubt in sorted(doubts):
        by_reason[doubt.reason].append(doubt)
    return frozenset(
        d for each in by_reason.values() for d in each[:_NAMES_FOR_A_DOUBT]
    )


def _by_every_path(
    alone: Mapping[Function, _Need], within: Edges
) -> dict[Function, _Need]:
    """The deepest chains that visit no function twice. Empty if there are too many."""
    steps_left = _MOST_STEPS * len(alone)

    def deepest(function: Function, visited: frozenset[Function]) -> _Need:
        nonlocal steps_left
        need = alone[function]
        for callee, depth in within[function].items():
            steps_left -= 1
            if callee not in visited and steps_left > 0:
                need = _deeper(need, depth, deepest(callee, visited | {callee}))
        return need

    if len(alone) > _MOST_STEPS:
        return {}
    needs = {function: deepest(function, frozenset([function])) for function in alone}
    return needs if steps_left > 0 else {}


def _by_shortest_paths(
    alone: Mapping[Function, _Need], within: Edges
) -> dict[Function, _Need]:
    """Each function's chain takes the fewest calls to the one that needs most."""
    callers = _reversed(within)
    last = max(alone.values(), key=lambda need: (need.bytes, need.function.name))
    needs, latest = {last.function: last}, [last.function]
    while latest:
        nearest: dict[Function, _Need] = {}
        for callee in latest:
            for caller in (each for each in callers[callee] if each not in needs):
                known = nearest.get(caller, alone[caller])
                nearest[caller] = _deeper(known, within[caller][callee], needs[callee])
        needs |= nearest
        latest = list(nearest)
    return needs


def _reversed(
    edges: Mapping[Function, Iterable[Function]],
) -> dict[Function, list[Function]]:
    callers = collections.defaultdict(list)
    for function, callees in edges.items():
        for callee in callees:
            callers[callee].append(function)
    return callers


def _callees_first(
    edges: Mapping[Function, Iterable[Function]],
) -> Iterator[list[Function]]:
    """The strongly connected groups, by Kosaraju's algorithm."""
    callers, seen = _reversed(edges), set[Function]()
    order = [each for start in edges for each in _finished(start, callers, seen)]
    seen = set()
    groups = (list(_finished(start, edges, seen)) for start in reversed(order))
    return filter(None, groups)


def _finished(
    first: Function, edges: Mapping[Function, Iterable[Function]], seen: set[Function]
) -> Iterator[Function]:
    """In post-order, without recursion: chains can be thousands of calls long."""
    path = [] if first in seen else [(first, iter(edges[first]))]
    seen.add(first)
    while path:
        if (new := next((n for n in path[-1][1] if n not in seen), None)) is None:
            yield path.pop()[0]
        else:
            seen.add(new)
            path.append((new, iter(edges[new])))
