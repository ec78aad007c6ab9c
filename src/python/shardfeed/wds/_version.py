"""Which release of webdataset to follow where 0.2.86 and 1.0.2 differ."""

import functools
import os
import re
import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

from shardfeed.errors import UsageError

OLD, NEW = "0.2.86", "1.0.2"

# Programs that require 0.2.86 or older, and fail with a later release.
_PINNED_TO_OLD = ("open_clip_train",)

Method = TypeVar("Method", bound=Callable[..., Any])


def nearest(version: str) -> str:
    """OLD for a release up to that one, and NEW for a later one."""
    numbers = tuple(map(int, re.findall(r"\d+", version)[:3]))
    if not numbers:
        raise UsageError(f"webdataset has no version {version!r}; give {OLD} or {NEW}")
    return OLD if numbers <= (0, 2, 86) else NEW


@functools.cache
def _installed() -> str:
    from importlib import metadata  # slow to import

    try:
        return nearest(metadata.version("webdataset"))
    except metadata.PackageNotFoundError:
        return NEW


def current() -> str:
    if chosen := os.environ.get("WDS_VERSION"):
        return nearest(chosen)
    if getattr(sys.modules.get("webdataset"), "__name__", None) != __package__:
        return NEW
    return OLD if any(name in sys.modules for name in _PINNED_TO_OLD) else _installed()


def is_old() -> bool:
    return current() == OLD


def old_order(names: str) -> Callable[[Method], Method]:
    """Has a method take its positional arguments in this order when 0.2.86 is followed."""

    def decorate(method: Method) -> Method:
        @functools.wraps(method)
        def reordered(self: Any, *args: Any, **kw: Any) -> Any:
            if is_old():
                return method(self, **dict(zip(names.split(), args, strict=False)), **kw)
            return method(self, *args, **kw)

        return cast(Method, reordered)

    return decorate
