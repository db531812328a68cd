"""Asks a SavedModel through its `action` signature, as LLVM does."""

import functools
from pathlib import Path

import numpy as np
import tensorflow as tf

from compiler_opt.base.errors import UserError
from compiler_opt.rl.constant import DECISION
from compiler_opt.rl.tf.start import native_output_hidden
from compiler_opt.toolchain.channel import Decide

# The rest of a tf-agents time step, which LLVM leaves at zero.
_NOT_FEATURES = ("step_type", "reward", "discount")
_FIX = "Save it with PolicySaver(policy, batch_size=1, use_nest_path_signatures=False)."


class Signature:
    def __init__(self, folder: Path, output: str = DECISION) -> None:
        try:
            with native_output_hidden():
                self._model = tf.saved_model.load(str(folder))
        except Exception as error:  # Protobuf and TensorFlow each have their own.
            cause = str(error).strip().partition("\n")[0][:200]
            raise UserError(
                f"TensorFlow cannot load the SavedModel: {cause}. Get it again."
            ) from None
        self._action, self._output = self._model.signatures.get("action"), output
        if self._action is None or output not in self._action.structured_outputs:
            raise UserError(
                f"The SavedModel has no `action` signature that gives {output}. {_FIX}"
            )
        specs = self._action.structured_input_signature[1]
        self._zeros = {
            name: tf.zeros([size or 1 for size in spec.shape], spec.dtype)
            for name, spec in specs.items()
        }
        self.features = [name for name in specs if name not in _NOT_FEATURES]

    def ask(self, features: dict[str, np.ndarray]) -> int:
        inputs = dict(self._zeros)
        for name, value in features.items():
            zeros = inputs[name]
            inputs[name] = tf.constant(value, zeros.dtype, zeros.shape)
        return int(self._action(**inputs)[self._output].numpy().flat[0])

    def decider(self, names: tuple[str, ...]) -> Decide:
        columns = {name: names.index(name) for name in self.features if name in names}
        return lambda values: bool(
            self.ask({name: values[column] for name, column in columns.items()})
        )


@functools.cache
def load_signature(folder: Path) -> Signature:
    return Signature(folder)
