"""What a release wrote must open in every later one. Never change these samples."""

import json
import shutil
from unittest.mock import Mock

import gin
import numpy as np
import pytest

from compiler_opt.base.gin_files import parse_gin
from compiler_opt.build.workload import Workload
from compiler_opt.llvm.toolchain import identify
from compiler_opt.recipe.storage import load_policy, policy_hash
from compiler_opt.recipe.tuning import Calls, read_tuning
from compiler_opt.rl.checkpoint import load_checkpoint, save_checkpoint
from compiler_opt.rl.run_history import RunHistory
from compiler_opt.rl.sweep.judge import subject_of
from compiler_opt.rl.tf.start import start_tensorflow
from compiler_opt.rl.train_eval import train_eval
from compiler_opt.search.folder import TuningFolder
from tests.support import DATA, cli, evaluate

FORMATS = DATA / "formats"


def test_policy_v1():
    policy = load_policy(FORMATS / "run_v1")
    assert np.allclose(policy.logits(np.arange(38)), [-0.2908481, 0.2908481])


def test_run_v1():
    state = load_checkpoint(FORMATS / "run_v1/checkpoint.npz")
    history = RunHistory.read(FORMATS / "run_v1")
    assert state.round == len(history.rounds) == 2
    assert policy_hash(state.best) == history.summary["policy_hash"]
    assert (state.arrays["network/0"] == state.policy.layers[0].weights).all()


def test_corpus_v1_still_relinks(always):
    result = evaluate(FORMATS / "corpus_v1", always)
    assert not result["is_estimate"]
    assert result["policy_bytes"] != result["baseline_bytes"] > 0


def test_tuned_v1_applies_and_resumes(tmp_path):
    root = shutil.copytree(FORMATS / "tuned_v1", tmp_path / "tuned")
    result = evaluate(FORMATS / "corpus_v1", root)
    assert result["policy_bytes"] == result["baseline_bytes"]
    folder = TuningFolder(root)
    subject = json.loads((root / "search.json").read_text())["subject"]
    search = folder.search_to_resume(subject, folder.old_tuning())
    assert search.rounds > 0 and folder.tried(search)


def test_tuning_v1():
    assert read_tuning(FORMATS / "tuning_v1.txt").rules == {
        Calls("fold@checksum.c"): False,
        Calls("mix@my sources/checksum.c", "checksum"): True,
        Calls("rotate", "mix@checksum.c", 2): False,
    }


def test_sweep_v1_resumes_without_running_its_trial_again(tmp_path):
    root = shutil.copytree(FORMATS / "sweep_v1", tmp_path / "sweep")
    # clang 22 gets updates, and a sweep accepts only the one that began it.
    document = json.loads((root / "sweep.json").read_text())
    (setting,) = document["settings"].values()
    setting["subject"] = subject_of(Workload([FORMATS / "corpus_v1"]))
    (root / "sweep.json").write_text(json.dumps(document))
    flags = [f"--root_dir={root}", f"--config={root}/best.gin", "--max_compiles=20"]
    done = cli("sweep", f"--data_path={FORMATS}/corpus_v1", "--seeds=1", *flags)
    assert "are linked sizes" in done.stdout and not list(root.glob("*/*/stage-*"))


@pytest.mark.parametrize("learner", ["ppo", "dqn", "es"])
def test_each_learners_run_v1_carries_on(learner, tmp_path, monkeypatch):
    """The runs are from round 1, with a lag, and PPO's has RND."""
    root = shutil.copytree(FORMATS / "learners_v1" / learner, tmp_path / "run")
    start_tensorflow()
    monkeypatch.setattr("compiler_opt.rl.tf.network_learner.export_policies", Mock())
    stored = load_checkpoint(root / "checkpoint.npz")
    assert stored.round == 1 and stored.rounds_ahead
    # clang 22 gets updates, and a run accepts only the one that began it.
    stored.identity.settings["compiler"] = identify("clang-22").identity
    save_checkpoint(root / "checkpoint.npz", stored)
    try:
        parse_gin([str(root / "stage-1.gin")], [])
        train_eval(Workload([FORMATS / "corpus_v1"]), root)
    finally:
        gin.clear_config()
    resumed = load_checkpoint(root / "checkpoint.npz")
    assert resumed.round == 3 and resumed.arrays.keys() == stored.arrays.keys()
