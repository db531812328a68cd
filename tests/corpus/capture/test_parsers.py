import json
import shlex
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from compiler_opt.base.errors import UserError
from compiler_opt.corpus.capture.archive import archive_members
from compiler_opt.corpus.capture.database import read_database
from compiler_opt.toolchain.link_line import dependencies
from tests.support import run

members = st.dictionaries(
    st.text("abé _.", min_size=1, max_size=24).map("m{}.o".format),
    st.binary(max_size=9).map(b"text".__add__),
    min_size=1,
    max_size=3,
)


@settings(max_examples=8)
@pytest.mark.parametrize("kind", ["--format=gnu", "--format=bsd", "--thin"])
@given(members)
def test_archives_are_read_as_llvm_ar_writes_them(tmp_path_factory, kind, files):
    folder = tmp_path_factory.mktemp("archive")
    for name, content in files.items():
        (folder / name).write_bytes(content)
    run("llvm-ar-22", "qc", kind, "lib.a", *files, cwd=folder)
    assert dict(archive_members((folder / "lib.a").read_bytes(), folder)) == files


@given(st.binary(min_size=60, max_size=130))
def test_a_damaged_archive_is_refused(noise):
    with pytest.raises(ValueError):
        list(archive_members(b"!<arch>\n" + noise, Path()))


def test_dependency_files_of_lld_and_gnu_ld_are_read(tmp_path):
    (tmp_path / "gnu name.o").touch()
    text = "out: \\\n a.o\n\ngnu name.o:\n\nlld\\ \\#$$.o:\n"
    assert [p.name for p in dependencies(text, tmp_path)] == ["gnu name.o", "lld #$.o"]


@given(st.lists(st.text("ab \"'\\{}é$", max_size=6), max_size=4), st.booleans())
def test_command_and_arguments_mean_the_same(tmp_path_factory, words, bom):
    argv, entry = ["clang", *words], {"directory": "/", "file": "a.c"}
    entries = [
        {**entry, "arguments": argv},
        {**entry, "command": shlex.join(["ccache", *argv])},
    ]
    text = json.dumps(entries, indent=1, ensure_ascii=False).replace("\n", "\r\n")
    path = tmp_path_factory.getbasetemp() / "compile_commands.json"
    path.write_bytes(text.encode("utf-8-sig" if bom else "utf-8"))
    assert [entry.argv for entry in read_database(path)] == [tuple(argv)]


@pytest.mark.parametrize(
    "text, message",
    [
        ("[]", "is empty"),
        ("[{", "cut short"),
        ("[3]", "Entry 1"),
        ('[{"directory": "/", "file": "a.c"}]', "names no compiler"),
        ('[{"directory": "/", "file": "a.c", "command": "cc \'"}]', "quotation"),
    ],
)
def test_a_bad_database_is_refused(tmp_path, text, message):
    (tmp_path / "compile_commands.json").write_text(text)
    with pytest.raises(UserError, match=message):
        read_database(tmp_path)
