"""Trains and measures the networks that act on the strong builds of sizes.py.

Runs and results are kept in the current folder, so a stopped experiment carries on.
"""

import argparse
import concurrent.futures
import contextlib
import dataclasses
import functools
import json
import statistics
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from builds import COMPILER_OPT, Build
from sizes import REAL_PROGRAMS

from compiler_opt.base.command import available_cores, new_parser, run_command
from compiler_opt.base.errors import UserError
from compiler_opt.base.files import staged_directory, write_atomically
from compiler_opt.base.scratch import private_scratch
from compiler_opt.build.baseline import build_baseline
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built, Failed
from compiler_opt.build.comparison import Comparison
from compiler_opt.build.workload import Workload
from compiler_opt.problems.inlining.calls import Namer
from compiler_opt.problems.inlining.trials import results_of
from compiler_opt.recipe.policy import LINK_INLINING, NO_NETWORKS, STEPS, Policy
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.storage import (
    BUILTIN,
    load_policy,
    policy_hash,
    save_policy,
)
from compiler_opt.search.folder import TuningFolder
from compiler_opt.search.levers.confirming import with_moves
from compiler_opt.search.levers.moves import Experience, Moves
from compiler_opt.toolchain.probe import choose_clang

_SEEDS = (0, 1, 2)
_CPLUSPLUS = ("googletest", "libsass", "gold")
# gold and objdump share libiberty, so they are left out together.
_FOLDS = (("googletest",), ("libsass",), ("gold", "objdump", "newlib"))
# Each is a program, and perhaps a kind of build other than the strong one.
_TRIALS = {
    "googletest": 20,
    "googletest-thin": 8,
    "libsass": 12,
    "libsass-thin": 4,
    "gold": 6,
    "objdump": 4,
    "newlib": 8,
    "examples": 10,
}
_STEPS_ROUNDS = 16
_SAVINGS = Path("savings.json")


@functools.cache
def _source(name: str) -> tuple[Path, str]:
    """Its corpus, and a pattern for its programs."""
    name, _, kind = name.partition("-")
    program = REAL_PROGRAMS.get(name)
    clang = choose_clang(None, 22).clang
    corpus = Build(
        program.recipe if program else name, clang, kind or "strong"
    ).corpus()
    return corpus, program.name if program else "*"


def _corpus_flags(names: Sequence[str]) -> list[str]:
    return [
        flag
        for corpus, program in map(_source, names)
        for flag in (f"--data_path={corpus}", f"--program={program}")
    ]


@contextlib.contextmanager
def _opened(name: str) -> Iterator[tuple[Builder, Built]]:
    corpus, program = _source(name)
    workload = Workload([corpus], [program])
    selection, compiler = workload.open()
    with workload.collector(compiler) as collector:
        builder = Builder(selection, collector)
        yield builder, build_baseline(builder).built


def _built(result: Built | Failed) -> Built:
    if isinstance(result, Failed):
        raise UserError(str(result))
    return result


def _moves(name: str) -> str:
    """A search's first round from the heuristic, with more trials and no link after."""
    if not (root := Path(f"moves-{name}")).exists():
        with _opened(name) as (builder, plain), staged_directory(root) as staged:
            heuristic = Recipe().changed(over_heuristic=True, prelink="heuristic")
            base = _built(builder.build(heuristic, plain, record=True, cached=True))
            namer, folder = Namer(base), TuningFolder(staged)
            trials = Moves(base, NO_NETWORKS, namer, {}).plan(
                _TRIALS[name], Experience(), (), np.random.default_rng(0)
            )
            recipes = [with_moves(base, trial) for trial in trials]
            builds = builder.build_all(recipes, base, record=True)
            folder.begin_moves(builder.collector.compiler.features)
            for trial, built in zip(trials, builds, strict=True):
                folder.add_moves(base, results_of(base, _built(built), trial, namer))
    return str(root)


def _train(root: str, gin: str, flags: Sequence[str], **bindings: object) -> Policy:
    summary = Path(root, "summary.json")
    if not (summary.exists() and json.loads(summary.read_text())["stop_reason"]):
        argv = [*COMPILER_OPT, "train", f"--root_dir={root}", f"--gin_files={gin}.gin"]
        argv += [f"--gin_bindings=train_eval.{k}={v!r}" for k, v in bindings.items()]
        with open(f"{root}.log", "a") as log:
            if subprocess.call([*argv, *flags], stdout=log, stderr=log):
                raise UserError(f"Training failed. See {root}.log")
    return load_policy(root)


