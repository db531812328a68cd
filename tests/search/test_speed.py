"""A search keeps to a budget of speed, by real runs under valgrind and QEMU."""

import collections
import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from compiler_opt.recipe.tuning import read_tuning
from compiler_opt.search.speed.counters import (
    count_in_emulators,
    parse_callgrind,
    read_counts,
)
from compiler_opt.search.speed.profile import Function, Profile
from tests.support import Project, on_picolibc, run

# All of its functions repeat one run of code, which an outliner would share. `hot` has
# that in its loop, and again on a path that the benchmark never takes.
SOURCE = """
#include <stdio.h>
#define APART __attribute__((noinline))
volatile int a, b, c, d;
APART void touch(void) { d = 1; }
#define RUN touch(); a = b * 1001 + c; b = c * 1003 ^ d; c = d * 1005 - a; d = a * 1007;
#define COLD(n) APART int cold##n(void) { RUN return a + n; }
COLD(1) COLD(2) COLD(3) COLD(4) COLD(5) COLD(6)
APART int hot(int n) {
  if (n == 77) { RUN return 9; }
  while (n--) { RUN }
  return a;
}
int main(int n, char **v) {
  int sum = hot(n * 100000) + cold1() + cold2() + cold3() + cold4() + cold5() + cold6();
  printf("%d\\n", sum);
}
"""
HOSTED = "clang-22 -Oz -g -flto -fuse-ld=lld $FLAGS $LINK_FLAGS a.c -o app"
QEMU = 'qemu-system-arm -M mps2-an385 -nographic -semihosting -kernel "$PROGRAM"'


def shrink(project, name, *flags, status=0):
    flags = [f"--output_dir={name}", "--max_compiles=16", "--num_workers=1", *flags]
    done = project.cli("shrink", *flags, status=status)
    if status:
        return done.stderr
    search = json.loads((project.folder / name / "search.json").read_text())
    return done.stdout, search, read_tuning(project.folder / name / "tuning.txt")


@pytest.fixture(scope="module")
def hosted(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("hosted"), HOSTED, {"a.c": SOURCE}).capture()


def instructions(project):
    done = run(
        "sh",
        "-ec",
        "llvm-strip-22 app; valgrind --tool=callgrind ./app",
        cwd=project.folder,
    )
    return int(re.search(r"Collected : (\d+)", done.stderr)[1])


def test_a_benchmark_keeps_hot_blocks_whole_and_shares_cold_ones(hosted):
    run("sh", "-ec", HOSTED, cwd=hosted.folder)
    before = instructions(hosted)
    printed, search, tuning = shrink(hosted, "fast", '--benchmark="$PROGRAM"')
    assert "outline-calls" in tuning.flags and not tuning.estimates_speed
    assert tuning.hot["hot"] and "cold1" not in tuning.hot
    assert search["slowdown"] <= 2 and search["wall_time"] and search["reached"] > 50
    offers = {offer["limit"]: offer for offer in search["offers"]}
    assert list(offers) == [0, 1, 2, 5, None] and offers[None]["slowdown"] > 5
    assert offers[None]["flash_bytes"] < offers[2]["flash_bytes"]
    assert hosted.rebuild(hosted.folder / "fast").flash == offers[2]["flash_bytes"]
    assert instructions(hosted) <= 1.02 * before
    assert "What each --max_slowdown would save" in printed
    hosted.cli("evaluate", "--policy_path=fast", "--html=page.html")
    assert "<td>any</td>" in (hosted.folder / "page.html").read_text()


def test_without_a_benchmark_loops_get_no_call_unless_any_is_asked_for(hosted):
    run("sh", "-ec", HOSTED, cwd=hosted.folder)
    before, counts = instructions(hosted), {}
    for name, flags in {"guessed": [], "any": ["--max_slowdown=any"]}.items():
        printed, search, tuning = shrink(hosted, name, *flags)
        assert "Speed was not measured" in printed and "outline-calls" in tuning.flags
        assert tuning.estimates_speed == (not flags)
        hosted.rebuild(hosted.folder / name)
        counts[name] = instructions(hosted)
    assert counts["guessed"] < 1.01 * before and counts["any"] > 1.05 * before


@pytest.mark.parametrize(
    "flags, message",
    [
        (['--benchmark="$PROGRAM"; echo oops; false'], "oops\nIt runs in this folder"),
        (["--benchmark=./app"], "does not run the program that it is given"),
        (["--benchmark=echo compiler-opt cost: 5"], "does not run the program"),
        (["--benchmark=sleep 99", "--max_minutes=0.05"], "fails even on the unchanged"),
        (["--benchmark= "], "needs a command"),
        (["--max_slowdown=5"], "needs a --benchmark"),
        (["--profile=missing"], "there is no file missing"),
    ],
)
def test_a_benchmark_that_cannot_judge_is_refused(hosted, flags, message):
    assert message in shrink(hosted, "refused", *flags, status=1)
    assert not (hosted.folder / "refused/tuning.txt").exists()


def test_a_benchmarks_own_cost_is_the_one_to_hold(hosted):
    # Here any shared code counts as slow, though most of it never runs twice.
    cost = (
        'test -f "$PROGRAM" && echo compiler-opt cost: 1$(grep -ac opt.outl "$PROGRAM")'
    )
    printed, search, tuning = shrink(hosted, "own", f"--benchmark={cost}")
    assert "outline-calls" not in tuning.flags and search["slowdown"] == 0
    assert "The benchmark's cost: +0.00%" in printed
    assert "flag outline-calls" in search["banned"]


