"""Decides where and when a loader's callbacks run.

    the library:  read -> raw_filter -> shuffle -> decode -> early steps -> mix, pad, batch
    Python:       -> the other steps -> collate -> batch_map

A step that can leave a sample out must be *early*: the library then fills or pads the batch, and
keeps the state, as for its own filters. With workers, it starts samples two batches ahead, and they
go to the workers in chunks. All that follows is one job for each item, so a sample that needs no
early step makes just one trip to a worker.

Only the iterating thread calls the library. It hands out jobs just before it yields an item, and
the workers do them during the training step.
"""

import collections
import dataclasses
import functools
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from shardfeed import _options
from shardfeed._callbacks.collate import Collator
from shardfeed._callbacks.steps import Callbacks, Step, Task, keeping_generators
from shardfeed._callbacks.workers import Job, Pool, Worker
from shardfeed._frameworks.topology import worker_topology
from shardfeed.errors import DataWarning, UsageError, warn_caller

# The forms of the library's items; see loader.c.
AS_SAMPLE, AS_TASKS, AS_COLUMNS, AS_TASK_OF_COLUMNS = range(4)

_MAX_CHUNK = 32  # samples in one job of early steps
_SAMPLES_PER_WORKER = 4  # that are under way, at the least


@dataclasses.dataclass(frozen=True)
class Settings:
    """Loader's keywords for callbacks, apart from those that become steps."""

    raw_filter: Callable[[dict[str, Any]], object] | None
    collate_fn: Callable[[list[Any]], Any] | None
    batch_map: Callable[[Any], Any] | None
    workers: int
    mode: str

    def check(self, batch_size: int) -> None:
        if self.mode not in ("thread", "process"):
            raise UsageError(f'`map_mode` cannot be {self.mode!r}: it takes "thread" or "process"')
        if not isinstance(self.workers, int) or not 0 <= self.workers <= 1024:
            raise UsageError(f"`map_workers` cannot be {self.workers!r}: it takes 0 to 1024")
        if (self.collate_fn or self.batch_map) and not batch_size:
            raise UsageError("`collate_fn` and `batch_map` work on batches; set `batch_size`")


def _form_of(makes_items: bool, settings: Settings, batch_size: int) -> int:
    if makes_items:
        return AS_TASKS
    if settings.batch_map:
        return AS_TASK_OF_COLUMNS
    return AS_COLUMNS if batch_size else AS_SAMPLE


def _run_chunk(tasks: list[Task], worker: Worker) -> None:
    wanted = [task for task in tasks if task.is_wanted]
    if wanted:
        for task, done in zip(wanted, worker.call("run_early_steps", wanted), strict=True):
            task.copy_progress(done)


def _make_item(callbacks: Callbacks, tasks: list[Task], worker: Worker) -> Any:
    """Collation alone is not worth a trip to another process."""
    for task in tasks:
        if task.error is not None:
            raise task.error
    if callbacks.has_user_work(tasks):
        return worker.call("make_item", tasks)
    return callbacks.make_item(tasks)


def _warn_if_padding_is_unmarked(tasks: list[Task], item: Any) -> None:
    if isinstance(item, Mapping) and "__padding__" in item:
        return
    if any([task.is_padding for task in tasks]):
        message = (
            "this batch has padding, which is marked only if `map` returns dicts, "
            "and if any `collate_fn` or `batch_map` keeps `__padding__`"
        )
        warn_caller(DataWarning(message))


