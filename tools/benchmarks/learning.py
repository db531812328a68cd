"""Trains `builtin` on the training set. What is done is kept in the current folder."""

import concurrent.futures
import contextlib
import dataclasses
import functools
import json
import subprocess
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from builds import COMPILER_OPT
from corpus import TRAINING_SET, Entry, corpus_flags

from compiler_opt.base.command import available_cores
from compiler_opt.base.console import note
from compiler_opt.base.errors import UserError
from compiler_opt.base.files import staged_directory
from compiler_opt.build.baseline import build_baseline
from compiler_opt.build.builder import Builder
from compiler_opt.build.built import Built, Failed
from compiler_opt.build.resources import Resources
from compiler_opt.build.workload import Workload
from compiler_opt.problems.inlining.calls import Namer
from compiler_opt.problems.inlining.trials import Move, pack, results_of
from compiler_opt.recipe.normalizer import Normalizer
from compiler_opt.recipe.policy import (
    INLINING,
    LINK_INLINING,
    NO_NETWORKS,
    STEPS,
    Layer,
    Policy,
)
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.storage import load_policy, save_policy
from compiler_opt.search.folder import TuningFolder
from compiler_opt.search.levers.confirming import with_moves
from compiler_opt.search.levers.moves import Moves

Item = TypeVar("Item")
Result = TypeVar("Result")
# Each program gets as many trials as make this many bytes, within these limits.
_TRIED_BYTES, _FEWEST_TRIALS, _MOST_TRIALS = 600_000, 2, 7
_STEPS_ROUNDS, _PORTABLE_COMPILES = 60, 1200
SEEDS = 0, 1, 2


