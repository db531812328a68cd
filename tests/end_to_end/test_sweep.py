import re
import shutil

import pytest

from compiler_opt.rl.state.checkpoint import load_checkpoint
from compiler_opt.rl.sweep.trial import read_result
from tests.support import DATA, bindings, cli, evaluate, script


@pytest.mark.slow
def test_every_shipped_learner_runs_in_a_sweep_that_survives_a_failure(
    corpus, tmp_path
):
    broken = script(tmp_path / "broken", "echo no licence; exit 1")
    (tmp_path / "failing.gin").write_text(
        f"include 'es.gin'\nlauncher_path = '{broken}'"
    )
    configs = ["dqn_nn_agent.gin", "ppo_nn_agent.gin+es.gin", "failing.gin"]
    sweep = ["sweep", f"--data_path={corpus}", "--root_dir=sweep", "--seeds=1"]
    sweep += ["--max_compiles=50", "--trials_at_once=2", *bindings(num_iterations=5)]
    sweep += ["--gin_bindings=Replay.warm_up=1", *(f"--config={c}" for c in configs)]
    table = cli(*sweep, cwd=tmp_path).stdout
    assert "1 failed" in table and table.count("%") >= 3
    assert "estimated linked sizes" in table
    page = (tmp_path / "sweep/sweep.html").read_text()
    assert "data:image/svg+xml" in page and "modules failed" in page

    runs = {
        state.identity.settings["train_eval.learner"]: (state, path.parent)
        for path in tmp_path.glob("sweep/*/*/*/checkpoint.npz")
        for state in [load_checkpoint(path)]
    }
    assert runs.keys() == {"dqn", "ppo", "es"}
    for state, root in runs.values():
        assert state.round and (root / "saved_policy/model.tflite").exists()
    assert runs["dqn"][0].arrays["replay/uses"].any()
    assert (
        "warm-start policy's weights" in runs["es"][1].with_suffix(".log").read_text()
    )

    for kept in (tmp_path / "sweep/best.gin", runs["es"][1] / "operative_config.gin"):
        assert not re.search(r"\b_\w", kept.read_text()), "it has a private name"

    # Finished trials are not run again.
    shutil.rmtree(runs["dqn"][1])
    assert cli(*sweep, cwd=tmp_path).stdout == table and not runs["dqn"][1].exists()
    flags = [
        "--gin_files=sweep/best.gin",
        "--route=channel",
        *bindings(max_compiles=20),
    ]
    cli("train", f"--data_path={corpus}", *flags, cwd=tmp_path)


def test_a_bad_value_is_caught_before_any_trial(corpus, tmp_path):
    flags = ["--root_dir=sweep", "--max_compiles=50", "--grid=Rehearsal.decay=[0.5, 7]"]
    error = cli("sweep", f"--data_path={corpus}", *flags, cwd=tmp_path, status=1).stderr
    assert "Rehearsal.decay=7" in error and "from 0 to 1" in error
    assert not (tmp_path / "sweep").exists()


@pytest.mark.slow
def test_a_setting_is_measured_with_the_flags_that_it_trained_with(tmp_path):
    corpus = DATA / "formats/corpus_v1"
    edit = "flags_to_add.add_flags=('-mllvm', '-align-all-blocks=6')"
    (tmp_path / "padded.gin").write_text(f"include 'es.gin'\n{edit}")
    flags = [
        "--root_dir=sweep",
        "--seeds=1",
        "--max_compiles=20",
        "--config=padded.gin",
    ]
    cli("sweep", f"--data_path={corpus}", *flags, cwd=tmp_path)
    result = read_result(*tmp_path.glob("sweep/**/result.json"))
    plain, padded = (
        evaluate(corpus, result.policy, *more)["baseline_bytes"]
        for more in ([], [f"--gin_bindings={edit}"])
    )
    assert result.size.baseline_bytes == padded != plain
