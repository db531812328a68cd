"""A file that a tool rewrote, or that a person edited, means the same."""

import json
import shutil

import pytest

from compiler_opt.base.errors import UserError
from compiler_opt.corpus.loading import load_corpus
from compiler_opt.corpus.selection import select
from compiler_opt.recipe.storage import load_policy, policy_hash
from compiler_opt.recipe.tuning import read_tuning
from compiler_opt.report.gate import read_stored
from tests.support import DATA

SPELLINGS = {
    "1 as 1.0": {"parse_int": float},
    "1.0 as 1": {
        "parse_float": lambda s: int(n) if (n := float(s)).is_integer() else n
    },
}
READERS = {
    "v2/networks/policy.json": lambda path: policy_hash(load_policy(path)),
    "run_v1/saved_policy/policy.json": lambda path: policy_hash(load_policy(path)),
    "v2/corpus/links.json": lambda path: load_corpus(path.parent),
    "v2/evaluation.json": read_stored,
}


@pytest.fixture
def formats(tmp_path):
    return shutil.copytree(DATA / "formats", tmp_path / "formats")


@pytest.mark.parametrize("spelling", SPELLINGS)
@pytest.mark.parametrize("name", READERS)
def test_json_that_a_tool_rewrote(formats, name, spelling):
    path, read = formats / name, READERS[name]
    before, document = read(path), json.loads(path.read_text(), **SPELLINGS[spelling])
    path.write_text(json.dumps({"comment": "ours", **document}, indent=2))
    assert read(path) == before


def test_a_changed_weight_is_still_noticed(formats):
    document = json.loads(
        (path := formats / "run_v1/saved_policy/policy.json").read_text()
    )
    document["layers"][0]["bias"][0] += 1
    path.write_text(json.dumps(document))
    with pytest.raises(UserError, match="hash is wrong"):
        load_policy(path)


def test_comments_on_every_line_of_a_tuning(formats):
    before = read_tuning(path := formats / "tuning_v1.txt")
    text = path.read_text().replace("tuning 1", "tuning 1.0")
    path.write_text(text.replace("\n", "  # A note.\n"))
    assert read_tuning(path) == before


def test_names_that_start_with_a_dot(formats):
    before = load_corpus(root := formats / "corpus_v1")
    document = json.loads((path := root / "corpus_description.json").read_text())
    path.write_text(
        json.dumps({"modules": [f"./{name}" for name in document["modules"]]})
    )
    assert load_corpus(root) == before
    assert select([before], [f"./{before.programs[0].name}"]).modules
    path.write_text(json.dumps({**document, "has_thinlto": "no"}))
    with pytest.raises(UserError, match="has_thinlto"):
        load_corpus(root)


def test_a_command_without_cc1_or_none_at_all(formats):
    before = load_corpus(root := formats / "corpus_v1")
    for path in root.rglob("*.cmd"):
        path.write_bytes(path.read_bytes().removeprefix(b"-cc1\0"))
    assert load_corpus(root) == before
    for path in root.rglob("*.cmd"):
        path.unlink()
    with pytest.raises(UserError, match="global_command_override"):
        load_corpus(root)
