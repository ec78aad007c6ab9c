"""Keeps Accelerate from splitting a Loader's data a second time.

Accelerate splits every iterable dataset, and has no way for one to say that it is split already.
So this wraps the function behind `Accelerator.prepare()`. Other datasets pass through unchanged.
"""

import functools
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from shardfeed import _options
from shardfeed._frameworks import trainers
from shardfeed._frameworks.topology import group_topology
from shardfeed.errors import DataWarning, UsageError, warn_caller

_SPLIT_TWICE = (
    "Accelerate would split this rank's share again, and train on a part of the data; give the "
    "Loader itself to the DataLoader, after importing accelerate; or set `rank=0, world_size=1` "
    "to leave the split to Accelerate"
)
STATE_IS_AHEAD = (
    "Accelerate reads a batch ahead, so a resume from this state would miss that batch; use "
    "`use_stateful_dataloader=True`, or loop over the Loader itself"
)

# For each Loader, the DataLoaders that Accelerate has made of it.
_prepared: weakref.WeakKeyDictionary[Any, weakref.WeakSet[Any]] = weakref.WeakKeyDictionary()


def has_prepared(loader: Any) -> bool:
    return loader in _prepared


def refuse_second_split(loader: Any) -> None:
    """For a loop that adapt() could not prepare, such as one through a dataset of the user's."""
    if trainers.accelerate_splits() and loader.world_size > 1:
        raise UsageError(_SPLIT_TWICE)


def share_epoch(loader: Any) -> None:
    """A prepared DataLoader counts epochs from 0, and sets its dataset's at each loop."""
    for dataloader in _prepared.get(loader, ()):
        dataloader.iteration = loader.epoch


def warn_of_padding(samples: Iterator[Any]) -> Iterator[Any]:
    """A DataLoader's collation loses the mark."""
    for sample in samples:
        if isinstance(sample, dict) and sample.get("__padding__") is True:
            message = (
                "a sample is repeated so that all ranks have equal shares, and losses and metrics "
                'will count it twice; set `uneven="drop"`, or for evaluation `rank=0, world_size=1`'
            )
            warn_caller(DataWarning(message))
        yield sample


def _has_equal_shares(loader: Any) -> bool:
    try:
        len(loader)
    except TypeError:
        # Claims divide a watched directory among the processes, so nothing may split it again.
        return _options.repeats_endlessly(loader._options) or bool(loader._watch_mode)
    return True


def _arguments_for(dataloader: Any, given: dict[str, Any]) -> dict[str, Any]:
    """Decides whether the Loader or Accelerate splits the data."""
    loader = dataloader.dataset
    if loader.batch_size and (dataloader.batch_size or 0) > 1:
        message = (
            "both the Loader and its DataLoader make batches; leave out the Loader's `batch_size`, "
            "or give the DataLoader `batch_size=None`"
        )
        warn_caller(DataWarning(message))
    if dataloader.batch_size and loader.world_size > 1 and not _has_equal_shares(loader):
        # One rank would run out first, and the others would wait for it for ever.
        loader._default_to_topology({"rank": 0, "world_size": 1})
    elif given.get("torch_device_mesh") is not None:
        loader._default_to_topology(group_topology(given["torch_device_mesh"]))
    if loader.world_size == 1 and (given.get("num_processes") or 1) > 1:
        # Its default, to read on rank 0 alone, cannot send text such as __key__ to the others.
        if given.get("dispatch_batches") is None and dataloader.batch_size:
            return given | {"dispatch_batches": False}
        if dataloader.batch_size or given.get("torch_device_mesh") is None:
            return given
    if given.get("split_batches") and loader.world_size > 1:
        raise UsageError("a Loader gives each rank its own batches; leave out `split_batches`")
    alone = {"num_processes": 1, "process_index": 0, "torch_device_mesh": None}
    return given | alone | {"dispatch_batches": False, "split_batches": False}


def adapt(loader_class: type) -> None:
    """Wraps Accelerate's function once, if the program has imported it."""
    module: Any = sys.modules.get("accelerate.accelerator")
    original: Callable[..., Any] | None = getattr(module, "prepare_data_loader", None)
    if original is None or hasattr(original, "knows_shardfeed"):
        return

    @functools.wraps(original)
    def prepare_data_loader(dataloader: Any, *args: Any, **given: Any) -> Any:
        loader: Any = getattr(dataloader, "dataset", None)
        if not issubclass(type(loader), loader_class):
            return original(dataloader, *args, **given)
        result = original(dataloader, *args, **_arguments_for(dataloader, given))
        prepared = getattr(result, "_loader", result)  # on XLA it is wrapped once more
        if loader.world_size > 1:
            # gather_for_metrics() would take this rank's length for the whole, and cut samples off.
            prepared._drop_last = True
        _prepared.setdefault(loader, weakref.WeakSet()).add(prepared)
        share_epoch(loader)
        return result

    vars(prepare_data_loader)["knows_shardfeed"] = True
    module.prepare_data_loader = prepare_data_loader
