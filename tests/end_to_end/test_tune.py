import json
import shutil
import signal
import subprocess

import pytest

from compiler_opt.binary.sizes import measure
from compiler_opt.build.jobs import Job
from compiler_opt.build.workload import Workload
from compiler_opt.recipe.advisors import follow_script
from compiler_opt.recipe.storage import save_policy
from tests.support import (
    COMPILER_OPT,
    DATA,
    SIZE_FLAGS,
    borrower,
    cli,
    constant_policy,
    copy_project,
    evaluate,
    make_command,
    make_project,
    policy_flags,
    run,
    sizes_in,
    text_size,
)

LINK = ["-fuse-ld=lld", "-Wl,--gc-sections"]
SMALL = {
    # Only inlining both calls pays, since then the callee goes away.
    "together": """
        void out(int, int);
        static void both(int x) { if (x & 1) out(x * 9, x / 7); else out(x, 2); }
        static int mix(int x) { return x * 7 + x / 3 - (x ^ 99) % 5; }
        void f(void) { both(3); }
        void g(void) { both(4); }
        int h(int x) { return mix(x) + mix(x + 1) + mix(3); }""",
    # Of two calls in one caller, only the one with the constant folds.
    "one call": """
        void out(int, int);
        void pick(int k, int x) {
          if (k) { out(x, 1); out(2, x); out(x, x); out(4, 5); }
        }
        static void wrap(int k) { pick(k, 7); }
        void f(int k) { pick(0, k); pick(k, 3); wrap(0); }""",
}


def tune_command(corpus, policy, output, *more):
    return [
        COMPILER_OPT,
        "tune",
        f"--data_path={corpus}",
        f"--policy_path={policy}",
        f"--output_dir={output}",
        *more,
    ]


def search(folder):
    return json.loads((folder / "search.json").read_text())


def true_optimum(corpus, scratch):
    """The smallest object over every sequence of answers that clang can be given."""

    selection, compiler = Workload([corpus], route="channel").open()
    sizes, prefixes = [], [[]]
    while prefixes:
        prefix = prefixes.pop()
        route = compiler.channel_route(selection.modules[0], scratch / "try.o")
        trace = route.ask(follow_script(prefix))
        sizes.append(measure(scratch / "try.o").exclusive)
        answers = trace.actions.tolist()
        prefixes += [[*answers[:i], 1] for i in range(len(prefix), len(answers))]
    assert len(sizes) >= 16
    return min(sizes), compiler.run(Job(selection.modules[0])).size.exclusive


@pytest.mark.parametrize("name", SMALL)
def test_small_modules_reach_the_true_optimum_from_a_bad_policy(tmp_path, name):
    (tmp_path / "small.c").write_text(SMALL[name])
    flags = ["--target=thumbv7m-none-eabi", *SIZE_FLAGS, "-c", "small.c"]
    cli("capture", "--output_dir=corpus", "--", "clang-22", *flags, cwd=tmp_path)
    save_policy(constant_policy(inlines=False), tmp_path / "never")
    done = run(*tune_command("corpus", "never", "tuned"), cwd=tmp_path)
    assert "no move helps any more" in done.stderr
    optimum, plain = true_optimum(tmp_path / "corpus", tmp_path)
    found = search(tmp_path / "tuned")
    assert found["saved"]["inlining"] == plain - optimum
    assert found["policy_bytes"] < found["untuned_bytes"]


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tune")
    build = copy_project(folder / "build")
    cli("capture", "--output_dir=../corpus", "--", *make_command(link=LINK), cwd=build)
    run(*tune_command("corpus", "builtin", "tuned", "--max_compiles=70"), cwd=folder)
    return folder


def test_a_rebuild_has_the_promised_size_and_moves_are_saved(
    tuned, tmp_path, expected_output
):
    found = search(tuned / "tuned")
    assert found["policy_bytes"] < min(found["untuned_bytes"], found["baseline_bytes"])
    assert found["compiles"] <= 70
    flags = policy_flags(tuned / "tuned")
    assert flags != policy_flags("builtin") == policy_flags(tuned / "tuned/policy.json")
    program = make_project(tmp_path / "elsewhere", 22, [*SIZE_FLAGS, *flags], LINK)
    assert text_size(program) == found["policy_bytes"]
    assert run(program).stdout == expected_output

    header, *records = map(
        json.loads, (tuned / "tuned/moves.jsonl").read_text().splitlines()
    )
    assert len(records) > 10
    assert len(records[0]["moves"][0]["features"][0]) == len(header["features"]) > 38
    assert {record["saved_bytes"] > 0 for record in records} == {True, False}


@pytest.mark.slow
def test_a_killed_search_resumes_to_the_same_tuning(tuned, tmp_path):
    argv = tune_command(
        tuned / "corpus", "builtin", tmp_path, "--max_compiles=70", "--num_workers=3"
    )
    with subprocess.Popen(argv, stderr=subprocess.PIPE) as tuner:
        for line in tuner.stderr:
            if line.startswith(b"round   1"):
                tuner.send_signal(signal.SIGKILL)
    assert "Resuming" in run(*argv).stderr
    for name in ("tuning.txt", "moves.jsonl"):
        assert (tmp_path / name).read_text() == (tuned / "tuned" / name).read_text()


