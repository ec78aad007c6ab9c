"""webdataset's cache of downloaded files. WebDataset(cache_dir=...) uses the library's instead."""

import contextlib
import os
import shutil
import sys
import time
import urllib.parse
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from shardfeed import _core, files
from shardfeed.errors import FormatError, UsageError
from shardfeed.wds import _reading, tariterators
from shardfeed.wds.filters import pipelinefilter
from shardfeed.wds.gopen import gopen, scheme_of
from shardfeed.wds.handlers import Handler, reraise_exception

default_cache_dir = os.environ.get("WDS_CACHE", "./_cache")
verbose_cache = int(os.environ.get("WDS_VERBOSE_CACHE", "0") not in ("", "0"))
default_cache_size = 1e18
with contextlib.suppress(ValueError):  # only the library reads a size such as 10G
    default_cache_size = float(os.environ.get("WDS_CACHE_SIZE", default_cache_size))

_SCHEMES_WITH_PATHS = ("", "file", "http", "https", "ftp", "ftps", "gs", "s3", "ais")
_LONGEST_NAME = 128

# Each kind of shard: where its signature lies, the signature, and its description.
_SIGNATURES = (
    (0, b"\x1f\x8b", "gzip compressed data"),
    (257, b"ustar", "POSIX tar archive"),
    (0, b"\x28\xb5\x2f\xfd", "Zstandard compressed data"),
    (0, b"\xfd7zXZ\0", "XZ compressed data"),
    (0, b"BZh", "bzip2 compressed data"),
)


def islocal(url: str) -> bool:
    return scheme_of(url) in ("", "file")


def magic_filetype(fname: str) -> str:
    """The name, a colon, and what its first bytes say that the file is."""
    with open(fname, "rb") as file:
        head = file.read(512)
    kinds = (kind for at, signature, kind in _SIGNATURES if head.startswith(signature, at))
    return f"{fname}: {next(kinds, 'data')}"


def get_filetype(fname: str) -> str:
    return magic_filetype(fname)


def check_tar_format(fname: str) -> bool:
    """Whether the file is a tar, or is compressed."""
    return not magic_filetype(fname).endswith(": data")


def url_to_cache_name(url: str, ndir: int = 0) -> str:
    """The file's name and `ndir` folders above it; or else the end of the URL, quoted."""
    if scheme_of(url) in _SCHEMES_WITH_PATHS:
        return "/".join(urllib.parse.urlsplit(url).path.split("/")[-1 - ndir :])
    return urllib.parse.quote(url, safe="_+{}*,-")[-_LONGEST_NAME:]


def pipe_cleaner(spec: str) -> str:
    """The URL that a pipe: command fetches, or else the command."""
    if not spec.startswith("pipe:"):
        return spec
    command = spec.removeprefix("pipe:")
    return next(filter(scheme_of, command.split()), command)


class StreamingOpen:
    """A stage that gives each shard a "stream", and a local one its "local_path"."""

    def __init__(self, verbose: bool = False, handler: Handler = reraise_exception) -> None:
        self.verbose, self.handler = verbose, handler

    def __call__(self, urls: Iterable[Any]) -> Iterator[dict[str, Any]]:
        for each in urls:
            shard = each if isinstance(each, dict) else {"url": each}
            shard["stream"] = _reading.Unopened(shard["url"])
            if path := _reading.local_path(shard["url"]):
                shard["local_path"] = path
            yield shard


class LRUCleanup:
    """Deletes the files with the lowest `keyfn` until the rest fit in `cache_size` bytes."""

    def __init__(
        self,
        cache_dir: str | None = None,
        cache_size: float = int(1e12),
        keyfn: Callable[[str], float] = os.path.getctime,
        verbose: bool = False,
        interval: float | None = 30,
    ) -> None:
        self.cache_dir, self.cache_size, self.keyfn = cache_dir, cache_size, keyfn
        self.verbose, self.interval = verbose, interval
        self.last_run: float = 0

    def set_cache_dir(self, cache_dir: str) -> None:
        self.cache_dir = cache_dir

    def cleanup(self) -> None:
        """Does nothing within `interval` seconds of the last time."""
        if self.cache_dir is None or time.time() - self.last_run < (self.interval or 0):
            return
        entries = []
        for folder, _, names in os.walk(self.cache_dir):
            for path in (os.path.join(folder, name) for name in names):
                with contextlib.suppress(FileNotFoundError):  # other processes clean up too
                    entries.append((self.keyfn(path), path, os.path.getsize(path)))
        total = sum(size for _, _, size in entries)
        for _, path, size in sorted(entries):
            if total <= self.cache_size:
                break
            if self.verbose:
                print(f"# deleting {path}", file=sys.stderr)
            with contextlib.suppress(FileNotFoundError):
                os.remove(path)
            total -= size
        self.last_run = time.time()


def download(url: str, dest: str, chunk_size: int = 1024**2, verbose: bool = False) -> None:
    """Copies `url` to a file, which appears whole or not at all."""
    if verbose:
        print(f"# downloading {_core.redact(os.fsencode(url))}", file=sys.stderr)
    with files.open(os.path.abspath(dest), "wb") as copy, gopen(url) as original:
        shutil.copyfileobj(original, copy, chunk_size)


