"""One setting with one seed, run by `train` in a process of its own."""

import dataclasses
import json
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from compiler_opt.base.errors import UserError
from compiler_opt.base.files import Format, read_json, write_atomically
from compiler_opt.llvm.process import Child
from compiler_opt.recipe.storage import load_policy, save_policy
from compiler_opt.rl.evaluator import Comparison
from compiler_opt.rl.run_history import RunHistory
from compiler_opt.rl.sweep.grid import Setting
from compiler_opt.rl.sweep.judge import Judge

_FORMAT = Format("compiler_opt trial", 1)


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
    # Compiles, and the estimated saving in percent.
    curve: list[list[float]]
    is_estimate: bool = False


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
        if not record.exists():
            root, curve = self._train(allowance, share)
            save_policy(policy := load_policy(root), kept)
            measurement = allowance.judges[self.setting].measure(policy)
            document = {
                **_FORMAT.header,
                **vars(measurement.total),
                "is_estimate": measurement.is_estimate,
                "curve": curve,
            }
            write_atomically(record, json.dumps(document) + "\n")
        return read_result(record)

    def _train(
        self, allowance: Allowance, share: float
    ) -> tuple[Path, list[list[float]]]:
        stages = self.setting.stages[-1:] if self.copy_of else self.setting.stages
        start, spent, curve = self.copy_of, 0, list[list[float]]()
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
                [spent + r["compiles"], r["saved_percent"]] for r in history.evaluations
            ]
            start, spent = root, spent + history.summary["compiles"]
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
    fix = "Delete it, and the sweep measures that trial again."
    document = read_json(path, fix)
    _FORMAT.check(document, path)
    try:
        size = Comparison(
            int(document["baseline_bytes"]), int(document["policy_bytes"])
        )
        curve = [[float(x), float(y)] for x, y in document["curve"]]
        return Result(size, path.parent, curve, bool(document["is_estimate"]))
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise UserError(f"{path} is damaged ({error!r}). {fix}") from None
