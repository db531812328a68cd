from pathlib import Path

import numpy as np

from compiler_opt.binary.sizes import ObjectSize, Size
from compiler_opt.build.built import Built
from compiler_opt.build.jobs import Job, JobResult
from compiler_opt.corpus.corpus import Module
from compiler_opt.problems.inlining.calls import Namer
from compiler_opt.problems.inlining.trials import Move, Result, results_of
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.trace import CallSites, Trace
from compiler_opt.recipe.tuning import Calls
from compiler_opt.search.levers.confirming import choose, confirm

CALLS = [("f", "a"), ("g", "b"), ("h", "c")]


def build(inlined, recipe=None, **sizes):
    """One module, in which each of CALLS is inlined or not."""
    names = tuple(name for call in CALLS for name in call)
    sites = CallSites(names, np.array([0, 2, 4]), np.array([1, 3, 5]), ("",) * 6)
    trace = Trace(
        (), np.zeros((3, 0)), np.array([c in inlined for _, c in CALLS]), None, sites
    )
    job = Job(Module("m", Path(), (), 0, ""), record=True)
    built = Built(
        recipe or Recipe(), None, {"m": JobResult(job, ObjectSize(0, 0, {}), trace)}, {}
    )
    vars(built).update(size=Size(sum(sizes.values())), function_bytes=sizes)
    return built


def inline(callee):
    return Move(Calls(callee), True, ())


BASE = build("", f=10, a=30, g=10, b=30, h=10, c=30)


def test_one_build_measures_each_move_on_its_own():
    trial = build("ab", f=25, g=70, h=10, c=30)
    results = results_of(
        BASE, trial, [inline("a"), inline("b"), inline("unused")], Namer(BASE)
    )
    assert {r.moves[0].calls.callee: r.saved_bytes for r in results} == {
        "a": 15,
        "b": -30,
        "unused": 0,
    }


def test_of_two_savings_in_one_function_the_larger_goes_first():
    small, large = (
        Result([inline(n)], saved, frozenset("f")) for n, saved in [("a", 3), ("b", 9)]
    )
    assert choose([small, large]) == ([large], [small])


class InterferingBuilder:
    """Inlining `a` pays. It also spoils inlining `b`, and tips the policy on `c`."""

    def __call__(self, recipe, base):
        sizes, inlined = {"f": 25}, "a"
        for caller, callee, inlines in [
            ("g", "b", Calls("b") in recipe.rules),
            ("h", "c", recipe.rules.get(Calls("c", "h"), True)),
        ]:
            sizes |= {caller: 90} if inlines else {caller: 10, callee: 30}
            inlined += callee * inlines
        return build(inlined, recipe, **sizes)


def test_culprits_are_dropped_and_tipped_decisions_are_put_back():
    chosen = [Result([inline(name)], 10, frozenset()) for name in "ab"]
    best = confirm(InterferingBuilder(), BASE, chosen, Namer(BASE), lambda *_: True)
    assert best.size.flash == BASE.size.flash - 15
    assert best.recipe.rules == {Calls("a"): True, Calls("c", "h"): False}


def test_nothing_is_kept_that_the_budget_cannot_confirm():
    chosen = [Result([inline("a")], 10, frozenset())]
    assert (
        confirm(InterferingBuilder(), BASE, chosen, Namer(BASE), lambda *_: False)
        is BASE
    )
