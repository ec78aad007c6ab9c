"""Opens any URL as a file."""

import os
import re
import sys
from collections.abc import Callable
from typing import IO, Any

from shardfeed import _options, files
from shardfeed.errors import AccessError
from shardfeed.wds import _absent, utils

__getattr__ = _absent.module_getattr(__name__)

_SCHEME = re.compile(r"(pipe|file)(?=:)|[A-Za-z][\w+.-]*(?=://)")


def _open_natively(url: str, mode: str = "rb", bufsize: int = 8192, **kw: Any) -> IO[Any]:
    check_allowed(url)
    return files.open(url, mode, **kw)


# Scripts add or replace entries: functions of a URL, a mode and a buffer's size.
gopen_schemes: dict[str, Callable[..., Any]] = dict.fromkeys(
    ("__default__", "pipe", "http", "https", "s3", "gs", "hf", "msc"), _open_natively
)


def scheme_of(url: str) -> str:
    found = _SCHEME.match(url)
    return found[0] if found else ""


def check_allowed(url: str) -> None:
    """The library sees WDS_SECURE for itself, but not the switch in Python."""
    if utils.enforce_security and scheme_of(url) == "pipe":
        raise AccessError("enforce_security is set, so commands are refused; name a file")


def custom_opener(url: str) -> Callable[..., Any] | None:
    """The function that a script has registered for this URL."""
    scheme = url.partition(":")[0] if ":" in url else ""
    fallback = gopen_schemes.get("__default__") if scheme_of(url) not in ("", "file") else None
    opener = gopen_schemes.get(scheme, fallback)
    return None if opener is _open_natively else opener


def gopen(url: _options.Path, mode: str = "rb", bufsize: int = 8192, **kw: Any) -> Any:
    """Opens a path, a URL, or "-" for standard input or output."""
    url = os.fsdecode(url)
    if url == "-":
        stream = sys.stdin if "r" in mode else sys.stdout
        return stream.buffer if "b" in mode else stream
    if opener := custom_opener(url):
        return opener(url, mode, bufsize, **kw)
    if not scheme_of(url) and "GOPEN_REWRITE" not in os.environ:
        # Scripts count on a local file having a descriptor, and on writes that need no close().
        return open(url, mode)
    return _open_natively(url, mode, bufsize, **kw)


def reader(url: _options.Path, **kw: Any) -> Any:
    return gopen(url, "rb", **kw)
