"""A size is promised only once the user's own commands have given it."""

import json
import os
import shutil
import signal
import subprocess
import time

import psutil
import pytest

from compiler_opt.base.scratch import out_of_space
from tests.support import COMPILER_OPT, Project, cli, crowded, firmware, run, script

PROMISED, UNPROMISED = "gave exactly this size", "no size is promised"


def shrink(project, *flags, **options):
    flags = ["--output_dir=small", "--max_compiles=14", *flags]
    return project.cli("shrink", *flags, **options)


def files_in(folder):
    return {p: p.stat().st_mtime_ns for p in folder.iterdir() if p.name != "small"}


@pytest.mark.parametrize("flags", ["-MD -Wl,-Map=app.map", "-save-temps", "-flto"])
def test_the_rebuild_gives_the_size_and_leaves_the_tree_alone(tmp_path, flags):
    project = crowded(tmp_path, flags=flags).capture()
    before = files_in(tmp_path)
    assert PROMISED in shrink(project).stdout
    assert files_in(tmp_path) == before
    found = json.loads((tmp_path / "small/search.json").read_text())
    assert project.rebuild(tmp_path / "small").flash == found["policy_flash_bytes"]
    again = shrink(project)
    assert PROMISED in again.stdout and "Rebuilding" not in again.stderr


def test_nothing_is_promised_where_the_rebuild_differs_or_may_not_run(tmp_path):
    project = crowded(tmp_path).capture()
    with (tmp_path / "crowded.c").open("a") as source:
        source.write("int added(int x) { return next(x) * 77; }")
    done = shrink(project)
    assert PROMISED not in done.stdout and "in our copy of your link" in done.stdout
    assert "a rebuild by your own commands has" in done.stderr

    commands = project.corpus / "commands.json"
    planted = script(tmp_path / "planted", f"touch {tmp_path}/ran")
    document = json.loads(commands.read_text())
    document["invocations"][0]["argv"][0] = str(planted)
    commands.write_text(json.dumps(document))
    assert "pass --trust_corpus" in shrink(project).stderr
    assert not (tmp_path / "ran").exists()


def test_a_partly_built_tree_is_named(tmp_path):
    project = firmware(tmp_path)
    run("sh", "-ec", project.steps, cwd=tmp_path)
    project.steps = project.steps.replace("-c start.c checksum.c", "-c start.c")
    said = shrink(project.capture()).stderr
    assert "app links checksum.o, which the captured build did not compile" in said


def test_an_image_that_holds_another_is_named(tmp_path):
    project = firmware(tmp_path)
    (tmp_path / "image.S").write_text('.section .rodata, "a"\n.incbin "app.bin"')
    link = project.steps.split("\n", 1)[1].replace("-o app", "image.S -o outer")
    project.steps += f"\nllvm-objcopy-22 -O binary app app.bin\n{link}"
    said = shrink(project.capture(), "--max_compiles=24").stderr
    assert "outer holds a copy of app." in said and "app holds" not in said


def test_a_file_that_only_an_option_names_is_kept(tmp_path):
    project = firmware(tmp_path)
    project.steps = """
        clang-22 --target=thumbv8m.main-none-eabi -mcmse -Oz -c gate.c
        link="arm-none-eabi-ld -e sign gate.o --section-start=.gnu.sgstubs=0x1000"
        $link --cmse-implib --out-implib=first.o -o app
        $link --cmse-implib --in-implib=first.o --out-implib=second.o -o app"""
    gate = "__attribute__((cmse_nonsecure_entry)) int sign(int n) { return n + 1; }"
    (tmp_path / "gate.c").write_text(gate)
    project.capture()
    (tmp_path / "first.o").unlink()
    assert "Relinked 1 of 1" in project.cli("evaluate").stdout


@pytest.mark.parametrize("flag", ["-save-temps", "-no-integrated-cpp"])
def test_a_database_entry_that_compiles_in_stages_is_captured(tmp_path, flag):
    entry = {"directory": ".", "file": "a.c", "command": f"clang-22 -Oz {flag} -c a.c"}
    Project(tmp_path, "", {"a.c": "int f() { return 1; }", "db": json.dumps([entry])})
    done = cli("capture", "--output_dir=c", "--compile_commands=db", cwd=tmp_path)
    assert "Captured 1 " in done.stdout and "Skipped" not in done.stdout


