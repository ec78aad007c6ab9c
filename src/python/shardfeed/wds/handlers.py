"""Error handlers. Each returns true to skip what failed, or false to end the stream."""

import warnings
from collections.abc import Callable
from typing import TypeAlias

from shardfeed.errors import DataWarning

Handler: TypeAlias = Callable[[Exception], bool | None]


def reraise_exception(exn: Exception) -> bool:
    """Raises the error."""
    raise exn


def ignore_and_continue(exn: Exception) -> bool:
    """Skips what failed, in silence."""
    return True


def warn_and_continue(exn: Exception) -> bool:
    """Skips what failed, with a warning."""
    warnings.warn(repr(exn), DataWarning, stacklevel=2)
    return True


def ignore_and_stop(exn: Exception) -> bool:
    """Ends the stream, in silence."""
    return False


def warn_and_stop(exn: Exception) -> bool:
    """Ends the stream, with a warning."""
    warnings.warn(repr(exn), DataWarning, stacklevel=2)
    return False
