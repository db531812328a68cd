"""Splits the code that modules share among them, for each one's reward."""

import collections
import math
from collections.abc import Collection, Iterable, Sequence

from compiler_opt.binary.sizes import ObjectSize
from compiler_opt.build.jobs import Unit


class SharedCode:
    """Which modules keep a copy of each comdat function, as last compiled."""

    def __init__(self, most_modules: float = math.inf) -> None:
        """Beyond `most_modules`, those that were recorded longest ago are forgotten."""
        self.kept: dict[str, frozenset[int]] = {}
        self._most_modules = most_modules
        self._programs: dict[str, Sequence[str]] = {}
        self._copies: dict[str, collections.Counter[int]] = collections.defaultdict(
            collections.Counter
        )

    def record(self, module: Unit, keys: Iterable[int]) -> None:
        before, now = self.kept.pop(module.name, frozenset()), frozenset(keys)
        self.kept[module.name], self._programs[module.name] = now, module.programs
        self._count(module.programs, now - before, before - now)
        if len(self.kept) > self._most_modules:
            oldest = next(iter(self.kept))
            self._count(self._programs.pop(oldest), (), self.kept.pop(oldest))

    def _count(
        self, programs: Sequence[str], added: Collection[int], gone: Collection[int]
    ) -> None:
        for copies in (self._copies[program] for program in programs):
            copies.update(added)
            for key in gone:
                copies[key] -= 1
                if not copies[key]:
                    del copies[key]

    def cost(self, module: Unit, size: ObjectSize) -> float:
        """The module's share of its programs, if it compiled to `size`.

        Each shared function is split evenly among the modules that keep it, so
        the costs of a program's modules add up to its size.
        """
        own = self.kept.get(module.name, frozenset())
        total = 0.0
        for program in module.programs:
            copies = self._copies[program]
            total += size.exclusive + sum(
                shared_bytes / (copies[key] + (key not in own))
                for key, shared_bytes in size.shared.items()
            )
        return total

    def share(self, module: Unit, key: int | None) -> float:
        """The module's part of one function, in the mean program that links it."""
        if key is None:
            return 1.0
        is_new = key not in self.kept.get(module.name, ())
        keepers = [self._copies[program][key] + is_new for program in module.programs]
        return sum(1 / count for count in keepers) / len(keepers)
