"""Builds an exported model into clang by the path that LLVM's own build takes."""

import sys
from pathlib import Path

from tests.support import DATA, run

RUNTIME = (
    "xla_compiled_cpu_function.cc",
    "cpu_function_runtime.cc",
    "executable_run_options.cc",
    "custom_call_status.cc",
)


def build_embedded_plugin(model, tensorflow, folder):
    run(
        Path(sys.executable).with_name("saved_model_cli"),
        *"aot_compile_cpu --multithreading false --tag_set serve".split(),
        *"--signature_def_key action --cpp_class llvm::InlinerSizeModel".split(),
        *["--dir", model, "--output_prefix", folder / "model"],
        *["--target_triple", run("llvm-config-22", "--host-target").stdout.strip()],
    )
    runtime = [
        next(Path(tensorflow, "xla_aot_runtime_src").rglob(name)) for name in RUNTIME
    ]
    headers = run("llvm-config-22", "--includedir").stdout.strip()
    run(
        *"clang++-22 -std=c++17 -DNDEBUG -w -fPIC -shared".split(),
        *[f"-I{folder}", f"-I{headers}", f"-I{tensorflow}/include"],
        *[DATA / "embedded_model.cpp", folder / "model.o", *runtime],
        *["-o", folder / "embedded.so"],
    )
    return folder / "embedded.so"
