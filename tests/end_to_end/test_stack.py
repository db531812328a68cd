"""A policy must not move large locals into its callers' frames."""

import shutil

import pytest

from compiler_opt.recipe.tuning import STACK_BYTES
from tests.support import VERSIONS, cli, policy_flags, run

SOURCE = """
void fill(char *, int);
void large(int v) { char b[8192]; fill(b, v); fill(b, 1); fill(b, 2); }
void small(int v) { char b[96]; fill(b, v); fill(b, 1); fill(b, 2); }
void nest1(int v) { char b[96]; fill(b, v); small(v); fill(b, 2); }
void nest2(int v) { char b[96]; fill(b, v); nest1(v); fill(b, 2); }
void nest3(int v) { char b[96]; fill(b, v); nest2(v); fill(b, 2); }
static void only(int v) { char b[4096]; fill(b, v); }

int of_large(int v) { if (v < 0) large(v); return v; }
int of_small(int v) { small(v); return v; }
int of_many(int v) { nest3(v); return v; }
int of_only(int v) { only(v); return v; }
int odd(int v);
int even(int v) { if (v < 0) small(v); return v ? odd(v - 1) * v : 1; }
__attribute__((noinline)) int odd(int v) { return v ? even(v - 1) / v : 0; }
"""


def frames(folder, *flags, version=22, launcher=()):
    (folder / "a.c").write_text(SOURCE)
    command = [f"clang-{version}", "-Oz", "-fstack-usage", "-c", "a.c", *flags]
    cli(*launcher, *command, cwd=folder) if launcher else run(*command, cwd=folder)
    rows = (line.split("\t") for line in (folder / "a.su").read_text().splitlines())
    return {name.rpartition(":")[2]: int(size) for name, size, _ in rows}


@pytest.mark.parametrize("version", VERSIONS)
def test_a_frame_grows_by_little_and_a_recursive_one_not_at_all(
    tmp_path, always, version
):
    plain = frames(tmp_path, version=version)
    guided = frames(tmp_path, *policy_flags(always, version), version=version)
    growth = {name: guided[name] - plain[name] for name in plain}
    assert growth["of_large"] == growth["even"] == 0 and growth["of_small"] >= 96
    assert max(growth.values()) <= STACK_BYTES + 16  # Saved registers are not locals.
    assert guided["of_only"] > 4096, "what the heuristic inlines is still inlined"


def test_a_rule_is_held_to_the_limit_that_its_tuning_states(tmp_path, always):
    folder, sizes = shutil.copytree(always, tmp_path / "policy"), []
    for setting in ("", "stack 9000"):
        lines = ["compiler_opt tuning 2", "start heuristic", setting, "inline large"]
        (folder / "tuning.txt").write_text("\n".join(lines))
        sizes.append(frames(tmp_path, *policy_flags(folder))["of_large"])
    assert sizes[0] < 64 and sizes[1] > 8192


def test_the_launcher_refuses_a_callee_with_a_large_frame(tmp_path, always):
    guided = frames(tmp_path, launcher=["launch", f"--policy_path={always}", "--"])
    assert guided["of_large"] < 64 < guided["of_small"]
