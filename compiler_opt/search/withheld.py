"""Measures what each class that the user has not allowed would save."""

import collections

from compiler_opt.build.built import Built
from compiler_opt.search.choices import SPEED_CODE, Choices, with_flags
from compiler_opt.search.porting import Port
from compiler_opt.search.start import FOUNDATIONS
from compiler_opt.search.state import SearchState

# The search itself must have time for so many builds after these.
_BUILDS_AFTER = 8


def measure_withheld(
    state: SearchState, choices: Choices, port: Port | None, *, are_large: bool
) -> None:
    """Adds to the search's record. None is for a class that does not build.

    The large classes change the whole build, and are measured on the user's own. The
    others are measured on the search's, whose optimised code can be used again.
    """
    classes = collections.defaultdict(list)
    for name, flag in choices.withheld_flags().items():
        classes[flag.risk or ""].append(name)
    budget, known = state.budget, state.search.withheld
    wanted = [
        name
        for name, flags in classes.items()
        if name not in known and are_large != set(flags).isdisjoint(FOUNDATIONS)
    ]
    if budget.is_timed and not are_large:
        spare = budget.seconds_left - _BUILDS_AFTER * budget.build_seconds
        del wanted[max(int(spare / max(budget.batched_seconds, 1e-3)), 0) :]
    base = state.baseline if are_large and not port else state.bare
    start = base.recipe
    # They do not count as compiles, so that no budget is too small for them.
    builder = state.builder.on(state.builder.collector.branch())
    recipes = [with_flags(start, classes[name]) for name in wanted]
    if (
        port
        and are_large
        and SPEED_CODE not in (*known, *choices.scope.allowed)
        and port.for_speed
    ):
        wanted.append(SPEED_CODE)
        recipes.append(start.porting(start.ported | port.for_speed))
    builds = builder.build_all(recipes, base, record=base is state.bare, cached=True)
    for name, built in zip(wanted, builds, strict=True):
        known[name] = (
            base.size.flash - built.size.flash if isinstance(built, Built) else None
        )
