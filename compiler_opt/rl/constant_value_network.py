"""A value network for rewards that already have their baseline taken off."""

from typing import Any

import gin
import tensorflow as tf
from tf_agents.networks import network
from tf_agents.utils import nest_utils


@gin.configurable
class ConstantValueNetwork(network.Network):
    """Predicts `constant_output_val` for every observation."""

    def __init__(
        self,
        input_tensor_spec: Any,
        constant_output_val: float = 0,
        name: str = "ConstantValueNetwork",
    ) -> None:
        super().__init__(input_tensor_spec, state_spec=(), name=name)
        self._value = float(constant_output_val)

    def call(
        self,
        observation: Any,
        step_type: Any = None,
        network_state: Any = (),
        training: bool = False,
    ) -> tuple[tf.Tensor, Any]:
        shape = nest_utils.get_outer_shape(observation, self.input_tensor_spec)
        return tf.fill(shape, self._value), network_state
