"""Reads shard after shard through the library, in chunks, and takes its errors to a handler."""

import contextlib
import itertools
import os
import shutil
import tempfile
import threading
import urllib.parse
import warnings
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from shardfeed import _core
from shardfeed.errors import (
    DataWarning,
    EmptyError,
    FormatError,
    LimitError,
    TruncatedError,
    UnsupportedError,
)
from shardfeed.wds import _shards
from shardfeed.wds.gopen import check_allowed, custom_opener, gopen, scheme_of
from shardfeed.wds.handlers import Handler
from shardfeed.wds.utils import new_context

Sample: TypeAlias = dict[str, Any]
Chunk: TypeAlias = list[Sample]

# Enough to hide the cost of a call, yet few enough that large samples stay in the cache.
_CHUNK = 32


class _SkipCount(threading.local):
    """Lets a pipeline tell a pass in which everything failed from one that had nothing to read."""

    errors = 0


skipped = _SkipCount()


def empty_pass_error() -> EmptyError:
    return EmptyError("a whole pass over the shards gave no sample; warn_and_continue shows why")


class Unopened:
    """A stream that opens on first use. Until then, the library can read its URL directly."""

    def __init__(self, url: str) -> None:
        self.url = url
        self.file: Any = None

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if self.file is None:
            self.file = gopen(self.url)
        return getattr(self.file, name)

    def __enter__(self) -> "Unopened":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self.file is not None:
            self.file.close()


def local_path(url: str) -> str | None:
    if (scheme := scheme_of(url)) == "file":
        return urllib.parse.unquote(urllib.parse.urlsplit(url).path)
    return None if scheme or url == "-" or custom_opener(url) else url


def _locate(url: str, stream: Any, stack: contextlib.ExitStack) -> str:
    """What the library should open. It cannot read a Python stream, so one is copied to a file."""
    if isinstance(stream, Unopened) and stream.file is None:
        url, stream = stream.url, None
    if stream is None and not custom_opener(url):
        check_allowed(url)
        return url
    if stream is None:
        stream = stack.enter_context(contextlib.closing(gopen(url)))
    copy = stack.enter_context(tempfile.NamedTemporaryFile(prefix="shardfeed-"))
    shutil.copyfileobj(stream, copy)
    copy.flush()
    return copy.name


def _salvage(location: str, given: int, options: Mapping[str, Any]) -> Iterator[Chunk | Exception]:
    """What follows a shard's first bad sample. A reader cannot go on after an error, so this is a
    second one, which warns instead; it goes singly to keep each fault in its place."""
    reader = _core.reader(new_context(on_error="warn", **options), os.fsencode(location), 1)
    errors = 0
    try:
        for number in itertools.count():
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                chunk = _core.reader_next(reader)
            for warning in (each.message for each in caught):
                if not isinstance(warning, DataWarning) or "(skipped " not in str(warning):
                    if number >= given:
                        warnings.warn(warning, stacklevel=2)
                elif (errors := errors + 1) > 1 or number < given:
                    error = FormatError(str(warning))
                    vars(error).update(vars(warning))
                    yield error
            if chunk is None:
                return
            if number >= given:
                yield chunk
    finally:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DataWarning)  # its summary repeats what was handled
            _core.close(reader)


def _spares_the_rest(error: Exception) -> bool:
    kinds = FormatError | LimitError | UnsupportedError
    return isinstance(error, kinds) and bool(error.member) and not isinstance(error, TruncatedError)


def _events(
    context: _core.Handle, url: str, stream: Any, options: Mapping[str, Any]
) -> Generator[Chunk | Exception, None, None]:
    """One shard's chunks and errors, in order."""
    with contextlib.ExitStack() as stack:
        given, location = 0, url
        try:
            location = _locate(url, stream, stack)
            reader = _core.reader(context, os.fsencode(location), _CHUNK)
            stack.callback(_core.close, reader)
            while chunk := _core.reader_next(reader):
                given += len(chunk)
                yield chunk
        except Exception as error:
            if isinstance(url, _shards.Mirrored) and not given:
                for other in url.others:
                    with contextlib.closing(_events(context, other, None, options)) as events:
                        if isinstance(first := next(events, None), list):
                            yield first
                            yield from events
                            return
            yield error
            if _spares_the_rest(error):
                yield from _salvage(location, given, options)


def _label(chunk: Chunk, url: str, path: str | None) -> None:
    if chunk[0]["__url__"] != url:
        for sample in chunk:
            sample["__url__"] = url
    if path is not None:
        for sample in chunk:
            sample["__local_path__"] = path


def _ask_handler(handler: Handler, error: Exception, shard: object) -> bool:
    if not isinstance(shard, _shards.Claim):
        return bool(handler(error))
    shard.failure, continues = shard.failure or error, False
    try:
        continues = bool(handler(error))
    finally:
        if not continues:
            shard.release()  # a traceback would keep it claimed
    return continues


def chunks(
    shards: Iterable[Any], handler: Handler, options: Mapping[str, Any], with_paths: bool = False
) -> Iterator[Chunk]:
    """Lists of samples, with an empty one after each shard. The next shard is asked for only when
    the last sample of this one has been taken, since asking ends a claim."""
    context = new_context(**options)
    empty_urls: set[str] = set()
    for shard in shards:
        entry = shard if isinstance(shard, Mapping) else {"url": shard}
        url = os.fsdecode(entry["url"])
        path = entry.get("local_path") or (local_path(url) if with_paths else None)
        empty_urls.add(url)
        with contextlib.closing(_events(context, url, entry.get("stream"), options)) as events:
            for event in events:
                if isinstance(event, list):
                    empty_urls.clear()
                    _label(event, url, path)
                    yield event
                    continue
                if not _ask_handler(handler, event, shard):
                    return
                skipped.errors += 1
        if isinstance(shard, _shards.Draw) and len(empty_urls) >= shard.distinct_shards:
            raise empty_pass_error()
        if isinstance(shard, _shards.Claim) and url in empty_urls:
            empty_urls.clear()
            shard.failure = shard.failure or FormatError("none of its files made a sample")
        yield []
