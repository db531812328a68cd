"""Which functions and blocks are hot, by the counts of one run."""

import bisect
import collections
import dataclasses
import itertools
import os
import re
from collections.abc import Mapping

from compiler_opt.binary.elf import ElfFile, is_elf
from compiler_opt.binary.image import lasting_name
from compiler_opt.build.built import Built
from compiler_opt.recipe.tuning import Hot
from compiler_opt.search.speed.counters import ByAddress, Counts

# plugin/source/Speed/Prices.h writes these.
_LABEL = re.compile(r"compiler_opt\.block\.([0-9a-f]{6})\.")
_PIECE = re.compile(
    r"compiler_opt\.outlined|OUTLINED_FUNCTION_|__riscv_(save|restore)_"
)


@dataclasses.dataclass
class Function:
    # The instructions that it ran, and the count of its busiest one.
    runs: int = 0
    peak: int = 0
    size: int = 0
    # By checksum. Of blocks that share one, the busiest stands for all.
    blocks: dict[str, int] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass
class Profile:
    # Of the whole run, with its libraries.
    total: int
    functions: dict[str, Function] = dataclasses.field(
        default_factory=lambda: collections.defaultdict(Function)
    )
    # How many of the programs' instructions have each count.
    spread: collections.Counter[int] = dataclasses.field(
        default_factory=collections.Counter
    )
    # Bytes of code, and those in the functions that ran.
    code_bytes: int = 0
    entered_bytes: int = 0

    @classmethod
    def of_run(cls, built: Built, counts: Counts) -> "Profile":
        profile = cls(counts.total)
        for name, link in built.links.items():
            if is_elf(data := link.file.path.read_bytes()):
                profile._add(ElfFile(data), counts.programs.get(name, ByAddress()))
        return profile

    @classmethod
    def of_functions(cls, counts: Mapping[str, int]) -> "Profile":
        functions = {name: Function(runs, runs) for name, runs in counts.items()}
        return cls(
            sum(counts.values()), functions, collections.Counter(counts.values())
        )

    def _add(self, elf: ElfFile, counts: ByAddress) -> None:
        # Folded functions have one place, and all of its counts.
        places, labels = collections.defaultdict(set), []
        for symbol in elf.symbols:
            name = os.fsdecode(elf.symbol_name(symbol))
            if symbol.is_function and symbol.size:
                places[elf.code_address(symbol.value), symbol.size].add(name)
            elif label := _LABEL.match(name):
                labels.append((symbol.value, label[1]))
        addresses, labels = sorted(counts), sorted(labels)
        for (start, size), names in places.items():
            first, end = (
                bisect.bisect_left(addresses, a) for a in (start, start + size)
            )
            own = [counts[address] for address in addresses[first:end]]
            self.code_bytes += size
            self.entered_bytes += size * bool(own)
            self.spread.update(own)
            first, end = (
                bisect.bisect_left(labels, (a,)) for a in (start, start + size)
            )
            for name in itertools.filterfalse(_PIECE.match, names):
                function = self.functions[lasting_name(name)]
                function.runs += sum(own) // len(names)
                function.size += size // len(names)
                function.peak = max([function.peak, *own])
                for address, checksum in labels[first:end]:
                    runs = max(counts[address], function.blocks.get(checksum, 0))
                    function.blocks[checksum] = runs

    @property
    def reached_percent(self) -> float:
        return 100 * self.entered_bytes / self.code_bytes

    def hot_functions(self, cold_share: float) -> set[str]:
        """All but those that run the fewest instructions for their bytes."""
        left, hot = cold_share * self.total, set()
        ranked = sorted(
            self.functions.items(), key=lambda f: f[1].runs / (f[1].size or 1)
        )
        for name, function in ranked:
            if function.runs <= left:
                left -= function.runs
            else:
                hot.add(name)
        return hot

    def hot_blocks(self, cold_share: float) -> Hot:
        """All but the least busy code, which runs `cold_share` of the instructions."""
        left, most = cold_share * self.total, 0
        for count, instructions in sorted(self.spread.items()):
            if (left := left - count * instructions) < 0:
                break
            most = count
        return {
            name: frozenset(sum_ for sum_, runs in f.blocks.items() if runs <= most)
            for name, f in self.functions.items()
            if f.peak > most
        }
