"""A finished sweep's findings, and its winner's gin file."""

import re
import statistics
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.base.files import write_atomically
from compiler_opt.rl.sweep.grid import Setting
from compiler_opt.rl.sweep.sweeper import Standing
from compiler_opt.rl.sweep.trial import Result


def table_row(standing: Standing) -> list[str]:
    savings, notes = standing.savings, ["stopped half way"] * standing.was_stopped
    notes += [f"{len(standing.failures)} failed"] * bool(standing.failures)
    notes += [
        f"a copy saved {copy.size.saved_percent:.2f}%" for copy in standing.copies
    ]
    return [
        standing.setting.name,
        f"{standing.mean:.2f}%" if savings else "",
        f"± {statistics.stdev(savings):.2f}" if len(savings) > 1 else "",
        ", ".join(f"{saving:.2f}" for saving in savings),
        "; ".join(notes),
    ]


def write_winner(setting: Setting, root: Path) -> list[Path]:
    """A gin file for each stage, in place of an earlier winner's."""
    for old in root.iterdir():
        if re.fullmatch(r"best-\d+\.gin", old.name):
            old.unlink()
    files: list[Path] = []
    for number, config in enumerate(setting.stages, start=1):
        heading = f"# {' '.join(setting.name.split())}\n"
        if files:
            before = files[-1].name
            heading += f"# Set train_eval.warmstart_policy_dir to a run of {before}.\n"
        files.append(root / (f"best-{number}.gin" if files else "best.gin"))
        write_atomically(files[-1], heading + config)
    return files


def _results(standings: Sequence[Standing]) -> list[Result]:
    return [result for each in standings for result in each.results + each.copies]


def method(standings: Sequence[Standing]) -> str:
    results = _results(standings)
    is_estimate = any(result.is_estimate for result in results)
    kind = "estimated linked" if is_estimate else "linked"
    text = (
        f"These are {kind} sizes against the baseline, of the code that was trained on."
    )
    if len({result.size.before for result in results}) > 1:
        text += " Their baselines differ: each has its own compiler and flags."
    return text


def best_policy(standings: Sequence[Standing]) -> str:
    best = max(_results(standings), key=lambda result: result.size.saved_percent)
    return f"Best policy, {best.size.versus('the baseline')}: {best.policy}"
