"""Measure a training step beside a Python `map` that takes almost as long."""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable
from pathlib import Path
from statistics import mean, median
from typing import Any

from report import row

STEP_SECONDS, MAP_SECONDS, TARGET_MS = 0.100, 0.096, 110
BATCH_SIZE, WARM_UP, STEPS = 32, 3, 20


def busy_map(sample: dict[str, Any]) -> dict[str, Any]:
    """Computes in Python, and so holds the GIL, for a sample's share of a batch's time."""
    end = time.thread_time() + MAP_SECONDS / BATCH_SIZE
    while time.thread_time() < end:
        pass
    return sample


def step_milliseconds(shards: list[Path], **keywords: Any) -> float:
    """The mean time from one batch to the next. The step sleeps, as when waiting for a GPU."""
    import shardfeed

    options = {"image": "train:224", "fields": "jpg,cls", "batch_size": BATCH_SIZE}
    times = []
    with shardfeed.Loader(shards, map=busy_map, **options, **keywords) as loader:
        for _ in itertools.islice(loader, WARM_UP + STEPS + 1):
            times.append(time.perf_counter())
            time.sleep(STEP_SECONDS)
    return 1e3 * mean(after - before for before, after in itertools.pairwise(times[WARM_UP:]))


def measure(root: Path, rounds: int) -> None:
    print("milliseconds for a step of 100, with 96 of `map` for each batch")
    shards = sorted(root.glob("photo/*.tar"))
    row("no workers", f"{median(step_milliseconds(shards) for _ in range(rounds)):.1f}")
    filters: dict[str, Callable[[Any], object] | None] = {"": None, ", and a filter": bool}
    for mode, (label, keep) in itertools.product(["thread", "process"], filters.items()):
        keywords = {"map_workers": 2, "map_mode": mode, "filter": keep}
        figure = median(step_milliseconds(shards, **keywords) for _ in range(rounds))
        row(f"2 {mode} workers{label}", f"{figure:.1f}", f"< {TARGET_MS}", figure < TARGET_MS)
