"""A GCC build, from its capture to its rebuild through the launcher."""

import json
import shutil

import pytest

from compiler_opt.recipe.folder import load_recipe, save_recipe
from compiler_opt.recipe.tuning import read_tuning
from tests.support import COMPILER_OPT, DATA, PROJECT, ROOT, cli, linked_size, run

RUNTIME = ROOT / "tools/fuzzing/runtime"
QEMU = "-nographic -monitor none -serial none -semihosting -kernel app".split()
ARM = "arm-none-eabi-gcc", "cortex_m.ld", "qemu-system-arm -M mps2-an386"
BOARDS = {
    "-mcpu=cortex-m0 -masm-syntax-unified": ARM,
    "-mcpu=cortex-m4 -mfloat-abi=hard": ARM,
    "-mcpu=cortex-m3 -fno-short-enums -fshort-wchar -fsigned-char": ARM,
    "-march=rv32imac -mabi=ilp32 -misa-spec=2.2 -Wl,--no-relax": (
        "riscv64-unknown-elf-gcc",
        "rv32.ld",
        "qemu-system-riscv32 -M virt -m 8M -bios none",
    ),
}
MAKEFILE = """
CC = arm-none-eabi-gcc
CFLAGS = -mcpu=cortex-m3 -Os -g -ffreestanding -ffunction-sections
CFLAGS += -Wall -Werror -MMD -MP
app: startup.o main.o odd.o naked.o console.o libdevices.a
\t$(CC) $(CFLAGS) -nostdlib -Tboard.ld -Wl,--gc-sections,-Map=app.map \\
\t  $(filter %.o,$^) -L. -ldevices -lgcc -o $@
libdevices.a: journal.o sensors.o
\tarm-none-eabi-ar rcs $@ $^
odd.o: CFLAGS += -fcall-used-r4
"""


def launcher(policy):
    return [COMPILER_OPT, "launch", f"--policy_path={policy}", "--"]


def tuning_with(folder, compilers, *flags):
    recipe = load_recipe("builtin").changed(
        over_heuristic=True,
        flags=frozenset(flags),
        compilers=compilers,
        clang_release=22,
    )
    folder.mkdir(exist_ok=True)
    save_recipe(recipe, folder)
    return folder


def is_clangs(path):
    return b"clang version" in path.read_bytes()


@pytest.mark.parametrize("options", BOARDS)
def test_objects_of_both_compilers_pass_values_to_each_other(tmp_path, options):
    gcc, script, qemu = BOARDS[options]
    shutil.copytree(DATA / "abi", tmp_path, dirs_exist_ok=True)
    gcc = [gcc, *options.split(), "-Os", "-w", "-ffreestanding"]
    run(*gcc, "-fno-builtin", "-c", RUNTIME / "runtime.c", "main.c", cwd=tmp_path)
    command = [*gcc, "-fno-exceptions", "-fno-rtti"]

    def printed(*wrapper):
        run(*wrapper, *command, "-c", "left.cpp", "right.cpp", cwd=tmp_path)
        objects = ["runtime.o", "main.o", "left.o", "right.o", "-lgcc", "-o", "app"]
        run(*gcc, "-nostdlib", f"-T{RUNTIME / script}", *objects, cwd=tmp_path)
        return run(*qemu.split(), *QEMU, cwd=tmp_path).stderr

    expected = printed()
    for ours, theirs in [("left", "right"), ("right", "left")]:
        policy = tuning_with(tmp_path / ours, {f"{ours}.cpp": "clang"})
        assert printed(*launcher(policy)) == expected != ""
        assert is_clangs(tmp_path / f"{ours}.o")
        assert not is_clangs(tmp_path / f"{theirs}.o")


