"""Trains with every combination of some gin settings, and compares the linked sizes.

The same command resumes a sweep, and more seeds or values extend it.
"""

import argparse
import contextlib
import functools
import io
import json
import threading
from collections.abc import Sequence
from pathlib import Path

from compiler_opt._command import (
    new_parser,
    path,
    positive_float,
    positive_int,
    run_command,
)
from compiler_opt._console import note, warn
from compiler_opt._errors import UserError
from compiler_opt._files import Format, digest, read_json, write_atomically
from compiler_opt._gin import parse_gin
from compiler_opt._scratch import private_scratch
from compiler_opt.collect._evaluation import Comparison
from compiler_opt.collect._flags import (
    add_workload_flags,
    forwarded_flags,
    workload_from,
)
from compiler_opt.policy._policy import Policy
from compiler_opt.report._measure import measure_policy
from compiler_opt.rl._tensorflow import start_tensorflow
from compiler_opt.rl._train_eval import train_eval
from compiler_opt.sweep._grid import checked_settings
from compiler_opt.sweep._outcome import publish
from compiler_opt.sweep._sweeper import Sweeper
from compiler_opt.sweep._trial import Allowance
from compiler_opt.training._run_directory import claim_directory

_FORMAT = Format("compiler_opt sweep", 1)
_FEWEST_COMPILES_A_PART = 10


def _bind_folder(root: Path, subject: str) -> None:
    """Results are kept, so a folder is for one corpus and one compiler."""
    file, fix = root / "sweep.json", "Choose another --root_dir."
    if not file.exists():
        if any(root.iterdir()):
            raise UserError(f"{root} holds other files, and no sweep. {fix}")
        write_atomically(file, json.dumps({**_FORMAT.header, "subject": subject}))
    document = read_json(file, fix)
    _FORMAT.check(document, file)
    if document.get("subject") != subject:
        raise UserError(f"{root} holds a sweep of another corpus or compiler. {fix}")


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
    parse_gin(flags.gin_files, flags.gin_bindings)
    workload, root = workload_from(flags), flags.root_dir.absolute()
    selection, compiler = workload.open()

    def check() -> None:
        with contextlib.redirect_stderr(io.StringIO()):
            train_eval(workload_from(flags), root, only_check=True)

    note("Checking the settings...")
    shared = flags.gin_files, flags.gin_bindings
    settings = checked_settings(configs, flags.grid, shared, check)
    one_at_a_time, warn_once = threading.Lock(), functools.cache(warn)
    with claim_directory(root), workload.collector(compiler) as collector:
        modules = (module.name + module.digest for module in selection.modules)
        _bind_folder(root, digest(compiler.capabilities.clang.identity, *modules))

        def measure(policy: Policy) -> Comparison:
            with one_at_a_time:
                measurement = measure_policy(selection, collector, policy)
                for caveat in measurement.caveats:
                    warn_once(caveat)
                return measurement.total

        each = max(workload.num_workers // flags.trials_at_once, 1)
        passed_on = [*forwarded_flags(flags), f"--num_workers={each}"]
        allowance = Allowance(flags.max_compiles, flags.max_minutes, passed_on, measure)
        note(f"Running {len(settings) * flags.seeds} trials, in {root}")
        sweeper = Sweeper(root, allowance, flags.seeds, flags.trials_at_once)
        publish(sweeper.run(settings, flags.stop_losers), root, selection.is_estimated)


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
