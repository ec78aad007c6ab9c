"""Feeds training loops from WebDataset tar shards. Start with Loader."""

import importlib
from types import ModuleType

from shardfeed._callbacks.steps import sample_seed
from shardfeed._core import version as __version__
from shardfeed.batch import Batch, Column
from shardfeed.dataset import Dataset, index
from shardfeed.errors import (
    AccessError,
    CancelledError,
    DataWarning,
    EmptyError,
    Error,
    ExistsError,
    FieldError,
    FormatError,
    LimitError,
    NotFoundError,
    StorageError,
    TruncatedError,
    UnsupportedError,
    UsageError,
    WorkerError,
)
from shardfeed.files import open, read_tensors
from shardfeed.loader import Loader
from shardfeed.packing import cumulative_lengths
from shardfeed.views import ViewProgress, select
from shardfeed.writer import Writer

__all__ = [
    "AccessError",
    "Batch",
    "CancelledError",
    "Column",
    "DataWarning",
    "Dataset",
    "EmptyError",
    "Error",
    "ExistsError",
    "FieldError",
    "FormatError",
    "LimitError",
    "Loader",
    "NotFoundError",
    "StorageError",
    "TruncatedError",
    "UnsupportedError",
    "UsageError",
    "ViewProgress",
    "WorkerError",
    "Writer",
    "__version__",
    "cumulative_lengths",
    "index",
    "open",
    "read_tensors",
    "sample_seed",
    "select",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("torch", "wds"):
        return importlib.import_module(f"shardfeed.{name}")
    raise AttributeError(f"module 'shardfeed' has no attribute {name!r}")
