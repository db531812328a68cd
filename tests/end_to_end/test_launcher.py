"""Route 2: `compiler-opt launch`, and whole projects by routes 1 and 2."""

import signal
import subprocess

import pytest

from compiler_opt.recipe.folder import load_recipe, save_recipe
from compiler_opt.recipe.storage import save_policy
from tests.support import (
    COMPILER_OPT,
    DROP_UNUSED,
    PROJECT,
    SIZE_FLAGS,
    cli,
    constant_policy,
    copy_project,
    firmware,
    make_project,
    policy_flags,
    run,
    shipped_inliner,
)

# It applies only the network for inlining.
BUILTIN = [COMPILER_OPT, "launch", "--policy_path=builtin", "--"]


def test_a_make_project_by_both_routes_on_clang_19(tmp_path, expected_output):
    plain = make_project(tmp_path / "plain", 19, link=DROP_UNUSED)
    plugin = make_project(
        tmp_path / "plugin",
        19,
        [*SIZE_FLAGS, *policy_flags(shipped_inliner(), 19)],
        DROP_UNUSED,
    )
    launched = make_project(
        tmp_path / "launcher", 19, link=DROP_UNUSED, launcher=" ".join(BUILTIN)
    )
    assert plugin.read_bytes() == launched.read_bytes() != plain.read_bytes()
    assert run(plugin).stdout == expected_output


def test_a_cmake_project_by_both_routes_on_clang_22(tmp_path, expected_output):
    def build(name, flags=(), launcher=()):
        options = [
            f"-DCMAKE_{language}_{option}"
            for language, compiler in (("C", "clang-22"), ("CXX", "clang++-22"))
            for option in (
                f"COMPILER={compiler}",
                f"FLAGS=-Werror {' '.join([*SIZE_FLAGS, *flags])}",
                f"COMPILER_LAUNCHER={';'.join(launcher)}",
            )
        ]
        options += [f"-DCMAKE_EXE_LINKER_FLAGS={DROP_UNUSED[0]}"]
        run("cmake", "-GNinja", "-S", PROJECT, "-B", tmp_path / name, *options)
        run("cmake", "--build", tmp_path / name)
        return (tmp_path / name / "inventory").read_bytes()

    assert (
        build("plugin", policy_flags(shipped_inliner()))
        == build("launcher", [], BUILTIN)
        != build("plain")
    )
    assert run(tmp_path / "plugin/inventory").stdout == expected_output


def test_several_sources_assembly_and_a_link_in_one_call(
    tmp_path, always, expected_output
):
    build = copy_project(tmp_path / "build")
    (build / "empty.s").write_text('.section .note.GNU-stack,"",@progbits\n')
    (build / "level").write_text(" ".join(["-Werror", *SIZE_FLAGS]))
    command = [
        "clang-22",
        "@level",
        "main.cpp",
        "empty.s",
        "stock.cpp",
        "checksum.c",
        "-lstdc++",
        *DROP_UNUSED,
        "-o",
    ]
    cli("launch", f"--policy_path={always}", "--", *command, "launched", cwd=build)
    run(*command, "plugin", *policy_flags(always), cwd=build)
    assert (build / "launched").read_bytes() == (build / "plugin").read_bytes()
    assert run(build / "launched").stdout == expected_output


@pytest.mark.parametrize(
    "flags, source",
    [
        ("-Oz -E -xc -", "int x = __LINE__;"),
        ("-O2 -S -xc - -o -", (PROJECT / "checksum.c").read_text()),
        ("-Oz -O0 -S -xc - -o -", (PROJECT / "checksum.c").read_text()),
        ("-Oz -Wall -S -xc - -o -", "int f(void) { int unused; return 1; }"),
        ("-Oz -c -xc -", "syntax error"),
        ("-Oz -c missing.c", ""),
        ("-Oz --no-such-flag", ""),
        ("--version", ""),
    ],
    ids=lambda text: text[:20],
)
def test_everything_else_passes_through(tmp_path, always, flags, source):
    options = {"cwd": tmp_path, "input": source, "status": None}
    plain = run("clang-22", *flags.split(), **options)
    launched = cli(
        "launch", f"--policy_path={always}", "--", "clang-22", *flags.split(), **options
    )
    assert (launched.returncode, launched.stdout, launched.stderr) == (
        plain.returncode,
        plain.stdout,
        plain.stderr,
    )


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_reaches_the_compiler_and_comes_back(tmp_path, number):
    source = tmp_path / "slow.c"
    source.write_text('#warning started\n#include "pipe"\n')
    run("mkfifo", tmp_path / "pipe")
    argv = [*BUILTIN, "clang-22", "-Oz", "-c", source]
    with subprocess.Popen(argv, cwd=tmp_path, stderr=subprocess.PIPE) as launcher:
        assert b"started" in launcher.stderr.readline()
        launcher.send_signal(number)
        try:
            launcher.communicate(timeout=60)
        finally:
            launcher.kill()
    assert launcher.returncode == -number


def test_it_never_falls_back_silently(tmp_path):
    def error(policy, compiler="clang-22"):
        command = [compiler, "-Os", "-c", PROJECT / "checksum.c"]
        done = cli(
            "launch", f"--policy_path={policy}", "--", *command, cwd=tmp_path, status=1
        )
        assert not list(tmp_path.glob("*.o*"))
        return done.stderr

    assert "is not clang" in error("builtin", "gcc")
    assert "Cannot run" in error("builtin", "no-such-clang")
    save_policy(constant_policy(True, feature="from_the_future"), tmp_path)
    assert "lacks: from_the_future" in error(tmp_path)
    (tmp_path / "policy.json").write_text("{")
    assert "cut short" in error(tmp_path)


def test_it_applies_a_whole_tuning(tmp_path):
    project = firmware(tmp_path, "-flto -Werror")
    recipe = load_recipe("builtin").changed(flags=frozenset(["share-code", "no-lsr"]))
    (tuned := tmp_path / "tuned").mkdir()
    save_recipe(recipe, tuned)
    project.rebuild(tuned)
    by_flags = (tmp_path / "app").read_bytes()
    launcher = f"{COMPILER_OPT} launch --policy_path={tuned} -- clang-22"
    run("sh", "-ec", project.steps.replace("clang-22", launcher), cwd=tmp_path)
    assert (tmp_path / "app").read_bytes() == by_flags
