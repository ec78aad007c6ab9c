"""Seeds, this process's rank and worker, and other small helpers."""

import itertools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from shardfeed import _core, _frameworks, _options
from shardfeed.wds import _absent

__getattr__ = _absent.module_getattr(__name__)

# Scripts may set this. Like WDS_SECURE=1, it refuses commands and pickles.
enforce_security = False


def is_secure() -> bool:
    return enforce_security or os.environ.get("WDS_SECURE", "") not in ("", "0")


class PipelineStage:
    """A stage with state. A pipeline calls its run() with the stream so far."""

    def invoke(self, *args: Any, **kw: Any) -> Any:
        raise NotImplementedError


def identity(x: Any) -> Any:
    return x


def is_iterable(obj: object) -> bool:
    """Text and bytes do not count."""
    return isinstance(obj, Iterable) and not isinstance(obj, str | bytes)


def make_seed(*args: object) -> int:
    """Mixes the arguments into 31 bits."""
    seed = 0
    for each in args:
        seed = (31 * seed + hash(each)) % 2**31
    return seed


def _from_environment(*names: str) -> dict[str, str]:
    found = {name.lower(): os.environ[name] for name in names if name in os.environ}
    return found if len(found) == len(names) else {}


def pytorch_worker_info(group: Any = None) -> tuple[int, int, int, int]:
    """The rank, the number of ranks, the worker and the number of workers."""
    launched = _from_environment("RANK", "WORLD_SIZE") if group is None else {}
    topology: dict[str, Any] = {
        **(launched or _frameworks.group_topology(group)),
        **(_from_environment("WORKER", "NUM_WORKERS") or _frameworks.worker_topology()),
    }
    if "num_workers" in topology:
        topology["workers"] = topology.pop("num_workers")
    return _core.topology(_options.new_context(seed=0, **topology))[:4]


def pytorch_worker_seed(group: Any = None) -> int:
    """A number that differs between the workers of all ranks."""
    rank, _, worker, _ = pytorch_worker_info(group)
    return 1000 * rank + worker


def guess_batchsize(batch: Any) -> int:
    return len(batch[0])


def repeatedly0(
    loader: Iterable[Any], nepochs: int = sys.maxsize, nbatches: int = sys.maxsize
) -> Iterator[Any]:
    """Up to `nbatches` items from each of `nepochs` passes."""
    for _ in range(nepochs):
        empty = True
        for batch in itertools.islice(loader, nbatches):
            empty = False
            yield batch
        if empty:
            return


def repeatedly(
    source: Iterable[Any],
    nepochs: int | None = None,
    nbatches: int | None = None,
    nsamples: int | None = None,
    batchsize: Callable[..., int] = guess_batchsize,
) -> Iterator[Any]:
    """Pass after pass, until one of the three limits is reached."""
    passes = repeatedly0(source, sys.maxsize if nepochs is None else nepochs)
    samples = 0
    for batch in itertools.islice(passes, nbatches):
        yield batch
        if nsamples is not None and (samples := samples + batchsize(batch)) >= nsamples:
            return
