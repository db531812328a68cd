"""A model as MLGO saves it: tf-agents' own network and saver, and no file of ours."""

import io
import re
import tarfile

import numpy as np
import pytest
import tensorflow as tf
from tf_agents.networks.actor_distribution_network import ActorDistributionNetwork
from tf_agents.policies import PolicySaver
from tf_agents.policies.actor_policy import ActorPolicy
from tf_agents.policies.greedy_policy import GreedyPolicy
from tf_agents.trajectories import time_step_spec

from compiler_opt.base.errors import UserError
from compiler_opt.base.gin_files import parse_gin
from compiler_opt.build.jobs import Job
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.vocabulary import read_vocabulary
from compiler_opt.rl.tf.actor import ACTION_SPEC
from compiler_opt.rl.tf.saved_model import find_saved_model
from tests.support import DATA, ROOT, bindings, cli, evaluate


def quantile_layer(buckets):
    def inputs(value):
        x = tf.raw_ops.Bucketize(input=value[..., None], boundaries=buckets.tolist())
        x = tf.cast(x, tf.float32) / len(buckets)
        return tf.concat([x, x * x], -1)

    return tf.keras.layers.Lambda(inputs)


@pytest.fixture(scope="module")
def archive(tmp_path_factory):
    import compiler_opt.rl.train_eval  # noqa: F401  (for the gin file's bindings)

    folder = tmp_path_factory.mktemp("mlgo")
    parse_gin([str(DATA / "mlgo_style.gin")], [])
    tf.keras.utils.set_random_seed(3)
    vocabulary = read_vocabulary(ROOT / "compiler_opt/rl/inlining/vocab")
    specs = {name: tf.TensorSpec((), tf.int64, name) for name in vocabulary}
    layers = {name: quantile_layer(each) for name, each in vocabulary.items()}
    network = ActorDistributionNetwork(specs, ACTION_SPEC, preprocessing_layers=layers)
    policy = GreedyPolicy(ActorPolicy(time_step_spec(specs), ACTION_SPEC, network))
    saver = PolicySaver(policy, batch_size=1, use_nest_path_signatures=False)
    saver.save(str(folder / "model"))
    with tarfile.open(folder / "model.tar.gz", "w:gz") as packed:
        packed.add(folder / "model", "inlining-Oz-v1")
    return folder / "model.tar.gz"


@pytest.mark.slow
def test_a_saved_model_is_measured_and_distilled(archive, corpus, opened, tmp_path):
    (modules, compiler), model = opened, find_saved_model(str(archive.parent / "model"))
    episodes = [
        compiler.run(Job(m, Recipe(foreign=model), record=True)) for m in modules
    ]
    assert 0.1 < np.concatenate([e.trace.actions for e in episodes]).mean() < 0.9
    result = evaluate(corpus, archive, "--num_workers=1")
    assert result["objects"]["policy_bytes"] == sum(e.size.text for e in episodes)
    assert result["policy_bytes"] != result["baseline_bytes"]

    settings = bindings(warmstart_policy_dir=str(archive), num_policy_iterations=0)
    done = cli("train", f"--data_path={corpus}", *settings, cwd=tmp_path)
    assert float(re.search(r"agree on ([\d.]+)%", done.stderr)[1]) > 80
    assert "distils" in cli("flags", f"--policy_path={archive}", status=1).stderr


@pytest.mark.parametrize(
    "name, kind, message",
    [
        ("../outside", tarfile.REGTYPE, "leads outside"),
        ("{}/outside", tarfile.REGTYPE, "leads outside"),
        ("link", tarfile.SYMTYPE, "is a link"),
        ("notes.txt", tarfile.REGTYPE, "must hold one SavedModel"),
    ],
)
def test_an_archive_cannot_write_elsewhere(tmp_path, monkeypatch, name, kind, message):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    member = tarfile.TarInfo(name.format(tmp_path))
    member.type, member.linkname = kind, str(tmp_path)
    with tarfile.open(path := tmp_path / "model.tar.gz", "w:gz") as packed:
        packed.addfile(member, io.BytesIO())
    with pytest.raises(UserError, match=message):
        find_saved_model(str(path))
    assert not (tmp_path / "outside").exists()


def test_a_damaged_model_is_refused(archive, tmp_path):
    (tmp_path / "cut.tgz").write_bytes(archive.read_bytes()[:2000])
    with pytest.raises(UserError, match="Cannot unpack"):
        find_saved_model(str(tmp_path / "cut.tgz"))
    (tmp_path / "saved_model.pb").write_text("not a graph")
    with pytest.raises(UserError, match="cannot load"):
        find_saved_model(str(tmp_path)).check_features(("cost_estimate",))
