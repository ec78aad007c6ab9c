"""Views: manifests that pick some of a source's samples."""

import itertools
import numbers
import os
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from shardfeed import _core, _options
from shardfeed._frameworks.tensors import converter
from shardfeed._transforms.split import Transforms
from shardfeed.errors import UsageError

_KEYS_AT_ONCE = 1 << 16


class ViewProgress(NamedTuple):
    """How far select() has got. With several ranks, this rank's part, until the view is written."""

    shards: int
    done: int
    kept: int
    """The shards that an earlier run had finished."""
    samples: int
    picked: int
    unmatched_keys: int
    is_written: bool


def _plain(key: Any) -> str | bytes | int:
    """A key that came from NumPy, Arrow or a tensor, as one of Python's own types."""
    if hasattr(key, "as_py"):
        key = key.as_py()
    elif hasattr(key, "item"):
        key = key.item()
    if isinstance(key, str | bytes):
        return key
    if isinstance(key, numbers.Integral) and not isinstance(key, bool):
        return int(key)
    if isinstance(key, tuple) and [type(half) for half in key] == [int, int]:
        return f"{key[0]:016x}{key[1]:016x}"
    raise UsageError(
        f"`keys` has {key!r:.60}, but a key is text or an integer; give one column, without nulls"
    )


def _range_text(fraction: object) -> str:
    """The library checks it."""
    if isinstance(fraction, Iterable) and not isinstance(fraction, str):
        return ",".join(map(str, fraction))
    return str(fraction)


def _key_set(source: _core.Handle, keys: _options.Path | Iterable[Any]) -> _core.Handle:
    made = _core.key_set(source)
    if isinstance(keys, str | bytes | os.PathLike):
        _core.key_set_read(made, os.fsencode(keys))
        return made
    rest = iter(keys)
    while chunk := list(itertools.islice(rest, _KEYS_AT_ONCE)):
        plain = [key if type(key) is str else _plain(key) for key in chunk]
        texts = tuple(os.fsencode(key) for key in plain if not isinstance(key, int))
        _core.key_set_add(made, texts, False)
        _core.key_set_add(made, tuple(b"%d" % key for key in plain if isinstance(key, int)), True)
    return made


def select(
    source: _options.Source,
    view: _options.Path,
    *,
    where: str | Callable[[dict[str, Any]], object] | None = None,
    keys: _options.Path | Iterable[Any] | None = None,
    fraction: tuple[float, float] | str | None = None,
    key: str | None = None,
    version: str | None = None,
    progress: Callable[[ViewProgress], object] | None = None,
    framework: str = "numpy",
    **options: Any,
) -> ViewProgress:
    """Writes a view of the samples that pass all the criteria, as `shardfeed select` does.

    `where` is an expression, or a callable that gets samples as `fields` and the decoding options
    make them. An interrupted run with a callable goes on only if both runs give the same `version`.
    `keys` is a file, or any iterable of keys. With `launcher="auto"`, or `rank` and `world_size`,
    ranks divide the shards, and the last to finish writes the view.
    """
    transforms = Transforms(options, framework)
    options = {"launcher": "none"} | options | {"transform": transforms.chains}
    keep = None
    if callable(where):

        def keep(sample: dict[str, Any]) -> object:
            return where(transforms(sample))

    else:
        options["where"] = where
    last = ViewProgress(0, 0, 0, 0, 0, 0, False)

    def note(*counts: Any) -> None:
        nonlocal last
        last = ViewProgress(*counts)
        if progress:
            progress(last)

    opened = transforms.open_source(_options.freeze(source), options)
    options |= _options.of_spec(opened)
    opened.reports_ids = bool(_options.number(options, "report-id"))
    _core.select(
        opened,
        os.fsencode(view),
        None if keys is None else _key_set(opened, keys),
        b"" if fraction is None else _range_text(fraction).encode(),
        os.fsencode(key or ""),
        keep,
        os.fsencode(version or ""),
        note,
        converter(framework),
        _options.field_names(options),
    )
    return last
