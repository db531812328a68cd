"""One setting with one seed, run by `train` in a process of its own."""

import dataclasses
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from compiler_opt.base.errors import UserError
from compiler_opt.base.files import write_atomically
from compiler_opt.build.comparison import Comparison
from compiler_opt.recipe.folder import load_recipe, save_recipe
from compiler_opt.rl.state.run_history import RunHistory
from compiler_opt.rl.sweep.grid import Setting
from compiler_opt.rl.sweep.judge import Judge
from compiler_opt.stored.formats import TRIAL_FORMAT
from compiler_opt.toolchain.process import Child

_FIX = "Delete it, and the sweep measures that trial again."


@dataclasses.dataclass(frozen=True)
class Allowance:
    """What each trial gets."""

    max_compiles: int | None
    max_minutes: float | None
    # For `train`, less its workers, which the trials that run at once share.
    flags: Sequence[str]
    trials_at_once: int
    judges: Mapping[Setting, Judge]

    def train_flags(self, setting: Setting) -> list[str]:
        workers = self.judges[setting].workload.num_workers // self.trials_at_once
        return [*self.flags, f"--num_workers={max(workers, 1)}"]

    def name(self, share: float) -> str:
        limits = {"compiles": self.max_compiles, "minutes": self.max_minutes}
        words = [f"{limit}-{unit}" for unit, limit in limits.items() if limit]
        return "-".join(["half-of"] * (share < 1) + words)

    def bindings(self, share: float) -> list[str]:
        compiles = self.max_compiles and int(share * self.max_compiles)
        minutes = self.max_minutes and share * self.max_minutes
        return [
            f"train_eval.max_compiles={compiles}",
            f"train_eval.max_minutes={minutes}",
        ]


@dataclasses.dataclass(frozen=True)
class Result:
    size: Comparison
    policy: Path
    # Compiles, and the saving in percent that training measured.
    curve: list[tuple[float, float]]
    is_estimate: bool = False


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Stored(Comparison):
    is_estimate: bool
    curve: list[tuple[float, float]]


@dataclasses.dataclass(frozen=True)
class Trial:
    setting: Setting
    seed: int
    folder: Path
    # For a copy: the leader's policy, which it takes through the last stage.
    copy_of: Path | None = None

    def run(self, allowance: Allowance, share: float) -> Result:
        """Trains until `share` of the budget is spent, unless it has already."""
        kept = self.folder / "results" / allowance.name(share)
        record = kept / "result.json"
        stored = TRIAL_FORMAT.read(record, _Stored, _FIX) if record.exists() else None
        if stored:
            curve = stored.curve
        else:
            root, curve = self._train(allowance, share)
            save_recipe(load_recipe(root), kept)
        if not stored or stored.policy_flash_bytes is None:
            size, is_estimate = allowance.judges[self.setting].measure(
                load_recipe(kept)
            )
            TRIAL_FORMAT.write(
                record, _Stored(**vars(size), is_estimate=is_estimate, curve=curve)
            )
        return read_result(record)

    def _train(
        self, allowance: Allowance, share: float
    ) -> tuple[Path, list[tuple[float, float]]]:
        stages = self.setting.stages[-1:] if self.copy_of else self.setting.stages
        start, spent, curve = self.copy_of, 0, list[tuple[float, float]]()
        for index, config in enumerate(stages):
            part = min(share - index / len(stages), 1 / len(stages))
            if part < 1e-9:
                break
            root = self.folder / f"stage-{index + 1}"
            bindings = [f"train_eval.seed={self.seed}", *allowance.bindings(part)]
            if start:
                bindings.append(f"train_eval.warmstart_policy_dir={str(start)!r}")
            write_atomically(root.with_suffix(".gin"), "\n".join([config, *bindings]))
            _run_train(root, allowance.train_flags(self.setting))
            history = RunHistory.read(root)
            curve += [
                (spent + compiles, saved) for compiles, saved, _ in history.evaluations
            ]
            start, spent = root, spent + history.summary.compiles
        return root, curve


def _run_train(root: Path, flags: Sequence[str]) -> None:
    argv = [sys.executable, "-m", "compiler_opt.rl.train_locally", *flags]
    argv += [f"--root_dir={root}", f"--gin_files={root}.gin"]
    with root.with_suffix(".log").open("w+", errors="replace") as log:
        # It dies with the sweep, and resumes like any run that was killed.
        child = Child(argv, None, stdout=log, stderr=log, start_new_session=True)
        try:
            status = child.process.wait()
        finally:
            child.close()
        if status:
            log.seek(0)
            cause = log.read().partition("error: ")[2].partition("\n")[0]
            raise UserError(
                f"{cause or f'It ended with status {status}.'} See {log.name}"
            )


def read_result(path: Path) -> Result:
    stored = TRIAL_FORMAT.read(path, _Stored, _FIX)
    sizes = (getattr(stored, field.name) for field in dataclasses.fields(Comparison))
    return Result(Comparison(*sizes), path.parent, stored.curve, stored.is_estimate)
