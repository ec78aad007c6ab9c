"""Indexes, and samples by their number."""

import operator
import os
from collections.abc import Iterator
from typing import Any, SupportsIndex

from shardfeed import _core, _frameworks, _options
from shardfeed._transforms import Transforms


def index(source: _options.Source, manifest: _options.Path, **options: Any) -> None:
    """Writes a manifest and the shards' offsets, as `shardfeed index` does."""
    _core.index(_options.open_source(_options.freeze(source), options), os.fsencode(manifest))


class Dataset:
    """A manifest's samples as a sequence. It follows the options for fields and decoding."""

    def __init__(
        self, manifest: _options.Source, *, framework: str = "numpy", **options: Any
    ) -> None:
        self._source, self._framework = _options.freeze(manifest), framework
        self._transforms = Transforms(options, framework)
        self._options = options = options | {
            "launcher": "none",
            "transform": self._transforms.chains,
        }
        self._epoch = _options.number(options, "epoch")
        self._native: _core.Handle | None = None
        self._open()

    def _open(self) -> _core.Handle:
        if self._native is None or self._native.is_stale:
            options = self._options
            source = _options.open_source(self._source, options)
            options |= _options.of_spec(source)
            convert, names = _frameworks.converter(self._framework), _options.field_names(options)
            self._native, self._count = _core.lookup(source, convert, names)
            self._native.reports_ids = bool(_options.number(options, "report-id"))
        return self._native

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, number: SupportsIndex) -> dict[str, Any]:
        native, at = self._open(), operator.index(number)
        if not -self._count <= at < self._count:
            raise IndexError(f"there is no sample {at}: the dataset has {self._count}")
        return self._transforms(_core.lookup_get(native, at % self._count, self._epoch))

    def __iter__(self) -> Iterator[dict[str, Any]]:
        return map(self.__getitem__, range(len(self)))

    def set_epoch(self, epoch: int) -> None:
        """Chooses the random crops."""
        self._epoch = epoch

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_native": None}
