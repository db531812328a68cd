"""Starts TensorFlow quietly and repeatably. Call it before importing TensorFlow."""

import contextlib
import functools
import importlib.util
import io
import logging
import os
import sys
import tempfile
import warnings
from collections.abc import Iterator

from compiler_opt.base.console import quieten_libraries
from compiler_opt.base.errors import UserError

INSTALL_TENSORFLOW = (
    "It needs Python 3.11. In compiler_opt's folder, tools/setup.sh gets that, and "
    "installs everything into .venv."
)
# The modules that register configurables, so that a gin file needs no imports.
_CONFIGURABLES = (
    "gin.tf.external_configurables",
    "compiler_opt.rl.gin_external_configurables",
    "compiler_opt.rl.inlining.config",
    "compiler_opt.rl.tf.ppo",
    "compiler_opt.rl.tf.dqn",
    "compiler_opt.rl.tf.es",
    "compiler_opt.rl.tf.decision_actor",
)


def has_tensorflow() -> bool:
    return all(map(importlib.util.find_spec, ("tensorflow", "tf_agents")))


@functools.cache
def start_tensorflow() -> None:
    if not has_tensorflow():
        raise UserError(f"TensorFlow or tf-agents is missing. {INSTALL_TENSORFLOW}")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # oneDNN picks its kernels, and so its rounding, by the CPU.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    # gym, which tf-agents imports, prints a notice that has no switch.
    with contextlib.redirect_stderr(io.StringIO()):
        for name in _CONFIGURABLES:
            importlib.import_module(name)
    logging.getLogger("tensorflow").setLevel(logging.ERROR)
    quieten_libraries()
    warnings.filterwarnings("ignore", module="tensorflow|tf_agents|keras")
    # The networks are small, and one thread always adds in the same order.
    set_threads(1)


def seed_keras(seed: int) -> None:
    import tensorflow as tf

    tf.keras.utils.set_random_seed(seed)


def set_threads(count: int) -> None:
    import tensorflow as tf

    with contextlib.suppress(RuntimeError):  # The caller has already run TensorFlow.
        tf.config.threading.set_intra_op_parallelism_threads(count)
        tf.config.threading.set_inter_op_parallelism_threads(1)


@contextlib.contextmanager
def native_output_hidden() -> Iterator[None]:
    """Hides what TensorFlow's C++ prints whatever its log level."""
    sys.stderr.flush()
    real = os.dup(2)
    try:
        with tempfile.TemporaryFile() as sink:
            os.dup2(sink.fileno(), 2)
            yield
    finally:
        os.dup2(real, 2)
        os.close(real)
