"""Hands the library's tensors to NumPy and PyTorch."""

import importlib
from collections.abc import Callable
from typing import Any

from shardfeed import _core
from shardfeed.errors import UnsupportedError, UsageError

Convert = Callable[[_core.Tensor], Any]

# The buffer protocol has no letter for these, so they come as unsigned numbers.
_AS_UNSIGNED = frozenset({"bfloat16", "float8_e4m3fn", "float8_e5m2"})


def _numpy_dtype(name: str) -> Any:
    try:
        return getattr(importlib.import_module("ml_dtypes"), name)
    except ImportError:
        remedy = 'install ml_dtypes, or use framework="torch"'
        raise UnsupportedError(f"NumPy has no {name}; {remedy}") from None


def converter(framework: str) -> Convert:
    """A function that wraps a tensor's memory, without a copy."""
    import numpy

    def to_numpy(tensor: _core.Tensor) -> Any:
        array = numpy.asarray(tensor)
        return array.view(_numpy_dtype(tensor.dtype)) if tensor.dtype in _AS_UNSIGNED else array

    if framework == "numpy":
        return to_numpy
    if framework != "torch":
        raise UsageError(
            f'`framework` cannot be {framework!r}: it takes "numpy" (for JAX too) or "torch"'
        )
    torch = importlib.import_module("torch")

    def to_torch(tensor: _core.Tensor) -> Any:
        if tensor.dtype in _AS_UNSIGNED:
            return torch.from_numpy(numpy.asarray(tensor)).view(getattr(torch, tensor.dtype))
        return torch.from_dlpack(tensor.__dlpack__())

    return to_torch
