"""Reads shard after shard through the library, in chunks, and takes its errors to a handler."""

import contextlib
import io
import os
import shutil
import tempfile
import threading
import urllib.parse
from collections.abc import Generator, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from shardfeed import _core, _options
from shardfeed.errors import EmptyError, FormatError
from shardfeed.wds import _shards
from shardfeed.wds.gopen import check_allowed, custom_opener, open_any, scheme_of
from shardfeed.wds.handlers import Handler

Sample: TypeAlias = dict[str, Any]
Chunk: TypeAlias = list[Sample]


class _SkipCount(threading.local):
    """Lets a pipeline distinguish a pass in which everything failed from an empty one."""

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
            self.file = open_any(self.url)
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


def _copy_to_file(stream: Any, stack: contextlib.ExitStack) -> str:
    copy = stack.enter_context(tempfile.NamedTemporaryFile(prefix="shardfeed-"))
    shutil.copyfileobj(stream, copy)
    copy.flush()
    return copy.name


class ShardFile(io.FileIO):
    """No stage owns a shard's stream, so it closes without a warning when the last one drops it."""

    def __del__(self) -> None:
        self.close()


def _is_unread_file(stream: Any) -> bool:
    raw = stream.raw if type(stream) is io.BufferedReader else stream
    return type(raw) in (io.FileIO, ShardFile) and stream.seekable() and stream.tell() == 0


def _locate(url: str, stream: Any, stack: contextlib.ExitStack) -> list[str]:
    """The mirrors that the library should try. It cannot call an opener from `gopen_schemes`, so
    the first such mirror that works is copied to a file for it, as a stream is."""
    if isinstance(stream, Unopened) and stream.file is None:
        url, stream = stream.url, None
    if _is_unread_file(stream):
        return [f"/dev/fd/{stream.fileno()}"]  # its name may be deleted from a cache meanwhile
    if stream is not None:
        return [_copy_to_file(stream, stack)]
    mirrors, errors = [], []
    for mirror in [url, *getattr(url, "others", ())]:
        if not custom_opener(mirror):
            check_allowed(mirror)
            mirrors.append(mirror)
            continue
        try:
            with contextlib.closing(open_any(mirror)) as opened:
                return [*mirrors, _copy_to_file(opened, stack)]
        except Exception as error:
            errors.append(error)
    if not mirrors:
        raise errors[0]
    return mirrors


def _events(
    context: _core.Handle, url: str, stream: Any
) -> Generator[Chunk | Exception, None, None]:
    """One shard's chunks and errors, in order."""
    with contextlib.ExitStack() as stack:
        try:
            reader = _core.reader(context, tuple(map(os.fsencode, _locate(url, stream, stack))))
            stack.callback(_core.close, reader)
            for samples, errors in reader:
                start = 0
                for end, skipped_error in errors or ():
                    yield samples[start:end]
                    yield skipped_error
                    start = end
                yield samples[start:]
        except Exception as error:
            yield error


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
    shard.failure = shard.failure or error
    continues = False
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
    context = _options.new_context(True, **options)
    empty_urls: set[str] = set()
    for shard in shards:
        entry = shard if isinstance(shard, Mapping) else {"url": shard}
        url = os.fsdecode(entry["url"])
        path = entry.get("local_path") or (local_path(url) if with_paths else None)
        empty_urls.add(url)
        with contextlib.closing(_events(context, url, entry.get("stream"))) as events:
            for event in events:
                if isinstance(event, Exception):
                    if not _ask_handler(handler, event, shard):
                        return
                    skipped.errors += 1
                elif event:
                    empty_urls.clear()
                    _label(event, url, path)
                    yield event
        if isinstance(shard, _shards.Draw) and len(empty_urls) >= shard.distinct_shards:
            raise empty_pass_error()
        if isinstance(shard, _shards.Claim) and url in empty_urls:
            empty_urls.clear()
            shard.failure = shard.failure or FormatError("none of its files made a sample")
        yield []
