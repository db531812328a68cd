"""Builds that reach their link by a detour, and captures that run into trouble."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time

import psutil
import pytest

from compiler_opt.base.errors import UserError
from compiler_opt.binary.sizes import measure
from compiler_opt.corpus.capture.records import Records
from compiler_opt.plugin.library import plugin_for
from compiler_opt.toolchain.clang import identify
from tests.support import (
    PROJECT,
    Project,
    cli,
    evaluate,
    linked_size,
    policy_flags,
    run,
    script,
    sizes_in,
)

CC = "clang-22 -Oz -fPIC $FLAGS"
LINK = "clang-22 -fuse-ld=lld"
FILES = {
    "sum.c": (PROJECT / "checksum.c").read_text(),
    "main.c": """unsigned checksum(const int *, unsigned long); int data[9];
        int main(int n, char **v) { return !checksum(data, n); }""",
    "keep.txt": "main\n",
}
# Each makes the program of its name, with a sum.o that differs from the others'.
DETOURS = {
    "assembly": f"""{CC} -Drotate=a -S sum.c; clang-22 -c sum.s
        {LINK} sum.o main.o -o assembly""",
    "temps": f"{CC} -Drotate=b -save-temps -c sum.c; {LINK} sum.o main.o -o temps",
    "partial": f"""{CC} -Drotate=c -c sum.c; ld -r sum.o main.o -o both.o
        objcopy --keep-global-symbol=main both.o; llvm-ar-22 qc both.a both.o
        {LINK} both.a -o partial""",
    "renamed": f"""{CC} -Drotate=d -Dchecksum=other -c sum.c
        llvm-objcopy-22 --redefine-sym other=checksum sum.o "$PWD/new.o"
        {LINK} new.o main.o -o renamed""",
    "options": f"""{CC} -Drotate=e -c sum.c; ar qc inner.a sum.o; ar qcT thin.a inner.a
        clang-22 main.o thin.a -Wl,--retain-symbols-file=keep.txt,-ooptions""",
    "empty": f"""{CC} -Drotate=f -c sum.c
        ld.lld-22 -shared -soname '' sum.o -oempty""",
    "names": """tools/mycc -Oz -fPIC $FLAGS -Drotate=g -c sum.c
        tools/mylink -flavor gnu -shared sum.o -o names""",
    "side_files": f"""{CC} -Drotate=h -c sum.c -fsave-optimization-record -save-stats \\
          -fproc-stat-report="$PWD/report" -gen-cdb-fragment-path "$PWD/cdb" \\
          -ftime-trace="$PWD/trace.json" -mllvm -info-output-file="$PWD/info"
        {LINK} sum.o main.o -o side_files""",
}


@pytest.mark.slow
def test_detours_relink_to_the_size_of_a_real_rebuild(tmp_path, always):
    steps = "\n".join([f"rm -f *.a; {CC} -c main.c", *DETOURS.values()])
    project = Project(tmp_path, steps, FILES)
    (tmp_path / "tools").mkdir()
    for name, copy in (("clang", "mycc"), ("lld", "mylink")):
        shutil.copy(identify("clang-22").tool(name), tmp_path / "tools" / copy)
    project.capture()
    plain = {name: project.size(name) for name in DETOURS}
    result = evaluate(project.corpus, always)
    assert not result["caveats"]
    flags = {"FLAGS": " ".join(policy_flags(always))}
    run("sh", "-ec", steps, cwd=tmp_path, env=flags)
    found = {
        p["name"]: (sizes_in(p, "baseline"), sizes_in(p, "policy"))
        for p in result["programs"]
    }
    assert found == {name: (plain[name], project.size(name)) for name in DETOURS}
    assert all(before != after for before, after in found.values())


def test_a_step_that_cannot_be_followed_is_named(tmp_path, always):
    steps = f"""{CC} -S sum.c; sed -i 's/\\$15,/$14,/; s/retq/nop; retq/' sum.s
        clang-22 -c sum.s; {CC} -c main.c; {LINK} sum.o main.o -o app"""
    Project(tmp_path, steps, FILES)
    done = cli("capture", "--output_dir=corpus", "--", "sh", "-ec", steps, cwd=tmp_path)
    assert "the objects of sum.c were changed" in done.stderr
    assert "sum.c reached app" in evaluate(tmp_path / "corpus", always)["caveats"][0]


def test_cxx20_modules(tmp_path, always):
    files = {
        "m.cppm": "export module m; export int twice(int x) { return 2 * x; }",
        "main.cpp": "import m; int main(int n, char **) { return twice(n) - 2; }",
    }
    clang = "clang++-22 -std=c++20 -Oz"
    steps = f"""mkdir bmi; {clang} -fmodule-output=bmi/m.pcm -c m.cppm
        {clang} -fmodule-file=m=bmi/m.pcm -fuse-ld=lld main.cpp m.o -o app"""
    project = Project(tmp_path, steps, files).capture()
    result = evaluate(project.corpus, always)
    assert sizes_in(result, "baseline") == project.size()
    assert len(result["modules"]) == 2


def test_compact_relocations_credit_the_same_unwind_entries(tmp_path):
    sizes = []
    for flags in ([], ["-Wa,--crel,--allow-experimental-crel"]):
        source = PROJECT / "stock.cpp"
        run(
            "clang++-22",
            "-Oz",
            "-ffunction-sections",
            *flags,
            "-c",
            source,
            cwd=tmp_path,
        )
        size = measure(tmp_path / "stock.o", functions=True)
        sizes.append((size, {name: f.bytes for name, f in size.functions.items()}))
    assert sizes[0] == sizes[1]


def test_our_trouble_leaves_the_build_alone(tmp_path):
    steps = f"""{CC} -c main.c; rm "$COMPILER_OPT_CAPTURE/start.py"
        {CC} -c sum.c; {LINK} sum.o main.o -o app"""
    Project(tmp_path, steps, FILES)
    command = ["--output_dir=corpus", "--", "sh", "-ec", steps]
    done = cli("capture", *command, cwd=tmp_path, status=1)
    assert "could not be recorded, though it ran" in done.stderr
    assert linked_size(tmp_path / "app") and not (tmp_path / "corpus").exists()


def test_a_record_that_finds_no_room_names_the_disk(tmp_path):
    records = Records(tmp_path)
    with (
        pytest.raises(UserError, match=f"holds {tmp_path.parent} is full"),
        records.whole(),
    ):
        records.lose("a.c", OSError(28, os.strerror(28)))


def test_what_a_wrapper_starts_dies_with_us(tmp_path):
    wrapper = script(tmp_path / "wrapper", "sleep 60 & echo $! > new; mv new pid; wait")
    code = (
        f"from compiler_opt.toolchain.process import run; run([{str(wrapper)!r}], 60)"
    )
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path) as ours:
        while not (tmp_path / "pid").exists():
            assert ours.poll() is None
            time.sleep(0.05)
        sleeper = psutil.Process(int((tmp_path / "pid").read_text()))
        time.sleep(0.2)
        ours.send_signal(signal.SIGKILL)
    deadline = time.monotonic() + 20
    with contextlib.suppress(psutil.NoSuchProcess):
        while sleeper.status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.05)


@pytest.mark.parametrize("home", ["josé", "a b", "a$b,c"])
def test_printed_flags_work_from_any_home(tmp_path, home):
    plugin_for(identify("clang-22"))
    (tmp_path / home).symlink_to(os.environ["XDG_CACHE_HOME"])
    flags = "$(compiler-opt flags --policy_path=builtin --clang=clang-22 $1)"
    line = f"""f() {{ echo {flags}; }}
        clang-22 -Oz -flto $(f) $(f --link) sum.c main.c -o app"""
    Project(tmp_path, line, FILES)
    run("sh", "-ec", line, cwd=tmp_path, env={"XDG_CACHE_HOME": str(tmp_path / home)})
    run(tmp_path / "app")


def test_names_do_not_steer_the_terminal(tmp_path):
    Project(tmp_path, "", FILES)
    command = ["clang-22", "-Oz", "sum.c", "main.c", "-o", "a\x1b[2J"]
    done = cli("capture", "--output_dir=corpus", "--", *command, cwd=tmp_path)
    assert "a\\x1b[2J" in done.stdout


@pytest.mark.slow
def test_the_heuristic_finishes_a_function_with_very_many_calls(tmp_path):
    calls = "".join(
        f"if (sink(get(s)) > {n}) s[1] = sink(s[2] + s[3] * {n});" for n in range(1000)
    )
    (tmp_path / "big.c").write_text(
        f"""int sink(int); static int get(int *s) {{ return *s; }}
        void big(int *s) {{ {calls} }}"""
    )
    flags = [
        *policy_flags("builtin"),
        "-Rpass=inline-ml",
        "-fno-caret-diagnostics",
        "-S",
        "-emit-llvm",
        "-o-",
    ]
    done = run("clang-22", "-Oz", *flags, "big.c", cwd=tmp_path)
    assert "@get" not in done.stdout
    assert 0 < done.stderr.count("[-Rpass=inline-ml]") < 1000
