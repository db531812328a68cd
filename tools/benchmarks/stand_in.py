"""A compiler that sleeps for a recorded time, and returns the recorded result."""

import dataclasses
import functools
import pickle
import time
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.build.compiler import Compiler
from compiler_opt.build.jobs import Job, JobResult
from compiler_opt.build.workload import Workload
from compiler_opt.corpus.corpus import Module
from compiler_opt.problems.inlining.probes import Change, Findings, Planner, Probe
from compiler_opt.recipe.folder import load_recipe

# By the size of a module's bitcode: its greedy compile.
Recording = dict[int, JobResult]


def record(modules: Sequence[Module], compiler: Compiler) -> Recording:
    recipe = load_recipe("builtin")
    jobs = [Job(m, recipe, record=True, analysis=Planner(3, seed=0)) for m in modules]
    with Workload().collector(compiler) as collector:
        return {e.unit.bitcode_bytes: e for e in collector.run_some(jobs)}


@functools.cache
def _loaded(path: Path) -> Recording:
    return pickle.loads(path.read_bytes())


@dataclasses.dataclass(frozen=True)
class StandIn(Compiler):
    """Its plans are real ones. The savings of their moves are made up."""

    recording: Path = Path()

    def run(self, job: Job, temporary: Path | None = None) -> JobResult:
        greedy = _loaded(self.recording)[job.unit.bitcode_bytes]
        episode = dataclasses.replace(greedy, job=job)
        if isinstance(probe := job.analysis, Probe):
            changes = [
                Change(move, "", None, saved, 0)
                for move in range(len(probe.trace))
                for saved in (move % 7, -4)
            ]
            episode = dataclasses.replace(
                episode, finding=Findings(probe.trace, changes)
            )
        elif not job.analysis:
            trace = greedy.finding.visited if job.record else greedy.trace
            episode = dataclasses.replace(episode, finding=None, trace=trace)
        time.sleep(greedy.seconds)
        with open(f"{self.recording}.slept", "a") as log:
            print(time.time() - greedy.seconds, time.time(), file=log)
        return episode
