"""A linked program's functions, their instructions, and its constant tables."""

import bisect
import collections
import dataclasses
import functools
import itertools
import os
import re
from collections.abc import Iterator, Sequence

from compiler_opt.binary import elf as _elf
from compiler_opt.binary.code.aarch64 import AArch64
from compiler_opt.binary.code.arm import Arm
from compiler_opt.binary.code.instruction import SP, Flow, Instruction
from compiler_opt.binary.code.instruction_set import InstructionSet
from compiler_opt.binary.code.riscv import RiscV
from compiler_opt.binary.code.x86 import X86
from compiler_opt.binary.image import lasting_name
from compiler_opt.toolchain.process import ToolError

# These say whether Arm code, Thumb code, other code or data starts at their address.
_MAPPING_SYMBOL = re.compile(r"\$(?:([atd])(?:\..*)?|(x).*)")
OUTLINED = re.compile(r"OUTLINED_FUNCTION_|compiler_opt\.outlined")
_STUBS_FOR_LIBRARIES = re.compile(rb"\.i?plt")
_MICROCONTROLLER_PROFILE = b"\x07M"
_HANDLERS_OF_EXCEPTIONS = ("__gxx_personality", "rust_eh_personality")


@dataclasses.dataclass(eq=False)
class Function:
    # The most telling is first.
    names: list[str]
    start: int
    # Its symbol's bytes. They begin before `start` if that is in the symbol's middle.
    extent: range
    section: int

    @property
    def name(self) -> str:
        return self.names[0]


class Body:
    """The decoded instructions of an extent, in order."""

    def __init__(self, rows: list[tuple[int, int, Instruction]]) -> None:
        self.rows = rows
        self.index = {row[0]: number for number, row in enumerate(rows)}
        distinct, jump = {row[2] for row in rows}, Flow.JUMP
        self.jump_targets = {each.target for each in distinct if each.flow is jump}
        self.compares_stack = any(
            SP in each.compares for each in distinct if each.compares
        )
        self.written = {name for each in distinct for name in each.writes}
        self.restored = {
            name for each in distinct if each.restores for name in each.writes
        }
        # Thumb-1 restores its high registers by way of low ones.
        moves = (each for each in distinct if each.reads[1:] == (0,))
        self.restored |= {e.writes[0] for e in moves if e.reads[0] in self.restored}


# They are kept, since most of what one build decodes is in the next too.
_arm, _aarch64, _risc_v, _x86 = map(functools.cache, (Arm, AArch64, RiscV, X86))


