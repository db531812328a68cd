"""An exported model goes through LLVM's own CMake, and into LLVM's own advisor."""

import shlex

import pytest

from tests.support import COMPILER_OPT, ROOT, cli, run, shipped_inliner
from tools.benchmarks.downloads import sources
from tools.benchmarks.embedded_model import runtime_sources

ADVISOR = "lib/Analysis/CMakeFiles/LLVMAnalysis.dir/MLInlineAdvisor.cpp.o"
OPT = """#include "llvm/Passes/PassBuilder.h"
#include "llvm/Passes/PassPlugin.h"
// Debian's opt expects Polly, which is in another package.
llvm::PassPluginLibraryInfo getPollyPluginInfo() {
  return {LLVM_PLUGIN_API_VERSION, "", "", [](llvm::PassBuilder &) {}};
}
extern "C" int optMain(int, char **,
                       llvm::ArrayRef<std::function<void(llvm::PassBuilder &)>>);
int main(int count, char **words) { return optMain(count, words, {}); }"""


def config(*questions):
    return run("llvm-config-19", "--link-static", *questions).stdout.split()


def functions_in(path):
    return run("llvm-nm-19", "--defined-only", "--just-symbol-name", path).stdout


def opt_with_model(cmake_options, build):
    """Only the model and the advisor are built. The rest of LLVM is Debian's."""
    left_out = "TESTS BENCHMARKS EXAMPLES DOCS".split()
    run(
        *["cmake", "-GNinja", "-S", sources("llvm-19") / "llvm-19/llvm", "-B", build],
        *["-DCMAKE_BUILD_TYPE=Release", "-DLLVM_TARGETS_TO_BUILD=", *cmake_options],
        *(f"-DLLVM_INCLUDE_{part}=OFF" for part in left_out),
        env={"CC": "clang-19", "CXX": "clang++-19"},
    )
    commands = run("ninja", "-t", "commands", ADVISOR, cwd=build).stdout.splitlines()
    (compile_model,) = (line for line in commands if "aot_compile_cpu" in line)
    run("sh", "-c", compile_model, cwd=build)
    # Debian has the headers that TableGen would take minutes to make.
    run("sh", "-c", f"{commands[-1]} -O0 -I{config('--includedir')[0]}", cwd=build)
    (build / "opt.cpp").write_text(OPT)
    tensorflow = dict(o.split("=", 1) for o in cmake_options)["-DTENSORFLOW_AOT_PATH"]
    libraries = [name for name in config("--libs", "all") if "Polly" not in name]
    run(
        *["clang++-19", "-w", "-fuse-ld=lld", *config("--cxxflags", "--ldflags")],
        *[f"-I{tensorflow}/include", "opt.cpp", *runtime_sources(tensorflow), ADVISOR],
        *["lib/Analysis/InlinerSizeModel.o", *libraries, "-lz", "-l:libzstd.so.1"],
        *["-lLLVMOptDriver", "-Wl,--gc-sections", "-o", "opt"],
        cwd=build,
    )
    return build / "opt"


@pytest.mark.slow
@pytest.mark.endurance
def test_llvms_build_takes_the_model_and_decides_as_the_policy_does(tmp_path):
    done = cli("export", "--policy_path=builtin", "--clang=clang-19", cwd=tmp_path)
    opt = opt_with_model(shlex.split(done.stdout), tmp_path / "build")

    source = ROOT / "compiler_opt/examples/ledger/journal.cpp"
    clang = ["clang++-19", "-std=c++17", "-Oz", "-c", "-emit-llvm", source]
    launcher = [COMPILER_OPT, "launch", f"--policy_path={shipped_inliner()}", "--"]
    run(*clang, "-Xclang", "-disable-llvm-passes", "-o", "raw.bc", cwd=tmp_path)
    run(*clang, "-o", "stock.bc", cwd=tmp_path)
    run(*launcher, *clang, "-o", "channel.bc", cwd=tmp_path)
    model = ["-enable-ml-inliner=release", "-inline-max-stacksize=256"]
    run(opt, "-Oz", *model, "raw.bc", "-o", "model.bc", cwd=tmp_path)
    stock, channel, built_in = (
        functions_in(tmp_path / f"{name}.bc") for name in ("stock", "channel", "model")
    )
    assert built_in == channel != stock
