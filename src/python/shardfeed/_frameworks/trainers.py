"""Finds out from the call stack which training framework is calling, and where its run stands.

The frameworks announce an epoch too late, or not at all: Lightning starts to read before it calls
`sampler.set_epoch()`, nothing reaches a dataset inside its DataLoader, and transformers' Trainer
resumes through a wrapper that has no `set_epoch()`. A forked worker has its parent's stack, and a
spawned one is pickled under it. No framework is imported here.
"""

import sys
from types import FrameType
from typing import Any, NamedTuple

# Code that passes a loop on to a dataset unchanged. Any other may loop as it likes.
_DATALOADER_PACKAGES = ("torch", "torchdata", "multiprocessing")
_LIGHTNING_PACKAGES = ("lightning", "pytorch_lightning", "lightning_fabric")


class Position(NamedTuple):
    """Where a framework expects a loop to begin."""

    epoch: int
    items_done: int | None = None  # None if that is for the framework or its DataLoader to restore
    is_count: bool = False  # it only counts loops, from 0 again after a resume


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _package(frame: FrameType) -> str:
    return _module(frame).partition(".")[0]


def _callers() -> list[FrameType]:
    """From the nearest outwards, without this package's.

    This file has no generators, since Python ignores a Ctrl-C that lands as it closes one.
    """
    frames = []
    frame: FrameType | None = sys._getframe()
    while frame:
        if _package(frame) != "shardfeed":
            frames.append(frame)
        frame = frame.f_back
    return frames


def caller_is(package: str, function: str | None = None) -> bool:
    """Whether the nearest caller is in that package, and has that name if one is given."""
    frames = _callers() if package in sys.modules else []
    if not frames or _package(frames[0]) != package:
        return False
    return function in (None, frames[0].f_code.co_name)


def caller_is_lightning() -> bool:
    return any(map(caller_is, _LIGHTNING_PACKAGES))


def is_under(package: str) -> bool:
    return package in map(_package, _callers())


def is_under_lightning() -> bool:
    return any(map(is_under, _LIGHTNING_PACKAGES))


def _fit_position(trainer: Any, is_direct: bool) -> Position:
    epochs = trainer.fit_loop.epoch_progress.current
    batches = trainer.fit_loop.epoch_loop.batch_progress
    epoch, done = epochs.processed, 0
    if epochs.started > epochs.processed:
        epoch, done = (
            (epoch + 1, 0) if batches.is_last_batch else (epoch, batches.current.processed)
        )
    return Position(epoch, done if is_direct else None)


def _lightning_position(frames: list[FrameType], is_direct: bool) -> Position | None:
    if type(frames[0].f_locals.get("self")).__name__ == "_FabricDataLoader":
        return Position(frames[0].f_locals["self"]._num_iter_calls - 1, is_count=True)
    for frame in frames:
        # In __next__, a CombinedLoader is starting its shorter loader again.
        if _package(frame) not in _LIGHTNING_PACKAGES or frame.f_code.co_name == "__next__":
            break
        if _module(frame).endswith(("evaluation_loop", "prediction_loop")):
            break
        if _module(frame).endswith(("fit_loop", "training_epoch_loop")):
            trainer = frame.f_locals["self"].trainer
            is_alone = not isinstance(trainer.train_dataloader, list | tuple | dict)
            return _fit_position(trainer, is_direct and is_alone)
    return None


def _transformers_position(frames: list[FrameType]) -> Position | None:
    if type(frames[0].f_locals.get("self")).__name__ == "SkipDataLoader":
        for frame in frames:
            if _module(frame) == "transformers.trainer" and "epoch" in frame.f_locals:
                return Position(frame.f_locals["epoch"])
    return None


def position() -> Position | None:
    """Where the framework that is starting a loop over a loader stands; None if none is."""
    if sys.modules.keys().isdisjoint((*_LIGHTNING_PACKAGES, "accelerate")):
        return None
    callers = _callers()
    for at, frame in enumerate(callers):
        if _package(frame) in _LIGHTNING_PACKAGES:
            return _lightning_position(callers[at:], is_direct=at == 0)
        if _package(frame) == "accelerate":
            return _transformers_position(callers[at:])
        if _package(frame) not in _DATALOADER_PACKAGES:
            break
    return None


def accelerate_splits() -> bool:
    """Whether Accelerate will divide the items of the loop that is starting among processes."""
    for frame in _callers() if "accelerate" in sys.modules else ():
        if _module(frame) == "accelerate.data_loader":
            wrapper: Any = frame.f_locals.get("self")
            if type(wrapper).__name__ == "IterableDatasetShard":
                return bool(wrapper.num_processes > 1)
            if type(wrapper).__name__ == "DataLoaderDispatcher":
                return bool(wrapper.state.num_processes > 1)
    return False
