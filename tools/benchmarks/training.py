"""Measures what training achieves on the plain -Oz builds of sizes.py.

Runs are kept in the current folder, so an experiment that was stopped carries on.
"""

import argparse
import concurrent.futures
import functools
import json
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from builds import COMPILER_OPT, Build, output_of
from sizes import REAL_PROGRAMS

from compiler_opt.base.command import available_cores, new_parser, run_command
from compiler_opt.base.errors import UserError
from compiler_opt.build.baseline import build_baseline
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Failed
from compiler_opt.build.comparison import Comparison
from compiler_opt.build.workload import Workload
from compiler_opt.recipe.folder import load_recipe
from compiler_opt.toolchain.probe import choose_clang

_SEEDS = (0, 1, 2)
_OWN_COMPILES = {"googletest": 400, "libsass": 500, "gold": 700}
# gold and objdump share libiberty, so they are left out together.
_FOLDS = (("googletest",), ("libsass",), ("gold", "objdump", "newlib"))
_FOLD_COMPILES, _BUILTIN_COMPILES = 1500, 3000
_MIXED = ["train_eval.num_modules=24", "train_eval.num_eval_modules=48"]
_INGREDIENT_COMPILES = 200
_INGREDIENTS = {
    "default": [],
    "no_rehearsal": ["Rehearsal.num_steps=0"],
    "no_ppo_steps": ["tf.train.AdamOptimizer.learning_rate=0.0"],
    "module_credit": ["train_eval.credit='module'"],
    "exact_counts": ["get_observation_processing_layer_creator.fixed_buckets=None"],
    "rnd": ["train_eval.use_random_network_distillation=True"],
}


@functools.cache
def _corpus(recipe: str) -> Path:
    return Build(recipe, choose_clang(None, 22).clang, "plain").corpus()


def _corpus_flags(names: Sequence[str]) -> list[str]:
    programs = [REAL_PROGRAMS[name] for name in names]
    return [f"--data_path={_corpus(p.recipe)}" for p in programs] + [
        f"--program={p.name}" for p in programs
    ]


def _with_c(names: Sequence[str]) -> list[str]:
    return [*_corpus_flags(names), f"--data_path={_corpus('readline')}"]


def _train(root: str, flags: Sequence[str], compiles: int, *bindings: str) -> None:
    """Does nothing if the run has ended already."""
    summary = Path(root, "summary.json")
    if summary.exists() and json.loads(summary.read_text())["stop_reason"]:
        return
    argv = [*COMPILER_OPT, "train", *flags, f"--root_dir={root}"]
    for binding in (f"train_eval.max_compiles={compiles}", *bindings):
        argv.append(f"--gin_bindings={binding}")
    with open(f"{root}.log", "a") as log:
        trainer = subprocess.run(argv, stdout=log, stderr=log)
    if trainer.returncode:
        raise UserError(f"Training failed. See {root}.log")


def _savings(name: str, policies: Sequence[str | Path]) -> list[float]:
    """What each policy saves after a real link, in percent."""
    program = REAL_PROGRAMS[name]
    selection, compiler = Workload([_corpus(program.recipe)], [program.name]).open()
    with Workload().collector(compiler) as collector:
        builder = Builder(selection, collector)
        plain, savings = build_baseline(builder).built, []
        for policy in policies:
            built = builder.build(load_recipe(policy), plain)
            if isinstance(built, Failed):
                raise UserError(f"Under {policy}, {built}")
            savings.append(Comparison.of(plain.size, built.size).saved_percent)
    return savings


def _show(root: str, names: Sequence[str]) -> None:
    summary = json.loads(Path(root, "summary.json").read_text())
    minutes = summary["seconds"] / 60
    print(f"{root}: {summary['compiles']} compiles, {minutes:.1f} minutes", flush=True)
    benchmark = Path(__file__).with_name("sizes.py")
    only = ["--build=plain", *(f"--only={name}" for name in names)]
    print(
        output_of(sys.executable, benchmark, f"--policy_path={root}", *only), flush=True
    )


def _show_seeds(recipe: str, program: str, roots: Sequence[str]) -> None:
    savings = ", ".join(f"{saving:.2f}%" for saving in _savings(program, roots))
    print(f"| {recipe} | {program} | {savings} |", flush=True)


def _own(flags: argparse.Namespace) -> None:
    for name, compiles in _OWN_COMPILES.items():
        _train(f"own-{name}", _corpus_flags([name]), compiles)
        _show(f"own-{name}", [name])


def _unseen(flags: argparse.Namespace) -> None:
    def train(corpus: Sequence[str], root: str, seed: int) -> str:
        bindings = [f"train_eval.seed={seed}", *_MIXED]
        _train(root, [*corpus, "--num_workers=1"], _FOLD_COMPILES, *bindings)
        return root

    with concurrent.futures.ThreadPoolExecutor(available_cores()) as pool:
        runs = {}
        for fold in _FOLDS:
            corpus = _with_c([name for name in REAL_PROGRAMS if name not in fold])
            runs[fold] = [
                pool.submit(train, corpus, f"without-{fold[0]}-{s}", s) for s in _SEEDS
            ]
    for fold, futures in runs.items():
        roots = [future.result() for future in futures]
        _show(roots[0], fold)
        for program in fold:
            _show_seeds("unseen", program, roots)


def _builtin(flags: argparse.Namespace) -> None:
    """The recipe of builtin's network for inlining."""
    _train("new-builtin", _with_c(list(REAL_PROGRAMS)), _BUILTIN_COMPILES, *_MIXED)
    _show("new-builtin", list(REAL_PROGRAMS))


def _ingredients(flags: argparse.Namespace) -> None:
    corpus = [*_corpus_flags(["googletest"]), "--num_workers=1"]

    def train(name: str, seed: int) -> str:
        bindings = [f"train_eval.seed={seed}", *_INGREDIENTS[name]]
        _train(f"{name}-{seed}", corpus, _INGREDIENT_COMPILES, *bindings)
        return f"{name}-{seed}"

    with concurrent.futures.ThreadPoolExecutor(available_cores()) as pool:
        runs = {n: [pool.submit(train, n, s) for s in _SEEDS] for n in _INGREDIENTS}
    for name, futures in runs.items():
        roots = [future.result() for future in futures]
        # The features are chosen for the sake of other code.
        others = ["libsass"] if name in ("default", "exact_counts") else []
        for program in ("googletest", *others):
            _show_seeds(name, program, roots)


_EXPERIMENTS = {
    "own": _own,
    "unseen": _unseen,
    "builtin": _builtin,
    "ingredients": _ingredients,
}


def main() -> int:
    parser = new_parser(None, __doc__)
    parser.add_argument("experiment", choices=_EXPERIMENTS)
    return run_command(parser, None, lambda f: _EXPERIMENTS[f.experiment](f))


if __name__ == "__main__":
    sys.exit(main())
