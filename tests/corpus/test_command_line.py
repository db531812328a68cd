from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compiler_opt.corpus.command_line import for_replay, format_cmd, parse_cmd
from compiler_opt.corpus.flag_edits import FlagEdits
from compiler_opt.toolchain.link_line import for_relink, link_output, rerooted


@given(st.lists(st.text("ab {}\"'é\n=-", max_size=6), max_size=5))
def test_cmd_files_round_trip(arguments):
    command = ("-cc1", *arguments)
    assert parse_cmd(format_cmd(command)) == command


@pytest.mark.parametrize(
    "recorded, replayed",
    [
        ("-cc1 -Oz -dependency-file a.d -MT a.o -sys-header-deps", "-cc1 -Oz"),
        ("-cc1 -fembed-bitcode=all -split-dwarf-file a.dwo -DX=/y -I /z", "-cc1"),
        ("-Oz -Xclang -fembed-bitcode=all -MD -MF a.d -o a.o", "-Oz -c"),
        ("-cc1 -fpass-plugin=/a/policy-12ab-llvm22.so", "-cc1"),
        (
            "-cc1 -mllvm -enable-ml-inliner=release -fpass-plugin=x.so",
            "-cc1 -fpass-plugin=x.so",
        ),
    ],
)
def test_replay_drops_the_builds_own_files(recorded, replayed):
    assert for_replay(recorded.split()) == tuple(replayed.split())


def test_edits_add_delete_and_replace():
    edits = FlagEdits(("-g",), ("-triple", "-w"), {"-target-cpu": "new", "-std": "c17"})
    command = "-cc1 -triple arm -w -target-cpu old -std=c99 -Oz".split()
    assert edits.apply(command) == tuple("-cc1 -target-cpu new -std=c17 -Oz -g".split())


def test_a_relink_writes_none_of_the_builds_files():
    line = "-o app -Map=app.map --dependency-file app.d -s a.o --gc-sections".split()
    assert link_output(line) == "app"
    assert for_relink("ld.lld", line) == ["a.o", "--gc-sections"]
    assert link_output(["--version"]) is None


def test_rerooting_moves_inputs_but_not_what_the_program_records():
    line = "-L/lib /x/../a.o -T/s.ld -dynamic-linker /ld.so -rpath /lib b.o".split()
    moved = rerooted(line, {"/a.o", "/s.ld", "/ld.so"}, Path("/r"))
    assert " ".join(moved) == (
        "-L/r/lib /r/a.o -T/r/s.ld -dynamic-linker /ld.so -rpath /lib b.o"
    )
