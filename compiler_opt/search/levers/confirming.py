"""One round of the search: try many moves at once, then confirm the good ones."""

from collections.abc import Callable, Sequence

from compiler_opt.build.built import Built
from compiler_opt.problems.inlining.calls import Namer
from compiler_opt.problems.inlining.effects import Effect, effects
from compiler_opt.problems.inlining.trials import Move, Result, causes
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.tuning import Calls

_CONFIRMATIONS = 5
# Another build is worth its time if it may win back this share of the round's saving.
_WORTH_REPAIRING = 0.15


def with_moves(base: Built, moves: Sequence[Move]) -> Recipe:
    return base.recipe.with_rules(dict(move.rule for move in moves))


def choose(results: Sequence[Result]) -> tuple[list[Result], list[Result]]:
    """The savings that can be combined, largest first, and those that clash."""
    chosen, clashing, taken = [], [], set[str]()
    for result in sorted(results, key=lambda result: -result.saved_bytes):
        if result.saved_bytes >= 1:
            names = result.functions | {move.calls.callee for move in result.moves}
            if taken.isdisjoint(names):
                chosen.append(result)
                taken |= names
            else:
                clashing.append(result)
    return chosen, clashing


def confirm(
    build: Callable[[Recipe, Built], Built | None],
    base: Built,
    chosen: Sequence[Result],
    namer: Namer,
    can_afford: Callable[[bool], bool],
) -> Built:
    """The smallest real build of these moves, less any culprits; else `base`.

    `can_afford` is told whether the round has a result already.
    """
    moves = [move for result in chosen for move in result.moves]
    best, latest, pins = base, base, dict[Calls, bool]()
    for attempt in range(_CONFIRMATIONS):
        recipe = with_moves(base, moves)
        if not moves or not can_afford(best is not base):
            break
        built = build(recipe.changed(rules={**recipe.rules, **pins}), latest)
        culprits, repairs, lost = set[Calls](), dict[Calls, bool](), 0.0
        if built:
            latest, best = built, min(best, built, key=lambda each: each.size.flash)
            culprits, repairs, lost = _blame(effects(base, built, namer), moves)
        if best is not base and lost <= _WORTH_REPAIRING * (
            base.size.flash - best.size.flash
        ):
            break
        if (culprits or repairs.keys() - pins.keys()) and (
            attempt < 2 or best is not base
        ):
            moves = [move for move in moves if move.calls not in culprits]
            pins.update(repairs)
        elif best is base:
            # The loss is in bytes that belong to no function. Keep the surer half.
            moves, pins = moves[: len(moves) // 2], {}
        else:
            break
    return best


def _blame(
    found: Sequence[Effect], moves: Sequence[Move]
) -> tuple[set[Calls], dict[Calls, bool], float]:
    """The moves that now lose bytes, rules that undo other losses, and the loss."""
    culprits, explained, lost = set(), set(), 0.0
    for move, indices in zip(moves, causes(found, moves), strict=True):
        explained.update(indices)
        if (saved := sum(found[index].saved_bytes for index in indices)) < 0:
            culprits.add(move.calls)
            lost -= saved
    # A move alters features, such as a callee's number of users, and so can tip
    # decisions far away. Those are put back as they were.
    repairs = {}
    for index, effect in enumerate(found):
        if index not in explained and effect.saved_bytes < 0:
            pins = {c: min(was) for c, was in effect.changed.items() if len(was) == 1}
            repairs.update(pins)
            lost -= effect.saved_bytes if pins else 0
    return culprits, repairs, lost
