"""The state machine behind Loader: where the library's loader stands between loops and epochs.

    READY --begin()--> RUNNING --the last item--> FINISHED --begin()--> RUNNING ...
                          |
                          +--an exception--> FAILED or INTERRUPTED; Loader opens a new cursor

set_epoch() and restore() lead to READY from any phase; a state that ends an epoch, to FINISHED.

A state must be exact wherever Ctrl-C lands. CPython runs signal handlers only when a call returns,
when a function starts or resumes, and when a loop turns. So the assignments that record a step come
right before the call or the yield that takes it, with nothing of those kinds in between.
"""

import enum
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeAlias

from shardfeed import _core, _options
from shardfeed._callbacks.scheduler import Scheduler
from shardfeed._report import Meter
from shardfeed.errors import CancelledError, Error

# Where a new cursor begins: at a saved state, at an epoch's start, or where the options say.
Start: TypeAlias = Mapping[str, Any] | int | None

_NEXT_EPOCH = -1


class Phase(enum.Enum):
    READY = enum.auto()  # the next loop reads from where the library's loader stands
    RUNNING = enum.auto()  # a loop has begun the epoch; the caller may have left that loop
    FINISHED = enum.auto()  # the next loop begins the next epoch
    FAILED = enum.auto()  # an Exception ended the loop
    INTERRUPTED = enum.auto()  # another BaseException did, such as KeyboardInterrupt


class Cursor:
    """The library's loader in one process, and its phase."""

    def __init__(
        self,
        native: _core.Handle,
        scheduler: Scheduler,
        add_stages: Callable[[Iterator[Any]], Iterator[Any]],
        options: Mapping[str, Any],
        owner: tuple[int, dict[str, int]],
    ) -> None:
        self.native, self.scheduler, self._add_stages = native, scheduler, add_stages
        self.owner = owner  # the process id and the topology that it was opened for
        self.is_watched = bool(_options.number(options, "mode"))
        self._repeats = _options.repeats_endlessly(options)
        self.is_endless = self.is_watched or self._repeats
        self.meter = Meter(bool(_options.number(options, "batch-size")) or scheduler.makes_items)

        self.phase = Phase.READY
        self.start: Start = None  # for a copy in a forked process, which cannot ask `native`
        self.items: Iterator[Any] | None = None  # `native` with Python's stages
        self.loop: object | None = None  # identifies the one iterator that may go on

    def _move(self, phase: Phase, start: Start, call: Callable[..., None], argument: Any) -> None:
        """Moves the library's loader with `call`, and enters `phase`, as one step."""
        before = self.phase, self.start, self.items, self.loop
        self.phase, self.start, self.items, self.loop = phase, start, None, None
        try:
            call(self.native, argument)
        except Error:
            self.phase, self.start, self.items, self.loop = before
            raise

    def set_epoch(self, epoch: int, may_carry_on: bool = True) -> None:
        current = _core.loader_info(self.native)[0]
        start: Start = epoch
        if epoch == current and isinstance(self.start, Mapping):
            start = {**self.start, "finished": False}  # the library keeps a restored position
        carries_on = may_carry_on and self.phase is Phase.FINISHED and epoch == current + 1
        self._move(Phase.READY, start, _core.loader_set_epoch, _NEXT_EPOCH if carries_on else epoch)

    def carry_on(self, next_epoch: int) -> None:
        """Begins the next epoch where the stream stands, whether or not this one has ended."""
        self._move(Phase.READY, next_epoch, _core.loader_set_epoch, _NEXT_EPOCH)

    def restore(self, state: Mapping[str, Any]) -> None:
        phase = Phase.FINISHED if state.get("finished") else Phase.READY
        self._move(phase, state, _core.loader_restore, json.dumps(state))

    def begin(self, in_worker: bool) -> None:
        """Prepares a loop: the next epoch, an unfinished one again, or the stream as it stands."""
        epoch, batches, length = _core.loader_info(self.native)
        left_early = self.phase is Phase.RUNNING and not self.is_endless
        has_all = batches == length and self.native.taken == self.native.delivered
        # A worker cannot know how far the others have read ahead, so they all move on.
        if self.phase is Phase.FINISHED or (left_early and (has_all or in_worker)):
            self._move(Phase.RUNNING, epoch + 1, _core.loader_set_epoch, _NEXT_EPOCH)
        elif left_early:
            self._move(Phase.RUNNING, epoch, _core.loader_set_epoch, epoch)
        else:
            self.phase, self.start = Phase.RUNNING, epoch
        if self.items is None:
            items = self._add_stages(self.native)
            self.items = self.meter.timed(items) if self.meter.times_items else items
        self.meter.start()
        self.loop = object()

    def state(self) -> dict[str, Any]:
        """The position after the last item that the caller has received."""
        state: dict[str, Any] = json.loads(_core.loader_save(self.native))
        return state | {"finished": self.phase is Phase.FINISHED}

    def state_before_last_item(self) -> dict[str, Any]:
        """For a caller that holds an item which it has not used. Only while RUNNING."""
        delivered = self.native.delivered
        try:
            self.native.delivered = delivered - 1
            return self.state()
        finally:
            self.native.delivered = delivered

    def successor_start(self) -> Start:
        """Where a replacement or a copy begins. An endless stream has no epoch to begin again."""
        if self._repeats and self.phase is not Phase.READY:
            return self.state()
        return self.start


def deliver(begin: Callable[[], Cursor]) -> Iterator[Any]:
    """Yields the items of one loop. `begin` is called when the first is asked for."""
    cursor = begin()
    native, items, loop = cursor.native, cursor.items, cursor.loop
    delivered = native.delivered  # a local is faster to count in
    try:
        if items is not None and loop is not None:
            for item in items:
                native.delivered = delivered = delivered + 1
                yield item
                if cursor.loop is not loop:
                    break
            else:
                next_epoch = _core.loader_info(native)[0] + 1
                cursor.phase, cursor.start = Phase.FINISHED, next_epoch
                return
    except GeneratorExit:
        raise
    except BaseException as error:
        if cursor.loop is loop:
            cursor.phase = Phase.FAILED if isinstance(error, Exception) else Phase.INTERRUPTED
        raise
    raise CancelledError("this iteration is over: the loader was closed, moved or iterated anew")
