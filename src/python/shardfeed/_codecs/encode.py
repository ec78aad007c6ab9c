"""Turns a value into the bytes of a field, by the field's extension."""

import gzip
import importlib
import io
import json
import numbers
import operator
from typing import Any

_INTEGERS = {"cls", "cls2", "index", "inx", "id"}
_TEXTS = {"txt", "text", "transcript"}
_IMAGES = {"jpg", "jpeg", "png", "webp", "tif", "tiff", "ppm", "pgm", "pbm", "bmp"}


def _as_array(value: Any) -> Any:
    return value.detach().cpu().numpy() if hasattr(value, "detach") else value


def _as_plain(value: Any) -> Any:
    if not hasattr(value, "tolist"):
        raise TypeError(f"JSON has no form for a {type(value).__name__}")
    return value.tolist()


def _npy(value: Any) -> bytes:
    stream = io.BytesIO()
    importlib.import_module("numpy").save(stream, _as_array(value), allow_pickle=False)
    return stream.getvalue()


def _by_webdatasets_table(extension: str, value: Any) -> Any:
    encoding = importlib.import_module("shardfeed.wds._encoding")
    if extension in _IMAGES:
        kind = "ppm" if extension in ("pgm", "pbm") else extension
        return encoding.imageencoder(_as_array(value), kind)
    encoder = encoding.default_handlers.get("pth" if extension == "pt" else extension)
    if encoder is None:
        raise TypeError("no encoder has this extension; give bytes, or name it like npy or json")
    return encoder(value)


def encode(name: str, value: Any) -> bytes | bytearray | memoryview:
    """Bytes are taken as they are. Text is checked against the extension, and stays text."""
    if isinstance(value, bytes | bytearray):
        return value
    if isinstance(value, memoryview):
        return value if value.c_contiguous else value.tobytes()
    stem, _, extension = name.rpartition(".")
    if extension == "gz":
        return gzip.compress(encode(stem, value), mtime=0)
    if extension == "json" and isinstance(value, str):
        json.loads(value)
        return value.encode()
    if extension == "json":
        return json.dumps(value, default=_as_plain).encode()
    if extension in _INTEGERS:
        return b"%d" % (int(value) if isinstance(value, str) else operator.index(value))
    if extension == "npy":
        return _npy(value)
    if isinstance(value, str) and extension not in _IMAGES:
        return value.encode()
    if extension in _TEXTS and isinstance(value, numbers.Number):
        return str(value).encode()
    return bytes(_by_webdatasets_table(extension, value))
