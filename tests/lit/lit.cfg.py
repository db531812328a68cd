"""Runs each pass alone. tests/plugin/test_lit.py supplies the parameters."""

# ruff: noqa: F821
import lit.formats

tools, library, triple, scratch = (
    lit_config.params[name] for name in ("tools", "library", "triple", "scratch")
)
loading = f"-mtriple={triple} -load-pass-plugin={library}"
has_hooks = int(lit_config.params["release"]) >= 22

config.name = triple
config.suffixes = [".ll"]
config.test_format = lit.formats.ShTest()
config.test_exec_root = scratch
config.available_features = {triple.partition("-")[0]}
config.available_features |= {"codegen-hooks"} if has_hooks else set()
config.substitutions = [
    ("%opt", f"{tools}/opt -S {loading}"),
    (
        "%llc",
        f"{tools}/llc -verify-machineinstrs "
        + (loading if has_hooks else f"-mtriple={triple}"),
    ),
    ("%check", f"{tools}/FileCheck %s"),
]
