"""A search must not buy bytes with stack, RAM or hot code."""

import json

import pytest

from compiler_opt.recipe.tuning import read_tuning
from tests.support import Project, evaluate, firmware, run

# Inlining `pick` saves bytes, and then its locals stay while `deep` runs.
SOURCE = """
#define APART __attribute__((noinline))
volatile int port;
APART void fill(volatile char *p) { *p = port; }
APART void deep(void) { char b[300]; fill(b); }
static void pick(int k) {
  char b[120];
  if (k) { port = 3; port = port * 5; port = port / 7; port = 9; port = port % 11; }
  else fill(b);
}
APART void other(void) { pick(1); }
void start(void) { pick(0); deep(); other(); port = 0; }
"""
STEPS = """clang-22 --target=thumbv7m-none-eabi -Oz -flto $FLAGS -nostdlib \\
    -fuse-ld=lld -Wl,-e,start $LINK_FLAGS a.c -o app"""


def tune(project, policy, *flags, status=0):
    flags = [
        f"--policy_path={policy}",
        "--output_dir=tuned",
        "--max_compiles=60",
        *flags,
    ]
    return project.cli("tune", *flags, status=status)


def test_the_deepest_chain_grows_only_as_far_as_is_allowed(tmp_path, always):
    project = Project(tmp_path, STEPS, {"a.c": SOURCE}).capture()

    def growth_and_size():
        result = evaluate(project.corpus, tmp_path / "tuned")
        sides = result["programs"][0]["footprint"]
        old, new = (sides[s]["stack"]["start"]["bytes"] for s in ("baseline", "policy"))
        return (
            new - old,
            project.rebuild(tmp_path / "tuned").flash,
            sides["grown_frames"],
        )

    tune(project, always, "--max_stack_growth=256")
    growth, smallest, frames = growth_and_size()
    assert growth >= 120 and "start" in frames
    tune(project, always)
    assert growth_and_size()[0] == growth, "a result that the user has stands"
    (tmp_path / "tuned").rename(tmp_path / "deep")
    tune(project, always)
    growth, size, _ = growth_and_size()
    assert growth <= 64 and size > smallest
    assert "start" in read_tuning(tmp_path / "tuned/tuning.txt").kept_frames


def test_ram_grows_only_when_that_is_asked_for(tmp_path, always):
    """This script gives more RAM to a program with less code."""
    (tmp_path / "odd.ld").write_text(
        """SECTIONS { .text : { *(.text*) } .data 0x20000000 : { *(.data*) }
        .bss : { *(.bss*) . += 4096 - SIZEOF(.text); } }"""
    )
    project = firmware(tmp_path, "", "-Wl,-T,odd.ld,--gc-sections").capture()
    for flags, saves in [([], False), (["--max_ram_growth=1K"], True)]:
        run("rm", "-rf", tmp_path / "tuned")
        tune(project, always, *flags)
        search = json.loads((tmp_path / "tuned/search.json").read_text())
        assert saves == (search["policy_flash_bytes"] < search["baseline_flash_bytes"])


@pytest.mark.parametrize("way", ["--leave=sta*", "--leave_profile=run.prof"])
@pytest.mark.slow
def test_hot_code_stays_as_it_is(tmp_path, always, way):
    project = Project(tmp_path, STEPS, {"a.c": SOURCE}).capture()
    (tmp_path / "run.prof").write_text("start:9000:10\n 0: 9000\npick:2:1\n 0: 2\n")

    def code():
        flags = [
            "--disassemble-symbols=start",
            "--no-show-raw-insn",
            "--no-leading-addr",
        ]
        lines = run("llvm-objdump-22", *flags, tmp_path / "app").stdout.splitlines()
        return [line.split()[0] for line in lines[7:]]

    plain = code()
    roomy = "--max_stack_growth=256", "--max_compiles=20"
    tune(project, always, *roomy)
    project.rebuild(tmp_path / "tuned")
    assert code() != plain
    assert "as they are: 1." in tune(project, always, way, *roomy).stderr
    project.rebuild(tmp_path / "tuned")
    assert code() == plain


@pytest.mark.slow
def test_an_instrumented_profile_is_read_and_wrong_names_are_refused(tmp_path, always):
    project = firmware(tmp_path).capture()
    (tmp_path / "run.proftext").write_text(
        "checksum.c;mix\n1\n2\n5\n900\n\nout\n2\n1\n3\n"
    )
    run("llvm-profdata-22", "merge", "run.proftext", "-o", "run.profdata", cwd=tmp_path)
    tune(project, always, "--leave_profile=run.profdata")
    left = read_tuning(tmp_path / "tuned/tuning.txt").left
    assert "mix" in left and "out" not in left
    for flag, message in [
        ("--leave=chcksum", "Did you mean 'checksum'"),
        ("--leave_profile=start.c", "Cannot read the profile"),
        ("--leave_profile=none", "there is no file"),
    ]:
        assert message in tune(project, always, flag, status=1).stderr
