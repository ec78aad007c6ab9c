"""Measures a loader's rates and how long the training loop waits for it."""

import time
from collections.abc import Iterator
from typing import Any, TypedDict

from shardfeed import _core, _options

_CALLBACKS_ADVICE = (
    'raise `map_workers`, with `map_mode="process"` for plain Python; or move work to `transform`'
)


class Report(TypedDict):
    """What Loader.report() returns."""

    seconds: float
    samples_per_s: float
    batches_per_s: float
    bytes_per_s: float
    waited_share: float
    limit: str
    advice: str


class Meter:
    """The time and the counters since the first loop began, or since the last reset."""

    def __init__(self, times_items: bool) -> None:
        # Lone samples can be too quick to time. For those, the library's own count is used.
        self.times_items = times_items
        self._waited_ns = 0
        self._start_ns: int | None = None
        self._counters_at_start: dict[str, int] = {}

    def start(self) -> None:
        self._start_ns = self._start_ns or time.perf_counter_ns()

    def timed(self, items: Iterator[Any]) -> Iterator[Any]:
        asked = time.perf_counter_ns()
        for item in items:
            self._waited_ns += time.perf_counter_ns() - asked
            yield item
            asked = time.perf_counter_ns()

    def report(self, native: _core.Handle, counters: dict[str, int], reset: bool) -> Report:
        if self._start_ns is None:
            advice = "no loop has begun in this process; DataLoader workers report for themselves"
            return Report(
                seconds=0.0,
                samples_per_s=0.0,
                batches_per_s=0.0,
                bytes_per_s=0.0,
                waited_share=0.0,
                limit="unknown",
                advice=advice,
            )
        now = time.perf_counter_ns()
        if self.times_items:
            counters["waited_ns"] = self._waited_ns
        since = {name: n - self._counters_at_start.get(name, 0) for name, n in counters.items()}
        seconds = max(now - self._start_ns, 1) / 1e9
        waited_share = min(since["waited_ns"] / 1e9 / seconds, 1.0)
        limit, advice = _core.bottleneck(native, waited_share)
        library_ns = max(since[f"{step}_ns"] for step in ("read", "inflate", "walk", "map"))
        if limit != "consumer" and since["callback_ns"] > library_ns:
            limit, advice = "callbacks", _CALLBACKS_ADVICE
        if reset:
            self._start_ns, self._counters_at_start = now, counters
        return Report(
            seconds=seconds,
            samples_per_s=since["samples"] / seconds,
            batches_per_s=since["batches"] / seconds,
            bytes_per_s=since["bytes"] / seconds,
            waited_share=waited_share,
            limit=limit,
            advice=_options.in_python_spelling(advice),
        )