def side_by_side(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    with concurrent.futures.ProcessPoolExecutor(available_cores()) as pool:
        return list(pool.map(work, items))


@contextlib.contextmanager
def opened(
    entry: Entry, keeps_programs: bool = False
) -> Iterator[tuple[Builder, Built]]:
    """With its stock build."""
    one = Resources(num_workers=1)
    workload = Workload([entry.corpus()], [Path(entry.image).name], resources=one)
    selection, compiler = workload.open()
    with workload.collector(compiler) as collector:
        builder = Builder(selection, collector, keeps_programs=keeps_programs)
        yield builder, build_baseline(builder).built


def succeeded(result: Built | Failed) -> Built:
    if isinstance(result, Failed):
        raise UserError(str(result))
    return result


def _following(feature: str, bounds: np.ndarray, in_compiles: bool) -> Policy:
    """A network for links that inlines where one feature is in its upper half."""
    normalizer = Normalizer.from_vocabulary({feature: bounds})
    weights = np.array([[0, 12], [0, 0]], np.float32)
    layer = Layer(weights, np.array([0, -6.1], np.float32), "linear")
    network = Policy(normalizer, (layer,), in_compiles=in_compiles)
    return NO_NETWORKS.with_network(LINK_INLINING, network)


def untrained() -> Policy:
    """It inlines wherever the look-ahead expects a saving."""
    sizes = np.array([1, 3, 6, 10, 16, 28, 50, 100])
    return _following("expected_saving", np.concatenate([1 - sizes[::-1], sizes]), True)


def without_policy() -> Policy:
    """It does what LLVM does."""
    return _following("heuristic_inlines", np.array([1]), False)


def _worth_learning(
    moves: Sequence[Move], base: Built, rng: np.random.Generator
) -> list[Move]:
    """Whole callees come first, and then the calls that the policy is unsure of."""

    def priority(move: Move) -> float:
        site = move.sites[0]
        keep, inline = np.asarray(base.recorded[site.module].trace.logits)[site.row]
        doubt = -min(abs(inline - keep), 8) / 1.5
        return doubt - bool(move.calls.caller) - np.log(move.footprint) / 3

    order = np.argsort(-(list(map(priority, moves)) + rng.gumbel(size=len(moves))))
    return [moves[index] for index in order]


def measure_moves(number: int, policy: Policy, entry: Entry) -> Path:
    """As a search's first round does from this policy."""
    if (root := Path(f"moves-{number}", str(entry))).exists():
        return root
    root.parent.mkdir(exist_ok=True)
    recipe = Recipe(policy).changed(estimates_speed=False)
    with opened(entry) as (builder, plain), staged_directory(root) as staged:
        base = succeeded(builder.build(recipe, plain, record=True, cached=True))
        namer, folder = Namer(base), TuningFolder(staged)
        moves = Moves(base, policy, namer, {})
        ordered = _worth_learning(moves.untried, base, np.random.default_rng(number))
        count = np.clip(_TRIED_BYTES // plain.size.flash, _FEWEST_TRIALS, _MOST_TRIALS)
        folder.begin_moves(builder.collector.compiler.features)
        for trial in pack(ordered, moves.reach, count):
            built = builder.build(with_moves(base, trial), base, record=True)
            if isinstance(built, Built):
                folder.add_moves(base, results_of(base, built, trial, namer))
            else:
                note(f"One trial of {entry} is left out, since {built}")
        saved = 100 - 100 * base.size.flash / plain.size.flash
        print(f"round {number}: {entry} {plain.size.flash} {saved:.2f}%", flush=True)
    return root


def train(root: str, gin: str, flags: Sequence[str], **bindings: object) -> Policy:
    """Does nothing if the run has ended already."""
    summary = Path(root, "summary.json")
    if not (summary.exists() and json.loads(summary.read_text())["stop_reason"]):
        argv = [*COMPILER_OPT, "train", f"--root_dir={root}", f"--gin_files={gin}.gin"]
        argv += [f"--gin_bindings=train_eval.{k}={v!r}" for k, v in bindings.items()]
        with open(f"{root}.log", "a") as log:
            if subprocess.call([*argv, *flags], stdout=log, stderr=log):
                raise UserError(f"Training failed. See {root}.log")
    return load_policy(root)


def _is_for_steps(entry: Entry) -> bool:
    """A few large programs would take most of the time to cut into shards."""
    return entry.kind == "strong" and entry.program not in (
        "quickjs",
        "jsonnet",
        "kiwi",
    )


def train_steps(seed: int) -> Policy:
    flags = [
        *corpus_flags(list(filter(_is_for_steps, TRAINING_SET))),
        "--num_workers=1",
    ]
    # With less, it soon stops trying the steps that pay on only one target.
    flags.append("--gin_bindings=PPOAgent.entropy_regularization=0.04")
    return train(
        f"steps-{seed}",
        STEPS,
        flags,
        seed=seed,
        num_policy_iterations=_STEPS_ROUNDS,
        num_modules=12,
        num_iterations=60,
        weight_averaging=0.9,
        num_eval_modules=24,
        eval_every=_STEPS_ROUNDS,
    ).others[STEPS]


def train_link_inlining(seed: int, moves: Sequence[Path]) -> Policy:
    """The moves alone teach it, so any link will do to start the run."""
    save_policy(untrained(), Path("untrained"))
    # Few moves are measured, and each is noisy, so it stays near the look-ahead.
    settings = "anchor=0.2", "limit_bytes=100", "num_steps=2000"
    return train(
        f"link-{len(moves)}-{seed}",
        LINK_INLINING,
        [
            *corpus_flags([Entry("picosat")]),
            "--num_workers=1",
            *(f"--gin_bindings=Rehearsal.{each}" for each in settings),
        ],
        seed=seed,
        warmstart_policy_dir="untrained",
        moves_from=list(map(str, moves)),
        num_policy_iterations=0,
    ).others[LINK_INLINING]


def _measured(number: int, policy: Policy, entries: Sequence[Entry]) -> list[Path]:
    return side_by_side(functools.partial(measure_moves, number, policy), entries)


@functools.cache
def _moves() -> list[Path]:
    """The look-ahead is least sure without full LTO, so those builds get two rounds."""
    first = sorted(_measured(0, untrained(), TRAINING_SET))
    policy = NO_NETWORKS.with_network(LINK_INLINING, train_link_inlining(0, first))
    unsure = [entry for entry in TRAINING_SET if entry.kind != "strong"]
    return first + _measured(1, policy, unsure)


def portable_inliner() -> Policy:
    """It sees only LLVM's features, for the channel and for an LLVM build."""
    entries = [entry for entry in TRAINING_SET if entry.kind == "plain"]
    return train(
        "portable",
        "ppo_nn_agent",
        [*corpus_flags(entries), "--num_workers=1"],
        moves_from=[str(path) for path in _moves() if path.name.endswith(".plain")],
        max_compiles=_PORTABLE_COMPILES,
        num_modules=24,
        held_out_fraction=0.0,
    ).networks[INLINING]


def trained(seed: int) -> Policy:
    """All seeds share the measured moves, and the portable inliner."""
    # RV64 is much like RV32, as one Cortex-M is like another.
    targets = "aarch64", "riscv", "thumb", "x86_64"
    policy = portable_inliner()
    for problem, network in (
        (LINK_INLINING, train_link_inlining(seed, _moves())),
        (STEPS, train_steps(seed)),
    ):
        network = dataclasses.replace(network, architectures=targets)
        policy = policy.with_network(problem, network)
    return policy
