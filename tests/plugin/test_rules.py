"""Each test forces a choice that would do harm, and the plugin must refuse it."""

import re

import pytest

from compiler_opt.plugin.flags import for_compiles, for_link
from compiler_opt.plugin.library import plugin_for
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.tuning import Calls
from compiler_opt.toolchain.clang import identify
from tests.support import VERSIONS, constant_policy, run

ALWAYS, NEVER = (Recipe(constant_policy(inlines)) for inlines in (True, False))
BOARD = ["--target=thumbv7m-none-eabi", "-ffreestanding", "-nostdlib", "-Wl,-e,main"]


def forced(*flags, **fields):
    return Recipe().changed(over_heuristic=True, flags=frozenset(flags), **fields)


@pytest.fixture
def build(tmp_path):
    def build(recipe, source, *flags, version=22, language="c"):
        library = plugin_for(identify(f"clang-{version}")).install(recipe, tmp_path)
        ours = for_compiles(recipe, library) + for_link(recipe, library)
        output = tmp_path / f"built{len(list(tmp_path.glob('built*')))}"
        command = [f"clang-{version}", "-w", "-Oz", "-x", language, "-", *flags, *ours]
        run(*command, "-o", output, input=source)
        return output

    return build


def code_of(program, *selection):
    return run(
        "llvm-objdump-22", "-d", "--no-show-raw-insn", *selection, program
    ).stdout


def symbols_of(program, *flags):
    return set(run("llvm-nm-22", "-j", *flags, program).stdout.split())


RAM_CODE = """
    #define REG(n) (*(volatile unsigned *)(0x40022000 + 4 * (n)))
    static void wait(void) { while (REG(3) & 1) {} }
    static void start(unsigned at) { REG(5) = at; wait(); }
    void report(void) { REG(9) = REG(8) * 3; REG(9) = REG(7) ^ 5; REG(6) += REG(1); }
    __attribute__((section(".ramfunc"))) void erase(unsigned at) {
      REG(4) |= 2; start(at); REG(4) |= 64; REG(4) &= ~2u; REG(2) += REG(1); }
    int main(void) { erase(REG(0)); report(); erase(REG(1)); return 0; }"""


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("lto", ["-fno-lto", "-flto", "-flto=thin"])
def test_code_stays_in_its_section_and_calls_nothing_new(build, version, lto):
    for recipe in (ALWAYS, NEVER, forced(rules={Calls("erase"): True})):
        program = build(recipe, RAM_CODE, *BOARD, lto, version=version)
        in_ram = code_of(program, "--section=.ramfunc")
        assert "#0x40\n" in in_ram and not re.search(r"\tb(l|\.w)\t", in_ram)
        assert "#0x40\n" not in code_of(program, "--section=.text")


def test_code_does_not_leave_its_section_inside_a_caller_that_llvm_moves(build):
    source = """
        #define IN_RAM static __attribute__((section(".ramfunc")))
        volatile int port;
        IN_RAM void erase(void) { port = 0x40; port = port * 5; port = port % 7; }
        IN_RAM void once(void) { erase(); port = 2; }
        int main(void) { erase(); once(); erase(); }"""
    for recipe in (forced(), ALWAYS):
        program = build(recipe, source, *BOARD)
        assert "#0x40\n" not in code_of(program, "--section=.text")


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("level", ["-Oz", "-O2"])
def test_llvms_outliner_leaves_placed_and_hardened_code(build, version, level):
    work = "".join(f"p[{n}] = p[{n + 1}] * 1234567 + 89;" for n in range(8))
    kinds = {
        "plain": "",
        "placed": 'section("ram")',
        "wiped": 'zero_call_used_regs("all")',
    }
    source = "".join(
        f"__attribute__(({mark})) int {name}{n}(volatile long *p)"
        f"{{ {work} return {n}; }}"
        for name, mark in kinds.items()
        for n in range(3)
    )
    code = code_of(build(forced("outline"), source, level, "-c", version=version))
    callers = re.findall(r"<([a-z]+)\d>:\n(?:.+\n)*?.*\tcall", code)
    assert set(callers) == {"plain"}


LIBRARY = """
    int sink(int);
    template <class T> T large(T x) {
      T r = 0; for (int i = 0; i < x; i++) r += sink(i) * sink(x);
      return r + sink(r) + sink(7) + sink(9); }
    inline int larger(int x) { return sink(sink(x) + sink(1)) * sink(2) - sink(3); }
    inline int tiny(int x) { return x + 1; }
    namespace std { inline int big(int x) { return sink(x) * sink(4) - sink(5); } }
    int api(int x) { return large(x) + larger(x) + tiny(x) + std::big(x); }"""


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("lto", ["-fno-lto", "-flto"])
def test_a_library_exports_what_its_stock_build_does(build, version, lto):
    def exports(recipe):
        flags = ["-fPIC", "-shared", lto]
        library = build(recipe, LIBRARY, *flags, version=version, language="c++")
        return symbols_of(library, "-D", "--defined-only")

    stock = exports(forced())
    assert ("_Z5largeIiET_S0_" in stock) == (lto == "-fno-lto")
    by_rule = forced(rules={Calls("_Z5largeIiET_S0_"): True, Calls("_Z6largeri"): True})
    assert [exports(recipe) for recipe in (ALWAYS, NEVER, by_rule)] == [stock] * 3


