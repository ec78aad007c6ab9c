"""Opens any URL as a file."""

import os
import re
import signal
import sys
from collections.abc import Callable
from typing import IO, Any

from shardfeed import _core, _options, files
from shardfeed.errors import AccessError, UnsupportedError, UsageError
from shardfeed.wds import utils
from shardfeed.wds._pipe import PIPE as PIPE
from shardfeed.wds._pipe import Pipe as Pipe

_SCHEME = re.compile(r"(pipe|file)(?=:)|[A-Za-z][\w+.-]*(?=://)")

# How a command ends when its reader stops early: under a shell, by itself, and as curl reports it.
_READER_LEFT = [128 + signal.SIGPIPE, -signal.SIGPIPE]
_CURL_CANNOT_WRITE = 23

info: dict[str, Any] = {}  # webdataset has scripts put notes here


class _RefusedError(AccessError, ValueError):
    """webdataset raises a ValueError."""


def _refuse_if_secure(what: str, remedy: str) -> None:
    if utils.is_secure():
        raise _RefusedError(f"WDS_SECURE or enforce_security is set, so {what}; {remedy}")


def scheme_of(url: str) -> str:
    found = _SCHEME.match(url)
    return found[0] if found else ""


def _check_rewriting() -> None:
    if "GOPEN_REWRITE" in os.environ:
        _refuse_if_secure("URLs are not rewritten", "unset GOPEN_REWRITE")


def check_allowed(url: str) -> None:
    """The library sees WDS_SECURE for itself, but not the switch in Python."""
    _check_rewriting()
    if scheme_of(url) == "pipe":
        _refuse_if_secure("commands are refused", "name a file")


def rewrite_url(url: str) -> str:
    """Applies the first rule of GOPEN_REWRITE, "from=to;from=to", that matches the URL's start."""
    _check_rewriting()
    for rule in filter(None, os.environ.get("GOPEN_REWRITE", "").split(";")):
        pattern, has_equals, replacement = rule.partition("=")
        if not has_equals:
            raise UsageError("GOPEN_REWRITE has a rule with no '='; write from=to;from=to")
        rewritten = re.sub(f"^{pattern}", replacement, url, count=1)
        if rewritten != url:
            return rewritten
    return url


def set_options(
    obj: Any,
    timeout: float | None = None,
    ignore_errors: bool | None = None,
    ignore_status: list[int] | None = None,
    handler: Any = None,
) -> bool:
    """Changes a Pipe's settings. Returns whether `obj` is a Pipe."""
    if not isinstance(obj, Pipe):
        return False
    given = {"timeout": timeout, "ignore_errors": ignore_errors, "ignore_status": ignore_status}
    for name, value in (given | {"handler": handler}).items():
        if value is not None:
            setattr(obj, name, value)
    return True


def _open_natively(url: str, mode: str = "rb", bufsize: int = 8192, **kw: Any) -> IO[Any]:
    check_allowed(url)
    return files.open(url, mode, **kw)


def gopen_file(url: str, mode: str = "rb", bufsize: int = 8192) -> IO[Any]:
    return open(url, mode)


def gopen_pipe(url: str, mode: str = "rb", bufsize: int = 8192) -> Pipe:
    """Runs what follows "pipe:" in a shell."""
    _refuse_if_secure("commands are refused", "name a file")
    command = url.removeprefix("pipe:")
    return Pipe(command, mode=mode, shell=True, bufsize=bufsize, ignore_status=_READER_LEFT)


def gopen_curl(url: str, mode: str = "rb", bufsize: int = 8192) -> Any:
    """The library speaks HTTP itself. Any other protocol takes the curl command."""
    if scheme_of(url) in ("http", "https"):
        return _open_natively(url, mode)
    is_read = mode.startswith("r")
    upload = [] if is_read else ["--upload-file", "-"]
    command = ["curl", "--fail", "--silent", "--show-error", "--globoff", *upload, "--url", url]
    ignored = [*_READER_LEFT, _CURL_CANNOT_WRITE] if is_read else []
    return Pipe(command, mode=mode, bufsize=bufsize, ignore_status=ignored)


def gopen_htgs(url: str, mode: str = "rb", bufsize: int = 8192) -> IO[Any]:
    """Reads htgs://BUCKET/NAME, a public object in Google Cloud Storage."""
    if not mode.startswith("r"):
        raise UsageError("an htgs URL can only be read; write to gs://")
    return _open_natively(re.sub(r"(?i)^htgs://", "gs://", url), mode, anonymous=True)


def gopen_hf(url: str, mode: str = "rb", bufsize: int = 8192) -> IO[Any]:
    return _open_natively(url, mode)


def gopen_gsutil(url: str, mode: str = "rb", bufsize: int = 8192) -> IO[Any]:
    return _open_natively(url, mode)


def gopen_ais(url: str, mode: str = "rb", bufsize: int = 8192) -> Pipe:
    """Runs AIStore's command."""
    if mode.startswith("r"):
        return Pipe(
            ["ais", "get", url, "-"], mode=mode, bufsize=bufsize, ignore_status=_READER_LEFT
        )
    return Pipe(["ais", "put", "-", url], mode=mode, bufsize=bufsize)


def gopen_error(url: str, *args: Any, **kw: Any) -> Any:
    shown = _core.redact(os.fsencode(url))
    raise UnsupportedError(f"{shown}: no gopen handler defined; add one to gopen_schemes")


# Scripts add or replace entries: functions of a URL, a mode and a buffer's size.
gopen_schemes: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(
        ("__default__", "pipe", "http", "https", "s3", "gs", "hf", "msc"), _open_natively
    ),
    **dict.fromkeys(("sftp", "ftps", "scp"), gopen_curl),
    "ais": gopen_ais,
    "htgs": gopen_htgs,
}


def custom_opener(url: str) -> Callable[..., Any] | None:
    """The function for this URL, unless the library opens it."""
    scheme = url.partition(":")[0] if ":" in url else ""
    fallback = gopen_schemes.get("__default__") if scheme_of(url) not in ("", "file") else None
    opener = gopen_schemes.get(scheme, fallback)
    return None if opener is _open_natively else opener


def open_any(url: _options.Path, mode: str = "rb", bufsize: int = 8192, **kw: Any) -> Any:
    """As gopen(), but a local file is never refused."""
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


def gopen(url: _options.Path, mode: str = "rb", bufsize: int = 8192, **kw: Any) -> Any:
    """Opens a path, a URL, or "-" for standard input or output."""
    url = os.fsdecode(url)
    if url != "-" and scheme_of(url) in ("", "file") and not custom_opener(url):
        _refuse_if_secure("gopen() refuses local files", "use open()")
    return open_any(url, mode, bufsize, **kw)


def reader(url: _options.Path, **kw: Any) -> Any:
    return gopen(url, "rb", **kw)
