"""Where each byte of a linked program is stored, where it runs, and in which region.

Every figure of flash and RAM comes from here.
"""

import collections
import dataclasses
import functools
import itertools
import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from compiler_opt.binary import elf as _elf
from compiler_opt.binary.layout import DeclaredRegion, Layout
from compiler_opt.binary.regions import Region
from compiler_opt.binary.sizes import Size

LOADER_TABLES = re.compile(
    r"\.(interp|dyn(sym|str|amic)|(gnu\.)?hash|gnu\.version|rel[ar]?\.|i?plt|got"
    r"|relro_padding)"
)
_VARIABLES = re.compile(r"\.?[st]?(data|bss)$|\.?noinit$")
_RESERVE = re.compile("heap|stack", re.IGNORECASE)
_NAMED_AS_FLASH = re.compile("flash|rom|nvm|otp|program|param", re.IGNORECASE)
_NAMED_AS_RAM = re.compile("ram|tcm|ccm|ddr", re.IGNORECASE)
# Without a script: sections this far apart are in different regions, and those that
# are nearer than the second are in the same kind of memory.
_APART, _SAME_MEMORY = 1 << 12, 1 << 24
# A smaller gap is for alignment. A heap that ends on the second was made to end there.
_LEAST_ROOM, _ROUND = 32, 256


@dataclasses.dataclass
class Span:
    """One section of the image."""

    name: str
    index: int
    section: _elf.Section
    # None if the image does not hold its bytes.
    load_address: int | None
    # By name. One that no script declares is named after its first address.
    region: str = ""
    load_region: str = ""
    is_in_ram: bool = False
    # It runs at the same place as a larger one, and so takes no more memory.
    is_overlaid: bool = False
    # The bytes at its end that only fill what others have left.
    free: int = 0

    @property
    def is_copied(self) -> bool:
        return self.load_address not in (None, self.section.address)

    @property
    def used(self) -> int:
        return self.section.size - self.free

    @property
    def takes_ram(self) -> bool:
        return self.is_in_ram and not self.is_overlaid


class _Place(NamedTuple):
    """A span, where it runs or where it is stored."""

    start: int
    span: Span
    is_copy: bool

    @property
    def end(self) -> int:
        return self.start + self.span.section.size


def is_hosted(elf: _elf.ElfFile) -> bool:
    """Whether an operating system loads it, and gives it a stack."""
    return any(
        s.type == _elf.SHT_DYNAMIC or elf.section_name(s) == b".note.ABI-tag"
        for s in elf.sections
    )


