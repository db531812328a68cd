"""What eviction and priority share: clang asks about each decision, on a channel."""

import abc
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from compiler_opt.build.jobs import Job, JobResult
from compiler_opt.build.shards import ShardModule
from compiler_opt.plugin.flags import has_register_hooks
from compiler_opt.plugin.listing import TRIAL_PREFIX
from compiler_opt.problems.problem import FunctionProblem, Tried, against_rivals
from compiler_opt.recipe.policy import Policy
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.trace import NO_DECISIONS, Trace
from compiler_opt.toolchain.channel import Channel
from compiler_opt.toolchain.clang import Clang
from compiler_opt.toolchain.process import Child

# A function's decisions share one reward, so more of them would add little but time.
_DECISIONS_KEPT = 2000


class Decision(NamedTuple):
    names: tuple[str, ...]
    values: np.ndarray
    outputs: np.ndarray
    action: float
    answer: bytes
    # Where there is no choice, there is nothing to learn.
    is_forced: bool = False


@dataclasses.dataclass(frozen=True)
class RegisterProblem(FunctionProblem):
    clang: Clang

    @abc.abstractmethod
    def channel_options(self, base: Path) -> Sequence[str]: ...

    @abc.abstractmethod
    def decide(
        self,
        record: np.ndarray,
        network: Policy | None,
        rng: np.random.Generator | None,
    ) -> Decision:
        """With no generator, greedily."""

    def consulted(self, job: Job, policy: Policy, seed: int | None) -> Job:
        consultant = _Consultant(self, policy.others.get(self.name), seed)
        return dataclasses.replace(job, consultant=consultant)

    def greedy(self, shard: ShardModule, policy: Policy) -> Job:
        if has_register_hooks(self.clang.major):
            return shard.trial(
                [(f.symbol, ()) for f in shard.functions], Recipe(policy)
            )
        return self.consulted(self.plain(shard, policy), policy, None)

    def exploring(
        self, shard: ShardModule, policy: Policy, copies: int, rng: np.random.Generator
    ) -> Job:
        functions = self.some_functions(shard, copies, rng)
        variants = [(f.symbol, ()) for f in functions for _ in range(copies)]
        job = shard.trial(variants, self.rest(policy))
        job = self.consulted(job, policy, int(rng.integers(2**63)))
        return dataclasses.replace(job, analysis=_Credit(copies))


@dataclasses.dataclass(frozen=True)
class _Consultant:
    problem: RegisterProblem
    network: Policy | None
    seed: int | None

    def flags(self, channel: Path) -> Sequence[str]:
        options = self.problem.channel_options(channel)
        return [word for option in options for word in ("-mllvm", option)]

    def serve(self, channel: Channel, clang: Child) -> Trace:
        rng = None if self.seed is None else np.random.default_rng(self.seed)
        made, copies = list[Decision](), list[int]()

        def answer(function: str, record: np.ndarray) -> bytes:
            decision = self.problem.decide(record, self.network, rng)
            if rng and not decision.is_forced and function.startswith(TRIAL_PREFIX):
                made.append(decision)
                copies.append(int(function.removeprefix(TRIAL_PREFIX)))
            return decision.answer

        channel.serve_tensors(clang, answer)
        if not (rng and made):
            return NO_DECISIONS
        rows = np.sort(rng.permutation(len(made))[:_DECISIONS_KEPT])
        kept = [made[row] for row in rows]
        return Trace(
            kept[0].names,
            np.array([decision.values for decision in kept]),
            np.array([decision.action for decision in kept]),
            np.array([decision.outputs for decision in kept], np.float32),
            copies=np.array(copies)[rows],
        )


@dataclasses.dataclass(frozen=True)
class _Credit:
    copies: int

    def __call__(self, episode: JobResult) -> Tried:
        if episode.trace.copies is None:
            return Tried(NO_DECISIONS, np.zeros(0))
        sizes = np.array([size.bytes for size in episode.finding])
        saved = against_rivals(sizes.reshape(-1, self.copies))
        return Tried(episode.trace, saved[episode.trace.copies])
