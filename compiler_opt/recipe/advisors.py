"""Ways to answer clang's questions about call sites."""

import itertools
from collections.abc import Iterable

import numpy as np

from compiler_opt.recipe.policy import Policy, sampling_threshold
from compiler_opt.toolchain.channel import Advisor, Decide


def follow_policy(
    policy: Policy, seed: int | None = None, logits: list[np.ndarray] | None = None
) -> Advisor:
    """Decides greedily, or samples with `seed`. Appends each pair to `logits`."""

    def advisor(names: tuple[str, ...]) -> Decide:
        columns = policy.normalizer.columns_in(names)
        indices = itertools.count()

        def decide(values: np.ndarray) -> bool:
            pair = policy.logits(values[columns])
            if logits is not None:
                logits.append(pair)
            keep, inline = pair.tolist()
            return inline - keep > sampling_threshold(seed, next(indices))

        return decide

    return advisor


def follow_feature(name: str) -> Advisor:
    """Inlines where a feature is not zero."""

    def advisor(names: tuple[str, ...]) -> Decide:
        column = names.index(name)
        return lambda values: bool(values[column])

    return advisor


def follow_script(actions: Iterable[int]) -> Advisor:
    """Repeats an earlier compile's answers."""
    script = iter(actions)
    return lambda names: lambda values: bool(next(script, False))
