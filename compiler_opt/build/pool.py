"""What runs jobs, and this machine's pool, whose workers never import TensorFlow."""

import concurrent.futures
import contextlib
import dataclasses
import gc
import multiprocessing
import multiprocessing.connection
import multiprocessing.util
import os
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Iterator
from typing import Protocol

from compiler_opt.build.compiler import Compiler
from compiler_opt.build.jobs import Failure, Job, JobResult, without_job

# A worker's matrices are tiny, and BLAS threads would only fight with clang.
_WORKER_ENVIRONMENT = {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}


class Pool(Protocol):
    """Starts jobs in order, for any thread. Results come without their job."""

    @property
    def num_workers(self) -> int:
        """How many compiles it can run at once, just now."""

    def submit(self, job: Job) -> concurrent.futures.Future[JobResult | Failure]: ...


@dataclasses.dataclass(frozen=True)
class _LocalPool:
    compiler: Compiler
    executor: concurrent.futures.Executor
    num_workers: int

    def submit(self, job: Job) -> concurrent.futures.Future[JobResult | Failure]:
        # This may start a worker, which takes on our mask until it can ignore Ctrl-C.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            return self.executor.submit(_run, self.compiler, job)
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _run(compiler: Compiler, job: Job) -> JobResult | Failure:
    return without_job(compiler.run(job))


@contextlib.contextmanager
def local_pool(compiler: Compiler, num_workers: int) -> Iterator[Pool]:
    """Workers that end with the block, or with this process however it dies."""
    os.environ.update(_WORKER_ENVIRONMENT)
    # Forking would copy TensorFlow into every worker.
    context = multiprocessing.get_context("spawn")
    lifeline, held = context.Pipe(duplex=False)
    pool = concurrent.futures.ProcessPoolExecutor(
        num_workers, context, _start_worker, (lifeline,)
    )
    try:
        yield _LocalPool(compiler, pool, num_workers)
    finally:
        held.close()
        # A worker may end halfway through sending a result. While we hold this end of
        # that pipe too, the executor waits for the other half.
        pool._result_queue._writer.close()  # type: ignore[attr-defined]
        pool.shutdown(cancel_futures=True)
        lifeline.close()


def _start_worker(lifeline: multiprocessing.connection.Connection) -> None:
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
    multiprocessing.util.Finalize(None, stop, exitpriority=0)
    threading.Thread(target=stop_when_released, daemon=True).start()