def test_an_object_keeps_only_the_copies_that_others_could_borrow(build):
    kept = symbols_of(build(ALWAYS, LIBRARY, "-c", language="c++"), "--defined-only")
    assert kept == {"_Z3apii", "_Z5largeIiET_S0_", "_Z6largeri"}


@pytest.mark.parametrize(
    "source",
    [
        "inline int next(int x) { return x + 1; } int f(int x) { return next(x); }",
        """void nowhere(void); static int is_on(int bit) { return bit & 2; }
           int f(int x) { if (is_on(1) || is_on(4)) nowhere(); return x; }""",
        """void nowhere(void);
           static int fixed(int x) {
             if (!__builtin_constant_p(x)) nowhere(); return x; }
           int f(int x) { return x + fixed(1) + fixed(2); }""",
    ],
)
def test_code_that_links_only_once_inlined_still_links(build, source):
    assert (
        run(build(NEVER, f"{source} int main() {{ return f(1) == 0; }}")).returncode
        == 0
    )


def test_assembly_with_a_label_is_not_copied(build):
    source = """volatile int v;
        void once(void) { __asm__ volatile("here: nop");
          v = v * 3; v = v * 5; v = v * 7; v += v; }
        int main() { once(); once(); }"""
    assert "here" in symbols_of(build(ALWAYS, source))


def test_a_function_that_wipes_its_registers_still_does(build):
    source = """volatile long v;
        __attribute__((zero_call_used_regs("all-gpr"))) void secret(long k) {
          v = v * k; v = v / k; v = v + k; v = v ^ k; }
        int main() { secret(v | 1); secret(v | 3); }"""
    assert (
        code_of(build(ALWAYS, source), "--disassemble-symbols=main").count("secret")
        == 2
    )


@pytest.mark.parametrize("alignment", [16, 64])
def test_a_table_keeps_the_alignment_that_it_asks_for(build, alignment):
    source = f"""static const _Alignas({alignment}) char box[32] = "0123456789abcdef";
        int f(int n) {{ return box[n & 31]; }}"""
    assembly = build(forced("tight-alignment"), source, "-S").read_text()
    assert re.search(rf"\.p2align\s+{alignment.bit_length() - 1}.*\nbox:", assembly)


@pytest.mark.parametrize("flags", [["-Oz"], ["-O2"], ["-flto"]])
def test_folding_leaves_what_the_source_places(build, tmp_path, flags):
    source = "".join(
        f'__attribute__((used, section(".header.{n}"))) const unsigned w{n} = ~0u;'
        for n in range(3)
    ).replace("used, ", "" if flags != ["-flto"] else "used, ")
    script = tmp_path / "board.ld"
    script.write_text("SECTIONS { .header : { KEEP(*(SORT(.header.*))) } }")
    program = build(
        forced("safe-folding"),
        f"{source} int main() {{}}",
        *BOARD,
        *flags,
        f"-T{script}",
    )
    assert re.search(r"\.header +12 ", run("llvm-size-22", "-A", program).stdout)


def test_outlined_pieces_of_dead_code_keep_nothing_alive(build):
    live = "mix(x, 100001, 200002, 300003) * {n} + mix(x, 400004, 500005, 600006)"
    source = """void debug_log(const char *, long, long, long);
        __attribute__((noinline)) long mix(long a, long b, long c, long d) {
          static volatile long s; return s += a + b + c + d; }"""
    for n in range(2, 14):
        source += f"""
            __attribute__((visibility("default"))) long api{n}(long x) {{
              return {live.format(n=n)}; }}
            long dump{n}(long x) {{
              debug_log("state", 7001, 7002, 7003); return x * {n}; }}"""
    flags = ["-fPIC", "-fvisibility=hidden", "-ffunction-sections", "-shared"]
    library = build(forced("outline-calls"), source, *flags, "-Wl,--gc-sections")
    names = symbols_of(library)
    assert any("outlined" in name for name in names) and "debug_log" not in names


def test_a_long_block_is_outlined_in_short_ones(build):
    calls = "put(1, 2, 3);" * 2000
    source = f"""int n;
        [[gnu::weak]] void put(int a, int b, int c) {{ n += a + b + c; }}
        int main() {{ {calls} return n != 12000; }}"""
    verified = ["-mllvm", "-verify-machineinstrs"]
    assembly = build(forced("outline-calls"), source, "-S", *verified).read_text()
    assert "outlined" in assembly and assembly.count("# %bb.") > 2000 // 256
    run(build(forced("outline-calls"), source))


def test_an_outlined_piece_claims_no_other_functions_line(build):
    source = "void use(long, long, long, long);\n" + "".join(
        f"int f{n}(long *p) {{ use(p[0] * 3, p[1] ^ 7777, p[2], p[3]); return {n}; }}\n"
        for n in range(6)
    )
    program = build(forced("outline-calls"), source, "-g", "-shared", "-fPIC")
    start = re.search(r"(\w+) t compiler_opt", run("llvm-nm-22", program).stdout)[1]
    place = run("llvm-symbolizer-22", f"--obj={program}", f"0x{start}").stdout
    assert place.split()[1].endswith(":0:0")
