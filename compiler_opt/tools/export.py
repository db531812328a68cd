"""Writes and verifies a policy's inlining and eviction, as models for LLVM's build."""

import argparse
import shlex
from collections.abc import Sequence

from compiler_opt.base.command import add_policy_flag, new_parser, path, run_command
from compiler_opt.base.console import note
from compiler_opt.base.errors import UserError
from compiler_opt.base.files import is_empty_or_absent, staged_directory
from compiler_opt.recipe.folder import load_recipe
from compiler_opt.recipe.policy import EVICTION, INLINING
from compiler_opt.recipe.storage import POLICY_FILE, save_policy
from compiler_opt.recipe.tuning import STACK_BYTES
from compiler_opt.rl.tf.start import start_tensorflow
from compiler_opt.toolchain.probe import choose_clang

_OWN_FILES = {
    POLICY_FILE,
    EVICTION,
    *"""assets fingerprint.pb model.tflite output_spec.json policy_specs.pbtxt
    saved_model.pb variables""".split(),
}
_ENABLING = {
    INLINING: "-enable-ml-inliner=release",
    EVICTION: "-regalloc-enable-advisor=release",
}


def _run(flags: argparse.Namespace) -> None:
    recipe, folder = load_recipe(flags.policy_path), flags.output_dir.resolve()
    recipe.check_untuned("a model built into LLVM")
    policy = recipe.policy
    assert policy
    networks = policy.networks
    exported = [name for name in (INLINING, EVICTION) if name in networks]
    if not exported:
        raise UserError(
            f"LLVM can build in inlining and eviction, and this policy has only "
            f"{', '.join(networks)}. Use `compiler-opt flags`."
        )
    target = choose_clang(flags.clang)
    # LLVM would feed a feature that it lacks from uninitialised memory.
    policy.normalizer.columns_in(target.features)
    if not is_empty_or_absent(folder) and not (
        (folder / POLICY_FILE).exists()
        and all(file.name in _OWN_FILES for file in folder.iterdir())
    ):
        raise UserError(f"{folder} holds other files. Name a new --output_dir.")
    note(f"Exporting for the features of {target.clang}...")
    start_tensorflow()
    from compiler_opt.rl.tf.eviction_export import export_eviction
    from compiler_opt.rl.tf.export import export_policy
    from compiler_opt.rl.tf.export_check import tensorflow_dir, verify_export

    with staged_directory(folder, replace=True) as staged:
        if INLINING in networks:
            export_policy(networks[INLINING], staged)
            verify_export(networks[INLINING], staged)
        if EVICTION in networks:
            export_eviction(networks[EVICTION], staged / EVICTION)
        for name in networks.keys() - exported:
            policy = policy.without(name)
        save_policy(policy, staged)
    if others := [name for name in networks if name not in exported]:
        note(
            f"This is the policy's {' and '.join(exported)}. Its {', '.join(others)} "
            "need `compiler-opt flags`."
        )
    options = " ".join(f"-mllvm {_ENABLING[name]}" for name in exported)
    note(
        "The model compiles ahead of time, and decides as the policy does. Configure "
        f"LLVM with the line below, and run its clang with '{options}'."
    )
    if INLINING in networks:
        note(
            "The model cannot see stack frames: add "
            f"-finline-max-stacksize={STACK_BYTES} to keep them from growing."
        )
    # Without a path, LLVM's build makes a mock model with its own Python.
    paths = {
        "LLVM_INLINER_MODEL_PATH": folder if INLINING in networks else "none",
        "LLVM_RAEVICT_MODEL_PATH": folder / EVICTION
        if EVICTION in networks
        else "none",
        "TENSORFLOW_AOT_PATH": tensorflow_dir(),
    }
    print(shlex.join(f"-D{name}={value}" for name, value in paths.items()))


def main(argv: Sequence[str], prog: str) -> int:
    parser = new_parser(prog, __doc__)
    add_policy_flag(parser)
    parser.add_argument(
        "--output_dir",
        type=path,
        default="inliner_model",
        help="the model's folder (default: %(default)s)",
    )
    parser.add_argument(
        "--clang",
        help="a clang of the LLVM version that you will build (default: one on PATH)",
    )
    return run_command(parser, argv, _run)
