"""A figure is true, or there is none."""

import json
import os
import shutil

import pytest

from tests.support import (
    Project,
    cli,
    evaluate,
    fill_flash,
    firmware,
    run,
    script,
    sizes_in,
)


@pytest.fixture(scope="module")
def captured(tmp_path_factory):
    return firmware(tmp_path_factory.mktemp("firmware")).capture().corpus


@pytest.fixture
def project(captured, tmp_path):
    shutil.copytree(captured, tmp_path / "corpus")
    return firmware(tmp_path)


def refusal(project, *flags, command="evaluate"):
    done = project.cli(command, "--policy_path=builtin", *flags, status=1)
    assert not done.stdout
    return done.stderr


def tune(project, policy, *flags):
    done = project.cli("tune", f"--policy_path={policy}", "--output_dir=tuned", *flags)
    return done, json.loads((project.folder / "tuned/search.json").read_text())


@pytest.mark.parametrize(
    "tool, fault, message",
    [
        ("*start.c*", "kill -SEGV $$", "signal 11"),
        ("*ld.lld*", "exec sleep 99", "timed out"),
    ],
)
def test_a_baseline_that_fails_gives_no_figure(project, tool, fault, message):
    body = f'case "$*" in {tool}) {fault};; esac; exec "$@"'
    launcher = (
        f"--gin_bindings=launcher_path='{script(project.folder / 'flaky', body)}'"
    )
    flags = [launcher, "--min_saving=-99", "--compilation_timeout=2"]
    assert message in refusal(project, *flags)


def test_a_corpus_that_has_lost_a_file_gives_no_figure(project):
    (project.corpus / "checksum.c.bc").unlink()
    assert "A link needs checksum.c" in refusal(project)
    (project.corpus / "links.json").unlink()
    assert "has lost checksum.c" in refusal(project, "--min_saving=-99")


def test_a_relink_that_is_not_the_captured_link_gives_no_saving(project):
    links = json.loads((project.corpus / "links.json").read_text())
    links["programs"][0]["link"]["built_bytes"] += 4
    (project.corpus / "links.json").write_text(json.dumps(links))
    edit = "--gin_bindings=flags_to_add.add_flags=('-mllvm', '-align-all-blocks=4')"
    assert "when it was captured" in refusal(project, edit)
    assert "when it was captured" in refusal(project, "--output_dir=t", command="tune")


def test_a_build_that_already_has_a_policy_is_captured_without_it(tmp_path, always):
    project = firmware(tmp_path, "-flto")
    plain = project.rebuild(always, FLAGS="", LINK_FLAGS="")
    result = evaluate(project.capture(env=project.flags_of(always)).corpus, always)
    assert (sizes_in(result, "baseline"), sizes_in(result, "policy")) == (
        plain,
        project.size(),
    )
    assert "captured with a policy" in result["caveats"][0]


@pytest.mark.parametrize("lto", ["", "-flto=thin"])
@pytest.mark.slow
def test_an_overflow_is_an_error_to_evaluate_and_a_rejected_start_to_tune(
    tmp_path, always, lto
):
    project = firmware(tmp_path, lto, "-Wl,-T,flash.ld")
    fill_flash(project, spare=24)
    plain, flag = project.size(), f"--policy_path={always}"
    assert "region 'FLASH'" in project.cli("evaluate", flag, status=1).stderr
    done, search = tune(project, always, "--max_compiles=40")
    assert "does not build" in done.stdout and search["untuned_bytes"] is None
    assert sizes_in(search, "baseline") == plain
    assert sizes_in(search, "policy") == project.rebuild(tmp_path / "tuned")


@pytest.mark.slow
def test_a_search_starts_afresh_when_only_the_link_has_changed(project):
    tune(project, "builtin", "--max_compiles=12")
    project = firmware(project.folder, "-Os", "-Wl,--gc-sections").capture()
    tune(project, "builtin", "--max_compiles=12")
    project = firmware(project.folder, "-Os").capture()
    plain, (done, search) = (
        project.size(),
        tune(project, "builtin", "--max_compiles=12"),
    )
    assert "Resuming" not in done.stderr and sizes_in(search, "baseline") == plain
    assert " -Os." in done.stdout and "-Oz" not in done.stdout + done.stderr


@pytest.mark.parametrize("linker", ["ld.lld-22", "ld.bfd"])
@pytest.mark.parametrize("sysroot", ["", "--sysroot=/nowhere"])
def test_absolute_paths_in_linker_scripts_lead_into_the_corpus(
    tmp_path, always, linker, sysroot
):
    project, gen = firmware(tmp_path), tmp_path / "gen"
    gen.mkdir()
    (gen / "drop.ld").write_text(f"/DISCARD/ : {{ {gen}/start.o(.eh_frame) }}")
    (gen / "main.ld").write_text(
        f"""SEARCH_DIR("{gen}") INPUT({gen}/start.o -lsum) /* INCLUDE /nothing */
        SECTIONS {{ . = 0x8000 / 2; INCLUDE {gen}/drop.ld
                    .text : {{ *(.text*) }} }}"""
    )
    project.steps = f"""cd gen; clang-22 -Oz -fno-pic $FLAGS -c ../start.c ../checksum.c
        rm -f libsum.a; llvm-ar-22 rcs libsum.a checksum.o; cd ..
        {linker} {sysroot} -e start -T gen/main.ld -o app"""
    plain, result = project.capture().size(), evaluate(project.corpus, always)
    assert sizes_in(result, "baseline") == plain
    assert sizes_in(result, "policy") == project.rebuild(always) != plain


