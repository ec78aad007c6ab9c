"""Stages that turn shards into files and samples."""

import copy
import itertools
import random
import re
from collections.abc import Callable, Container, Iterable, Iterator
from typing import Any, TypeAlias

from shardfeed.errors import FormatError
from shardfeed.wds import _absent, _reading, _version
from shardfeed.wds._reading import Chunk, Sample
from shardfeed.wds.filters import pipelinefilter
from shardfeed.wds.handlers import Handler, reraise_exception
from shardfeed.wds.shardlists import expand_source

__getattr__ = _absent.module_getattr(__name__)

Select: TypeAlias = Callable[[str], bool] | None
Rename: TypeAlias = Callable[[str], str] | None

_NAME = re.compile(r"((?:.*/)?[^./]+)\.([^/]*)", re.DOTALL)
_META = r"__[^/]*__($|/)"
_END: Sample = {}
_LABELS = ("__url__", "__local_path__")


def base_plus_ext(path: str) -> tuple[str, str] | tuple[None, None]:
    """A member's key and field name."""
    found = _NAME.fullmatch(path)
    return (found[1], found[2]) if found else (None, None)


def valid_sample(sample: Any) -> bool:
    return isinstance(sample, dict) and bool(sample) and not sample.get("__bad__", False)


def shardlist(urls: Any, *, shuffle: bool = False) -> Iterator[Sample]:
    found = list(expand_source(urls))
    if shuffle:
        random.shuffle(found)
    return ({"url": url} for url in found)


def url_opener(
    data: Iterable[Sample], handler: Handler = reraise_exception, **kw: Any
) -> Iterator[Sample]:
    """Gives each shard a "stream". It opens on first use, so its errors go to the next stage."""
    for shard in data:
        shard["stream"] = _reading.Unopened(shard["url"])
        yield shard


def _files(
    chunks: Iterable[Chunk], handler: Handler, select: Select, rename: Rename, end: Any
) -> Iterator[Sample]:
    for chunk in chunks:
        if not chunk and end is not None:
            yield copy.copy(end)
        for sample in chunk:
            key = sample.pop("__key__")
            labels = {name: sample.pop(name) for name in _LABELS if name in sample}
            for field, data in sample.items():
                try:
                    name = rename(f"{key}.{field}") if rename else f"{key}.{field}"
                    wanted = select is None or select(name)
                except Exception as error:
                    if handler(error):
                        continue
                    return
                if wanted:
                    yield {"fname": name, "data": data, **labels}


def tar_file_iterator(
    fileobj: Any,
    skip_meta: str | None = _META,
    handler: Handler = reraise_exception,
    select_files: Select = None,
    rename_files: Rename = None,
) -> Iterator[Sample]:
    """The files of one open shard, each with its "fname" and "data"."""
    shard = {"url": str(getattr(fileobj, "url", "")), "stream": fileobj}
    for file in tar_file_expander([shard], handler, select_files, rename_files, None):
        if skip_meta is None or not re.match(skip_meta, file["fname"]):
            yield {"fname": file["fname"], "data": file["data"]}


def tar_file_expander(
    data: Iterable[Sample],
    handler: Handler = reraise_exception,
    select_files: Select = None,
    rename_files: Rename = None,
    eof_value: Any = _END,
) -> Iterator[Sample]:
    """The files of each shard, and then `eof_value` unless that is None. 0.2.86 has no default."""
    if eof_value is _END and _version.is_old():
        eof_value = None
    chunks = _reading.chunks(data, handler, {})
    return _files(chunks, handler, select_files, rename_files, eof_value)


def group_by_keys(
    data: Iterable[Sample],
    keys: Callable[[str], tuple[Any, Any]] = base_plus_ext,
    lcase: bool = True,
    suffixes: Container[str] | None = None,
    handler: Handler = reraise_exception,
) -> Iterator[Sample]:
    """Joins neighbouring files with one key into a sample. An empty dict ends a shard."""
    sample: Sample = {}
    for file in itertools.chain(data, [{}]):
        key, field = keys(file["fname"]) if file else (None, "")
        if file and key is None:
            continue
        if sample and (key, file.get("__url__")) != (sample["__key__"], sample.get("__url__")):
            yield sample
            sample = {}
        if not file:
            continue
        sample = sample or {"__key__": key} | {name: file[name] for name in _LABELS if name in file}
        field = field.lower() if lcase else field
        if field in sample:
            where = f"{file.get('__url__')}: {file['fname']!r}"
            if not handler(FormatError(f"{where}: duplicate field {field!r}; rename one of them")):
                return
        elif suffixes is None or field in suffixes:
            sample[field] = file["data"]


def read_samples(
    src: Iterable[Any],
    handler: Handler,
    select_files: Select,
    rename_files: Rename,
    options: dict[str, Any],
    with_paths: bool,
) -> Iterator[Sample]:
    """`options` are the library's. With `with_paths`, local samples get a __local_path__."""
    chunks = _reading.chunks(src, handler, options, with_paths)
    if select_files is None and rename_files is None:
        return itertools.chain.from_iterable(chunks)
    return group_by_keys(_files(chunks, handler, select_files, rename_files, {}), handler=handler)


def tarfile_samples(
    src: Iterable[Sample],
    handler: Handler = reraise_exception,
    select_files: Select = None,
    rename_files: Rename = None,
) -> Iterator[Sample]:
    """The samples of each shard: dicts of bytes, with a __key__ and a __url__."""
    return read_samples(src, handler, select_files, rename_files, {}, False)


tarfile_to_samples = pipelinefilter(tarfile_samples)
