"""A PPOAgent that can take a batch's gradient in parts, with the same result."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tf_agents.agents.ppo.ppo_agent import PPOAgent

_BATCHED_ARGUMENTS = 7  # Those of `get_loss`, from the time steps to the weights.


class MicrobatchedAgent(PPOAgent):
    """Only the loss is split. Advantages are still normalised over the whole batch."""

    microbatch_size: int | None = None
    # While the parts are taken: the mean KL divergence of the whole batch.
    _batch_kl: tf.Tensor | None = None

    def get_loss(
        self, *args: Any, old_value_predictions: Any = None, **options: Any
    ) -> Any:
        whole_loss = super().get_loss
        batch, step = (args[:_BATCHED_ARGUMENTS], old_value_predictions), args[-2]
        if not self.microbatch_size:
            return whole_loss(*args, old_value_predictions=batch[1], **options)
        variables = self._actor_net.trainable_weights

        def divergence(part: Any) -> tf.Tensor:
            time_steps, *_, old_parameters, weights = part[0]
            policy = self._collect_policy._distribution(
                time_steps, (), **options
            ).action
            kl = self._kl_divergence(time_steps, old_parameters, policy)
            return tf.reduce_mean(kl * weights)

        def loss_and_gradients(part: Any) -> Any:
            with tf.GradientTape() as tape, tf.summary.record_if(False):
                info = whole_loss(*part[0], step, False, part[1], **options)
            return info, tape.gradient(info.loss, variables)

        if self._kl_cutoff_factor > 0:
            self._batch_kl = self._mean_over_parts(divergence, batch)
        info, gradients = self._mean_over_parts(loss_and_gradients, batch)
        self._batch_kl = None
        # Zero, with the gradients that the parts gave.
        carrier = tf.add_n(
            [
                tf.reduce_sum(gradient * (variable - tf.stop_gradient(variable)))
                for gradient, variable in zip(gradients, variables, strict=True)
            ]
        )
        return info._replace(loss=info.loss + carrier)

    def kl_cutoff_loss(self, kl_divergence: tf.Tensor, *args: Any) -> tf.Tensor:
        # This term alone is no mean over steps, so each part needs the whole's value.
        if self._batch_kl is not None:
            part_kl = tf.reduce_mean(kl_divergence)
            kl_divergence += tf.stop_gradient(self._batch_kl - part_kl)
        return super().kl_cutoff_loss(kl_divergence, *args)

    def _mean_over_parts(self, function: Callable[[Any], Any], batch: Any) -> Any:
        """One part after another, so that only one's activations are in memory."""
        rows, size = tf.nest.flatten(batch)[0].shape[0], self.microbatch_size

        def weighted(start: Any) -> Any:
            part = tf.nest.map_structure(lambda x: x[start : start + size], batch)
            share = tf.cast(tf.minimum(size, rows - start) / rows, tf.float32)
            return tf.nest.map_structure(
                lambda x: tf.stop_gradient(x * share), function(part)
            )

        def add(start: tf.Tensor, total: Any) -> Any:
            return start + size, tf.nest.map_structure(tf.add, total, weighted(start))

        total = tf.while_loop(
            lambda start, _: start < rows,
            add,
            (size, weighted(0)),
            parallel_iterations=1,
        )[1]
        return tf.nest.map_structure(tf.stop_gradient, total)
