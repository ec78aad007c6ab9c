"""The loader. docs/python.md describes it."""

import json
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

from shardfeed import _core, _frameworks, _options
from shardfeed._collate import Collator
from shardfeed._device import Copier
from shardfeed.errors import CancelledError, DataWarning, UsageError

_AS_SAMPLE, _AS_SAMPLES, _AS_COLUMNS = range(3)
_NEXT_EPOCH = -1


class Loader(_frameworks.Iterable):
    """Yields dicts: samples or, with `batch_size`, batches. Each `for` loop is one epoch.

    `source` is URL patterns, a directory, a manifest or a spec, which may be a dict. The other
    keywords are the library's options, with underscores.

    `filter` and then `map` run on the iterating thread, on decoded samples. `group` is the torch
    process group to split over. `device` copies torch tensors to that GPU, a batch ahead.
    """

    def __init__(
        self,
        source: _options.Source,
        *,
        framework: str | None = None,
        device: Any = None,
        group: Any = None,
        filter: Callable[[dict[str, Any]], object] | None = None,
        map: Callable[[dict[str, Any]], Any] | None = None,
        **options: Any,
    ) -> None:
        self._source, self._options = _options.freeze(source), options
        self._framework = framework or ("numpy" if device is None else "torch")
        self._device = None if str(device) in ("None", "cpu") else device
        if self._device is not None:
            if self._framework != "torch":
                raise UsageError('`device` takes torch tensors; leave out `framework="numpy"`')
            self._device = Copier(device).device
        self._filter, self._map = filter, map
        self._group_topology = _frameworks.group_topology(group)
        self._has_group = group is not None

        # What a copy in another process starts from: a state, or else an epoch.
        self._state: str | None = None
        self._epoch: int | None = None
        self._seed: int | None = None

        self._native: _core.Handle | None = None
        self._opened_for: tuple[int, dict[str, int]] | None = None
        self._turn = 0  # an iterator of an earlier turn is over
        self._begun = self._finished = self._closed = False
        self._behind: str | None = None  # the state before a batch that is on its way to the GPU
        self._interrupted = self._lost_item = self._loaded_in_worker = False
        self._seed = _core.topology(self._handle())[4]

    def _place(self) -> dict[str, int]:
        if not self._has_group:
            self._group_topology = _frameworks.group_topology(None) or self._group_topology
        return self._group_topology | _frameworks.worker_topology()

    def _handle(self) -> _core.Handle:
        """The library's loader for this process and its place in the job."""
        if self._closed:
            raise UsageError("this loader is closed")
        key = os.getpid(), self._place()
        if self._native is None or (key != self._opened_for and not self._is_under_way(key[0])):
            self._open(key[1], self._state)
            self._opened_for, self._begun = key, False
        assert self._native is not None
        return self._native

    def _is_under_way(self, pid: int) -> bool:
        return self._begun and self._opened_for is not None and self._opened_for[0] == pid

    def _open(self, place: dict[str, int], state: str | None) -> None:
        unset = {
            name: value
            for name, value in place.items()
            if self._options.get(name) in (None, "auto")
        }
        options = self._options | unset
        if options.get("seed") == "random" and self._seed is not None:
            options["seed"] = self._seed
        convert, names = _frameworks.converter(self._framework), _options.field_names(options)
        source = _options.open_source(self._source, options)
        if self._device is not None and not self._map and not _frameworks.worker_topology():
            _core.pin(source, self._device.index)
        native = _core.loader(source, convert, names, self._filter)
        if state is not None:
            _core.loader_restore(native, state)
        elif self._epoch is not None:
            _core.loader_set_epoch(native, self._epoch)
            self._finished = False
        self._native, self._interrupted, self._lost_item = native, False, False

    def _recover(self) -> _core.Handle:
        """An exception may have cancelled the library's loader, so a new one takes its place."""
        native = self._handle()
        if self._interrupted:
            self._state = self._place_in_stream(native)
            if self._state and (self._lost_item or _core.loader_info(native)[3]):
                warnings.warn("an exception cost the stream an item", DataWarning, stacklevel=3)
            self._epoch, self._begun = _core.loader_info(native)[0], False
            _core.close(native)
            self._native = None
        return self._handle()

    def _place_in_stream(self, native: _core.Handle) -> str | None:
        """Where an endless stream stands, since it has no epoch to begin again."""
        if not self._is_endless() or self._number("mode"):
            return None
        return self._behind or _core.loader_save(native)

    def _epoch_is_over(self, native: _core.Handle) -> bool:
        if not self._begun:
            return self._finished and not self._loaded_in_worker
        if self._finished or self._is_endless():
            return self._finished
        # A worker cannot know how far the others have read ahead, so they all move on.
        _, given, length, _ = _core.loader_info(native)
        return bool(_frameworks.worker_topology()) or given == length

    def __iter__(self) -> Iterator[Any]:
        """Goes on from a loaded state; else begins the next epoch, or an unfinished one again."""
        native = self._recover()
        if self._epoch_is_over(native):
            _core.loader_set_epoch(native, _NEXT_EPOCH)
        elif self._begun and not self._is_endless():
            epoch = _core.loader_info(native)[0]
            _core.loader_set_epoch(native, epoch + 1)  # forgets a state that was never read from
            _core.loader_set_epoch(native, epoch)
        elif self._behind is not None:
            _core.loader_restore(native, self._behind)
        self._epoch = _core.loader_info(native)[0]
        self._state = self._behind = None
        self._begun, self._finished = True, False
        self._turn += 1
        items = self._items(native, self._turn)
        return items if self._device is None else self._on_device(native, items)

    def _number(self, name: str) -> int:
        return _core.option_number(_options.settings(self._options), name)

    def _is_endless(self) -> bool:
        unset = 2**64 - 1
        endless = self._number("repeat") or self._number("resample") == unset
        return bool(self._number("mode") or (endless and self._number("epoch-size") == unset))

    def _items(self, native: _core.Handle, turn: int) -> Iterator[Any]:
        take, function = _core.loader_next, self._map
        form = (
            _AS_SAMPLE
            if not self._number("batch-size")
            else _AS_SAMPLES
            if function
            else _AS_COLUMNS
        )
        collate = Collator(
            self._framework, int(self._options.get("pad_value") or 0), self._number("pad-axis")
        )
        while turn == self._turn:
            item = None
            try:
                if (item := take(native, form)) is None:
                    self._finished, self._epoch = True, _core.loader_info(native)[0] + 1
                    return
                if form == _AS_SAMPLES and function:
                    item = collate(item, [function(dict(sample)) for sample in item])
                elif function:
                    item = function(item)
            except BaseException:
                self._interrupted = True
                self._lost_item = item is not None
                raise
            yield item
        raise CancelledError(
            "this iteration is over: the loader was closed, moved or iterated anew"
        )

    def _on_device(self, native: _core.Handle, items: Iterator[Any]) -> Iterator[Any]:
        if _frameworks.worker_topology():
            raise UsageError("`device` is for a loader outside DataLoader workers; leave one out")
        copier, saves = Copier(self._device), not self._number("mode")
        self._behind = _core.loader_save(native) if saves else None
        try:
            ahead = next(map(copier.start, items), None)
            while ahead is not None:
                state = _core.loader_save(native) if saves else None
                ready, ahead = ahead, next(map(copier.start, items), None)
                self._behind, self._finished = state, False
                yield copier.finish(ready)
        finally:
            copier.close()
        self._behind, self._finished = None, True

    def __len__(self) -> int:
        """The items in this rank's epoch."""
        length = _core.loader_info(self._handle())[2]
        if length is None:
            raise TypeError("the length is unknown; read a manifest, or set `epoch_size`")
        return length

    def __bool__(self) -> bool:
        return True

    @property
    def epoch(self) -> int:
        """The epoch that is under way, or that the next loop will begin."""
        return _core.loader_info(self._handle())[0] + self._finished

    def set_epoch(self, epoch: int) -> None:
        """Chooses the next loop's epoch. Naming that of a state just loaded keeps its place."""
        if epoch < 0:
            raise UsageError(f"an epoch cannot be {epoch}; they count from 0")
        native = self._recover()
        current = _core.loader_info(native)[0]
        _core.loader_set_epoch(
            native, _NEXT_EPOCH if self._finished and epoch == current + 1 else epoch
        )
        self._state = self._state if epoch == current else None
        self._epoch, self._behind = epoch, None
        self._begun = self._finished = False
        self._turn += 1

    def state_dict(self) -> dict[str, Any]:
        """Where the caller has got to, as plain data that JSON and pickle can hold."""
        native = self._handle()
        if self._behind is None and (self._lost_item or _core.loader_info(native)[3]):
            raise UsageError(
                "an exception kept an item from the caller, so a state saved now would skip it; "
                "use an earlier one"
            )
        state: dict[str, Any] = json.loads(self._behind or _core.loader_save(native))
        return state | {"finished": self._finished}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Has the next loop go on from there."""
        text = json.dumps(dict(state))
        native = self._recover()
        if self._options.get("seed") == "random" and "seed" in state:
            self._seed, self._native, self._state = int(state["seed"]), None, None
            native = self._handle()
        _core.loader_restore(native, text)
        self._loaded_in_worker = bool(_frameworks.worker_topology())
        self._state, self._behind = text, None
        self._begun, self._finished = False, bool(state.get("finished"))
        self._turn += 1

    @property
    def counters(self) -> dict[str, int]:
        """Samples, bytes, skips, requests and times, in this process."""
        return dict(_core.counters(self._native or self._handle()))

    @property
    def rank(self) -> int:
        return _core.topology(self._handle())[0]

    @property
    def world_size(self) -> int:
        return _core.topology(self._handle())[1]

    def close(self) -> None:
        """Stops the threads. Any thread may call it. Tensors that were given stay valid."""
        self._closed = True
        self._turn += 1
        if self._native is not None:
            _core.cancel(self._native)
            _core.close(self._native)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        self._place()
        state = self._state
        if self._native and self._is_under_way(os.getpid()) and not self._closed:
            state = self._place_in_stream(self._native)
        return vars(self) | {"_native": None, "_behind": None, "_state": state}
