"""Times training and the three routes on googletest. Run it on a quiet machine.

It also checks that the launcher and an embedded model agree, and that the samples pass.
"""

import argparse
import concurrent.futures
import json
import os
import shlex
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from unittest import mock

import numpy as np
import psutil
from builds import COMPILER_OPT, Build, output_of
from embedded_model import build_embedded_plugin

from compiler_opt.base.command import new_parser, positive_int, run_command
from compiler_opt.base.errors import UserError
from compiler_opt.base.gin_files import parse_gin
from compiler_opt.build.budget import Limits
from compiler_opt.build.collector import Collector
from compiler_opt.build.jobs import Job
from compiler_opt.build.resources import Resources
from compiler_opt.build.workload import Workload
from compiler_opt.corpus.corpus import Module
from compiler_opt.corpus.relink import Link, relink
from compiler_opt.plugin.launcher import stack_flags
from compiler_opt.recipe.folder import load_recipe
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.storage import load_policy
from compiler_opt.rl.tf.start import start_tensorflow
from compiler_opt.rl.train_eval import train_eval
from compiler_opt.search.choices import TUNE
from compiler_opt.search.engine import Engine, SearchOptions
from compiler_opt.search.folder import TuningFolder
from compiler_opt.search.levers.inlining import InliningLever
from compiler_opt.toolchain.clang import Clang, identify

_CORES = len(os.sched_getaffinity(0))
_ROUNDS = 10


def _show(label: str, figure: str) -> None:
    print(f"{label + ':':38}{figure}", flush=True)


def _seconds(task: Callable[..., object], *args: object) -> float:
    start = time.perf_counter()
    task(*args)
    return time.perf_counter() - start


def _plain_compile(clang: Clang, module: Module) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        output_of(clang.path, *module.clang_arguments(Path(scratch, "module.o")))


def _training_compiles(corpus: Path, clang: Clang, repeats: int) -> None:
    """One at a time. A training compile includes sampling, logging and sizing."""
    selection, plugin = Workload([corpus], clang=clang.path, route="plugin").open()
    _, channel = Workload([corpus], clang=clang.path, route="channel").open()
    policy, totals = load_policy("builtin"), [0.0, 0.0, 0.0]
    for module in selection.modules:
        job = Job(module, Recipe(policy), seed=1, record=True)
        trials = [
            (
                _seconds(_plain_compile, clang, module),
                plugin.run(job).seconds,
                channel.run(job).seconds,
            )
            for _ in range(repeats)
        ]
        totals = [
            total + min(times) for total, *times in zip(totals, *trials, strict=True)
        ]
    _show("training compile through the plugin", f"{totals[1] / totals[0]:.2f} x plain")
    _show(
        "training compile through the channel", f"{totals[2] / totals[0]:.2f} x plain"
    )


def _training_rounds(corpus: Path, clang: Clang, scratch: Path) -> None:
    """The default recipe, against plain clang on the modules that it compiled."""
    start_tensorflow()
    parse_gin(["ppo_nn_agent.gin"], [f"train_eval.num_policy_iterations={_ROUNDS}"])
    with mock.patch.object(
        Collector, "attempt", autospec=True, side_effect=Collector.attempt
    ) as spy:
        train_eval(Workload([corpus], ["samples"], clang.path), scratch / "run")
    jobs = [job for call in spy.call_args_list for job in call.args[1]]
    lines = (scratch / "run/metrics.jsonl").read_text().splitlines()
    first, last = json.loads(lines[0]), json.loads(lines[-1])
    training = last["seconds"] - first["seconds"]
    # The first round shares its time with the start-up, and is left out.
    jobs = [
        job for job in jobs[first["compiles"] - last["compiles"] :] if job.recipe.policy
    ]

    def plain_seconds(modules: Sequence[Module]) -> float:
        with concurrent.futures.ThreadPoolExecutor(_CORES) as threads:
            largest_first = sorted(modules, key=lambda module: -module.bitcode_bytes)
            clangs = [clang] * len(modules)
            return _seconds(
                lambda: list(threads.map(_plain_compile, clangs, largest_first))
            )

    sampled = plain_seconds([job.unit for job in jobs if job.record])
    greedy = plain_seconds([job.unit for job in jobs if not job.record])
    busy = json.loads((scratch / "run/summary.json").read_text())["workers_busy"]
    _show("workers busy after start-up", f"{busy:.0%}")
    _show(
        "rollouts a second, with learning",
        f"{(sampled + greedy) / training:.0%} of plain",
    )
    _show("  not counting evaluation's rollouts", f"{sampled / training:.0%} of plain")


def _cpu_seconds() -> float:
    """Of this process and of all that it has started, whether ended or not."""
    family = [psutil.Process(), *psutil.Process().children(recursive=True)]
    return sum(sum(process.cpu_times()[:4]) for process in family)


