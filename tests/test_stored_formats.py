"""What a release wrote must open in every later one. Never change these samples."""

import json
import shutil
from unittest.mock import Mock

import gin
import numpy as np
import pytest

from compiler_opt.base.errors import UserError
from compiler_opt.base.files import digest
from compiler_opt.base.gin_files import parse_gin
from compiler_opt.build.workload import Workload
from compiler_opt.corpus.commands import read_commands
from compiler_opt.corpus.flag_edits import FlagEdits
from compiler_opt.corpus.loading import load_corpus
from compiler_opt.recipe.folder import load_recipe
from compiler_opt.recipe.storage import load_policy, policy_hash, written_hash
from compiler_opt.recipe.tuning import Calls, read_tuning
from compiler_opt.rl.state.checkpoint import load_checkpoint, save_checkpoint
from compiler_opt.rl.state.run_history import RunHistory
from compiler_opt.rl.sweep.judge import subject_of
from compiler_opt.rl.tf.start import start_tensorflow
from compiler_opt.rl.train_eval import train_eval
from compiler_opt.toolchain.clang import identify
from tests.support import DATA, cli, evaluate, shipped_inliner

FORMATS = DATA / "formats"


def test_policy_v1():
    policy = load_policy(FORMATS / "run_v1")
    assert np.allclose(policy.logits(np.arange(38)), [-0.2908481, 0.2908481])


def test_run_v1():
    state = load_checkpoint(FORMATS / "run_v1/checkpoint.npz")
    history = RunHistory.read(FORMATS / "run_v1")
    assert state.round == len(history.rounds) == 2
    assert policy_hash(state.best) == policy_hash(load_policy(FORMATS / "run_v1"))
    assert (state.arrays["network/0"] == state.policy.layers[0].weights).all()


def test_corpus_v1_still_relinks(always):
    result = evaluate(FORMATS / "corpus_v1", always)
    assert not result["is_estimate"]
    assert result["policy_bytes"] != result["baseline_bytes"] > 0


def adopt_this_clang(root, corpus, policy):
    """clang 22 gets updates, and a search accepts only the one that began it."""
    modules = load_corpus(corpus).modules
    parts = [identify("clang-22").identity, written_hash(policy / "policy.json"), "0"]
    document = json.loads((root / "search.json").read_text())
    document["subject"] = digest(*parts, *(module.digest for module in modules))
    (root / "search.json").write_text(json.dumps(document))
    return document


@pytest.mark.parametrize(
    "folder, corpus, lines",
    [
        ("tuned_v1", "corpus_v1", 0),
        ("lto_v1/full_tuned", "lto_v1/full", 1),
        ("v2/tuned", "v2/corpus", 1),
    ],
)
def test_a_tuned_folder_applies_and_resumes(tmp_path, folder, corpus, lines):
    root = shutil.copytree(FORMATS / folder, tmp_path / "tuned")
    stored = adopt_this_clang(root, FORMATS / corpus, root)
    result = evaluate(FORMATS / corpus, root)
    assert result["tuning"] == {"lines": lines, "applied": lines}
    assert result["policy_bytes"] == stored["policy_bytes"]
    assert (result["flash_saved_percent"] > 0) == bool(lines)
    flags = [
        f"--policy_path={root}/policy.json",
        f"--output_dir={root}",
        "--max_compiles=40",
    ]
    done = cli("tune", f"--data_path={FORMATS / corpus}", *flags)
    assert f"after round {stored['rounds']}." in done.stderr
    resumed = json.loads((root / "search.json").read_text())
    assert resumed["policy_flash_bytes"] <= result["policy_flash_bytes"]


@pytest.mark.parametrize("kind", ["thin", "full"])
def test_an_lto_corpus_v1_says_what_it_cannot_measure(always, kind):
    corpus = FORMATS / "lto_v1" / kind
    result = evaluate(corpus, always)
    assert result["policy_bytes"] != result["baseline_bytes"]
    assert not result["is_estimate"] and "lacks the sources" in result["caveats"][0]
    with pytest.raises(UserError, match="cannot apply -fno-inline"):
        load_corpus(corpus, FlagEdits(add=("-fno-inline",)))


def test_corpus_v3_relinks_and_has_its_commands(always):
    result = evaluate(FORMATS / "v3/corpus", always)
    assert not result["is_estimate"] and result["is_faithful"]
    commands = read_commands(FORMATS / "v3/corpus")
    assert (
        commands.invocations[commands.programs["firmware"].invocation].argv[-1]
        == "firmware"
    )


