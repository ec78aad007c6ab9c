"""A pool of threads that run a loader's callbacks, themselves or each through a process of its own.

Ctrl-C can land anywhere in the iterating thread, so that thread never holds a lock that a worker
needs. An idle worker refers to none of the user's objects, so a forgotten loader is collected.
"""

import atexit
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable, Iterable
from typing import Any, Protocol, Self

from shardfeed._callbacks.process import POLL_SECONDS, Process, holding_ctrl_c
from shardfeed._callbacks.steps import Callbacks, Task
from shardfeed.errors import CancelledError

_JOIN_SECONDS = 2.0  # how long closing waits for callbacks that are running in threads


class Worker(Protocol):
    nanoseconds: int  # spent in call()

    def call(self, method: str, tasks: list[Task]) -> Any:
        """Runs a method of Callbacks."""

    def close(self) -> None: ...


class _InThread:
    def __init__(self, callbacks: Callbacks) -> None:
        self._callbacks = weakref.proxy(callbacks)
        self.nanoseconds = 0

    def call(self, method: str, tasks: list[Task]) -> Any:
        start = time.perf_counter_ns()
        try:
            return getattr(self._callbacks, method)(tasks)
        finally:
            self.nanoseconds += time.perf_counter_ns() - start

    def close(self) -> None:
        pass


class Job:
    def __init__(self, work: Callable[[Worker], Any] | None) -> None:
        self.work = work  # setting it to None cancels a job that has not begun
        self.result: Any = None
        self.error: BaseException | None = None
        self.is_done = False
        self.unfinished = threading.Lock()  # held until it is done
        self.unfinished.acquire()

    @classmethod
    def with_result(cls, result: Any) -> Self:
        job = cls(None)
        job.result, job.is_done = result, True
        return job

    def run(self, worker: Worker) -> None:
        work, self.work = self.work, None
        try:
            self.result = work(worker) if work else None
        except BaseException as error:
            self.error = error
        self.is_done = True
        self.unfinished.release()


def _serve(jobs: queue.SimpleQueue[Job | None], stopped: threading.Event, worker: Worker) -> None:
    try:
        while (job := jobs.get()) and not stopped.is_set():
            job.run(worker)
            del job
    finally:
        jobs.put(None)  # for the next thread
        worker.close()


def _stop(jobs: queue.SimpleQueue[Job | None], stopped: threading.Event, owner: int) -> None:
    if os.getpid() == owner:
        stopped.set()
        jobs.put(None)


def _join(threads: Iterable[threading.Thread]) -> None:
    deadline = time.monotonic() + _JOIN_SECONDS
    for thread in threads:
        if thread.is_alive() and thread is not threading.current_thread():
            thread.join(max(deadline - time.monotonic(), 0))


_all_pools: weakref.WeakSet["Pool"] = weakref.WeakSet()
_all_threads: weakref.WeakSet[threading.Thread] = weakref.WeakSet()


@atexit.register
def _close_all() -> None:
    """A thread that is still inside PyTorch when the interpreter ends aborts the process."""
    for pool in list(_all_pools):
        pool.stop()
    _join(list(_all_threads))


class Pool:
    def __init__(self, callbacks: Callbacks, size: int, forks: bool) -> None:
        self._callbacks = callbacks
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._stopped = threading.Event()
        self._stop_threads = weakref.finalize(self, _stop, self._jobs, self._stopped, os.getpid())
        _all_pools.add(self)

        # Every fork comes before the first of these threads.
        self._workers: list[Worker] = []
        try:
            with holding_ctrl_c():
                for _ in range(size):
                    worker = Process(callbacks, self._stopped) if forks else _InThread(callbacks)
                    self._workers.append(worker)
        except BaseException:
            for started in self._workers:
                started.close()
            raise
        self._threads = [
            threading.Thread(
                target=_serve, args=(self._jobs, self._stopped, each), name="shardfeed", daemon=True
            )
            for each in self._workers
        ]
        for thread in self._threads:
            _all_threads.add(thread)
            thread.start()

    @property
    def nanoseconds(self) -> int:
        return sum([worker.nanoseconds for worker in self._workers])

    def owns_this_thread(self) -> bool:
        return threading.current_thread() in self._threads

    def submit(self, work: Callable[[Worker], Any]) -> Job:
        job = Job(work)
        self._jobs.put(job)
        return job

    def wait_for(self, job: Job) -> Any:
        """Returns the job's result, or raises its exception."""
        while not job.is_done:
            if self._stopped.is_set():
                raise CancelledError("the loader was closed")
            job.unfinished.acquire(timeout=POLL_SECONDS)
        if job.error is not None:
            raise job.error
        return job.result

    def stop(self) -> None:
        self._callbacks.is_stopped = True
        self._stop_threads()

    def close(self) -> None:
        self.stop()
        _join(self._threads)