@pytest.fixture(scope="module")
def logger(tmp_path_factory):
    """The example firmware as a GCC project, with two files that cannot move."""
    folder = tmp_path_factory.mktemp("gcc") / "logger"
    shutil.copytree(ROOT / "tools/example_firmware", folder)
    (folder / "Makefile").write_text(MAKEFILE)
    (folder / "odd.c").write_text("int odd(int x) { return x + 1; }")
    (folder / "naked.c").write_text(
        "volatile int port; __attribute__((naked)) void bare(void) { port = 1; }"
    )
    script = (folder / "board.ld").read_text()
    script = script.replace("*(.text", "console.o(.text*) *(.text", 1)
    (folder / "board.ld").write_text(script.replace("LENGTH = ", "LENGTH = 16 * ", 1))
    return folder


def output_of(folder):
    qemu = ["qemu-system-arm", "-M", "lm3s6965evb", "-nographic", "-monitor", "none"]
    return run(*qemu, "-semihosting", "-kernel", "app", cwd=folder).stdout.split(
        "stack="
    )[0]


def rebuild(folder, policy):
    compiler = " ".join([*launcher(policy), "arm-none-eabi-gcc"])
    return run("make", "-sB", f"CC={compiler}", cwd=folder)


@pytest.mark.parametrize("classes", ["", "lto,folding"])
def test_two_commands_give_the_promised_size(logger, tmp_path, classes):
    folder = shutil.copytree(logger, tmp_path / "logger")
    flags = ["--output_dir=small", "--max_compiles=70", f"--allow={classes}"]
    done = cli("shrink", *flags, "--", "make", cwd=folder)
    before, expected = linked_size(folder / "app").flash, output_of(folder)
    dependencies = (folder / "main.d").read_text().split()
    for line in [
        "GCC keeps odd.c, since we know no equal of -fcall-used-r4 in clang",
        "GCC keeps naked.c, since clang refuses it: non-ASM statement in naked",
        "With -flto, your GCC alone is",
        "undefined behaviour",
        "gave exactly this size",
    ]:
        assert line in done.stdout
    search = json.loads((folder / "small/search.json").read_text())
    assert rebuild(folder, folder / "small").stderr == ""
    assert search["baseline_flash_bytes"] == before
    assert search["policy_flash_bytes"] == linked_size(folder / "app").flash < before
    assert output_of(folder) == expected and "count=66" in expected
    assert (folder / "main.d").read_text().split() == dependencies
    assert ("lto" in read_tuning(folder / "small/tuning.txt").flags) == bool(classes)


def test_lto_keeps_the_files_that_a_script_names(logger, tmp_path):
    folder = shutil.copytree(logger, tmp_path / "logger")
    names = ["startup.c", "main.c", "console.c", "journal.c", "sensors.c"]
    rebuild(
        folder, tuning_with(tmp_path / "small", dict.fromkeys(names, "clang"), "lto")
    )
    loaded = [
        n for n in (folder / "app.map").read_text().splitlines() if n[:5] == "LOAD "
    ]
    assert "LOAD console.o" in loaded and "LOAD main.o" not in loaded
    assert "count=66" in output_of(folder)


def test_a_source_that_is_new_or_that_clang_now_refuses_goes_to_gcc(tmp_path):
    command = [*launcher(tuning_with(tmp_path / "small", {"a.c": "clang"})), *ARM[:1]]

    def compiled(name, text, status=0):
        (tmp_path / name).write_text(text)
        done = run(
            *command, "-Os", "-c", name, "-o", "made.o", cwd=tmp_path, status=status
        )
        return is_clangs(tmp_path / "made.o"), done.stderr

    assert compiled("a.c", "int edited(void) { return 2; }") == (True, "")
    assert compiled("new.c", "int added(void) { return 2; }") == (False, "")
    nested = "int outer(void) { int inner(void) { return 1; } return inner(); }"
    by_clang, said = compiled("a.c", nested)
    assert not by_clang and "can no longer compile a.c" in said
    (tmp_path / "a.c").write_text("syntax error")
    theirs = run(ARM[0], "-Os", "-c", "a.c", cwd=tmp_path, status=1).stderr
    assert run(*command, "-Os", "-c", "a.c", cwd=tmp_path, status=1).stderr == theirs


