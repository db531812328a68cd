"""Fits the network to the moves of this and earlier rounds.

A measured move stays true long after the policy that tried it has changed, and PPO
alone would use it once.
"""

from collections.abc import Mapping, Sequence

import gin
import numpy as np
import tensorflow as tf

from compiler_opt.base.errors import UserError, check_number
from compiler_opt.problems.inlining.problem import HEURISTIC_FEATURE
from compiler_opt.recipe.trace import Trace, joined
from compiler_opt.rl.data.rewards import Rollout
from compiler_opt.rl.tf.actor import Actor
from compiler_opt.rl.tf.cloning import network_inputs

_BATCH_SIZE = 256
_WARM_UP_STEPS = 10
# The anchor asks for no more certainty than this logit, so that moves can overturn it.
_ANCHOR_LIMIT = 4


@gin.configurable(
    denylist=["actor", "looks_ahead"], module="compiler_opt.rl._rehearsal"
)
class Rehearsal:
    """Weighted by bytes, so a class of calls goes the way that saves more in all."""

    def __init__(
        self,
        actor: Actor,
        looks_ahead: bool | None = False,
        num_steps: int = 800,
        learning_rate: float = 1e-3,
        anchor: float = 0.1,
        decay: float = 0.95,
        capacity: int = 50_000,
        margin_bytes: float = 0,
        limit_bytes: float = 2000,
    ) -> None:
        check_number("Rehearsal.limit_bytes", limit_bytes, 1)
        self._limit = limit_bytes
        check_number("Rehearsal.margin_bytes", margin_bytes, 0)
        # A network that looks ahead starts out better than the heuristic.
        self._margin = 0 if looks_ahead else margin_bytes
        check_number("Rehearsal.num_steps", num_steps, 0, whole=True)
        check_number("Rehearsal.learning_rate", learning_rate, 0)
        check_number("Rehearsal.anchor", anchor, 0)
        check_number("Rehearsal.decay", decay, 0, 1)
        check_number("Rehearsal.capacity", capacity, 1, whole=True)
        self._actor, self._anchor = actor, anchor
        self._decay, self._capacity = decay, capacity
        steps = np.arange(num_steps)
        ramp = np.minimum((steps + 1) / _WARM_UP_STEPS, 1) * (
            1 - steps / max(num_steps, 1)
        )
        self._rates = (learning_rate * ramp).astype(np.float32)
        # Each remembered call's inputs, and the bytes that inlining it saves, decayed.
        self._inputs = np.zeros((0, actor.normalizer.width), np.float16)
        self._gains = np.zeros(0, np.float32)
        self._rate = tf.Variable(0.0)
        self._optimizer = tf.keras.optimizers.legacy.Adam(self._rate, epsilon=1e-8)
        self._fit = tf.function(
            self._fit_batches, autograph=False, reduce_retracing=True
        )

    def arrays(self) -> dict[str, np.ndarray]:
        return {"rehearsal/inputs": self._inputs, "rehearsal/gains": self._gains}

    def restore(self, arrays: Mapping[str, np.ndarray]) -> None:
        self._inputs = arrays.get("rehearsal/inputs", self._inputs)
        self._gains = arrays.get("rehearsal/gains", self._gains)

    def run(self, rollouts: Sequence[Rollout], rng: np.random.Generator) -> None:
        """Remembers any moves in `rollouts`, and trains on all that it remembers."""
        visited = list(dict.fromkeys(r.visited for r in rollouts if r.visited))
        if not (visited and len(self._rates)):
            return
        self._remember([rollout for rollout in rollouts if rollout.visited])
        shape = len(self._rates), _BATCH_SIZE
        weights = np.abs(self._gains, dtype=float)
        moves = rng.choice(len(weights), shape, p=weights / weights.sum())
        usual = network_inputs(self._actor, joined(visited))
        margins = np.diff(self._actor.logits(tf.constant(usual)))[:, 0]
        chances = 1 / (1 + np.exp(-np.clip(margins, -_ANCHOR_LIMIT, _ANCHOR_LIMIT)))
        if self._margin:
            chances = _heuristic_inlines(joined(visited)).astype(float)
        anchors = len(weights) + rng.integers(len(usual), size=shape)
        # Each phase has a fresh optimizer, which leaves none to checkpoint.
        for variable in self._optimizer.variables():
            variable.assign(tf.zeros_like(variable))
        self._fit(
            tf.constant(np.concatenate([self._inputs, usual]), tf.float32),
            tf.constant(np.concatenate([self._gains > 0, chances]), tf.float32),
            tf.constant(np.concatenate([moves, anchors], axis=1)),
        )

    def _remember(self, rollouts: Sequence[Rollout]) -> None:
        trace = joined([rollout.trace for rollout in rollouts])
        saved = np.concatenate([rollout.rewards for rollout in rollouts])
        saved = np.clip(saved, -self._limit, self._limit)
        inputs = network_inputs(self._actor, trace).astype(np.float16)
        gains = np.where(trace.actions, saved, -saved).astype(np.float32)
        if self._margin:
            gains += np.where(_heuristic_inlines(trace), self._margin, -self._margin)
        latest = slice(-self._capacity, None)
        self._inputs = np.concatenate([self._inputs, inputs])[latest]
        self._gains = np.concatenate([self._decay * self._gains, gains])[latest]

    def _fit_batches(
        self, inputs: tf.Tensor, targets: tf.Tensor, batches: tf.Tensor
    ) -> None:
        variables, rates = (
            self._actor.network.trainable_variables,
            tf.constant(self._rates),
        )
        shares = tf.repeat([1 / _BATCH_SIZE, self._anchor / _BATCH_SIZE], _BATCH_SIZE)

        def step(index: tf.Tensor) -> list[tf.Tensor]:
            rows = batches[index]
            with tf.GradientTape() as tape:
                keep, inline = tf.unstack(
                    self._actor.logits(tf.gather(inputs, rows)), axis=-1
                )
                losses = tf.nn.sigmoid_cross_entropy_with_logits(
                    tf.gather(targets, rows), inline - keep
                )
                loss = tf.reduce_sum(shares * losses)
            self._rate.assign(rates[index])
            gradients = tape.gradient(loss, variables)
            self._optimizer.apply_gradients(zip(gradients, variables, strict=True))
            return [index + 1]

        tf.while_loop(lambda i: i < len(self._rates), step, [0], parallel_iterations=1)


def _heuristic_inlines(trace: Trace) -> np.ndarray:
    if HEURISTIC_FEATURE not in trace.names:
        raise UserError(
            "Rehearsal.margin_bytes needs the heuristic's choice, which only "
            "train_eval.problem='link_inlining' sees. Set it to 0."
        )
    return trace.features[:, trace.names.index(HEURISTIC_FEATURE)] != 0