def _trained(label: str, names: Sequence[str], seed: int, rounds: int) -> Policy:
    """Each network on its own. The moves alone teach inlining, so any link will do."""
    inlining = _train(
        f"{label}-inlining-{seed}",
        LINK_INLINING,
        [
            f"--data_path={_source('examples')[0]}",
            "--program=ledger",
            "--num_workers=1",
        ],
        moves_from=[
            _moves(n) for n in _TRIALS if n.partition("-")[0] in (*names, "examples")
        ],
        num_policy_iterations=0,
        seed=seed,
    )
    steps = _train(
        f"{label}-steps-{seed}",
        STEPS,
        [*_corpus_flags(names), "--num_workers=1"],
        num_policy_iterations=rounds,
        seed=seed,
    )
    return inlining.with_network(STEPS, steps.others[STEPS])


def _savings(name: str, policies: Sequence[Policy]) -> list[float]:
    """What each saves after a real link, in percent."""
    kept = json.loads(_SAVINGS.read_text()) if _SAVINGS.exists() else {}
    keys = [f"{name} {policy_hash(policy)}" for policy in policies]
    wanted = {k: p for k, p in zip(keys, policies, strict=True) if k not in kept}
    if wanted:
        with _opened(name) as (builder, plain):
            builds = builder.build_all(list(map(Recipe, wanted.values())), plain)
            for key, built in zip(wanted, map(_built, builds), strict=True):
                kept[key] = Comparison.of(plain.size, built.size).saved_percent
        write_atomically(_SAVINGS, json.dumps(kept, indent=1))
    return [kept[key] for key in keys]


def _mean_saving(savings: Sequence[float]) -> float:
    return 100 - statistics.geometric_mean(100 - saving for saving in savings)


def _unseen() -> None:
    for name in _TRIALS:
        _moves(name)
    with concurrent.futures.ThreadPoolExecutor(available_cores()) as pool:
        runs: dict[str, list[concurrent.futures.Future[Policy]]] = {}
        for fold in _FOLDS:
            names = [name for name in REAL_PROGRAMS if name not in fold]
            label = f"without-{fold[0]}"
            seeds = [
                pool.submit(_trained, label, names, s, _STEPS_ROUNDS) for s in _SEEDS
            ]
            runs |= dict.fromkeys(fold, seeds)
    print("| program | saved | each seed | inlining alone | each seed |")
    means = []
    for name, seeds in runs.items():
        policies = [run.result() for run in seeds]
        savings = _savings(name, policies + [p.without(STEPS) for p in policies])
        halves = savings[: len(seeds)], savings[len(seeds) :]
        cells = (
            f"{statistics.mean(half):.2f}% | {', '.join(f'{s:.2f}' for s in half)}"
            for half in halves
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)
        means += [list(map(statistics.mean, halves))] * (name in _CPLUSPLUS)
    whole, inlining = map(_mean_saving, zip(*means, strict=True))
    print(f"| C++ | {whole:.2f}% | | {inlining:.2f}% | |")


def _builtin() -> None:
    policy = load_policy(BUILTIN).networks["inlining"]
    trained = _trained("builtin", list(REAL_PROGRAMS), 0, 2 * _STEPS_ROUNDS)
    for problem, network in trained.others.items():
        policy = policy.with_network(problem, network)
    # On Arm the outliner runs, which a trial cannot see, and these steps cost bytes.
    steps = dataclasses.replace(policy.others[STEPS], architectures=("x86_64",))
    save_policy(policy.with_network(STEPS, steps), Path("builtin"))
    print("To ship it, copy builtin/policy.json into compiler_opt/recipe/builtin/.")


def _registers() -> None:
    for problem in ("eviction", "priority"):
        names = ("objdump", "newlib")
        policy = _train(
            problem, problem, _corpus_flags(names), num_policy_iterations=_STEPS_ROUNDS
        )
        for name in names:
            print(f"| {problem} | {name} | {_savings(name, [policy])[0]:.2f}% |")


_EXPERIMENTS = {"unseen": _unseen, "builtin": _builtin, "registers": _registers}


@private_scratch()
def _run(flags: argparse.Namespace) -> None:
    _EXPERIMENTS[flags.experiment]()


def main() -> int:
    parser = new_parser(None, __doc__)
    parser.add_argument("experiment", choices=_EXPERIMENTS)
    return run_command(parser, None, _run)


if __name__ == "__main__":
    sys.exit(main())
