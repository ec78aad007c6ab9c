"""A drop-in for webdataset: `import shardfeed.wds as wds`, or install(). See docs/migration.md."""

import sys
from typing import Any

from shardfeed.wds import _absent, _install, _version, tenbin
from shardfeed.wds._install import install
from shardfeed.wds.autodecode import (
    Continue,
    Decoder,
    DecodingError,
    gzfilter,
    handle_extension,
    imagehandler,
    pytorch_weights_only,
    torch_audio,
    torch_loads,
    torch_video,
)
from shardfeed.wds.cache import (
    LRUCleanup,
    cached_tarfile_samples,
    cached_tarfile_to_samples,
    lru_cleanup,
    maybe_cached_tarfile_to_samples,
    pipe_cleaner,
)
from shardfeed.wds.compat import FluidInterface, FluidWrapper, WebDataset, WebLoader
from shardfeed.wds.extradatasets import MockDataset, with_epoch, with_length
from shardfeed.wds.filters import (
    Cached,
    associate,
    batched,
    decode,
    detshuffle,
    extract_keys,
    getfirst,
    info,
    map,
    map_dict,
    map_tuple,
    pipelinefilter,
    rename,
    rename_keys,
    rsample,
    select,
    shuffle,
    slice,
    to_tuple,
    transform_with,
    unbatched,
    xdecode,
)
from shardfeed.wds.gopen import gopen, gopen_schemes
from shardfeed.wds.handlers import (
    ignore_and_continue,
    ignore_and_stop,
    reraise_exception,
    warn_and_continue,
    warn_and_stop,
)
from shardfeed.wds.mix import RandomMix, RoundRobin
from shardfeed.wds.pipeline import DataPipeline
from shardfeed.wds.shardlists import (
    DirectoryShardList,
    MultiShardSample,
    ResampledShardList,
    ResampledShards,
    SimpleShardList,
    non_empty,
    resampled,
    shardspec,
    single_node_only,
    split_by_node,
    split_by_worker,
)
from shardfeed.wds.tariterators import tarfile_samples, tarfile_to_samples
from shardfeed.wds.utils import PipelineStage, repeatedly
from shardfeed.wds.writer import ShardWriter, TarWriter, numpy_dumps, torch_dumps

__all__ = [
    "Cached",
    "Continue",
    "DataPipeline",
    "Decoder",
    "DecodingError",
    "DirectoryShardList",
    "FluidInterface",
    "FluidWrapper",
    "LRUCleanup",
    "MockDataset",
    "MultiShardSample",
    "PipelineStage",
    "RandomMix",
    "ResampledShardList",
    "ResampledShards",
    "RoundRobin",
    "ShardWriter",
    "SimpleShardList",
    "TarWriter",
    "WebDataset",
    "WebLoader",
    "associate",
    "batched",
    "cached_tarfile_samples",
    "cached_tarfile_to_samples",
    "decode",
    "detshuffle",
    "extract_keys",
    "getfirst",
    "gopen",
    "gopen_schemes",
    "gzfilter",
    "handle_extension",
    "ignore_and_continue",
    "ignore_and_stop",
    "imagehandler",
    "info",
    "install",
    "lru_cleanup",
    "map",
    "map_dict",
    "map_tuple",
    "maybe_cached_tarfile_to_samples",
    "non_empty",
    "numpy_dumps",
    "pipe_cleaner",
    "pipelinefilter",
    "pytorch_weights_only",
    "rename",
    "rename_keys",
    "repeatedly",
    "reraise_exception",
    "resampled",
    "rsample",
    "select",
    "shardspec",
    "shuffle",
    "single_node_only",
    "slice",
    "split_by_node",
    "split_by_worker",
    "tarfile_samples",
    "tarfile_to_samples",
    "tenbin",
    "to_tuple",
    "torch_audio",
    "torch_dumps",
    "torch_loads",
    "torch_video",
    "transform_with",
    "unbatched",
    "warn_and_continue",
    "warn_and_stop",
    "with_epoch",
    "with_length",
    "xdecode",
]

sys.meta_path.insert(0, _install.AliasFinder())
sys.modules[__name__].__class__ = _install.Package


def __getattr__(name: str) -> Any:
    return _version.current() if name == "__version__" else _absent.module_getattr(__name__)(name)
