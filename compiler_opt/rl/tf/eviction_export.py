"""Writes and tries an eviction network, for LLVM's -DLLVM_RAEVICT_MODEL_PATH."""

from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from tf_agents.policies import TFPolicy
from tf_agents.specs import tensor_spec
from tf_agents.trajectories import PolicyStep, TimeStep, time_step_spec

from compiler_opt.base.errors import UserError
from compiler_opt.problems.registers.eviction import (
    MASK,
    SHARED_FEATURE,
    WHOLE_FEATURES,
    Eviction,
)
from compiler_opt.recipe.normalizer import REAL_SCALE, VALUE_LIMIT, whole_numbers
from compiler_opt.recipe.policy import Policy
from compiler_opt.recipe.trace import FORBIDDEN
from compiler_opt.rl.tf.export import network_outputs, save_for_llvm
from compiler_opt.rl.tf.export_check import check_ahead_of_time
from compiler_opt.rl.tf.signature import Signature
from compiler_opt.rl.tf.start import native_output_hidden

DECISION = "index_to_evict"
_CANDIDATES, _TRIALS = Eviction.num_candidates, 100


def _spec(name: str) -> tf.TensorSpec:
    shape = () if name == SHARED_FEATURE else (_CANDIDATES,)
    return tf.TensorSpec(
        shape, tf.int64 if name in WHOLE_FEATURES else tf.float32, name
    )


def _whole(values: tf.Tensor) -> tf.Tensor:
    """`whole_numbers`, with a value for each candidate."""
    if values.dtype.is_floating:
        real = tf.cast(tf.where(tf.math.is_nan(values), 0.0, values), tf.float64)
        scaled = tf.clip_by_value(
            tf.floor(real * REAL_SCALE), -VALUE_LIMIT, VALUE_LIMIT
        )
        values = tf.cast(scaled, tf.int64)
    return tf.broadcast_to(tf.reshape(values, [-1]), [_CANDIDATES])


class _EvictionPolicy(TFPolicy):
    def __init__(self, network: Policy) -> None:
        self._score = lambda values: network_outputs(network, values, tf.float64)[:, 0]
        self._names = network.normalizer.names
        features = {name: _spec(name) for name in (MASK, *self._names)}
        action = tensor_spec.BoundedTensorSpec(
            (), tf.int64, 0, _CANDIDATES - 1, DECISION
        )
        super().__init__(time_step_spec(features), action, clip=False)

    def _distribution(self, time_step: TimeStep, policy_state: Any) -> PolicyStep:
        seen = time_step.observation
        scores = self._score(tf.stack([_whole(seen[n]) for n in self._names], -1))
        scores = tf.where(seen[MASK] != 0, scores, tf.constant(FORBIDDEN, tf.float64))
        # Of equals the first wins, which argmax does not promise.
        is_best = scores == tf.reduce_max(scores)
        places = tf.where(is_best, tf.range(_CANDIDATES, dtype=tf.int64), _CANDIDATES)
        choice = tfp.distributions.Deterministic(tf.reduce_min(places, axis=-1))
        return PolicyStep(choice, policy_state)


def export_eviction(network: Policy, folder: Path) -> None:
    with native_output_hidden():
        save_for_llvm(_EvictionPolicy(network), folder)
    rng, saved = np.random.default_rng(0), Signature(folder, DECISION)
    for _ in range(_TRIALS):
        seen = {MASK: np.append(rng.integers(2, size=_CANDIDATES - 1), 1)}
        for feature in network.normalizer.features:
            values = rng.choice(feature.thresholds, _spec(feature.name).shape or 1)
            is_whole = feature.name in WHOLE_FEATURES
            seen[feature.name] = (
                values if is_whole else (values / REAL_SCALE).astype(np.float32)
            )
        columns = np.broadcast_arrays(*map(whole_numbers, seen.values()))
        scores = network.logits_of(list(seen), np.stack(columns, axis=-1))[:, 0]
        if saved.ask(seen) != np.where(seen[MASK], scores, FORBIDDEN).argmax():
            raise UserError("The exported model evicts differently from the policy.")
    check_ahead_of_time(
        folder, (MASK, *network.normalizer.names), DECISION, "RegAllocEvictModel"
    )