class FileCache:
    """A stage that downloads each remote shard once, and gives it a "stream" and a "local_path"."""

    def __init__(
        self,
        cache_dir: str | None = None,
        *,
        url_to_name: Callable[[str], str] = url_to_cache_name,
        verbose: bool = False,
        validator: Callable[[str], bool] | None = check_tar_format,
        handler: Handler = reraise_exception,
        cache_size: float = -1,
        cache_cleanup_interval: float = 30,
    ) -> None:
        self.cache_dir = default_cache_dir if cache_dir is None else cache_dir
        self.url_to_name, self.validator = url_to_name, validator
        self.handler, self.verbose = handler, verbose
        self.cleaner = None
        if cache_size > 0:
            self.cleaner = LRUCleanup(
                self.cache_dir, cache_size, verbose=verbose, interval=cache_cleanup_interval
            )

    def get_file(self, url: str) -> str:
        """The path of a local file, or of a remote one's copy."""
        return _reading.local_path(url) or self._copy_of(url)

    def _copy_of(self, url: str) -> str:
        shown, name = _core.redact(os.fsencode(url)), self.url_to_name(url).lstrip("/")
        if not name or ".." in name.split("/"):
            raise UsageError(f"{shown}: its name is not inside the cache; change `url_to_name`")
        path = os.path.join(self.cache_dir, name)
        if os.path.exists(path):
            return path
        os.makedirs(os.path.dirname(path), exist_ok=True)
        if self.cleaner is not None:
            self.cleaner.cleanup()
        download(url, path, verbose=self.verbose)
        if self.validator and not self.validator(path):
            os.remove(path)
            raise FormatError(f"{shown} is not a tar archive; check the URL")
        return path

    def __call__(self, urls: Iterable[Any]) -> Iterator[dict[str, Any]]:
        return _open_copies(urls, self.get_file, self.handler)


def _open_copies(
    urls: Iterable[Any], get_file: Callable[[str], str], handler: Handler
) -> Iterator[dict[str, Any]]:
    for each in urls:
        url = each["url"] if isinstance(each, dict) else each
        try:
            path = get_file(url)
            stream = _reading.ShardFile(path)
        except Exception as error:
            if handler(error):
                continue
            return
        yield {"url": url, "stream": stream, "local_path": path}


# The rest are the names of webdataset 0.2.86.


def lru_cleanup(
    cache_dir: str,
    cache_size: float,
    keyfn: Callable[[str], float] = os.path.getctime,
    verbose: bool = False,
) -> None:
    LRUCleanup(cache_dir, cache_size, keyfn, verbose).cleanup()


def _old_cache(cache_size: float, cache_dir: str | None, **settings: Any) -> FileCache:
    size = default_cache_size if cache_size == -1 else cache_size
    return FileCache(cache_dir, cache_size=size, cache_cleanup_interval=0, **settings)


def get_file_cached(
    spec: str,
    cache_size: float = -1,
    cache_dir: str | None = None,
    url_to_name: Callable[[str], str] = pipe_cleaner,
    verbose: bool = False,
) -> str:
    """The path of a copy of `spec`, even if that is a local file."""
    settings = {"url_to_name": url_to_name, "verbose": verbose, "validator": None}
    return _old_cache(cache_size, cache_dir, **settings)._copy_of(spec)


def cached_url_opener(
    data: Iterable[Any],
    handler: Handler = reraise_exception,
    cache_size: float = -1,
    cache_dir: str | None = None,
    url_to_name: Callable[[str], str] = pipe_cleaner,
    validator: Callable[[str], bool] = check_tar_format,
    verbose: bool = False,
    always: bool = False,
) -> Iterator[dict[str, Any]]:
    """With `always`, local files are copied too."""
    settings = {"url_to_name": url_to_name, "verbose": verbose, "validator": validator}
    cache = _old_cache(cache_size, cache_dir, **settings)
    for shard in _open_copies(data, cache._copy_of if always else cache.get_file, handler):
        yield {"url": shard["url"], "stream": shard["stream"]}


def cached_tarfile_samples(
    src: Iterable[Any],
    handler: Handler = reraise_exception,
    cache_size: float = -1,
    cache_dir: str | None = None,
    verbose: bool = False,
    url_to_name: Callable[[str], str] = pipe_cleaner,
    always: bool = False,
    select_files: tariterators.Select = None,
    rename_files: tariterators.Rename = None,
) -> Iterator[dict[str, Any]]:
    shards = cached_url_opener(
        src, handler, cache_size, cache_dir, url_to_name, verbose=verbose, always=always
    )
    return tariterators.tarfile_samples(shards, handler, select_files, rename_files)


cached_tarfile_to_samples = pipelinefilter(cached_tarfile_samples)


def maybe_cached_tarfile_to_samples(
    src: object,
    handler: Handler = reraise_exception,
    cache_size: float = -1,
    cache_dir: str | None = None,
    verbose: bool = False,
    url_to_name: Callable[[str], str] = pipe_cleaner,
    always: bool = False,
) -> Any:
    """A stage, which caches if there is a `cache_dir`. As in webdataset, `src` has no effect."""
    if not cache_dir:
        return tariterators.tarfile_to_samples(handler=handler)
    return cached_tarfile_to_samples(handler, cache_size, cache_dir, verbose, url_to_name, always)
