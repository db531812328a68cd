import json
import re
import shutil

import pytest

from compiler_opt.recipe.tuning import read_tuning
from tests.support import (
    DATA,
    PROJECT,
    SIZE_FLAGS,
    Project,
    cli,
    evaluate,
    firmware,
    run,
    script,
    sizes_in,
)

SOURCES = {
    "main.c": """#include <stdio.h>
        int start(void); int fast(int); extern volatile int port;
        #ifdef TABLE /* A step that compares is smaller than this jump table. */
        __attribute__((noinline)) void say(int n) {
          switch (n) { case 0: port = 1; case 1: port = 5; case 2: port = 2;
            case 3: port = 3; }
        }
        #else
        #define say(n)
        #endif
        int main(void) { port = 3; say(port); printf("%d\\n", fast(start())); }""",
    "fast.c": """int unused(int x) { return x * x / 7; }
        int fast(int x) { int sum = 0; for (int i = 0; i < (x & 63); ++i) sum ^= i * x;
          return sum; }""",
    "start.c": (DATA / "start.c").read_text(),
    "checksum.c": (PROJECT / "checksum.c").read_text(),
}


def hosted(folder, flags="", link="-fuse-ld=lld", fast="-Oz", version=22):
    clang = f"clang-{version} -Werror -fwrapv {flags} $FLAGS"
    steps = f"""{clang} -Oz -c main.c start.c checksum.c; {clang} {fast} -c fast.c
        {clang} -Oz {link} $LINK_FLAGS *.o -o app"""
    return Project(folder, steps, SOURCES)


def shrink(project, *flags, compiles=120, **options):
    flags = ["--output_dir=small", f"--max_compiles={compiles}", *flags]
    done = cli(
        "shrink",
        *flags,
        "--",
        "sh",
        "-ec",
        project.steps,
        cwd=project.folder,
        **options,
    )
    path = project.folder / "small/search.json"
    return done, path.exists() and json.loads(path.read_text())


def rebuilt(project, search, version=22):
    """Checks the promised size and the output, and returns the tuning."""
    plain, printed = project.size(), run(project.folder / "app").stdout
    assert sizes_in(search, "baseline") == plain
    assert sizes_in(search, "policy") == project.rebuild(
        project.folder / "small", version
    )
    assert project.size().flash < plain.flash
    assert run(project.folder / "app").stdout == printed
    return read_tuning(project.folder / "small/tuning.txt")


@pytest.mark.parametrize(
    "flags, link, version",
    [
        ("-flto", "-fuse-ld=lld -Wl,--gc-sections,--icf=all", 22),
        ("-flto=thin", "-fuse-ld=lld -Wl,--gc-sections", 22),
        ("", "", 19),
    ],
    ids=["full LTO", "ThinLTO", "GNU ld and clang 19"],
)
def test_one_command_gives_flags_that_give_the_promised_size(
    tmp_path, flags, link, version
):
    project = hosted(tmp_path, f"{flags} -DTABLE", link, version=version)
    done, search = shrink(
        project, compiles=300 if "thin" in flags or not flags else 120
    )
    tuning = rebuilt(project, search, version)
    assert tuning.steps and tuning.linker == (None if link else "own")
    assert not {"lto", "gc-sections", "fold-all"} & tuning.flags
    shares = re.findall(
        r"^  (?:.* flags|the policy|inlining|steps) +(-?[\d,]+) ", done.stdout, re.M
    )
    saved = search["baseline_flash_bytes"] - search["policy_flash_bytes"]
    assert len(shares) >= 3 and sum(int(n.replace(",", "")) for n in shares) == saved
    assert done.stdout.count("$(compiler-opt flags") == 2
    assert flags or (
        search["withheld"]["lto"] > 0 and "undefined behaviour" in done.stdout
    )
    used = evaluate(tmp_path / "small/corpus", tmp_path / "small")["tuning"]
    assert used["applied"] >= len(tuning.steps) + len(tuning.flags)


@pytest.mark.slow
def test_code_for_speed_changes_only_when_that_is_allowed(tmp_path):
    project = hosted(tmp_path, fast="-O2")
    search, plain = shrink(project)[1], (tmp_path / "fast.o").read_bytes()
    rebuilt(project, search)
    assert (tmp_path / "fast.o").read_bytes() == plain

    run("sh", "-ec", project.steps, cwd=tmp_path)
    done, allowed = shrink(project, "--allow=lto,gc", "--allow=speed-code")
    assert "not run again" in done.stderr
    assert {"lto", "gc-sections", "for-size"} <= rebuilt(project, allowed).flags
    assert allowed["policy_flash_bytes"] < search["policy_flash_bytes"]


