"""What is sent to a worker, and what comes back."""

import dataclasses

import numpy as np

from compiler_opt.corpus._corpus import Module
from compiler_opt.llvm._sizes import ObjectSize
from compiler_opt.policy._policy import Policy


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


@dataclasses.dataclass(frozen=True, eq=False)
class Trace:
    """The inlining decisions of one compile, in order."""

    names: tuple[str, ...]
    features: np.ndarray  # int64 [decisions, names]
    actions: np.ndarray  # int64 [decisions]; 1 is "inline"
    logits: np.ndarray | None = None  # float32 [decisions, 2], under a policy

    def __len__(self) -> int:
        return len(self.actions)


NO_DECISIONS = Trace((), np.zeros((0, 0), np.int64), np.zeros(0, np.int64))


@dataclasses.dataclass(frozen=True)
class Episode:
    """A compile that succeeded."""

    module: Module
    size: ObjectSize
    trace: Trace
    seconds: float


@dataclasses.dataclass(frozen=True)
class Failure:
    """A compile that did not, with the compiler's message."""

    module: Module
    message: str
    seconds: float
