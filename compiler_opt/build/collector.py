"""Runs batches of jobs on a pool, and keeps count of their cost and failures."""

import concurrent.futures
import copy
import dataclasses
import textwrap
import time
from collections.abc import Sequence

from compiler_opt.base.console import detail, warn
from compiler_opt.base.errors import UserError
from compiler_opt.build.cache import Blob, ResultCache
from compiler_opt.build.compiler import Compiler
from compiler_opt.build.jobs import Failure, Job, JobResult
from compiler_opt.build.pool import Pool
from compiler_opt.corpus.relink import Link
from compiler_opt.toolchain.process import OutOfTime


@dataclasses.dataclass
class Deadline:
    """The `time.monotonic()` at which to stop waiting for jobs, if any."""

    at: float | None = None

    @property
    def seconds_left(self) -> float | None:
        return self.at and max(self.at - time.monotonic(), 0)


class Collector:
    def __init__(self, compiler: Compiler, pool: Pool, cache: ResultCache) -> None:
        self.compiler, self.pool, self._cache = compiler, pool, cache
        # Links count too, and so do cached jobs, so that a warm cache changes no run.
        self.compiles = 0
        self.busy_seconds = 0.0
        # Each failed unit's latest failure.
        self.failures: dict[str, Failure] = {}
        # Its branches share this.
        self.deadline = Deadline()

    def branch(self) -> "Collector":
        """A collector on the same pool with counts of its own, for another thread."""
        branch = copy.copy(self)
        branch.compiles, branch.busy_seconds = 0, 0.0
        return branch

    def absorb(self, branch: "Collector") -> None:
        self.compiles += branch.compiles
        self.busy_seconds += branch.busy_seconds

    def attempt(
        self, jobs: Sequence[Job], *, cached: bool = False
    ) -> list[JobResult | Failure]:
        """Each job's result, in order. `cached` suits jobs that will come again.

        Raises OutOfTime at the deadline. What still runs then ends with the pool.
        """
        keys = {
            index: self.compiler.key(job)
            for index, job in enumerate(jobs)
            if cached or job.is_baseline
        }
        done: dict[int, JobResult | Failure] = {}
        for index, key in keys.items():
            if found := self._cache.load(key):
                done[index] = _taken_in(found, jobs[index])
        remembered = set(done)
        # Largest first, so that no worker is left with a long job at the end.
        order = sorted(range(len(jobs)), key=lambda i: -jobs[i].unit.bitcode_bytes)
        try:
            futures = {i: self.pool.submit(jobs[i]) for i in order if i not in done}
            for index in list(futures):
                result = self._awaited(futures.pop(index))
                if index in keys and isinstance(result, JobResult):
                    self._cache.store(keys[index], result)
                done[index] = _taken_in(result, jobs[index])
                detail(f"{jobs[index].unit.name} took {result.seconds:.2f} s")
        except concurrent.futures.BrokenExecutor:
            raise UserError(
                "A worker process died. If memory ran out, lower --num_workers. "
                "Then run the same command again."
            ) from None
        self.compiles += sum(map(self.compiler.cost, jobs))
        self.busy_seconds += sum(done[i].seconds for i in done.keys() - remembered)
        return [done[index] for index in range(len(jobs))]

    def _awaited(
        self, future: concurrent.futures.Future[JobResult | Failure]
    ) -> JobResult | Failure:
        if not concurrent.futures.wait([future], self.deadline.seconds_left).done:
            raise OutOfTime
        return future.result()

    def run(self, jobs: Sequence[Job]) -> list[JobResult | None]:
        """Each job's outcome, in order. A failure is reported and gives None."""
        results = self.attempt(jobs)
        for result in results:
            if isinstance(result, Failure):
                self.report(result)
        return [result if isinstance(result, JobResult) else None for result in results]

    def run_some(self, jobs: Sequence[Job]) -> list[JobResult]:
        """The outcomes of the jobs that succeed. It is an error if none does."""
        outcomes = [outcome for outcome in self.run(jobs) if outcome]
        if jobs and not outcomes:
            raise self.too_many_failed(jobs[0].unit.name, len(jobs), len(jobs))
        return outcomes

    def too_many_failed(self, example: str, failed: int, tried: int) -> UserError:
        count = f"All {tried}" if failed == tried else f"{failed} of the last {tried}"
        return UserError(
            f"{count} modules failed with {self.compiler.capabilities.clang}. "
            f"For one, {example}:\n{indented(self.failures[example].message)}\n"
            f"{COMPILE_ADVICE}"
        )

    def report(self, failure: Failure) -> None:
        """Shows a unit's first failure."""
        if failure.job.unit.name not in self.failures:
            warn(described(failure))
        self.failures[failure.job.unit.name] = failure


COMPILE_ADVICE = (
    "Check that this is the clang that made the corpus. Drop a flag with "
    "flags_to_delete.delete_flags; allow more time with --compilation_timeout."
)


def described(failure: Failure) -> str:
    unit = failure.job.unit
    action = "link" if isinstance(unit, Link) else "compile"
    return f"{unit.name} failed to {action}:\n{indented(failure.message)}"


def indented(message: str) -> str:
    return textwrap.indent("\n".join(message.splitlines()[:8]), "    ")


def _taken_in(result: JobResult | Failure, job: Job) -> JobResult | Failure:
    if isinstance(result, JobResult) and job.task and job.task.listing == "shards":
        listing = [
            shard._replace(bitcode=Blob(shard.bitcode)) for shard in result.listing
        ]
        result = dataclasses.replace(result, listing=listing)
    if isinstance(result, JobResult) and result.optimized:
        assert isinstance(result.optimized, bytes)
        result = dataclasses.replace(result, optimized=Blob(result.optimized))
    if isinstance(result, JobResult) and job.keep_output:
        assert isinstance(result.output, bytes)
        return dataclasses.replace(result, job=job, output=Blob(result.output))
    return dataclasses.replace(result, job=job)
