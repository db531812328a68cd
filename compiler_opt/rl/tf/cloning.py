"""Teaches a network to make another's decisions."""

import numpy as np
import tensorflow as tf

from compiler_opt.recipe.policy import Policy
from compiler_opt.recipe.trace import Trace
from compiler_opt.rl.tf.actor import Actor

# A clone that was certain of the heuristic's choice would never try the other.
_EXPLORATION = 0.08
_LEARNING_RATE = 3e-3


def network_inputs(actor: Actor, trace: Trace) -> np.ndarray:
    columns = actor.normalizer.columns_in(trace.names)
    return actor.normalizer(trace.features[:, columns]).astype(np.float32)


def clone(
    actor: Actor,
    trace: Trace,
    rng: np.random.Generator,
    teacher: Policy | None = None,
    num_steps: int = 1500,
    batch_size: int = 256,
) -> float:
    """Imitates the trace's actions, or `teacher` at its call sites.

    Returns the share of the decisions on which the two then agree.
    """
    if teacher:
        values = trace.features[:, teacher.normalizer.columns_in(trace.names)]
        targets = tf.sigmoid(np.diff(teacher.logits(values))[:, 0]).numpy()
    else:
        targets = np.where(trace.actions, 1 - _EXPLORATION, _EXPLORATION)
    inputs, targets = network_inputs(actor, trace), targets.astype(np.float32)
    schedule = tf.keras.optimizers.schedules.CosineDecay(_LEARNING_RATE, num_steps)
    optimizer = tf.keras.optimizers.legacy.Adam(schedule)
    variables = actor.network.trainable_variables

    @tf.function(autograph=False)
    def step(batch: tf.Tensor, wanted: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            keep, inline = tf.unstack(actor.logits(batch), axis=-1)
            losses = tf.nn.sigmoid_cross_entropy_with_logits(wanted, inline - keep)
            loss = tf.reduce_mean(losses)
        gradients = tape.gradient(loss, variables, unconnected_gradients="zero")
        optimizer.apply_gradients(zip(gradients, variables, strict=True))

    for _ in range(num_steps):
        rows = rng.integers(len(inputs), size=batch_size)
        step(inputs[rows], targets[rows])
    inlines = np.diff(actor.policy().logits_of_inputs(inputs))[:, 0] > 0
    return float(np.mean(inlines == (targets > 0.5)))
