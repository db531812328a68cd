"""Runs tests/lit, where each pass and step runs alone under the machine verifier."""

import re
import sys
from pathlib import Path

import pytest

from compiler_opt.plugin.library import plugin_for
from compiler_opt.recipe.catalogue import catalogue
from compiler_opt.toolchain.clang import identify
from tests.support import ROOT, VERSIONS, run

TRIPLES = """x86_64-linux-gnu i386-linux-gnu aarch64-linux-gnu armv7-linux-gnueabihf
    thumbv6m-none-eabi thumbv7m-none-eabi riscv32-none-elf riscv64-linux-gnu
    wasm32-unknown-wasi""".split()


@pytest.mark.parametrize("triple", TRIPLES)
@pytest.mark.parametrize("version", VERSIONS)
def test_each_pass_alone(version, triple, tmp_path):
    clang = identify(f"clang-{version}")
    plugin = plugin_for(clang)
    parameters = {
        "tools": clang.prefix / "bin",
        "library": plugin.folder / plugin.advisor_file,
        "triple": triple,
        "release": version,
        "scratch": tmp_path,
    }
    flags = [f"--param={name}={value}" for name, value in parameters.items()]
    lit = Path(sys.executable).with_name("lit")
    done = run(
        lit, "-sv", "-j1", f"--path={clang.prefix}/bin", *flags, ROOT / "tests/lit"
    )
    assert "Passed" in done.stdout


def test_every_pass_and_step_has_a_test():
    def named(pattern, paths):
        return {
            name for path in paths for name in re.findall(pattern, path.read_text())
        }

    sources = list((ROOT / "compiler_opt/plugin/source").rglob("*.cpp"))
    tests = list(ROOT.glob("tests/lit/*.ll"))
    passes = named(r'NamedPass \w+\("([\w-]+)', sources)
    verbs = named(r'StepVerb \w+\("([\w-]+)', sources)
    assert passes <= {path.stem for path in tests}
    assert verbs <= named(r"compiler-opt-step<([\w-]+)", tests)
    flags, steps = catalogue().flags.values(), catalogue().steps.values()
    assert {
        name for f in flags for name in (f.module_pass, f.protects) if name
    } <= passes
    assert {step.action.partition(":")[0] for step in steps} == verbs
