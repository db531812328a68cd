import gin
import pytest

from compiler_opt.rl.tf.start import start_tensorflow

start_tensorflow()


@pytest.fixture(autouse=True)
def fresh_gin():
    yield
    gin.clear_config()
