"""Turns keywords and sources into what the library takes."""

import contextlib
import functools
import json
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from shardfeed import _core
from shardfeed.errors import DataWarning, UsageError, warn_caller

Path: TypeAlias = str | bytes | os.PathLike[str]
Source: TypeAlias = Path | Iterable[Path] | Mapping[str, Any]

UNSET = 2**64 - 1

# These may be given several times. Any other list is joined with commas.
REPEATABLE = {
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
_TAKE_NONE = {"poll", "stall_timeout", "max_count", "max_size", "wait_warning"}

# Our way to do what DataLoader's keywords do.
_HINTS = {
    "num_workers": "`threads` sets how many threads read and decode, and `map_workers` how many "
    "workers run Python's callbacks",
    "drop_last": '`uneven="drop"` drops a last, short batch',
    "pin_memory": '`device="cuda"` decodes into pinned memory, and copies each batch to the GPU',
    "sampler": 'the loader splits the data over ranks itself, and `shuffle="window"` shuffles it; '
    "for a sampler of your own, use `shardfeed.Dataset`",
    "batch_sampler": "set `batch_size`; for a sampler of your own, use `shardfeed.Dataset`",
    "prefetch_factor": "`prefetch` sets how many bytes are read ahead",
    "persistent_workers": "the loader's threads and workers always last from epoch to epoch",
    "generator": "`seed` decides every random choice",
    "worker_init_fn": "callbacks get a seed for each sample from `shardfeed.sample_seed()`",
}


@functools.cache
def _names() -> frozenset[str]:
    return frozenset(row[0] for row in _core.option_table())


def in_python_spelling(text: str) -> str:
    """Rewrites the options that a text names: --a-b and `a-b` become `a_b`."""

    def respell(found: re.Match[str]) -> str:
        return found[0].replace("-", "_") if found[0] in _names() else found[0]

    text = re.sub(r"--shuffle (\w+)", r'`shuffle="\1"`', text)
    return re.sub(r"(?<=`)[a-z-]+", respell, re.sub(r"--([a-z][a-z-]*)", r"`\1`", text))


def _check_name(name: str) -> None:
    if name in _HINTS:
        raise UsageError(f"there is no option `{name}`; {_HINTS[name]}")
    try:
        _core.option_number(name, ())
    except UsageError as error:
        raise UsageError(in_python_spelling(str(error))) from None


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


def _patterns_text(value: Any) -> str:
    return "::".join(map(_text, value)) if isinstance(value, list | tuple) else _text(value)


def _settings(options: Mapping[str, Any]) -> tuple[bytes, ...]:
    """Each b"name=value". None leaves an option at its default, unless "none" is a choice."""
    found = []
    for name, value in options.items():
        if value is not None and name.replace("_", "-") not in _names():
            _check_name(name)
        values = [value]
        if value is None:
            values = ["none"] if name in _TAKE_NONE else []
        elif name == "join" and isinstance(value, Mapping):
            values = [f"{_text(key)}={_patterns_text(item)}" for key, item in value.items()]
        elif name in REPEATABLE and isinstance(value, Mapping):
            values = [f"{_text(key)}{REPEATABLE[name]}{item}" for key, item in value.items()]
        elif name in REPEATABLE and isinstance(value, list | tuple):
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


def describe(source: tuple[bytes, ...] | bytes) -> str:
    """A frozen source for a repr, without secrets."""
    if isinstance(source, bytes):
        return "<a spec>"
    first = repr(_core.redact(source[0])) if source else ""
    return first if len(source) == 1 else f"[{first}, ... {len(source) - 1} more]"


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
            _check_name(name)
        except UsageError as error:
            warn_caller(DataWarning(f"ignoring `{name}=None`: {error}"))
    return _core.context(for_readers, _settings(options))


def new_context(for_readers: bool = False, /, **options: Any) -> _core.Handle:
    """A context that ignores the launcher's variables, for work that is not split over ranks."""
    return _context(for_readers, {"launcher": "none"} | options)


def of_spec(source: _core.Handle) -> dict[str, Any]:
    """The options that a spec has set because the caller did not, as keywords."""
    options: dict[str, Any] = {}
    for setting in _core.source_settings(source)[0]:
        name, _, value = setting.partition("=")
        name = name.replace("-", "_")
        options[name] = [*options.get(name, []), value] if name in REPEATABLE else value
    return options


def watch_mode(source: _core.Handle) -> str | None:
    """The `mode` of a watched directory, or of one in a spec."""
    return _core.source_settings(source)[1]


def open_writer(pattern: Path, options: Mapping[str, Any]) -> _core.Handle:
    """A writer is not split over ranks, so it ignores the launcher's variables."""
    return _core.writer_open(os.fsencode(pattern), _settings({"launcher": "none", **options}))


def open_source(source: tuple[bytes, ...] | bytes, options: Mapping[str, Any]) -> _core.Handle:
    context = _context(False, options)
    if isinstance(source, bytes):
        return _core.spec(context, source)
    return _core.source(context, source)
