"""Credits each decision with the bytes of the functions that it can change.

A large module has thousands of decisions and one size. Per-function sizes give each
decision a measurement of its own, in which few other decisions are mixed.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from compiler_opt.policy._trace import CallSites

# Keeps a few huge functions from drowning out a round's other decisions.
_LIMIT_BYTES = 300
_CELLS_AT_ONCE = 1 << 22


def function_advantages(
    sites: Sequence[CallSites],
    actions: Sequence[np.ndarray],
    costs: Sequence[Mapping[str, float]],
) -> list[np.ndarray]:
    """For each decision of each rollout of one module, how much better it did.

    A decision can change its callee, which may go away, and every function that ends
    up holding the call site in any rollout. Its advantage is their mean cost in the
    other rollouts less their cost in its own.
    """
    names = dict.fromkeys(name for rollout in sites for name in rollout.functions)
    emitted = {name: None for name in names if any(name in cost for cost in costs)}
    index = {name: i for i, name in enumerate({**emitted, **names})}
    own_cost = np.zeros((len(index), len(costs)))
    own_cost[: len(emitted)] = np.reshape(
        [[cost.get(name, 0) for cost in costs] for name in emitted], (-1, len(costs))
    )
    calls, holders = [], [0] * len(index)
    for rollout, inlines in zip(sites, actions, strict=True):
        renumber = np.array([index[name] for name in rollout.functions], np.int64)
        callers, callees = renumber[rollout.callers], renumber[rollout.callees]
        calls.append((callers, callees))
        found = _holders(
            len(index), len(emitted), callers[inlines > 0], callees[inlines > 0]
        )
        holders = [a | b for a, b in zip(holders, found, strict=True)]
    held_cost = _sum_over(holders, own_cost[: len(emitted)])
    counts = np.array([bits.bit_count() for bits in holders])

    advantages = []
    for rollout_index, (callers, callees) in enumerate(calls):
        touched = held_cost[callers] + own_cost[callees]
        own = touched[:, rollout_index]
        others = (touched.sum(axis=1) - own) / (len(costs) - 1)
        # A small helper may be held by hundreds of functions, each adding noise.
        gain = (others - own) / np.sqrt(np.maximum(counts[callers], 1))
        advantages.append(np.clip(gain, -_LIMIT_BYTES, _LIMIT_BYTES))
    return advantages


def _holders(
    num_functions: int, num_emitted: int, callers: np.ndarray, callees: np.ndarray
) -> list[int]:
    """For each function, the emitted ones that hold its code, as a set of bits."""
    holders = [1 << i if i < num_emitted else 0 for i in range(num_functions)]
    # Backwards, a caller's holders are those that took it in after this inlining.
    for caller, callee in zip(
        callers[::-1].tolist(), callees[::-1].tolist(), strict=True
    ):
        holders[callee] |= holders[caller]
    return holders


def _sum_over(sets: Sequence[int], rows: np.ndarray) -> np.ndarray:
    """For each set of bits, the sum of the rows that it selects."""
    width = len(rows) // 8 + 1
    step = max(_CELLS_AT_ONCE // (8 * width), 1)
    sums = np.zeros((len(sets), rows.shape[1]))
    for start in range(0, len(sets), step):
        packed = b"".join(
            s.to_bytes(width, "little") for s in sets[start : start + step]
        )
        bits = np.unpackbits(np.frombuffer(packed, np.uint8), bitorder="little")
        which, row = np.divmod(np.flatnonzero(bits.view(bool)), 8 * width)
        np.add.at(sums, start + which, rows[row])
    return sums
