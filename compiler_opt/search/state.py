"""What a search's levers share: the best builds so far, and how to better them."""

import dataclasses
from typing import Protocol

import numpy as np

from compiler_opt.build.budget import Budget
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built
from compiler_opt.build.shards import ShardModule, shards_of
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
    # What the folder holds, and the same without its steps. A change of inlining or of
    # flags spoils steps, and so is judged without them first.
    best: Built
    bare: Built
    _shards: tuple[Built, Built, list[ShardModule]] | None = None

    @property
    def trial_cost(self) -> int:
        return self.bare.plan.trial_cost

    def offer_bare(self, bare: Built, lever: str) -> bool:
        """Takes a build with no steps, if it is still the smallest with today's."""
        if bare.size.flash >= self.bare.size.flash:
            return False
        best, before = bare, self.bare.size.flash
        if self.best.recipe.steps:
            stepped = self.candidates.build(
                bare.recipe.changed(steps=self.best.recipe.steps), self.best
            )
            best = min(
                filter(None, (bare, stepped)), key=lambda built: built.size.flash
            )
        if not self._take(best, bare):
            return False
        saved = self.search.saved
        saved[lever] = saved.get(lever, 0) + before - self.bare.size.flash
        return True

    def offer_steps(self, built: Built) -> bool:
        return self._take(built, self.bare)

    def _take(self, best: Built, bare: Built) -> bool:
        passed = self.candidates.keep(best, self.best, self.best.size.flash - 1)
        if not passed:
            return False
        recipe = passed.recipe.changed(steps={})
        if not passed.recipe.steps:
            bare = passed
        elif recipe != bare.recipe:
            if not (rebuilt := self.candidates.build_if_affordable(recipe, bare)):
                return False
            bare = rebuilt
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
