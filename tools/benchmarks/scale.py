"""Measures training on a cluster, on a huge corpus, and over a long run.

The cluster is a real Dask scheduler and its workers, on this machine's loopback.
"""

import contextlib
import json
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import distributed
import numpy as np
import psutil
from builds import COMPILER_OPT, Build, output_of
from sizes import REAL_PROGRAMS
from stand_in import StandIn, record

from compiler_opt.base.command import available_cores, new_parser, run_command
from compiler_opt.base.errors import UserError
from compiler_opt.base.gin_files import parse_gin
from compiler_opt.base.scratch import private_scratch
from compiler_opt.build.workload import Workload
from compiler_opt.corpus.corpus import Module, write_description
from compiler_opt.rl.tf.start import start_tensorflow
from compiler_opt.rl.train_eval import train_eval
from compiler_opt.toolchain.probe import choose_clang

_SLOTS_A_MACHINE = 25


def _workload(name: str) -> Workload:
    program = REAL_PROGRAMS[name]
    corpus = Build(program.recipe, choose_clang(None, 22).clang, "plain").corpus()
    return Workload([corpus], [program.name])


def _train_command(corpus: Path, root: Path, **settings: object) -> list[str]:
    bindings = [f"--gin_bindings=train_eval.{k}={v}" for k, v in settings.items()]
    return [
        *COMPILER_OPT,
        "train",
        f"--data_path={corpus}",
        f"--root_dir={root}",
        *bindings,
    ]


def _linked_corpus(modules: Sequence[Module], count: int) -> Path:
    """A corpus of `count` modules, each a link to one of `modules`."""
    root = Path(tempfile.mkdtemp())
    names = [f"{number // 1000}/{number}" for number in range(count)]
    for number, name in enumerate(names):
        bitcode = modules[number % len(modules)].bitcode
        (root / name).parent.mkdir(exist_ok=True)
        os.symlink(bitcode, f"{root}/{name}.bc")
        os.symlink(bitcode.with_suffix(".cmd"), f"{root}/{name}.cmd")
    write_description(root, names)
    return root


@contextlib.contextmanager
def _cluster(workers: int, threads: int) -> Iterator[tuple[str, list[psutil.Popen]]]:
    """The scheduler's address, and the processes, of which it is the first."""
    file = Path(tempfile.mkdtemp(), "scheduler.json")
    flags = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
    roles = [["scheduler", "--port=0"]]
    roles += [
        ["worker", f"--nthreads={threads}", "--no-nanny", "--memory-limit=0"]
    ] * workers
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join([str(Path(__file__).parent), *sys.path]),
        # Sampling a hundred sleeping threads would take much of a core.
        "DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED": "False",
    }
    with contextlib.ExitStack() as stack:
        processes = []
        for role in roles:
            process = psutil.Popen(
                [
                    Path(sys.executable).with_name("dask"),
                    *role,
                    *flags,
                    f"--scheduler-file={file}",
                ],
                stderr=subprocess.DEVNULL,
                env=environment,
            )
            stack.callback(process.wait)
            stack.callback(process.kill)
            processes.append(process)
        with distributed.Client(scheduler_file=str(file), timeout=60) as client:
            client.wait_for_workers(workers, timeout=120)
            address = client.scheduler.address
        yield address, processes


def _rounds(root: Path) -> list[dict[str, Any]]:
    return list(map(json.loads, (root / "metrics.jsonl").read_text().splitlines()))


def _throughput() -> None:
    """Rounds 2 to 5 of the default recipe on googletest, which are alike either way."""
    (corpus,), rates = _workload("googletest").data_paths, []
    with _cluster(available_cores(), 1) as (address, _):
        for flags in ([], [f"--dask_scheduler={address}"]):
            root = Path(tempfile.mkdtemp())
            command = _train_command(corpus, root, num_policy_iterations=5)
            output_of(*command, "--program=samples", *flags)
            first, *_, last = _rounds(root)
            compiles, seconds = (last[k] - first[k] for k in ("compiles", "seconds"))
            rates.append(compiles / seconds)
    print(f"compiles a second: {rates[0]:.2f} locally, {rates[1]:.2f} on Dask")


