"""The stack figure of linked code: never too low without a mark."""

import re
import sys
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compiler_opt.base.errors import UserError
from compiler_opt.binary.call_graph import CallGraph
from compiler_opt.binary.code.aarch64 import AArch64
from compiler_opt.binary.code.arm import Arm
from compiler_opt.binary.code.riscv import RiscV
from compiler_opt.binary.code.x86 import X86
from compiler_opt.binary.recorded_frames import read_su_files, recorded_frames
from compiler_opt.binary.stack import StackUse
from compiler_opt.binary.stack_hints import StackHints, read_stack_hints
from compiler_opt.search.checks.memory import StackCheck
from tests.support import ROOT, run

COMPILERS = {
    "x86-64": "clang-22 --target=x86_64-linux",
    "Thumb-1": "clang-22 --target=thumbv6m-none-eabi",
    "Thumb-2": "clang-22 --target=thumbv7m-none-eabi",
    "A32": "clang-22 --target=armv7a-none-eabi",
    "AArch64": "clang-22 --target=aarch64-none-elf",
    "RV32": "clang-22 --target=riscv32 -march=rv32imac",
    "Zcmp": "clang-22 --target=riscv32 -march=rv32ima_zca_zcb_zcmp_zba",
    "GCC Thumb-1": "arm-none-eabi-gcc -mthumb -mcpu=cortex-m0",
    "GCC Thumb-2": "arm-none-eabi-gcc -mthumb -mcpu=cortex-m4",
    "GCC RV32": "riscv64-unknown-elf-gcc -march=rv32imac -mabi=ilp32",
}
HEAD = """
#define APART __attribute__((noinline))
volatile int port;
APART void fill(volatile char *p) { *p = port; }
APART void leaf(void) { char b[200]; fill(b); fill(b + 1); fill(b + 2); }
"""
KINDS = """
APART void huge(void) { char b[5000]; if (port) return; fill(b); leaf(); fill(b); }
APART void chosen(void) {
  char b[40];
  switch (port) { case 0: fill(b); case 1: port = 1; case 2: huge(); case 3: port = 9;
                  case 4: leaf(); case 5: fill(b); }
  port = 2;
}
void start(void) { chosen(); port = 0; }
void odd(int);
APART void even(int n) { if (n) odd(n - 1); port = n; }
APART void odd(int n) { if (n) even(n - 1); else leaf(); port = n; }
void cycles(void) { even(port); }
void by_pointer(void (*f)(void)) { leaf(); f(); port = 0; }
void varies(int n) { fill(__builtin_alloca(n)); }
APART void small(void) { port = 4; }
const struct { int id; void (*run)(void); } rows[] = {{1, small}, {2, 0}, {3, huge}};
void by_table(int n) { rows[n].run(); port = 0; }
"""


def linked(folder, compiler, source, *flags, suffix="c"):
    (folder / f"a.{suffix}").write_text(source)
    is_gcc = compiler.startswith("GCC")
    command = [*COMPILERS[compiler].split(), "-Oz", "-fno-pic", "-w", *flags]
    run(*command, "-c", f"a.{suffix}", cwd=folder)
    link = [*command, "-nostdlib", "-static", "-Wl,-e,start", "a.o"]
    run(*link, "-lgcc" if is_gcc else "-fuse-ld=lld", "-o", "a.out", cwd=folder)
    return (folder / "a.out").read_bytes()


def use_of(program, **hints):
    return StackUse(
        CallGraph(program, StackHints(**hints).for_programs([program], None))
    )


@pytest.mark.parametrize("compiler", COMPILERS)
def test_frames_are_the_compilers_and_chains_say_when_unsure(tmp_path, compiler):
    plain = [] if compiler.startswith("GCC") else ["-mno-outline"]
    use = use_of(linked(tmp_path, compiler, HEAD + KINDS, "-fstack-usage", *plain))
    frames, isa = read_su_files(tmp_path), use.graph.isa
    entries = {"by_pointer", "by_table", "cycles", "start", "varies"}
    assert use.entry_points().keys() == entries
    for names in (("start", "chosen", "huge", "leaf"), ("by_table", "huge", "leaf")):
        chain = use.chain_from(names[:1])
        assert chain.functions[: len(names)] == names and not chain.doubts
        least = sum(frames[name] for name in names) + isa.red_zone
        assert least <= chain.bytes <= least + 5 * isa.call_bytes
        assert sum(chain.frames) == chain.bytes
    reasons = [
        use.chain_from([n]).reasons() for n in ("cycles", "by_pointer", "varies")
    ]
    assert reasons == [
        "recursion in even, odd",
        "indirect calls in by_pointer",
        "alloca or assembly in varies",
    ]
    assert use.chain_from(["cycles"]).bytes > 200


