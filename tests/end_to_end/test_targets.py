"""Other processors, WebAssembly and Rust, from the capture to a rebuilt program."""

import json
import re

import pytest

from compiler_opt.binary.sizes import measure
from compiler_opt.binary.wasm import WasmFile, frame_bytes
from compiler_opt.recipe.tuning import read_tuning
from tests.support import (
    PROJECT,
    ROOT,
    Project,
    cli,
    evaluate,
    follow_recipe,
    linked_size,
    policy_flags,
    run,
    script,
    sizes_in,
)

FILES = {
    "sum.c": (PROJECT / "checksum.c").read_text(),
    "main.c": """#include <stdio.h>
        unsigned checksum(const int *, unsigned long);
        int main(int n, char **v) {
          int data[9] = {n, 2, 3};
          printf("%u %u\\n", checksum(data, 9), checksum(data, n));
        }""",
}
BUILD = "-Oz -flto -ffunction-sections $FLAGS $LINK_FLAGS sum.c main.c -o app"
WASI = ["node", "--no-warnings", ROOT / "tools/run_wasi.js"]


def shrunk(project, *flags):
    command = ["--output_dir=small", "--max_compiles=30", "--clang=clang-22", *flags]
    done = cli("shrink", *command, "--", "sh", "-ec", project.steps, cwd=project.folder)
    return done, json.loads((project.folder / "small/search.json").read_text())


@pytest.mark.parametrize("processor", ["aarch64", "riscv64"])
@pytest.mark.slow
def test_another_processor(tmp_path, processor):
    triple = f"{processor}-linux-gnu"
    steps = f"clang-22 --target={triple} {BUILD} -fuse-ld=lld"
    project, program = (
        Project(tmp_path, steps, FILES),
        [f"qemu-{processor}", "-L", f"/usr/{triple}", "app"],
    )
    _, search = shrunk(project, "--allow=gc")
    before, printed = project.size(), run(*program, cwd=tmp_path).stdout
    assert project.rebuild(tmp_path / "small") == sizes_in(search, "policy")
    assert project.size().flash < before.flash
    assert run(*program, cwd=tmp_path).stdout == printed


@pytest.mark.parametrize("lto", ["-flto", "-fno-lto"])
def test_webassembly(tmp_path, always, lto):
    steps = f"clang-22 --target=wasm32-wasi {BUILD} {lto} -s --no-wasm-opt"
    project, app = Project(tmp_path, steps, FILES), tmp_path / "app"
    done, search = shrunk(project)
    assert re.search(r"[1-9]\d* (moves|steps) tried", done.stderr)
    # Stripped, the file has only a list of its features to leave out.
    assert 0 <= app.stat().st_size - search["baseline_flash_bytes"] < 200
    printed = run(*WASI, app).stdout

    def rebuilt(flags):
        run("sh", "-ec", steps, cwd=tmp_path, env=flags)
        assert run(*WASI, app).stdout == printed
        return len(WasmFile(app.read_bytes()).shipped)

    size = rebuilt(project.flags_of(tmp_path / "small"))
    assert size == search["policy_flash_bytes"] < search["baseline_flash_bytes"]
    assert read_tuning(tmp_path / "small/tuning.txt").linker == "wasm"

    result = evaluate(tmp_path / "small/corpus", always, f"--html={tmp_path}/page.html")
    link_flags = " ".join(policy_flags(always, 22, "--link", "--wasm"))
    size = rebuilt({**project.flags_of(always), "LINK_FLAGS": link_flags})
    assert size == result["policy_flash_bytes"] != result["baseline_flash_bytes"]
    footprint = result["programs"][0]["footprint"]["policy"]
    assert 0 < footprint["gzip"] < footprint["flash"] == size
    assert any("libc.a(" in symbol["source"] for symbol in footprint["symbols"])


def test_a_webassembly_object_has_constants_and_frames(tmp_path):
    source = """const char table[5000] = {1};
        void use(char *); void f(void) { char a[96]; use(a); }"""
    run(
        "clang-22",
        "--target=wasm32",
        "-Oz",
        "-c",
        "-xc",
        "-",
        "-of.o",
        input=source,
        cwd=tmp_path,
    )
    (function,) = WasmFile((tmp_path / "f.o").read_bytes()).functions
    assert (function.name, frame_bytes(function)) == ("f", 96)
    assert measure(tmp_path / "f.o").whole == (5000 + function.size, 0)


