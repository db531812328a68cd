import pytest
from hypothesis import given
from hypothesis import strategies as st

from compiler_opt.toolchain.gcc.command import GccCommand
from compiler_opt.toolchain.gcc.options import StaysWithGcc, in_clangs_words

WORDS = "-c -o -x c c++ -I -D a.c b.cpp c.s d.o -Os -E - -Wall -MF --specs -l x".split()


def test_a_command_is_split_into_its_parts():
    line = "g++ -Os -I inc -DA=1 -Wall -Wa,-alms=a.lst --specs nano.specs -c a.c -oa.o"
    command = GccCommand(line.split())
    assert command.general == ["-Os", "--specs=nano.specs"]
    assert command.for_one_file == ["-I", "inc", "-DA=1"]
    assert (command.sources, command.object_of(10)) == ({10: "c++"}, "a.o")


@given(st.lists(st.sampled_from(WORDS) | st.text(max_size=4), max_size=8))
def test_any_command_is_read_and_no_value_is_taken_for_a_source(words):
    command = GccCommand(["gcc", *words])
    assert command.sources.keys() <= set(command.inputs)
    assert GccCommand(["gcc", "-MF", "a.c", *words]).sources.keys() == {
        place + 2 for place in command.sources
    }


@pytest.mark.parametrize(
    "option",
    """-fpack-struct -mbig-endian -fno-toplevel-reorder -finstrument-functions -Ofast
    -fsanitize=undefined --coverage -msingle-pic-base -fsso-struct=big-endian -undef
    -funsigned-bitfields -fexec-charset=latin1 -falign-functions=16""".split(),
)
def test_an_option_that_may_change_meaning_is_never_dropped(option):
    command = GccCommand(["gcc", "-Os", option, "-c", "a.c"])
    with pytest.raises(StaysWithGcc, match=option):
        in_clangs_words(command.general)
