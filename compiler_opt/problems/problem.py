"""All that is particular to one kind of decision."""

import abc
from collections.abc import Sequence
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from compiler_opt.build.compiler import Compiler
from compiler_opt.build.jobs import Job
from compiler_opt.build.shards import ShardModule
from compiler_opt.plugin.listing import ListedFunction
from compiler_opt.recipe.policy import Policy
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.trace import Trace

# The standard deviation with which an amount is sampled around the network's output.
AMOUNT_NOISE = 0.3
# Keeps a few huge functions from drowning out the others.
_LIMIT_BYTES = 200


class Problem:
    """Its features are whole numbers. A network gives, by `action`:

    - for a "choice", a logit for each of the things to do;
    - for a "candidate", a logit for each row of features, with the same weights;
    - for an "amount", one number.
    """

    name: ClassVar[str]
    action: ClassVar[Literal["choice", "candidate", "amount"]] = "choice"
    num_candidates: ClassVar[int] = 0

    @property
    def num_outputs(self) -> int:
        return 1

    @property
    def choices(self) -> tuple[str, ...]:
        """The names that a policy must store for its outputs."""
        return ()

    def features(self, compiler: Compiler) -> Sequence[str] | None:
        """Those that its network may use, or None for all that a trace has."""
        return None


class Tried(NamedTuple):
    """Sampled decisions, and the bytes that each saved over its rivals."""

    trace: Trace
    rewards: np.ndarray


class FunctionProblem(Problem, abc.ABC):
    """One that acts after the optimiser, so that each function has its own reward.

    A job compiles copies of a shard's functions, each with other decisions.
    """

    instructions_a_job: ClassVar[int] = 16_000

    @abc.abstractmethod
    def first_guess(self, names: Sequence[str], values: np.ndarray) -> np.ndarray:
        """The outputs that a new network starts with."""

    @abc.abstractmethod
    def exploring(
        self, shard: ShardModule, policy: Policy, copies: int, rng: np.random.Generator
    ) -> Job:
        """Its finding is a `Tried`. With no network yet, the first guess is sampled."""

    @abc.abstractmethod
    def greedy(self, shard: ShardModule, policy: Policy) -> Job:
        """Its finding is the `TrialSize` of each function."""

    def plain(self, shard: ShardModule, policy: Policy) -> Job:
        """The same, with these decisions left to LLVM."""
        return shard.trial([(f.symbol, ()) for f in shard.functions], self.rest(policy))

    def rest(self, policy: Policy) -> Recipe:
        return Recipe(policy.without(self.name))

    def outputs(
        self, network: Policy | None, names: Sequence[str], values: np.ndarray
    ) -> np.ndarray:
        if network:
            return network.logits_of(names, values)
        return self.first_guess(names, values)

    def some_functions(
        self, shard: ShardModule, copies: int, rng: np.random.Generator
    ) -> list[ListedFunction]:
        """As many as one job has room for, and at least one."""
        chosen, room = list[ListedFunction](), self.instructions_a_job
        for index in rng.permutation(len(shard.functions)):
            if (cost := copies * shard.functions[index].instructions) <= room:
                chosen.append(shard.functions[index])
                room -= cost
        return chosen or [min(shard.functions, key=lambda f: f.instructions)]


def sampled(logits: np.ndarray, rng: np.random.Generator | None) -> np.ndarray:
    """With no generator, the greedy choice."""
    return (logits + (rng.gumbel(size=logits.shape) if rng else 0)).argmax(axis=-1)


def against_rivals(costs: np.ndarray) -> np.ndarray:
    """For bytes shaped [functions, copies]: what each saved over the others' mean."""
    rivals = (costs.sum(axis=1, keepdims=True) - costs) / (costs.shape[1] - 1)
    return np.clip(rivals - costs, -_LIMIT_BYTES, _LIMIT_BYTES).ravel()