def _simulated() -> None:
    """The real trainer and Dask, with workers that sleep for gold's compile times."""
    selection, compiler = _workload("gold").open()
    recording = Path(tempfile.mkdtemp(), "recording")
    recording.write_bytes(pickle.dumps(record(selection.modules, compiler)))
    corpus = _linked_corpus(selection.modules, 10 * len(selection.modules))
    stand_in = StandIn(**vars(compiler), recording=recording)
    start_tensorflow()
    for workers in (100, 150):
        settings = {
            "num_modules": 2 * workers,
            "policy_lag": 4,
            "num_policy_iterations": 26,
        }
        parse_gin(
            ["ppo_nn_agent.gin"], [f"train_eval.{k}={v}" for k, v in settings.items()]
        )
        root = Path(tempfile.mkdtemp())
        with _cluster(workers // _SLOTS_A_MACHINE, _SLOTS_A_MACHINE) as (address, farm):
            workload = Workload([corpus], dask_scheduler=address)
            opened = workload.open()[0], stand_in
            processes = [psutil.Process(), *farm]
            before = [sum(process.cpu_times()[:2]) for process in processes]
            with (
                mock.patch.object(Workload, "open", return_value=opened),
                # The stand-ins' sizes must stay out of the user's cache.
                mock.patch.dict(os.environ, XDG_CACHE_HOME=tempfile.mkdtemp()),
            ):
                train_eval(workload, root)
            used = [
                sum(p.cpu_times()[:2]) - b
                for p, b in zip(processes, before, strict=True)
            ]
        log = recording.with_suffix(".slept")
        sleeps = np.loadtxt(log)
        log.unlink()
        # The middle leaves out the first rounds, which start together, and the end.
        middle, whole = (
            np.diff(sleeps.clip(start, end)).sum() / (end - start) / workers
            for start, end in (
                np.quantile(sleeps[:, 0], [0.2, 0.8]),
                (sleeps.min(), sleeps.max()),
            )
        )
        learning = sum(each["learn_seconds"] for each in _rounds(root))
        print(
            f"{workers} simulated workers: {middle:.0%} busy in the middle of the",
            f"run, and {whole:.0%} over all of it.",
            f"In {np.ptp(sleeps):.0f} s, learning took {learning:.0f} s.",
            f"CPU seconds: the trainer {used[0]:.0f}, the scheduler {used[1]:.0f},",
            f"the stand-ins {sum(used[2:]):.0f}.",
            flush=True,
        )


def _start_up() -> None:
    modules = _workload("libsass").open()[0].modules
    for count in (30_000, 300_000):
        command = _train_command(
            _linked_corpus(modules, count), Path(tempfile.mkdtemp())
        )
        start, times = time.monotonic(), []
        with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as trainer:
            for line in trainer.stderr:
                if line.startswith(("Round 1 has begun", "round   1")):
                    times.append(time.monotonic() - start)
                if len(times) == 2:
                    peak = _peak_megabytes(trainer.pid)
                    trainer.kill()
                    break
            else:
                raise UserError(f"Training failed: {line}")
        print(
            f"{count:,} modules: round 1 begins after {times[0]:.0f} s and ends after "
            f"{times[1]:.0f} s; the trainer's peak is {peak:,} MB",
            flush=True,
        )


def _peak_megabytes(pid: int) -> int:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) >> 10


def _long_run() -> None:
    """A thousand small rounds, on newlib's quick modules."""
    (corpus,), root = _workload("newlib").data_paths, Path(tempfile.mkdtemp())
    settings = {
        "num_modules": 2,
        "num_iterations": 1,
        "patience": None,
        "eval_every": 100,
    }
    command = _train_command(corpus, root, num_policy_iterations=1001, **settings)
    command += ["--program=firmware", "--gin_bindings=Rehearsal.num_steps=5"]
    command += ["--gin_bindings=Rehearsal.capacity=1000"]
    with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as trainer:
        for words in map(str.split, trainer.stderr):
            if words[:1] == ["round"] and int(words[1]) in (250, 500, 1000):
                disk = output_of("du", "-sk", root).split()
                memory = trainer.memory_info().rss >> 20
                print(
                    f"round {words[1]}: {memory} MB of memory, {disk[0]} kB of disk",
                    flush=True,
                )


_EXPERIMENTS = {
    "throughput": _throughput,
    "simulated": _simulated,
    "start_up": _start_up,
    "long_run": _long_run,
}


@private_scratch()
def main() -> int:
    parser = new_parser(None, __doc__)
    parser.add_argument("experiment", choices=_EXPERIMENTS)
    return run_command(parser, None, lambda flags: _EXPERIMENTS[flags.experiment]())


if __name__ == "__main__":
    sys.exit(main())
