"""Teaches a network to make another's decisions."""

import dataclasses
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from compiler_opt.base.console import note
from compiler_opt.recipe.policy import Policy
from compiler_opt.recipe.recipe import ForeignModel
from compiler_opt.recipe.trace import Trace
from compiler_opt.rl.tf.actor import Actor

# A clone that was certain of the heuristic's choice would never try the other.
_EXPLORATION = 0.08
_LEARNING_RATE = 3e-3
# A SavedModel takes about a millisecond for each.
_MOST_ASKED = 40_000


def network_inputs(actor: Actor, trace: Trace) -> np.ndarray:
    columns = actor.normalizer.columns_in(trace.names)
    return actor.normalizer(trace.features[..., columns]).astype(np.float32)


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
        logits = teacher.logits_of(trace.names, trace.features)
        targets = tf.sigmoid(np.diff(logits)[:, 0]).numpy()
    else:
        targets = np.where(trace.actions, 1 - _EXPLORATION, _EXPLORATION)
    inputs, targets = network_inputs(actor, trace), targets.astype(np.float32)

    def loss(logits: tf.Tensor, wanted: tf.Tensor) -> tf.Tensor:
        keep, inline = tf.unstack(logits, axis=-1)
        return tf.nn.sigmoid_cross_entropy_with_logits(wanted, inline - keep)

    _fit(actor, inputs, targets, loss, rng, num_steps, batch_size)
    inlines = np.diff(actor.policy().logits_of_inputs(inputs))[:, 0] > 0
    return float(np.mean(inlines == (targets > 0.5)))


def distil(
    actor: Actor, trace: Trace, model: ForeignModel, rng: np.random.Generator
) -> None:
    """Asks the model at the trace's call sites. A tenth of them judge the result."""
    rows = rng.permutation(len(trace))[:_MOST_ASKED]
    decide = model(trace.names)
    answers = np.array([decide(values) for values in trace.features[rows]], np.int64)
    asked = dataclasses.replace(trace.at(rows), actions=answers)
    split = len(rows) // 10
    taught, judged = (
        asked.at(range(split, len(rows))),
        asked.at(range(split or len(rows))),
    )
    clone(actor, taught, rng, num_steps=3000)
    ours = actor.policy().logits_of(judged.names, judged.features).argmax(axis=1)
    which = " that it was not taught" * bool(split)
    note(
        "Distilled the SavedModel: the two agree on "
        f"{np.mean(ours == judged.actions):.1%} of {len(judged):,} decisions{which}."
    )


def imitate(
    actor: Actor, trace: Trace, outputs: np.ndarray, rng: np.random.Generator
) -> None:
    """Fits the network's outputs to these, at the trace's rows of features."""
    inputs, targets = network_inputs(actor, trace), outputs.astype(np.float32)
    _fit(actor, inputs, targets, tf.math.squared_difference, rng, 600, 256)


def _fit(
    actor: Actor,
    inputs: np.ndarray,
    targets: np.ndarray,
    loss: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
    rng: np.random.Generator,
    num_steps: int,
    batch_size: int,
) -> None:
    schedule = tf.keras.optimizers.schedules.CosineDecay(_LEARNING_RATE, num_steps)
    optimizer = tf.keras.optimizers.legacy.Adam(schedule)
    variables = actor.network.trainable_variables

    @tf.function(autograph=False)
    def step(batch: tf.Tensor, wanted: tf.Tensor) -> None:
        with tf.GradientTape() as tape:
            mean = tf.reduce_mean(loss(actor.logits(batch), wanted))
        gradients = tape.gradient(mean, variables, unconnected_gradients="zero")
        optimizer.apply_gradients(zip(gradients, variables, strict=True))

    for _ in range(num_steps):
        rows = rng.integers(len(inputs), size=batch_size)
        step(inputs[rows], targets[rows])
