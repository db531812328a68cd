"""What a search's levers share: the best builds so far, and how to better them."""

import dataclasses
from typing import Protocol

import numpy as np

from compiler_opt.build.budget import Budget
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built
from compiler_opt.build.shards import ShardModule, shards_of
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.search.candidates import Candidates
from compiler_opt.search.folder import Search


class Lever(Protocol):
    """One kind of change. It proposes moves, measures them, and offers what pays."""

    name: str

    @property
    def is_exhausted(self) -> bool: ...

    def run_round(self, rng: np.random.Generator) -> str | None:
        """Says what it tried, or returns None if it could afford nothing."""


@dataclasses.dataclass
class SearchState:
    builder: Builder
    baseline: Built
    budget: Budget
    search: Search
    candidates: Candidates
    # What the folder holds, and the same without its late changes. Other moves are
    # judged without those first, since they spoil steps, and shared code blurs sizes.
    best: Built
    bare: Built
    _shards: tuple[Built, Built, list[ShardModule]] | None = None

    @property
    def trial_cost(self) -> int:
        return self.bare.plan.trial_cost

    @property
    def has_late_changes(self) -> bool:
        return self.best.recipe != self.bare.recipe

    @property
    def late_flags(self) -> frozenset[str]:
        return frozenset(n for n, flag in self.best.recipe.flags.items() if flag.late)

    def with_late_changes(self, bare: Recipe) -> Recipe:
        flags, best = self.late_flags.union(bare.flags), self.best.recipe
        return bare.changed(flags=flags, steps=best.steps, unshared=best.unshared)

    def offer_bare(self, bare: Built, lever: str) -> bool:
        """Takes a build with no late changes, if it is still the smallest with them."""
        if bare.size.flash >= self.bare.size.flash:
            return False
        best = bare
        if self.has_late_changes:
            # A link can start from the new optimised code, and compiles are reused.
            base = bare if bare.plan.lto_programs else self.best
            whole = self.candidates.build(self.with_late_changes(bare.recipe), base)
            best = min(filter(None, (bare, whole)), key=lambda built: built.size.flash)
        return self._take(best, bare, lever)

    def offer_late(self, built: Built, lever: str | None = None) -> bool:
        """Takes a build that differs from the best only in its late changes."""
        return self._take(built, self.bare, lever)

    def _take(self, best: Built, bare: Built, lever: str | None) -> bool:
        passed = self.candidates.keep(best, self.best, self.best.size.flash - 1)
        if not passed:
            return False
        recipe = passed.recipe.without_late_changes
        if recipe == passed.recipe:
            bare = passed
        elif recipe != bare.recipe:
            base = passed if passed.plan.lto_programs else bare
            if not (rebuilt := self.candidates.build_if_affordable(recipe, base)):
                return False
            bare = rebuilt
        if lever:
            saved, gain = self.search.saved, self.best.size.flash - passed.size.flash
            saved[lever] = saved.get(lever, 0) + gain
        self.best, self.bare = passed, bare
        return True

    def shards(self) -> tuple[Built, list[ShardModule]]:
        """`bare` built once more, and its functions as they reach the steps."""
        if not (self._shards and self._shards[0] is self.bare):
            # A resumed search has paid for these already.
            is_paid = self.search.sharded_bytes == self.bare.size.flash
            collector = self.builder.collector
            builder = self.builder.on(collector.branch() if is_paid else collector)
            built = builder.build(self.bare.recipe, self.bare, record=True, shards=True)
            built = built if isinstance(built, Built) else self.bare
            self._shards = self.bare, built, list(shards_of(built))
            self.search.sharded_bytes = self.bare.size.flash
        return self._shards[1:]

    @property
    def builds_for_shards(self) -> int:
        return int(self.search.sharded_bytes != self.bare.size.flash)
