import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from compiler_opt.base.errors import UserError
from compiler_opt.recipe.normalizer import Normalizer
from compiler_opt.recipe.policy import sampling_threshold
from compiler_opt.recipe.storage import load_policy, policy_hash, save_policy, to_text
from compiler_opt.recipe.vocabulary import read_vocabulary, write_vocabulary
from tests.support import random_policy

quantiles = st.lists(st.integers(-50, 50), min_size=1, max_size=12).map(sorted)


@given(quantiles, quantiles, st.integers(-(2**63), 2**63 - 1) | st.integers(-60, 60))
def test_inputs_are_the_share_of_quantiles_reached(first, second, value):
    vocabulary = {"a": np.array(first), "b": np.array(second)}
    normalizer = Normalizer.from_vocabulary(vocabulary, with_sqrt=True)
    shares = np.array([np.mean([q <= value for q in qs]) for qs in (first, second)])
    expected = np.concatenate([shares, shares**2, np.sqrt(shares)])
    assert normalizer(np.array([value, value])) == pytest.approx(expected)


@given(quantiles)
def test_vocabularies_round_trip(tmp_path_factory, values):
    folder = tmp_path_factory.getbasetemp() / "vocabulary"
    write_vocabulary(folder, {"a": np.array(values)})
    assert read_vocabulary(folder)["a"].tolist() == values


@pytest.mark.parametrize(
    "text, message",
    [("", "empty"), ("1\nx\n", ":2:"), ("2\n1\n", "ascend"), ("nan", ":1:")],
)
def test_a_bad_vocabulary_is_refused(tmp_path, text, message):
    (tmp_path / "a.buckets").write_text(text)
    with pytest.raises(UserError, match=message):
        read_vocabulary(tmp_path)


def test_features_are_bound_by_name():
    normalizer = random_policy(["a", "b"]).normalizer
    assert normalizer.columns_in(["b", "new", "a"]).tolist() == [2, 0]
    with pytest.raises(UserError, match="lacks: b"):
        normalizer.columns_in(["a"])


def test_thresholds_sample_the_softmax():
    inlined = np.mean([sampling_threshold(7, i) < 1.0 for i in range(20_000)])
    assert inlined == pytest.approx(1 / (1 + np.exp(-1)), abs=0.01)
    assert sampling_threshold(None, 3) == 0


def test_a_policy_loads_from_its_file_its_folder_or_its_run(tmp_path):
    policy = random_policy(["a", "b"], with_z_score=True)
    save_policy(policy, tmp_path / "saved_policy")
    for location in ("", "saved_policy", "saved_policy/policy.json"):
        loaded = load_policy(tmp_path / location)
        assert policy_hash(loaded) == policy_hash(policy)
        assert (
            loaded.logits(np.array([3, 9])) == policy.logits(np.array([3, 9]))
        ).all()


@given(st.data())
def test_a_damaged_policy_is_never_used(tmp_path_factory, data):
    policy = random_policy(["a"])
    text = to_text(policy)
    at = data.draw(st.integers(0, len(text) - 2))
    filler = data.draw(st.sampled_from(["", "7", "-", "]", '"', "e999"]))
    path = tmp_path_factory.getbasetemp() / "damaged.json"
    path.write_text(text[:at] + filler + text[at + 1 :])
    try:
        assert policy_hash(load_policy(path)) == policy_hash(policy)
    except UserError as error:
        assert str(path) in str(error)


def test_a_newer_format_asks_for_an_upgrade(tmp_path):
    document = {**json.loads(to_text(random_policy(["a"]))), "version": 99}
    (tmp_path / "policy.json").write_text(json.dumps(document))
    with pytest.raises(UserError, match="Upgrade"):
        load_policy(tmp_path)
