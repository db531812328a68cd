import json
import shlex
import shutil

import pytest

from tests.support import (
    PROJECT,
    SIZE_FLAGS,
    cli,
    copy_project,
    evaluate,
    make_command,
    make_project,
    policy_flags,
    run,
    text_size,
)

START = """
unsigned checksum(const int *, unsigned long);
int data[9];
int _start(void) { return checksum(data, 9); }
"""


def capture(folder, *command, **options):
    return cli(
        "capture", "--output_dir=../corpus", "--", *command, cwd=folder, **options
    )


def modules(corpus):
    return json.loads((corpus / "corpus_description.json").read_text())["modules"]


@pytest.mark.parametrize(
    "version, flags, link",
    [
        (
            22,
            [*SIZE_FLAGS, "-g", "-gsplit-dwarf", "-MD"],
            ["-fuse-ld=lld", "-Wl,--gc-sections,--icf=all,-Map=map"],
        ),
        (19, ["-Os"], ["-s"]),
        (22, SIZE_FLAGS, ["-fuse-ld=gold", "-Wl,--gc-sections"]),
    ],
    ids=["lld", "GNU ld", "gold"],
)
def test_a_moved_corpus_relinks_to_the_size_of_a_real_rebuild(
    tmp_path, expected_output, version, flags, link
):
    build = tmp_path / "a build, é"

    def outputs():
        found = {path.name: path.read_bytes() for path in build.iterdir()}
        size = text_size(build / "inventory")
        shutil.rmtree(build)
        return found, size

    make_project(build, version, flags, link)
    plain = outputs()
    capture(copy_project(build), *make_command(version, flags, link), "-j2")
    assert outputs() == plain
    make_project(build, version, [*flags, *policy_flags("builtin", version)], link)
    _, rebuilt_size = outputs()

    corpus = shutil.move(tmp_path / "corpus", tmp_path / "moved")
    result = evaluate(corpus, "builtin", f"--output_dir={tmp_path}/programs")
    assert not result["is_estimate"] and not result["caveats"]
    assert (result["baseline_bytes"], result["policy_bytes"]) == (
        plain[1],
        rebuilt_size,
    )
    assert f"version {version}" in result["compiler"]
    assert run(tmp_path / "programs/policy/inventory").stdout == expected_output
    assert not build.exists()


@pytest.mark.parametrize(
    "target", ["thumbv7m-none-eabi", "aarch64-none-elf", "riscv32-none-elf"]
)
def test_firmware_with_a_linker_script_and_a_thin_archive(tmp_path, always, target):
    build = copy_project(tmp_path / "build")
    (build / "start.c").write_text(START)
    (build / "unused.c").write_text("int unused(void) { return 1; }")
    (build / "vectors.S").write_text(".word _start\n")
    (build / "memory.ld").write_text("SECTIONS { . = 0x8000; .text : { *(.text*) } }")
    (build / "link.rsp").write_text(
        "-T memory.ld vectors.o start.o 'lib all.a' -o image"
    )
    steps = f"""
        clang-22 --target={target} -Oz $POLICY -c *.c vectors.S
        rm -f *.a; llvm-ar-22 rcs --thin 'lib all.a' checksum.o unused.o
        ld.lld-22 @link.rsp"""
    assert "Skipped 1: assembly" in capture(build, "sh", "-ec", steps).stdout
    result, plain = evaluate(tmp_path / "corpus", always), text_size(build / "image")
    run("sh", "-ec", steps, cwd=build, env={"POLICY": policy_flags(always)[0]})
    assert (result["baseline_bytes"], result["policy_bytes"]) == (
        plain,
        text_size(build / "image"),
    )
    assert [p["counted"] for p in result["programs"]] == [True, False]