def test_generated_programs_reach_their_figures_under_qemu():
    done = run(sys.executable, ROOT / "tools/fuzzing/stacks.py", "--count=6")
    assert len(re.findall(r": [56] of 6 have no mark", done.stdout)) == 5


@pytest.mark.parametrize("compiler", ["RV32", "AArch64"])
def test_an_outlined_prologue_counts_in_its_caller(tmp_path, compiler):
    level = "APART void f{0}(volatile char *p, int i, int j) {{ volatile char x[400];"
    level += " f{1}(x, i, j + {0}); p[i] = x[j] + {0}; }}"
    source = HEAD + "APART void f0(volatile char *p, int i, int j) { p[i] = j; }"
    source += "".join(level.format(n + 1, n) for n in range(4))
    source += "void start(void) { f4(0, port, port); }"
    outlined = use_of(linked(tmp_path, compiler, source))
    assert any("OUTLINED" in name for name in outlined.graph.named)
    plain = use_of(linked(tmp_path, compiler, source, "-mno-outline"))
    assert outlined.chain_from(["start"]) == plain.chain_from(["start"])
    assert not any("OUTLINED" in entry for entry in outlined.entry_points())


def test_a_save_routine_is_part_of_the_frame(tmp_path):
    source = HEAD + "void start(void) { int a = port, b = port; leaf(); port = a * b; }"
    use = use_of(
        linked(tmp_path, "GCC RV32", source, "-msave-restore", "-fstack-usage")
    )
    frames = read_su_files(tmp_path)
    assert use.chain_from(["start"]).bytes == frames["start"] + frames["leaf"]
    assert list(use.entry_points()) == ["start"]


@pytest.mark.parametrize("compiler", ["Thumb-1", "GCC Thumb-1"])
def test_a_chain_goes_on_through_a_thunk_to_an_earlier_section(tmp_path, compiler):
    source = HEAD + '__attribute__((section(".far"))) APART void far(void) { leaf(); }'
    source += "void start(void) { far(); port = 0; }"
    place = "-Wl,--section-start=.far=0x80000,--section-start=.text=0x20000000"
    chain = use_of(linked(tmp_path, compiler, source, place)).chain_from(["start"])
    assert {"far", "leaf"} < set(chain.functions) and not chain.doubts


def test_a_call_of_a_shared_library_is_marked_and_named_after_nothing_else(tmp_path):
    (tmp_path / "a.c").write_text('int puts(const char *); int main() { puts("a"); }')
    run("clang-22", "-Oz", "a.c", cwd=tmp_path)
    chain = use_of((tmp_path / "a.out").read_bytes()).chain_from(["main"])
    assert chain.functions == ("main",)
    assert chain.doubts == ("calls of shared or unnamed code",)


@pytest.mark.parametrize(
    "compiler, code, depth",
    [
        ("Thumb-2", "ldr r0, =0x20001000; mov sp, r0; push {r4, r5}; b .", 8),
        ("Thumb-2", "cmp r0, #0; itt eq; subeq sp, #64; addeq sp, #64; bx lr", 64),
        ("Thumb-2", "mov sp, r0; bx lr", None),
        ("Thumb-2", "msr msp, r0; bx lr", None),
        ("Thumb-2", "ldr sp, [r0]; bx lr", None),
        ("Thumb-2", "1: push {r0}; subs r0, #1; bne 1b; b .", None),
        ("Thumb-2", "push {r0, lr}; str r0, [sp, #4]; pop {r0, pc}", None),
        ("Thumb-2", "mov lr, r0; bx lr", None),
        ("Thumb-2", "ldm r0, {r1, pc}", None),
        ("Thumb-2", ".inst.w 0xffffffff; bx lr", None),
        ("RV32", "lui sp, 0x80001; addi sp, sp, -256; addi sp, sp, -16; j .", 16),
        ("RV32", "csrrw sp, mscratch, sp; ret", None),
        ("RV32", "sub sp, sp, a0; ret", None),
        ("RV32", "jr t1", None),
        ("Zcmp", "li a0, -600; sh3add sp, a0, sp; j .", 4800),
        ("AArch64", ".arch armv8-a+sve; addvl sp, sp, #-2; b .", None),
        ("AArch64", "ld1 {v0.2d}, [sp], x0; b .", None),
        ("x86-64", "xchg %rax, %rsp; ret", None),
        ("x86-64", "push %rax; ret", None),
        ("x86-64", "enter $64, $0; leave; ret", None),
    ],
)
def test_assembly_is_followed_or_marked(tmp_path, compiler, code, depth):
    head = ".syntax unified\n" * compiler.startswith("Thumb")
    head += ".globl start\n.type start, %function\nstart:\n"
    program = linked(tmp_path, compiler, head + code.replace(";", "\n"), suffix="s")
    chain = use_of(program).chain_from(["start"])
    assert (None if chain.doubts else chain.bytes) == depth


