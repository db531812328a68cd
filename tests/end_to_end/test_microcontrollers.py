"""The levers for microcontrollers, and what makes a search on them quick."""

import json
import shutil

import pytest

from compiler_opt.build.builder import Builder
from compiler_opt.build.workload import Workload
from compiler_opt.recipe.folder import load_recipe, save_recipe
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.tuning import read_tuning
from tests.support import ROOT, Project, evaluate, firmware, on_picolibc, run

QEMU = "qemu-system-arm -M mps2-an385 -nographic -semihosting -kernel app".split()


def tuning_of(folder, *flags):
    recipe = load_recipe("builtin").changed(over_heuristic=True, flags=frozenset(flags))
    (folder / "tuned").mkdir(exist_ok=True)
    save_recipe(recipe, folder / "tuned")
    return folder / "tuned"


def printed_by(project):
    return run(*QEMU, cwd=project.folder).stderr


def test_shared_code_is_smaller_and_the_same_with_debug_information(tmp_path):
    example = ROOT / "compiler_opt/examples/packet_stack"
    project = on_picolibc(tmp_path, {p.name: p.read_text() for p in example.iterdir()})
    run("sh", "-ec", project.steps, cwd=tmp_path)
    before, expected = project.size().flash, printed_by(project)
    tuned = tuning_of(tmp_path, "share-code", "share-calls")
    size = project.rebuild(tuned)
    assert size.flash < before and printed_by(project) == expected != ""
    assert b"compiler_opt.outlined" in (tmp_path / "app").read_bytes()
    assert project.rebuild(tuned, DEBUG="-g -Wl,--lto-obj-path=own.o") == size
    # On the C library's debug information, the verifier never ends.
    run("llvm-dwarfdump-22", "--verify", "own.o", cwd=tmp_path)


def test_an_integer_printf_gives_way_to_a_new_format(tmp_path):
    source = '#include <stdio.h>\nint main(int n, char **v) { printf("%d!", 40 + n); }'
    project = on_picolibc(tmp_path, {"a.c": source}).capture()
    before, expected = project.size().flash, printed_by(project)
    done = project.cli("shrink", "--output_dir=small", "--max_compiles=5")
    withheld = json.loads((tmp_path / "small/search.json").read_text())["withheld"]
    assert withheld["integer-printf"] > 3000 and "no time" not in done.stdout
    tuned = tuning_of(tmp_path, "picolibc-iprintf")
    assert project.rebuild(tuned).flash < before - 3000
    assert printed_by(project) == expected
    (tmp_path / "a.c").write_text(source.replace('%d!", 40 + n', '%.1f", 2.5'))
    project.rebuild(tuned)
    assert printed_by(project) == "2.5"


@pytest.mark.parametrize(
    "start, harm",
    [
        (".option norelax; la gp, __global_pointer$; call main", None),
        ("call main", "does not set gp as it starts"),
        (
            ".option norelax; la gp, __global_pointer$; nop; li gp, 0; call main",
            "another",
        ),
    ],
)
def test_gp_is_used_only_where_the_start_up_code_sets_it(tmp_path, start, harm):
    files = {
        "a.c": "volatile int n; int main(void) { return ++n; }",
        "start.s": f".globl _start; .type _start, @function; _start: {start}",
        "board.ld": """SECTIONS { .text 0x10000 : { *(.text*) }
            .bss 0x80000 : { __global_pointer$ = . + 0x400; *(.sbss* .bss*) } }""",
    }
    steps = """clang-22 --target=riscv32-none-elf -march=rv32imac -Oz $FLAGS \\
        -nostdlib \\
        -fuse-ld=lld -Tboard.ld $LINK_FLAGS start.s a.c -o app"""
    project = Project(tmp_path, steps, files).capture()
    policy = f"--policy_path={tuning_of(tmp_path, 'relax-gp')}"
    done = project.cli("evaluate", policy, status=3 if harm else 0)
    assert (harm or "smaller") in done.stdout + done.stderr


