"""File objects for any URL scheme."""

import io
import os
import warnings
from collections.abc import Mapping
from typing import IO, Any

from shardfeed import _core, _options
from shardfeed._frameworks.tensors import converter
from shardfeed.errors import DataWarning, UsageError

_BUFFER = 1 << 18


class _Download(io.RawIOBase):
    def __init__(self, context: _core.Handle, url: _options.Path) -> None:
        self._native: _core.Handle | None = None
        self._native, self._size = _core.object_open(context, os.fsencode(url))
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._size is not None

    def readinto(self, buffer: Any, /) -> int:
        assert self._native
        got = _core.object_read(self._native, self._position, buffer)
        self._position += got
        return got

    def readall(self) -> bytes:
        return b"".join(iter(lambda: self.read(4 * _BUFFER), b""))

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = os.SEEK_SET, /) -> int:
        if self._size is None:
            raise io.UnsupportedOperation("this object can be read only in order")
        offset += (0, self._position, self._size)[whence]
        if offset < 0:
            raise OSError("cannot seek to before the start")
        self._position = offset
        return offset

    def close(self) -> None:
        super().close()
        if self._native:
            _core.close(self._native)


class _Upload(io.BufferedIOBase):
    """The object appears, whole, on close(); and not at all if a `with` block ends by an error."""

    def __init__(
        self, context: _core.Handle, url: _options.Path, attributes: Mapping[str, object]
    ) -> None:
        pairs = tuple(os.fsencode(f"{name}={value}") for name, value in attributes.items())
        self._native: _core.Handle | None = None
        self._native = _core.upload_open(context, os.fsencode(url), pairs)
        self._position = 0

    def writable(self) -> bool:
        return True

    def write(self, data: Any, /) -> int:
        if not self._native:
            raise ValueError("this file is closed")
        size = _core.upload_write(self._native, data)
        self._position += size
        return size

    def tell(self) -> int:
        return self._position

    def close(self) -> None:
        try:
            if self._native:
                _core.upload_commit(self._native)
        finally:
            self.discard()

    def discard(self) -> None:
        native, self._native = self._native, None
        super().close()
        if native:
            _core.close(native)

    def __exit__(self, kind: object, *_: object) -> None:
        (self.discard if kind else self.close)()

    def __del__(self) -> None:
        if self._native:
            self.discard()
            message = "a file from shardfeed.open() was never closed, so nothing was written"
            warnings.warn(message, DataWarning, stacklevel=2)


class _TextUpload(io.TextIOWrapper):
    def __exit__(self, kind: object, *_: object) -> None:
        if kind and isinstance(self.buffer, _Upload):
            self.buffer.discard()
        self.close()

    def __del__(self) -> None:
        """Leaves it to the upload, which does not commit."""


def open(
    url: _options.Path,
    mode: str = "rb",
    *,
    encoding: str = "utf-8",
    errors: str | None = None,
    newline: str | None = None,
    attributes: Mapping[str, object] | None = None,
    **options: Any,
) -> IO[Any]:
    """Opens a path or any URL. `mode` is r, w or x, with b for bytes. A write is all or nothing.

    `attributes` are stored with the object. The other keywords are the library's options.
    """
    kind = mode.replace("b", "", 1) if "b" in mode else mode.replace("t", "", 1)
    if kind not in ("r", "w", "x"):
        raise UsageError(f"`mode` cannot be {mode!r}: it takes r, w or x, with b or t")
    context = _options.new_context(**{"overwrite": kind == "w"} | options)
    file: Any
    if kind == "r":
        file = io.BufferedReader(_Download(context, url), _BUFFER)
    else:
        file = _Upload(context, url, attributes or {})
    if "b" not in mode:
        file = (io.TextIOWrapper if kind == "r" else _TextUpload)(file, encoding, errors, newline)
    result: IO[Any] = file
    return result


def read_tensors(
    url: _options.Path, *, name: str = "", framework: str = "numpy", **options: Any
) -> Any:
    """What torch.save or TorchScript wrote to a file, or into a model's folder. No code runs, and
    PyTorch is not needed."""
    context, convert = _options.new_context(**options), converter(framework)
    return _core.model(context, os.fsencode(url), os.fsencode(name), convert)
