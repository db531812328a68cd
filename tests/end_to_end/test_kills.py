import contextlib
import os
import random
import signal
import subprocess
import time

import psutil
import pytest

from compiler_opt.recipe.storage import policy_hash
from compiler_opt.rl.state.checkpoint import load_checkpoint
from tests.support import COMPILER_OPT, bindings, run

KILLS = int(os.environ.get("KILLS", 4))  # Four cover each pair of cue and victim.


def left_behind(scratch):
    """The files in `scratch`, and the processes that were told to use it."""
    found = list(scratch.iterdir())
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("TMPDIR", "").startswith(str(scratch)):
                found.append(process.cmdline())
    return found


@pytest.mark.slow
@pytest.mark.endurance
def test_kills_leave_nothing_behind_and_change_nothing(corpus, tmp_path):
    scratch, chance = tmp_path / "tmp", random.Random(0)
    scratch.mkdir()
    train = [COMPILER_OPT, "train", f"--data_path={corpus}", "--num_workers=2"]
    train += bindings(num_modules=1, num_iterations=2, patience=None, eval_every=3)
    train += ["--gin_bindings=Rehearsal.num_steps=20"]
    broken = [*train, f"--root_dir={tmp_path}/broken"]
    for kill in range(KILLS):
        with subprocess.Popen(
            broken,
            stderr=subprocess.PIPE,
            env={**os.environ, "TMPDIR": str(scratch)},
            start_new_session=True,
        ) as trainer:
            # Most of a start is TensorFlow's import, in which there is little to break.
            cue = b"round" if kill % 4 > 1 else b"Compiler"
            assert any(line.startswith(cue) for line in trainer.stderr)
            time.sleep(chance.uniform(0, 1.5 if kill % 4 > 1 else 4))
            # Either the trainer alone, or its workers with it.
            (os.kill, os.killpg)[kill % 2](trainer.pid, signal.SIGKILL)
        assert trainer.returncode == -signal.SIGKILL
        deadline = time.monotonic() + 60
        while found := left_behind(scratch):
            assert time.monotonic() < deadline, found
            time.sleep(0.1)

    rounds = load_checkpoint(tmp_path / "broken/checkpoint.npz").round + 2
    ends = set()
    for name in ("whole", "broken"):
        root = tmp_path / name
        run(*train, f"--root_dir={root}", *bindings(num_policy_iterations=rounds))
        state = load_checkpoint(root / "checkpoint.npz")
        ends.add((policy_hash(state.policy), policy_hash(state.best), state.compiles))
        assert len((root / "metrics.jsonl").read_text().splitlines()) == rounds
        assert not list(root.rglob("*.partial"))
    assert len(ends) == 1
