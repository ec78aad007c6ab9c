"""The loader. docs/python.md describes it."""

import functools
import itertools
import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Final, Literal, Self, Unpack

from shardfeed import _core, _options
from shardfeed._callbacks.scheduler import Scheduler, Settings
from shardfeed._callbacks.steps import Step
from shardfeed._cursor import Cursor, Phase, Start, deliver
from shardfeed._frameworks import accelerate, trainers
from shardfeed._frameworks.device import Copier, copy_ahead
from shardfeed._frameworks.iterable import TorchIterable
from shardfeed._frameworks.tensors import converter
from shardfeed._frameworks.topology import group_topology, jax_topology, worker_topology
from shardfeed._keywords import Options
from shardfeed._report import Report
from shardfeed._shared import SharedByte
from shardfeed._transforms.split import Transforms
from shardfeed.errors import DataWarning, UsageError, warn_caller, warn_of_early_finish


def _add_stages(native: Iterator[Any], scheduler: Scheduler, device: Any) -> Iterator[Any]:
    """Adds what Python does to the library's items: callbacks, and the copy to `device`."""
    items = scheduler.items(native)
    return items if device is None else copy_ahead(items, Copier(device))


def _order_version_of(state: Mapping[str, Any]) -> int | None:
    """The version in a restored state's first stage, if that is a plan. Release 0.1 wrote none."""
    stage = state["place"]
    while stage.get("from"):
        stage = stage["from"]
    return int(stage.get("order-version", 1)) if state.get("planned") else None


class _Sampler:
    """Frameworks announce an epoch to a DataLoader's sampler."""

    def __init__(self, loader: "Loader") -> None:
        self._loader = loader

    def set_epoch(self, epoch: int) -> None:
        if not self._loader._is_moved_by_lightning():
            self._loader._follow_epoch(epoch)


