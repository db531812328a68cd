"""A function's steps, chosen one after another (plugin/source/Steps/Chooser.h)."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from compiler_opt.build.jobs import Job, JobResult
from compiler_opt.build.shards import ShardModule
from compiler_opt.build.trial_sizes import FRAME_BYTES
from compiler_opt.plugin.listing import FUNCTION_FEATURES, ListedFunction
from compiler_opt.problems.problem import (
    FunctionProblem,
    Tried,
    against_rivals,
    sampled,
)
from compiler_opt.recipe.catalogue import catalogue, kind_of
from compiler_opt.recipe.policy import MOST_CHOSEN_STEPS, STEPS, TOOK, Policy
from compiler_opt.recipe.trace import FORBIDDEN, Trace
from compiler_opt.recipe.tuning import Steps
from compiler_opt.toolchain.clang import Clang

# Most seeds are pure chance. These two favour the ranges with many uses.
_SEEDED = ("priority=0", "priority=4")
# It only undoes a step.
_POINTLESS = ("own-frame",)
# What a step must save to be worth its compile time.
_STEP_BYTES = 1


class _State(NamedTuple):
    taken: Steps
    values: np.ndarray
    logits: np.ndarray


@dataclasses.dataclass(frozen=True)
class _Credit:
    """Runs on the worker. Each decision has a copy, and one with the steps before."""

    trace: Trace
    before: np.ndarray
    after: np.ndarray

    def __call__(self, episode: JobResult) -> Tried:
        size, _, frame = np.array(episode.finding).T
        too_deep = np.maximum(frame[self.after] - frame[self.before] - FRAME_BYTES, 0)
        price = _STEP_BYTES * (self.after != self.before)
        return Tried(self.trace, against_rivals(size[self.after] + too_deep + price))


@dataclasses.dataclass(frozen=True)
class StepsProblem(FunctionProblem):
    name = STEPS
    clang: Clang

    @functools.cached_property
    def choices(self) -> tuple[str, ...]:
        steps = catalogue().steps.items()
        plain = (name for name, step in steps if not (step.risk or step.is_seeded))
        return (*_SEEDED, *(name for name in plain if name not in _POINTLESS))

    @property
    def num_outputs(self) -> int:
        return 1 + len(self.choices)

    @functools.cached_property
    def _names(self) -> tuple[str, ...]:
        return (*FUNCTION_FEATURES, *(TOOK + step for step in self.choices))

    def first_guess(self, names: Sequence[str], values: np.ndarray) -> np.ndarray:
        """It stops, and samples each step as often as a search would at first."""
        weights = [catalogue().steps[kind_of(step)].weight for step in self.choices]
        logits = np.log([1.2 * max(weights), *weights]) / 2
        return np.broadcast_to(logits, (*values.shape[:-1], len(logits)))

    def _greedy_path(
        self, function: ListedFunction, network: Policy | None, suitable: np.ndarray
    ) -> list[_State]:
        """The states in which it decides. The last one's `taken` has all its steps."""
        path, taken, took = [], Steps(), np.zeros(len(self.choices), np.int64)
        while True:
            values = np.concatenate([function.features, took])
            allowed = np.append(True, suitable & (took == 0))
            outputs = self.outputs(network, self._names, values)
            path.append(_State(taken, values, np.where(allowed, outputs, FORBIDDEN)))
            choice = path[-1].logits.argmax()
            if not choice or len(taken) == MOST_CHOSEN_STEPS:
                return path
            taken, took[choice - 1] = (*taken, self.choices[choice - 1]), 1

    def _suitable(self, shard: ShardModule) -> np.ndarray:
        target, steps = shard.module.target or self.clang.target, catalogue().steps
        entries = (steps[kind_of(step)] for step in self.choices)
        return np.array([entry.suits(target, self.clang.major) for entry in entries])

    def greedy(self, shard: ShardModule, policy: Policy) -> Job:
        network, suitable = policy.others[STEPS], self._suitable(shard)
        variants = [
            (f.symbol, self._greedy_path(f, network, suitable)[-1].taken)
            for f in shard.functions
        ]
        return shard.trial(variants, self.rest(policy))

    def exploring(
        self, shard: ShardModule, policy: Policy, copies: int, rng: np.random.Generator
    ) -> Job:
        """The copies share the greedy steps so far, and each samples one more."""
        network, suitable = policy.others.get(STEPS), self._suitable(shard)
        variants: dict[tuple[str, Steps], int] = {}
        states, actions, before, after = [], [], [], []
        for function in self.some_functions(shard, copies + 1, rng):
            path = self._greedy_path(function, network, suitable)[:MOST_CHOSEN_STEPS]
            state = path[rng.integers(len(path))]
            drawn = sampled(np.tile(state.logits, (copies, 1)), rng).tolist()
            added = [(), *((self.choices[a - 1],) if a else () for a in drawn)]
            keys = ((function.symbol, (*state.taken, *more)) for more in added)
            first, *others = (variants.setdefault(key, len(variants)) for key in keys)
            states += [state] * copies
            actions += drawn
            before.append([first] * copies)
            after.append(others)
        trace = Trace(
            self._names,
            np.array([state.values for state in states]),
            np.array(actions),
            np.array([state.logits for state in states], np.float32),
        )
        job = shard.trial(list(variants), self.rest(policy))
        credit = _Credit(trace, np.array(before), np.array(after))
        return dataclasses.replace(job, analysis=credit)


def leanings(network: Policy, function: ListedFunction) -> dict[str, float]:
    """How much more than the usual step a network expects of each, for a function."""
    names = (*FUNCTION_FEATURES, *(TOOK + step for step in network.choices))
    values = np.concatenate(
        [function.features, np.zeros(len(network.choices), np.int64)]
    )
    logits = network.logits_of(names, values)[1:]
    # A search keeps only the gains, so a step that often loses is still worth a try.
    factors = np.exp(np.clip(logits - np.median(logits), -1, 3) / 2)
    return dict(zip(network.choices, factors.tolist(), strict=True))
