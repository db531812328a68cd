import multiprocessing.connection
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from compiler_opt.build.pool import local_pool
from tests.support import ROOT


def miss_one_signal(ready):
    """As a worker does whose signal comes just before it waits for a lock."""
    stop = signal.getsignal(signal.SIGTERM)
    signal.signal(signal.SIGTERM, lambda *_: signal.signal(signal.SIGTERM, stop))
    ready.touch()
    time.sleep(600)


def send_half_a_result(ready):
    def send(connection, data):
        os.write(connection.fileno(), data[: len(data) // 2])
        ready.touch()
        time.sleep(600)

    multiprocessing.connection.Connection._send = send


def close_during(mishap, folder):
    ready = Path(folder, "ready")
    with local_pool(None, 1) as pool:
        pool.call(mishap, ready)
        while not ready.exists():
            time.sleep(0.05)


@pytest.mark.parametrize("mishap", [miss_one_signal, send_half_a_result])
def test_a_pool_closes_whatever_its_worker_is_doing(mishap, tmp_path):
    code = "import sys, tests.build.test_pool as t; "
    code += f"t.close_during(t.{mishap.__name__}, sys.argv[1])"
    argv = [sys.executable, "-c", code, tmp_path]
    closed = subprocess.run(argv, cwd=ROOT, timeout=30, capture_output=True)
    assert (closed.returncode, closed.stderr) == (0, b"")
