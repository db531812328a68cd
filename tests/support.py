"""Helpers that the tests share. Nothing here skips: a missing tool is a failure."""

import functools
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from compiler_opt.binary.sizes import Size
from compiler_opt.build.resources import Resources
from compiler_opt.build.workload import Workload
from compiler_opt.recipe.normalizer import Normalizer
from compiler_opt.recipe.policy import Layer, Policy
from compiler_opt.recipe.storage import load_policy, save_policy

ROOT = Path(__file__).parent.parent
DATA = ROOT / "tests/data"
PROJECT = DATA / "project"
SIZE_FLAGS = ("-Oz", "-ffunction-sections", "-fdata-sections")
# Only the plugin keeps the copy of a template that another file may call. So the routes
# give one program only once the linker has dropped those that nothing calls, and
# the local symbols, whose numbers count them.
DROP_UNUSED = ("-Wl,--gc-sections,--discard-all",)
COMPILER_OPT = str(Path(sys.executable).with_name("compiler-opt"))
VERSIONS = (19, 22)


def run(*argv, cwd=None, status=0, env=None, input=None):
    """Runs a command, and checks its exit status unless `status` is None."""
    done = subprocess.run(
        list(map(str, argv)),
        cwd=cwd,
        env={**os.environ, **(env or {})},
        input=input,
        capture_output=True,
        text=True,
        errors="replace",
        timeout=600,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert status in (None, done.returncode), done.stdout + done.stderr
    return done


def cli(*argv, **options):
    return run(COMPILER_OPT, *argv, **options)


def module(name, *argv, **options):
    return run(sys.executable, "-m", f"compiler_opt.{name}", *argv, **options)


def bindings(**settings):
    return [f"--gin_bindings=train_eval.{k}={v!r}" for k, v in settings.items()]


@functools.cache
def _inliner_folder():
    folder = tempfile.TemporaryDirectory()
    save_policy(load_policy("builtin").networks["inlining"], Path(folder.name))
    return folder


def shipped_inliner():
    """A folder with `builtin`'s network for inlining, and none of its others."""
    return _inliner_folder().name


def policy_flags(policy, version=22, *more):
    flags = cli("flags", f"--policy_path={policy}", f"--clang=clang-{version}", *more)
    return flags.stdout.split()


def evaluate(corpus, policy, *more, status=0):
    flags = [f"--data_path={corpus}", f"--policy_path={policy}", "--json", *more]
    return json.loads(cli("evaluate", *flags, status=status).stdout)


def linked_size(path):
    return Size(*map(int, run("llvm-size-22", path).stdout.splitlines()[1].split()[:2]))


def text_size(path):
    return linked_size(path).text


def sizes_in(result, side):
    """The text and data of 'baseline' or 'policy', in one of our JSON files."""
    text = result[f"{side}_bytes"]
    return Size(text, result[f"{side}_flash_bytes"] - text)


class Project:
    """Sources, and a script that builds them with $FLAGS and $LINK_FLAGS."""

    def __init__(self, folder, steps, files):
        self.folder, self.steps, self.corpus = folder, steps, folder / "corpus"
        for name, text in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)

    def capture(self, *, env=None):
        shutil.rmtree(self.corpus, ignore_errors=True)
        command = ["--output_dir=corpus", "--", "sh", "-ec", self.steps]
        cli("capture", *command, cwd=self.folder, env=env)
        return self

    def size(self, name="app"):
        return linked_size(self.folder / name)

    def flags_of(self, policy, version=22):
        return {
            "FLAGS": " ".join(policy_flags(policy, version)),
            "LINK_FLAGS": " ".join(policy_flags(policy, version, "--link")),
        }

    def rebuild(self, policy, version=22, **overrides):
        """As the docs say: both lists of flags."""
        env = {**self.flags_of(policy, version), **overrides}
        run("sh", "-ec", self.steps, cwd=self.folder, env=env)
        return self.size()

    def cli(self, command, *flags, **options):
        return cli(command, "--data_path=corpus", *flags, cwd=self.folder, **options)


def firmware(folder, flags="", link="", version=22):
    """Two sources for Cortex-M3, in which inlining matters."""
    clang = (
        f"clang-{version} --target=thumbv7m-none-eabi {' '.join(SIZE_FLAGS)} {flags}"
    )
    steps = f"""{clang} $FLAGS -c start.c checksum.c
        {clang} -nostdlib -fuse-ld=lld -Wl,-e,start {link} $LINK_FLAGS \\
          start.o checksum.o -o app"""
    sources = (PROJECT / "checksum.c", DATA / "start.c")
    return Project(folder, steps, {path.name: path.read_text() for path in sources})


def make_command(version=22, flags=SIZE_FLAGS, link=(), launcher=""):
    """Builds a copy of the test project."""
    return [
        "make",
        f"CC={launcher} clang-{version}",
        f"CXX={launcher} clang++-{version}",
        f"AR=llvm-ar-{version}",
        f"CFLAGS={' '.join(flags)}",
        f"CXXFLAGS={' '.join(flags)}",
        f"LDFLAGS={' '.join(link)}",
    ]


def copy_project(folder):
    return Path(shutil.copytree(PROJECT, folder))


def make_project(folder, *args, **options):
    run(*make_command(*args, **options), cwd=copy_project(folder))
    return folder / "inventory"


