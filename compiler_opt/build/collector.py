"""Runs batches of jobs on a pool, and keeps count of their cost and failures."""

import concurrent.futures
import copy
import textwrap
from collections.abc import Sequence

from compiler_opt.base.console import warn
from compiler_opt.base.errors import UserError
from compiler_opt.build.baselines import Baseline
from compiler_opt.build.compiler import Compiler
from compiler_opt.build.jobs import Episode, Failure, Job
from compiler_opt.build.pool import Pool
from compiler_opt.recipe.trace import NO_DECISIONS


class Collector:
    def __init__(self, compiler: Compiler, pool: Pool) -> None:
        self.compiler, self.pool = compiler, pool
        # Cached baselines count too, so that a warm cache cannot change a run.
        self.compiles = 0
        self.busy_seconds = 0.0
        # Each failed module's latest job and message.
        self.failures: dict[str, tuple[Job, str]] = {}

    def branch(self) -> "Collector":
        """A collector on the same pool with counts of its own, for another thread."""
        branch = copy.copy(self)
        branch.compiles, branch.busy_seconds = 0, 0.0
        return branch

    def absorb(self, branch: "Collector") -> None:
        self.compiles += branch.compiles
        self.busy_seconds += branch.busy_seconds

    def run(self, jobs: Sequence[Job]) -> list[Episode | None]:
        """Each job's episode, in order. A failure is reported and gives None."""
        baselines = {
            index: Baseline(self.compiler, job.module)
            for index, job in enumerate(jobs)
            if job.is_baseline
        }
        done: dict[int, Episode | Failure] = {
            index: Episode(jobs[index].module, size, NO_DECISIONS, 0)
            for index, baseline in baselines.items()
            if (size := baseline.load())
        }
        # Largest first, so that no worker is left with a long job at the end.
        order = sorted(range(len(jobs)), key=lambda i: -jobs[i].module.bitcode_bytes)
        try:
            futures = {i: self.pool.submit(jobs[i]) for i in order if i not in done}
            for index, future in futures.items():
                result = done[index] = future.result()
                if index in baselines and isinstance(result, Episode):
                    baselines[index].store(result.size)
        except concurrent.futures.BrokenExecutor:
            raise UserError(
                "A worker process died. If memory ran out, lower --num_workers. "
                "Then run the same command again."
            ) from None
        results = [done[index] for index in range(len(jobs))]
        self.compiles += sum(map(self.compiler.cost, jobs))
        self.busy_seconds += sum(result.seconds for result in results)
        for job, result in zip(jobs, results, strict=True):
            if isinstance(result, Failure):
                self._report(job, result.message)
        return [result if isinstance(result, Episode) else None for result in results]

    def run_some(self, jobs: Sequence[Job]) -> list[Episode]:
        """The episodes of the jobs that succeed. It is an error if none does."""
        episodes = [episode for episode in self.run(jobs) if episode]
        if jobs and not episodes:
            raise self.too_many_failed(jobs[0].module.name, len(jobs), len(jobs))
        return episodes

    def too_many_failed(self, example: str, failed: int, tried: int) -> UserError:
        count = f"All {tried}" if failed == tried else f"{failed} of the last {tried}"
        return UserError(
            f"{count} modules failed with {self.compiler.capabilities.clang}. "
            f"For one, {example}:\n{_indented(self.failures[example][1])}\n"
            "Check that this is the clang that made the corpus. Drop a flag with "
            "flags_to_delete.delete_flags; allow more time with --compilation_timeout."
        )

    def _report(self, job: Job, message: str) -> None:
        if job.module.name not in self.failures:
            warn(f"{job.module.name} failed to compile:\n{_indented(message)}")
        self.failures[job.module.name] = job, message


def _indented(message: str) -> str:
    return textwrap.indent("\n".join(message.splitlines()[:8]), "    ")
