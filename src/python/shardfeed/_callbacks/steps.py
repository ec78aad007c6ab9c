"""Runs the user's callbacks on samples and batches, in whichever thread or process calls it."""

import dataclasses
import random
import sys
import threading
import zlib
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from shardfeed import _core
from shardfeed._callbacks.collate import Collator
from shardfeed.batch import Batch
from shardfeed.errors import CancelledError, UsageError

if TYPE_CHECKING:
    from shardfeed._callbacks.workers import Job


class _Running(threading.local):
    seed: int | None = None  # of the sample or batch whose callback this thread is in


_running = _Running()


def sample_seed() -> int:
    """In a callback, 63 random bits that belong to its sample, or to its batch.

    They are the same after a resume, for any number of workers and, by plan, on any topology.
    """
    if _running.seed is None:
        raise UsageError("sample_seed() is for a Loader's callbacks; call it in `map` or `filter`")
    return _running.seed


class Step(NamedTuple):
    """One function of a sample. A filter says whether to keep it; any other replaces it."""

    name: str  # for messages; it also makes the step's random numbers its own
    function: Callable[[Any], Any]
    is_filter: bool = False


class Task:
    """A sample on its way through the steps. The extension makes them; see callbacks.c.

    A batch that the library has collated is one task too. It has its first sample's seed, lists of
    keys and URLs, and counts as padding if any of its rows is.
    """

    __slots__ = (
        "value",
        "seed",
        "key",
        "url",
        "is_batch",
        "is_padding",
        "steps_done",
        "is_kept",
        "error",
        "is_wanted",
        "job",
    )

    def __init__(self, value: Any, seed: int) -> None:
        self.value, self.seed = value, seed
        self.key, self.url = value["__key__"], value["__url__"]
        self.is_batch = type(value) is Batch
        self.is_padding = value["__padding__"].any() if self.is_batch else "__padding__" in value
        self.steps_done = 0
        self.is_kept = True
        self.error: Exception | None = None  # from the step at index `steps_done`
        self.is_wanted = True  # until the library frees the sample
        self.job: Job | None = None  # that takes it through the steps ahead of its batch

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        return None, {name: getattr(self, name) for name in self.__slots__} | {"job": None}

    def copy_progress(self, other: "Task") -> None:
        self.value, self.steps_done = other.value, other.steps_done
        self.is_kept, self.error = other.is_kept, other.error


def describe(tasks: list[Task]) -> str:
    """Names the samples, for a message."""
    key, url, count = tasks[0].key, tasks[0].url, len(tasks)
    if tasks[0].is_batch:
        key, url, count = key[0], url[0], len(key)
    shown_url = _core.redact(url.encode(errors="surrogateescape"))
    return f"the sample {key!r} of {shown_url}" + (f" and {count - 1} more" if count > 1 else "")


def _seed_libraries(seed: int) -> None:
    """Seeds the global generators. Those of `random` and NumPy are alike, so their seeds differ."""
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed([seed & 0xFFFFFFFF, seed >> 32, 1])
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed)  # torch.manual_seed() would also ask for CUDA


def keeping_generators(function: Callable[..., Any], *arguments: Any) -> Any:
    """Calls `function`, and then puts back what _seed_libraries() changes."""
    numpy, torch = sys.modules["numpy"], sys.modules.get("torch")
    python_state, numpy_state = random.getstate(), numpy.random.get_state()
    torch_state = torch.get_rng_state() if torch else None
    try:
        return function(*arguments)
    finally:
        random.setstate(python_state)
        numpy.random.set_state(numpy_state)
        if torch:
            torch.set_rng_state(torch_state)


@dataclasses.dataclass
class Callbacks:
    """A loader's callbacks. The public methods that take a list of tasks are a worker's jobs."""

    steps: list[Step]
    collate_fn: Callable[[list[Any]], Any] | None
    batch_map: Callable[[Any], Any] | None
    collator: Collator | None  # None unless a batch is made of what Python returns
    seeds_libraries: bool
    early_steps: list[Step]  # the first few, which come before the library puts a sample in a batch
    makes_items: bool  # else the steps only filter, and the library makes the items
    is_stopped: bool = False

    def _call(self, name: str, function: Callable[[Any], Any], argument: Any, seed: int) -> Any:
        if self.is_stopped:
            raise CancelledError("the loader was closed")
        if self.seeds_libraries:
            _seed_libraries(seed ^ zlib.crc32(name.encode()))
        outer_seed = _running.seed
        try:
            _running.seed = seed
            return function(argument)
        finally:
            _running.seed = outer_seed

    def run_steps(self, task: Task, steps: list[Step]) -> None:
        """Runs those that the task has not had yet, and records its result or its exception."""
        for name, function, is_filter in steps[task.steps_done :]:
            if task.error is not None or not task.is_kept:
                return
            try:
                if not is_filter:
                    task.value = self._call(name, function, task.value, task.seed)
                elif not task.is_padding:  # padding is a copy of a sample that was kept
                    task.is_kept = bool(self._call(name, function, dict(task.value), task.seed))
                task.steps_done += 1
            except Exception as error:
                error.add_note(f"raised by `{name}`, on {describe([task])}")
                task.error = error

    def run_early_steps(self, tasks: list[Task]) -> list[Task]:
        """Takes each task as far as it gets. Values that nobody will use are let go."""
        for task in tasks:
            self.run_steps(task, self.early_steps)
            if not self.makes_items or task.error is not None or not task.is_kept:
                task.value = None
        return tasks

    def has_user_work(self, tasks: list[Task]) -> bool:
        """Whether make_item() would call any of the user's functions."""
        if self.collate_fn or self.batch_map:
            return True
        return min([task.steps_done for task in tasks]) < len(self.steps)

    def make_item(self, tasks: list[Task]) -> Any:
        """Runs the remaining steps, and makes what the loader yields."""
        first = tasks[0]
        if first.is_batch:
            return self._map_batch(first.value, tasks)
        for task in tasks:
            self.run_steps(task, self.steps)
            if task.error is not None:
                raise task.error
        if self.collator is None:
            return first.value
        return self._map_batch(self._collate(self.collator, tasks), tasks)

    def _collate(self, collator: Collator, tasks: list[Task]) -> Any:
        values = [task.value for task in tasks]
        is_padding = [task.is_padding for task in tasks]
        if self.collate_fn is None:
            keys, urls = [task.key for task in tasks], [task.url for task in tasks]
            return collator(values, keys, urls, is_padding)
        if any(is_padding):  # a `collate_fn` expects all dicts to have the same keys
            values = [
                value | {"__padding__": flag} if isinstance(value, dict) else value
                for value, flag in zip(values, is_padding, strict=True)
            ]
        return self._call_on_batch("collate_fn", self.collate_fn, values, tasks)

    def _map_batch(self, batch: Any, tasks: list[Task]) -> Any:
        if self.batch_map is None:
            return batch
        return self._call_on_batch("batch_map", self.batch_map, batch, tasks)

    def _call_on_batch(
        self, name: str, function: Callable[[Any], Any], batch: Any, tasks: list[Task]
    ) -> Any:
        try:
            return self._call(name, function, batch, tasks[0].seed)
        except Exception as error:
            error.add_note(f"raised by `{name}`, on the batch of {describe(tasks)}")
            raise
