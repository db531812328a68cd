import pytest
from hypothesis import given
from hypothesis import strategies as st

from compiler_opt.binary.elf import ElfFile
from compiler_opt.binary.sizes import measure, measure_bytes
from compiler_opt.build.estimate import estimate
from compiler_opt.toolchain.process import ToolError
from tests.support import SIZE_FLAGS, linked_size, run, text_size

SOURCE = """
void sink(const char *);
__attribute__((noinline)) inline void shared() { sink("a text"); sink("more"); }
int table[3] = {1};
void OWN() { shared(); sink("a text"); }
"""


def compile_object(path, *flags):
    name = f"-DOWN={path.stem}"
    run("clang-22", "-xc++", "-", "-c", name, *flags, "-o", path, input=SOURCE)
    return path


@pytest.fixture(scope="module")
def elf(tmp_path_factory):
    return compile_object(tmp_path_factory.mktemp("elf") / "a.o", "-Oz").read_bytes()


@pytest.mark.parametrize(
    "target",
    "x86_64-linux thumbv7m-none-eabi aarch64-linux riscv32 aarch64_be-linux".split(),
)
@pytest.mark.parametrize("flags", [SIZE_FLAGS, ["-Oz"]])
def test_text_is_llvm_sizes_and_comdats_are_shared(tmp_path, target, flags):
    paths = [tmp_path / "one.o", tmp_path / "two.o"]
    one, two = (
        measure(compile_object(path, f"--target={target}", *flags), functions=True)
        for path in paths
    )
    assert one.whole == linked_size(paths[0])
    assert one.shared == two.shared
    assert one.functions["_Z3onev"].shared_key is None
    comdat = one.functions["_Z6sharedv"]
    assert one.shared[comdat.shared_key] == comdat.bytes > 0


def test_other_formats_are_measured_by_llvm_size(tmp_path):
    path = compile_object(tmp_path / "a.o", "--target=arm64-apple-macos", "-Oz")
    assert measure(path, "llvm-size-22").text == text_size(path)
    with pytest.raises(ToolError, match="llvm_size_path"):
        measure(path)


@given(st.data())
def test_a_damaged_object_is_measured_or_refused(elf, data):
    damaged = bytearray(elf)
    for _ in range(4):
        damaged[data.draw(st.integers(4, len(elf) - 1))] = data.draw(
            st.integers(0, 255)
        )
    length = data.draw(st.sampled_from([len(elf), 5, 70, len(elf) - 9]))
    try:
        size = measure_bytes(bytes(damaged[:length]), functions=True)
    except ToolError as error:
        assert "damaged" in str(error)
    else:
        sections = ElfFile(bytes(damaged[:length])).sections
        stored = (
            s.size for s in sections if s.flags & 2 and (s.is_text or s.type != 8)
        )
        assert size.whole.flash == sum(stored)


def test_static_functions_of_one_name_add_up_in_a_program(tmp_path):
    for name in ("one", "two"):
        source = f"static void helper(void) {{}} void {name}(void) {{ helper(); }}"
        run("clang-22", "-xc", "-", "-c", "-o", tmp_path / f"{name}.o", input=source)
    run("ld.lld-22", "-e", "one", "one.o", "two.o", cwd=tmp_path)
    alone, linked = (
        measure(tmp_path / name, functions=True).functions["helper"].code
        for name in ("one.o", "a.out")
    )
    assert linked == 2 * alone


@pytest.mark.parametrize("tables", ["-fno-unwind-tables", "-funwind-tables"])
def test_the_estimate_merges_arm_unwind_entries_as_lld_does(tmp_path, tables):
    source = "volatile int v; void out(int x) { v = x; }\n" + "".join(
        f"int f{i}(int x) {{ {'out(x);' * (i // 8)} return x * {i + 3}; }}\n"
        for i in range(24)
    )
    flags = ["--target=thumbv7m-none-eabi", *SIZE_FLAGS, "-fno-inline", tables]
    run("clang-22", "-xc", "-", "-c", *flags, "-o", tmp_path / "a.o", input=source)
    run("ld.lld-22", "-e", "f0", "--unresolved-symbols=ignore-all", "a.o", cwd=tmp_path)
    size, linked = measure(tmp_path / "a.o"), text_size(tmp_path / "a.out")
    assert size.text - linked > 140
    # The table's first and last entries are the linker's own.
    assert 0 <= linked - estimate([size], []).text <= 20