def test_a_build_is_taken_as_it_comes(tmp_path, always):
    build = tmp_path / "build"
    for folder in ("one", "two {é}"):
        (build / folder).mkdir(parents=True)
        (build / folder / "util.c").write_text(
            f"// {folder}\n" + (PROJECT / "checksum.c").read_text()
        )
    (build / "main.c").write_text(
        "static int f(int x) { return x * N; } int main(int c) { return f(c) - N; }"
    )
    (build / "flags.rsp").write_text("-Oz -w\r\n'-DTEXT=\"a {b} é\"'\r\n")
    steps = """
        echo 'int main(void) { return 0; }' >conftest.c; clang-22 conftest.c -o conftest
        ccache clang-22 @flags.rsp -c one/util.c -o one.o
        ccache clang-22 @flags.rsp -c one/util.c -o again.o
        clang-22 @flags.rsp -c "two {é}/util.c" -o two.o --coverage
        clang-22 @flags.rsp -DN=3 main.c one.o -o three
        clang-22 @flags.rsp -DN=5 -O2 -c main.c
        clang-22 -E -DN=1 main.c >/dev/null; gcc -DN=1 -c main.c -o host.o"""
    environment = {"CCACHE_DIR": str(tmp_path / "ccache")}
    run("sh", "-ec", steps, cwd=build, env=environment)
    done = capture(build, "sh", "-ec", steps, env=environment)
    assert modules(tmp_path / "corpus") == [
        "main.c",
        "main.c~2",
        "one/util.c",
        "two {é}/util.c",
    ]
    for line in (
        "Captured 3 source files",
        "Recorded 1 link ",
        "trials",
        "not compiled by clang (main.c)",
    ):
        assert line in done.stdout
    assert "1 sources are compiled at -O2" in done.stderr
    (build / "two.gcno").unlink()
    result = evaluate(tmp_path / "corpus", always)
    assert (
        result["baseline_bytes"] == text_size(build / "three") and not result["caveats"]
    )
    assert not list(build.glob("*.gcno"))


def test_a_profile_moves_with_the_corpus(tmp_path, always):
    build = copy_project(tmp_path / "build")
    (build / "run.prof").write_text("checksum:9000:10\n 1: 10\n 3: 9000\n")
    capture(
        build,
        "clang-22",
        "-Oz",
        "-g",
        "-fprofile-sample-use=run.prof",
        "-c",
        "checksum.c",
    )
    size = text_size(build / "checksum.o")
    shutil.rmtree(build)
    assert evaluate(tmp_path / "corpus", always)["objects"]["baseline_bytes"] == size


def test_a_compilation_database_is_replayed_without_touching_the_build(
    tmp_path, always
):
    build = copy_project(tmp_path / "my build")
    (build / "start.s").write_text("nop\n")
    stock = [
        "ccache",
        "clang++-22",
        "-Oz",
        '-DTEXT="a {b}"',
        "-MD",
        "-MF",
        "x.d",
        "-c",
        "stock.cpp",
    ]
    entries = [
        {"file": "stock.cpp", "arguments": stock},
        {"file": "stock.cpp", "command": shlex.join(stock)},
        {
            "file": "checksum.c",
            "command": "clang-22 -Oz -c checksum.c -o out/checksum.o",
        },
        {"file": "start.s", "command": "clang-22 -c start.s"},
        {"file": "main.cpp", "command": "g++ -Os -c main.cpp"},
        {"file": "gone.c", "command": "clang-22 -Oz -c gone.c"},
    ]
    database = tmp_path / "compile_commands.json"
    database.write_text(json.dumps([{**e, "directory": str(build)} for e in entries]))
    before = sorted(build.iterdir())
    done = cli(
        "capture", f"--output_dir={tmp_path}/corpus", f"--compile_commands={database}"
    )
    assert modules(tmp_path / "corpus") == ["checksum.c", "stock.cpp"]
    assert done.stdout.count("Skipped 1") == 3 and sorted(build.iterdir()) == before
    assert evaluate(tmp_path / "corpus", always)["is_estimate"]


def test_builds_that_give_no_corpus_are_told_why(tmp_path):
    build = copy_project(tmp_path / "build")
    assert "clean it first" in capture(build, "true", status=1).stderr
    assert "no program 'mkae'" in capture(build, "mkae", status=1).stderr
    assert not (tmp_path / "corpus").exists()
    done = capture(build, "sh", "-c", "clang-22 -Oz -c checksum.c; exit 7", status=7)
    assert "only a part" in done.stderr
    assert "is not empty" in capture(build, "true", status=1).stderr
    assert modules(tmp_path / "corpus") == ["checksum.c"]