def test_a_trial_of_code_generation_skips_the_optimiser_and_gives_the_same(tmp_path):
    shutil.copytree(ROOT / "tools/example_firmware", tmp_path, dirs_exist_ok=True)
    project = Project(
        tmp_path, "sed -i 's/LENGTH = [0-9]*$/LENGTH = 8K/' *.ld; make", {}
    )
    workload = Workload([project.capture().corpus], route="plugin")
    selection, compiler = workload.open()
    recipe = load_recipe("builtin").changed(prelink="heuristic")
    later = recipe.changed(flags=frozenset(["share-code", "no-lsr"]))
    with workload.collector(compiler) as collector:
        builder = Builder(selection, collector, keeps_programs=True)
        base = builder.build(recipe, record=True, optimized=True)
        (quick,) = builder.build(later, base, record=True).links.values()
        (whole,) = builder.build(later, record=True).links.values()
        (other,) = builder.build(Recipe(), base, record=True).links.values()
        assert quick.unit.optimized and not (
            whole.unit.optimized or other.unit.optimized
        )
        assert quick.file.digest == whole.file.digest
        assert len(quick.trace) == len(whole.trace) > 0


@pytest.mark.parametrize("lto", ["-flto", "-flto=thin"])
def test_a_build_without_its_lto_has_the_size_that_is_measured(tmp_path, lto):
    project = firmware(tmp_path, lto).capture()
    before, tuned = project.size(), tuning_of(tmp_path, "no-lto")
    (program,) = evaluate(project.corpus, tuned)["programs"]
    assert program["policy_flash_bytes"] == project.rebuild(tuned).flash != before.flash


def test_the_stack_limit_holds_back_only_the_deepest_chain(tmp_path, always):
    def chain(name, depth):
        return f"""
            APART void {name}_deep(void) {{ char b[{depth}]; fill(b); }}
            static void {name}_pick(int k) {{
              char b[120];
              if (k) {{ port = 3; port = port * {depth}; port = port / 7; port %= 11; }}
              else fill(b);
            }}
            APART void {name}_other(void) {{ {name}_pick(1); }}
            APART void {name}(void) {{
              {name}_pick(0); {name}_deep(); {name}_other(); port = 0; }}"""

    source = f"""#define APART __attribute__((noinline))
        volatile int port;
        APART void fill(volatile char *p) {{ *p = port; }}
        {chain("tall", 600)} {chain("wide", 590)} {chain("low", 200)}
        void start(void) {{ tall(); wide(); low(); port = 1; }}"""
    steps = """clang-22 --target=thumbv7m-none-eabi -Oz -flto -nostdlib -fuse-ld=lld \\
        -Wl,-e,start a.c -o app"""
    project = Project(tmp_path, steps, {"a.c": source}).capture()
    flags = [f"--policy_path={always}", "--output_dir=tuned", "--max_compiles=12"]
    project.cli("tune", *flags)
    tuning = read_tuning(tmp_path / "tuned/tuning.txt")
    assert {name[:4] for name in tuning.kept_frames} == {"tall", "wide"}
    assert not tuning.left


def test_an_exception_passes_through_a_shared_call(tmp_path):
    """Each function's only call outside its handlers is the one that is shared."""
    guarded = "".join(
        f"NOINLINE void f{n}() {{ Guard guard{{{n}}}; fail({n}); }}" for n in range(12)
    )
    calls = "".join(f"try {{ f{n}(); }} catch (int) {{ ++caught; }}" for n in range(12))
    source = f"""#define NOINLINE __attribute__((noinline))
        volatile int port, caught;
        struct Guard {{ int n; NOINLINE ~Guard() {{ port = n; }} }};
        NOINLINE void fail(int n) {{ if (port < 99) throw n; }}
        {guarded} int main() {{ {calls} return caught; }}"""
    steps = """clang++-22 --target=aarch64-linux-gnu -static -Oz -flto -fuse-ld=lld \\
        $FLAGS $LINK_FLAGS a.cpp -o app"""
    project = Project(tmp_path, steps, {"a.cpp": source})
    project.rebuild(tuning_of(tmp_path, "share-code", "no-unwind-tables"))
    assert b"compiler_opt.outlined" in (tmp_path / "app").read_bytes()
    run("qemu-aarch64", "./app", cwd=tmp_path, status=12)
