"""What a recipe did to each function, in words."""

import collections
from collections.abc import Mapping

from compiler_opt.binary.image import lasting_name
from compiler_opt.build.built import Built
from compiler_opt.problems.inlining.calls import Namer
from compiler_opt.problems.inlining.problem import HEURISTIC_FEATURE
from compiler_opt.recipe.trace import plain_name

# By function: a phrase, and the other function or the steps that it speaks of.
Treatments = Mapping[str, Mapping[tuple[str, str], int]]


def treatments_in(built: Built) -> Treatments:
    """Decisions that differ from the heuristic's, where `built` recorded them."""
    found = collections.defaultdict[str, collections.Counter[tuple[str, str]]](
        collections.Counter
    )
    namer = Namer(built)
    for outcome in built.recorded.values():
        if HEURISTIC_FEATURE not in (trace := outcome.trace).names:
            continue
        usual = trace.features[:, trace.names.index(HEURISTIC_FEATURE)]
        for call in namer.calls(outcome):
            if call.inlined != bool(usual[call.row]):
                callee, caller = (lasting_name(plain_name(n)) for n in call[:2])
                found[caller]["inlines" if call.inlined else "still calls", callee] += 1
                verb = "is inlined into" if call.inlined else "is kept out of"
                found[callee][verb, caller] += 1
    for body, steps in built.applied_steps.items():
        found[body.name]["takes the steps", " ".join(steps)] += 1
    for name in built.recipe.left:
        found[name]["is left to LLVM", ""] += 1
    for name in built.recipe.hot:
        found[name]["is kept fast", ""] += 1
    return found
