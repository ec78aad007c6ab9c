"""The shard writer. docs/daemons.md describes it."""

import os
from collections.abc import Mapping
from typing import Any, Self

from shardfeed import _core, _options
from shardfeed._codecs.encode import encode
from shardfeed.errors import DataWarning, UsageError, warn_caller


class Writer:
    """Writes samples into shards, each of which appears whole or not at all.

    `pattern` is a path or a URL with a number in it, as in "queue/north-%06d.tar". The keywords
    are the library's options, with underscores. Call close(), or use `with`, to publish the last
    shard.
    """

    def __init__(self, pattern: _options.Path, **options: Any) -> None:
        self._renumbers = bool(_options.number(options, "renumber"))
        self._native: _core.Handle | None = _options.open_writer(pattern, options)
        self._written = 0
        self._final_counts = (0, 0)

    def _open_native(self) -> _core.Handle:
        if self._native is None:
            raise UsageError("this writer is closed")
        return self._native

    def write(self, sample: Mapping[str, Any]) -> None:
        """Adds a dict of `__key__` and fields, which are encoded by their extensions.

        Other names like `__url__` are ignored, so a loader's samples can be written as they are.
        With `max_waiting` it may wait for consumers. UsageError refuses only this sample.
        """
        native = self._open_native()
        if not isinstance(sample, Mapping):
            raise UsageError(f"a sample is a dict, not a {type(sample).__name__}")
        key = sample.get("__key__", "0" if self._renumbers else None)
        if key is None:
            raise UsageError("this sample has no `__key__`; add one, or set `renumber`")
        fields = []
        for name, value in sample.items():
            if not isinstance(name, str):
                raise UsageError(f"the field {name!r} of {key!r} needs a name such as 'npy'")
            if name.startswith("__") and name.endswith("__"):
                continue
            try:
                fields.append((os.fsencode(name), encode(name, value)))
            except (TypeError, ValueError, AttributeError, OSError) as error:
                kind = type(value).__name__
                message = f"cannot write a {kind} as the field {name!r} of {key!r}: {error}"
                raise UsageError(message) from error
        key_bytes = key if isinstance(key, bytes) else os.fsencode(str(key))
        _core.writer_write(native, key_bytes, tuple(fields))
        self._written += 1

    def flush(self) -> None:
        """Publishes the current shard, if it has a sample, and any manifest. Writing may go on."""
        _core.writer_flush(self._open_native())

    def _counts(self) -> tuple[int, int]:
        return _core.writer_counts(self._native) if self._native else self._final_counts

    @property
    def shard_count(self) -> int:
        """How many shards have been published."""
        return self._counts()[0]

    @property
    def sample_count(self) -> int:
        """How many samples those shards have. A crash cannot lose these."""
        return self._counts()[1]

    def discard(self) -> None:
        """Closes the writer, and drops the unpublished samples with a warning."""
        if self._native is None:
            return
        self._final_counts = self._counts()
        native, self._native = self._native, None
        lost = self._written - self.sample_count
        if native.is_stale and lost > 0:  # the library dropped them when the interrupt came
            warn_caller(DataWarning(f"the writer was interrupted, and discarded {lost} samples"))
        _core.close(native)

    def close(self) -> None:
        """Flushes and closes the writer."""
        try:
            if self._native is not None:
                self.flush()
        finally:
            self.discard()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        """After an exception it does not flush, since that could wait for consumers again."""
        if kind is None:
            self.close()
        else:
            self.discard()
