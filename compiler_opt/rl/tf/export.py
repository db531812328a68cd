"""Writes a policy as the SavedModel and TFLite files that LLVM reads."""

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
import tensorflow_probability as tfp
from tf_agents.policies import PolicySaver, TFPolicy
from tf_agents.trajectories import PolicyStep, TimeStep, time_step_spec

from compiler_opt.base.files import staged_directory
from compiler_opt.recipe.folder import set_tuning_aside
from compiler_opt.recipe.policy import Policy
from compiler_opt.recipe.storage import COLLECT_POLICY_DIR, POLICY_DIRS, save_policy
from compiler_opt.rl.constant import DECISION, LOGITS
from compiler_opt.rl.tf.actor import ACTION_SPEC
from compiler_opt.rl.tf.start import native_output_hidden

_ACTIVATIONS = {"linear": tf.identity, "relu": tf.nn.relu, "tanh": tf.tanh}
_C_TYPES = {np.int64: "int64_t", np.float32: "float"}


def network_outputs(policy: Policy, values: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    """`Policy.logits`, in operations that both XLA and TFLite have."""
    normalizer, features = policy.normalizer, policy.normalizer.features

    def constant(array: Any) -> tf.Tensor:
        return tf.constant(np.asarray(array, dtype.as_numpy_dtype))

    shape = len(features), max(len(feature.thresholds) for feature in features)
    thresholds, counts = np.zeros(shape, np.int64), np.zeros(shape)
    for row, feature in enumerate(features):
        thresholds[row, : len(feature.ranks)] = feature.thresholds
        counts[row, : len(feature.ranks)] = np.diff([0, *feature.ranks])
    reached = tf.cast(tf.expand_dims(values, -1) >= thresholds, dtype)
    ranks = tf.reduce_sum(reached * constant(counts), axis=-1)
    quantiles = ranks / constant(counts.sum(axis=1))
    blocks = [quantiles, quantiles * quantiles]
    if normalizer.with_sqrt:
        blocks.append(tf.sqrt(quantiles))
    if normalizer.with_z_score:
        centred = tf.cast(values, dtype) - constant([f.mean for f in features])
        blocks.append(centred * constant([f.inverse_std for f in features]))
    state = tf.concat(blocks, axis=-1)
    if scaler := policy.standardizer:
        scaled = state * constant(scaler.scale) + constant(scaler.shift)
        state = tf.clip_by_value(scaled, -scaler.limit, scaler.limit)
    for layer in policy.layers:
        sums = tf.matmul(state, constant(layer.weights)) + constant(layer.bias)
        state = _ACTIVATIONS[layer.activation](sums)
    return state


class _RawFeaturePolicy(TFPolicy):
    """Takes LLVM's features by name. The sampling form also gives its logits."""

    def __init__(self, policy: Policy, samples: bool, dtype: tf.DType) -> None:
        self._decide = lambda values: network_outputs(policy, values, dtype)
        self._names, self._samples = policy.normalizer.names, samples
        features = {name: tf.TensorSpec((), tf.int64, name) for name in self._names}
        info = tf.TensorSpec([2], tf.float32, LOGITS) if samples else ()
        super().__init__(
            time_step_spec(features), ACTION_SPEC, info_spec=info, clip=False
        )

    def _distribution(self, time_step: TimeStep, policy_state: Any) -> PolicyStep:
        values = tf.stack([time_step.observation[name] for name in self._names], -1)
        logits = self._decide(values)
        if not self._samples:
            keep, inline = tf.unstack(logits, axis=-1)
            choice = tfp.distributions.Deterministic(tf.cast(inline > keep, tf.int64))
            return PolicyStep(choice, policy_state)
        logits = tf.cast(logits, tf.float32)
        chances = tfp.distributions.Categorical(logits, dtype=tf.int64)
        return PolicyStep(chances, policy_state, logits)


def save_for_llvm(policy: TFPolicy, folder: Path) -> None:
    # With nest paths, the inputs lose the names that LLVM looks for.
    PolicySaver(
        policy,
        batch_size=1,
        use_nest_path_signatures=False,
        train_step=tf.Variable(0, dtype=tf.int64),
    ).save(str(folder))


def _save_model(policy: Policy, folder: Path, samples: bool, dtype: tf.DType) -> None:
    save_for_llvm(_RawFeaturePolicy(policy, samples, dtype), folder)


def _to_tflite(saved_model: Path) -> bytes:
    converter = tf.lite.TFLiteConverter.from_saved_model(str(saved_model), ["action"])
    return converter.convert()


def _output_spec(tflite: bytes) -> list[dict[str, Any]]:
    runner = tf.lite.Interpreter(model_content=tflite).get_signature_runner("action")
    outputs = runner.get_output_details()
    specs = []
    for name in sorted(outputs, key=lambda name: name != DECISION):
        tensor, _, port = outputs[name]["name"].partition(":")
        spec = {
            "name": tensor,
            "port": int(port),
            "type": _C_TYPES[outputs[name]["dtype"]],
            "shape": outputs[name]["shape"].tolist(),
        }
        specs.append({"logging_name": name, "tensor_spec": spec})
    return specs


def export_policy(policy: Policy, folder: Path, *, samples: bool = False) -> None:
    """Fills an empty folder."""
    with native_output_hidden(), tempfile.TemporaryDirectory() as scratch:
        # In float64, a model built into LLVM decides as NumPy does even at near
        # ties. TFLite has only float32.
        _save_model(policy, folder, samples, tf.float32 if samples else tf.float64)
        if not samples:
            _save_model(policy, Path(scratch), samples, tf.float32)
        tflite = _to_tflite(folder if samples else Path(scratch))
        output_spec = _output_spec(tflite)
    (folder / "model.tflite").write_bytes(tflite)
    (folder / "output_spec.json").write_text(json.dumps(output_spec, indent=2) + "\n")
    save_policy(policy, folder)


def export_policies(policy: Policy, root: Path) -> None:
    for name in POLICY_DIRS:
        set_tuning_aside(root / name)
        with staged_directory(root / name, replace=True) as staged:
            export_policy(policy, staged, samples=name == COLLECT_POLICY_DIR)
