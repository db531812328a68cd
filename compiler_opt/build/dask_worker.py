"""What runs on a Dask worker, which sees none of the trainer's files."""

import collections
import dataclasses
import os
import pickle
import shutil
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import distributed

from compiler_opt.base.errors import UserError
from compiler_opt.build.cache import source_digest
from compiler_opt.build.compiler import Compiler
from compiler_opt.build.jobs import Failure, Job, JobResult, without_job
from compiler_opt.toolchain.clang import Clang, identify, installed_clangs

# The trainers whose compilers a worker remembers.
_TRAINERS = 64


@dataclasses.dataclass(frozen=True)
class Order:
    """A job whose large parts are named by the digests of their contents."""

    # Names the trainer, whose compiler the worker has been admitted with.
    ticket: str
    job: Job
    policy: str | None
    # By their paths on the trainer.
    files: Mapping[Path, str]


@dataclasses.dataclass(frozen=True)
class Missing:
    """What a worker needs before it can take an order: these keys, or admission."""

    worker: str
    keys: list[str]
    # Changes when the cache drops something, after which a key may be due again.
    epoch: int


class Cache:
    """Files by key. Beyond `limit_bytes`, the least recently used go."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.epoch, self.received = folder, 0, 0
        self._sizes = collections.OrderedDict[str, int]()
        self._bytes, self._lock = 0, threading.Lock()
        folder.mkdir(exist_ok=True)

    def store(self, key: str, content: bytes, limit_bytes: float) -> None:
        with self._lock:
            self.received += 1
            if key in self._sizes:
                return
            while self._sizes and self._bytes + len(content) > limit_bytes:
                oldest, size = self._sizes.popitem(last=False)
                (self.folder / oldest).unlink()
                self._bytes, self.epoch = self._bytes - size, self.epoch + 1
            (self.folder / key).write_bytes(content)
            self._sizes[key] = len(content)
            self._bytes += len(content)

    def lend(self, wanted: Mapping[Path, str]) -> tuple[list[str], int]:
        """Links files into place, safe from eviction, or else says which it lacks."""
        with self._lock:
            missing = [key for key in wanted.values() if key not in self._sizes]
            for path, key in wanted.items():
                if key in self._sizes:
                    self._sizes.move_to_end(key)
                if not missing:
                    os.link(self.folder / key, path)
            return missing, self.epoch


class _Site:
    """Our state on one worker. Dask deletes its folder, even after a crash."""

    def __init__(self, worker: Any) -> None:
        self.cache = Cache(Path(worker.local_directory, "compiler_opt"))
        self.compilers: dict[str, Compiler] = {}
        self.policies: dict[str, Any] = {}


def site(worker: Any) -> _Site:
    if not hasattr(worker, "compiler_opt_site"):
        worker.compiler_opt_site = _Site(worker)
    return worker.compiler_opt_site


def admit(
    ticket: str, compiler: Compiler, source: str, dask_worker: Any
) -> tuple[str, str | None]:
    """Returns the worker's name, and why it is refused if it is."""
    try:
        if source != source_digest():
            raise UserError("its compiler_opt is not the same as the trainer's")
        compilers = site(dask_worker).compilers
        compilers[ticket] = _localized(compiler)
    except UserError as error:
        return str(dask_worker.name), str(error)
    if len(compilers) > _TRAINERS:
        del compilers[next(iter(compilers))]
    return str(dask_worker.name), None


def _localized(compiler: Compiler) -> Compiler:
    clang = _same_clang(compiler.capabilities.clang)
    launcher = compiler.launcher and shutil.which(compiler.launcher)
    if compiler.launcher and not launcher:
        raise UserError(f"it lacks the launcher_path, {compiler.launcher}")
    return dataclasses.replace(
        compiler,
        capabilities=dataclasses.replace(compiler.capabilities, clang=clang),
        llvm_size=shutil.which(compiler.llvm_size or "") or clang.tool("llvm-size"),
    )


def _same_clang(wanted: Clang) -> Clang:
    """Looks at the trainer's path, and then on PATH."""
    found = [identify(wanted.path)] if shutil.which(wanted.path) else []
    if not found or found[0].identity != wanted.identity:
        found += installed_clangs()
    for clang in found:
        if clang.identity == wanted.identity:
            return clang
    has = "; ".join(dict.fromkeys(map(str, found))) or "no clang"
    raise UserError(f"it has {has}, and the trainer has {wanted.identity}")


def store(key: str, content: bytes, limit_bytes: float, dask_worker: Any) -> None:
    site(dask_worker).cache.store(key, content, limit_bytes)


def fill(pickled_order: bytes) -> bytes:
    """In bytes both ways, which Dask need not walk through, nor the scheduler load."""
    return pickle.dumps(_fill(pickle.loads(pickled_order)))


def _fill(order: Order) -> JobResult | Failure | Missing:
    worker = distributed.get_worker()
    here = site(worker)
    if not (compiler := here.compilers.get(order.ticket)):
        return Missing(worker.address, [], 0)
    with tempfile.TemporaryDirectory(dir=worker.local_directory) as name:
        folder = Path(name)
        local = {path: folder / path.name for path in order.files}
        wanted = {local[path]: key for path, key in order.files.items()}
        wanted |= {folder / "policy": order.policy} if order.policy else {}
        missing, epoch = here.cache.lend(wanted)
        if missing:
            return Missing(worker.address, missing, epoch)
        policy = order.policy and here.policies.get(order.policy)
        if order.policy and not policy:
            policy = pickle.loads((folder / "policy").read_bytes())
            here.policies = {order.policy: policy}
        if plugin := compiler.plugin:
            plugin = dataclasses.replace(plugin, folder=folder)
        recipe = dataclasses.replace(order.job.recipe, policy=policy or None)
        unit = order.job.unit.relocated(local)
        job = dataclasses.replace(order.job, unit=unit, recipe=recipe)
        return without_job(
            dataclasses.replace(compiler, plugin=plugin).run(job, folder)
        )
