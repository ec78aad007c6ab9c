"""WebDataset and WebLoader: pipelines whose stages are added by methods."""

import os
import random
import types
import warnings
from collections.abc import Iterable, Iterator
from typing import Any, Self

from shardfeed.errors import UsageError
from shardfeed.wds import (
    _absent,
    _shards,
    _version,
    autodecode,
    cache,
    filters,
    pytorch,
    shardlists,
    tariterators,
)
from shardfeed.wds.filters import Function
from shardfeed.wds.handlers import Handler, reraise_exception
from shardfeed.wds.pipeline import DataPipeline


class FluidInterface:
    """Each method returns a copy of the pipeline, with the stage of that name at its end."""

    def _then(self, stage: Any) -> Self:
        pipeline: Any = self
        longer: Self = pipeline.compose(stage)
        return longer

    def batched(
        self,
        batchsize: int,
        collation_fn: Function | None = filters.default_collation_fn,
        partial: bool = True,
    ) -> Self:
        return self._then(filters.batched(batchsize, collation_fn=collation_fn, partial=partial))

    def unbatched(self) -> Self:
        return self._then(filters.unbatched())

    def listed(self, batchsize: int, partial: bool = True) -> Self:
        return self.batched(batchsize, None, partial)

    def unlisted(self) -> Self:
        return self._then(filters.unlisted())

    def log_keys(self, logfile: str | None = None) -> Self:
        return self._then(filters.log_keys(logfile))

    def shuffle(self, size: int, **kw: Any) -> Self:
        return self if size < 1 else self._then(filters.shuffle(size, **kw))

    def map(self, f: Function, handler: Handler = reraise_exception) -> Self:
        return self._then(filters.map(f, handler=handler))

    def decode(
        self,
        *args: str | autodecode.Codec,
        pre: Iterable[autodecode.Codec] | None = None,
        post: Iterable[autodecode.Codec] | None = None,
        only: str | Iterable[str] | None = None,
        partial: bool = False,
        handler: Handler = reraise_exception,
    ) -> Self:
        decoder = autodecode.make_decoder(args, pre=pre, post=post, only=only, partial=partial)
        return self.map(decoder, handler)

    def map_dict(self, handler: Handler = reraise_exception, **kw: Function) -> Self:
        return self._then(filters.map_dict(handler=handler, **kw))

    def select(self, predicate: Function, **kw: Any) -> Self:
        return self._then(filters.select(predicate, **kw))

    def to_tuple(self, *args: Any, **kw: Any) -> Self:
        return self._then(filters.to_tuple(*args, **kw))

    def map_tuple(self, *args: Function | None, handler: Handler = reraise_exception) -> Self:
        return self._then(filters.map_tuple(*args, handler=handler))

    def slice(self, *args: int | None) -> Self:
        return self._then(filters.slice(*args))

    def rename(self, **kw: Any) -> Self:
        return self._then(filters.rename(**kw))

    def rsample(self, p: float = 0.5) -> Self:
        return self._then(filters.rsample(p))

    def rename_keys(self, *args: Any, **kw: Any) -> Self:
        return self._then(filters.rename_keys(*args, **kw))

    def extract_keys(self, *args: Any, **kw: Any) -> Self:
        return self._then(filters.extract_keys(*args, **kw))

    def xdecode(self, *args: Any, **kw: Any) -> Self:
        return self._then(filters.xdecode(*args, **kw))

    def mcached(self) -> Self:
        return self._then(filters.Cached())

    def lmdb_cached(self, *args: Any, **kw: Any) -> Self:
        raise _absent.left_out("`lmdb_cached`")


def check_empty(source: Iterable[Any]) -> Iterator[Any]:
    """Fails if the stream has no sample."""
    return _shards.require_items(
        source,
        "No samples found in dataset; there may be fewer shards than workers. "
        "WebDataset(empty_check=False) accepts that",
    )


def _shard_buffer(shardshuffle: int | None, resampled: bool) -> int:
    if _version.is_old():
        shardshuffle = None if resampled else shardshuffle
    elif shardshuffle is None:
        warnings.warn("WebDataset(shardshuffle=...) is None; give False or a number", stacklevel=4)
    elif shardshuffle is True:
        warnings.warn("WebDataset(shardshuffle=True) means 100; give a number", stacklevel=4)
    elif shardshuffle and resampled:
        warnings.warn("WebDataset(shardshuffle=...) adds nothing to resampling", stacklevel=4)
    return 100 if shardshuffle is True else shardshuffle or 0


