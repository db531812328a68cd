"""`evaluate` as a gate for pull requests."""

import json
import re

import pytest
from markdown_it import MarkdownIt

from compiler_opt.report.markdown import as_code
from tests.support import DATA, ROOT, Project, cli, evaluate, firmware, run

MAIN = """#include <stdio.h>
    int main(int count, char **words) {{ printf("%d", count); return {}; }}"""
ADDITIONS = {
    "table": ("const short table[4096] = {1, 2};", "table[count]", "flash"),
    "buffer": ("volatile char buffer[3000];", "buffer[count]", "RAM"),
    "helper": (
        "__attribute__((noinline)) int helper(volatile int x) {"
        + "x += x / 7 * x;" * 20
        + "return x; }",
        "helper(count)",
        "flash",
    ),
}
MAKEFILE = "app: main.c\n\tclang-22 -Oz -flto -fuse-ld=lld main.c -o app\n"


def job(folder, number, **options):
    """Runs one of the docs' blocks of commands."""
    text = (ROOT / "docs/fitting.md").read_text()
    commands = re.findall(r"```sh\n(.*?)```", text, re.DOTALL)[number]
    return run("sh", "-ec", f"rm -rf app corpus; {commands}", cwd=folder, **options)


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    files = {"main.c": MAIN.format(0), "Makefile": MAKEFILE}
    folder = Project(tmp_path_factory.mktemp("gate"), "", files).folder
    job(folder, 0)
    return folder


@pytest.mark.parametrize("name", ADDITIONS)
def test_the_documented_job_catches_and_names_what_was_added(stored, name):
    definition, use, memory = ADDITIONS[name]
    (stored / "main.c").write_text(definition + "\n" + MAIN.format(use))
    done = job(stored, 1, status=3)
    assert re.search(rf"The {memory} of app grew .*: {name} \(\+", done.stderr)
    assert f"| ` {name} ` |" in (stored / "comment.md").read_text()


def test_no_growth_passes_and_a_ceiling_or_a_wrong_file_does_not(stored):
    (stored / "main.c").write_text(MAIN.format(0))
    job(stored, 1)
    flash = json.loads((stored / "main.json").read_text())["policy_flash_bytes"]
    (stored / "old.json").write_text(
        '{"format": "compiler_opt evaluation", "version": 1, "compiler": "",'
        ' "programs": [{"name": "app"}]}'
    )
    for flags, status, message in [
        ([f"--max_bytes={flash}"], 0, ""),
        (["--max_bytes=1K"], 3, f"has {flash:,} bytes of flash"),
        (["--max_bytes=lots"], 2, "needs bytes"),
        (["--max_growth=0"], 1, "needs a stored result"),
        (["--against=old.json"], 1, "Store it again"),
        ([f"--against={DATA}/formats/v2/evaluation.json"], 1, "of the same build"),
    ]:
        done = cli("evaluate", "--data_path=corpus", *flags, cwd=stored, status=status)
        assert message in done.stderr


@pytest.mark.parametrize(
    "name", ["operator|(A, B)", "``a` *b* <img src=x> @all", "a\nb\x1b[2J", "a\\|b"]
)
def test_a_name_stays_text_in_a_table(name):
    table = f"| a | b |\n|---|---|\n| {as_code(name)} | end |"
    cells = [t for t in MarkdownIt().enable("table").parse(table) if t.type == "inline"]
    (code,) = cells[2].children
    assert (code.type, cells[3].content) == ("code_inline", "end")
    assert code.content == name.replace("\n", " ").replace("\x1b", "\\x1b")


def test_a_shared_librarys_footprint_adds_up(tmp_path, always):
    source = """
        inline int twice(int x) { volatile int v = x; return v * v + v / 3 - v % 7; }
        int sum(int x) { return twice(x) + twice(x + 1); }"""
    steps = "clang++-22 -Oz -fPIC -shared -fuse-ld=lld sum.cpp -o libsum.so"
    result = evaluate(
        Project(tmp_path, steps, {"sum.cpp": source}).capture().corpus, always
    )
    assert not result["is_harmed"]
    sizes = result["programs"][0]["footprint"]["policy"]
    assert sum(sizes["kinds"].values()) == result["policy_flash_bytes"]
    assert sizes["kinds"]["dynamic linking"] and sizes["kinds"]["unwind tables"]
    assert {s["source"] for s in sizes["symbols"] if s["name"] == "_Z3sumi"} == {
        "sum.cpp"
    }


@pytest.mark.parametrize("linker", ["ld.lld-22", "ld.bfd"])
def test_a_link_is_captured_only_if_a_full_region_is_all_that_is_wrong(
    tmp_path, linker
):
    project = firmware(tmp_path)
    (tmp_path / "memory.ld").write_text(
        "MEMORY { ROM (rx) : /* tiny */ org = 0, len = 1 << 6 }"
    )
    (tmp_path / "main.ld").write_text(
        "INCLUDE memory.ld\nSECTIONS { .text : { *(.text* .data* .bss*) } > ROM }"
    )
    compile_both = "clang-22 -Oz -fno-pic -fno-asynchronous-unwind-tables -c *.c"

    def shrink(name, objects, status):
        steps = f"{compile_both}; {linker} -e start -T main.ld {objects} -o app"
        flags = [f"--output_dir={name}", "--max_compiles=12", "--", "sh", "-ec", steps]
        return cli("shrink", *flags, cwd=project.folder, status=status)

    assert re.search(r"ROM has \d+ of 64 bytes, \d+ OVER", shrink("a", "*.o", 3).stdout)
    assert "Nothing is searched" in shrink("b", "start.o", 1).stderr
