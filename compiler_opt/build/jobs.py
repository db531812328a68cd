"""What is sent to a worker, and what comes back."""

import dataclasses
from collections.abc import Callable
from typing import Any

from compiler_opt.corpus.corpus import Module
from compiler_opt.llvm.sizes import ObjectSize
from compiler_opt.recipe.policy import Noise, Policy
from compiler_opt.recipe.trace import Trace
from compiler_opt.recipe.tuning import Tuning


@dataclasses.dataclass(frozen=True)
class Job:
    """One compile. With neither a policy nor `record`, it is a plain one."""

    module: Module
    # None leaves the decisions to LLVM's heuristic.
    policy: Policy | None = None
    # Sample from the policy with this seed. None takes its greedy choices.
    seed: int | None = None
    # Whether to return the decisions.
    record: bool = False
    # Whether to return the object file.
    keep_object: bool = False
    # Replaces the policy's tuning, so that many jobs can share one policy. A function
    # is called on the worker.
    tuning: Tuning | Callable[[], Tuning] | None = None
    # Changes the policy's weights, on the worker.
    noise: Noise | None = None
    # Studies the episode on the worker. Its finding then replaces the decisions.
    analysis: Callable[["Episode"], Any] | None = None
    # How many rounds of learning the policy has had.
    policy_version: int = 0

    @property
    def is_baseline(self) -> bool:
        return not (self.policy or self.record or self.keep_object)

    @property
    def effective_policy(self) -> Policy | None:
        policy = self.policy
        if policy and self.tuning:
            tuning = self.tuning() if callable(self.tuning) else self.tuning
            policy = dataclasses.replace(policy, tuning=tuning)
        return policy.perturbed(self.noise) if policy and self.noise else policy


@dataclasses.dataclass(frozen=True)
class Episode:
    """A compile that succeeded."""

    module: Module
    size: ObjectSize
    trace: Trace
    seconds: float
    object_file: bytes = b""
    finding: Any = None
    policy_version: int = 0
    noise: Noise | None = None


@dataclasses.dataclass(frozen=True)
class Failure:
    """A compile that did not, with the compiler's message."""

    module: Module
    message: str
    seconds: float


def count_decisions(episode: Episode) -> int:
    """An analysis for a job whose decisions are not worth sending back."""
    return len(episode.trace)
