"""The network for a masked choice, a choice among candidates, or an amount."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import gin
import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from tf_agents.networks.network import Network
from tf_agents.specs import tensor_spec

from compiler_opt.problems.problem import AMOUNT_NOISE, Problem
from compiler_opt.recipe.normalizer import Normalizer
from compiler_opt.recipe.policy import Policy
from compiler_opt.recipe.trace import FORBIDDEN
from compiler_opt.rl.tf.actor import Actor


@gin.configurable(denylist=["observation_spec", "problem"], module="compiler_opt.rl")
class DecisionNetwork(Network):
    """Dense layers act on the last axis, and so candidates share their weights."""

    def __init__(
        self,
        observation_spec: Any,
        problem: Problem,
        fc_layer_params: Sequence[int] = (64, 64),
        activation_fn: Callable[..., Any] = tf.keras.activations.relu,
    ) -> None:
        super().__init__(observation_spec, state_spec=(), name="DecisionNetwork")
        dense = tf.keras.layers.Dense
        self._action = problem.action
        self._stack = [dense(units, activation_fn) for units in fc_layer_params]
        self._stack.append(dense(problem.num_outputs, kernel_initializer="zeros"))

    def scores(self, state: tf.Tensor) -> tf.Tensor:
        for layer in self._stack:
            state = layer(state)
        return state

    def call(
        self,
        observation: Any,
        step_type: Any = (),
        network_state: Any = (),
        training: bool = False,
    ) -> tuple[Any, Any]:
        inputs, allowed = observation
        scores = self.scores(inputs)
        scores = scores if self._action == "choice" else scores[..., 0]
        if self._action == "amount":
            noise = tf.fill(tf.shape(scores), AMOUNT_NOISE)
            return tfp.distributions.Normal(scores, noise), network_state
        logits = tf.where(allowed > 0, scores, FORBIDDEN)
        return tfp.distributions.Categorical(logits, dtype=tf.int64), network_state


class DecisionActor(Actor):
    """An observation is the inputs and the mask, which the recorded logits show."""

    def __init__(self, normalizer: Normalizer, problem: Problem) -> None:
        self._problem, candidates = problem, problem.num_candidates
        self.input_shape = (*[candidates] * bool(candidates), normalizer.width)
        self.num_logits = candidates or problem.num_outputs
        self.action_spec = (
            tensor_spec.BoundedTensorSpec((), tf.float32, -np.inf, np.inf)
            if problem.action == "amount"
            else tensor_spec.BoundedTensorSpec((), tf.int64, 0, self.num_logits - 1)
        )
        self.observation_spec = tuple(
            tf.TensorSpec(shape, tf.float32)
            for shape in (self.input_shape, [self.num_logits])
        )
        self._adopt(normalizer, DecisionNetwork(self.observation_spec, problem))

    def __str__(self) -> str:
        return f"{super().__str__()}, for {self._problem.name}"

    def observation(
        self, inputs: tf.Tensor, logits: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, ...]:
        assert logits is not None
        return inputs, tf.cast(logits > FORBIDDEN / 2, tf.float32)

    def parameters(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        if self._problem.action != "amount":
            return super().parameters(logits)
        return {
            "loc": logits[..., 0],
            "scale": tf.fill(logits.shape[:-1], AMOUNT_NOISE),
        }

    def logits(self, inputs: tf.Tensor) -> tf.Tensor:
        return self.network.scores(inputs)

    def policy(self) -> Policy:
        return dataclasses.replace(super().policy(), choices=self._problem.choices)
