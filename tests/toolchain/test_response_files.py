import os

from hypothesis import given
from hypothesis import strategies as st

from compiler_opt.toolchain.response_files import (
    expand_response_files,
    split_words,
    through_files,
)
from tests.support import run

SIGNS = "ab \"'\\$#é=-"


@given(st.lists(st.text(SIGNS + "\n", max_size=8), max_size=5))
def test_arguments_come_whole_through_files(tmp_path_factory, arguments):
    folder = tmp_path_factory.getbasetemp()
    assert expand_response_files(through_files(arguments, folder), folder) == arguments


@given(st.text("ab \t\"'\\", max_size=12))
def test_words_are_split_as_llvm_splits_them(tmp_path_factory, text):
    folder = tmp_path_factory.getbasetemp()
    (folder / "words").write_text(text)
    printed = run("ld.lld-22", "@words", cwd=folder, status=1).stderr.splitlines()
    opened = [line.partition("cannot open ")[2] for line in printed]
    names = [name.rpartition(": No such")[0] for name in opened if name]
    assert names == [word for word in split_words(text) if not (folder / word).exists()]


def test_rules_that_the_shell_does_not_have():
    assert split_words('"a\\ b.o" #c -DWHO=O\'Brien x') == [
        "a b.o",
        "#c",
        "-DWHO=OBrien x",
    ]
    assert split_words('a "" b') == ["a", "b"]
    assert split_words('a "" b', keeps_empty=True) == ["a", "", "b"]


def test_encodings_that_llvm_reads(tmp_path):
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        (tmp_path / "args").write_text("é.o\r\nb.o\r\n", encoding)
        assert expand_response_files(["@args"], tmp_path) == ["é.o", "b.o"]
    (tmp_path / "args").write_bytes(b"\xe9.o")
    assert expand_response_files(["@args"], tmp_path) == [os.fsdecode(b"\xe9.o")]


def test_a_response_file_that_names_itself_ends(tmp_path):
    (tmp_path / "loop").write_text("@loop @loop")
    assert expand_response_files(["@loop"], tmp_path) == ["@loop", "@loop"]
