"""What a run's folder says about how its training went."""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np

from compiler_opt.base.errors import UserError
from compiler_opt.base.files import read_json, read_limited
from compiler_opt.build.collector import Collector
from compiler_opt.build.jobs import Job
from compiler_opt.corpus.selection import Selection
from compiler_opt.corpus.split import shuffled
from compiler_opt.llvm.toolchain import Clang
from compiler_opt.recipe.policy import Policy
from compiler_opt.recipe.trace import joined
from compiler_opt.rl.checkpoint import (
    DamagedCheckpoint,
    Identity,
    load_checkpoint,
)
from compiler_opt.rl.run_directory import (
    CHECKPOINT_FILE,
    METRICS_FILE,
    SUMMARY_FILE,
)
from compiler_opt.rl.summary import SUMMARY_FORMAT

_FIX = "Name the --root_dir of a training run."
_PHASES = {
    "collect_seconds": "compiling rollouts",
    "learn_seconds": "learning",
    "evaluate_seconds": "evaluating",
}
_SUMMARY_FIELDS = frozenset(
    """best_round compiles data_paths held_out measured_on programs rounds seconds
    stop_reason workers_busy""".split()
)
_TRACED_MODULES, _SAMPLED_DECISIONS = 16, 20_000


@dataclasses.dataclass(frozen=True)
class RunHistory:
    summary: dict[str, Any]
    rounds: list[dict[str, float]]

    @classmethod
    def read(cls, root: Path) -> "RunHistory":
        summary = read_json(root / SUMMARY_FILE, _FIX)
        SUMMARY_FORMAT.check(summary, root / SUMMARY_FILE)
        path = root / METRICS_FILE
        # A run that is going on may be in the middle of its last line.
        lines = read_limited(path, 512).split(b"\n")[:-1] if path.exists() else []
        try:
            rounds = [json.loads(line) for line in lines]
        except ValueError as error:
            raise UserError(f"{path} is damaged ({error}). {_FIX}") from None
        if not all(isinstance(r, dict) and _PHASES.keys() <= r.keys() for r in rounds):
            raise UserError(f"{path} has a line that is not a round's. {_FIX}")
        if missing := _SUMMARY_FIELDS - summary.keys():
            raise UserError(f"{root / SUMMARY_FILE} lacks {min(missing)}. {_FIX}")
        return cls(summary, rounds)

    @property
    def evaluations(self) -> list[dict[str, float]]:
        return [metrics for metrics in self.rounds if "saved_percent" in metrics]

    @property
    def seconds(self) -> dict[str, float]:
        spent = {
            name: sum(r[key] for r in self.rounds) for key, name in _PHASES.items()
        }
        rest = max(self.summary["seconds"] - sum(spent.values()), 0)
        return {**spent, "start-up, checkpoints and export": rest}


def changes_since_training(root: Path, selection: Selection, clang: Clang) -> list[str]:
    """Caveats. A run's folder is data, so its own flags and compiler are never used."""
    try:
        trained = load_checkpoint(root / CHECKPOINT_FILE).identity
    except DamagedCheckpoint:  # Or deleted: it is only needed for resuming.
        return []
    settings = {**trained.settings, "compiler": clang.identity}
    return [
        f"This is not what the run trained on ({difference}). If it had --clang or "
        "flag edits, pass them again."
        for difference in trained.differences(Identity.of(selection.modules, settings))
    ]


def feature_reliance(
    policy: Policy, selection: Selection, collector: Collector
) -> dict[str, float]:
    """The share of real decisions that change when one feature is shuffled."""
    modules = shuffled(selection.modules)[:_TRACED_MODULES]
    episodes = collector.run_some(
        [Job(module, policy, record=True) for module in modules]
    )
    traces = [episode.trace for episode in episodes if episode.trace]
    if not traces:
        return {}
    trace, rng = joined(traces), np.random.default_rng(0)
    values = trace.features[:, policy.normalizer.columns_in(trace.names)]
    values = rng.permutation(values)[:_SAMPLED_DECISIONS]
    decisions = policy.logits(values).argmax(axis=1)
    shares = {}
    for column, name in enumerate(policy.normalizer.names):
        altered = values.copy()
        altered[:, column] = rng.permutation(values[:, column])
        shares[name] = float(
            np.mean(policy.logits(altered).argmax(axis=1) != decisions)
        )
    return dict(sorted(shares.items(), key=lambda item: -item[1]))