def test_a_failed_copy_blames_the_disk_that_it_wrote_to():
    error = OSError(28, "No space left on device", "/scratch/a", None, "/out/a")
    assert "The disk that holds /out/a is full" in str(out_of_space(error, None))


@pytest.mark.slow
def test_a_trial_that_never_ends_does_not_hold_up_the_search(tmp_path):
    project = crowded(tmp_path).capture()
    stall = 'case "$*" in *-O2\\ *|*-disable-lsr*) exec sleep 500;; esac; exec "$@"'
    launcher = f"--gin_bindings=launcher_path='{script(tmp_path / 'stall', stall)}'"
    done = project.cli(
        "shrink",
        "--output_dir=small",
        "--max_minutes=0.3",
        "--max_slowdown=any",
        launcher,
    )
    assert "reached --max_minutes=0.3 during a trial" in done.stderr
    assert json.loads((tmp_path / "small/search.json").read_text())["seconds"] < 60

    script(tmp_path / "stall", "exec sleep 500")
    flags = ["--output_dir=other", "--max_minutes=0.02", launcher]
    assert "Give it more" in project.cli("shrink", *flags, status=1).stderr


def test_ctrl_c_while_the_workers_start_prints_no_traceback(tmp_path):
    crowded(tmp_path).capture()
    argv = [COMPILER_OPT, "shrink", "--data_path=corpus", "--output_dir=small"]
    with psutil.Popen(
        argv, cwd=tmp_path, stderr=subprocess.PIPE, text=True, start_new_session=True
    ) as search:
        while not any("spawn_main" in line for line in _commands_under(search)):
            assert search.poll() is None
            time.sleep(0.01)
        time.sleep(0.05)
        os.killpg(search.pid, signal.SIGINT)
        said = search.stderr.read()
    assert "Interrupted" in said and "Traceback" not in said and "Fatal" not in said


def _commands_under(process):
    try:
        return [" ".join(child.cmdline()) for child in process.children()]
    except psutil.Error:
        return []


@pytest.mark.parametrize("flag", ["", "-s", "--no-wasm-opt"])
def test_wasm_opt_counts_if_the_driver_runs_it(tmp_path, flag):
    flags, is_run = f"--target=wasm32-wasi {flag}", flag != "--no-wasm-opt"
    project = crowded(tmp_path, flags=flags).capture()
    link = json.loads((project.corpus / "links.json").read_text())["programs"][0][
        "link"
    ]
    assert link["wasm_opt"] == ("-Oz" if is_run and shutil.which("wasm-opt") else None)
    assert PROMISED in shrink(project).stdout


class TestCargo:
    @pytest.fixture
    def crate(self, tmp_path):
        manifest = '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n'
        main = 'fn main() { assert!(cfg!(mine)); println!("ran"); }'
        Project(tmp_path, "", {"Cargo.toml": manifest, "src/main.rs": main})
        (tmp_path / ".cargo").mkdir()
        return tmp_path

    def test_our_table_joins_the_users_own_flags_once(self, crate):
        config = crate / ".cargo/config.toml"
        config.write_text('[build]\njobs = 2\nrustflags = ["--cfg", "mine"]')
        flags = ["flags", "--policy_path=builtin", "--clang=clang-22", "--cargo"]
        config.write_text(config.read_text() + cli(*flags, cwd=crate).stdout)
        done = run("cargo", "run", "--offline", "--release", "-v", cwd=crate)
        assert done.stdout == "ran\n" and "load-pass-plugin" in done.stderr
        twice = cli(*flags, cwd=crate, status=1)
        assert not twice.stdout and "flags of ours already" in twice.stderr

    @pytest.mark.parametrize("by_flag", [True, False])
    def test_a_board_is_refused_before_anything_is_built(self, crate, by_flag):
        target = "thumbv7m-none-eabi"
        if not by_flag:
            (crate / ".cargo/config.toml").write_text(f'[build]\ntarget = "{target}"')
        build = ["cargo", "build", *["--target", target] * by_flag]
        done = cli("shrink", "--output_dir=small", "--", *build, cwd=crate, status=1)
        assert f"Cargo builds for {target}" in done.stderr
        assert "Building" not in done.stderr