class Loader(TorchIterable):
    """Yields dicts: samples or, with `batch_size`, batches. Each `for` loop is one epoch.

    `source` is URL patterns, a directory, a manifest or a spec, which may be a dict. The other
    keywords are the library's options, with underscores.

    `transform` may also be a dict from a field to its chain, or to a transform object of
    torchvision, timm or open_clip, which the library then runs as far as it knows its steps.

    `raw_filter` sees samples before decoding; `filter` and then `map` see them after. `collate_fn`
    makes a batch of a list of samples, and `batch_map` changes a whole batch. With `map_workers`,
    all but `raw_filter` run ahead of the loop, in threads or, by `map_mode`, in processes.

    With `sequence_length`, `raw_filter` and the library's transforms see documents, and all later
    callbacks see packed rows.

    `group` is the torch process group or DeviceMesh to split over. `device` copies torch tensors to
    that GPU, a batch ahead.
    """

    # A DataLoader's attributes that frameworks read. These values leave the items as they are.
    batch_sampler: Final = None
    drop_last: Final = False
    prefetch_factor: Final = None

    def __init__(
        self,
        source: _options.Source,
        *,
        framework: Literal["numpy", "torch"] | None = None,
        device: Any = None,
        group: Any = None,
        filter: Callable[[dict[str, Any]], object] | None = None,
        map: Callable[[dict[str, Any]], Any] | None = None,
        raw_filter: Callable[[dict[str, Any]], object] | None = None,
        collate_fn: Callable[[list[Any]], Any] | None = None,
        batch_map: Callable[[Any], Any] | None = None,
        map_workers: int = 0,
        map_mode: Literal["thread", "process"] = "thread",
        **options: Unpack[Options],
    ) -> None:
        self._source = _options.freeze(source)
        self._options: dict[str, Any] = dict(options)
        self._framework = framework or ("numpy" if device is None else "torch")
        self._device = None if str(device) in ("None", "cpu") else device
        if self._device is not None:
            if self._framework != "torch":
                raise UsageError('`device` takes torch tensors; leave out `framework="numpy"`')
            self._device = Copier(device).device
        self._transforms = Transforms(options, self._framework)
        self._options["transform"] = self._transforms.chains
        self._filter, self._map = filter, map
        self._settings = Settings(raw_filter, collate_fn, batch_map, map_workers, map_mode)
        self._group_topology = group_topology(group)
        self._has_group = group is not None

        self._closed = False
        self._watch_mode: str | None = None
        self._drawn_seed: int | None = None  # with seed="random", what every copy uses
        self._order_version: int | None = None  # of the last state loaded; later epochs keep it
        self._workers_order_version = SharedByte()  # the same, for one loaded in a worker; or 0
        self._start: Start = None  # of a pickled copy, until it has a cursor
        self._opened: Cursor | None = None
        self._parents_position: trainers.Position | None = None  # for a spawned worker
        self._followed_in: int | None = None  # the process in which a framework last moved it
        self._drawn_seed = _core.topology(self._cursor().native)[4]

    def _meet_frameworks(self) -> None:
        accelerate.adapt(Loader)

    def _default_to_topology(self, topology: dict[str, int]) -> None:
        """Takes a framework's ranks, unless the user has named some."""
        if not self._has_group:
            self._group_topology, self._has_group = topology, True

    def _topology(self) -> dict[str, int]:
        if not self._has_group:
            found = group_topology(None) or jax_topology()
            self._group_topology = found or self._group_topology
        return self._group_topology | worker_topology()

    def _sample_steps(self) -> list[Step]:
        """All that Python does to each decoded sample, in order."""
        steps = [Step("transform", self._transforms)] if self._transforms.remainders else []
        if self._filter is not None:
            steps.append(Step("filter", self._filter, is_filter=True))
        if self._map:
            steps.append(Step("map", self._map))
        return steps

    def _open(self, start: Start) -> Cursor:
        """Replaces the cursor. After a failure, the old one remains."""
        topology, options = self._topology(), dict(self._options)
        for name, value in topology.items():
            if options.get(name) in (None, "auto"):
                options[name] = value
        if options.get("seed") == "random" and self._drawn_seed is not None:
            options["seed"] = self._drawn_seed
        order_version = self._workers_order_version.value or self._order_version
        if order_version and not isinstance(start, Mapping):
            options["order_version"] = order_version
        source = self._transforms.open_source(self._source, options)
        of_spec = _options.of_spec(source)
        self._options |= of_spec
        self._transforms.chains = of_spec.get("transform", self._transforms.chains)
        self._watch_mode = _options.watch_mode(source)
        options |= of_spec | {"mode": self._watch_mode}
        convert, names = converter(self._framework), _options.field_names(options)
        if _options.number(options, "sequence-length"):
            names = ()  # a row has its own fields
        scheduler = Scheduler(self._sample_steps(), self._settings, self._framework, options)
        if self._device is not None and not scheduler.makes_items and "worker" not in topology:
            _core.pin(source, self._device.index)

        is_watched = bool(_options.number(options, "mode"))
        native = _core.loader(source, convert, names, scheduler.hooks, scheduler.form, is_watched)
        native.reports_ids = bool(_options.number(options, "report-id"))
        add_stages = functools.partial(_add_stages, scheduler=scheduler, device=self._device)
        cursor = Cursor(native, scheduler, add_stages, options, (os.getpid(), topology))
        if isinstance(start, int):
            cursor.set_epoch(start)
        elif start is not None:
            cursor.restore(start)
        self._opened = cursor
        return cursor

    def _cursor(self) -> Cursor:
        """The cursor of this process. It follows a change of topology, except within an epoch."""
        if self._closed:
            raise UsageError("this loader is closed")
        cursor = self._opened
        if cursor is None:
            return self._open(self._start)
        pid, topology = cursor.owner
        between_epochs = cursor.phase in (Phase.READY, Phase.FINISHED)
        if pid != os.getpid() or (between_epochs and topology != self._topology()):
            return self._open(cursor.start)
        return cursor

    def _lockable_cursor(self) -> Cursor:
        """As _cursor(), for a call that takes the lock which a loop holds as it awaits a worker."""
        cursor = self._cursor()
        if cursor.scheduler.owns_this_thread():
            raise UsageError("a callback in a worker cannot use its loader; do that in the loop")
        return cursor

    def _usable_cursor(self) -> Cursor:
        """As _lockable_cursor(), but replaces one that an exception has stopped."""
        old = self._lockable_cursor()
        native = old.native
        if old.phase not in (Phase.FAILED, Phase.INTERRUPTED) and not native.is_stale:
            return old
        # An endless stream would fail on the same item for ever.
        skips = old.phase is Phase.FAILED and old.is_endless and not old.is_watched
        if skips and self._device is None and native.taken > native.delivered:
            native.delivered += 1
            warn_caller(DataWarning("an exception cost the stream an item"))
        cursor = self._open(old.successor_start())
        old.loop = None
        old.scheduler.stop()
        _core.close(native)
        return cursor

    def __iter__(self) -> Iterator[Any]:
        """Goes on from a loaded state; else begins the next epoch, or an unfinished one again.

        The loop begins when its first item is asked for. In a DataLoader worker it begins at once,
        since all the workers must count the same loops, whether or not they are read.
        """
        self._cursor()  # refuses a closed loader
        accelerate.refuse_second_split(self)
        items_to_skip = self._follow_trainer()
        if worker_topology():
            cursor = self._begin()
            items = deliver(lambda: cursor)
        else:
            items = deliver(self._begin)
        if accelerate.has_prepared(self) and not self.batch_size:
            items = accelerate.warn_of_padding(items)
        return itertools.islice(items, items_to_skip, None) if items_to_skip else items

    def _follow_trainer(self) -> int:
        """Moves to where the framework that starts this loop stands. Gives the items to skip."""
        is_first, in_worker = self._followed_in != os.getpid(), bool(worker_topology())
        position = self._parents_position if in_worker else None
        position = position or trainers.position()
        # A persistent worker sees only where the framework stood when the worker started.
        if position is None or (in_worker and not is_first):
            return 0
        cursor = self._usable_cursor()
        if position.is_count:
            # A new worker's copy cannot count for itself. The user's own set_epoch() wins.
            if in_worker and cursor.start is None:
                cursor.set_epoch(self.epoch + position.epoch)
            return 0
        self._followed_in = os.getpid()
        if cursor.is_watched:
            return 0
        epoch, items, length = _core.loader_info(cursor.native)
        if isinstance(cursor.start, Mapping) and epoch == position.epoch:
            # A plan's state is right on any number of ranks, although the count may differ.
            is_whole_plan = cursor.start.get("planned") and length is not None
            if is_whole_plan or position.items_done in (None, items):
                cursor.set_epoch(epoch)
                return 0
            self._open(position.epoch)
        self._follow_epoch(position.epoch)
        return position.items_done or 0

    def _follow_epoch(self, epoch: int) -> None:
        """Has the next loop begin a framework's epoch, with the same items after any resume.

        That takes the epoch's own stream. But an unshuffled stream that repeats would then begin
        each epoch with the same samples, so it carries on instead.
        """
        cursor, options = self._usable_cursor(), self._options
        if cursor.is_watched:
            return
        repeats = cursor.is_endless or _options.number(options, "epoch-size") != _options.UNSET
        is_random = _options.number(options, "shuffle") or _options.number(options, "resample")
        if not repeats or is_random or cursor.state().get("planned"):
            cursor.set_epoch(epoch, may_carry_on=False)
        elif epoch == _core.loader_info(cursor.native)[0] + 1 and cursor.native.delivered:
            cursor.carry_on(epoch)
        elif epoch != self.epoch:
            message = (
                f"epoch {epoch} begins this unshuffled stream again, and does not go on from the "
                'last epoch\'s end; set `shuffle="window"`, or read a manifest'
            )
            warn_caller(DataWarning(message))
            cursor.set_epoch(epoch, may_carry_on=False)

    def _is_moved_by_lightning(self) -> bool:
        """Lightning may have begun the loop already, and _follow_trainer() has set its epoch."""
        return self._followed_in == os.getpid() and trainers.is_under_lightning()

    def _begin(self) -> Cursor:
        in_worker = bool(worker_topology())
        if in_worker and self._device is not None:
            raise UsageError("`device` is for a loader outside DataLoader workers; leave one out")
        if in_worker and self._watch_mode in ("unlink", "keep"):
            warn_of_early_finish("in a DataLoader worker", "iterate the loader itself")
        cursor = self._usable_cursor()
        cursor.begin(in_worker)
        return cursor

    def __len__(self) -> int:
        """The items in this rank's epoch."""
        cursor = self._lockable_cursor()
        if cursor.phase is Phase.FINISHED and _options.number(self._options, "weights-changed"):
            cursor.set_epoch(self.epoch)  # an epoch whose mix was changed has a length of its own
        length = _core.loader_info(cursor.native)[2]
        if length is None:
            raise TypeError("the length is unknown; read a manifest, or set `epoch_size`")
        return length

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        items = "batches" if _options.usual_batch_size(self._options) else "samples"
        facts = [f"batches of {self.batch_size}" if self.batch_size else items]
        if self._closed:
            facts.append("closed")
        elif self._opened is not None and self._opened.owner[0] == os.getpid():
            facts += [f"rank {self.rank} of {self.world_size}", f"epoch {self.epoch}"]
        return f"<Loader {_options.describe(self._source)}: {', '.join(facts)}>"

    @property
    def batch_size(self) -> int | None:
        """The samples in each of this rank's batches, or None if `batch_size` is not set."""
        # That function puts `dataset` in a DataLoader with this size, which must not batch again.
        if trainers.caller_is("accelerate", "skip_first_batches"):
            return None
        return _options.number(self._options, "batch-size") or None

    @property
    def dataset(self) -> Self:
        """This loader, for frameworks that take it for a DataLoader."""
        if trainers.caller_is_lightning():
            raise AttributeError("dataset")  # or it would warn that workers make len() wrong
        return self

    @property
    def sampler(self) -> _Sampler:
        """It has only set_epoch()."""
        return _Sampler(self)

    @property
    def epoch(self) -> int:
        """The epoch that is under way, or that the next loop will begin."""
        cursor = self._cursor()
        if cursor.phase is Phase.RUNNING and isinstance(cursor.start, int):
            return cursor.start  # takes no lock, so callbacks can ask too
        epoch = _core.loader_info(cursor.native)[0]
        return epoch + 1 if cursor.phase is Phase.FINISHED else epoch

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next loop's epoch. Naming that of a state just loaded keeps its position."""
        if epoch < 0:
            raise UsageError(f"an epoch cannot be {epoch}; they count from 0")
        if self._is_moved_by_lightning():
            return
        if accelerate.has_prepared(self) or trainers.caller_is("transformers"):
            self._follow_epoch(epoch)
        else:
            self._usable_cursor().set_epoch(epoch)
        accelerate.share_epoch(self)

    def state_dict(self) -> dict[str, Any]:
        """The position after the last item that the caller received, as plain data."""
        cursor = self._lockable_cursor()
        if cursor.phase is Phase.RUNNING and cursor.native.delivered:
            if accelerate.has_prepared(self) and not trainers.is_under("torchdata"):
                warn_caller(DataWarning(accelerate.STATE_IS_AHEAD))
            # Lightning fetches an item ahead when it does not know the length.
            if trainers.caller_is_lightning() and _core.loader_info(cursor.native)[2] is None:
                return cursor.state_before_last_item()
        return cursor.state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Has the next loop go on from there."""
        state = dict(state)
        if trainers.caller_is_lightning() and self.rank > 0 and not state.get("planned"):
            return  # it keeps only rank 0's state; _follow_trainer() finds this rank's position
        if worker_topology():
            state["finished"] = False  # the other workers may not have reached their ends
        cursor = self._usable_cursor()
        if self._options.get("seed") == "random" and "seed" in state:
            self._drawn_seed, cursor.loop = int(state["seed"]), None
            self._open(state)
        elif self._order_version or self._workers_order_version.value:
            # The cursor may be tied to the last state's version.
            self._open(state)
            cursor.loop = None
        else:
            cursor.restore(state)
        self._order_version = _order_version_of(state)
        if worker_topology():  # the next epoch's workers may be new copies
            self._workers_order_version.value = self._order_version or 0
        else:
            self._workers_order_version = SharedByte()
            accelerate.share_epoch(self)

    def explain(self) -> str:
        """Says where each transform and callback runs, a line for each."""
        settings = self._settings
        callbacks = {"filter": self._filter, "map": self._map} | {
            name: getattr(settings, name) for name in ("collate_fn", "batch_map")
        }
        lines = self._transforms.explain()
        lines += [f"in Python: {name}" for name, function in callbacks.items() if function]
        if any(line.startswith("in Python") for line in lines):
            workers = f"{settings.workers} {settings.mode} workers"
            lines.append(f"Python's part runs on {workers if settings.workers else 'your thread'}")
        if settings.raw_filter:
            lines.insert(0, "in Python, on your thread, before decoding: raw_filter")
        return "".join(f"{line}\n" for line in lines)

    def mark_used(self) -> None:
        """Says that the last item has been used, as asking for the next one does.

        A watched directory deletes a shard, or marks it done, once all of its samples are used.
        """
        _core.loader_mark_used(self._lockable_cursor().native)

    @property
    def counters(self) -> dict[str, int]:
        """Samples, bytes, skips, requests and times, in this process."""
        cursor = self._opened or self._cursor()
        return dict(_core.counters(cursor.native), callback_ns=cursor.scheduler.nanoseconds)

    def report(self, reset: bool = False) -> Report:
        """Rates, the share of the time that the loop waited, and what would help, as plain data.

        It covers the time since the first loop began, or since the last call with `reset`.
        """
        cursor = self._opened or self._cursor()
        return cursor.meter.report(cursor.native, self.counters, reset)

    @property
    def rank(self) -> int:
        return _core.topology(self._cursor().native)[0]

    @property
    def world_size(self) -> int:
        return _core.topology(self._cursor().native)[1]

    def close(self) -> None:
        """Stops all threads and workers. Any thread may call it. Yielded tensors stay valid."""
        self._closed = True
        if self._opened is not None:
            self._opened.loop = self._opened.items = None
            _core.cancel(self._opened.native)
            self._opened.scheduler.stop()
            _core.close(self._opened.native)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        self._topology()  # a spawned worker has no process group to ask
        accelerate.refuse_second_split(self)
        cursor, start, position = self._opened, self._start, trainers.position()
        if cursor is not None:
            can_save = cursor.owner[0] == os.getpid() and not self._closed
            start = cursor.successor_start() if can_save else cursor.start
        return vars(self) | {"_opened": None, "_start": start, "_parents_position": position}
