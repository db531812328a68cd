import os
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compiler_opt.base.errors import UserError
from compiler_opt.binary.bitcode import producer_major
from compiler_opt.toolchain.probe import choose_clang
from compiler_opt.toolchain.process import ToolError, run
from tests.support import VERSIONS


def test_the_probe_finds_where_each_clang_puts_the_heuristic():
    old, new = choose_clang("clang-19"), choose_clang("clang-22")
    assert len(new.features) == 38 and old.features == new.features
    assert new.default_slot == "inlining_default"
    assert old.default_slot == "callee_basic_block_count"


@pytest.mark.parametrize("version", VERSIONS)
def test_bitcode_picks_its_own_clang(corpora, version):
    major = producer_major((corpora(version) / "main.o.bc").read_bytes())
    assert major == version == choose_clang(None, major).clang.major


@given(st.binary(max_size=60))
def test_any_bitcode_header_can_be_read(tail):
    major = producer_major(b"BC\xc0\xde\x35\x14\0\0" + tail)
    assert major is None or major >= 0


def test_gcc_is_not_taken_for_clang():
    with pytest.raises(UserError, match="is not clang"):
        choose_clang("gcc")


def test_a_timeout_ends_the_tools_children_too(tmp_path):
    with pytest.raises(ToolError, match="timed out"):
        run(["sh", "-c", "sleep 600 & echo $! >pid; wait"], timeout=2, cwd=tmp_path)
    command_line = f"/proc/{int((tmp_path / 'pid').read_text())}/cwd"
    for _ in range(100):
        if not os.path.exists(command_line):
            break
        time.sleep(0.1)
    assert not os.path.exists(command_line)