def test_a_table_is_used_only_if_it_is_constant_and_is_the_one_indexed(tmp_path):
    source = (
        HEAD
        + """
        APART void small(void) { port = 1; }
        APART void other(void) { port = 2; }
        void (*changing[])(void) = {small, other};
        void (*const first[])(void) = {small, other, small};
        void (*const second[])(void) = {small, leaf};
        void start(void) { changing[port](); }
        void shifted(void) { second[port - 1](); }
        void escapes(void) {
          void (*volatile f)(void) = small; fill((char *)&f); f(); }"""
    )
    for compiler in ("x86-64", "Thumb-2", "GCC Thumb-2", "GCC RV32"):
        use = use_of(linked(tmp_path, compiler, source))
        assert use.chain_from(["start"]).doubts and use.chain_from(["escapes"]).doubts
        shifted = use.chain_from(["shifted"])
        assert shifted.doubts or "leaf" in shifted.functions


def test_a_chain_through_a_cycle_is_the_deepest_that_repeats_nothing(tmp_path):
    source = (
        HEAD
        + """void a(void);
        APART void c(void) { if (port) a(); leaf(); port = 3; }
        APART void b(void) { char big[2048]; fill(big); c(); port = 2; }
        APART void a(void) { b(); port = 1; }
        void start(void) { a(); port = 0; }"""
    )
    program = linked(tmp_path, "Thumb-2", source)
    chain = use_of(program).chain_from(["start"])
    assert chain.functions[:5] == ("start", "a", "b", "c", "leaf") and chain.doubts
    bounded = use_of(program, recursion={"a": 3}).chain_from(["start"])
    assert bounded.functions.count("b") == 3 and not bounded.doubts
    assert bounded.bytes == chain.bytes + 2 * sum(chain.frames[1:4])


def test_thousands_of_calls_deep_and_tail_calls_in_a_ring(tmp_path):
    code = ".syntax unified\n.globl start\n"
    for name, body in [
        ("start", "push {r4, lr}; bl f0; pop {r4, pc}"),
        *(
            (f"f{n}", f"push {{r4, lr}}; bl f{n + 1}; pop {{r4, pc}}")
            for n in range(3000)
        ),
        ("f3000", "b.w ring"),
        ("ring", "cbz r0, 1f; b.w f3000; 1: bx lr"),
    ]:
        code += f".type {name}, %function\n{name}: {body}\n"
    chain = use_of(linked(tmp_path, "Thumb-2", code, suffix="s")).chain_from(["start"])
    assert (chain.bytes, chain.doubts) == (3001 * 8, ())


def test_hints_settle_calls_frames_and_tasks(tmp_path):
    program = linked(tmp_path, "GCC Thumb-2", HEAD + KINDS)
    text = """tasks = ["leaf"]
        [calls]
        by_pointer = ["hu*"]
        [frames]
        varies = 900"""
    (tmp_path / "hints.toml").write_text(text, "utf-8-sig", newline="\r\n")
    use = use_of(program, **vars(read_stack_hints(tmp_path / "hints.toml")))
    called, varying = (use.chain_from([name]) for name in ("by_pointer", "varies"))
    assert called.functions[1] == "huge" and varying.bytes == 900
    assert not (called.doubts or varying.doubts) and "leaf" in use.entry_points()
    with pytest.raises(UserError, match="Did you mean 'varies'"):
        use_of(program, tasks=["vareis"])


