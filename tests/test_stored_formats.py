"""What a release wrote must open in every later one. Never change these samples."""

import json
import shutil

import numpy as np

from compiler_opt.policy._storage import load_policy, policy_hash
from compiler_opt.policy._tuning import Calls, read_tuning
from compiler_opt.report._run_history import RunHistory
from compiler_opt.sweep._trial import read_result
from compiler_opt.tools._sweep import _bind_folder
from compiler_opt.training._checkpoint import load_checkpoint
from compiler_opt.tune._folder import TuningFolder
from tests.support import DATA, evaluate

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


def test_sweep_v1():
    _bind_folder(FORMATS / "sweep_v1", "5e1f")
    result = read_result(FORMATS / "sweep_v1/result.json")
    assert (result.size.saved_percent, result.curve[-1]) == (5, [49, 5.25])
