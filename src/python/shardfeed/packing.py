"""What attention kernels need to know about packed rows. docs/sequences.md describes packing."""

import importlib
from collections.abc import Mapping
from typing import Any

from shardfeed.errors import UsageError


def cumulative_lengths(batch: Mapping[str, Any]) -> tuple[Any, int]:
    """Where each document starts in the flattened rows, and then their end; and the longest.

    These are the `cu_seqlens` and `max_seqlen` of variable-length attention. The first is int32, in
    the framework and on the device of `__segments__`. A row's padding counts as one more document.
    """
    if "__segments__" not in batch:
        raise UsageError("this has no `__segments__`, so it is not packed; set `sequence_length`")
    segments = batch["__segments__"]
    is_torch = hasattr(segments, "is_cuda")
    library = importlib.import_module("torch" if is_torch else "numpy")
    rows = segments.reshape(-1, segments.shape[-1])
    is_last = library.ones_like(rows, dtype=bool)
    is_last[:, :-1] = rows[:, :-1] != rows[:, 1:]
    ends = library.where(is_last.reshape(-1))[0] + 1
    edges = library.concatenate([library.zeros_like(ends[:1]), ends])
    longest = int((edges[1:] - edges[:-1]).max())
    return library.asarray(edges, dtype=library.int32), longest
