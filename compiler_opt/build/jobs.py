"""What is sent to a worker, and what comes back."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Protocol

from compiler_opt.binary.sizes import ObjectSize
from compiler_opt.build.cache import Blob
from compiler_opt.build.estimate import DynamicTables
from compiler_opt.build.link_memory import MemoryUse
from compiler_opt.corpus.corpus import Module
from compiler_opt.corpus.relink import Link
from compiler_opt.plugin.listing import Shard
from compiler_opt.plugin.model_file import StepsTask
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.trace import NO_DECISIONS, Trace
from compiler_opt.toolchain.channel import Channel
from compiler_opt.toolchain.process import Child

# What one run of a tool makes. An LTO link takes inlining decisions, as a compile does.
Unit = Module | Link


class Variation(Protocol):
    """A change that a worker makes, so that many jobs can share one recipe."""

    def vary(self, recipe: Recipe) -> Recipe: ...


class Consultant(Protocol):
    """Answers the register allocator's questions, in a trial of copies of functions."""

    def flags(self, channel: Path) -> Sequence[str]: ...

    def serve(self, channel: Channel, clang: Child) -> Trace: ...


@dataclasses.dataclass(frozen=True)
class Job:
    """One compile or link. With an empty recipe and no `record`, it is a plain one."""

    unit: Unit
    recipe: Recipe = Recipe()
    # Sample from the policy with this seed. None takes its greedy choices.
    seed: int | None = None
    # Whether to return the decisions, the size of each function, and the output.
    record: bool = False
    itemize: bool = False
    keep_output: bool = False
    # For a full-LTO link: whether to return its optimised module.
    keep_optimized: bool = False
    variation: Variation | None = None
    task: StepsTask | None = None
    consultant: Consultant | None = None
    # Studies the outcome on the worker. Its finding then replaces the details.
    analysis: Callable[["JobResult"], Any] | None = None
    # How many rounds of learning the policy has had.
    policy_version: int = 0

    @property
    def needs_plugin(self) -> bool:
        return bool(self.recipe.needs_plugin or self.record or self.task)

    @property
    def is_baseline(self) -> bool:
        """Whether it is a module's plain compile, which many commands share."""
        is_plain = not (self.recipe.changes_code or self.record or self.task)
        return is_plain and isinstance(self.unit, Module)

    @property
    def varied_recipe(self) -> Recipe:
        return self.variation.vary(self.recipe) if self.variation else self.recipe


@dataclasses.dataclass(frozen=True)
class Part:
    """An object file, as far as an estimate needs to know it."""

    size: ObjectSize
    tables: DynamicTables = dataclasses.field(default_factory=DynamicTables)


@dataclasses.dataclass(frozen=True)
class JobResult:
    """A job that succeeded."""

    job: Job
    size: ObjectSize
    trace: Trace = NO_DECISIONS
    seconds: float = 0
    # If itemized: the objects that it compiled, by name. An LTO link may make many.
    parts: Mapping[str, Part] = dataclasses.field(default_factory=dict)
    # A worker returns bytes, which the collector moves to disk.
    output: bytes | Blob = b""
    optimized: bytes | Blob = b""
    finding: Any = None
    # If its task asks: the functions that reached the steps.
    listing: Sequence[Shard] = ()
    # Of a link.
    memory: MemoryUse = MemoryUse()
    # If it is the user's own: the symbols of LTO's objects that KEEP places.
    kept_by_lto: frozenset[str] = frozenset()

    @property
    def unit(self) -> Unit:
        return self.job.unit

    @property
    def file(self) -> Blob:
        assert isinstance(self.output, Blob)
        return self.output


@dataclasses.dataclass(frozen=True)
class Failure:
    """A job that did not, with the tool's message."""

    job: Job
    message: str
    seconds: float = 0


def without_job(result: JobResult | Failure) -> Any:
    """For the way back from a worker: whoever sent the job still has it."""
    return dataclasses.replace(result, job=None)  # type: ignore[arg-type]


def count_decisions(outcome: JobResult) -> int:
    """An analysis for a job whose decisions are not worth sending back."""
    return len(outcome.trace)