class WebDataset(DataPipeline, FluidInterface):
    """The samples of `urls`: patterns, a spec, or with `mode` a watched "directory/"."""

    @_version.old_order(
        "urls handler resampled repeat shardshuffle cache_size cache_dir url_to_name detshuffle "
        "nodesplitter select_files rename_files verbose"
    )
    def __init__(
        self,
        urls: Any,
        handler: Handler = reraise_exception,
        mode: str | None = None,
        resampled: bool = False,
        repeat: bool = False,
        shardshuffle: int | None = None,
        cache_size: int = -1,
        cache_dir: Any = None,
        url_to_name: Function = cache.pipe_cleaner,
        detshuffle: bool = False,
        nodesplitter: Function | None = shardlists.single_node_only,
        workersplitter: Function | None = shardlists.split_by_worker,
        select_files: tariterators.Select = None,
        rename_files: tariterators.Rename = None,
        empty_check: bool = True,
        verbose: bool = False,
        seed: Any = None,
    ) -> None:
        super().__init__()
        mode = "resampled" if resampled else mode
        buffer = _shard_buffer(shardshuffle, mode == "resampled")
        is_old = _version.is_old()
        if is_old and seed is None:
            seed = 0 if detshuffle else None
        elif seed is None:
            seed = os.environ.get("WDS_SEED", random.randint(0, 1_000_000))
        self.seed = seed
        args = types.SimpleNamespace(
            urls=urls, mode=mode, cache_size=cache_size, cache_dir=cache_dir
        )
        self.update_cache_info(args)
        self.create_url_iterator(args)
        # Claims divide the work already, and one that a stage dropped would be deleted unread.
        if not isinstance(self.pipeline[0], shardlists.DirectoryShardList):
            self.pipeline += [each for each in (nodesplitter, workersplitter) if each is not None]
            if buffer and detshuffle:
                self.append(filters.detshuffle(buffer, seed=int(seed)))
            elif buffer:
                self.append(filters.shuffle(buffer, seed=seed))
        size = int(args.cache_size) if args.cache_size > 0 else None
        options = {"cache_dir": args.cache_dir, "cache_size": size}
        read_args = handler, select_files, rename_files, options, not is_old
        self.append(filters.FilterFunction(tariterators.read_samples, *read_args))
        if empty_check and not is_old:
            self.append(check_empty)

    def update_cache_info(self, args: Any) -> None:
        """WDS_CACHE and WDS_CACHE_SIZE win over the arguments. The library reads the size."""
        if "WDS_CACHE_SIZE" in os.environ:
            args.cache_size = -1
        if folder := os.environ.get("WDS_CACHE", args.cache_dir):
            args.cache_dir = os.path.expanduser(folder)
            if not os.path.isdir(args.cache_dir):
                raise UsageError(f"cache directory {args.cache_dir} does not exist; make it first")

    def create_url_iterator(self, args: Any) -> None:
        """Appends the shard list that suits `args.urls` and `args.mode`."""
        urls, mode = args.urls, args.mode
        if shardlists.is_spec(urls):
            self.append(shardlists.MultiShardSample(urls))
        elif mode == "resampled":
            self.append(shardlists.ResampledShards(urls))
        elif mode is not None and isinstance(urls, str | os.PathLike) and os.path.isdir(urls):
            self.append(shardlists.DirectoryShardList(urls, mode=mode))
        else:
            self.append(shardlists.SimpleShardList(urls))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *args: object) -> None:
        self.close()


class FluidWrapper(DataPipeline, FluidInterface):
    """Gives any dataset the fluid methods."""

    def __init__(self, initial: Any) -> None:
        super().__init__()
        self.append(initial)


class WebLoader(DataPipeline, FluidInterface):
    """PyTorch's DataLoader, with the fluid methods."""

    def __init__(self, *args: Any, **kw: Any) -> None:
        super().__init__(pytorch.DataLoader(*args, **kw))
