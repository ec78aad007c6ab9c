"""Collates what a Python `map` has returned, by the rules of the library's own collation."""

import importlib
import math
import sys
import warnings
from collections.abc import Mapping
from typing import Any

from shardfeed import _options
from shardfeed.batch import Batch, Column
from shardfeed.errors import DataWarning, FieldError, UsageError


class Collator:
    def __init__(self, framework: str, options: Mapping[str, Any]) -> None:
        self.numpy = importlib.import_module("numpy")
        self.torch = importlib.import_module("torch") if framework == "torch" else None
        self.pad_value = int(options.get("pad_value") or 0)
        self.pad_axis = _options.number(options, "pad-axis")

    def __call__(self, samples: list[dict[str, Any]], mapped: list[Any]) -> Any:
        keys = [sample["__key__"] for sample in samples]
        values, lengths = self.join(mapped, keys, "the map's result")
        is_padding = ["__padding__" in sample for sample in samples]
        if not isinstance(values, dict):
            if any(is_padding):
                message = "this batch has padding, which is marked only if `map` returns dicts"
                warnings.warn(message, DataWarning, stacklevel=3)
            return values
        batch = Batch(__key__=keys, __url__=[sample["__url__"] for sample in samples]) | values
        batch["__padding__"] = self.to_framework(self.numpy.array(is_padding))
        lengths = {name: each for name, each in lengths.items() if each is not None}
        return Batch(batch | ({"__lengths__": lengths} if lengths else {}))

    def to_framework(self, array: Any) -> Any:
        return self.torch.from_numpy(array) if self.torch else array

    def join(self, items: list[Any], keys: list[str], name: str) -> tuple[Any, Any]:
        """The column, and its lengths."""
        numpy, torch, first = self.numpy, sys.modules.get("torch"), items[0]
        if all(isinstance(item, dict) for item in items):
            columns, all_lengths = {}, {}
            for field in dict.fromkeys(field for item in items for field in item):
                values = [item.get(field) for item in items]
                columns[field], all_lengths[field] = self.join(values, keys, repr(field))
            return columns, all_lengths
        if all(isinstance(item, tuple) and len(item) == len(first) for item in items) and first:
            parts = [self.join(list(part), keys, name) for part in zip(*items, strict=True)]
            return tuple(part[0] for part in parts), tuple(part[1] for part in parts)
        if all(isinstance(item, int | float | numpy.number | numpy.bool_) for item in items):
            return self.to_framework(numpy.array(items)), None
        if all(isinstance(item, numpy.ndarray) for item in items):
            stacked, lengths = self.stack(numpy, items, keys, name)
            return self.to_framework(stacked), lengths
        if torch and all(isinstance(item, torch.Tensor) for item in items):
            return self.stack(torch, items, keys, name)
        return Column(items), None

    def padding(self, library: Any, dtype: Any, name: str) -> Any:
        """`pad_value` as a `dtype`. A float may be rounded, but nothing may wrap or overflow."""
        with self.numpy.errstate(over="ignore"):
            value = library.asarray(library.asarray(self.pad_value), dtype=dtype)
        stored = value.item()
        wrapped = isinstance(stored, int) and stored != self.pad_value
        # The coarsest float has two bits after the point.
        if wrapped or (
            isinstance(stored, float) and not math.isclose(stored, self.pad_value, rel_tol=1 / 8)
        ):
            raise UsageError(
                f"`pad-value` {self.pad_value} does not fit {name}, which is {dtype}; "
                "choose another value, or have `map` return a wider type"
            )
        return value

    def stack(self, library: Any, items: list[Any], keys: list[str], name: str) -> tuple[Any, Any]:
        first = items[0]
        axes = set() if self.pad_axis == _options.UNSET else {min(self.pad_axis, first.ndim - 1)}
        for item, key in zip(items, keys, strict=True):
            axes |= {
                i for i, (a, b) in enumerate(zip(item.shape, first.shape, strict=False)) if a != b
            }
            if item.ndim != first.ndim or item.dtype != first.dtype or len(axes) > 1:
                raise FieldError(
                    f"cannot batch {name}: the sample {key!r} has {item.dtype}{list(item.shape)}, "
                    f"but {keys[0]!r} has {first.dtype}{list(first.shape)}; make them alike"
                )
        if not first.ndim or (first.ndim > 1 and not axes):
            return library.stack(items), None
        axis = min(axes, default=0)
        lengths = self.numpy.array([item.shape[axis] for item in items])
        if lengths.min() == lengths.max():
            return library.stack(items), self.to_framework(lengths)
        shape = (len(items), *items[int(lengths.argmax())].shape)
        padded = library.empty(shape, dtype=first.dtype)
        padded[...] = self.padding(library, first.dtype, name)
        for row, item in zip(padded, items, strict=True):
            row[tuple(map(slice, item.shape))] = item
        return padded, self.to_framework(lengths)