class MemoryMap:
    def __init__(self, elf: _elf.ElfFile, layout: Layout | None = None) -> None:
        self.elf, self._layout = elf, layout or Layout()
        self.spans = [
            Span(
                os.fsdecode(elf.section_name(section)),
                index,
                section,
                elf.load_address(section) if section.is_stored else None,
            )
            for index, section in enumerate(elf.sections)
            if section.flags & _elf.SHF_ALLOC
        ]
        # Only those that are declared, and the gaps that an image of them must fill.
        self.regions: tuple[Region, ...] = ()
        self.padding = 0
        if is_hosted(elf) and not self._layout.regions:
            for span in self.spans:
                is_writable = not span.section.is_text
                span.is_in_ram = is_writable and not LOADER_TABLES.match(span.name)
            return
        declared = {region.name: region for region in self._layout.regions}
        places = self._places_by_region(declared)
        self._find_ram(places, declared)
        uses = {name: self._use(places[name], declared.get(name)) for name in places}
        self.regions = tuple(
            uses.get(name) or Region(name, 0, region.length, region.origin)
            for name, region in declared.items()
        )

    @property
    def ram(self) -> int:
        return sum(span.used for span in self.spans if span.takes_ram)

    @property
    def filler(self) -> Size:
        """The free room that llvm-size counts as text or data."""
        return Size(
            sum(span.free for span in self.spans if span.section.is_text),
            sum(span.free for span in self.spans if span.section.is_data),
        )

    @property
    def image_bytes(self) -> int:
        """The length of what `objcopy -O binary` writes."""
        stored = [
            (span.load_address, span.load_address + span.section.size)
            for span in self.spans
            if span.load_address is not None and span.section.size
        ]
        return max(end for _, end in stored) - min(stored)[0] if stored else 0

    def _places_by_region(
        self, declared: dict[str, DeclaredRegion]
    ) -> dict[str, list[_Place]]:
        places = []
        for span in self.spans:
            # Each thread has its own zeroes elsewhere. Here they take no addresses.
            if span.section.is_stored or not span.section.flags & _elf.SHF_TLS:
                places.append(_Place(span.section.address, span, False))
            if span.is_copied and span.load_address is not None:
                places.append(_Place(span.load_address, span, True))
        places.sort(key=lambda p: (p.start, -p.span.section.size, p.span.index))
        found = collections.defaultdict[str, list[_Place]](list)
        name, end = "", -_APART
        for place in places:
            if own := self._declared_for(place, declared):
                name = own
            elif not place.span.section.size:
                continue
            elif place.start - end >= (_LEAST_ROOM if name in declared else _APART):
                name = hex(place.start)
            found[name].append(place)
            end = max(each.end for each in found[name][-2:])
            if not place.is_copy:
                place.span.region = name
            if place.span.load_address == place.start:
                place.span.load_region = name
        return found

    def _declared_for(self, place: _Place, declared: dict[str, DeclaredRegion]) -> str:
        """A section that overflows its region is known to be there by the script."""
        named = self._layout.stored_in if place.is_copy else self._layout.runs_in
        region = declared.get(named.get(place.span.name, ""))
        if region and 0 <= place.start - region.origin < region.length + _SAME_MEMORY:
            return region.name
        holders = (
            r for r in declared.values() if 0 <= place.start - r.origin < r.length
        )
        return min(holders, key=lambda r: r.length, default=("",))[0]

    def _find_ram(
        self, places: dict[str, list[_Place]], declared: dict[str, DeclaredRegion]
    ) -> None:
        kinds = {name: _is_ram(places[name], declared.get(name)) for name in places}
        known = [
            (places[n][0].start, kind) for n, kind in kinds.items() if kind is not None
        ]
        for name, own in places.items():
            if (is_ram := kinds[name]) is None:
                near = [(abs(start - own[0].start), kind) for start, kind in known]
                distance, is_ram = min(near, default=(0, True))
                is_ram = is_ram or distance >= _SAME_MEMORY or name in declared
            for place in own:
                place.span.is_in_ram |= bool(is_ram) and not place.is_copy

    def _use(self, places: Sequence[_Place], region: DeclaredRegion | None) -> Region:
        region = region or DeclaredRegion("", places[0].start, 0)
        self._find_stretched(places, region)
        # Growth pushes into the gaps that follow the bulk of the program, not others.
        contents = [p for p in places if not _RESERVE.search(p.span.name)] or places
        bulk = max(contents, key=lambda place: place.span.used)
        used, free = places[0].start - region.origin, dict[str, int]()
        previous: _Place | None = None
        gaps, has_stored = 0, False
        for place in places:
            span, gap = place.span, place.start - previous.end if previous else 0
            if previous and previous.start == place.start < previous.end:
                span.is_overlaid |= not place.is_copy
                continue
            if (
                gap >= max(span.section.alignment, _LEAST_ROOM)
                and place.start > bulk.start
            ):
                free[f"before {span.name}"] = gap
            elif gap > 0:
                used, gaps = used + gap, gaps + gap * has_stored
            if span.free:
                free[f"in {span.name}"] = span.free
            if span.load_address == place.start and span.section.size:
                self.padding, gaps, has_stored = self.padding + gaps, 0, True
            used, previous = used + span.used, place
        return Region(region.name, used, region.length, region.origin, free)

    def _find_stretched(self, places: Sequence[_Place], region: DeclaredRegion) -> None:
        """Finds the heap, stack or filler that takes whatever room is left."""
        for place in places[1:] if self._layout.stretched else ():
            if place.span.name in (self._layout.stretched or ()):
                place.span.free = self._empty_end(place.span)
        if any(place.span.free for place in places):
            return
        # The last sections with nothing in them, if they follow the others at once.
        last = list(itertools.takewhile(self._is_empty, reversed(places[1:])))[::-1]
        before = places[-len(last) - 1]
        if not last or last[0].start - before.end >= max(
            last[0].span.section.alignment, _LEAST_ROOM
        ):
            return
        heaps = [place for place in last if "heap" in place.span.name.lower()]
        chosen = max(heaps or last, key=lambda place: place.span.section.size)
        is_joined = all(
            b.start - a.end < _LEAST_ROOM for a, b in itertools.pairwise(last)
        )
        is_to_the_end = is_joined and last[-1].end == region.origin + region.length
        if is_to_the_end or (
            self._layout.stretched is None and self._seems_stretched(chosen.span)
        ):
            chosen.span.free = chosen.span.section.size

    def _seems_stretched(self, span: Span) -> bool:
        """It ends at a round address, and no symbol of the script's gives its size."""
        sizes = {s.value for s in self.elf.symbols if s.section == _elf.SHN_ABS}
        return bool(_RESERVE.search(span.name)) and not (
            span.section.end % _ROUND or span.section.size in sizes
        )

    def _is_empty(self, place: _Place) -> bool:
        span = place.span
        if span.section.is_stored or _VARIABLES.match(span.name):
            return not span.section.size
        has_symbols = bool(self._symbol_ends)
        is_unnamed = has_symbols or bool(_RESERVE.search(span.name))
        return is_unnamed and span.index not in self._symbol_ends

    def _empty_end(self, span: Span) -> int:
        if not span.section.is_stored:
            last = self._symbol_ends.get(span.index, span.section.address)
            return max(span.section.end - last, 0)
        # A filler ends with a byte or a checksum, or else it would not be stored.
        filled = self.elf.contents(span.section)[:-4]
        return len(filled) - len(filled.rstrip(filled[-1:]))

    @functools.cached_property
    def _symbol_ends(self) -> dict[int, int]:
        ends = collections.defaultdict[int, int](int)
        for symbol in (each for each in self.elf.symbols if each.size):
            ends[symbol.section] = max(ends[symbol.section], symbol.value + symbol.size)
        return ends


def _is_ram(places: Sequence[_Place], region: DeclaredRegion | None) -> bool | None:
    """By the surest sign that it has. None if it has only what could be in either."""
    running = [place.span for place in places if not place.is_copy]
    name, attributes = (region.name, region.attributes) if region else ("", "")
    if any(_VARIABLES.match(span.name) and span.section.size for span in running):
        return True
    if _NAMED_AS_FLASH.search(name) or len(running) < len(places):
        return bool(_NAMED_AS_RAM.search(name) and not _NAMED_AS_FLASH.search(name))
    if _NAMED_AS_RAM.search(name) or any(span.is_copied for span in running):
        return True
    if any(span.section.is_text and span.section.is_stored for span in running):
        return False
    return "w" in attributes.partition("!")[0] if attributes else None
