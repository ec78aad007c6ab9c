"""A dataset made of a source and the stages that follow it."""

import copy
import functools
import itertools
import sys
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, Self

from shardfeed.errors import UsageError, warn_of_early_finish
from shardfeed.wds import _native, _reading, filters, shardlists, tariterators
from shardfeed.wds.pytorch import IterableDataset
from shardfeed.wds.utils import PipelineStage


@functools.cache
def _sized(base: type) -> type:
    """len() looks at the class, and must fail for a pipeline that was given no length."""
    methods = {
        "__len__": lambda self: self.size,
        "__reduce__": lambda self: (_new_sized, (base,), self.__getstate__()),
    }
    return type(f"{base.__name__}_Length", (base,), {"_is_sized": True, **methods})


def _new_sized(base: type) -> Any:
    return object.__new__(_sized(base))


def _buffers_samples(stages: list[Any]) -> bool:
    """Whether a shuffle or a batch follows the stage that turns shards into samples."""
    has_samples = False
    for stage in stages:
        function = getattr(stage, "f", stage)
        has_samples |= getattr(function, "__module__", None) == tariterators.__name__
        buffers = function in (filters.batched.f, filters.shuffle.f)
        if has_samples and (buffers or isinstance(stage, filters.detshuffle)):
            return True
    return False


def add_length_method(obj: Any) -> Any:
    """Makes len() give the object's `size`."""
    if not getattr(obj, "_is_sized", False):
        # IterableDataset hides the attribute behind a property.
        base: type = type(obj)
        vars(object)["__class__"].__set__(obj, _sized(base))
    return obj


class DataPipeline(IterableDataset, PipelineStage):
    """Stages in a row. None is skipped, and a list stands for its items."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.pipeline: list[Any] = []
        self.length, self.repetitions, self.nsamples = -1, 1, -1
        for each in args:
            if each is not None:
                self.pipeline += each if isinstance(each, list) else [each]

    def close(self) -> None:
        """Closes the stages that can be closed."""
        for stage in self.pipeline:
            if hasattr(stage, "close"):
                stage.close()

    def invoke(self, f: Any, *args: Any, **kwargs: Any) -> Any:
        """Starts a stage: the source with no arguments, any other with the stream so far."""
        if isinstance(f, PipelineStage) and hasattr(f, "run"):
            return f.run(*args, **kwargs)
        if not args and isinstance(f, Iterable):
            return iter(f)
        if callable(f):
            return f(*args, **kwargs)
        raise UsageError(f"{f!r} is not a valid pipeline stage; give a function of a stream")

    def iterator1(self) -> Any:
        """One pass."""
        source = self.pipeline[0]
        finishes = isinstance(source, shardlists.DirectoryShardList) and source.mode != "resample"
        if finishes and _buffers_samples(self.pipeline):
            warn_of_early_finish("with shuffle() or batched()", "use shardfeed.Loader")
        stream = self.invoke(source)
        for stage in _native.fuse(self.pipeline[1:]):
            stream = self.invoke(stage, stream)
        return stream

    def iterator(self) -> Iterator[Any]:
        """All the passes. A pass that yields nothing is the last."""
        for _ in range(self.repetitions):
            errors = _reading.skipped.errors
            stream = iter(self.iterator1())
            for first in stream:
                yield first
                break
            else:
                if self.repetitions > 1 and _reading.skipped.errors > errors:
                    raise _reading.empty_pass_error()
                return
            del first
            yield from stream

    def __iter__(self) -> Iterator[Any]:
        if self.repetitions != 1 and self.nsamples > 0:
            return itertools.islice(self.iterator(), self.nsamples)
        return self.iterator()

    def stage(self, i: int) -> Any:
        return self.pipeline[i]

    def append(self, f: Any) -> None:
        """Adds a stage to this pipeline."""
        self.pipeline.append(f)

    def compose(self, *args: Any) -> Self:
        """A copy with more stages."""
        longer = copy.copy(self)
        longer.pipeline = [*self.pipeline, *args]
        return longer

    def with_length(self, n: int, silent: bool = False) -> Self:
        """Sets what len() says, and nothing else."""
        if not silent:
            message = "with_length() sets only len(); with_epoch() sets the length of an epoch"
            warnings.warn(message, stacklevel=2)
        self.size = n
        add_length_method(self)
        return self

    def with_epoch(self, nsamples: int = -1, nbatches: int = -1) -> Self:
        """Makes an epoch this many of the last stage's items, with as many passes as that takes."""
        self.repetitions, self.nsamples = sys.maxsize, max(nsamples, nbatches)
        return self

    def repeat(self, nepochs: int = -1, nbatches: int = -1) -> Self:
        """Makes an epoch `nepochs` passes, or endless, but no more than `nbatches` items."""
        self.repetitions, self.nsamples = nepochs if nepochs > 0 else sys.maxsize, nbatches
        return self
