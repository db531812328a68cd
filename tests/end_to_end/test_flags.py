"""Route 1: the plugin, through `compiler-opt flags`."""

import shutil
from pathlib import Path

import pytest

from compiler_opt.recipe.storage import save_policy
from tests.support import (
    PROJECT,
    SIZE_FLAGS,
    VERSIONS,
    cli,
    constant_policy,
    copy_project,
    make_project,
    policy_flags,
    run,
    script,
    text_size,
)

# `cold` is marked for size even at -O2.
COLD = """
static int helper(int x) { return x * x * 31 + x / 7 - (x >> 3) % 11; }
__attribute__((cold)) int rare(int x) { return helper(x) + helper(x + 1); }
int main(int argc, char **argv) { return rare(argc) + helper(argc); }
"""


@pytest.fixture(scope="module")
def never(tmp_path_factory):
    folder = tmp_path_factory.mktemp("never")
    save_policy(constant_policy(inlines=False), folder)
    return folder


def compiled(tmp_path, version, *flags, source=COLD):
    run(f"clang-{version}", "-xc", "-", *flags, "-o", tmp_path / "out", input=source)
    return (tmp_path / "out").read_bytes()


@pytest.mark.parametrize("version", VERSIONS)
def test_only_code_for_size_changes(tmp_path, never, always, version):
    flags = [policy_flags(policy, version) for policy in (never, always)]
    for level in ("-O0", "-O1", "-O2", "-O3", "-Os", "-Oz"):
        outputs = {
            compiled(tmp_path, version, "-c", level, *each) for each in ([], *flags)
        }
        assert (len(outputs) > 1) == (level in ("-Os", "-Oz")), level


@pytest.mark.parametrize("lto", ["-flto=thin", "-flto=full"])
@pytest.mark.parametrize("version", VERSIONS)
def test_lto_links_apply_the_policy_to_code_for_size(
    tmp_path, always, never, expected_output, version, lto
):
    link = policy_flags(always, version, "--link")
    plain = make_project(
        tmp_path / "build", version, [*SIZE_FLAGS, lto], ["-fuse-ld=lld"]
    )
    objects = [plain.with_name(name) for name in ("main.o", "libstock.a")]
    run(f"clang++-{version}", *objects, *link, "-o", tmp_path / "guided")
    assert text_size(tmp_path / "guided") != text_size(plain)
    assert run(tmp_path / "guided").stdout == expected_output

    untouched = compiled(tmp_path, version, "-O2", lto, "-fuse-ld=lld")
    both = [*policy_flags(never, version), *policy_flags(never, version, "--link")]
    assert compiled(tmp_path, version, "-O2", lto, *both) == untouched


def test_a_full_lto_link_may_mix_levels(tmp_path, always, expected_output):
    build = copy_project(tmp_path / "build")
    run("clang-22", "-c", "-flto", "-O2", "main.cpp", "checksum.c", cwd=build)
    link = policy_flags(always, 22, "--link")
    run(
        "clang++-22",
        "-flto",
        "-Oz",
        "stock.cpp",
        "main.o",
        "checksum.o",
        *link,
        cwd=build,
    )
    assert run(build / "a.out").stdout == expected_output


@pytest.mark.parametrize("version", VERSIONS)
def test_the_thinlto_cache_never_serves_another_policy(
    tmp_path, always, never, version
):
    flags = [
        "-Oz",
        "-flto=thin",
        "-Xclang",
        "-disable-llvm-passes",
        f"-Wl,--thinlto-cache-dir={tmp_path}/cache",
    ]
    first, second = (
        compiled(tmp_path, version, *flags, *policy_flags(policy, version, "--link"))
        for policy in (always, never)
    )
    assert first != second


@pytest.mark.parametrize("target", ["thumbv7m-none-eabi", "riscv32-unknown-elf"])
def test_cross_compiling_gives_one_object_by_both_routes(tmp_path, always, target):
    command = [
        "clang-22",
        f"--target={target}",
        "-Oz",
        "-c",
        PROJECT / "checksum.c",
        "-o",
    ]
    run(*command, tmp_path / "plain.o")
    run(*command, tmp_path / "plugin.o", *policy_flags(always))
    cli("launch", f"--policy_path={always}", "--", *command, tmp_path / "launcher.o")
    plain, plugin, launcher = (
        (tmp_path / f"{name}.o").read_bytes()
        for name in ("plain", "plugin", "launcher")
    )
    assert plugin == launcher != plain


def test_the_flag_changes_with_the_policy_and_is_all_that_is_printed(always, never):
    (flag,) = policy_flags(always)
    assert flag.startswith("-fpass-plugin=")
    assert policy_flags(always) == [flag] != policy_flags(never)


def test_a_copy_works_anywhere_and_damage_gives_one_error(tmp_path, always):
    (flag,) = policy_flags(always, 22, f"--output_dir={tmp_path}/copy")
    library = shutil.move(tmp_path / "copy", tmp_path / "moved") / Path(flag).name
    work = tmp_path / "work"
    work.mkdir()
    flags = ["-c", "-Oz", f"-fpass-plugin={library}"]
    assert compiled(tmp_path, 22, *flags) == compiled(
        tmp_path, 22, "-c", "-Oz", *policy_flags(always)
    )

    def error(version=22):
        done = run(
            f"clang-{version}", PROJECT / "checksum.c", *flags, cwd=work, status=1
        )
        assert len(done.stderr.splitlines()) == 1 and not list(work.iterdir())
        return done.stderr

    assert "built for LLVM 22.1, and this is LLVM 19.1" in error(19)
    model = library.with_suffix(".model")
    whole = model.read_bytes()
    for damaged in (b"", whole[:-1], whole[:50] + b"\xff" + whole[51:]):
        model.write_bytes(damaged)
        assert "is damaged" in error()
    model.unlink()
    assert "cannot read the policy" in error()
    next(library.parent.glob("advisor-*")).unlink()
    assert "cannot load the advisor" in error()


def test_bad_policies_and_missing_headers_are_explained(tmp_path, corpus):
    def error(*flags):
        done = cli("flags", *flags, status=1)
        assert not done.stdout
        return done.stderr

    assert "does not exist" in error(f"--policy_path={tmp_path}/none")
    save_policy(constant_policy(True, feature="from_the_future"), tmp_path)
    assert "lacks: from_the_future" in error(f"--policy_path={tmp_path}")
    body = '[ "$1" = -print-resource-dir ] && echo /no/lib/c/22 || exec clang-22 "$@"'
    flags = ["--policy_path=builtin", f"--clang={script(tmp_path / 'clang', body)}"]
    assert "llvm-22-dev" in error(*flags)
    assert (
        "through the channel" in cli("evaluate", f"--data_path={corpus}", *flags).stderr
    )
