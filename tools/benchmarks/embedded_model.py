"""Builds an exported model into clang 22, by the path that LLVM's own build takes."""

import shlex
import sys
from pathlib import Path

from compiler_opt.toolchain.process import run

# The whole XLA runtime takes minutes to build, and a model needs only these.
_RUNTIME = (
    "xla_compiled_cpu_function.cc",
    "cpu_function_runtime.cc",
    "executable_run_options.cc",
    "custom_call_status.cc",
)


def runtime_sources(tensorflow: Path | str) -> list[Path]:
    return [next(Path(tensorflow, "xla_aot_runtime_src").rglob(n)) for n in _RUNTIME]


def build_embedded_plugin(cmake_line: str, folder: Path) -> Path:
    """`cmake_line` is what `compiler-opt export` printed."""
    options = dict(option.split("=", 1) for option in shlex.split(cmake_line))
    tensorflow = Path(options["-DTENSORFLOW_AOT_PATH"])
    triple, headers = run(
        ["llvm-config-22", "--host-target", "--includedir"], 60
    ).split()
    compile_model = [
        str(Path(sys.executable).with_name("saved_model_cli")),
        *"aot_compile_cpu --multithreading false --tag_set serve".split(),
        *"--signature_def_key action --cpp_class llvm::InlinerSizeModel".split(),
        *["--dir", options["-DLLVM_INLINER_MODEL_PATH"], "--target_triple", triple],
        *["--output_prefix", str(folder / "model")],
    ]
    run(compile_model, 600)
    sources = runtime_sources(tensorflow)
    sources += [Path(__file__).with_suffix(".cpp"), folder / "model.o"]
    build = "clang++-22 -std=c++17 -DNDEBUG -w -fPIC -shared -o embedded.so".split()
    includes = [f"-I{path}" for path in (folder, headers, tensorflow / "include")]
    run([*build, *includes, *map(str, sources)], 600, cwd=folder)
    return folder / "embedded.so"
