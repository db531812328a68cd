"""The check of a linked result against the user's own, for harm that flags do."""

import shutil
import sys

import pytest

from compiler_opt.recipe.storage import find_policy
from compiler_opt.recipe.tuning import read_tuning
from tests.support import ROOT, SIZE_FLAGS, Project, evaluate, policy_flags, run

SCRIPT = """
    MEMORY { FLASH : ORIGIN = 0, LENGTH = 64K  RAM : ORIGIN = 0x20000000, LENGTH = 16K }
    SECTIONS {
      .header : { KEEP(*(SORT(.rodata.word*))) } > FLASH
      .text : { KEEP(*(.vectors)) *(EXCLUDE_FILE(*flash.o) .text*) *(.rodata*) } > FLASH
      .ramcode : { *flash.o(.text*) } > RAM AT > FLASH
      .data : { *(.data*) } > RAM AT > FLASH
      .bss : { *(.bss*) } > RAM
      /DISCARD/ : { *(.ARM.exidx*) } }"""
PORT = "#define PORT (*(volatile unsigned *)0x40022000)\n"
ERASE = PORT + "void erase(unsigned at) { PORT = at; while (PORT & 1) {} }"
CALLS_ERASE = "void erase(unsigned); int main() { erase(1); }"


def board(folder, main, flash="int unused;"):
    clang = f"clang-22 --target=thumbv7m-none-eabi {' '.join(SIZE_FLAGS)}"
    steps = f"""{clang} $FLAGS -c main.c flash.c
        {clang} -nostdlib -fuse-ld=lld -Wl,-e,main,-T,board.ld,--gc-sections \\
          $LINK_FLAGS *.o -o app"""
    return Project(
        folder, steps, {"main.c": main, "flash.c": flash, "board.ld": SCRIPT}
    )


def tuned(folder, *lines):
    (folder := folder / "tuned").mkdir()
    shutil.copy(find_policy("builtin"), folder)
    header = ["compiler_opt tuning 2", "start heuristic"]
    (folder / "tuning.txt").write_text("\n".join([*header, *lines]))
    return folder


HARMS = {
    "moves erase from .ramcode to FLASH": (
        "lto",
        CALLS_ERASE,
        ERASE.replace("void", "__attribute__((noinline)) void"),
    ),
    "no longer calls erase in .ramcode": ("lto", CALLS_ERASE, ERASE),
    "moves table from RAM to FLASH": (
        "lto",
        PORT + "int table[4] = {3, 1, 4, 7}; int main() { return table[PORT]; }",
    ),
    "loses vectors, which its script places with KEEP": (
        "lto",
        'int main() {} [[gnu::section(".vectors")]] void *const vectors = main;',
    ),
    "has 4 bytes in .header, where its script's KEEP had 8": (
        "safe-folding",
        "const unsigned word1 = ~0u, word2 = ~0u; int main() {}",
    ),
}


@pytest.mark.parametrize("harm", HARMS)
def test_evaluate_says_what_differs(tmp_path, harm):
    flag, *sources = HARMS[harm]
    project = board(tmp_path, *sources).capture()
    result = evaluate(project.corpus, tuned(tmp_path, f"flag {flag}"), status=3)
    assert result["is_harmed"] and any(harm in line for line in result["caveats"])


def test_a_call_that_lto_sends_to_address_zero_is_found(tmp_path):
    """lld takes the archive's member only after LTO, when it is too late to compile."""
    sources = {
        "main.c": "void (*volatile use)(int *); int main() { int t[99] = {}; use(t); }",
        "clear.c": "void __aeabi_memclr4(volatile char *p, int n) { p[n - 1] = 0; }",
    }
    clang = "clang-22 --target=thumbv7m-none-eabi -Oz"
    steps = f"""{clang} -c main.c clear.c; llvm-ar-22 rc libc.a clear.o
        {clang} -nostdlib -fuse-ld=lld -Wl,-e,main main.o libc.a -o app"""
    project = Project(tmp_path, steps, sources).capture()
    result = evaluate(project.corpus, tuned(tmp_path, "flag lto"), status=3)
    assert any("needs __aeabi_memclr4, which" in line for line in result["caveats"])


def test_a_search_keeps_no_such_result_even_if_it_had_it(tmp_path):
    project = board(tmp_path, CALLS_ERASE, ERASE).capture()
    flags = ["--allow=lto", "--max_compiles=30", "--output_dir=small"]
    done = project.cli("shrink", *flags, f"--policy_path={tuned(tmp_path, 'flag lto')}")
    assert "'flag lto' is not used: app no longer calls erase" in done.stderr
    assert "lto" not in read_tuning(tmp_path / "small/tuning.txt").flags
    assert not evaluate(project.corpus, tmp_path / "small")["is_harmed"]


def test_a_new_import_is_harm(tmp_path):
    source = """void hook(void); extern volatile int v;
        static int level(int n) { v = 1; return n * 2; }
        void api(void) { if (level(0)) hook(); v = level(2); }"""
    steps = "clang-22 -Oz -fPIC -shared -fuse-ld=lld lib.c -o app"
    project = Project(tmp_path, steps, {"lib.c": source}).capture()
    result = evaluate(project.corpus, tuned(tmp_path, "keep level"), status=3)
    assert "With the policy, app now also imports hook." in result["caveats"]


@pytest.mark.parametrize("flag", ["outline-again", "preserve-most"])
def test_a_tuning_with_a_withdrawn_flag_opens_without_it(tmp_path, flag):
    folder = tuned(tmp_path, f"flag {flag}", "flag no-lsr")
    done = run("compiler-opt", "flags", f"--policy_path={folder}", "--clang=clang-22")
    assert f"'flag {flag}'" in done.stderr and "Rebuild anything" in done.stderr
    (folder / "tuning.txt").write_text(
        "compiler_opt tuning 2\nstart heuristic\nflag no-lsr"
    )
    assert done.stdout.split() == policy_flags(folder)


def test_on_an_untested_target_flags_and_steps_need_leave(tmp_path):
    project = board(tmp_path, CALLS_ERASE, ERASE)
    project.steps = project.steps.replace("thumbv7m-none-eabi", "powerpc-none-eabi")
    project.capture().cli("shrink", "--max_compiles=60", "--output_dir=small")
    search = (tmp_path / "small/search.json").read_text()
    assert '"tried_flags": []' in search and '"step_results": {}' in search


def test_awkward_programs_are_not_harmed():
    done = run(sys.executable, ROOT / "tools/fuzzing/awkward.py", "--count=20")
    assert "In all: {'same': 20}" in done.stdout


def test_inlining_before_a_link_does_not_change_what_it_inlines_into_ram():
    """In this program, a function in flash would be left with one caller, in RAM."""
    case = ["--first_seed=2269", "--count=1", "--clang=clang-22", "--target=rv32"]
    done = run(sys.executable, ROOT / "tools/fuzzing/awkward.py", *case)
    assert "In all: {'same': 1}" in done.stdout
