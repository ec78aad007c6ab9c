"""The library's statuses as exceptions, and its warnings as warnings."""

import errno
import os
import sys
import warnings
from types import FrameType


class Error(Exception):
    """What went wrong, where, and what to do. Parts of the location that are unknown are None."""

    url: str | None = None
    offset: int | None = None
    member: str | None = None


class UsageError(Error, ValueError):
    """A bad option, pattern or call."""


class StorageError(Error, OSError):
    """A read, a write or a command failed."""


class NotFoundError(StorageError, FileNotFoundError):
    """There is no such file or object."""


class AccessError(StorageError, PermissionError):
    """Access was refused."""


class ExistsError(StorageError, FileExistsError):
    """The file is there already."""


class FormatError(Error, ValueError):
    """Damaged or malformed data."""


class TruncatedError(FormatError, EOFError):
    """Data that stops short."""


class LimitError(Error, ValueError):
    """Input above a limit that an option sets."""


class FieldError(Error, ValueError, LookupError):
    """A sample lacks a field, or two samples do not fit in one batch."""


class EmptyError(Error, ValueError):
    """A reader has nothing to read."""


class UnsupportedError(Error, ValueError):
    """Valid input that cannot be used."""


class CancelledError(Error, RuntimeError):
    """The loader was closed or interrupted."""


class WorkerError(Error, RuntimeError):
    """A process that runs callbacks has died, or cannot send its result."""


class DataWarning(UserWarning):
    """Something was skipped or repeated, or an option will disappoint."""

    url: str | None = None
    offset: int | None = None
    member: str | None = None


_CLASSES: dict[str, type[Error]] = {
    "usage": UsageError,
    "cancelled": CancelledError,
    "not-found": NotFoundError,
    "permission": AccessError,
    "io": StorageError,
    "format": FormatError,
    "truncated": TruncatedError,
    "limit": LimitError,
    "missing-field": FieldError,
    "empty": EmptyError,
    "unsupported": UnsupportedError,
}


def _set_location(target: Error | DataWarning, url: bytes, offset: int, member: bytes) -> None:
    target.url, target.member = os.fsdecode(url) or None, os.fsdecode(member) or None
    target.offset = offset if offset >= 0 else None


def exception_for(
    status: str, message: bytes, code: int, url: bytes, offset: int, member: bytes
) -> Exception:
    """Called by the extension."""
    text = message.decode(errors="replace")
    if status == "out-of-memory":
        return MemoryError(text)
    error = (ExistsError if code == errno.EEXIST else _CLASSES.get(status, Error))(text)
    _set_location(error, url, offset, member)
    if isinstance(error, OSError):
        error.errno = code or None
    return error


def warn(status: str, message: bytes, code: int, url: bytes, offset: int, member: bytes) -> None:
    """Called by the extension."""
    warning = DataWarning(message.decode(errors="replace"))
    _set_location(warning, url, offset, member)
    warn_caller(warning)


def warn_of_early_finish(cause: str, remedy: str) -> None:
    """For a watched directory whose reader cannot know when the training step has used a sample."""
    message = (
        f"{cause}, a watched shard is deleted or marked done before its samples have been used, "
        f"so they are lost if training stops; {remedy}"
    )
    warn_caller(DataWarning(message))


def warn_caller(warning: DataWarning) -> None:
    """Issues a warning that points at the first caller outside this package."""
    level, folder = 1, os.path.dirname(__file__)
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename.startswith(folder):
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)
