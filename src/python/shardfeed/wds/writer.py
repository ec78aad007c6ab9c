"""Writes samples into shards, through the library's writer."""

import contextlib
import importlib
import os
import shutil
import tempfile
import warnings
from collections.abc import Callable, Mapping
from typing import Any, Self

from shardfeed import _core
from shardfeed.errors import DataWarning, UsageError, warn_caller
from shardfeed.wds import _absent
from shardfeed.wds._encoding import *  # noqa: F403 (webdataset has the encoders in this module)
from shardfeed.wds._encoding import bytestr, make_encoder
from shardfeed.wds.gopen import check_allowed, custom_opener, open_any, scheme_of

_MODULES = {"gz": "gzip", "bz2": "bz2", "xz": "lzma"}
_EMPTY_TAR = bytes(10240)


class TarWriter:
    """Writes one shard to a path, a URL or an open file. It appears, whole, on close()."""

    def __init__(
        self,
        fileobj: Any,
        user: str = "bigdata",
        group: str = "bigdata",
        mode: int = 0o444,
        compress: bool | str | None = None,
        encoder: Any = True,
        keep_meta: bool = False,
        mtime: float | None = None,
        format: Any = None,
    ) -> None:
        self._native: _core.Handle | None = None
        self.user, self.group, self.mode, self.mtime = user, group, mode, mtime
        self.compress, self.encoder, self.keep_meta = compress, make_encoder(encoder), keep_meta
        if (user, group, mode) != ("bigdata", "bigdata", 0o444) or mtime:
            message = f"members get no user, group, mode or mtime of yours; see {_absent.PAGE}"
            warnings.warn(message, stacklevel=2)
        named = isinstance(fileobj, str | bytes | os.PathLike)
        self._target = target = os.fsdecode(fileobj) if named else fileobj
        self._codec = self.tarmode(target, compress).removeprefix("w|")
        self._pid, self._empty = os.getpid(), True
        # The library writes only to a URL, and takes the compression from its suffix.
        self._spool: str | None = None
        if not named or not self._is_direct(target):
            self._spool = os.path.join(tempfile.mkdtemp(), f"shard.tar.{self._codec}".rstrip("."))
        url = self._spool or target
        check_allowed(url)
        self._native = _core.writer_open(os.fsencode(url.replace("%", "%%")), (b"overwrite=true",))

    def _is_direct(self, url: str) -> bool:
        special = not scheme_of(url) and os.path.exists(url) and not os.path.isfile(url)
        if url == "-" or special or custom_opener(url):
            return False
        suffix = url.rpartition(".")[2]
        if suffix in ("zst", "lz4"):
            return self.compress is None
        suffix = "gz" if suffix == "tgz" else suffix
        return self._codec == (suffix if suffix in _MODULES else "")

    @staticmethod
    def tarmode(fileobj: Any, compress: bool | str | None = None) -> str:
        """The compression that `compress`, or else a name's ending, asks for, as a tarfile mode."""
        if compress is None and isinstance(fileobj, str):
            compress = next(filter(fileobj.endswith, _MODULES), None)
        if isinstance(compress, str) and compress not in _MODULES:
            raise UsageError(f"`compress` cannot be {compress!r}: it takes gz, bz2, xz or a bool")
        return f"w|{'gz' if compress is True else compress or ''}"

    def write(self, obj: Mapping[str, Any]) -> int:
        """Writes a sample, which needs a __key__. Returns the size of its fields."""
        if self._native is None:
            raise UsageError("this writer is closed")
        sample = self.encoder(obj)
        if "__key__" not in sample:
            raise UsageError("a sample must contain a __key__")
        fields = []
        for name, data in sorted(sample.items()):
            if name.startswith("_"):
                if name == "__key__" or not self.keep_meta:
                    continue
                data = bytestr(data)
            if not isinstance(data, bytes | bytearray | memoryview):
                raise UsageError(f"{name} is a {type(data).__name__} after encoding, not bytes")
            fields.append((os.fsencode(name.lower()), data))
        _core.writer_write(self._native, os.fsencode(sample["__key__"]), tuple(fields))
        self._empty = False
        return sum(memoryview(data).nbytes for _, data in fields)

    def _destination(self) -> contextlib.AbstractContextManager[Any]:
        if not isinstance(self._target, str):
            return contextlib.nullcontext(self._target)
        file = open_any(self._target, "wb")
        return contextlib.nullcontext(file) if self._target == "-" else contextlib.closing(file)

    def close(self) -> None:
        """Publishes the shard. A file that was given open stays open."""
        native, self._native = self._native, None
        if native is None:
            return
        try:
            _core.writer_flush(native)
            if self._empty:
                # The library publishes no shard without a sample, but scripts expect the file.
                codec = self._codec and importlib.import_module(_MODULES[self._codec])
                with self._destination() as file:
                    file.write(codec.compress(_EMPTY_TAR) if codec else _EMPTY_TAR)
            elif self._spool:
                with open(self._spool, "rb") as shard, self._destination() as file:
                    shutil.copyfileobj(shard, file)
        finally:
            _core.close(native)
            if self._spool:
                shutil.rmtree(os.path.dirname(self._spool))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, exc_type: object, exc_val: object, exc_tb: object) -> None:
        self.close()

    def __del__(self) -> None:
        if self._native is not None and self._pid == os.getpid():
            self.close()


class ShardWriter:
    """Writes shards named `pattern % number`. Other keywords go to TarWriter."""

    def __init__(
        self,
        pattern: str,
        maxcount: int = 100000,
        maxsize: float = 3e9,
        post: Callable[[str], object] | None = None,
        start_shard: int = 0,
        verbose: int = 1,
        opener: Callable[[str], Any] | None = None,
        **kw: Any,
    ) -> None:
        self.pattern, self.maxcount, self.maxsize = os.fspath(pattern), maxcount, maxsize
        self.post, self.verbose, self.opener, self.kw = post, verbose, opener, kw
        self.shard, self.total, self.count, self.size = start_shard, 0, 0, 0
        self.fname = ""
        self.tarstream: TarWriter | None = None
        self._opened: Any = None
        self._has_warned = False
        self.next_stream()

    def next_stream(self) -> None:
        """Publishes the present shard and begins the next."""
        self.finish()
        self.fname = self.pattern % self.shard
        if not self._has_warned and not self.opener and os.path.isfile(self.fname):
            self._has_warned = True
            message = (
                f"replacing {self.fname}, and perhaps later shards, whether or not they were read; "
                'to keep them, set `start_shard`, or use shardfeed.Writer(first_shard="auto")'
            )
            warn_caller(DataWarning(message))
        if self.verbose:
            print(f"# writing {self.fname} {self.count} {self.size / 1e9:.1f} GB {self.total}")
        self._opened = self.opener(self.fname) if self.opener else None
        self.tarstream = TarWriter(self._opened if self.opener else self.fname, **self.kw)
        self.shard, self.count, self.size = self.shard + 1, 0, 0

    def write(self, obj: Mapping[str, Any]) -> None:
        if self.tarstream is None or self.count >= self.maxcount or self.size >= self.maxsize:
            self.next_stream()
        assert self.tarstream is not None
        self.size += self.tarstream.write(obj)
        self.count += 1
        self.total += 1

    def finish(self) -> None:
        """Publishes the present shard, and calls `post` with its name."""
        writer, self.tarstream = self.tarstream, None
        if writer is None:
            return
        try:
            writer.close()
        finally:
            if hasattr(self._opened, "close"):
                self._opened.close()
        if self.post:
            self.post(self.fname)

    def close(self) -> None:
        self.finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *args: object, **kw: object) -> None:
        self.close()