def test_a_profile_of_llvms_says_what_is_hot(hosted):
    (hosted.folder / "samples.txt").write_text(
        "hot:9000:1\n 1: 9000\ncold1:1:1\n 1: 1\n"
    )
    printed, _, tuning = shrink(hosted, "profiled", "--profile=samples.txt")
    assert list(tuning.hot) == ["hot"] and "Speed was not measured" in printed


def test_firmware_is_counted_under_its_users_qemu(tmp_path):
    project = on_picolibc(tmp_path, {"a.c": SOURCE}).capture()
    _, search, tuning = shrink(
        project, "fast", f"--benchmark={QEMU}", "--max_slowdown=1%"
    )
    assert "share-code" in tuning.flags and "hot" in tuning.hot
    assert search["slowdown"] <= 1 and search["reached"] > 10
    own_copy = QEMU.replace('"$PROGRAM"', "app")
    assert "does not run" in shrink(
        project, "wrong", f"--benchmark={own_copy}", status=1
    )


def test_qemus_counts_are_at_the_addresses_of_the_file(tmp_path):
    (tmp_path / "a.c").write_text(SOURCE)
    build = "clang-22 --target=aarch64-linux-gnu -Oz -fuse-ld=lld -pie a.c -o app"
    run(*build.split(), cwd=tmp_path)
    emulated = "qemu-aarch64 -L /usr/aarch64-linux-gnu app"
    run("sh", "-c", emulated, cwd=tmp_path, env=count_in_emulators(tmp_path))
    counts = read_counts(tmp_path, {"app": tmp_path / "app"}, "app").programs["app"]
    symbols = run("llvm-nm-22", tmp_path / "app").stdout
    start = int(re.search(r"(\w+) T hot\n", symbols)[1], 16)
    assert counts[start] == 1 and max(counts[start + n] for n in range(200)) >= 100000


def test_a_build_for_speed_keeps_what_is_inlined_into_its_hot_code(tmp_path):
    cold = "void cold{0}(int *p, int n) {{ while (n--) p[n] = p[n] * 1{0} + n / 7; }}\n"
    files = {
        "step.c": "int step(int x) {\n"
        "  for (int i = 0; i < 4; i++) x = x * 33 ^ x >> i; return x; }",
        "a.c": "#include <stdio.h>\n"
        "int peek(void) { return getc_unlocked(stdin); }\n"
        "int step(int);\nstatic int mix(int x) { return step(x) * 31; }\n"
        "__attribute__((noinline)) int hot(int n) {\n"
        "  int s = 0; while (n--) s += mix(n); return s; }\n"
        "int main(int n, char **v) { return hot(n * 900000) == 1; }\n"
        + "".join(map(cold.format, range(6))),
    }
    steps = "clang-22 -O2 -flto -rdynamic -fuse-ld=lld $FLAGS $LINK_FLAGS *.c -o app"
    project = Project(tmp_path, steps, files).capture()
    assert "--allow=speed-code" in shrink(project, "refused", status=1)
    flags = ["--allow=speed-code", "--max_compiles=18"]
    _, search, tuning = shrink(project, "fast", *flags, '--benchmark="$PROGRAM"')
    assert "for-size" in tuning.flags and search["slowdown"] <= 2
    assert {"hot", "mix", "step"} <= tuning.hot.keys()
    assert search["policy_flash_bytes"] < 0.8 * search["baseline_flash_bytes"]
    _, _, tuning = shrink(project, "left", *flags, "--leave=hot")
    assert "for-size" in tuning.flags and tuning.left == {"hot", "mix", "step"}


def test_a_build_for_speed_without_lto_is_searched(tmp_path):
    steps = "clang-22 -O2 -fuse-ld=lld $FLAGS $LINK_FLAGS a.c -o app"
    project = Project(tmp_path, steps, {"a.c": SOURCE}).capture()
    _, search, _ = shrink(project, "small", "--allow=speed-code")
    assert project.rebuild(tmp_path / "small").flash == search["policy_flash_bytes"]
    assert search["policy_flash_bytes"] < search["baseline_flash_bytes"]


@given(
    st.lists(st.tuples(st.sampled_from("ab"), st.integers(0, 9), st.integers(0, 99)))
)
def test_callgrinds_file_gives_each_instructions_own_count(rows):
    expected, text = collections.Counter(), "events: Ir\n"
    for file, address, runs in rows:
        expected[file, address] += runs
        text += f"ob={file}\nfn=f\n{address:#x} {runs}\n"
        text += f"cob=c\ncfn=g\ncalls=1 0x5\n{address:#x} 777\n"
    found = parse_callgrind(text)
    assert {(f, a): n for f in found for a, n in found[f].items()} == dict(expected)


def test_the_least_busy_code_counts_as_cold():
    functions = {
        "loop": Function(900, 300, 10, {"body": 300, "exit": 1}),
        "large": Function(90, 10, 1000),
        "small": Function(10, 1, 4),
    }
    profile = Profile(1000, functions, collections.Counter({300: 3, 10: 9, 1: 10}))
    assert profile.hot_blocks(0).keys() == functions.keys()
    assert profile.hot_blocks(0.1) == {"loop": {"exit"}}
    assert profile.hot_functions(0.09) == {"loop", "small"}


def test_a_program_that_no_counter_can_run_is_held_to_its_own_cost(tmp_path):
    steps = "clang-22 --target=wasm32-wasi -Oz -flto a.c -o app"
    project = Project(tmp_path, steps, {"a.c": SOURCE}).capture()
    reading = 'test -f "$PROGRAM"'
    assert "ran no instruction" in shrink(
        project, "a", f"--benchmark={reading}", status=1
    )
    cost = f"--benchmark={reading} && echo compiler-opt cost: 7.5"
    _, search, tuning = shrink(project, "b", cost, "--max_compiles=8")
    assert search["slowdown"] == 0 and search["reached"] is None
    assert tuning.estimates_speed
