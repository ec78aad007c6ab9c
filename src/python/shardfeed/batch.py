"""Batches and their columns, which pickle as a small payload and out-of-band buffers."""

import importlib
import itertools
import pickle
import sys
from collections.abc import Callable
from typing import Any, SupportsIndex

from shardfeed import _display


class Column(list[Any]):
    """One field of each sample of a batch, as a list, where the values do not make a tensor."""

    def __repr__(self) -> str:
        return f"Column({_display.describe(self)})"

    def packed(self) -> tuple[bytes, list[int]]:
        """The items end to end, and offsets: item i runs from offsets[i] to offsets[i + 1]."""
        parts = [x.encode(errors="surrogatepass") if isinstance(x, str) else x for x in self]
        return b"".join(parts), [0, *itertools.accumulate(map(len, parts))]

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        kinds = set(map(type, self))
        if int(protocol) < 5 or kinds not in ({str}, {bytes}):
            return Column, (list(self),)
        data, offsets = self.packed()
        return _unpack, (pickle.PickleBuffer(data), offsets, kinds == {str})


class JSONObject(dict[str, Any]):
    """A parsed JSON object. A batch has a list of these; other dicts become dicts of columns."""


def _unpack(data: Any, offsets: list[int], is_text: bool) -> Column:
    view = memoryview(data).cast("B")
    parts = (view[start:end] for start, end in itertools.pairwise(offsets))
    return Column(str(part, "utf-8", "surrogatepass") if is_text else bytes(part) for part in parts)


def map_tensors(function: Callable[[Any], Any], value: Any) -> Any:
    """A copy of nested containers, with `function` applied to each torch tensor."""
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(value, torch.Tensor):
        return function(value)
    if type(value) in (dict, Batch):
        return type(value)((key, map_tensors(function, item)) for key, item in value.items())
    if type(value) in (list, tuple):
        return type(value)(map_tensors(function, item) for item in value)
    return value


class _TorchTensor:
    """PyTorch pickles its tensors in band, so they travel as NumPy's."""

    def __init__(self, tensor: Any) -> None:
        self.tensor = tensor

    def __reduce__(self) -> tuple[Any, ...]:
        tensor = self.tensor
        # A tensor with under two elements counts as contiguous, whatever its strides.
        flat = tensor.contiguous().as_strided((tensor.numel(),), (1,))
        raw = flat.view(sys.modules["torch"].uint8).numpy()
        return _to_torch, (raw, tensor.dtype, tuple(tensor.shape))


def _to_torch(raw: Any, dtype: Any, shape: tuple[int, ...]) -> Any:
    torch = importlib.import_module("torch")
    if not raw.size:
        return torch.empty(shape, dtype=dtype)
    raw = raw if raw.flags.writeable else raw.copy()
    return torch.from_numpy(raw).view(dtype).view(shape)


def _wrap_for_pickle(tensor: Any) -> Any:
    is_dense = tensor.device.type == "cpu" and tensor.layout == sys.modules["torch"].strided
    return _TorchTensor(tensor) if is_dense and not tensor.requires_grad else tensor


def reduce_tensor(tensor: Any) -> Any:
    """For a pickler's `dispatch_table`, so that torch tensors anywhere go out of band."""
    return _wrap_for_pickle(tensor).__reduce_ex__(5)


class Batch(dict[str, Any]):
    """A column for each field, `__key__`, `__url__`, `__padding__` and perhaps `__lengths__`."""

    def __repr__(self) -> str:
        return f"Batch({_display.describe_fields(self)})"

    def _repr_png_(self) -> bytes | None:
        """What a notebook shows."""
        return _display.contact_sheet(self.values())

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        if int(protocol) < 5:
            return Batch, (dict(self),)
        return Batch, (map_tensors(_wrap_for_pickle, dict(self)),)