@pytest.mark.slow
def test_a_stopped_search_resumes_to_the_same_result(tmp_path):
    project = firmware(tmp_path, "-flto", "-Wl,--gc-sections")
    search = shrink(project, compiles=100)[1]
    assert sizes_in(search, "policy") == project.rebuild(tmp_path / "small")
    assert search["step_rounds"] > 1 and search["compiles"] <= 100
    # The compiler takes the search down in its second round of steps.
    shutil.move(tmp_path / "small", tmp_path / "whole")
    body = f"""grep -qs '"step_rounds": 1' {tmp_path}/small/search.json &&
          mkdir {tmp_path}/once 2>/dev/null && kill -KILL $PPID; exec "$@" """
    launcher = f"--gin_bindings=launcher_path='{script(tmp_path / 'fatal', body)}'"
    shrink(project, launcher, compiles=100, status=1)
    assert "Resuming" in shrink(project, launcher, compiles=100)[0].stderr
    assert read_tuning(tmp_path / "small/tuning.txt") == read_tuning(
        tmp_path / "whole/tuning.txt"
    )


@pytest.mark.slow
def test_what_fails_the_check_is_named_and_dropped(tmp_path):
    project = hosted(tmp_path, " ".join(SIZE_FLAGS))
    # A fixed policy, so that the flag pays whatever `builtin` has learned.
    start = f"--policy_path={DATA}/formats/run_v1"
    shrink(project, start, compiles=240)
    assert "frame-pointers" in read_tuning(tmp_path / "small/tuning.txt").flags
    # These tests fail if `start` sets up a frame pointer, whichever line gives it one.
    check = """--check="$PROGRAM" &&
        ! llvm-objdump-22 --disassemble-symbols=start "$PROGRAM" |
        grep -q 'rsp, %rbp'"""
    done, search = shrink(project, start, check, compiles=300)
    assert "'flag frame-pointers' is not used: --check fails" in done.stderr
    assert "frame-pointers" not in rebuilt(project, search).flags
    run("sh", "-c", check.partition("=")[2], env={"PROGRAM": str(tmp_path / "app")})

    for command, message in [("false", "fails even on"), ("./app", "does not test")]:
        assert message in shrink(project, f"--check={command}", status=1)[0].stderr


@pytest.mark.parametrize("fault", ["kill -SEGV $$", "exec sleep 99"])
@pytest.mark.slow
def test_a_step_that_kills_the_compiler_costs_one_trial(tmp_path, fault):
    project = hosted(tmp_path, "-flto -DTABLE")
    # The compiler dies at the fourth copy of the first trial that has `layout` steps.
    body = f"""case "$*" in *stack-size-section*) grep -qa layout: job.model &&
          mkdir {tmp_path}/once 2>/dev/null &&
          echo compiler_opt.trial.3 >job.progress && {fault};; esac; exec "$@" """
    launcher = f"--gin_bindings=launcher_path='{script(tmp_path / 'flaky', body)}'"
    done, search = shrink(
        project, launcher, "--compilation_timeout=3", "--max_slowdown=any"
    )
    assert done.stderr.count("A trial of steps failed") == 1
    (function,) = {ban.partition(" ")[2] for ban in search["banned"]}
    assert f"{function.split()[0]} is not given" in done.stderr
    assert read_tuning(tmp_path / "small/tuning.txt").steps


def test_bad_input_is_refused_before_the_build_runs(tmp_path):
    project = Project(tmp_path, "touch ran; exit 7", {})
    assert "Did you mean 'lto'" in shrink(project, "--allow=ltoo", status=2)[0].stderr
    assert "not both" in shrink(project, "--data_path=x", status=1)[0].stderr
    assert (
        "Put a command"
        in cli("shrink", "--output_dir=small", cwd=tmp_path, status=1).stderr
    )
    assert not (tmp_path / "ran").exists()
    shrink(project, status=7)
    assert not (tmp_path / "small/corpus").exists()


def test_a_tuning_of_stock_flags_alone_leaves_the_policy_out(tmp_path, always):
    project, folder = (
        firmware(tmp_path).capture(),
        shutil.copytree(always, tmp_path / "t"),
    )
    lines = "compiler_opt tuning 2\nstart heuristic\nflag no-scheduler\n"
    (folder / "tuning.txt").write_text(lines)
    assert sizes_in(evaluate(project.corpus, folder), "policy") == project.rebuild(
        folder
    )