class Scheduler:
    """The callbacks and the workers of one of the library's loaders."""

    def __init__(
        self, steps: list[Step], settings: Settings, framework: str, options: Mapping[str, Any]
    ) -> None:
        self._batch_size = batch_size = _options.usual_batch_size(options)
        settings.check(batch_size)
        self._raw_filter = settings.raw_filter
        self._skips_errors = bool(_options.number(options, "on-error"))
        is_watched = bool(_options.number(options, "mode"))
        self._forks = settings.mode == "process"
        has_work = steps or settings.collate_fn or settings.batch_map
        in_data_loader = bool(worker_topology())  # which may have no children
        self._workers = settings.workers if has_work and not (self._forks and in_data_loader) else 0

        self.makes_items = bool(settings.collate_fn) or any([not s.is_filter for s in steps])
        self.form = _form_of(self.makes_items, settings, batch_size)
        self._filter_end = max([i + 1 for i, s in enumerate(steps) if s.is_filter], default=0)
        all_are_early = self._skips_errors or (self._workers and (self._filter_end or is_watched))
        self._callbacks = Callbacks(
            steps,
            settings.collate_fn,
            settings.batch_map,
            collator=Collator(framework, options) if self.makes_items and batch_size else None,
            seeds_libraries=self._forks,
            early_steps=steps if all_are_early else steps[: self._filter_end],
            makes_items=self.makes_items,
        )

        # A watched directory may not have the next item for a long time, so none is taken early.
        self._items_ahead = 0 if is_watched else self._count_items_ahead(settings)
        self._chunk_size = min(max(batch_size // max(self._workers, 1), 1), _MAX_CHUNK)
        self._unsent: list[Task] = []  # started, and not yet part of a job
        self._pool: Pool | None = None
        self._own_nanoseconds = 0

        # An endless stream goes on after the batch that raised, so that batch must be completed.
        filters_batches = bool(self._filter_end and batch_size) and not is_watched
        self._defers_filter_errors = filters_batches and _options.repeats_endlessly(options)
        self._filter_error: Exception | None = None

    def _count_items_ahead(self, settings: Settings) -> int:
        if not self._workers:
            return 0
        maps_late = len(self._callbacks.early_steps) < len(self._callbacks.steps)
        if not self._batch_size:
            return _SAMPLES_PER_WORKER * self._workers if maps_late else 0
        if maps_late or settings.collate_fn or settings.batch_map:
            return self._workers + 1
        return 1 if self.makes_items else 0

    @property
    def hooks(self) -> tuple[Any, ...] | None:
        """What the extension calls, and how far it reads ahead; see callbacks.c."""
        has_early_steps = bool(self._callbacks.early_steps)
        if not (has_early_steps or self._raw_filter or self.form in (AS_TASKS, AS_TASK_OF_COLUMNS)):
            return None
        starts_ahead = has_early_steps and self._workers
        samples_ahead = max(2 * self._batch_size, _SAMPLES_PER_WORKER * self._workers)
        return (
            Task,
            self._finish_raw if self._raw_filter else None,
            self._unsent.append if starts_ahead else None,
            self._finish if has_early_steps else None,
            min(samples_ahead, 1 << 24) if starts_ahead else 0,
            self._items_ahead,
        )

    @property
    def nanoseconds(self) -> int:
        """The time in callbacks, over all workers."""
        return self._own_nanoseconds + (self._pool.nanoseconds if self._pool else 0)

    def owns_this_thread(self) -> bool:
        return self._pool is not None and self._pool.owns_this_thread()

    def stop(self) -> None:
        """Ends the workers. Any thread may call it."""
        self._callbacks.is_stopped = True
        if self._pool is not None:
            self._pool.close()

    def _run_here(self, function: Callable[..., Any], *arguments: Any) -> Any:
        start = time.perf_counter_ns()
        try:
            if self._forks:
                return keeping_generators(function, *arguments)
            return function(*arguments)
        finally:
            self._own_nanoseconds += time.perf_counter_ns() - start

    def _message_if_skipped(self, error: Exception, name: str) -> bytes | None:
        """What the library reports as it applies `on_error`; or None if the error is raised."""
        if not self._skips_errors or isinstance(error, MemoryError | UsageError):
            return None
        summary = traceback.format_exception_only(error)[0].strip()
        return f"`{name}` raised {summary}".encode(errors="backslashreplace")

    def _finish_raw(self, task: Task) -> bool | bytes:
        assert self._raw_filter is not None
        step = Step("raw_filter", self._raw_filter, is_filter=True)
        self._run_here(self._callbacks.run_steps, task, [step])
        if task.error is None:
            return task.is_kept
        if message := self._message_if_skipped(task.error, step.name):
            return message
        raise task.error

    def _finish(self, task: Task) -> bool | bytes:
        """Whether to keep the sample; or the message of an error to skip."""
        if self._pool is None:
            self._run_here(self._callbacks.run_steps, task, self._callbacks.early_steps)
        else:
            if task.job is None or not task.job.is_done:
                self._send_chunks(self._pool, all_of_them=task.job is None)
            assert task.job is not None
            self._pool.wait_for(task.job)
        if task.error is None:
            return task.is_kept
        name = self._callbacks.steps[task.steps_done].name
        if message := self._message_if_skipped(task.error, name):
            return message
        if task.steps_done >= self._filter_end:
            return True  # a map's error is raised in place of its item
        if not self._defers_filter_errors:
            raise task.error
        if self._filter_error is None:
            self._filter_error = task.error
        return True

    def _raise_filter_error(self, native: Iterator[Any]) -> Iterator[Any]:
        for item in native:
            if self._filter_error is not None:
                break
            yield item
        if self._filter_error is not None:
            raise self._filter_error

    def _send_chunks(self, pool: Pool, all_of_them: bool) -> None:
        while len(self._unsent) >= (1 if all_of_them else self._chunk_size):
            chunk = self._unsent[: self._chunk_size]
            del self._unsent[: self._chunk_size]
            job = pool.submit(functools.partial(_run_chunk, chunk))
            for task in chunk:
                task.job = job

    def items(self, native: Iterator[Any]) -> Iterator[Any]:
        """Turns the library's items into the caller's. The workers start with the first call.

        That is before the library has read anything, so no fork finds its threads at work.
        """
        if self._workers and self._pool is None:
            self._pool = Pool(self._callbacks, self._workers, self._forks)
        if self._defers_filter_errors:
            native = self._raise_filter_error(native)
        if self.form in (AS_SAMPLE, AS_COLUMNS):
            return native if self._pool is None else self._keep_busy(self._pool, native)
        if self._pool is None:
            return self._make_here(native)
        return self._make_in_workers(self._pool, native)

    def _keep_busy(self, pool: Pool, native: Iterator[Any]) -> Iterator[Any]:
        for item in native:
            self._send_chunks(pool, all_of_them=False)
            yield item

    def _make_here(self, native: Iterator[list[Task]]) -> Iterator[Any]:
        for tasks in native:
            item = self._run_here(self._callbacks.make_item, tasks)
            if self._batch_size:
                _warn_if_padding_is_unmarked(tasks, item)
            yield item

    def _submit_item(self, pool: Pool, tasks: list[Task]) -> Job:
        make = functools.partial(_make_item, self._callbacks, tasks)
        if self._batch_size or self._callbacks.has_user_work(tasks):
            return pool.submit(make)
        return Job.with_result(tasks[0].value)

    def _make_in_workers(self, pool: Pool, native: Iterator[list[Task]]) -> Iterator[Any]:
        """An exception from the library waits until the items before it have been yielded."""
        jobs: collections.deque[tuple[list[Task], Job]] = collections.deque()
        ending: Exception | None = None
        try:
            while True:
                while ending is None and len(jobs) <= self._items_ahead:
                    try:
                        tasks = next(native)
                    except Exception as error:
                        ending = error
                    else:
                        jobs.append((tasks, self._submit_item(pool, tasks)))
                if not jobs:
                    break
                self._send_chunks(pool, all_of_them=False)
                tasks, job = jobs.popleft()
                item = pool.wait_for(job)
                if self._batch_size:
                    _warn_if_padding_is_unmarked(tasks, item)
                yield item
        finally:
            for _, job in jobs:
                job.work = None
        if ending is not None and not isinstance(ending, StopIteration):
            raise ending