class Program:
    def __init__(self, elf: _elf.ElfFile) -> None:
        """Raises ToolError for a processor that we do not know."""
        self.elf, self.isa = elf, _instruction_set(elf, is_thumb=True)
        self._labels = dict[tuple[int, int], str]()
        self._mappings = collections.defaultdict[int, list[tuple[int, str]]](list)
        self._symbols = collections.defaultdict[int, list[Function]](list)
        self._read_symbols()
        self.is_stripped = not self._symbols
        self._code_sections = [
            (number, section)
            for number, section in enumerate(elf.sections)
            if section.is_stored
            and (section.flags & _elf.SHF_EXECINSTR or number in self._symbols)
            and not _STUBS_FOR_LIBRARIES.match(elf.section_name(section))
        ]
        if self.is_stripped:
            self._find_functions()
        self._starts = {n: [f.start for f in fs] for n, fs in self._symbols.items()}
        self.functions = [f for each in self._symbols.values() for f in each]
        self.starts = {function.start for function in self.functions}
        self._by_start = {(f.section, f.start): f for f in self.functions}
        self.has_exceptions = any(
            f.name.startswith(_HANDLERS_OF_EXCEPTIONS) for f in self.functions
        ) or bool(elf.section_named(b".gcc_except_table"))

    def _read_symbols(self) -> None:
        elf, found = self.elf, collections.defaultdict(list)
        for symbol in elf.symbols:
            if not 0 < symbol.section < len(elf.sections):
                continue
            name = os.fsdecode(elf.symbol_name(symbol))
            if symbol.is_function:
                rank = symbol.is_weak, not symbol.size, name.startswith("_"), name
                place = symbol.section, elf.code_address(symbol.value)
                found[place].append((rank, symbol))
            elif mapping := _MAPPING_SYMBOL.fullmatch(name):
                kind = mapping[1] or mapping[2]
                self._mappings[symbol.section].append((symbol.value, kind))
            elif not symbol.type and not name.startswith(".L"):
                self._labels[symbol.section, elf.code_address(symbol.value)] = name
        for marks in self._mappings.values():
            marks.sort(key=lambda mark: mark[0])
        places = sorted(found)
        for (section, start), following in itertools.zip_longest(places, places[1:]):
            symbols, end = sorted(found[section, start]), elf.sections[section].end
            # Assembly often gives no size.
            if size := max(symbol.size for _, symbol in symbols):
                end = min(start + size, end)
            elif following and following[0] == section:
                end = following[1]
            names = [lasting_name(rank[-1]) for rank, _ in symbols]
            if start < end and elf.sections[section].is_stored:
                self._symbols[section].append(
                    Function(names, start, range(start, end), section)
                )

    def _find_functions(self) -> None:
        """Without symbols, a function starts wherever a call leads."""
        starts = {self.elf.code_address(self.elf.entry)}
        for number, section in self._code_sections:
            rows = self._decoded(number, range(section.address, section.end))
            calls = (each.target for *_, each in rows if each.flow is Flow.CALL)
            starts.update(target for target in calls if isinstance(target, int))
        for number, section in self._code_sections:
            own = sorted(s for s in starts if section.address <= s < section.end)
            self._symbols[number] = [
                Function([hex(start)], start, range(start, end), number)
                for start, end in itertools.pairwise([*own, section.end])
            ]

    def function_starting(self, address: int, section: int) -> Function | None:
        found = self._by_start.get((section, address))
        return found if found and found.extent.start == address else None

    def functions_at(self, address: int, section: int = 0) -> list[Function]:
        """What a call from that section can reach. Only overlays give several."""
        if found := self._by_start.get((section, address)):
            return [found]
        holders = [n for n, s in self._code_sections if s.address <= address < s.end]
        if section in holders:
            holders = [section]
        starting = [n for n in holders if (n, address) in self._by_start]
        return [self._starting_at(n, address) for n in starting or holders]

    def _starting_at(self, section: int, address: int) -> Function:
        if (section, address) not in self._by_start:
            starts = self._starts.get(section, [])
            position = bisect.bisect(starts, address)
            before = self._symbols[section][position - 1] if position else None
            if before and address in before.extent:
                name, extent = before.name, before.extent
                if OUTLINED.match(name):  # Our outliner's pieces share one symbol.
                    extent = self._straight_run(section, range(address, extent.stop))
            else:
                end = [*starts[position : position + 1], self.elf.sections[section].end]
                name, extent = hex(address), range(address, end[0])
            name = self._labels.get((section, address), name)
            self._by_start[section, address] = Function(
                [name], address, extent, section
            )
        return self._by_start[section, address]

    def _straight_run(self, section: int, most: range) -> range:
        """Up to the first jump that has no condition."""
        for length in (64, 1024, len(most)):
            for _, end, each in self._decoded(section, most[:length]):
                if each.flow is Flow.JUMP and not each.condition:
                    return range(most.start, end)
        return most

    def body_of(self, function: Function) -> Body:
        return Body(list(self._decoded(function.section, function.extent)))

    def _decoded(
        self, section: int, extent: range
    ) -> Iterator[tuple[int, int, Instruction]]:
        header = self.elf.sections[section]
        for part, kind in self._parts(section, extent):
            if kind == "d":
                yield part.start, part.stop, self.isa.marker(Flow.DATA)
                continue
            isa = (
                _instruction_set(self.elf, is_thumb=False) if kind == "a" else self.isa
            )
            code = self.elf.bytes_in(header, part.start, len(part))
            yield from isa.decode(code, part.start)

    def _parts(self, section: int, extent: range) -> Iterator[tuple[range, str]]:
        """Cuts an extent where code and data take turns."""
        marks: Sequence[tuple[int, str]] = self._mappings.get(section, ())
        first = bisect.bisect(marks, extent.start, key=lambda mark: mark[0])
        last = bisect.bisect_left(marks, extent.stop, key=lambda mark: mark[0])
        is_a32 = self.elf.machine == _elf.EM_ARM and not self.elf.entry & 1
        start, kind = extent.start, marks[first - 1][1] if first else "ta"[is_a32]
        for address, following in [*marks[first:last], (extent.stop, "")]:
            if following != kind:
                if address > start:
                    yield range(start, address), kind
                start, kind = address, following


def _instruction_set(elf: _elf.ElfFile, is_thumb: bool) -> InstructionSet:
    def attributes(name: bytes) -> bytes:
        section = elf.section_named(name)
        return elf.contents(section) if section else b""

    if elf.byte_order == "<":
        if elf.machine == _elf.EM_ARM:
            profile = _MICROCONTROLLER_PROFILE in attributes(b".ARM.attributes")
            return _arm(is_thumb, profile and is_thumb)
        if elf.machine == _elf.EM_RISCV:
            return _risc_v(elf.word_size, b"_zcmp" in attributes(b".riscv.attributes"))
        if elf.is_wide and elf.machine in (_elf.EM_AARCH64, _elf.EM_X86_64):
            return _aarch64() if elf.machine == _elf.EM_AARCH64 else _x86()
    raise ToolError(
        "we follow calls only on little-endian x86-64, Arm, AArch64 and RISC-V"
    )
