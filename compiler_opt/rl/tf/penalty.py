"""PPO with a KL penalty in place of its clip, for measured moves.

A move's probabilities are a half, so a clip around them would limit how sure the policy
may be, and not how far it moves in a round.
"""

from typing import Any

import tensorflow as tf

from compiler_opt.rl.tf.microbatches import MicrobatchedAgent

_LEAST_CHANCE = 1e-6


class PenalizedAgent(MicrobatchedAgent):
    # Zero leaves PPOAgent's own loss. Any other needs a choice between two actions.
    kl_weight: tf.Variable

    def policy_gradient_loss(
        self,
        time_steps: Any,
        actions: tf.Tensor,
        old_log_chances: tf.Tensor,
        advantages: tf.Tensor,
        distribution: Any,
        weights: tf.Tensor,
        *args: Any,
        **options: Any,
    ) -> tf.Tensor:
        own = time_steps, actions, old_log_chances, advantages, distribution, weights
        clipped = super().policy_gradient_loss(*own, *args, **options)
        logits = getattr(distribution, "logits", None)
        if logits is None or logits.shape[-1] != 2:
            return clipped
        keep, inline = tf.unstack(logits, axis=-1)
        margin = (inline - keep) * tf.cast(2 * actions - 1, tf.float32)
        old = tf.maximum(tf.exp(old_log_chances), _LEAST_CHANCE)
        # It differs from the KL divergence only by a constant.
        divergence = tf.nn.sigmoid_cross_entropy_with_logits(old, margin)
        losses = self.kl_weight * divergence - tf.sigmoid(margin) / old * advantages
        return tf.where(self.kl_weight > 0, tf.reduce_mean(losses * weights), clipped)