@pytest.mark.slow
def test_after_an_edit_stale_lines_are_counted_and_tuning_carries_on(tuned, tmp_path):
    build, folder = copy_project(tmp_path / "build"), tmp_path / "tuned"
    shutil.copytree(tuned / "tuned", folder)
    (build / "main.cpp").write_text(
        (build / "main.cpp").read_text().replace("Box", "Crate")
    )
    with (folder / "tuning.txt").open("a") as file:
        file.write("keep deleted_function in main\n")
    cli("capture", "--output_dir=../corpus", "--", *make_command(link=LINK), cwd=build)
    result = evaluate(tmp_path / "corpus", folder)
    assert 0 < result["tuning"]["applied"] < result["tuning"]["lines"]
    done = run(
        *tune_command("corpus", "builtin", "tuned", "--max_compiles=25"), cwd=tmp_path
    )
    assert "still apply" in done.stderr
    assert search(folder)["policy_bytes"] <= result["policy_bytes"]
    assert "deleted_function" not in (folder / "tuning.txt").read_text()


@pytest.mark.parametrize("version", [19, 22])
def test_rules_tell_static_functions_and_single_calls_apart(tmp_path, version):
    source = """void out(int); static void helper(int x) { out(x); }
        void f(void) { helper(1); helper(2); helper(3); }"""
    save_policy(constant_policy(inlines=False), tmp_path)
    rules = ["inline helper@one/util.c", "keep helper@one/util.c in f at 2"]
    (tmp_path / "tuning.txt").write_text(
        "\n".join(["compiler_opt tuning 1", "start policy", *rules])
    )
    flags, calls = policy_flags(tmp_path, version), []
    for folder in ("one", "none"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "util.c").write_text(source)
        command = [f"clang-{version}", "-Oz", "-S", "-emit-llvm", "-o-", *flags]
        calls.append(
            run(*command, tmp_path / folder / "util.c").stdout.count(
                "call fastcc void @helper"
            )
        )
    assert calls == [1, 3]


def test_a_policy_that_hurts_gives_way_to_the_heuristic(corpus, tmp_path):
    save_policy(constant_policy(inlines=False), tmp_path / "never")
    run(*tune_command(corpus, "never", "tuned", "--max_compiles=9"), cwd=tmp_path)
    assert "start heuristic" in (tmp_path / "tuned/tuning.txt").read_text()
    result = evaluate(corpus, tmp_path / "tuned")
    assert result["policy_bytes"] == result["baseline_bytes"]


@pytest.mark.slow
def test_a_thinlto_program_can_be_tuned(tmp_path):
    build, flags = copy_project(tmp_path / "build"), [*SIZE_FLAGS, "-flto=thin"]
    cli(
        "capture",
        "--output_dir=../corpus",
        "--",
        *make_command(22, flags, LINK),
        cwd=build,
    )
    run(*tune_command("corpus", "builtin", "tuned", "--max_compiles=30"), cwd=tmp_path)
    found = search(tmp_path / "tuned")
    link = [*LINK, *policy_flags(tmp_path / "tuned", 22, "--link")]
    assert (
        text_size(make_project(tmp_path / "again", 22, flags, link))
        == found["policy_bytes"]
    )
    assert found["policy_bytes"] < min(found["untuned_bytes"], found["baseline_bytes"])


def test_routes_that_cannot_apply_a_tuning_say_so(tuned, tmp_path):
    policy = f"--policy_path={tuned}/tuned"
    for argv in (
        ["export", policy],
        ["evaluate", policy, f"--data_path={tuned}/corpus", "--route=channel"],
    ):
        assert "cannot apply" in cli(*argv, cwd=tmp_path, status=1).stderr
    refusal = run(*tune_command(tuned / "corpus", "builtin", tuned / "build"), status=1)
    assert "holds other files" in refusal.stderr


def test_an_instantiation_that_another_module_counts_on_stays(tmp_path):
    head = "template <int N> int scale(int x);"
    (tmp_path / "user.cpp").write_text(
        head + "int own(int); int main(int c, char **) { return scale<3>(own(c)); }"
    )
    (tmp_path / "owner.cpp").write_text(
        "volatile int port; template <int N> int scale(int x) {"
        "for (int i = 0; i < x; ++i) port = port * N + port / 7 - port % x + port / i;"
        "return port; }"
        "int own(int x) { return scale<3>(x); }"
    )
    cli(
        "capture",
        "--output_dir=corpus",
        "--",
        "clang++-22",
        "-Oz",
        "user.cpp",
        "owner.cpp",
        cwd=tmp_path,
    )
    save_policy(constant_policy(inlines=False), tmp_path / "never")
    done = run(*tune_command("corpus", "never", "tuned"), cwd=tmp_path)
    assert "is rejected" not in done.stderr and "no move helps" in done.stderr


def test_a_template_instance_that_another_file_borrows_is_kept(always, tmp_path):
    project = borrower(tmp_path).capture()
    assert project.rebuild(always) == sizes_in(
        evaluate(project.corpus, always), "policy"
    )
    run(tmp_path / "app", status=8)


def test_a_refusal_names_tunes_own_flag(corpus, tmp_path):
    (tmp_path / "file").touch()
    flags = [f"--data_path={corpus}", "--policy_path=builtin", "--output_dir=file"]
    assert "--output_dir must" in cli("tune", *flags, cwd=tmp_path, status=1).stderr


def test_the_launcher_applies_a_tuning_to_clang_as_the_flags_do(tuned, tmp_path):
    command = ["clang-22", "-Oz", "-c", DATA / "start.c", "-o"]
    run(*command, tmp_path / "flags.o", *policy_flags(tuned / "tuned"))
    cli("launch", f"--policy_path={tuned}/tuned", "--", *command, tmp_path / "own.o")
    assert (tmp_path / "own.o").read_bytes() == (tmp_path / "flags.o").read_bytes()
