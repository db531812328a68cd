"""Records the heuristic's inlining decisions on a corpus, or a policy's."""

import argparse
import collections
import csv
import io
import math
import re
import sys
from collections.abc import Iterator, Sequence

import numpy as np

from compiler_opt.base.command import fraction, new_parser, path, run_command
from compiler_opt.base.console import note
from compiler_opt.base.errors import UserError
from compiler_opt.base.files import check_writable, write_atomically
from compiler_opt.base.gin_files import parse_gin
from compiler_opt.base.scratch import private_scratch
from compiler_opt.build.collector import Collector
from compiler_opt.build.flags import add_workload_flags, workload_from
from compiler_opt.build.jobs import Job, JobResult
from compiler_opt.corpus.corpus import Module
from compiler_opt.corpus.split import shuffled
from compiler_opt.recipe.folder import load_recipe
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.rl.data.rewards import Rollout
from compiler_opt.rl.tf.start import start_tensorflow

__all__: list[str] = []

_MODULES_AT_ONCE = 512  # Bounds the traces held in memory.


def _select(modules: Sequence[Module], pattern: str, rate: float) -> list[Module]:
    try:
        matching = [module for module in modules if re.match(pattern, module.name)]
    except re.error as error:
        raise UserError(
            f"--module_filter is not a regular expression: {error}"
        ) from None
    if not matching:
        raise UserError(
            f"--module_filter={pattern} matches the start of no module's name, such "
            f"as {modules[0].name}."
        )
    sample = shuffled(matching)[: math.ceil(rate * len(matching))]
    return sorted(sample, key=lambda module: module.name)


def _trace(
    collector: Collector, modules: Sequence[Module], recipe: Recipe
) -> Iterator[tuple[int, JobResult]]:
    """Each module's size under the heuristic, and its recorded compile."""
    for start in range(0, len(modules), _MODULES_AT_ONCE):
        batch = modules[start : start + _MODULES_AT_ONCE]
        baselines = collector.run_some([Job(module) for module in batch])
        sizes = {outcome.unit.name: outcome.size.text for outcome in baselines}
        jobs = [Job(outcome.unit, recipe, record=True) for outcome in baselines]
        for outcome in collector.run_some(jobs):
            yield sizes[outcome.unit.name], outcome


@private_scratch()
def _run(flags: argparse.Namespace) -> None:
    if not flags.output_path and not flags.output_performance_path:
        raise UserError("Give --output_path, --output_performance_path or both.")
    if flags.output_performance_path:
        check_writable(flags.output_performance_path)
    recipe = load_recipe(flags.policy_path) if flags.policy_path else Recipe()
    start_tensorflow()
    from compiler_opt.rl import train_eval  # noqa: F401  (for training's gin files)
    from compiler_opt.rl.tf.trace_file import write_traces

    parse_gin(flags.gin_files, flags.gin_bindings)
    workload = workload_from(flags)
    corpus, compiler = workload.open()
    compiler.check_recipe(recipe)
    modules = _select(corpus.modules, flags.module_filter, flags.sampling_rate)
    rows = []

    def rollouts(collector: Collector) -> Iterator[Rollout]:
        decisions = 0
        for baseline, outcome in _trace(collector, modules, recipe):
            size = outcome.size.text
            trace = outcome.trace.only(compiler.capabilities.features)
            rows.append((outcome.unit.name, "default", baseline, size))
            decisions += len(trace)
            if trace:
                yield Rollout(trace, np.full(len(trace), 1 - size / max(baseline, 1)))
        if not decisions:
            raise UserError(
                "clang makes no inlining decisions in these modules. Build the corpus "
                "at -Oz or -Os, without -fno-inline."
            )
        note(f"Recorded {decisions:,} decisions in {len(rows)} modules.")

    with workload.collector(compiler) as collector:
        if flags.output_path:
            write_traces(flags.output_path, rollouts(collector))
        else:
            collections.deque(rollouts(collector), maxlen=0)
    if flags.output_performance_path:
        table = io.StringIO()
        csv.writer(table, lineterminator="\n").writerows(rows)
        write_atomically(flags.output_performance_path, table.getvalue())


def main(argv: Sequence[str] | None = None) -> int:
    parser = new_parser(None, __doc__)
    parser.add_argument("--output_path", type=path, help="the trace, as a TFRecord")
    parser.add_argument(
        "--output_performance_path",
        type=path,
        help="a CSV of module, 'default', the heuristic's size and the policy's",
    )
    parser.add_argument("--policy_path", help="trace this policy, not the heuristic")
    parser.add_argument(
        "--sampling_rate",
        type=fraction,
        default=1.0,
        help="the share of modules to use",
    )
    parser.add_argument(
        "--module_filter", default="", help="a regular expression that names start with"
    )
    add_workload_flags(parser)
    return run_command(parser, argv, _run)


if __name__ == "__main__":
    sys.exit(main())
