"""Trains with every combination of some gin settings, and compares the linked sizes.

The same command resumes a sweep, and more seeds or values extend it.
"""

import argparse
import contextlib
import io
from collections.abc import Sequence
from pathlib import Path

from compiler_opt.base.claims import claim_directory
from compiler_opt.base.command import (
    new_parser,
    path,
    positive_float,
    positive_int,
    run_command,
)
from compiler_opt.base.console import note, show
from compiler_opt.base.errors import UserError
from compiler_opt.base.scratch import private_scratch
from compiler_opt.build.flags import (
    add_workload_flags,
    forwarded_flags,
    workload_from,
)
from compiler_opt.build.workload import Workload
from compiler_opt.report.sweep import show_sweep, write_sweep_page
from compiler_opt.rl.sweep.folder import bind_folder
from compiler_opt.rl.sweep.grid import checked_settings
from compiler_opt.rl.sweep.judge import judges_for
from compiler_opt.rl.sweep.outcome import best_policy, method, table_row, write_winner
from compiler_opt.rl.sweep.sweeper import Standing, Sweeper
from compiler_opt.rl.sweep.trial import Allowance
from compiler_opt.rl.tf.start import start_tensorflow
from compiler_opt.rl.train_eval import train_eval

_FEWEST_COMPILES_A_PART = 10


def publish(standings: Sequence[Standing], root: Path) -> None:
    rows, page = list(map(table_row, standings)), root / "sweep.html"
    curves = {s.setting.name: [result.curve for result in s.results] for s in standings}
    failures = {s.setting.name: s.failures for s in standings}
    write_sweep_page(page, rows, method(standings), curves, failures)
    files = write_winner(standings[0].setting, root)
    show_sweep(rows)
    show(method(standings))
    show(f"Best setting: {', then '.join(map(str, files))}")
    show(best_policy(standings))
    show(f"Page: {page}")


@private_scratch()
def _run(flags: argparse.Namespace) -> None:
    if not (flags.max_compiles or flags.max_minutes):
        raise UserError("Give each trial a budget: --max_compiles or --max_minutes.")
    configs = flags.config or ["ppo_nn_agent.gin"]
    parts = max(config.count("+") + 1 for config in configs) * (1 + flags.stop_losers)
    if flags.max_compiles and flags.max_compiles < (
        least := parts * _FEWEST_COMPILES_A_PART
    ):
        raise UserError(f"These trials need a --max_compiles of at least {least}.")
    start_tensorflow()
    root, distinct = flags.root_dir.absolute(), list[Workload]()

    def check() -> Workload:
        if (workload := workload_from(flags)) not in distinct:
            distinct.append(workload)
        workload = distinct[distinct.index(workload)]  # It keeps its corpus loaded.
        workload.open()
        with contextlib.redirect_stderr(io.StringIO()):
            train_eval(workload, root, only_check=True)
        return workload

    note("Checking the settings...")
    shared = flags.gin_files, flags.gin_bindings
    workloads = checked_settings(configs, flags.grid, shared, check)
    with claim_directory(root), judges_for(workloads) as judges:
        bind_folder(root, {setting: each.subject for setting, each in judges.items()})
        allowance = Allowance(
            flags.max_compiles,
            flags.max_minutes,
            forwarded_flags(flags),
            flags.trials_at_once,
            judges,
        )
        note(f"Running {len(workloads) * flags.seeds} trials, in {root}")
        sweeper = Sweeper(root, allowance, flags.seeds)
        publish(sweeper.run(list(workloads), flags.stop_losers), root)


def main(argv: Sequence[str], prog: str) -> int:
    parser = new_parser(prog, __doc__)
    parser.add_argument("--root_dir", type=path, required=True, help="where it is kept")
    parser.add_argument(
        "--config",
        action="append",
        metavar="FILE[+FILE]",
        help="a gin file to compare, or several to run in turn; may be repeated",
    )
    parser.add_argument(
        "--grid",
        action="append",
        default=[],
        metavar="NAME=[A,B]",
        help="a binding and its values; may be repeated",
    )
    parser.add_argument("--seeds", type=positive_int, default=3, help="default: 3")
    parser.add_argument("--max_compiles", type=positive_int, help="for each trial")
    parser.add_argument("--max_minutes", type=positive_float, help="for each trial")
    parser.add_argument(
        "--trials_at_once", type=positive_int, default=1, help="they share the workers"
    )
    parser.add_argument(
        "--stop_losers",
        action="store_true",
        help="half way, give the budget of clear losers to copies of the leaders",
    )
    add_workload_flags(parser)
    return run_command(parser, argv, _run)