@pytest.mark.parametrize(
    "library, link",
    [
        (
            "-Wl,-soname,libsum.so.1 -o lib/libsum.so.1.2",
            "-Llib -lsum -Wl,-rpath,$PWD/lib",
        ),
        ("-o lib/libsum.so.1.2", "$PWD/lib/libsum.so.1.2"),
    ],
    ids=["soname", "by path"],
)
def test_programs_link_against_and_load_the_rebuilt_libraries(
    tmp_path, always, library, link
):
    shared = (
        "inline int twice(int x) { volatile int v = x; return v * v + v / 3 - v % 7; }"
    )
    files = {
        "lib/sum.cpp": shared + "int sum(int x) { return twice(x) + twice(x + 1); }",
        "bin/main.cpp": shared + "int sum(int); int (*volatile f)(int) = twice;"
        "int main() { return sum(f(0)); }",
    }
    clang = "clang++-22 -Oz -fPIC -fuse-ld=lld $FLAGS"
    steps = f"""{clang} -shared lib/sum.cpp {library}
        ln -sf libsum.so.1.2 lib/libsum.so; {clang} bin/main.cpp {link} -o bin/app
        cp bin/app app"""
    project = Project(tmp_path, steps, files).capture()
    result = evaluate(project.corpus, always, f"--output_dir={tmp_path}/out")
    assert sizes_in(result["programs"][0], "policy") == project.rebuild(always)
    for side in ("baseline", "policy"):
        done = run(tmp_path / f"out/{side}/bin/app", env={"LD_DEBUG": "libs"}, status=0)
        (loaded,) = (
            x for x in done.stderr.splitlines() if "init: " in x and "sum" in x
        )
        assert (
            os.path.realpath(loaded.split()[-1])
            == f"{tmp_path}/out/{side}/lib/libsum.so.1.2"
        )


def test_an_estimate_for_risc_v_has_a_warning(tmp_path, always):
    project = firmware(tmp_path)
    project.steps = "clang-22 --target=riscv32-none-elf -Oz -c start.c"
    assert "RISC-V" in evaluate(project.capture().corpus, always)["caveats"][0]


def test_a_tuning_is_never_lost_or_ignored_in_silence(tmp_path, always):
    project = firmware(tmp_path)
    project.steps += "; ld.lld-22 -e checksum checksum.o -o other"
    project.capture()
    tune(project, always, "--max_compiles=30")
    tuning = tmp_path / "tuned/tuning.txt"
    tuning.write_text(
        edited := tuning.read_text() + "inline both@start.c in gone # Why.\n"
    )
    tune(project, always, "--max_compiles=9", "--program=other")
    assert "in gone" in tuning.read_text()
    assert edited in [path.read_text() for path in tuning.parent.glob("tuning.old*")]

    def warnings(location):
        return cli("flags", "--clang=clang-22", f"--policy_path={location}").stderr

    assert not warnings(tuning.parent)
    assert "is not applied" in warnings(tuning.with_name("policy.json"))
    tuning.rename(tuning.with_name("Tuning.txt.txt"))
    assert "is not applied" in warnings(tuning.parent)


def test_messages_go_through_absl(project):
    flags = ["--policy_path=builtin", "--log_dir=logs", "--verbosity=1"]
    printed = project.cli("evaluate", *flags, "--alsologtostderr").stderr
    assert printed == (project.folder / "logs/compiler_opt.INFO").read_text()
    assert "workload.py:" in printed.partition("] Corpus: ")[0]
    assert not project.cli("evaluate", "--policy_path=builtin", "--verbosity=-1").stderr


def test_a_checksum_or_a_filler_at_the_end_of_flash_hides_nothing(tmp_path, always):
    project, end = (
        firmware(tmp_path, link="-T flash.ld"),
        "ORIGIN(FLASH) + LENGTH(FLASH)",
    )
    fill_flash(project, 0)
    size, plain = project.size().flash, (tmp_path / "flash.ld").read_text()

    def measured(length, section, status):
        script = plain.replace(f"LENGTH = {size}", f"LENGTH = {length}")
        (tmp_path / "flash.ld").write_text(
            script.replace("/DIS", f"{section} > FLASH /DIS")
        )
        shutil.rmtree(project.corpus)
        command = ["--output_dir=corpus", "--", "sh", "-ec", project.steps]
        cli("capture", *command, cwd=tmp_path, status=None)
        return evaluate(project.corpus, "none", status=status)

    over = measured(size - 40, f".crc {end} - 4 : {{ LONG(1) }}", 3)
    (region, _) = over["programs"][0]["footprint"]["policy"]["regions"]
    assert region["used"] - region["size"] == 44
    filled = measured(8192, f".fill : {{ . = {end} - 1; BYTE(7) }}", 0)
    assert size <= filled["policy_flash_bytes"] <= size + 4