def local_collector(compiler, num_workers):
    return Workload(resources=Resources(num_workers)).collector(compiler)


def random_policy(names, seed=0, activation="relu", **normalizer_options):
    rng = np.random.default_rng(seed)
    vocabulary = {name: np.sort(rng.integers(-5, 40, 9)) for name in names}
    normalizer = Normalizer.from_vocabulary(vocabulary, **normalizer_options)
    layers = tuple(
        Layer(
            rng.normal(size=shape).astype(np.float32),
            rng.normal(size=shape[1]).astype(np.float32),
            name,
        )
        for shape, name in [((normalizer.width, 6), activation), ((6, 2), "linear")]
    )
    return Policy(normalizer, layers)


def constant_policy(inlines, feature="callee_users"):
    normalizer = Normalizer.from_vocabulary({feature: np.array([1])})
    bias = np.array([0, 1 if inlines else -1], np.float32)
    return Policy(normalizer, (Layer(np.zeros((2, 2), np.float32), bias, "linear"),))


def script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return path


def fill_flash(project, spare):
    """Captures `firmware`, linked with flash.ld, in a region that it nearly fills."""

    def layout(length):
        (project.folder / "flash.ld").write_text(
            f"""MEMORY {{ FLASH : ORIGIN = 0, LENGTH = {length}
                         RAM : ORIGIN = 0x20000000, LENGTH = 4K }}
            SECTIONS {{ .text : {{ *(.text*) *(.rodata*) }} > FLASH
                       .data : {{ *(.data*) }} > RAM AT > FLASH
                       .bss : {{ *(.bss*) }} > RAM
                       /DISCARD/ : {{ *(.ARM.exidx*) }} }}"""
        )

    layout("64K")
    run("sh", "-ec", project.steps, cwd=project.folder)
    layout(project.size().flash + spare)
    project.capture()


def borrower(folder):
    """One file calls a template instance that only the other happens to define."""
    head = "template <class T> T twice(T); int four(); extern volatile int port;\n"
    body = "port = port * 3 + x;" * 5
    files = {
        "lender.cpp": f"""{head} volatile int port;
            template <class T> T twice(T x) {{ {body} return x + x; }}
            int four() {{ return twice(2); }}
            void spin(int x) {{ {body} }}
            void go() {{ spin(1); spin(2); spin(3); }}""",
        "main.cpp": head + "int main() { return twice(four()); }",
    }
    steps = "clang++-22 -Oz $FLAGS -fuse-ld=lld lender.cpp main.cpp -o app"
    return Project(folder, steps, files)


def crowded(folder, version=22, flags=""):
    """Its functions keep more values alive than there are registers."""
    source = """#include <stdio.h>
        volatile unsigned port = 3;
        __attribute__((noinline)) unsigned next(unsigned x) { return port += x; }"""
    for n in range(8):
        names = [f"v{i}" for i in range(9 + n)]
        starts = "".join(f"unsigned {v} = next({n}) + x;" for v in names)
        mixes = "".join(
            f"if ({a} & {i + 1}) {b} += next({a}); else {a} ^= {b} >> {n + 1};"
            for i, (a, b) in enumerate(zip(names, names[3:] + names, strict=False))
        )
        source += f"""
            static void twice{n}(unsigned x) {{ next(x); next(x + {n}); next(1); }}
            __attribute__((noinline)) unsigned f{n}(unsigned x) {{
              {starts} twice{n}(x); while (x--) {{ {mixes} }}
              twice{n}(v0); return {" + ".join(names)}; }}"""
    calls = "".join(f'printf("%u ", f{n}(port & 7));' for n in range(8))
    steps = f"""clang-{version} {" ".join(SIZE_FLAGS)} {flags} $FLAGS -fuse-ld=lld \\
        $LINK_FLAGS crowded.c -o app"""
    return Project(folder, steps, {"crowded.c": f"{source} int main() {{ {calls} }}"})


def follow_recipe(heading, folder):
    """Runs a section of docs/builds.md, on a small budget. Returns what it printed."""
    preamble, *sections = (ROOT / "docs/builds.md").read_text().split("\n## ")
    section = next(text for text in sections if text.startswith(heading))
    flags, lines = (re.findall(r"^    (.*)$", t, re.M) for t in (preamble, section))
    search = next(n for n, line in enumerate(lines) if " shrink " in line)
    lines[search] = lines[search].replace(" -- ", " --max_compiles=16 -- ")
    lines[search + 1 : search + 1] = flags if heading != "Cargo" else []
    return run("sh", "-ec", "\n".join(lines), cwd=folder).stdout


def on_picolibc(folder, sources):
    picolibc, board = (
        "/usr/lib/picolibc/arm-none-eabi",
        ROOT / "tools/benchmarks/firmware",
    )
    libraries = f"{picolibc}/lib/thumb/v6-m/nofp"
    steps = f"""clang-22 --target=thumbv6m-none-eabi -Oz -flto -ffunction-sections \\
        -fshort-enums -isystem {picolibc}/include $FLAGS $DEBUG *.c -nostdlib \\
        -fuse-ld=lld -Wl,--gc-sections -L{board} -Tcortex_m.ld $LINK_FLAGS \\
        {libraries}/crt0-semihost.o -L{libraries} -lc -lsemihost \\
        $(arm-none-eabi-gcc -mcpu=cortex-m0 -print-libgcc-file-name) -o app"""
    return Project(folder, steps, sources)
