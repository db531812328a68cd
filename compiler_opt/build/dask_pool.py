"""A pool on an existing Dask cluster (docs/cluster.md)."""

import asyncio
import concurrent.futures
import contextlib
import dataclasses
import functools
import logging
import os
import pickle
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import distributed

from compiler_opt.base.console import note, warn
from compiler_opt.base.errors import UserError
from compiler_opt.base.files import digest
from compiler_opt.base.scratch import disk_full, is_out_of_space
from compiler_opt.build import dask_worker
from compiler_opt.build.cache import source_digest
from compiler_opt.build.compiler import Compiler
from compiler_opt.build.dask_worker import Missing, Order
from compiler_opt.build.jobs import Failure, Job, JobResult
from compiler_opt.build.pool import Pool
from compiler_opt.build.resources import Resources
from compiler_opt.recipe.policy import Policy

_CONNECT_SECONDS, _POLL_SECONDS = 10, 0.5
_ATTEMPTS = 20
_REMEMBERED_SENDS = 20_000
_SAME_DASK = (
    "Install the same release on the scheduler and its workers: "
    f"pip install distributed=={distributed.__version__}"
)


@contextlib.contextmanager
def dask_pool(compiler: Compiler, address: str, resources: Resources) -> Iterator[Pool]:
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    # Workers need no more than our own package to match, and `admit` checks that.
    warnings.filterwarnings("ignore", module="distributed")
    started = concurrent.futures.Future[_DaskPool]()

    async def serve() -> None:
        try:
            pool = _DaskPool(compiler, address, resources, await _connect(address))
        except UserError as error:
            started.set_exception(error)
        else:
            await pool.serve(started)

    thread = threading.Thread(target=lambda: asyncio.run(serve()), daemon=True)
    thread.start()
    pool = started.result()
    try:
        yield pool
    finally:
        pool.close()
        thread.join(_CONNECT_SECONDS)


async def _connect(address: str) -> Any:
    try:
        return await distributed.Client(
            address, asynchronous=True, timeout=_CONNECT_SECONDS, set_as_default=False
        )
    except Exception as error:
        if not isinstance(error, OSError | ValueError):
            raise UserError(
                f"{address} answers, but not as our Dask does ({error!r}). {_SAME_DASK}"
            ) from None
        raise UserError(
            f"Cannot reach a Dask scheduler at {address} ({error}). Start one with "
            "`dask scheduler`, and give the address that it prints."
        ) from None


@functools.lru_cache(maxsize=32)
def _pickled(policy: Policy) -> tuple[str, bytes]:
    content = pickle.dumps(dataclasses.replace(policy))  # Less its cached values.
    return digest(content), content


@functools.lru_cache(maxsize=4096)
def _file_key(path: Path) -> str:
    return digest(path.read_bytes())


