"""A real scheduler and real workers, on loopback."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import distributed
import numpy as np
import pytest

from compiler_opt.build.builder import Builder
from compiler_opt.build.dask_worker import Cache
from compiler_opt.build.jobs import Job
from compiler_opt.build.shards import shards_of
from compiler_opt.build.workload import Workload
from compiler_opt.problems.known import problem_named
from compiler_opt.recipe.policy import CODE_PROBLEMS, NO_NETWORKS
from compiler_opt.recipe.recipe import Recipe
from compiler_opt.recipe.storage import policy_hash
from compiler_opt.rl.state.checkpoint import load_checkpoint
from tests.support import (
    COMPILER_OPT,
    DATA,
    bindings,
    cli,
    constant_policy,
    crowded,
    evaluate,
    run,
    script,
)

DASK = Path(sys.executable).with_name("dask")


class Cluster:
    def __init__(self, folder, stack, *flags):
        self._folder, self._stack = folder, stack
        self._flags = ["--host=127.0.0.1", "--no-dashboard", *flags]
        self._flags += ["--dashboard-address=127.0.0.1:0"]
        self._flags += [f"--scheduler-file={folder}/scheduler.json"]
        self.scheduler = self._start("scheduler", "scheduler", "--port=0")
        self._wait_for("scheduler", "Scheduler at")
        written = folder / "scheduler.json"
        while not (written.exists() and written.read_text().rstrip().endswith("\n}")):
            time.sleep(0.1)
        self.address = json.loads(written.read_text())["address"]

    def _start(self, name, *argv, **environment):
        log = self._stack.enter_context((self._folder / f"{name}.log").open("w"))
        process = subprocess.Popen(
            [DASK, *argv, *self._flags],
            stderr=log,
            cwd=self._folder,
            env={**os.environ, "TMPDIR": str(self._folder), **environment},
        )
        self._stack.callback(process.wait)
        self._stack.callback(process.kill)
        return process

    def _wait_for(self, name, text):
        deadline = time.monotonic() + 120
        while text not in (printed := (self._folder / f"{name}.log").read_text()):
            assert time.monotonic() < deadline, printed
            time.sleep(0.1)

    def add_worker(self, name, **environment):
        flags = [f"--name={name}", "--nthreads=1", "--no-nanny"]
        worker = self._start(name, "worker", *flags, **environment)
        self._wait_for(name, "Registered to")
        return worker


@pytest.fixture
def cluster(tmp_path_factory):
    with contextlib.ExitStack() as stack:
        yield Cluster(tmp_path_factory.mktemp("cluster"), stack)


@pytest.mark.slow
@pytest.mark.endurance
def test_a_cluster_whose_workers_come_and_die_trains_the_local_policy(
    corpus, cluster, tmp_path
):
    # This path leads to the corpus only from the trainer's working folder.
    shutil.copytree(corpus, tmp_path / "corpus")
    train = [COMPILER_OPT, "train", "--data_path=/proc/self/cwd/corpus"]
    train += bindings(
        num_policy_iterations=6, num_iterations=4, eval_every=2, policy_lag=1
    )
    train += ["--gin_bindings=Rehearsal.num_steps=50"]
    doomed = cluster.add_worker("doomed")
    remote = [*train, "--root_dir=remote", f"--dask_scheduler={cluster.address}"]
    cold = {**os.environ, "XDG_CACHE_HOME": str(tmp_path / "cache")}
    shutil.copytree(plugins(corpus), tmp_path / "cache/compiler_opt/plugins")
    with subprocess.Popen(
        ["timeout", "-sKILL", "200", *remote],
        stderr=subprocess.PIPE,
        cwd=tmp_path,
        env=cold,
        text=True,
    ) as trainer:
        printed = ""
        for line in trainer.stderr:
            printed += line
            if line.split()[:2] == ["round", "1"]:
                doomed.kill()
                cluster.add_worker("late")
                cluster.add_worker("later")
    assert trainer.returncode == 0 and "warning" not in printed, printed

    run(
        *train[:2],
        f"--data_path={corpus}",
        *train[3:],
        "--root_dir=local",
        cwd=tmp_path,
    )
    states = [
        load_checkpoint(tmp_path / n / "checkpoint.npz") for n in ("local", "remote")
    ]
    assert len({(policy_hash(s.policy), s.compiles, s.round) for s in states}) == 1


def plugins(corpus):
    return Workload([corpus]).open()[1].plugin.folder.parent


def test_a_worker_gets_each_thing_once_and_no_tensorflow(opened, cluster):
    (modules, compiler), policy = opened, constant_policy(True)
    cluster.add_worker("only")
    jobs = [Job(module, Recipe(policy)) for module in modules] * 3
    with Workload(dask_scheduler=cluster.address).collector(compiler) as collector:
        sizes = [episode.size for episode in collector.run(jobs)]
    assert sizes == [compiler.run(job).size for job in jobs[:3]] * 3

    def facts(dask_worker):
        return dask_worker.compiler_opt_site.cache.received, "tensorflow" in sys.modules

    with distributed.Client(cluster.address) as client:
        # Three modules, one policy, and the plugin's two libraries.
        assert list(client.run(facts).values()) == [(6, False)]


@pytest.mark.slow
def test_a_worker_answers_the_register_allocator_as_this_machine_does(
    cluster, tmp_path
):
    cluster.add_worker("only")
    workload = Workload(
        [crowded(tmp_path).capture().corpus], dask_scheduler=cluster.address
    )
    selection, compiler = workload.open()
    with workload.collector(compiler) as collector:
        (shard,) = shards_of(Builder(selection, collector).build(Recipe(), shards=True))
        for name in CODE_PROBLEMS:
            problem = problem_named(name, compiler.capabilities.clang)
            job = problem.exploring(shard, NO_NETWORKS, 2, np.random.default_rng(0))
            there, here = collector.run([job])[0].finding, compiler.run(job).finding
            assert here.rewards.any() and (here.rewards == there.rewards).all()


@pytest.mark.slow
def test_evaluate_and_tune_agree_with_local_runs_and_refuse_another_clang(
    cluster, always, tmp_path
):
    # One path, which means clang 22 to some processes and clang 19 to others.
    clang = script(
        tmp_path / "clang", f'exec {shutil.which("clang-22")[:-2]}${{V:-22}} "$@"'
    )
    corpus, flags = DATA / "formats/corpus_v1", [f"--clang={clang}"]
    remote = [*flags, f"--dask_scheduler={cluster.address}"]
    tune = [
        "tune",
        f"--data_path={corpus}",
        f"--policy_path={always}",
        "--max_compiles=40",
    ]
    cluster.add_worker("stale", V="19", PATH=str(tmp_path))
    error = cli(*tune, *remote, f"--output_dir={tmp_path}/no", status=1).stderr
    assert "worker stale is refused" in error and "clang version 19" in error

    cluster.add_worker("good")
    assert evaluate(corpus, always, *remote) == evaluate(corpus, always, *flags)
    here, there = (
        cli(*tune, *more, f"--output_dir={tmp_path}/{len(more)}").stdout
        for more in (flags, remote)
    )
    assert here.replace(f"{tmp_path}/1", f"{tmp_path}/2") == there


@pytest.mark.slow
@pytest.mark.endurance
def test_a_cluster_that_is_empty_or_gone_is_an_error(cluster, corpus):
    command = ["evaluate", f"--data_path={corpus}", "--policy_path=builtin"]
    command += [f"--dask_scheduler={cluster.address}"]
    impatient = "--gin_bindings=resources.worker_wait_minutes=0.02"
    error = cli(*command, impatient, status=1).stderr
    assert error.count("Waiting up to") == 1 and "no usable worker" in error
    with subprocess.Popen(
        ["timeout", "-sKILL", "200", COMPILER_OPT, *command],
        stderr=subprocess.PIPE,
        text=True,
    ) as waiting:
        next(line for line in waiting.stderr if line.startswith("Compiling"))
        cluster.scheduler.kill()
        assert "error: The Dask cluster" in waiting.stderr.read()
    assert "Cannot reach" in cli(*command, status=1).stderr


def test_a_scheduler_of_another_release_is_named(corpus, tmp_path):
    pretence = "--preload=import distributed as d; d.versions.version = lambda _: '2.1'"
    with contextlib.ExitStack() as stack:
        error = cli(
            "evaluate",
            f"--data_path={corpus}",
            "--policy_path=builtin",
            f"--dask_scheduler={Cluster(tmp_path, stack, pretence).address}",
            "--gin_bindings=resources.worker_wait_minutes=0.001",
            status=1,
        ).stderr
    assert "The scheduler has Dask 2.1." in error
    assert f"pip install distributed=={distributed.__version__}" in error


@pytest.mark.slow
def test_tls_works_through_dasks_own_settings(corpus, always, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test".split()
    run(*request, "-keyout", key, "-out", certificate)
    security = [
        f"--tls-ca-file={certificate}",
        f"--tls-cert={certificate}",
        f"--tls-key={key}",
    ]
    settings = {"CA_FILE": certificate, "CLIENT__CERT": certificate, "CLIENT__KEY": key}
    environment = {
        f"DASK_DISTRIBUTED__COMM__TLS__{k}": str(v) for k, v in settings.items()
    }
    with contextlib.ExitStack() as stack:
        cluster = Cluster(tmp_path, stack, "--protocol=tls", *security)
        cluster.add_worker("secure")
        flags = [f"--data_path={corpus}", f"--dask_scheduler={cluster.address}"]
        done = cli("evaluate", *flags, f"--policy_path={always}", env=environment)
    assert "Cluster: tls://" in done.stderr and "smaller" in done.stdout


def test_the_cache_drops_the_least_recently_used_but_not_from_under_a_job(tmp_path):
    cache = Cache(tmp_path / "cache")
    for key in "ab":
        cache.store(key, b"12345", limit_bytes=10)
    assert cache.lend({tmp_path / "lent": "a"}) == ([], 0)
    cache.store("c", b"12345", limit_bytes=10)
    assert sorted(os.listdir(cache.folder)) == ["a", "c"]
    cache.store("d", b"1234567890", limit_bytes=10)
    assert cache.lend({tmp_path / "again": "a"}) == (["a"], 3)
    assert (tmp_path / "lent").read_bytes() == b"12345"
