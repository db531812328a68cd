"""A run's earlier checkpoints: the last few, the first of each hour, and the best."""

import os
import re
from pathlib import Path

from compiler_opt.base.console import warn
from compiler_opt.base.errors import UserError
from compiler_opt.base.files import write_atomically
from compiler_opt.rl.state.checkpoint import DamagedCheckpoint, State, load_checkpoint

HISTORY_DIR = "checkpoints"
_NAME = re.compile(r"round-(\d+)-hour-(\d+)(-best)?\.npz")


class History:
    def __init__(self, newest: Path) -> None:
        self._newest, self._folder = newest, newest.with_name(HISTORY_DIR)

    def _listed(self) -> list[tuple[int, int, bool, Path]]:
        """Each one's round and hour, and whether it found a best policy; in order."""
        names = os.listdir(self._folder) if self._folder.is_dir() else []
        return sorted(
            (int(match[1]), int(match[2]), bool(match[3]), self._folder / match[0])
            for match in filter(None, map(_NAME.fullmatch, names))
        )

    def add(self, state: State, is_best: bool, keep_last: int) -> None:
        """Keeps the newest checkpoint, which holds `state`, and thins out the rest."""
        for number, _, was_best, path in self._listed():
            if number >= state.round:
                is_best |= was_best and number == state.round
                path.unlink()
        name = f"round-{state.round:06}-hour-{int(state.seconds // 3600)}"
        path = self._folder / f"{name}{'-best' * is_best}.npz"
        self._folder.mkdir(exist_ok=True)
        try:
            path.hardlink_to(self._newest)
        except OSError:  # Some file systems have no links.
            write_atomically(path, self._newest.read_bytes())
        listed = self._listed()
        hourly = {entry[1]: entry for entry in reversed(listed)}.values()
        best = [entry for entry in listed if entry[2]][-1:]
        for *_, path in set(listed) - {*listed[-keep_last:], *hourly, *best}:
            path.unlink()

    def latest(self) -> State | None:
        """The newest checkpoint that is whole, or None if there are none at all."""
        paths = [self._newest] if self._newest.exists() else []
        paths += [path for *_, path in reversed(self._listed())]
        problems: list[DamagedCheckpoint] = []
        for path in paths:
            try:
                state = load_checkpoint(path)
            except DamagedCheckpoint as problem:
                problems.append(problem)
                continue
            if problems:
                warn(f"{problems[0]} Going back to {path}.")
            return state
        if problems:
            raise UserError(
                f"{problems[0]} No earlier one is whole. To keep what was learned, "
                "train into another --root_dir with "
                f"train_eval.warmstart_policy_dir='{self._newest.parent}'."
            )
        return None
