import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compiler_opt.binary.regions import Region, parse_usage
from compiler_opt.corpus.linker_script import with_room
from compiler_opt.toolchain.demangle import without_template_arguments


@pytest.mark.parametrize(
    "name, short",
    [
        ("std::map<int, std::less<int> >::at", "std::map<>::at"),
        ("A<B<(1>2)> >::f", None),
        ("std::operator<< <char>", "std::operator<< <>"),
        ("P<int>::operator->", "P<>::operator->"),
        ("<a::B as c::D>::f", "<a::B as c::D>::f"),
    ],
)
def test_a_templates_instances_have_one_name(name, short):
    found = without_template_arguments(name)
    assert found == short if short else found.startswith("A<>")


@given(
    st.integers(0, 2**40), st.sampled_from([("", 0), ("K", 10), ("M", 20)]), st.text()
)
def test_memory_usage_is_read_among_other_output(number, unit, noise):
    line = f"  sram_1:  {number} {unit[0]}B   3 GB   9.10%"
    assert Region("sram_1", number << unit[1], 3 << 30) in parse_usage(
        f"{noise}\n{line}"
    )


@given(st.sampled_from(["", " ", "\n", " /* ROM : o = 1, l = 2 */ "]), st.booleans())
def test_only_the_full_region_gets_room(gap, has_attributes):
    script = gap.join(
        ["MEMORY { BOOTROM : ORIGIN = 0, LENGTH = 4K ROM", "(rx)" * has_attributes, ":"]
        + ["ORIGIN", "=", "ORIGIN(BOOTROM) + LENGTH(BOOTROM),", "LENGTH", "=", "9 }"]
    )
    assert re.findall(r"1 \? \d+ :\s*(\w+)", with_room(script, {"ROM": 9})) == ["9"]
