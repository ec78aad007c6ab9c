"""Copies batches to a GPU, one ahead of the training step."""

import collections
import importlib
from collections.abc import Iterator
from typing import Any

from shardfeed.batch import map_tensors
from shardfeed.errors import UsageError

_MAX_IN_FLIGHT = 2  # unfinished copies, beyond which the host waits


class Copier:
    def __init__(self, device: Any) -> None:
        self.torch = torch = importlib.import_module("torch")
        self.device = torch.device(device)
        if self.device.type != "cuda" or not torch.cuda.is_available():
            raise UsageError(
                f"`device` is {device}, but PyTorch sees no such CUDA device; leave it out"
            )
        if self.device.index is None:
            self.device = torch.device("cuda", torch.cuda.current_device())
        self.stream = torch.cuda.Stream(self.device)
        self.in_flight: collections.deque[tuple[Any, Any]] = collections.deque()

    def start(self, item: Any) -> tuple[Any, Any]:
        """Keeps `item` until its copy has ended, or the decoder would reuse its memory."""
        while self.in_flight and (
            self.in_flight[0][1].query() or len(self.in_flight) > _MAX_IN_FLIGHT
        ):
            self.in_flight[0][1].synchronize()
            self.in_flight.popleft()
        with self.torch.cuda.stream(self.stream):
            copy = map_tensors(self._send, item)
        event = self.stream.record_event()
        self.in_flight.append((item, event))
        return copy, event

    def _send(self, tensor: Any) -> Any:
        source = tensor if tensor.is_cuda else tensor.pin_memory()
        return source.to(self.device, non_blocking=True)

    def finish(self, started: tuple[Any, Any]) -> Any:
        """Has the caller's stream wait for the copy; the host does not wait."""
        copy, event = started
        current = self.torch.cuda.current_stream(self.device)
        current.wait_event(event)
        map_tensors(lambda tensor: tensor.record_stream(current), copy)
        return copy

    def close(self) -> None:
        self.stream.synchronize()
        self.in_flight.clear()


def copy_ahead(items: Iterator[Any], copier: Copier) -> Iterator[Any]:
    """Yields each item on the GPU, once the copy of the next has started."""
    copies = (copier.start(item) for item in items)
    try:
        ahead = next(copies, None)
        while ahead is not None:
            ready, ahead = ahead, next(copies, None)
            yield copier.finish(ready)
    finally:
        copier.close()
