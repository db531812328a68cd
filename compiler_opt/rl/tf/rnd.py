"""Random network distillation: a bonus for reaching unfamiliar call sites.

A predictor learns to match a fixed random network on the states that it is shown.
Its error is therefore largest on new ones (Burda et al., 2018).
"""

from collections.abc import Callable, Sequence
from typing import Any

import gin
import numpy as np
import tensorflow as tf
from tf_agents.networks.encoding_network import EncodingNetwork

from compiler_opt.base.errors import check_number

_BATCH_SIZE = 256


@gin.configurable(denylist=["width"], module="compiler_opt.rl._rnd")
class RandomNetworkDistillation:
    def __init__(
        self,
        width: int,
        encoding_network: Callable[..., Any] = EncodingNetwork,
        learning_rate: float = 1e-4,
        update_frequency: int = 2,
        fc_layer_params: Sequence[int] = (32, 128),
        initial_intrinsic_reward_scale: float = 1.0,
        half_decay_steps: float = 10000,
    ) -> None:
        name = "RandomNetworkDistillation"
        check_number(f"{name}.learning_rate", learning_rate, 0)
        check_number(f"{name}.update_frequency", update_frequency, 1, whole=True)
        check_number(f"{name}.half_decay_steps", half_decay_steps, 1)
        check_number(
            f"{name}.initial_intrinsic_reward_scale", initial_intrinsic_reward_scale, 0
        )
        self._stride = update_frequency
        self._initial_scale = initial_intrinsic_reward_scale
        self._half_decay_steps = half_decay_steps
        spec = tf.TensorSpec([width], tf.float32)
        self._target, self._predictor = (
            encoding_network(spec, fc_layer_params=fc_layer_params) for _ in range(2)
        )
        self._target.create_variables(spec)
        self._predictor.create_variables(spec)
        # A predictor that ended in ReLUs could never revive one that had died.
        outputs = self._target(tf.zeros([1, width]))[0].shape[-1]
        self._head = tf.keras.layers.Dense(outputs)
        self._head.build([None, outputs])
        self._trained = self._predictor.trainable_variables + self._head.variables
        self._optimizer = tf.keras.optimizers.Adam(learning_rate, jit_compile=False)
        self._optimizer.build(self._trained)
        # The count and the sum of squares of every error so far.
        self._moments = tf.Variable([0, 0], dtype=tf.float64)
        self._fit_batch = tf.function(
            self._fit, [tf.TensorSpec([None, width])], autograph=False
        )

    def __str__(self) -> str:
        sizes = [v.shape[0] for v in self._target.variables if v.shape.rank == 1]
        return f"on, with layers {sizes}"

    @property
    def variables(self) -> list[tf.Variable]:
        networks = self._target.variables + self._trained
        return [*networks, *self._optimizer.variables, self._moments]

    def _errors(self, states: tf.Tensor) -> tf.Tensor:
        gap = self._head(self._predictor(states)[0]) - self._target(states)[0]
        return tf.reduce_mean(tf.square(gap), axis=-1)

    def _fit(self, states: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(self._errors(states))
        self._optimizer.minimize(loss, self._trained, tape)

    def novelty(self, states: np.ndarray) -> np.ndarray:
        """The predictor's error, in units of its typical size over the run."""
        count, squares = self._moments.numpy()
        typical = np.sqrt(squares / count) if squares else 1.0
        return self._errors(tf.constant(states)).numpy() / typical

    def bonus(
        self,
        states: np.ndarray,
        is_last: np.ndarray,
        step: int,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Each decision's bonus for the state that it led to. Then learns the states.

        A module's last decision leads nowhere, and gets none.
        """
        errors = self._errors(tf.constant(states)).numpy().astype(float)
        self._moments.assign_add([len(errors), errors @ errors])
        scale = self._initial_scale * 0.5 ** (step / self._half_decay_steps)
        bonuses = np.where(is_last, 0, scale * np.roll(self.novelty(states), -1))
        shown = rng.permutation(len(states))[:: self._stride]
        for start in range(0, len(shown), _BATCH_SIZE):
            self._fit_batch(states[shown[start : start + _BATCH_SIZE]])
        return bonuses
