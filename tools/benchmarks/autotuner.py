"""Races our steps against a search that gives the whole program one list of them.

That is how autotuners such as OpenTuner work. Both start from googletest's strong
build, draw from the same steps, compile only shards, and have one worker.
"""

import argparse
import math
import random
import sys
import time
from collections.abc import Iterator

import numpy as np
from builds import Build

from compiler_opt.base.command import new_parser, positive_float, run_command
from compiler_opt.base.scratch import private_scratch
from compiler_opt.build.baseline import build_baseline
from compiler_opt.build.budget import Budget, Limits
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built
from compiler_opt.build.resources import Resources
from compiler_opt.build.workload import Workload
from compiler_opt.problems.steps.families import families_of
from compiler_opt.problems.steps.mutations import Mutator
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.tuning import Steps
from compiler_opt.search.candidates import Candidates
from compiler_opt.search.checks.all_checks import Checks
from compiler_opt.search.checks.memory import Growth
from compiler_opt.search.choices import Choices
from compiler_opt.search.folder import Search
from compiler_opt.search.levers.steps import StepsLever
from compiler_opt.search.speed.check import SpeedCheck
from compiler_opt.search.speed.limit import SpeedLimit
from compiler_opt.search.state import SearchState
from compiler_opt.toolchain.clang import identify


def _one_list(state: SearchState, choices: Choices) -> Iterator[int]:
    """Climbs by the shards' total, and yields the real link's size at each gain."""
    families = families_of(*state.shards())
    by_shard = {family.shard.module.name: family.shard for family in families}
    mutator, linked = Mutator(choices.steps(), {}, random.Random(0)), state.bare
    copies = {family.first.symbol: len(family.bodies) for family in families}

    def total(steps: Steps) -> float:
        jobs = [
            shard.trial(
                [(f.symbol, steps) for f in shard.functions if f.symbol in copies],
                Recipe(),
            )
            for shard in by_shard.values()
        ]
        return sum(
            sum(
                copies[symbol] * size.bytes
                for (symbol, _), size in zip(
                    job.task.variants, episode.finding, strict=True
                )
            )
            if episode and job.task
            else math.inf
            for job, episode in zip(
                jobs, state.builder.collector.run(jobs), strict=True
            )
        )

    best: Steps = ()
    smallest = total(best)
    while state.budget.seconds_left > 0:
        mutation = mutator.mutate(best, best)
        if mutation and (size := total(mutation.steps)) < smallest:
            best, smallest = mutation.steps, size
            steps = {body: best for family in families for body in family.bodies}
            linked = (
                state.candidates.build(state.bare.recipe.changed(steps=steps), linked)
                or linked
            )
            yield linked.size.flash


def _list_for_each(state: SearchState, choices: Choices) -> Iterator[int]:
    lever = StepsLever(state, lambda _: choices)
    while lever.run_round(np.random.default_rng(state.search.step_rounds)):
        yield state.best.size.flash


@private_scratch()
def _run(flags: argparse.Namespace) -> None:
    corpus = Build("googletest", identify("clang-22")).corpus()
    workload = Workload([corpus], route="plugin", resources=Resources(num_workers=1))
    selection, compiler = workload.open()
    with workload.collector(compiler) as collector:
        builder = Builder(selection, collector, keeps_programs=True)
        plain, choices = build_baseline(builder).built, Choices(builder.plan, "")
        start = builder.build(Recipe().unchanging(), plain, record=True)
        assert isinstance(start, Built)
        for search, minutes in (
            (_list_for_each, flags.minutes / 20),
            (_one_list, flags.minutes),
        ):
            budget = Budget(Limits(minutes), collector)
            budget.build_seconds = sum(e.seconds for e in start.links.values())
            record = Search("", 0, 0, 0, False)
            speed = SpeedCheck(SpeedLimit(math.inf), builder, plain, 0, None)
            candidates = Candidates(
                builder, Checks(builder, plain, Growth(), speed), budget
            )
            state = SearchState(
                builder, plain, budget, record, candidates, start, start
            )
            began = time.monotonic()
            for size in search(state, choices):
                saved = 100 * (1 - size / plain.size.flash)
                print(
                    f"{search.__name__[1:]}: {time.monotonic() - began:4.0f} s, "
                    f"{saved:.2f}%",
                    flush=True,
                )


def main() -> int:
    parser = new_parser(None, __doc__)
    parser.add_argument(
        "--minutes",
        type=positive_float,
        default=10,
        help="theirs; ours has a twentieth",
    )
    return run_command(parser, None, _run)


if __name__ == "__main__":
    sys.exit(main())
