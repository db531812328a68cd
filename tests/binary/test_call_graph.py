import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compiler_opt.binary.call_graph import CallGraph
from compiler_opt.binary.regions import Region, parse_usage
from compiler_opt.binary.stack import StackUse
from compiler_opt.corpus.linker_script import with_room
from compiler_opt.toolchain.clang import identify
from compiler_opt.toolchain.demangle import without_template_arguments
from tests.support import run

SOURCE = """
#define APART __attribute__((noinline))
volatile int port;
APART void fill(volatile char *p) { *p = port; }
APART void leaf(void) { char b[200]; fill(b); fill(b + 1); fill(b + 2); }
APART void huge(void) { char b[1500]; if (port) return; fill(b); leaf(); fill(b); }
APART void chosen(void) {
  char b[40];
  switch (port) { case 0: fill(b); case 1: port = 1; case 2: huge(); case 3: port = 9;
                  case 4: leaf(); case 5: fill(b); }
}
void start(void) { chosen(); port = 0; }
void odd(int);
APART void even(int n) { if (n) odd(n - 1); port = n; }
APART void odd(int n) { if (n) even(n - 1); else leaf(); port = n; }
void cycles(void) { even(port); }
void by_pointer(void (*f)(void)) { leaf(); f(); port = 0; }
void varies(int n) { fill(__builtin_alloca(n)); }
"""


@pytest.mark.parametrize(
    "target",
    [
        "x86_64-linux",
        "thumbv7m-none-eabi",
        "armv7a-none-eabi",
        "aarch64-none-elf",
        "riscv32",
    ],
)
def test_frames_are_the_compilers_and_chains_say_when_they_are_unsure(tmp_path, target):
    (tmp_path / "a.c").write_text(SOURCE)
    flags = ["-Oz", "-fno-pic", "-fstack-usage", "-mno-outline", "-w"]
    run("clang-22", f"--target={target}", *flags, "-c", "a.c", cwd=tmp_path)
    run("ld.lld-22", "-e", "start", "a.o", cwd=tmp_path)
    frames = dict(re.findall(r":(\w+)\t(\d+)", (tmp_path / "a.su").read_text()))
    use = StackUse(CallGraph(tmp_path / "a.out", identify("clang-22")))
    isa, names = use.graph.isa, ("start", "chosen", "huge", "leaf")
    assert list(use.entry_points()) == ["by_pointer", "cycles", "start", "varies"]
    chain = use.chain_from(["start"])
    assert chain.functions[:4] == names and not chain.doubts
    least = sum(int(frames[name]) for name in names) + isa.red_zone
    assert least <= chain.bytes <= least + 5 * isa.call_bytes
    doubts = [
        use.chain_from([name]).doubts for name in ("cycles", "by_pointer", "varies")
    ]
    assert doubts == [("recursion",), ("indirect calls",), ("alloca or assembly",)]
    assert use.chain_from(["cycles"]).bytes > 200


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
