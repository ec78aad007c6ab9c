"""Measure a training step beside a Python `map` that takes almost as long."""

from __future__ import annotations

import itertools
import time
from pathlib import Path
from statistics import mean, median
from typing import Any

import corpus
from report import row

STEP_SECONDS, MAP_SECONDS, TARGET_MS = 0.100, 0.096, 110
BATCH_SIZE, WARM_UP, STEPS = 32, 3, 20

# With a filter, samples take another way to the workers.
WORKERS: dict[str, dict[str, Any]] = {
    "no workers": {},
    "2 threads": {"map_workers": 2},
    "2 threads, a filter": {"map_workers": 2, "filter": bool},
    "2 processes": {"map_workers": 2, "map_mode": "process"},
    "2 processes, a filter": {"map_workers": 2, "map_mode": "process", "filter": bool},
}


def computes(sample: dict[str, Any]) -> dict[str, Any]:
    """Computes in Python, and so holds the GIL, for a sample's share of a batch's time."""
    end = time.thread_time() + MAP_SECONDS / BATCH_SIZE
    while time.thread_time() < end:
        pass
    return sample


def waits(sample: dict[str, Any]) -> dict[str, Any]:
    """Takes as long without the GIL or a core, as a request to a server does."""
    time.sleep(MAP_SECONDS / BATCH_SIZE)
    return sample


def step_milliseconds(shards: list[Path], **keywords: Any) -> float:
    """The mean time from one batch to the next. The step sleeps, as when waiting for a GPU."""
    import shardfeed

    options: dict[str, Any] = {"image": "train:224", "fields": "jpg,cls", "batch_size": BATCH_SIZE}
    times = []
    with shardfeed.Loader(shards, **options, **keywords) as loader:
        for _ in itertools.islice(loader, WARM_UP + STEPS + 1):
            times.append(time.perf_counter())
            time.sleep(STEP_SECONDS)
    return 1e3 * mean(after - before for before, after in itertools.pairwise(times[WARM_UP:]))


def measure(root: Path, rounds: int) -> None:
    print("milliseconds for a step of 100, with 96 of `map` for each batch")
    if not corpus.BACKGROUNDS.exists():
        print("  This needs real photographs: run ./bootstrap bench")
        return
    shards = sorted(root.glob("photo/*.tar"))
    for function, (label, keywords) in itertools.product([computes, waits], WORKERS.items()):
        figure = median(step_milliseconds(shards, map=function, **keywords) for _ in range(rounds))
        target = f"< {TARGET_MS}" if keywords else ""
        row(f"map {function.__name__}, {label}", f"{figure:.1f}", target, figure < TARGET_MS)
