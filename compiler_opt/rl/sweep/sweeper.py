"""Runs a sweep's trials, and moves the budget of clear losers to the leaders."""

import dataclasses
import itertools
import queue
import statistics
import threading
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.base.console import note, warn
from compiler_opt.base.errors import UserError
from compiler_opt.rl.sweep.grid import Setting
from compiler_opt.rl.sweep.trial import Allowance, Result, Trial

# A loser's best seed trails the leader's worst by this share of the leader's saving.
_CLEAR_GAP = 0.1


@dataclasses.dataclass
class Standing:
    """How one setting did."""

    setting: Setting
    results: list[Result] = dataclasses.field(default_factory=list)
    failures: list[str] = dataclasses.field(default_factory=list)
    # They started from a leader, and so do not count toward the mean.
    copies: list[Result] = dataclasses.field(default_factory=list)
    was_stopped: bool = False

    @property
    def savings(self) -> list[float]:
        return [result.size.saved_percent for result in self.results]

    @property
    def mean(self) -> float:
        return statistics.mean(self.savings or [-float("inf")])

    def clearly_trails(self, leader: "Standing") -> bool:
        bar = min(leader.savings) - _CLEAR_GAP * abs(leader.mean)
        return bool(self.results) and max(self.savings) < bar


@dataclasses.dataclass(frozen=True)
class Sweeper:
    root: Path
    allowance: Allowance
    num_seeds: int

    def run(self, settings: Sequence[Setting], stops_losers: bool) -> list[Standing]:
        """Best first."""
        losers, copies = list[Standing](), list[Trial]()
        if stops_losers:
            halfway = self._standings(settings, share=0.5)
            losers = [each for each in halfway if each.clearly_trails(halfway[0])]
            for loser in losers:
                loser.was_stopped = True
                note(f"Stopped, as a clear loser: {loser.setting.name}")
            settings = [each.setting for each in halfway if not each.was_stopped]
            copies = self._copies(halfway, sum(len(each.results) for each in losers))
        standings = self._standings(settings, share=1.0)
        by_setting = {each.setting: each for each in standings}
        for trial, outcome in zip(copies, self._run_all(copies, 0.5), strict=True):
            if isinstance(outcome, Result):
                by_setting[trial.setting].copies.append(outcome)
            else:
                by_setting[trial.setting].failures.append(outcome)
        return standings + losers

    def _standings(self, settings: Sequence[Setting], share: float) -> list[Standing]:
        trials = [
            Trial(setting, seed, self.root / setting.key / f"seed-{seed}")
            for seed in range(self.num_seeds)
            for setting in settings
        ]
        standings = {setting: Standing(setting) for setting in settings}
        for trial, outcome in zip(trials, self._run_all(trials, share), strict=True):
            if isinstance(outcome, Result):
                standings[trial.setting].results.append(outcome)
            else:
                standings[trial.setting].failures.append(outcome)
        ranked = sorted(standings.values(), key=lambda standing: -standing.mean)
        if not ranked[0].results:
            raise UserError(f"Every trial failed. The first: {ranked[0].failures[0]}")
        return ranked

    def _copies(self, halfway: Sequence[Standing], count: int) -> list[Trial]:
        leaders = sorted(
            ((s.setting, r) for s in halfway if not s.was_stopped for r in s.results),
            key=lambda leader: -leader[1].size.saved_percent,
        )
        seeds = range(self.num_seeds, self.num_seeds + count)
        return [
            Trial(setting, seed, result.policy / f"copy-{seed}", result.policy)
            for seed, (setting, result) in zip(seeds, itertools.cycle(leaders))
        ]

    def _run_all(self, trials: Sequence[Trial], share: float) -> list[Result | str]:
        """Each trial's result, or why it failed."""
        waiting = iter(list(enumerate(trials)))
        done = queue.Queue[tuple[int, Result | Exception]]()

        def work() -> None:
            for index, trial in waiting:
                try:
                    done.put((index, trial.run(self.allowance, share)))
                except Exception as error:
                    done.put((index, error))

        # An executor's threads would keep their trials going after Ctrl-C.
        for _ in range(self.allowance.trials_at_once):
            threading.Thread(target=work, daemon=True).start()
        outcomes: dict[int, Result | str] = {}
        for number in range(1, len(trials) + 1):
            index, outcome = done.get()
            label = f"{trials[index].setting.name}, seed {trials[index].seed}"
            if isinstance(outcome, Result):
                note(
                    f"[{number}/{len(trials)}] {label}: "
                    f"{outcome.size.versus('the baseline')}"
                )
            elif isinstance(outcome, UserError):
                warn(f"{label} failed: {outcome}")
            else:
                raise outcome
            outcomes[index] = outcome if isinstance(outcome, Result) else str(outcome)
        return [outcomes[index] for index in range(len(trials))]
