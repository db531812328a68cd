"""The files that a run keeps in its `root_dir`."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gin

from compiler_opt.base.errors import UserError
from compiler_opt.base.files import staged_directory, write_atomically
from compiler_opt.base.gin_files import for_keeping
from compiler_opt.recipe.folder import set_tuning_aside
from compiler_opt.recipe.policy import Policy
from compiler_opt.recipe.storage import POLICY_DIRS, POLICY_FILE, save_policy, to_text
from compiler_opt.rl.state.checkpoint import Identity, State, save_checkpoint
from compiler_opt.rl.state.history import HISTORY_DIR, History
from compiler_opt.stored.formats import METRICS_VERSION

METRICS_FILE = "metrics.jsonl"
SUMMARY_FILE = "summary.json"
PLOT_FILE = "learning.svg"
TENSORBOARD_DIR = "tensorboard"
CHECKPOINT_FILE = "checkpoint.npz"
SUBFOLDERS = (*POLICY_DIRS, HISTORY_DIR)


def save_operative_config(root: Path) -> None:
    write_atomically(
        root / "operative_config.gin", for_keeping(gin.operative_config_str())
    )


class RunDirectory:
    """The checkpoint is the truth. Every other file can be put right from it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self._events: Any = None
        self._history = History(root / CHECKPOINT_FILE)

    def load(self, identity: Identity) -> State | None:
        """The run to resume, if there is one."""
        if not (state := self._history.latest()):
            for name in (*POLICY_DIRS, METRICS_FILE, SUMMARY_FILE):
                if (self.root / name).exists():
                    raise UserError(
                        f"{self.root} has a {name} but no {CHECKPOINT_FILE}, so it "
                        "is not a run that can be resumed. Choose another --root_dir."
                    )
            return None
        if differences := state.identity.differences(identity):
            raise UserError(
                f"{self.root} holds a different run:\n  "
                + "\n  ".join(differences)
                + "\nChoose another --root_dir. To start from this run's policy, add "
                f"--gin_bindings=\"train_eval.warmstart_policy_dir='{self.root}'\"."
            )
        self._drop_metrics_after(state.round)
        return state

    def save(self, state: State, is_best: bool, keep_last: int) -> None:
        save_checkpoint(self.root / CHECKPOINT_FILE, state)
        self._history.add(state, is_best, keep_last)

    def _drop_metrics_after(self, last_round: int) -> None:
        path = self.root / METRICS_FILE
        if path.exists():
            lines = path.read_bytes().splitlines(keepends=True)
            write_atomically(path, b"".join(lines[:last_round]))

    def log(self, metrics: Mapping[str, float]) -> None:
        """Records a round. Call it before `save`, so that no round lacks its line."""
        with (self.root / METRICS_FILE).open("a") as file:
            print(json.dumps({"version": METRICS_VERSION, **metrics}), file=file)
        if self._events is None:
            from tensorboard.summary import Writer  # It takes seconds to import.

            self._events = Writer(str(self.root / TENSORBOARD_DIR))
        for name, value in metrics.items():
            self._events.add_scalar(name, value, metrics["round"])
        self._events.flush()

    def close(self) -> None:
        if self._events:
            self._events.close()

    def publish(self, policy: Policy, summary: Mapping[str, Any]) -> None:
        """Makes `policy` usable now, without the seconds that an export takes."""
        for folder in (self.root / name for name in POLICY_DIRS):
            file = folder / POLICY_FILE
            if file.exists() and file.read_text() == to_text(policy):
                continue
            set_tuning_aside(folder)
            if (folder / "saved_model.pb").exists():
                # The exported models are of an older policy, and must go with it.
                with staged_directory(folder, replace=True) as staged:
                    save_policy(policy, staged)
            else:
                save_policy(policy, folder)
        write_atomically(self.root / SUMMARY_FILE, json.dumps(summary, indent=2) + "\n")
