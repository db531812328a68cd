"""Tries an exported model as LLVM's build will use it."""

import platform
import sys
import tempfile
from pathlib import Path

import numpy as np
import tensorflow as tf

from compiler_opt.base.errors import UserError
from compiler_opt.llvm.process import ToolError, run
from compiler_opt.recipe.policy import Policy
from compiler_opt.rl.constant import DECISION

_TRIALS = 500
# The command in LLVM's TensorFlowCompile.cmake.
_AOT_COMMAND = """-m tensorflow.python.tools.saved_model_cli aot_compile_cpu
    --multithreading false --tag_set serve --signature_def_key action
    --cpp_class llvm::InlinerSizeModel""".split()


def tensorflow_dir() -> Path:
    return Path(tf.__file__).parent


def compile_ahead_of_time(model: Path, prefix: Path) -> None:
    """Writes `prefix`.h and `prefix`.o for this machine."""
    triple = f"{platform.machine()}-unknown-linux-gnu"
    paths = ["--dir", str(model), "--output_prefix", str(prefix)]
    run([sys.executable, *_AOT_COMMAND, *paths, "--target_triple", triple], 600)


def saved_model_decisions(
    model: Path, names: tuple[str, ...], rows: np.ndarray
) -> list[int]:
    loaded = tf.saved_model.load(str(model))
    action = loaded.signatures["action"]
    specs = action.structured_input_signature[1]
    inputs = {name: tf.zeros([1], spec.dtype) for name, spec in specs.items()}
    decisions = []
    for row in rows:
        inputs.update(zip(names, map(tf.constant, row[:, None]), strict=True))
        decisions.append(int(action(**inputs)[DECISION][0]))
    return decisions


def verify_export(policy: Policy, model: Path) -> None:
    rng, names = np.random.default_rng(0), policy.normalizer.names
    columns = [
        rng.choice(feature.thresholds, _TRIALS) - rng.integers(2, size=_TRIALS)
        for feature in policy.normalizer.features
    ]
    rows = np.stack(columns, axis=1)
    expected = policy.logits(rows).argmax(axis=1).tolist()
    if saved_model_decisions(model, names, rows) != expected:
        raise UserError("The exported model decides differently from the policy.")
    with tempfile.TemporaryDirectory() as scratch:
        try:
            compile_ahead_of_time(model, Path(scratch, "model"))
        except ToolError as error:
            raise UserError(
                f"TensorFlow {tf.__version__} cannot compile the model:\n{error}"
            ) from None
        header = Path(scratch, "model.h").read_text()
    for name in (f"fetch_{DECISION}", *(f"feed_{name}" for name in names)):
        if f'"{name}"' not in header:
            raise UserError(f"The compiled model lacks {name}, which LLVM looks for.")
