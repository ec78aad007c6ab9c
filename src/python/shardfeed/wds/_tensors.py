"""Decodes arrays and torch files through the library, which runs none of a pickle's code."""

import functools
import threading
from typing import Any

from shardfeed import _core, _options
from shardfeed._frameworks.tensors import converter

_converter = functools.cache(converter)
_local = threading.local()


def decode(extension: str, data: bytes, framework: str = "numpy") -> Any:
    if not hasattr(_local, "context") or _local.context.is_stale:
        _local.context = _options.new_context()
    decoder = _core.decoder(_local.context, _converter(framework))
    return _core.decoder_apply(decoder, extension.encode(), bytes(data), 0)