class _DaskPool:
    """Apart from `submit` and `close`, it runs on the thread of its event loop."""

    def __init__(
        self, compiler: Compiler, address: str, resources: Resources, client: Any
    ) -> None:
        self._compiler, self._address = compiler, address
        self._resources, self._client = resources, client
        self._loop = asyncio.get_running_loop()
        self._ticket = f"compiler_opt-{os.urandom(6).hex()}"
        self.num_workers = 0
        self._admitted: set[str] = set()
        self._examined: dict[str, asyncio.Task[None]] = {}
        self._sends: dict[tuple[str, int, str], asyncio.Task[None]] = {}
        # Jobs wait here and not on a busy worker, so that they start in order.
        self._places, self._num_places = asyncio.Semaphore(0), 0
        self._jobs: set[asyncio.Task[Any]] = set()
        self._ending = asyncio.Event()
        self._error: UserError | None = None
        self._mismatch = ""

    def submit(self, job: Job) -> concurrent.futures.Future[JobResult | Failure]:
        return asyncio.run_coroutine_threadsafe(self._run(job), self._loop)

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._ending.set)

    async def serve(self, started: concurrent.futures.Future["_DaskPool"]) -> None:
        watcher = asyncio.create_task(self._watch(started))
        await self._ending.wait()
        for task in (watcher, *self._jobs):
            task.cancel()
        await self._client.close()

    async def _watch(self, started: concurrent.futures.Future["_DaskPool"]) -> None:
        """Follows the workers as they come and go, until the cluster is of no use."""
        try:
            await self._check_scheduler()
            await self._count_workers()
            await asyncio.gather(*self._examined.values())
            if self._examined and not self._admitted:
                raise UserError("Every Dask worker was refused; see above.")
            await self._count_workers()
            note(f"Cluster: {self._address}, with room for {self.num_workers} compiles")
            started.set_result(self)
            minutes, last_seen = self._resources.worker_wait_minutes, time.monotonic()
            had_workers = True
            while time.monotonic() - last_seen < 60 * minutes:
                if had_workers and not self.num_workers:
                    note(f"Waiting up to {minutes:g} minutes for a Dask worker...")
                had_workers = bool(self.num_workers)
                await asyncio.sleep(_POLL_SECONDS)
                await self._count_workers()
                last_seen = time.monotonic() if self.num_workers else last_seen
            raise UserError(
                f"{self._address} has had no usable worker for {minutes:g} minutes. "
                "Start some with `dask worker`, or raise resources.worker_wait_minutes."
            )
        except Exception as error:
            self._error = self._explained(error)
        for task in self._jobs:
            task.cancel()
        if not started.done():
            started.set_exception(self._error)
            self._ending.set()

    async def _check_scheduler(self) -> None:
        """Dask's messages change from one release to the next."""
        versions = self._client.scheduler.versions(packages=[])
        found = await asyncio.wait_for(versions, _CONNECT_SECONDS)
        if (theirs := found["packages"]["distributed"]) != distributed.__version__:
            self._mismatch = f"The scheduler has Dask {theirs}. {_SAME_DASK}"
            warn(f"Dask's releases may not work together. {self._mismatch}")

    def _explained(self, error: BaseException) -> UserError:
        if isinstance(error, UserError):
            return error
        if is_out_of_space(str(error)):
            return disk_full("a Dask worker's --local-directory")
        fix = self._mismatch or "Once it is back, run the same command again."
        return UserError(
            f"The Dask cluster at {self._address} failed ({error!r}). {fix}"
        )

    async def _count_workers(self) -> None:
        threads = await asyncio.wait_for(self._client.nthreads(), 6 * _CONNECT_SECONDS)
        self._admitted &= threads.keys()
        self._examined = {
            worker: self._examined.get(worker)
            or asyncio.create_task(self._admit(worker))
            for worker in threads
        }
        self.num_workers = sum(threads[worker] for worker in self._admitted)
        # More than can run hide the trip to a worker and back, which is slow while the
        # learner holds the interpreter.
        while self._num_places < max(self.num_workers, 2 * self.num_workers - 2):
            self._places.release()
            self._num_places += 1

    async def _admit(self, worker: str) -> None:
        arguments = self._ticket, self._compiler, source_digest()
        try:
            replies = await self._client.run(
                dask_worker.admit, *arguments, workers=[worker]
            )
            name, problem = replies[worker]
        except Exception as error:
            name, problem = worker, f"it cannot run compiler_opt ({error!r})"
        if problem:
            warn(f"the Dask worker {name} is refused: {problem}.")
        else:
            self._admitted.add(worker)

    async def _run(self, job: Job) -> JobResult | Failure:
        task = asyncio.current_task()
        assert task
        self._jobs.add(task)
        try:
            if self._error:
                raise self._error
            async with self._places:
                return await self._place(job)
        except distributed.KilledWorker as error:
            return Failure(job, f"its workers keep dying: {error}")
        except (Exception, asyncio.CancelledError) as error:
            raise self._error or self._explained(error) from None
        finally:
            self._jobs.discard(task)

    async def _place(self, job: Job) -> JobResult | Failure:
        """Sends the job by name, and then whatever its worker turns out to lack."""
        plugin = self._compiler.plugin
        paths = [*job.unit.files, *(plugin.libraries if plugin else ())]
        files = {path: _file_key(path) for path in paths}
        readers: dict[str, Callable[[], bytes]] = {
            key: path.read_bytes for path, key in files.items()
        }
        policy_key, policy = (
            _pickled(job.recipe.policy) if job.recipe.policy else (None, b"")
        )
        readers[policy_key or ""] = lambda: policy
        recipe = dataclasses.replace(job.recipe, policy=None)
        order = Order(
            self._ticket, dataclasses.replace(job, recipe=recipe), policy_key, files
        )
        pickled, supplied = pickle.dumps(order), set[str]()
        for _ in range(_ATTEMPTS):
            while not self._admitted:
                await asyncio.sleep(_POLL_SECONDS)
            result = await self._try(
                pickled, set(supplied & self._admitted or self._admitted)
            )
            if isinstance(result, JobResult | Failure):
                return result
            if result and not result.keys:  # A new worker, at an old one's address.
                self._admitted.discard(result.worker)
                self._examined.pop(result.worker, None)
            elif result:
                supplied = {result.worker}
                for key in result.keys:
                    await self._send(result, key, readers[key])
        raise UserError(
            f"{job.unit.name} was sent {_ATTEMPTS} times. Either its workers keep "
            "dying, or their cache is too small: raise resources.worker_cache_gb."
        )

    async def _try(
        self, order: bytes, workers: set[str]
    ) -> JobResult | Failure | Missing | None:
        """Dask moves it on when one of `workers` dies. None means that all have."""
        future = self._client.submit(
            dask_worker.fill, order, pure=False, workers=list(workers)
        )
        result = asyncio.ensure_future(future.result())
        try:
            while workers & self._admitted:
                if (await asyncio.wait([result], timeout=2 * _POLL_SECONDS))[0]:
                    return pickle.loads(result.result())
            return None
        finally:
            result.cancel()
            future.release()

    async def _send(self, to: Missing, key: str, read: Callable[[], bytes]) -> None:
        """Jobs that miss the same thing on the same worker share one transfer."""

        async def send() -> None:
            limit = self._resources.worker_cache_gb * 2**30
            try:
                await self._client.run(
                    dask_worker.store, key, read(), limit, workers=[to.worker]
                )
            except OSError as error:
                self._sends.pop(transfer, None)
                if is_out_of_space(str(error)) or error.filename:
                    raise  # Otherwise the worker has left, and another will ask.

        transfer = to.worker, to.epoch, key
        if transfer not in self._sends:
            self._sends[transfer] = asyncio.create_task(send())
            if len(self._sends) > _REMEMBERED_SENDS:
                del self._sends[next(iter(self._sends))]
        await self._sends[transfer]
