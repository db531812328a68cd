import dataclasses
import json

import numpy as np
import pytest
import tensorflow as tf

from compiler_opt.base.errors import UserError
from compiler_opt.build.jobs import Job
from compiler_opt.recipe.policy import Standardizer
from compiler_opt.recipe.storage import load_policy
from compiler_opt.recipe.trace import joined
from compiler_opt.rl.data.rewards import Rollout
from compiler_opt.rl.tf.export import export_policy
from compiler_opt.rl.tf.export_check import saved_model_decisions
from compiler_opt.rl.tf.trace_file import read_traces, write_traces
from tests.support import random_policy


@pytest.fixture(scope="module")
def trace(opened):
    modules, compiler = opened
    return joined([compiler.run(Job(module, record=True)).trace for module in modules])


def tflite_outputs(folder, names, rows):
    """Feeds and fetches tensors by the names that LLVM uses."""
    model = tf.lite.Interpreter(str(folder / "model.tflite"))
    model.allocate_tensors()
    tensors = [*model.get_input_details(), *model.get_output_details()]
    index = {tensor["name"]: tensor["index"] for tensor in tensors}
    specs = json.loads((folder / "output_spec.json").read_text())
    assert specs[0]["logging_name"] == "inlining_decision"
    outputs = [index["{name}:{port}".format(**spec["tensor_spec"])] for spec in specs]
    for row in rows:
        for name, value in zip(names, row, strict=True):
            model.set_tensor(index[f"action_{name}:0"], np.array([value]))
        model.invoke()
        yield [model.get_tensor(output)[0] for output in outputs]


@pytest.mark.parametrize("kind", ["builtin", "every option"])
def test_numpy_the_saved_model_and_tflite_agree_on_real_traces(trace, tmp_path, kind):
    policy = load_policy("builtin").networks["inlining"]
    if kind != "builtin":
        policy = random_policy(
            trace.names, 1, "tanh", with_sqrt=True, with_z_score=True
        )
        scale, shift = np.random.default_rng(0).random(
            (2, policy.normalizer.width), np.float32
        )
        policy = dataclasses.replace(
            policy, standardizer=Standardizer(scale, shift, 1.5)
        )
    names = policy.normalizer.names
    rows = trace.features[:, policy.normalizer.columns_in(trace.names)]
    expected = policy.logits(rows).argmax(axis=1).tolist()
    assert len(expected) > 300 and set(expected) == {0, 1}
    export_policy(policy, tmp_path)
    assert saved_model_decisions(tmp_path, names, rows) == expected
    assert [row[0] for row in tflite_outputs(tmp_path, names, rows)] == expected


def test_the_collect_policy_samples_from_its_logits(tmp_path):
    policy = random_policy(["a"])
    *hidden, last = policy.layers
    last = dataclasses.replace(last, weights=last.weights * 0, bias=np.float32([0, 1]))
    export_policy(
        dataclasses.replace(policy, layers=(*hidden, last)), tmp_path, samples=True
    )
    actions, logits = zip(*tflite_outputs(tmp_path, ["a"], [[3]] * 2000), strict=True)
    assert logits[0].tolist() == [0, 1]
    assert np.mean(actions) == pytest.approx(0.73, abs=0.07)


def test_trace_files_round_trip_and_a_cut_one_is_refused(trace, tmp_path):
    path = tmp_path / "trace"
    write_traces(path, [Rollout(trace, np.zeros(len(trace)))])
    found = read_traces(path)
    columns = [found.names.index(name) for name in trace.names]
    assert (found.features[:, columns] == trace.features).all()
    assert (found.actions == trace.actions).all()
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(UserError, match="cut short"):
        read_traces(path)
