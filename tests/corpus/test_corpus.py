import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compiler_opt.base.errors import UserError
from compiler_opt.corpus.corpus import DESCRIPTION, LARGE_CORPUS, Module
from compiler_opt.corpus.links import read_links
from compiler_opt.corpus.loading import load_corpus
from compiler_opt.corpus.selection import select
from compiler_opt.corpus.split import hold_out
from compiler_opt.rl.state.checkpoint import Identity
from tests.support import DATA

json_values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["main.o", "", "-Oz"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("name"), inner),
    max_leaves=5,
)


def describe(**fields):
    def change(root):
        (root / DESCRIPTION).write_text(json.dumps({"modules": ["main.o"], **fields}))

    return change


def overwrite(pattern, content):
    return lambda root: [path.write_bytes(content) for path in root.glob(pattern)]


@pytest.mark.parametrize(
    "change, message",
    [
        (lambda root: (root / DESCRIPTION).unlink(), "does not exist"),
        (overwrite(DESCRIPTION, b""), "is empty"),
        (overwrite(DESCRIPTION, b'{"modules": ["ma'), "cut short"),
        (describe(modules=[]), "lists no modules"),
        (describe(modules=["../main.o"]), "outside the corpus"),
        (describe(modules=["/etc/passwd"]), "outside the corpus"),
        (describe(modules=["other"]), "have no .bc file"),
        (describe(global_command_override=["<UNSPECIFIED>"]), "not filled in"),
        (describe(global_command_override=["-c", "-O0"]), "compiled at -O0"),
        (describe(has_thinlto=True), "no .thinlto.bc"),
        (overwrite("*.cmd", b""), "empty .cmd"),
        (overwrite("*.bc", b"\x7fELF"), "not LLVM bitcode"),
        (lambda root: os.truncate(root / DESCRIPTION, 1 << 30), "larger than 256 MB"),
        (lambda root: os.truncate(root / "main.o.bc", 1 << 32), "larger than 2,048"),
        (lambda root: os.truncate(root / "main.o.cmd", 1 << 30), "larger than 4 MB"),
        (lambda root: os.mkfifo(root / "links.json"), "a pipe or a device"),
    ],
)
def test_a_bad_corpus_is_refused_with_its_cause(corpus, tmp_path, change, message):
    root = shutil.copytree(corpus, tmp_path / "corpus")
    change(root)
    with pytest.raises(UserError, match=message):
        load_corpus(root)


def test_one_bad_module_is_reported_and_the_rest_load(corpus, tmp_path, capsys):
    root = shutil.copytree(corpus, tmp_path / "corpus")
    (root / "stock.o.bc").write_text("text")
    assert {m.name for m in load_corpus(root).modules} == {"main.o", "checksum.o"}
    assert "stock.o" in capsys.readouterr().err


@given(
    st.sampled_from(["modules", "has_thinlto", "global_command_override"]), json_values
)
def test_any_description_loads_or_is_refused(corpus, tmp_path_factory, key, value):
    root = tmp_path_factory.getbasetemp() / "described"
    shutil.copytree(corpus, root, dirs_exist_ok=True)
    describe(**{key: value})(root)
    try:
        assert load_corpus(root).modules
    except UserError as error:
        assert str(root) in str(error)


@given(st.data(), json_values)
def test_any_links_file_loads_or_is_refused(tmp_path_factory, data, value):
    document = json.loads((DATA / "formats/corpus_v1/links.json").read_text())
    program = document["programs"][0]
    places = [document, program, program["link"], program["link"]["files"][0]]
    place = data.draw(st.sampled_from(places))
    place[data.draw(st.sampled_from(sorted(place)))] = value
    root = tmp_path_factory.getbasetemp()
    (root / "links.json").write_text(json.dumps(document))
    try:
        assert all(isinstance(p.name, str) for p in read_links(root).programs)
    except UserError as error:
        assert "links.json" in str(error)


def test_several_corpora_keep_their_names_and_programs_apart(corpora):
    modules = select([load_corpus(corpora(19)), load_corpus(corpora(22))]).modules
    assert len({module.name for module in modules}) == 6
    assert len({module.programs for module in modules}) == 2


def test_an_unknown_program_is_refused_with_the_known_ones():
    with pytest.raises(UserError, match="There are: firmware"):
        select([load_corpus(DATA / "formats/corpus_v1")], ["other"])


def test_the_largest_module_of_a_small_corpus_is_never_held_out():
    for largest in range(10):
        modules = [
            Module(str(i), Path(), (), 1000 if i == largest else 10, "")
            for i in range(10)
        ]
        held_out = hold_out(modules, 0.2, limit=10)
        assert len(held_out) == 2 and modules[largest] not in held_out
    assert hold_out(modules[:1], 0.2, limit=10) == []


def test_a_large_corpus_is_loaded_without_reading_its_bitcode(corpus, tmp_path):
    shutil.copy(corpus / "main.o.bc", tmp_path / "huge")
    os.truncate(tmp_path / "huge", 1 << 30)
    names = [str(number) for number in range(LARGE_CORPUS + 1)]
    for name in names:
        (tmp_path / f"{name}.bc").symlink_to("huge")
    describe(modules=names, global_command_override=["-Oz"])(tmp_path)
    modules = load_corpus(tmp_path).modules  # Reading them would take 2 TB.
    assert {(m.bitcode_bytes, m.llvm_major) for m in modules} == {(1 << 30, 22)}
    whole, less = (Identity.of(m, {}) for m in (modules + modules[:1], modules))
    assert len(whole.modules) == 1 and whole.differences(less)
