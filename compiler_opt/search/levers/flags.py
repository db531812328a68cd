"""The lever that adds the catalogue's flags, and keeps those that shrink the link."""

import collections
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from compiler_opt.build.built import Built
from compiler_opt.build.jobs import JobResult
from compiler_opt.recipe.catalogue import Flag, catalogue
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.search.changes import ban_of
from compiler_opt.search.choices import Choices, with_flags
from compiler_opt.search.start import FOUNDATIONS
from compiler_opt.search.state import SearchState
from compiler_opt.search.unshared import with_unshared

_FLAGS_A_ROUND = 4
_SAMPLED_SHARDS = 3


def _adding(names: Sequence[str], base: Built) -> Recipe:
    return with_unshared(with_flags(base.recipe, names), base)


class FlagsLever:
    """A flag that the toolchain refuses fails at once, and so costs next to nothing."""

    name = "flags"

    def __init__(
        self, state: SearchState, choices: Callable[[Recipe], Choices]
    ) -> None:
        self._state, self._choices = state, choices

    def _untried(self) -> dict[str, Flag]:
        search, recipe = self._state.search, self._state.best.recipe
        return {
            name: flag
            for name, flag in self._choices(recipe).flags().items()
            if name not in (*search.tried_flags, *recipe.flags, *FOUNDATIONS)
            and flag.needless_with not in recipe.flags
            and ban_of("flag", name) not in search.banned
        }

    @property
    def is_exhausted(self) -> bool:
        return not self._untried()

    def run_round(self, rng: np.random.Generator) -> str | None:
        state, untried = self._state, self._untried()
        local = [name for name, flag in untried.items() if flag.stage == "function"]
        ready = [
            n for n, f in untried.items() if n not in local and f.after not in untried
        ]
        late = [name for name in ready if untried[name].late]
        whole = [name for name in ready if name not in late]
        # The first flags of the catalogue save the most, and the local ones come next.
        if late:
            tried = self._try(late, state.best)
        elif local and (state.search.tried_flags or not whole) and self._screen(local):
            tried = local
        else:
            tried = self._try(whole, state.bare)
        state.search.tried_flags += tried
        return f"{len(tried):6} flags" if tried else None

    def _try(self, names: Sequence[str], base: Built) -> list[str]:
        state = self._state
        cost, after = base.plan.cost(base.plan.modules), 1 + state.has_late_changes
        if not (names := names[: state.budget.batch_of(_FLAGS_A_ROUND, cost, after)]):
            return []
        builds = state.candidates.build_all(
            [_adding([name], base) for name in names], base
        )
        winners = {
            name: built
            for name, built in zip(names, builds, strict=True)
            if isinstance(built, Built) and built.size.flash < base.size.flash
        }
        # Of two in a group, the better comes later and replaces the other.
        order = sorted(winners, key=lambda name: -winners[name].size.flash)
        candidates = [winners[name] for name in order[-1:]]
        if order and (recipe := _adding(order, base)) != candidates[0].recipe:
            candidates += filter(None, [state.candidates.build(recipe, candidates[0])])
        if candidates:
            gains = {
                n: base.size.flash - built.size.flash for n, built in winners.items()
            }
            self._offer(min(candidates, key=lambda built: built.size.flash), gains)
        # A flag that did harm may have displaced another of its group.
        bans = state.search.banned
        if any(ban_of("flag", name) in bans for name in winners):
            return [n for n in names if n not in winners or ban_of("flag", n) in bans]
        return list(names)

    def _offer(self, built: Built, gains: Mapping[str, int]) -> None:
        """Shares out the saving by what each flag saves alone."""
        state, known, saved = self._state, catalogue().flags, self._state.search.saved
        before = state.best.size.flash
        is_late = any(known[name].late for name in gains)
        if not (
            state.offer_late(built, self.name)
            if is_late
            else state.offer_bare(built, self.name)
        ):
            return
        taken = {n: gain for n, gain in gains.items() if n in state.best.recipe.flags}
        for name, gain in taken.items():
            if not known[name].stock:
                kind = "printf" if known[name].group == "printf" else "own flags"
                share = (before - state.best.size.flash) * gain // sum(taken.values())
                saved[self.name] -= share
                saved[kind] = saved.get(kind, 0) + share

    def _screen(self, names: Sequence[str]) -> bool:
        """These act on each function alone, so a sample of code shows their worth."""
        state = self._state
        cost = state.trial_cost
        trials = -(-(len(names) + 1) * _SAMPLED_SHARDS // cost)
        if not state.budget.batch_of(1, cost, 1 + state.has_late_changes) or (
            state.budget.compiles_left < cost * (trials + 3)
        ):
            return False
        base, shards = state.shards()
        largest = sorted(shards, key=lambda shard: -shard.module.bitcode_bytes)
        pool = largest[: max(len(largest) // 2, _SAMPLED_SHARDS)]
        sample = pool[:: -(-len(pool) // _SAMPLED_SHARDS) or 1]
        recipes = [base.recipe, *(with_flags(base.recipe, [name]) for name in names)]
        jobs = [
            shard.trial([(f.symbol, ()) for f in shard.functions], recipe)
            for recipe in recipes
            for shard in sample
        ]
        totals = collections.defaultdict[int, float](float)
        for index, result in enumerate(state.builder.collector.attempt(jobs)):
            sizes = result.finding if isinstance(result, JobResult) else None
            totals[index // len(sample)] += (
                sum(s.bytes for s in sizes) if sizes else np.inf
            )
        gains = {
            n: totals[0] - totals[i]
            for i, n in enumerate(names, 1)
            if totals[i] < totals[0] < np.inf
        }
        ranked = sorted(gains, key=lambda name: -gains[name])
        if not ranked:
            return True
        # A small gain in the sample may be chance, so the clear winners run alone too.
        clear = [name for name in ranked if gains[name] >= gains[ranked[0]] / 4]
        sets = [ranked, clear] if clear != ranked else [ranked]
        builds = state.candidates.build_all(
            [with_flags(base.recipe, each) for each in sets], state.bare
        )
        if made := [built for built in builds if isinstance(built, Built)]:
            state.offer_bare(min(made, key=lambda built: built.size.flash), self.name)
        return True
