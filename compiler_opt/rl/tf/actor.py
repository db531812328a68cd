"""The policy as a TensorFlow network, and the way to and from the portable one."""

from collections.abc import Callable
from typing import Any

import gin
import numpy as np
import tensorflow as tf
from tf_agents.networks.actor_distribution_network import ActorDistributionNetwork
from tf_agents.specs import tensor_spec

from compiler_opt.base.errors import UserError
from compiler_opt.recipe.normalizer import Normalizer
from compiler_opt.recipe.policy import ACTIVATIONS, Layer, Policy, Standardizer
from compiler_opt.rl.constant import DECISION

ACTION_SPEC = tensor_spec.BoundedTensorSpec((), tf.int64, 0, 1, name=DECISION)
_STANDARDIZER_LIMIT = 5.0  # tf-agents clips normalised observations here.
_PROBE = np.linspace(-3, 3, 13, dtype=np.float32)


@gin.configurable("create_agent")
def _network_class(
    policy_network: Callable[..., Any] = ActorDistributionNetwork,
) -> Callable[..., Any]:
    return policy_network


class Actor:
    """Features are normalised in NumPy, once, and not in every training step.

    An observation is the normalizer's blocks, which the network's combiner joins.
    """

    def __init__(
        self, normalizer: Normalizer, network: Callable[..., Any] | None = None
    ) -> None:
        """`network` replaces create_agent.policy_network, and may give plain logits."""
        block = tf.TensorSpec([len(normalizer.features)], tf.float32)
        self.observation_spec: tuple[Any, ...] = (block,) * normalizer.num_blocks
        self.input_shape: tuple[int, ...] = (normalizer.width,)
        self.action_spec, self.num_logits = ACTION_SPEC, 2
        self._adopt(
            normalizer,
            (network or _network_class())(self.observation_spec, ACTION_SPEC),
        )

    def _adopt(self, normalizer: Normalizer, network: Any) -> None:
        self.normalizer, self.network = normalizer, network
        self.network.create_variables(self.observation_spec)
        # The agent's running normaliser, under PPOAgent.normalize_observations.
        self.standardizer: Any = None
        # It adds the same to both logits, and so decides nothing.
        value_head = getattr(self.network, "value_head", None)
        layers = [x for x in self.network.submodules if x is not value_head]
        dense = {
            id(x.kernel): x for x in layers if isinstance(x, tf.keras.layers.Dense)
        }
        self._dense = [dense[id(v)] for v in self.network.variables if id(v) in dense]
        self._activations = [_activation_name(layer) for layer in self._dense]
        self.has_dropout = any(isinstance(x, tf.keras.layers.Dropout) for x in layers)

    def __str__(self) -> str:
        hidden = zip(self._dense[:-1], self._activations, strict=False)
        return ", ".join(f"{layer.units} {name}" for layer, name in hidden) or "linear"

    def observation(
        self, inputs: tf.Tensor, logits: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, ...]:
        return tuple(tf.split(inputs, self.normalizer.num_blocks, axis=-1))

    def parameters(self, logits: tf.Tensor) -> dict[str, tf.Tensor]:
        """Of the distribution that a trace's `logits` were sampled from."""
        return {"logits": logits}

    def logits(self, inputs: tf.Tensor) -> tf.Tensor:
        observation = self.observation(inputs)
        if self.standardizer:
            observation = self.standardizer.normalize(observation)
        output = self.network(observation, step_type=(), network_state=())[0]
        return getattr(output, "logits", output)

    def policy(self) -> Policy:
        layers = tuple(
            Layer(layer.kernel.numpy(), layer.bias.numpy(), activation)
            for layer, activation in zip(self._dense, self._activations, strict=True)
        )
        if not all(
            np.isfinite(x.weights).all() and np.isfinite(x.bias).all() for x in layers
        ):
            raise UserError(
                "Training diverged: a weight is no longer finite. Lower the learning "
                "rate, then run the command again to resume from the last round."
            )
        return Policy(self.normalizer, layers, self._portable_standardizer())

    def _portable_standardizer(self) -> Standardizer | None:
        if not self.standardizer:
            return None
        points = tf.constant([[0.0], [1.0]]) * tf.ones(self.normalizer.width)
        blocks = self.standardizer.normalize(self.observation(points), clip_value=0)
        at_zero, at_one = np.concatenate(blocks, axis=-1)
        return Standardizer(at_one - at_zero, at_zero, _STANDARDIZER_LIMIT)

    def check_portable(self) -> None:
        """Refuses a network that the portable policy would not reproduce."""
        inputs = np.random.default_rng(0).random((8, self.normalizer.width), np.float32)
        try:
            same = np.allclose(
                np.diff(self.policy().logits_of_inputs(inputs)),
                np.diff(self.logits(inputs)),
                atol=1e-3,
            )
        except ValueError:
            same = False
        if not same:
            raise UserError(
                "create_agent.policy_network must be a stack of dense layers over "
                "concatenated inputs, such as @ActorDistributionNetwork."
            )

    def copy_weights(self, source: Policy) -> bool:
        """Takes `source`'s weights, if they mean the same in this network."""

        def outline(policy: Policy) -> Any:
            shapes = [(x.weights.shape, x.activation) for x in policy.layers]
            return policy.normalizer, shapes, policy.choices

        if self.standardizer or source.standardizer:
            return False
        if outline(source) != outline(self.policy()):
            return False
        self.assign(source)
        return True

    def assign(self, source: Policy) -> None:
        for dense, layer in zip(self._dense, source.layers, strict=True):
            dense.set_weights([layer.weights, layer.bias])


def _activation_name(layer: tf.keras.layers.Dense) -> str:
    # gin wraps the function, so it is recognised by its values.
    values = layer.activation(tf.constant(_PROBE))
    for name, function in ACTIVATIONS.items():
        if np.allclose(values, function(_PROBE), atol=1e-5):
            return name
    raise UserError(
        "ActorDistributionNetwork.activation_fn must be one of "
        + ", ".join(f"@tf.keras.activations.{name}" for name in ACTIVATIONS)
    )