@pytest.mark.parametrize(
    "arguments",
    [
        "--version",
        "-dumpmachine",
        "-Os -E a.c",
        "-Os -MM a.c",
        "-Os -S a.c -o -",
        "-v",
        "-c b.s -o /dev/null",
    ],
)
def test_what_makes_no_object_of_a_source_passes_through(tmp_path, arguments):
    (tmp_path / "a.c").write_text("int x = __GNUC__;")
    (tmp_path / "b.s").write_text("nop\n")
    policy = tuning_with(tmp_path / "small", {"a.c": "clang"}, "lto")
    command = [ARM[0], *arguments.split()]
    plain, launched = (run(*w, *command, cwd=tmp_path) for w in ([], launcher(policy)))
    assert (launched.stdout, launched.stderr) == (plain.stdout, plain.stderr)


@pytest.mark.slow
def test_a_hosted_project_through_cmakes_launchers(tmp_path, expected_output):
    def configure(name, *more):
        flags = [f"-DCMAKE_{each}_FLAGS=-Os" for each in ("C", "CXX")]
        run(
            "cmake",
            "-GNinja",
            "-S",
            PROJECT,
            "-B",
            tmp_path / name,
            *flags,
            *more,
            env={"CC": "gcc", "CXX": "g++"},
        )
        return ["cmake", "--build", tmp_path / name]

    flags = [f"--output_dir={tmp_path}/small", "--max_compiles=40", "--allow=lto,gc"]
    cli("shrink", *flags, "--", *configure("plain"))
    words = ";".join(launcher(tmp_path / "small"))
    launchers = [
        f"-DCMAKE_{language}_{tool}_LAUNCHER={words}"
        for language in ("C", "CXX")
        for tool in ("COMPILER", "LINKER")
    ]
    run(*configure("ours", *launchers))
    search = json.loads((tmp_path / "small/search.json").read_text())
    size = linked_size(tmp_path / "ours/inventory").flash
    assert size == search["policy_flash_bytes"] < search["baseline_flash_bytes"]
    assert run(tmp_path / "ours/inventory").stdout == expected_output


def test_one_command_that_compiles_and_links(tmp_path):
    (tmp_path / "a.c").write_text('#include <stdio.h>\nint main() { puts("hi"); }')
    command = ["gcc", "-Os", "a.c", "-o", "app"]
    cli("capture", "--output_dir=corpus", "--", *command, cwd=tmp_path)
    assert '"is_gcc": true' in (tmp_path / "corpus/links.json").read_text()
    run(
        *launcher(tuning_with(tmp_path / "small", {"a.c": "clang"})),
        *command,
        cwd=tmp_path,
    )
    assert is_clangs(tmp_path / "app") and run(tmp_path / "app").stdout == "hi\n"


def test_what_cannot_work_says_why(tmp_path):
    (tmp_path / "a.c").write_text("int main(void) { return 0; }")
    policy = tuning_with(tmp_path / "small", {"a.c": "clang"})

    def error(*argv):
        return run(*argv, cwd=tmp_path, status=1).stderr

    def capture_error(*argv):
        return error(COMPILER_OPT, "capture", "--output_dir=corpus", "--", "gcc", *argv)

    assert "cannot run" in error(*launcher(policy), "no-such-gcc", "-c", "a.c")
    assert "does not answer as GCC" in error(*launcher(policy), "clang-22", "-c", "a.c")
    assert "MISSING" in cli("doctor", "--clang=clang-22", "--gcc=ls", status=1).stdout
    assert "is for a GCC build" in error(
        COMPILER_OPT, "flags", f"--policy_path={policy}"
    )
    assert "uses GCC's -flto" in capture_error("-Os", "-flto", "a.c")
    assert "it is compiled at -O0" in capture_error("a.c")
    assert "No link of this GCC build" in capture_error("-Os", "-c", "a.c")
