"""Draws changes to a function's steps, and learns which kinds pay."""

import dataclasses
import random
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from compiler_opt.recipe.catalogue import Step, kind_of
from compiler_opt.recipe.tuning import Steps

_MOST_STEPS = 12
# A kind's weight in the catalogue counts as this many tries.
_PRIOR_TRIES, _PRIOR_SHARE = 60, 0.002
_SEEDS = 4096


class Mutation(NamedTuple):
    steps: Steps
    # The steps that it has and the current list lacks.
    added: Steps = ()


@dataclasses.dataclass
class Mutator:
    kinds: Mapping[str, Step]
    # For each kind: the bytes of code that it was tried on, and the bytes that it
    # saved.
    results: dict[str, list[float]]
    rng: random.Random

    def __post_init__(self) -> None:
        self.reweigh()

    def reweigh(self) -> None:
        def weight(name: str) -> float:
            tried, saved = self.results.get(name, (0, 0))
            prior_bytes = 200 * _PRIOR_TRIES
            return (saved + prior_bytes * _PRIOR_SHARE * self.kinds[name].weight) / (
                tried + prior_bytes
            )

        self._weights = {name: weight(name) for name in self.kinds}

    def learn(self, mutation: Mutation, code_bytes: int, saved_bytes: int) -> None:
        for step in mutation.added:
            tally = self.results.setdefault(kind_of(step), [0, 0])
            tally[0] += code_bytes
            tally[1] += max(saved_bytes, 0) / len(mutation.added)

    def mutate(
        self,
        steps: Steps,
        excluded: Collection[str],
        leanings: Mapping[str, float] | None = None,
    ) -> Mutation | None:
        """`excluded` has the kinds that are not worth a try on this function.

        `leanings` are factors on the weights, for this function.
        """
        rng, kept = self.rng, list(steps)
        names = [name for name in self.kinds if name not in excluded]
        if kept and (rng.random() < 0.25 or len(kept) >= _MOST_STEPS or not names):
            del kept[rng.randrange(len(kept))]
            if rng.random() < 0.3 or not names:
                return Mutation(tuple(kept))
        if not names:
            return None
        # Most steps with no seed do nothing to a given function, so they go in twos.
        factors = leanings or {}
        weights = [self._weights[name] * factors.get(name, 1) for name in names]
        drawn = rng.choices(names, weights, k=3)
        count = (
            1
            if self.kinds[drawn[0]].is_seeded and rng.random() < 0.7
            else rng.randint(2, 3)
        )
        added = tuple(dict.fromkeys(map(self._seeded, drawn[:count])))
        return Mutation((*kept, *added), added)

    def _seeded(self, name: str) -> str:
        return (
            f"{name}={self.rng.randrange(_SEEDS)}"
            if self.kinds[name].is_seeded
            else name
        )


def follow_ups(best: Mutation, others: Sequence[Mutation]) -> list[Mutation]:
    """What to try after a win: it less each new step, and with what else has won."""
    shorter = [
        Mutation(tuple(step for step in best.steps if step != dropped))
        for dropped in (best.added if len(best.added) > 1 else ())
    ]
    combined = [
        Mutation((*best.steps, *new), new)
        for other in others
        if (new := tuple(step for step in other.added if step not in best.steps))
    ]
    return shorter + [each for each in combined if len(each.steps) <= _MOST_STEPS]
