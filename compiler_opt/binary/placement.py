"""Where a linked program's symbols lie, and which calls cross between places."""

import collections
import os
import re
from typing import NamedTuple

from compiler_opt.binary import elf as _elf
from compiler_opt.binary.call_graph import CallGraph
from compiler_opt.binary.image import lasting_name
from compiler_opt.binary.memory_map import MemoryMap

_USUAL_SECTION = re.compile(
    r"\.(text(\.(hot|unlikely|startup|exit|split|unknown))?|init|fini|i?plt.*|got.*"
    r"|[ls]?rodata|[lst]?data|[lst]?bss|(data|bss)\.rel\.ro|(pre)?(init|fini)_array"
    r"|[cd]tors|eh_frame.*|gcc_except_table|ARM\.ex.*)"
)
# lld and GNU ld name a stub for a far call after its target.
_STUB = re.compile(r"__\w+?Thunk_(.+)|__(.+)_(?:veneer|from_thumb|from_arm)")
# The compiler numbers these anew in every build.
_MADE_UP = re.compile(r"OUTLINED_FUNCTION_|compiler_opt\.outlined|\.L")
_USUAL_PLACE = "its usual section"


class Placed(NamedTuple):
    place: str
    address: int
    size: int
    is_function: bool


class Crossing(NamedTuple):
    """The calls from one place of a function in another."""

    origin: str
    callee: str
    destination: str


class Placement:
    """A place is a section with a name of the user's, or else a memory region."""

    def __init__(self, memory: MemoryMap) -> None:
        elf = memory.elf
        names = [os.fsdecode(elf.section_name(section)) for section in elf.sections]
        sections = dict(zip(names, elf.sections, strict=True))
        self.section_bytes = {
            name: section.size
            for name, section in sections.items()
            if section.is_text or section.is_data
            if not (
                section.flags & _elf.SHF_EXECINSTR or _USUAL_SECTION.fullmatch(name)
            )
        }
        places, declared = list(names), {region.name for region in memory.regions}
        usual = set[str]()
        for span in (s for s in memory.spans if _USUAL_SECTION.fullmatch(s.name)):
            places[span.index] = (
                span.region if span.region in declared else _USUAL_PLACE
            )
            usual |= {places[span.index]} if span.name == ".text" else set()
        self.symbols = collections.defaultdict[str, list[Placed]](list)
        # The code generator may call a function that is still bitcode in an archive. It
        # is then too late to compile that, and lld silently gives it this value.
        self.at_address_zero = {
            os.fsdecode(elf.symbol_name(symbol))
            for symbol in elf.symbols
            if symbol.section == _elf.SHN_ABS and not (symbol.value or symbol.type)
        }
        code = collections.Counter[str]()
        for symbol in elf.symbols:
            if not (symbol.size and 0 < symbol.section < len(places)):
                continue
            name = lasting_name(os.fsdecode(elf.symbol_name(symbol)))
            place, is_code = places[symbol.section], symbol.is_function
            code[place] += symbol.size * is_code
            if not (_MADE_UP.match(name) or _STUB.fullmatch(name)):
                address = elf.code_address(symbol.value) if is_code else symbol.value
                self.symbols[name].append(Placed(place, address, symbol.size, is_code))
        # Where code goes unless the user says otherwise, and where else there is some.
        ranked = [place for place, size in code.most_common() if size]
        usual = {*usual, _USUAL_PLACE}.intersection(ranked) or set(ranked[:1])
        self.special_code_places = set(ranked) - usual

    def places_of(self, name: str) -> set[str]:
        return {each.place for each in self.symbols.get(name, ())}

    def crossings(self, graph: CallGraph) -> dict[Crossing, set[str]]:
        """Each with its callers. A folded function counts under all of its names."""
        at = collections.defaultdict[int, set[tuple[str, str]]](set)
        for name, copies in self.symbols.items():
            for each in (copy for copy in copies if copy.is_function):
                at[each.address].add((name, each.place))
        found = collections.defaultdict[Crossing, set[str]](set)
        for function, routine in graph.routines.items():
            for target in routine.named:
                callees = at.get(target.start) or self._behind(target.name)
                for caller, origin in at.get(function.start, ()):
                    for callee, place in callees:
                        if place != origin:
                            found[Crossing(origin, callee, place)].add(caller)
        return found

    def aliases_of(self, name: str) -> set[str]:
        addresses = {each.address for each in self.symbols.get(name, ())}
        return {
            other
            for other, copies in self.symbols.items()
            if any(each.address in addresses for each in copies)
        }

    def _behind(self, stub: str) -> set[tuple[str, str]]:
        found = _STUB.fullmatch(stub)
        name = lasting_name(found[1] or found[2]) if found else ""
        return {(name, place) for place in self.places_of(name)}
