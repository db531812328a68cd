import dataclasses

import numpy as np
import pytest

from compiler_opt.build.jobs import Job
from compiler_opt.problems.inlining.probes import Planner
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.tuning import Tuning
from tests.support import constant_policy

NEVER = constant_policy(False)


def planned(opened, **options):
    modules, compiler = opened
    module = max(modules, key=lambda module: module.bitcode_bytes)
    job = Job(
        module, Recipe(NEVER), record=True, analysis=Planner(2, seed=0, **options)
    )
    return job, compiler.run(job).finding


def test_a_move_among_many_measures_what_it_saves_alone(opened):
    compiler, (job, plan) = opened[1], planned(opened)
    probe = plan.probes[0]
    assert len(probe.moves) > 10 and probe.trace.actions.all()
    trial = dataclasses.replace(job, variation=probe, analysis=probe)
    saved = np.zeros(len(probe.moves))
    for move, _, _, before, after in compiler.run(trial).finding.changes:
        saved[move] += before - after

    def function_bytes(*rules):
        alone = Job(job.unit, Recipe(NEVER, Tuning(dict(rules))), itemize=True)
        functions = compiler.run(alone).size.functions.values()
        return sum({function.place: function.bytes for function in functions}.values())

    for move in np.argsort(-np.abs(saved))[:4]:
        alone = function_bytes() - function_bytes(probe.moves[move].rule)
        # Attributes that LLVM infers can move a few bytes in functions further off.
        assert alone and saved[move] == pytest.approx(alone, rel=0.1)


def test_no_decision_is_probed_twice_and_the_share_limits_a_probe(opened):
    rules = [move.rule for probe in planned(opened)[1].probes for move in probe.moves]
    assert len(set(rules)) == len(rules)
    assert [len(p.moves) for p in planned(opened, share=0)[1].probes] == [1, 1]
