"""Keeps compiles going in the background, and hands over their results in order."""

import collections
import concurrent.futures
import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from compiler_opt.build.collector import Collector
from compiler_opt.rl.state.checkpoint import PendingWork

T = TypeVar("T")


class PrefetchQueue(Generic[T]):
    """`waiting` is part of the checkpoint, so a resumed run starts them again.

    `work` gets a collector, an pending and its number, and must change no state.
    An pending's compiles count when it is taken, however early it finished.
    """

    def __init__(
        self,
        collector: Collector,
        work: Callable[[Collector, PendingWork, int], T],
        waiting: list[PendingWork],
        first_number: int = 0,
    ) -> None:
        self.waiting = waiting
        self._collector, self._work, self._number = collector, work, first_number
        self._started = collections.deque[
            tuple[Collector, concurrent.futures.Future[T]]
        ]()

    def add(self, pending: PendingWork) -> None:
        self.waiting.append(pending)
        self._start_all()

    def take(self) -> tuple[PendingWork, T]:
        """Waits for the oldest."""
        self._start_all()
        branch, future = self._started[0]
        result = future.result()
        self._started.popleft()
        self._collector.absorb(branch)
        return self.waiting.pop(0), result

    def _start_all(self) -> None:
        for pending in self.waiting[len(self._started) :]:
            branch, future = self._collector.branch(), concurrent.futures.Future[T]()
            arguments = future, branch, pending, self._number
            # An executor's threads would hold up the exit of a run that has stopped.
            threading.Thread(target=self._run, args=arguments, daemon=True).start()
            self._started.append((branch, future))
            self._number += 1

    def _run(
        self,
        future: concurrent.futures.Future[T],
        branch: Collector,
        pending: PendingWork,
        number: int,
    ) -> None:
        try:
            future.set_result(self._work(branch, pending, number))
        except BaseException as error:
            future.set_exception(error)
