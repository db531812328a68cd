"""Cuts a round's decisions into the fixed-size batches that PPOAgent takes."""

import math
from collections.abc import Iterator

import numpy as np


def window_batches(
    num_decisions: int,
    batch_size: int,
    sequence_length: int,
    min_batches: int,
    rng: np.random.Generator,
) -> Iterator[np.ndarray]:
    """Yields indices of decisions, shaped [batch_size, sequence_length + 1].

    PPOAgent trains on all but the last step of a window, so each window carries one
    step of the next. Windows run across episodes and wrap around at the end, and
    batches go on until all have been used: no decision is left out.
    """
    num_windows = math.ceil(num_decisions / sequence_length)
    num_batches = max(min_batches, math.ceil(num_windows / batch_size))
    waiting = np.zeros(0, np.int64)
    for _ in range(num_batches):
        while len(waiting) < batch_size:
            waiting = np.concatenate([waiting, rng.permutation(num_windows)])
        windows, waiting = waiting[:batch_size], waiting[batch_size:]
        steps = windows[:, None] * sequence_length + np.arange(sequence_length + 1)
        yield steps % num_decisions
