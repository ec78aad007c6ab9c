"""Makes the arrays whose types are NumPy's alone: text, dates and records."""

import importlib
import io
from typing import Any

from shardfeed.errors import FormatError


def load(data: bytes) -> Any:
    """Called by the extension, with an npy file whose type and size the library has checked."""
    try:
        return importlib.import_module("numpy").load(io.BytesIO(data), allow_pickle=False)
    except Exception as error:  # the header is Python's syntax, so it may fail in many ways
        raise FormatError(f"NumPy cannot read an array: {error}; write the sample again") from error
