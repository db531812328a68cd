"""The chain of references that keeps a symbol in a linked program."""

import bisect
import collections
import heapq
import os
from collections.abc import Iterator
from typing import NamedTuple

from compiler_opt.binary import elf as _elf
from compiler_opt.binary.call_graph import CallGraph
from compiler_opt.binary.image import lasting_name

_START_UP_LISTS = (b".preinit_array", b".init_array", b".fini_array", b".ctors")
# A number may only look like an address, so surer references are preferred.
_SURE, _LIKELY, _POSSIBLE = 1, 4, 64


class Link(NamedTuple):
    # How the one before leads here. For the first, why it is kept.
    how: str
    name: str


class _Node(NamedTuple):
    start: int
    end: int
    name: str
    section: int
    is_function: bool


class References:
    def __init__(self, graph: CallGraph) -> None:
        """`graph` must have been made with `wants_mentions`."""
        self._graph, self._elf = graph, graph.program.elf
        self._functions = {
            f: _Node(f.start, f.extent.stop, f.name, f.section, True)
            for f in graph.routines
        }
        self._routines = {self._functions[f]: r for f, r in graph.routines.items()}
        self._data = sorted(self._data_nodes())
        self.named = collections.defaultdict[str, list[_Node]](list)
        for node in self._data:
            self.named[node.name].append(node)
        for name, functions in graph.named.items():
            self.named[name] += [self._functions[f] for f in functions]
        self._reached: dict[_Node, tuple[str, _Node | None]] = {}
        self._search(dict(self._roots()))
        every = [*self._functions.values(), *self._data]
        rest = [node for node in every if node not in self._reached]
        wanted = {e for node in rest for *_, e in self._edges(node) if e != node}
        reason = (
            "has no reference that we can find. KEEP, a section that it shares, or a "
            "link without --gc-sections keeps it"
        )
        self._search({node: reason for node in rest if node not in wanted})
        self._search({node: reason for node in rest if node not in self._reached})

    def chains_to(self, name: str) -> Iterator[list[Link]]:
        """One for each symbol of that name."""
        for last in self.named[name]:
            chain: list[Link] = []
            node: _Node | None = last
            while node:
                how, before = self._reached[node]
                chain.append(Link(how, node.name if chain else name))
                node = before
            yield chain[::-1]

    def _data_nodes(self) -> Iterator[_Node]:
        elf, taken = self._elf, set[int]()
        for s in elf.symbols:
            is_placed = 0 < s.section < len(elf.sections) and s.type != _elf.STT_TLS
            if s.size and is_placed and not s.is_function:
                name = lasting_name(os.fsdecode(elf.symbol_name(s)))
                yield _Node(s.value, s.value + s.size, name, s.section, False)
                taken.add(s.value)
        for index, section in enumerate(elf.sections):
            title = elf.section_name(section)
            if title in _START_UP_LISTS and section.address not in taken:
                yield _Node(section.address, section.end, title.decode(), index, False)

    def _roots(self) -> Iterator[tuple[_Node, str]]:
        graph, elf = self._graph, self._elf
        for node in self._data:
            if elf.section_name(elf.sections[node.section]) in _START_UP_LISTS:
                yield node, "is a list of functions that run at the start or the end"
        for name, symbol in elf.dynamic_symbols:
            for node in self.named.get(os.fsdecode(name), ()) if symbol.section else ():
                yield node, "is exported"
        yield from (
            (self._functions[f], "is in the vector table") for f in graph.handlers
        )
        yield from ((self._functions[f], "is the entry point") for f in graph.entries)

    def _search(self, roots: dict[_Node, str]) -> None:
        """By Dijkstra's algorithm."""
        waiting = sorted((0, node, how, node) for node, how in roots.items())
        while waiting:
            cost, node, how, before = heapq.heappop(waiting)
            if node in self._reached:
                continue
            self._reached[node] = how, before if cost else None
            for more, verb, other in self._edges(node):
                if other not in self._reached:
                    heapq.heappush(waiting, (cost + more, other, verb, node))

    def _edges(self, node: _Node) -> Iterator[tuple[int, str, _Node]]:
        if routine := self._routines.get(node):
            for callee in routine.named.union(routine.calls):
                cost = _SURE if callee in routine.named else _POSSIBLE
                if callee in self._functions:
                    yield cost, "calls", self._functions[callee]
        addresses = routine.mentions if routine else self._words_in(node)
        verb = "uses" if routine else "points to"
        for address in filter(None, addresses):
            yield from ((cost, verb, other) for cost, other in self._at(address))

    def _words_in(self, node: _Node) -> Iterator[int]:
        elf, size = self._elf, self._elf.word_size
        section = elf.sections[node.section]
        stop = min(node.end, section.end) if section.is_stored else 0
        for place in range(node.start + -node.start % size, stop - size + 1, size):
            word = int.from_bytes(elf.bytes_in(section, place, size), "little")
            yield elf.relocated_words.get(place, word) or 0

    def _at(self, address: int) -> Iterator[tuple[int, _Node]]:
        program = self._graph.program
        if self._graph.constants.is_function(address):
            for function in program.functions_at(self._elf.code_address(address)):
                if function in self._functions:
                    yield _LIKELY, self._functions[function]
        position = bisect.bisect(self._data, address, key=lambda node: node.start)
        if position and address < (node := self._data[position - 1]).end:
            yield _LIKELY * (1 if address == node.start else 2), node