def test_tuning_v3():
    tuning = read_tuning(FORMATS / "v3/tuning.txt")
    assert tuning.compilers == {"main.c": "clang", "port/start up.c": "gcc"}
    assert (tuning.kept_frames, tuning.unshared) == ({"parse"}, {"reset"})
    assert (tuning.clang_release, tuning.flags) == (22, {"share-code"})
    assert tuning.estimates_speed and tuning.hot == {"mix": {"00b640", "193f94"}}


def test_policy_v2():
    assert load_policy(FORMATS / "v2/run").link_only


def test_a_policy_with_a_network_for_each_problem_applies():
    networks = load_policy(FORMATS / "v2/networks").networks
    assert len(networks) == 5 and networks["steps"].choices == ("frame-pointer", "gvn")
    result = evaluate(FORMATS / "v2/corpus", FORMATS / "v2/networks")
    assert result["policy_bytes"] != result["baseline_bytes"]


def test_a_search_with_some_of_the_policys_networks_keeps_to_them(tmp_path):
    flags = [f"--data_path={FORMATS}/corpus_v1", f"--output_dir={tmp_path}"]
    cli("tune", *flags, f"--policy_path={shipped_inliner()}", "--max_compiles=12")
    done = cli("tune", *flags, "--policy_path=builtin", "--max_compiles=12")
    assert "Resuming" in done.stderr
    assert list(load_policy(tmp_path).networks) == ["inlining"]


def test_a_stored_evaluation_is_compared_with():
    flags = [
        f"--data_path={FORMATS}/v2/corpus",
        f"--against={FORMATS}/v2/evaluation.json",
    ]
    assert (
        "against the stored result" in cli("evaluate", *flags, "--max_growth=64").stdout
    )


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
    setting["subject"] = subject_of(Workload([FORMATS / "corpus_v1"])).modules
    (root / "sweep.json").write_text(json.dumps(document))
    flags = [f"--root_dir={root}", f"--config={root}/best.gin", "--max_compiles=20"]
    done = cli("sweep", f"--data_path={FORMATS}/corpus_v1", "--seeds=1", *flags)
    assert "are linked sizes" in done.stdout and not list(root.glob("*/*/stage-*"))


@pytest.mark.parametrize(
    "folder, learner, corpus",
    [
        *((f"learners_v1/{name}", name, "corpus_v1") for name in ("ppo", "dqn", "es")),
        ("lto_v1/thin_run", "es", "lto_v1/thin"),
        ("v2/run", "es", "v2/corpus"),
    ],
)
def test_a_run_carries_on(folder, learner, corpus, tmp_path, monkeypatch):
    """The runs are from round 1, with a lag, and PPO's has RND."""
    root = shutil.copytree(FORMATS / folder, tmp_path / "run")
    start_tensorflow()
    monkeypatch.setattr("compiler_opt.rl.tf.network_learner.export_policies", Mock())
    stored = load_checkpoint(root / "checkpoint.npz")
    assert stored.round == 1 and (stored.rounds_ahead or corpus != "corpus_v1")
    # clang 22 gets updates, and a run accepts only the one that began it.
    stored.identity.settings["compiler"] = identify("clang-22").identity
    save_checkpoint(root / "checkpoint.npz", stored)
    try:
        settings = FORMATS / "learners_v1" / learner / "stage-1.gin"
        parse_gin([str(settings)], ["train_eval.max_compiles=60"])
        train_eval(Workload([FORMATS / corpus]), root)
    finally:
        gin.clear_config()
    resumed = load_checkpoint(root / "checkpoint.npz")
    assert resumed.round == 3 and resumed.arrays.keys() == stored.arrays.keys()
    result, best = evaluate(FORMATS / corpus, root), resumed.best_evaluation.total
    assert best.fields() == {name: result[name] for name in best.fields()}


def test_policy_v3_defers_calls_to_the_link():
    recipe = load_recipe(FORMATS / "v3/look_ahead")
    assert recipe.policy.others["link_inlining"].in_compiles
    assert recipe.prelink == recipe.changed(over_heuristic=True).prelink == "deferred"


def test_a_search_from_an_earlier_builtin_keeps_its_policy(tmp_path):
    root = shutil.copytree(FORMATS / "v2/tuned", tmp_path / "tuned")
    stored = adopt_this_clang(root, FORMATS / "v2/corpus", root)
    flags = [f"--data_path={FORMATS}/v2/corpus", f"--output_dir={root}"]
    done = cli("tune", *flags, "--policy_path=builtin", "--max_compiles=40")
    assert f"after round {stored['rounds']}." in done.stderr
    assert policy_hash(load_policy(root)) == policy_hash(
        load_policy(FORMATS / "v2/tuned")
    )
