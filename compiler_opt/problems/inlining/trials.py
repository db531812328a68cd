"""A trial makes many moves in one compile, and gives each a result of its own."""

import collections
import dataclasses
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from compiler_opt.problems.inlining.calls import Call, Decided, Namer, Reach
from compiler_opt.problems.inlining.effects import Effect, effects
from compiler_opt.recipe.tuning import Calls

Rule = tuple[Calls, bool]


class Move(NamedTuple):
    calls: Calls
    inlines: bool
    # The decisions that it reverses.
    sites: Sequence[Call]
    # The rest guides the tuner.
    # What it is like, from the widest trait to the narrowest.
    kind: tuple[str, ...] = ()
    # How many live functions it touches.
    footprint: int = 1
    # A checksum of its surroundings. When they change, it is worth another try.
    situation: int = 0

    @property
    def rule(self) -> Rule:
        return self.calls, self.inlines


@dataclasses.dataclass(frozen=True)
class Result:
    """Moves whose effects could not be told apart: nearly always just one."""

    moves: Sequence[Move]
    saved_bytes: float
    functions: frozenset[str]


def pack(moves: Iterable[Move], reach: Reach, count: int) -> list[list[Move]]:
    """Up to `count` trials of moves that touch different functions. Early ones win."""
    trials: list[list[Move]] = [[] for _ in range(count)]
    claimed, callees = [0] * count, [set[str]() for _ in range(count)]
    for move in moves:
        bits = reach.of(move.sites)
        for index in range(count):
            if not bits & claimed[index] and move.calls.callee not in callees[index]:
                trials[index].append(move)
                claimed[index] |= bits
                callees[index].add(move.calls.callee)
                break
    return list(filter(None, trials))


def causes(found: Sequence[Effect], moves: Sequence[Move]) -> list[list[int]]:
    """For each move, the effects in which a call that it covers has changed."""
    places: dict[Calls, dict[int, None]] = collections.defaultdict(dict)
    for index, effect in enumerate(found):
        for calls in effect.changed:
            places[calls][index] = places[Calls(calls.callee)][index] = None
    return [list(places[Calls(*move.calls[:2])]) for move in moves]


def results_of(
    base: Decided, trial: Decided, moves: Sequence[Move], namer: Namer
) -> list[Result]:
    found = effects(base, trial, namer)
    # Moves that share an effect stand or fall together.
    owners: dict[int, tuple[list[Move], set[int]]] = {}
    silent = []
    for move, indices in zip(moves, causes(found, moves), strict=True):
        if not indices:
            silent.append(Result([move], 0, frozenset()))
        rivals = {id(owners[i]): owners[i] for i in indices if i in owners}.values()
        merged = (
            [*(other for rival in rivals for other in rival[0]), move],
            set(indices).union(*(rival[1] for rival in rivals)),
        )
        owners.update(dict.fromkeys(merged[1], merged))
    return silent + [
        Result(
            group,
            sum(found[index].saved_bytes for index in sorted(indices)),
            frozenset().union(*(found[index].functions for index in indices)),
        )
        for group, indices in {id(owner): owner for owner in owners.values()}.values()
    ]