@pytest.mark.parametrize(
    "triple, name", [("arm64-apple-macos", "Mach-O"), ("x86_64-windows-msvc", "COFF")]
)
def test_a_format_that_we_cannot_read_is_named(tmp_path, always, triple, name):
    project = Project(tmp_path, "", FILES)
    build = ["clang-22", f"--target={triple}", "-Oz", "-c", "sum.c"]
    assert (
        name in cli("capture", "--output_dir=corpus", "--", *build, cwd=tmp_path).stderr
    )
    assert name in project.cli("evaluate", f"--policy_path={always}").stderr
    refusal = project.cli("shrink", "--output_dir=small", status=1).stderr
    assert f"cannot in {name}" in refusal


CRATE = {
    "Cargo.toml": """[package]
        name = "app"
        version = "0.1.0"
        edition = "2021"
        [profile.release]
        opt-level = "z"
        lto = "fat"
        codegen-units = 1
        panic = "abort"
        """,
    "build.rs": 'fn main() { println!("cargo:rustc-link-lib=c"); }',
    # Without the standard library, a link takes a moment.
    "src/main.rs": """#![no_std]
        #![no_main]
        extern "C" { fn puts(text: *const u8) -> i32; fn abort() -> !; }
        #[panic_handler]
        fn stop(_: &core::panic::PanicInfo) -> ! { unsafe { abort() } }
        struct Line([u8; 80], usize);
        impl core::fmt::Write for Line {
            fn write_str(&mut self, text: &str) -> core::fmt::Result {
                self.0[self.1..][..text.len()].copy_from_slice(text.as_bytes());
                Ok(self.1 += text.len())
            }
        }
        #[no_mangle]
        extern "C" fn main(count: i32) -> i32 {
            let mut line = Line([0; 80], 0);
            let _ = core::fmt::write(&mut line, format_args!("{:?} {count:04x}", [42]));
            unsafe { (puts(line.0.as_ptr()) < 0) as i32 }
        }""",
}


@pytest.mark.slow
def test_rust(tmp_path):
    Project(tmp_path, "", CRATE)
    run("cargo", "build", "--release", "--target-dir=own", cwd=tmp_path)
    before = linked_size(tmp_path / "own/release/app").flash
    printed, app = follow_recipe("Cargo", tmp_path), tmp_path / "target/release/app"
    assert f"Cargo makes it now, at {before:,} bytes" in printed
    assert "gave exactly this size" in printed and "--cargo >> .cargo" in printed
    search = json.loads((tmp_path / "small/search.json").read_text())
    assert linked_size(app) == sizes_in(search, "policy")
    assert linked_size(app).flash < before
    assert run(app).stdout == "[42] 0001\n"


@pytest.mark.parametrize("system", ["Make", "CMake", "Meson"])
@pytest.mark.slow
def test_the_recipe_for_a_build_system(tmp_path, system):
    builds = {
        "Makefile": "app: sum.o main.o\n\t$(CC) $(LDFLAGS) $^ -o $@\n",
        "CMakeLists.txt": """cmake_minimum_required(VERSION 3.20)
            project(app C)
            add_executable(app sum.c main.c)""",
        "meson.build": """project('app', 'c', 'cpp')
            executable('app', 'sum.c', 'main.c')""",
    }
    Project(tmp_path, "", {**FILES, **builds})
    follow_recipe(system, tmp_path)
    search = json.loads((tmp_path / "small/search.json").read_text())
    size = linked_size(tmp_path / ("app" if system == "Make" else "build/app"))
    assert size == sizes_in(search, "policy") != sizes_in(search, "baseline")


def test_a_rustc_with_another_llvm_says_what_to_install(tmp_path):
    rustc = script(tmp_path / "rustc", "echo LLVM version: 57.1.0")
    command = ["capture", "--output_dir=corpus", "--", "cargo", "build"]
    done = cli(*command, cwd=tmp_path, env={"RUSTC": str(rustc)}, status=1)
    assert "apt-get install clang-57 lld-57 llvm-57-dev" in done.stderr
