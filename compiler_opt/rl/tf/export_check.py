"""Tries an exported model as LLVM's build will use it."""

import platform
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import tensorflow as tf

from compiler_opt.base.errors import UserError
from compiler_opt.recipe.policy import Policy
from compiler_opt.rl.constant import DECISION
from compiler_opt.rl.tf.signature import Signature
from compiler_opt.toolchain.process import ToolError, run

_TRIALS = 500
# The command in LLVM's TensorFlowCompile.cmake.
_AOT_COMMAND = """-m tensorflow.python.tools.saved_model_cli aot_compile_cpu
    --multithreading false --tag_set serve --signature_def_key action""".split()


def tensorflow_dir() -> Path:
    return Path(tf.__file__).parent


def check_ahead_of_time(
    model: Path, features: Sequence[str], output: str, class_name: str
) -> None:
    """Compiles it for this machine, and looks for the names that LLVM will."""
    triple = f"{platform.machine()}-unknown-linux-gnu"
    with tempfile.TemporaryDirectory() as scratch:
        more = ["--dir", str(model), "--output_prefix", f"{scratch}/model"]
        more += ["--cpp_class", f"llvm::{class_name}", "--target_triple", triple]
        try:
            run([sys.executable, *_AOT_COMMAND, *more], 600)
        except ToolError as error:
            raise UserError(
                f"TensorFlow {tf.__version__} cannot compile the model:\n{error}"
            ) from None
        header = Path(scratch, "model.h").read_text()
    for name in (f"fetch_{output}", *(f"feed_{name}" for name in features)):
        if f'"{name}"' not in header:
            raise UserError(f"The compiled model lacks {name}, which LLVM looks for.")


def saved_model_decisions(
    model: Path, names: tuple[str, ...], rows: np.ndarray
) -> list[int]:
    return list(map(int, map(Signature(model).decider(names), rows)))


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
    check_ahead_of_time(model, names, DECISION, "InlinerSizeModel")
