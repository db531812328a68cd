"""`evaluate --binary`, on a firmware that GCC has built."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from selenium.webdriver.common.by import By

from compiler_opt.base.errors import UserError
from compiler_opt.report.binaries import measure_binaries, open_binaries
from compiler_opt.report.stacks import StackOptions
from tests.support import Project, cli, run

MARKUP = "<img src=x onerror=alert(1)>"
FILES = {
    "app/main.c": """#include <stdlib.h>
        void read_sensor(void); volatile char buffer[SIZE];
        int main(void) { read_sensor(); return buffer[atoi((char *)buffer)]; }""",
    f"drivers/{MARKUP}.c": """volatile int port;
        static const short curve[300] = {1, 2};
        const short *const curves[] = {curve, curve + 9};
        void read_sensor(void) { volatile char b[600]; b[port] = *curves[port]; }
        void timer_handler(void) { volatile char b[100]; b[port] = 1; }""",
    "app/start.c": """extern char top[]; int main(void); void timer_handler(void);
        void reset(void) { timer_handler(); main(); for (;;); }
        __attribute__((section(".vectors"), used))
        const void *const vectors[] = {top, reset, 0, timer_handler};""",
    "board.ld": """MEMORY { FLASH (rx) : ORIGIN = 0x8000000, LENGTH = 8K
                            RAM (rwx) : ORIGIN = 0x20000000, LENGTH = 16K }
        ENTRY(reset) top = ORIGIN(RAM) + LENGTH(RAM);
        SECTIONS { .text : { KEEP(*(.vectors)) *(.text* .rodata*) } > FLASH
          .data : { *(.data*) } > RAM AT > FLASH
          .tbss : { *(.tbss*) } > RAM
          .bss : { *(.bss*) } > RAM
          .heap (NOLOAD) : { . = ORIGIN(RAM) + 15K; } > RAM }""",
}
GCC = """arm-none-eabi-gcc -mthumb -mcpu=cortex-m3 -Os --specs=picolibc.specs \\
    -nostartfiles -ffunction-sections -fdata-sections -T board.ld */*.c"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    steps = f"""{GCC} -g -DSIZE=64 -o old.elf
        {GCC} -g -DSIZE=8256 -o new.elf
        {GCC} -g -DSIZE=64 -flto -o lto.elf
        {GCC} -DSIZE=64 -s -o stripped.elf
        {GCC} -DSIZE=64 -Wl,-Map=mapped.map,--strip-debug -o mapped.elf
        clang-22 -g -gz -O1 -w -DSIZE=64 app/main.c drivers/*.c -o hosted
        clang-22 -c -DSIZE=1 app/main.c; arm-none-eabi-objcopy -O ihex old.elf old.hex
        head -c 3000 old.elf > cut.elf"""
    project = Project(tmp_path_factory.mktemp("gcc"), steps, FILES)
    run("sh", "-ec", steps, cwd=project.folder)
    return project.folder


def footprints(folder, *flags):
    result = json.loads(cli("evaluate", "--json", *flags, cwd=folder).stdout)
    return {p["name"]: p["footprint"]["policy"] for p in result["programs"]}


def test_it_needs_no_compiler_and_reports_each_handler(folder):
    flags = ["--binary=old.elf", "--linker_script=board.ld"]
    done = cli("evaluate", *flags, cwd=folder, env={"PATH": "/nowhere"})
    assert re.search(r"region RAM, of 16,384 +72 ", done.stdout)
    assert re.search(r"free room in .heap +15,288 ", done.stdout)
    assert re.search(r"stack from timer_handler +104 ", done.stdout)
    assert "reset > main > read_sensor." in done.stdout and not done.stderr


def test_sources_come_from_debug_information_or_a_map(folder):
    images = [f"--binary={name}" for name in ("old.elf", "lto.elf", "hosted")]
    found = footprints(folder, *images)
    found |= footprints(folder, "--binary=mapped.elf", "--linker_map=mapped.map")
    sources = {
        name: {s["name"]: s["source"] for s in each["symbols"]}
        for name, each in found.items()
    }
    for name in ("old.elf", "lto.elf", "hosted"):
        assert sources[name]["buffer"] == "app/main.c"
        assert sources[name]["port"] == f"drivers/{MARKUP}.c"
    assert sources["old.elf"]["atoi"] == "libc(atoi.c)"
    assert re.fullmatch(r"libc\.a\(.*atoi.*\)", sources["mapped.elf"]["atoi"])
    assert found["mapped.elf"]["regions"][0]["size"] == 8192


def test_the_gate_sees_growth_behind_a_heap_against_a_file_or_its_json(folder):
    stored = cli("evaluate", "--binary=old.elf", "--json", cwd=folder).stdout
    (folder / "old.json").write_text(stored)
    for earlier in ("old.elf", "old.json"):
        flags = ["--binary=new.elf", f"--against={earlier}", "--max_growth=128"]
        done = cli("evaluate", *flags, "--markdown", cwd=folder, status=3)
        assert "RAM of new.elf grew by 8,192 bytes" in done.stderr
        assert "| ` buffer ` |" in done.stdout
    cli("evaluate", "--binary=old.elf", "--max_bytes=100", cwd=folder, status=3)


def test_it_does_not_fit_a_smaller_chip(folder):
    (folder / "small.ld").write_text(FILES["board.ld"].replace("8K", "500"))
    flags = ["--binary=old.elf", "--linker_script=small.ld"]
    assert "OVER" in cli("evaluate", *flags, cwd=folder, status=3).stderr


def test_why_follows_calls_and_pointers(folder):
    done = cli("evaluate", "--binary=old.elf", "--why=curve", cwd=folder)
    names = [line.split()[-1] for line in done.stdout.splitlines()[2:]]
    assert "reset is the entry point" in done.stdout
    assert names == ["main", "read_sensor", "curves", "curve"]


def test_a_stripped_file_has_its_totals_and_a_marked_stack(folder):
    whole, stripped = footprints(
        folder, "--binary=old.elf", "--binary=stripped.elf"
    ).values()
    assert (whole["flash"], whole["ram"]) == (stripped["flash"], stripped["ram"])
    deepest = next(iter(stripped["stack"].values()))
    assert deepest["bytes"] == whole["stack"]["reset"]["bytes"]
    assert deepest["doubts"] == ["a lack of symbols"]


@pytest.mark.parametrize(
    "flags, message",
    [
        ("--binary=cut.elf", "cut short"),
        ("--binary=old.hex", "not an ELF"),
        ("--binary=main.o", "object file"),
        ("--binary=gone.elf", "No such file"),
        ("--binary=hosted --linker_script=board.ld", "No section of hosted"),
        ("--binary=old.elf --linker_script=app/main.c", "neither MEMORY nor"),
        ("--binary=old.elf --linker_map=board.ld", "not a map"),
        ("--binary=old.elf --why=curvs", "Did you mean 'curves'"),
        ("--binary=old.elf --policy_path=builtin", "needs a corpus"),
        ("--linker_script=board.ld", "goes with --binary"),
    ],
)
def test_bad_input_names_its_cause(folder, flags, message):
    assert message in cli("evaluate", *flags.split(), cwd=folder, status=1).stderr


@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 255)), max_size=40))
def test_a_damaged_file_gives_figures_or_a_message(folder, changes):
    content = bytearray((folder / "old.elf").read_bytes())
    for place, byte in changes:
        content[int(place * (len(content) - 1))] = byte
    (folder / "damaged.elf").write_bytes(content)
    try:
        binaries = open_binaries([folder / "damaged.elf"], [], [])
        assert measure_binaries(binaries, StackOptions()).total.after >= 0
    except UserError as error:
        assert "damaged.elf" in str(error)


def test_the_page_opens_on_folders_and_libraries(folder, browser):
    cli("evaluate", "--binary=old.elf", "--html=page.html", cwd=folder)
    browser.get((folder / "page.html").as_uri())

    def rows():
        found = browser.find_elements(By.CSS_SELECTOR, "#parts td button")
        return {each.text: each for each in found}

    assert {"app/", "drivers/", "libc (library)"} <= rows().keys()
    rows()["drivers/"].click()
    rows()[f"{MARKUP}.c"].click()
    assert next(iter(rows())) == "curve"
    assert not (browser.find_elements(By.TAG_NAME, "img") or browser.get_log("browser"))


def test_a_stack_section_that_is_too_small_gets_a_warning(folder):
    script = FILES["board.ld"].replace(
        ".heap", ".stack (NOLOAD) : { . += 512; } > RAM .heap"
    )
    (folder / "stack.ld").write_text(script)
    run(
        "sh", "-c", f"{GCC.replace('board', 'stack')} -DSIZE=4 -o stack.elf", cwd=folder
    )
    done = cli("evaluate", "--binary=stack.elf", "--linker_script=stack.ld", cwd=folder)
    assert "reset needs 616 bytes of stack, and .stack has only 512" in done.stderr
