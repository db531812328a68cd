"""What a run's folder says about how its training went."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np

from compiler_opt.base.charts import savings_chart
from compiler_opt.base.documents import Count, Text, parse_json, typed
from compiler_opt.base.files import read_limited
from compiler_opt.build.collector import Collector
from compiler_opt.build.jobs import Job
from compiler_opt.build.plan import Plan
from compiler_opt.corpus.selection import Selection
from compiler_opt.corpus.split import shuffled
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.trace import joined
from compiler_opt.rl.state.checkpoint import (
    DamagedCheckpoint,
    Identity,
    load_checkpoint,
)
from compiler_opt.rl.state.run_directory import (
    CHECKPOINT_FILE,
    METRICS_FILE,
    SUMMARY_FILE,
)
from compiler_opt.stored.formats import SUMMARY_FORMAT
from compiler_opt.toolchain.clang import Clang

_FIX = "Name the --root_dir of a training run."
_PHASES = {
    "collect_seconds": "compiling rollouts",
    "learn_seconds": "learning",
    "evaluate_seconds": "evaluating",
}
_TRACED_MODULES, _SAMPLED_DECISIONS = 16, 20_000


@dataclasses.dataclass(frozen=True)
class _HeldOut:
    modules: list[str]
    programs: tuple[Text, ...] = ()


@dataclasses.dataclass(frozen=True)
class Summary:
    """What other commands read of `summary.json`."""

    measured_on: str
    held_out: _HeldOut
    data_paths: list[Text]
    programs: list[Text]
    policy_hash: str
    best_round: Count
    rounds: Count
    compiles: Count
    seconds: float
    workers_busy: float
    stop_reason: str | None
    strong_build_saved_percent: float | None = None


@dataclasses.dataclass(frozen=True)
class _Round:
    compiles: Count
    collect_seconds: float
    learn_seconds: float
    evaluate_seconds: float
    saved_percent: float | None = None
    held_out_saved_percent: float = 0
    flash_saved_percent: float | None = None
    held_out_flash_saved_percent: float | None = None


@dataclasses.dataclass(frozen=True)
class RunHistory:
    summary: Summary
    rounds: list[_Round]

    @classmethod
    def read(cls, root: Path) -> "RunHistory":
        summary = SUMMARY_FORMAT.read(root / SUMMARY_FILE, Summary, _FIX)
        path = root / METRICS_FILE
        # A run that is going on may be in the middle of its last line.
        lines = read_limited(path, 512).split(b"\n")[:-1] if path.exists() else []
        rounds = [parse_json(line, path, _FIX) for line in lines]
        return cls(summary, typed(rounds, list[_Round], path, _FIX))

    @property
    def evaluations(self) -> list[tuple[int, float, float]]:
        """The compiles so far, and the percentage saved on all and on the held out."""
        return [
            (r.compiles, r.saved_percent, r.held_out_saved_percent)
            if r.flash_saved_percent is None
            else (
                r.compiles,
                r.flash_saved_percent,
                r.held_out_flash_saved_percent or 0,
            )
            for r in self.rounds
            if r.saved_percent is not None
        ]

    def plot(self) -> bytes:
        held_out = self.summary.held_out

        def draw(axes: Any) -> None:
            compiles, *savings = zip(*self.evaluations, strict=True)
            axes.plot(compiles, savings[0], "o-", label="all that is evaluated")
            if held_out.modules:
                kind = "programs, linked" if held_out.programs else "modules, estimated"
                axes.plot(compiles, savings[1], "o-", label=f"held-out {kind}")
            if (strong := self.summary.strong_build_saved_percent) is not None:
                whose = " of the held-out programs" * bool(held_out.programs)
                label = f"the strong build{whose}"
                axes.axhline(strong, color="C3", linestyle="--", label=label)

        return savings_chart(draw)

    @property
    def seconds(self) -> dict[str, float]:
        spent = {
            name: sum(getattr(r, key) for r in self.rounds)
            for key, name in _PHASES.items()
        }
        rest = max(self.summary.seconds - sum(spent.values()), 0)
        return {**spent, "start-up, checkpoints and export": rest}


def changes_since_training(root: Path, selection: Selection, clang: Clang) -> list[str]:
    """Caveats. A run's folder is data, so its own flags and compiler are never used."""
    try:
        trained = load_checkpoint(root / CHECKPOINT_FILE).identity
    except DamagedCheckpoint:  # Or deleted: it is only needed for resuming.
        return []
    settings = {
        **trained.settings,
        "compiler": clang.identity,
        "links": Plan(selection, clang.major).links_digest,
    }
    return [
        f"This is not what the run trained on ({difference}). If it had --clang or "
        "flag edits, pass them again."
        for difference in trained.differences(Identity.of(selection.modules, settings))
    ]


def feature_reliance(
    recipe: Recipe, selection: Selection, collector: Collector
) -> dict[str, float]:
    """The share of real decisions that change when one feature is shuffled."""
    modules = shuffled(selection.modules)[:_TRACED_MODULES]
    episodes = collector.run_some(
        [Job(module, recipe, record=True) for module in modules]
    )
    traces = [episode.trace for episode in episodes if episode.trace]
    if not (traces and (policy := recipe.policy) and policy.layers):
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
