"""Turns keywords and sources into what the library takes."""

import contextlib
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from shardfeed import _core
from shardfeed.errors import DataWarning, UsageError, warn_caller

Path: TypeAlias = str | bytes | os.PathLike[str]
Source: TypeAlias = Path | Iterable[Path] | Mapping[str, Any]

UNSET = 2**64 - 1

# These may be given several times. Any other list is joined with commas.
_REPEATABLE = {
    "transform": "",
    "join": "=",
    "include": "",
    "exclude": "",
    "rename": "=",
    "header": ": ",
    "attribute": "=",
    "codec_option": "=",
    "pad_value": "=",
    "separator": "=",
}
_TAKE_NONE = {"poll", "stall_timeout", "max_count", "max_size"}


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str | bytes | os.PathLike):
        return os.fsdecode(value)
    if hasattr(value, "tolist"):
        return _text(value.tolist())
    if isinstance(value, Iterable):
        return ",".join(map(_text, value))
    return str(getattr(value, "pattern", value))


def _buckets_text(value: Any) -> str:
    """Shapes are (height, width). A list ends with a comma, so one boundary is no count."""
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, str | bytes) or not isinstance(value, Iterable):
        return _text(value)
    return "".join([f"{_text(item).replace(',', 'x')}," for item in value]) or ","


def _settings(options: Mapping[str, Any]) -> tuple[bytes, ...]:
    """Each b"name=value". None leaves an option at its default, unless "none" is a choice."""
    found = []
    for name, value in options.items():
        values = [value]
        if value is None:
            values = ["none"] if name in _TAKE_NONE else []
        elif name in _REPEATABLE and isinstance(value, Mapping):
            values = [f"{_text(key)}{_REPEATABLE[name]}{item}" for key, item in value.items()]
        elif name in _REPEATABLE and isinstance(value, list | tuple):
            values = list(value)
        elif name == "buckets":
            values = [_buckets_text(value)]
        elif name == "shuffle" and isinstance(value, bool):
            values = ["window" if value else "none"]
        found += [os.fsencode(f"{name}={_text(each)}") for each in values]
    return tuple(found)


def field_names(options: Mapping[str, Any]) -> tuple[tuple[str, bytes], ...]:
    """For each entry of `fields`: the key that it gets, and its alternatives."""
    entries = [
        [name.strip().lstrip(".").lower() for name in entry.split(";")]
        for entry in _text(options.get("fields") or "").split(",")
        if entry.strip()
    ]
    return tuple((names[0], os.fsencode(";".join(names))) for names in entries)


def pad_values(options: Mapping[str, Any]) -> dict[str, int]:
    """The `pad_value` of each field that has one, and under "" that of the others.

    The library checks the settings, and refuses one that is left out here.
    """
    values = {"": 0}
    for setting in _settings({"pad_value": options.get("pad_value")}):
        name, _, number = os.fsdecode(setting).removeprefix("pad_value=").rpartition("=")
        with contextlib.suppress(ValueError):
            values[name] = int(number)
    return values


def freeze(source: Source) -> tuple[bytes, ...] | bytes:
    """Patterns, or the text of a spec, in a form that can be pickled and opened again."""
    if isinstance(source, Mapping):
        return json.dumps(source, default=os.fspath, ensure_ascii=False).encode()
    if isinstance(source, str | bytes | os.PathLike):
        return (os.fsencode(source),)
    return tuple(map(os.fsencode, source))


def number(options: Mapping[str, Any], name: str) -> int:
    """The value in force for an option that is not text. A word such as "auto" is UNSET."""
    return _core.option_number(name, _settings(options))


def usual_batch_size(options: Mapping[str, Any]) -> int:
    """`batch_size`; or, where only buckets decide it, a guess. 0 stands for single samples."""
    has_buckets = options.get("buckets") is not None and _buckets_text(options["buckets"]) != ""
    return number(options, "batch-size") or (32 if has_buckets else 0)


def repeats_endlessly(options: Mapping[str, Any]) -> bool:
    """Whether the dataset is read again and again, with no epochs."""
    repeats = number(options, "repeat") or number(options, "resample") == UNSET
    return bool(repeats) and number(options, "epoch-size") == UNSET


def _context(for_readers: bool, options: Mapping[str, Any]) -> _core.Handle:
    # The library refuses an unknown name, but never sees one whose value is None.
    for name in (name for name, value in options.items() if value is None):
        try:
            number({}, name)
        except UsageError as error:
            warn_caller(DataWarning(f"ignoring `{name}=None`: {error}"))
    return _core.context(for_readers, _settings(options))


def new_context(for_readers: bool = False, /, **options: Any) -> _core.Handle:
    """A context that ignores the launcher's variables, for work that is not split over ranks."""
    return _context(for_readers, {"launcher": "none"} | options)


def open_source(source: tuple[bytes, ...] | bytes, options: Mapping[str, Any]) -> _core.Handle:
    context = _context(False, options)
    if isinstance(source, bytes):
        return _core.spec(context, source)
    return _core.source(context, source)
