"""PyTorch's classes under webdataset's names, without importing PyTorch until one is needed."""

import importlib
from typing import Any

from shardfeed._frameworks.iterable import TorchIterable


class IterableDataset(TorchIterable):
    """Counts as PyTorch's class of this name."""

    def __add__(self, other: Any) -> Any:
        return importlib.import_module("torch.utils.data").ChainDataset([self, other])


def __getattr__(name: str) -> Any:
    if name == "DataLoader":
        return importlib.import_module("torch.utils.data").DataLoader
    if name == "TorchTensor":
        return importlib.import_module("torch").Tensor
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
