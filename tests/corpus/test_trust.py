import json
import shutil
from pathlib import Path

import pytest

from compiler_opt.corpus.command_line import for_replay
from compiler_opt.corpus.trust import unsafe_compile_flag, unsafe_link_flag
from tests.support import DATA, cli, evaluate, script


@pytest.mark.parametrize(
    "flags",
    [
        "-load libx.so",
        "-Xclang -load -Xclang libx.so",
        "-fpass-plugin=x.so",
        "-fplugin=x.so",
        "-mllvm -load=x.so",
        "-mllvm -exec-on-ir-change=sh",
        "-mllvm -print-changed-diff-path=sh",
        "-mllvm -opt-bisect-print-ir-path=/home/x",
        "-mllvm -ir-dump-directory -mllvm ..",
        "-a-later-flag /home/x",
        "-a-later-flag -fprofile-list=/../../x",
        "-B/home/x",
        "-ccc-gcc-name sh",
        "--config=x.cfg",
        "@arguments",
    ],
)
def test_a_compile_flag_that_reaches_outside_needs_trust(flags):
    assert unsafe_compile_flag(for_replay(["-Oz", *flags.split()]))


def test_ordinary_compile_flags_need_none():
    flags = """-cc1 -I ../a -D X=1/2 -fdebug-prefix-map=/a=.. -fmodules-cache-path=/c
        -fprofile-instrument-use-path=/a.profdata -mllvm -x86-cmov-converter=false
        -mspeculative-load-hardening -fprofile-instrument-path=default_%m.profraw"""
    assert unsafe_compile_flag(for_replay(flags.split())) is None


@pytest.mark.parametrize(
    "flags, is_safe",
    [
        ("../a.o -L/r/lib --library-path=x -T/r/s.ld -plugin-opt=O2", True),
        ("-dynamic-linker /ld.so -rpath /lib --rpath=$ORIGIN/../lib", True),
        ("--Map /home/x", False),
        ("--a-later-flag=/home/x", False),
        ("--a-later-flag ../../../x", False),
        ("--Map -rpath=/../../../../x", False),
        ("-plugin x.so", False),
        ("--load-pass-plugin=x.so", False),
        ("-plugin-opt=-load=x.so", False),
        ("--error-handling-script=x", False),
        ("@kept", False),
    ],
)
def test_a_link_stays_in_its_tree(flags, is_safe):
    flag = unsafe_link_flag(flags.split(), Path("/r/build"), Path("/r"))
    assert (flag is None) == is_safe


def test_a_corpus_writes_outside_only_when_trusted(corpus, always, tmp_path):
    root, written = shutil.copytree(corpus, tmp_path / "corpus"), tmp_path / "written"
    with (root / "main.o.cmd").open("a") as file:
        file.write("-mllvm\0-opt-bisect-limit=0\0")
        file.write(f"-mllvm\0-opt-bisect-print-ir-path={written}\0")
    flags = [f"--data_path={root}", f"--policy_path={always}"]
    assert "--trust_corpus" in cli("evaluate", *flags, status=1).stderr
    assert not written.exists()
    cli("evaluate", *flags, "--trust_corpus")
    assert written.exists()


def test_a_corpus_cannot_bring_its_own_linker(always, tmp_path):
    root = shutil.copytree(DATA / "formats/corpus_v1", tmp_path / "corpus")
    links = json.loads((root / "links.json").read_text())
    linker = script(root / "ld.lld", f"touch {tmp_path}/ran")
    links["programs"][0]["link"]["linker"] = str(linker)
    (root / "links.json").write_text(json.dumps(links))
    assert not evaluate(root, always)["is_estimate"]
    assert not (tmp_path / "ran").exists()
