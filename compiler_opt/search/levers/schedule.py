"""Decides which lever gets the next round: the one with the most bytes a second."""

import math
from collections.abc import Sequence

from compiler_opt.search.state import Lever, SearchState

# Flags come first, since they change what every other move is worth.
_FLAGS_SHARE = 0.3
# Steps come last, since inlining spoils them, and so their yield must be foreseen. In a
# time t they save about this share of the program, times log(1 + t / so many builds).
_STEPS_SAVING, _STEPS_BUILDS = 0.009, 6
# Going back to inlining must leave this much for the steps that it spoils.
_SHARE_TO_REDO_STEPS = 0.45
_SHARE_FOR_COMPILERS = 0.3


def ranked(levers: Sequence[Lever], state: SearchState) -> list[Lever]:
    """Those that still have moves, best first. One that can afford nothing passes."""
    search, budget = state.search, state.budget
    order = ["steps", "flags", "inlining"]
    if search.rates.get("inlining", math.inf) > _steps_rate(state):
        order.insert(0, "inlining")
    has_room = search.spent.get("flags", 0) < _FLAGS_SHARE * budget.whole
    # The first flags save the most of anything, however long the start has taken.
    if has_room and (budget.share_left > 0.5 or not search.tried_flags):
        order.insert(0, "flags")
    # A file goes back to GCC only once clang has had its chance with it.
    has_had_chance = search.step_rounds or budget.share_left < _SHARE_FOR_COMPILERS
    order.insert(0 if has_had_chance else len(order), "compilers")
    alive = (lever for lever in levers if not lever.is_exhausted)
    return sorted(alive, key=lambda lever: order.index(lever.name))


def _steps_rate(state: SearchState) -> float:
    """What the steps would lose, for each unit of the budget that they do not get."""
    search, budget = state.search, state.budget
    if "steps" in search.rates:
        can_redo = budget.share_left > _SHARE_TO_REDO_STEPS
        return 2 * search.rates["steps"] if can_redo else math.inf
    build = budget.build_seconds if budget.is_timed else state.trial_cost
    left = max(budget.share_left, 0) * budget.whole
    return (
        _STEPS_SAVING * state.baseline.size.flash / (_STEPS_BUILDS * build + left + 1)
    )
