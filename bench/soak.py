"""Read for minutes from a server that fails at random, through a small cache, with a shuffle,
decoding, and a save and a restore every few batches: soak.py [SECONDS]. The output must be that of
a clean run, and memory, descriptors and threads must stay flat, with none left over."""

from __future__ import annotations

import contextlib
import gc
import os
import random
import sys
import tempfile
import time
import warnings
import zlib
from collections.abc import Iterator
from pathlib import Path
from statistics import mean, quantiles
from typing import Any

import corpus
import numpy  # noqa: F401 (its threads start before any are counted)
import package
import servers
from report import BUILD, row

import shardfeed

SHARDS = "photo/photo-{0000..0003}.tar"
OPTIONS: dict[str, Any] = {
    "image": "train:64",
    "batch_size": 32,
    "shuffle": "window",
    "shuffle_buffer": "16M",
    "repeat": True,
}


def digest(batch: dict[str, Any]) -> tuple[list[str], int]:
    return batch["__key__"], zlib.crc32(batch["jpg"])


def broken_run(source: str, totals: dict[str, int], **options: Any) -> Iterator[dict[str, Any]]:
    rng, state = random.Random(0), None
    while True:
        with shardfeed.Loader(source, **OPTIONS, **options) as loader:
            if state:
                loader.load_state_dict(state)
            for _, batch in zip(range(rng.randrange(1, 30)), loader, strict=False):
                yield batch
            state = loader.state_dict()
            totals["restores"] += 1
            totals["retries"] += loader.counters["retries"]


def held() -> tuple[float, int, int]:
    return package.resident(), len(os.listdir("/proc/self/fd")), len(os.listdir("/proc/self/task"))


def soak(root: Path, base: str, folder: str, seconds: float) -> bool:
    shardfeed.index(root / SHARDS, root / "soak.json")
    totals = {"batches": 0, "restores": 0, "retries": 0, "mismatches": 0}
    cache = {"cache_dir": folder, "cache_size": "60M", "lanes": 8}
    pairs = [
        zip(
            broken_run(f"{base}/{name}", totals, **cache),
            shardfeed.Loader(root / name, lanes=8, **OPTIONS),
            strict=False,
        )
        for name in (SHARDS, "soak.json")
    ]
    readings, end = [], time.monotonic() + seconds
    while time.monotonic() < end:
        for ours, clean in map(next, pairs):
            totals["batches"] += 1
            totals["mismatches"] += digest(ours) != digest(clean)
        readings.append(held())
    quarter, met = len(readings) // 4, not totals["mismatches"]
    for name, count in totals.items():
        row(name, f"{count:,}")
    for at, name in enumerate(["MiB", "descriptors", "threads"]):
        early, late = (
            [each[at] for each in part] for part in (readings[:quarter], readings[-quarter:])
        )
        for kind, first, last, bound in [
            ("90th pct.", quantiles(early, n=10)[-1], quantiles(late, n=10)[-1], 1.15),
            ("mean", mean(early), mean(late), 1.05),
        ]:
            flat = last <= bound * first
            label = f"{kind} {name}, first and last quarter"
            row(label, f"{first:.1f}, {last:.1f}", f"{bound} times", flat)
            met &= flat
    return met


def main() -> int:
    root = BUILD / "corpus"
    corpus.ensure(root)
    os.environ["no_proxy"] = "127.0.0.1"
    warnings.simplefilter("ignore", shardfeed.DataWarning)  # the cache is too small on purpose
    with contextlib.ExitStack() as stack:
        base = stack.enter_context(servers.serving(servers.Faulty, root))
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir=root))
        before = held()[1:]
        met = soak(root, base, folder, float(sys.argv[1]) if sys.argv[1:] else 600)
        gc.collect()
        after = held()[1:]
        row(
            "descriptors and threads, before and after",
            f"{before}, {after}",
            "equal",
            before == after,
        )
        return not (met and before == after)


if __name__ == "__main__":
    sys.exit(main())
