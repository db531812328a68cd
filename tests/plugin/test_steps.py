import re
import sys

import pytest

from compiler_opt.plugin.library import compile_flags, plugin_for, read_listing
from compiler_opt.plugin.model_file import StepsTask
from compiler_opt.recipe.catalogue import catalogue
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.toolchain.clang import identify
from tests.support import DATA, ROOT, VERSIONS, policy_flags, run, shipped_inliner

SOURCE = """
void out(int);
#define BODY { for (int i = x; i--;) if (i & 4) out(i * x); else out(9); out(x); }
void plain(int x) BODY
__attribute__((optnone, noinline)) void untouched(int x) BODY
__attribute__((naked)) void bare(void) { __asm__("ret"); }
"""


def assembly(folder, steps, *flags, version=22, source=SOURCE, sweeps=()):
    """Each function's assembly, with these steps for all that can take any."""
    plugin, recipe = plugin_for(identify(f"clang-{version}")), Recipe()
    for task in (StepsTask("names"), None):
        (scratch := folder / str(len(list(folder.iterdir())))).mkdir()
        library = plugin.stage(scratch, recipe, None, False, task)
        command = [f"clang-{version}", "-xc", "-", "-S", "-o-", "-Oz", *flags]
        text = run(*command, *compile_flags(library), input=source).stdout
        bodies = (f.body for shard in read_listing(library) for f in shard.functions)
        lines = dict.fromkeys(bodies, tuple(steps)) if steps else {}
        recipe = recipe.changed(steps=lines, flags=frozenset(sweeps))
    return dict(re.findall(r"^(\w+):.*?\n(.*?)\.Lfunc_end", text, re.M | re.S))


@pytest.mark.parametrize("version", VERSIONS)
def test_every_step_runs_and_leaves_other_code_alone(tmp_path, version):
    known = catalogue().steps.items()
    steps = [
        name + "=1" * step.is_seeded for name, step in known if step.llvm <= version
    ]
    plain, stepped = (assembly(tmp_path, each, version=version) for each in ((), steps))
    assert [name for name in plain if plain[name] != stepped[name]] == ["plain"]
    assert assembly(tmp_path, steps, "-O2") == assembly(tmp_path, (), "-O2")


def test_each_pass_that_a_step_skips_is_one_that_llvm_runs():
    source = "int f(int *p, int n) { int s = 0; while (n--) s += *p++; return s; }"
    command = "clang-22 -xc - -Oz -S -o- -mllvm -opt-bisect-limit=9999".split()
    listing = "".join(
        run(*command, f"--target={target}", input=source).stderr
        for target in ("x86_64-linux", "thumbv7m-none-eabi")
    )
    actions = [step.action.partition(":") for step in catalogue().steps.values()]
    skipped = [name for verb, _, name in actions if verb == "skip"]
    assert skipped and not [name for name in skipped if f") {name} on " not in listing]


def test_seeds_change_the_registers_and_the_layout(tmp_path):
    source = (DATA / "start.c").read_text() + (DATA / "project/checksum.c").read_text()
    for step in ("priority", "layout"):
        results = (
            assembly(tmp_path, [f"{step}={n}"], source=source) for n in (0, 2, 6)
        )
        assert len({str(each) for each in results}) > 1


def test_only_a_frame_pointer_that_we_added_is_taken_away(tmp_path):
    def has_one(*flags, **options):
        return "%rsp, %rbp" in assembly(tmp_path, *flags, **options)["plain"]

    assert has_one(["own-frame"], "-fno-omit-frame-pointer")
    assert has_one([], sweeps=["frame-pointers"])
    assert not has_one(["own-frame"], sweeps=["frame-pointers"])


def test_a_real_profile_keeps_its_layout(tmp_path):
    (tmp_path / "run.prof").write_text("plain:9000:10\n 0: 9000\n")
    flags = ["-g", f"-fprofile-sample-use={tmp_path}/run.prof"]
    results = (assembly(tmp_path, [f"layout={n}"], *flags)["plain"] for n in (0, 6, 12))
    assert len(set(results)) == 1


def test_csmiths_programs_print_their_checksum_under_random_steps():
    done = run(sys.executable, ROOT / "tools/fuzzing/csmith.py", "--count=6")
    assert "'same': 6" in done.stdout


def test_a_network_for_steps_leaves_alone_the_targets_that_it_has_not_seen():
    policies = [policy_flags(name) for name in ("builtin", shipped_inliner())]
    for target, differs in [("x86_64-linux", True), ("i686-linux", False)]:
        command = [
            "clang-22",
            f"--target={target}",
            "-Oz",
            "-S",
            "-o-",
            DATA / "start.c",
        ]
        new, old = (run(*command, *flags).stdout for flags in policies)
        assert (new != old) == differs


def test_a_shard_keeps_an_unused_function_that_must_be_inlined(tmp_path):
    source = """static __attribute__((always_inline)) int tiny(int x) { return x; }
        int (*hook)(int) = tiny;"""
    plugin, clang = plugin_for(identify("clang-22")), ["clang-22", "-Oz", "-S", "-o-"]
    (cut := tmp_path / "cut").mkdir()
    library = plugin.stage(cut, Recipe(), None, False, StepsTask("shards"))
    run(*clang, "-xc", "-", *compile_flags(library), input=source)
    (tmp_path / "shard.bc").write_bytes(read_listing(library)[0].bitcode)
    task = StepsTask(variants=[("tiny", ())])
    library = plugin.stage(tmp_path, Recipe(), None, False, task)
    assert "retq" in run(*clang, tmp_path / "shard.bc", *compile_flags(library)).stdout