def _lto_trials(clang: Clang, scratch: Path, repeats: int) -> None:
    """Rounds of inlining, with all their planning, against the link on its own."""
    # One at a time, as the plain link is: busy cores slow each other down.
    corpus, alone = Build("googletest", clang).corpus(), Resources(num_workers=1)
    workload = Workload([corpus], route="plugin", resources=alone)
    selection, compiler = workload.open()
    plain = trials = 0.0

    def link_plainly(argv: list[str], cwd: Path) -> str:
        nonlocal plain
        before = _cpu_seconds()
        printed = output_of(*argv, cwd=cwd)
        plain += _cpu_seconds() - before
        return printed

    with workload.collector(compiler) as collector:
        options = SearchOptions(Limits(max_compiles=10**6), scope=TUNE)
        engine = Engine(selection, collector, load_recipe("builtin"), scratch, options)
        state, counted = engine.state, collector.compiles
        lever = InliningLever(state, TuningFolder(scratch))
        (link,) = (episode.unit for episode in state.baseline.links.values())
        assert isinstance(link, Link)
        for number in range(repeats):
            before = _cpu_seconds()
            lever.run_round(np.random.default_rng(number))
            trials += _cpu_seconds() - before
            for _ in range(2):
                relink(link, clang, Path(tempfile.mkdtemp(dir=scratch)), link_plainly)
        ratio = trials / (collector.compiles - counted) / (plain / (2 * repeats))
    _show("a trial of inlining under full LTO", f"{ratio:.2f} x the plain link's CPU")


def _routes(build: Build, clang: Clang, scratch: Path, repeats: int) -> None:
    flag = output_of(
        *COMPILER_OPT, "flags", "--policy_path=builtin", f"--clang={clang.path}"
    )
    launcher = [*COMPILER_OPT, "launch", "--policy_path=builtin", "--"]
    cmake_line = output_of(
        *COMPILER_OPT, "export", "--policy_path=builtin", cwd=scratch
    )
    routes = {
        "plain": ([], []),
        "plugin": ([], shlex.split(flag)),
        "launcher": (launcher, []),
        "embedded": (
            [],
            [
                f"-fpass-plugin={build_embedded_plugin(cmake_line, scratch)}",
                *stack_flags([]),
            ],
        ),
    }

    def compile_by(route: str, command: Sequence[str], name: str) -> float:
        before, after = routes[route]
        argv = [*before, *command, *after, "-w", "-o", scratch / f"{name}.{route}.o"]
        return _seconds(output_of, *argv)

    entries = json.loads((build.folder / "compile_commands.json").read_text())
    commands = {Path(e["file"]).stem: shlex.split(e["command"]) for e in entries}
    seconds = dict.fromkeys(routes, 0.0)
    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        for name, command in commands.items():
            # Side by side, so that the machine's changes of pace fall on both.
            for pair, count in (
                (("plain", "plugin"), repeats),
                (("launcher", "embedded"), 1),
            ):
                for _ in range(count):
                    times = threads.map(compile_by, pair, [command] * 2, [name] * 2)
                    for route, taken in zip(pair, times, strict=True):
                        seconds[route] += taken / count
    (scratch / "empty.c").touch()
    empty = [clang.path, "-Oz", "-c", str(scratch / "empty.c")]
    plain, launched = (
        min(compile_by(route, empty, "empty") for _ in range(10))
        for route in ("plain", "launcher")
    )
    _show(
        "build from source with the plugin",
        f"{seconds['plugin'] / seconds['plain'] - 1:+.1%}",
    )
    _show(
        "build from source with the launcher",
        f"{seconds['launcher'] / seconds['plain'] - 1:+.1%}",
    )
    _show("launcher, for a file with no calls", f"{launched - plain:+.3f} s")
    _check_objects(list(commands), clang, scratch)


def _check_objects(names: Sequence[str], clang: Clang, scratch: Path) -> None:
    def objects(route: str) -> list[bytes]:
        return [(scratch / f"{name}.{route}.o").read_bytes() for name in names]

    # The plugin has a finer limit on the stack than these two can have.
    if objects("launcher") != objects("embedded"):
        raise UserError("The launcher and the embedded model give different objects.")
    changed = sum(map(bytes.__ne__, objects("plain"), objects("plugin")))
    own_main = ("gtest_main", "sample9_unittest", "sample10_unittest")
    linked = [scratch / f"{name}.plugin.o" for name in names if name not in own_main]
    output_of(clang.path, "--driver-mode=g++", *linked, "-o", scratch / "samples")
    verdict = output_of(scratch / "samples").splitlines()[-1]
    print(f"two routes agree on all {len(names)} objects; {changed} differ from -Oz")
    _show("the samples, built with them", verdict)


def _run(flags: argparse.Namespace) -> None:
    clang = identify("clang-22")
    build = Build("googletest", clang, "plain")
    corpus = build.corpus()
    with tempfile.TemporaryDirectory() as scratch:
        if flags.only in (None, "compiles"):
            _training_compiles(corpus, clang, flags.repeats)
        if flags.only in (None, "rounds"):
            _training_rounds(corpus, clang, Path(scratch))
        if flags.only in (None, "trials"):
            _lto_trials(clang, Path(tempfile.mkdtemp(dir=scratch)), flags.repeats)
        if flags.only in (None, "routes"):
            _routes(build, clang, Path(scratch), flags.repeats)


def main() -> int:
    parser = new_parser(None, __doc__)
    parser.add_argument("--repeats", type=positive_int, default=3)
    parser.add_argument("--only", choices=("compiles", "rounds", "trials", "routes"))
    return run_command(parser, None, _run)


if __name__ == "__main__":
    sys.exit(main())
