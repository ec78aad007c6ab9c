"""Indexes, and samples by their number."""

import copy
import operator
import os
from collections.abc import Iterator
from typing import Any, Literal, Self, SupportsIndex, Unpack, overload

from shardfeed import _core, _options
from shardfeed._frameworks.tensors import converter
from shardfeed._keywords import Options
from shardfeed._transforms.split import Transforms


def index(source: _options.Source, manifest: _options.Path, **options: Unpack[Options]) -> None:
    """Writes a manifest and the shards' offsets, as `shardfeed index` does."""
    _core.index(_options.open_source(_options.freeze(source), options), os.fsencode(manifest))


class Dataset:
    """A manifest's samples as a sequence. It follows the options for fields and decoding."""

    def __init__(
        self,
        manifest: _options.Source,
        *,
        framework: Literal["numpy", "torch"] = "numpy",
        **options: Unpack[Options],
    ) -> None:
        self._source, self._framework = _options.freeze(manifest), framework
        self._transforms = Transforms(options, framework)
        self._options: dict[str, Any] = {
            **options,
            "launcher": "none",
            "transform": self._transforms.chains,
        }
        self._epoch = _options.number(self._options, "epoch")
        self._native: _core.Handle | None = None
        self._open()
        self._numbers = range(self._count)  # in the manifest; a slice has fewer

    def _open(self) -> _core.Handle:
        if self._native is None or self._native.is_stale:
            options = self._options
            source = self._transforms.open_source(self._source, options)
            options |= _options.of_spec(source)
            convert, names = converter(self._framework), _options.field_names(options)
            self._native, self._count = _core.lookup(source, convert, names)
            self._native.reports_ids = bool(_options.number(options, "report-id"))
        return self._native

    def __len__(self) -> int:
        return len(self._numbers)

    def __repr__(self) -> str:
        return f"<Dataset {_options.describe(self._source)}: {len(self)} samples>"

    @overload
    def __getitem__(self, number: SupportsIndex) -> dict[str, Any]: ...

    @overload
    def __getitem__(self, number: slice) -> Self: ...

    def __getitem__(self, number: SupportsIndex | slice) -> dict[str, Any] | Self:
        """A sample; or for a slice, a Dataset of those samples, which reads none yet."""
        native = self._open()
        if isinstance(number, slice):
            part = copy.copy(self)
            part._native, part._numbers = native, self._numbers[number]
            return part
        at = operator.index(number)
        if not -len(self) <= at < len(self):
            raise IndexError(f"there is no sample {at}: the dataset has {len(self)}")
        return self._transforms(_core.lookup_get(native, self._numbers[at], self._epoch))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self.__getitem__, range(len(self)))

    def set_epoch(self, epoch: int) -> None:
        """Chooses the random crops."""
        self._epoch = epoch

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_native": None}
