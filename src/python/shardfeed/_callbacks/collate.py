"""Collates what a Python `map` has returned, by the rules of the library's own collation."""

import contextlib
import importlib
import sys
from collections.abc import Mapping
from typing import Any, TypeAlias

from shardfeed import _options
from shardfeed.batch import Batch, Column, JSONObject
from shardfeed.errors import FieldError, UsageError

# The keys and indexes that lead to a column.
_Path: TypeAlias = tuple[str, ...]

_MAX_CHANNELS = 4


def _are_images(items: list[Any]) -> bool:
    """Whether all have three axes, with channels last or else with channels first."""
    if any(item.ndim != 3 for item in items):
        return False
    return any(all(item.shape[axis] <= _MAX_CHANNELS for item in items) for axis in (0, 2))


def _label(path: _Path) -> str:
    return repr(".".join(path)) if path else "the map's result"


class Collator:
    def __init__(self, framework: str, options: Mapping[str, Any]) -> None:
        self.numpy = importlib.import_module("numpy")
        self.torch = importlib.import_module("torch") if framework == "torch" else None
        self.pad_values = _options.pad_values(options)
        self.pad_axis = _options.number(options, "pad-axis")

    def __call__(
        self, mapped: list[Any], keys: list[str], urls: list[str], is_padding: list[bool]
    ) -> Any:
        values, lengths = self.join(mapped, keys, ())
        if not isinstance(values, dict):
            return values
        batch = Batch(__key__=keys, __url__=urls) | values
        batch["__padding__"] = self.to_framework(self.numpy.array(is_padding))
        lengths = {name: each for name, each in lengths.items() if each is not None}
        return Batch(batch | ({"__lengths__": lengths} if lengths else {}))

    def to_framework(self, array: Any) -> Any:
        return self.torch.from_numpy(array) if self.torch else array

    def join(self, items: list[Any], keys: list[str], path: _Path) -> tuple[Any, Any]:
        """The column, and its lengths."""
        numpy, torch, first = self.numpy, sys.modules.get("torch"), items[0]
        if all(isinstance(item, dict) for item in items) and not (
            path and type(first) is JSONObject
        ):
            columns, all_lengths = {}, {}
            for field in dict.fromkeys(field for item in items for field in item):
                values = [item.get(field) for item in items]
                columns[field], all_lengths[field] = self.join(values, keys, (*path, str(field)))
            return columns, all_lengths
        if all(isinstance(item, tuple) and len(item) == len(first) for item in items) and first:
            parts = [
                self.join(list(part), keys, (*path, str(index)))
                for index, part in enumerate(zip(*items, strict=True))
            ]
            return tuple(part[0] for part in parts), tuple(part[1] for part in parts)
        if all(isinstance(item, int | float | numpy.number | numpy.bool_) for item in items):
            return self.to_framework(numpy.array(items)), None
        if all(isinstance(item, numpy.ndarray) for item in items):
            stacked, lengths = self.stack(numpy, items, keys, path)
            if isinstance(stacked, Column):
                return Column(map(self.to_framework, stacked)), None
            return self.to_framework(stacked), lengths
        if torch and all(isinstance(item, torch.Tensor) for item in items):
            return self.stack(torch, items, keys, path)
        return Column(items), None

    def pad_value(self, path: _Path) -> int:
        """That of the column, or else of the nearest container that has one."""
        for length in range(len(path), 0, -1):
            field, members = path[0].lower(), "".join([f".{name}" for name in path[1:length]])
            for name, value in reversed(self.pad_values.items()):
                if name[: len(field)].lower() == field and name[len(field) :] == members:
                    return value
        for name, value in reversed(self.pad_values.items()):
            if path and path[0].lower() == f"{name.lower()}.npy":
                return value
        return self.pad_values[""]

    def padding(self, library: Any, dtype: Any, path: _Path) -> Any:
        """The pad value as a `dtype`, which must represent it exactly."""
        wanted = self.pad_value(path)
        with self.numpy.errstate(over="ignore"), contextlib.suppress(OverflowError, TypeError):
            exact = library.asarray(self.numpy.array(wanted))
            value = library.asarray(exact, dtype=dtype)
            if value.item() == wanted:
                return value
        raise UsageError(
            f"`pad-value` {wanted} does not fit {_label(path)}, which is {dtype}; "
            "choose another value, or have `map` return a wider type"
        )

    def stack(
        self, library: Any, items: list[Any], keys: list[str], path: _Path
    ) -> tuple[Any, Any]:
        first = items[0]
        axes = set() if self.pad_axis == _options.UNSET else {min(self.pad_axis, first.ndim - 1)}
        for item, key in zip(items, keys, strict=True):
            axes |= {
                i for i, (a, b) in enumerate(zip(item.shape, first.shape, strict=False)) if a != b
            }
            if item.ndim != first.ndim or item.dtype != first.dtype or len(axes) > 1:
                if _are_images(items):
                    return Column(items), None
                raise FieldError(
                    f"cannot batch {_label(path)}: "
                    f"the sample {key!r} has {item.dtype}{list(item.shape)}, "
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
        padded[...] = self.padding(library, first.dtype, path)
        for row, item in zip(padded, items, strict=True):
            row[tuple(map(slice, item.shape))] = item
        return padded, self.to_framework(lengths)