@pytest.mark.parametrize(
    "content, message",
    [
        (b"task = []", "Did you mean 'tasks'"),
        (b"[recursion]\nf = 0", "recursion"),
        (b"[calls]\nf = 'g'", "Expected `array`"),
        (b"tasks = [f]", "line 1"),
        ("tasks = []".encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_file_of_hints_says_why(tmp_path, content, message):
    (tmp_path / "hints.toml").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_stack_hints(tmp_path / "hints.toml")


@pytest.mark.parametrize("flag", ["-g", "-fstack-size-section", "-funwind-tables"])
def test_a_compilers_own_record_checks_our_frames(tmp_path, flag):
    source = HEAD + "void start(void) { leaf(); }"
    program = linked(tmp_path, "RV32", source, flag, "-fstack-usage")
    graph = CallGraph(program)
    recorded = recorded_frames(graph.program.elf, sorted(graph.program.starts))
    frame = read_su_files(tmp_path)["leaf"]
    assert recorded[graph.named["leaf"][0].start] == graph.frames["leaf"] == frame
    chain = StackUse(CallGraph(program, None, {"leaf": 999})).chain_from(["start"])
    assert chain.bytes == 999 and "compiler gives as larger in leaf" in chain.reasons()


def test_the_quick_walk_agrees_with_the_full_one_on_a_c_library(tmp_path):
    (tmp_path / "a.c").write_text(
        """#include <stdio.h>
        int main(void) { double x; scanf("%lf", &x); return printf("%g", x / 3); }"""
    )
    flags = ["-Os", "--specs=picolibc.specs", "--oslib=semihost", "a.c"]
    run(*COMPILERS["GCC Thumb-1"].split(), *flags, cwd=tmp_path)
    program = (tmp_path / "a.out").read_bytes()
    quick, full = (
        StackUse(CallGraph(program, wants_mentions=each)) for each in (False, True)
    )
    assert len(quick.graph.named) > 50
    for name in quick.graph.named:
        a, b = quick.chain_from([name]), full.chain_from([name])
        assert (a.bytes, a.doubted) == (b.bytes, b.doubted)


DECODERS = [Arm(True, True), Arm(False, False), AArch64(), RiscV(4, True), X86()]


@given(st.binary(min_size=200, max_size=400), st.sampled_from(DECODERS))
def test_any_bytes_decode(code, decoder):
    rows = list(decoder.decode(code, 0x1000))
    assert [row[0] for row in rows[1:]] == [row[1] for row in rows[:-1]]
    assert rows[-1][1] > 0x1000 + len(code) - 4


def test_a_function_that_returns_from_an_interrupt_is_an_entry_point(tmp_path):
    source = (
        HEAD
        + "void start(void) {} __attribute__((interrupt)) void tick(void) { leaf(); }"
    )
    use = use_of(linked(tmp_path, "GCC RV32", source))
    assert {function.name for function in use.known_entries} == {"start", "tick"}
    assert use.chain_from(["tick"]).frames[0] == 64


def test_overlays_at_one_address_each_have_their_own_frame(tmp_path):
    stage = """__attribute__((section(".ov{0}"))) APART void stage{0}(void)
        {{ char b[{1}]; fill(b); }}"""
    source = HEAD + stage.format(1, 16) + stage.format(2, 400)
    (tmp_path / "a.ld").write_text(
        """SECTIONS { .text : { *(.text*) } .bss : { *(.bss*) }
        OVERLAY 0x8000 : AT(0x4000) { .ov1 { *(.ov1) } .ov2 { *(.ov2) } } }"""
    )
    source += "void start(void) { stage2(); port = 0; }"
    use = use_of(linked(tmp_path, "GCC Thumb-2", source, "-Wl,-T,a.ld"))
    assert use.graph.frames["stage1"] < 32 and use.chain_from(["start"]).bytes > 400


def test_a_search_keeps_a_large_frame_from_growing_or_hiding(tmp_path):
    def built(body):
        source = (
            HEAD + f"void start(void) {{ char b[2048]; fill(b); {body} port = 0; }}"
        )
        program = linked(tmp_path, "Thumb-1", source)
        return SimpleNamespace(links={"app": SimpleNamespace(file=program)})

    check = StackCheck(own := built(""), None, use_of)
    assert not list(check.harms(built("port = 1;"), own))
    (grown,) = check.harms(built("leaf();"), own)
    (hidden,) = check.harms(built("((void (*)(void))port)();"), own)
    assert "more stack" in grown.reason and "no longer be measured" in hidden.reason


def test_another_way_through_recursive_functions_is_not_growth(tmp_path):
    def built(first_call, size):
        source = f"""APART void walk(void);
            APART void wide(void) {{ char b[{size}]; fill(b); walk(); port = 1; }}
            APART void walk(void) {{ if (port) {first_call}; port = 2; }}
            void start(void) {{ walk(); port = 0; }}"""
        program = linked(tmp_path, "Thumb-1", HEAD + source)
        return SimpleNamespace(links={"app": SimpleNamespace(file=program)})

    # The first figure leaves out `wide`, as that of a large cycle can.
    check = StackCheck(own := built("walk()", 400), None, use_of)
    assert not list(check.harms(built("wide()", 400), own))
    assert list(check.harms(built("wide()", 500), own))


def test_pieces_that_share_a_symbol_are_each_read_once(tmp_path):
    calls = "".join(f"call .Lpiece{n}\n" for n in range(500))
    pieces = "".join(f".Lpiece{n}: mov ${n}, %edi; jmp leaf\n" for n in range(500))
    code = f""".globl start; .type start, @function; start: push %rax; {calls} ud2
        .type leaf, @function; leaf: push %rax; pop %rax; ret
        .type compiler_opt.outlined, @function; compiler_opt.outlined: {pieces}"""
    use = use_of(linked(tmp_path, "x86-64", code, suffix="s"))
    chain = use.chain_from(["start"])
    assert (chain.bytes, chain.doubts) == (24 + 128, ())
    assert sum(len(function.extent) for function in use.graph.routines) < 20_000
