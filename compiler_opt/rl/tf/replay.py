"""DQN's memory: uniform, or prioritised as by Schaul et al., 2016."""

from collections.abc import Mapping

import gin
import numpy as np

from compiler_opt.base.errors import UserError, check_number
from compiler_opt.rl.tf.schedules import Schedule, as_schedule

_LEAST_PRIORITY = 1e-3


@gin.configurable(denylist=["width"], module="compiler_opt.rl._replay")
class Replay:
    """A sample's chance goes as priority^alpha, so an alpha of zero is uniform."""

    def __init__(
        self,
        width: int,
        capacity: int = 100_000,
        warm_up: int = 1000,
        max_reuse: int | None = None,
        alpha: float = 0.0,
        beta: Schedule | float = 1.0,
    ) -> None:
        check_number("Replay.capacity", capacity, 1, whole=True)
        check_number("Replay.warm_up", warm_up, 0, whole=True)
        check_number("Replay.alpha", alpha, 0, 10)
        if max_reuse is not None:
            check_number("Replay.max_reuse", max_reuse, 1, whole=True)
        if warm_up > capacity:
            raise UserError(
                "Replay.warm_up is above Replay.capacity, and so never ends."
            )
        self._capacity, self._warm_up, self._alpha = capacity, warm_up, alpha
        self._max_reuse = max_reuse or np.inf
        self._beta = as_schedule("Replay.beta", beta)
        self.columns: dict[str, np.ndarray] = {
            "inputs": np.zeros((0, width), np.float16),
            "actions": np.zeros(0, np.int8),
            "rewards": np.zeros(0, np.float32),
            "weights": np.zeros(0),  # priority^alpha
            "uses": np.zeros(0, np.int64),
        }

    def __len__(self) -> int:
        return len(self.columns["uses"])

    def add(self, inputs: np.ndarray, actions: np.ndarray, rewards: np.ndarray) -> None:
        """New samples get the highest priority, and push out the oldest."""
        highest = self.columns["weights"].max(initial=1)
        weights, uses = np.full(len(inputs), highest), np.zeros(len(inputs))
        new = inputs, actions, rewards, weights, uses
        for (name, old), more in zip(self.columns.items(), new, strict=True):
            self.columns[name] = np.concatenate([old, more.astype(old.dtype)])[
                -self._capacity :
            ]

    def sample(
        self, count: int, rounds_done: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Up to `count` rows, and the weights that undo the bias of their choice.

        There are none during the warm-up, or once every sample has been used up.
        """
        uses = self.columns["uses"]
        weights = self.columns["weights"] * (uses < self._max_reuse)
        if len(self) < self._warm_up or not weights.any():
            return np.zeros(0, np.int64), np.zeros(0, np.float32)
        bounds = weights.cumsum()
        rows = np.sort(bounds.searchsorted(rng.random(count) * bounds[-1], "right"))
        repeats_before = np.arange(count) - rows.searchsorted(rows)
        rows = rows[uses[rows] + repeats_before < self._max_reuse]
        np.add.at(uses, rows, 1)
        corrections = weights[rows] ** -self._beta(rounds_done)
        return rows, (corrections / corrections.max()).astype(np.float32)

    def prioritize(self, rows: np.ndarray, errors: np.ndarray) -> None:
        self.columns["weights"][rows] = (
            np.abs(errors) + _LEAST_PRIORITY
        ) ** self._alpha

    def arrays(self) -> dict[str, np.ndarray]:
        return {f"replay/{name}": array.copy() for name, array in self.columns.items()}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self.columns = {name: arrays[f"replay/{name}"].copy() for name in self.columns}
