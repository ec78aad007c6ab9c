"""One packer's rate over a manifest of `npy` documents, in tokens a second. packing.py runs this.

Usage: packers.py CONTENDER MANIFEST

All give int64 tokens, segments and positions, in batches of 16 rows of 2,048.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import shardfeed

LENGTH, BATCH_SIZE = 2048, 16
TOKENS, GRAIN_TOKENS = 400_000_000, 20_000_000  # in a run


def native(manifest: str, **options: Any) -> Iterator[Any]:
    loader = shardfeed.Loader(
        manifest, sequence_length=LENGTH, batch_size=BATCH_SIZE, repeat=True, **options
    )
    return (batch["__segments__"] for batch in loader)


def python_packer(manifest: str) -> Iterator[Any]:
    """Concatenates the documents of our own loader, with NumPy."""
    counting = np.arange(LENGTH, dtype=np.int32)

    def new_batch() -> list[Any]:
        return [np.empty((BATCH_SIZE, LENGTH), dtype) for dtype in (np.int64, np.int32, np.int32)]

    tokens, segments, positions = new_batch()
    row = at = segment = 0
    for sample in shardfeed.Loader(manifest, decode=True, shuffle="window", repeat=True):
        document = sample["npy"]
        while count := min(len(document), LENGTH - at):
            segment += 1
            tokens[row, at : at + count] = document[:count]
            segments[row, at : at + count] = segment
            positions[row, at : at + count] = counting[:count]
            document, at = document[count:], at + count
            if at == LENGTH:
                row, at, segment = row + 1, 0, 0
            if row == BATCH_SIZE:
                yield segments
                (tokens, segments, positions), row = new_batch(), 0


def grain_packer(manifest: str, fits: bool) -> Iterator[Any]:
    """Grain gets its documents from memory, so only its packer is timed."""
    import grain

    arrays = [sample["npy"].astype(np.int64) for sample in shardfeed.Loader(manifest, decode=True)]
    if fits:  # this packer cuts no document
        arrays = [part for a in arrays for part in np.split(a, range(LENGTH, len(a), LENGTH))]
    documents = grain.MapDataset.source([{"npy": array} for array in arrays]).repeat()
    stream = documents.to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
    if fits:
        rows = grain.experimental.FirstFitPackIterDataset(
            stream, length_struct={"npy": LENGTH}, num_packing_bins=128
        )
    else:
        rows = grain.experimental.ConcatThenSplitIterDataset(stream, length_struct={"npy": LENGTH})
    return (batch["npy_segment_ids"] for batch in rows.batch(BATCH_SIZE))


CONTENDERS: dict[str, Callable[[str], Iterator[Any]]] = {
    "concat": partial(native, shuffle="window"),
    "best-fit": partial(native, shuffle="window", packing="best-fit"),
    "concat, global shuffle": partial(native, shuffle="global"),
    "concat, streamed": partial(native, shuffle="window", plan="none"),
    "best-fit, streamed": partial(native, shuffle="window", plan="none", packing="best-fit"),
    "Python packer": python_packer,
    "Grain, concat": partial(grain_packer, fits=False),
    "Grain, first fit": partial(grain_packer, fits=True),
}


def main(contender: str, manifest: str) -> None:
    """Prints the tokens for each second, and for each second of CPU time, without padding."""
    batches = CONTENDERS[contender](manifest)
    next(batches)
    tokens, start, cpu_start = 0, time.perf_counter(), time.process_time()
    for segments in batches:
        tokens += int(np.count_nonzero(segments))
        if tokens >= (GRAIN_TOKENS if "Grain" in contender else TOKENS):
            break
    print(tokens / (time.perf_counter() - start), tokens / (time.process_time() - cpu_start))


if __name__ == "__main__":
    main(*sys.argv[1:])
