"""What runs jobs, and this machine's pool, whose workers never import TensorFlow."""

import concurrent.futures
import contextlib
import gc
import multiprocessing
import multiprocessing.process
import multiprocessing.resource_tracker
import os
import shutil
import signal
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from multiprocessing.connection import Connection
from typing import Any, Protocol, TypeVar

from compiler_opt.build.compiler import Compiler
from compiler_opt.build.jobs import Failure, Job, JobResult, without_job

T = TypeVar("T")
# A worker's matrices are tiny, and BLAS threads would only fight with clang.
_WORKER_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


class Pool(Protocol):
    """Starts jobs in order, for any thread. Results come without their job."""

    @property
    def num_workers(self) -> int:
        """How many compiles it can run at once, just now."""

    def submit(self, job: Job) -> concurrent.futures.Future[JobResult | Failure]: ...


class _LocalPool:
    """Each thread owns one worker process, and the pipe to it.

    ProcessPoolExecutor has one pipe for all results, and hangs when a worker ends
    halfway through sending one.
    """

    def __init__(self, compiler: Compiler, num_workers: int) -> None:
        self._compiler, self.num_workers = compiler, num_workers
        # Forking would copy TensorFlow into every worker.
        self._context = multiprocessing.get_context("spawn")
        # Workers stop when the held end closes, as it does if this process dies.
        self._lifeline, self._held = self._context.Pipe(duplex=False)
        self._workers: list[multiprocessing.process.BaseProcess] = []
        self._of_thread = threading.local()
        self._threads = concurrent.futures.ThreadPoolExecutor(num_workers)
        # Starting this later would undo a thread's signal mask.
        multiprocessing.resource_tracker.ensure_running()

    def submit(self, job: Job) -> concurrent.futures.Future[JobResult | Failure]:
        return self.call(_run, self._compiler, job)

    def call(
        self, function: Callable[..., T], *args: Any
    ) -> concurrent.futures.Future[T]:
        return self._threads.submit(self._call_in_worker, function, args)

    def _call_in_worker(self, function: Callable[..., T], args: tuple[Any, ...]) -> T:
        if not hasattr(self._of_thread, "pipe"):
            self._of_thread.pipe = self._new_worker()
        try:
            self._of_thread.pipe.send((function, args))
            result = self._of_thread.pipe.recv()
        except (EOFError, OSError):
            raise concurrent.futures.BrokenExecutor from None
        if isinstance(result, Exception):
            raise result
        return result

    def _new_worker(self) -> Connection:
        # The worker takes on this mask, until it is ready to ignore Ctrl-C.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        ours, theirs = self._context.Pipe()
        with theirs:
            worker = self._context.Process(target=_serve, args=(theirs, self._lifeline))
            worker.start()
        self._workers.append(worker)
        return ours

    def close(self) -> None:
        self._held.close()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.join()
        self._lifeline.close()


def _run(compiler: Compiler, job: Job) -> JobResult | Failure:
    return without_job(compiler.run(job))


@contextlib.contextmanager
def local_pool(compiler: Compiler, num_workers: int) -> Iterator[_LocalPool]:
    """Workers that end with the block, or with this process however it dies."""
    os.environ.update(_WORKER_ENVIRONMENT)
    with contextlib.closing(_LocalPool(compiler, num_workers)) as pool:
        yield pool


def _serve(pipe: Connection, lifeline: Connection) -> None:
    scratch = tempfile.tempdir = tempfile.mkdtemp(prefix="compiler_opt.")

    def stop(*_: object) -> None:
        signal.signal(signal.SIGTERM, lambda *_: None)
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(0)  # The kernel then kills our clang.

    def stop_when_released() -> None:
        lifeline.poll(None)
        # The handler interrupts the main thread, so no job writes while it cleans.
        # Python misses a signal that comes just before a wait, so it is repeated.
        while True:
            signal.pthread_kill(main_thread, signal.SIGTERM)
            time.sleep(0.2)

    gc.set_threshold(200_000)  # Sizing makes many small tuples, and no cycles.
    main_thread = threading.get_ident()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the parent's to handle.
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    signal.signal(signal.SIGTERM, stop)
    threading.Thread(target=stop_when_released, daemon=True).start()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            pipe.send(_result_or_error(*pipe.recv()))
    stop()


def _result_or_error(function: Callable[..., object], args: tuple[Any, ...]) -> object:
    try:
        return function(*args)
    except Exception as error:
        error.add_note(traceback.format_exc())
        return error
