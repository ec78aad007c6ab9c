"""Seeds, this process's rank and worker, and other small helpers."""

import fnmatch
import functools
import glob
import importlib
import itertools
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from shardfeed import _core, _options
from shardfeed._frameworks.topology import group_topology, worker_topology
from shardfeed.errors import UsageError
from shardfeed.wds import _shards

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


def glob_with_braces(pattern: str) -> list[str]:
    return [path for each in _shards.expand_braces(pattern) for path in glob.glob(each)]


def fnmatch_with_braces(filename: str, pattern: str) -> bool:
    return any(fnmatch.fnmatch(filename, each) for each in _shards.expand_braces(pattern))


def safe_eval(s: str, expr: str = "{}") -> Any:
    """Evaluates `expr` with `s` in its braces. `s` may only be a name or a number."""
    if not re.fullmatch(r"[A-Za-z0-9_]*", s):
        raise UsageError(f"safe_eval: illegal characters in {s!r}; use letters, digits and _")
    return eval(expr.format(s))


def lookup_sym(sym: str, modules: Iterable[str]) -> Any:
    """`sym` from the first module that has it, or None. ".name" is one of this package."""
    for name in modules:
        found = getattr(importlib.import_module(name, __package__), sym, None)
        if found is not None:
            return found
    return None


def _before_each_call(function: Callable[..., Any], check: Callable[[], None]) -> Any:
    @functools.wraps(function)
    def checked(*args: Any, **kw: Any) -> Any:
        check()
        return function(*args, **kw)

    return checked


def deprecated(arg: Any = None) -> Any:
    """A decorator, with or without a reason, that warns of each call."""

    def decorate(function: Callable[..., Any]) -> Any:
        message = f"Call to deprecated function {function.__name__}."
        message += f" Reason: {arg}" if isinstance(arg, str) else ""
        return _before_each_call(
            function, lambda: warnings.warn(message, DeprecationWarning, stacklevel=3)
        )

    return decorate(arg) if callable(arg) else decorate


class ObsoleteException(Exception):
    """A function that is marked obsolete was called."""


def obsolete(func: Callable[..., Any] | None = None, *, reason: str | None = None) -> Any:
    """A decorator that refuses each call, unless ALLOW_OBSOLETE=1."""
    if func is None:
        return functools.partial(obsolete, reason=reason)
    message = f"Call to obsolete function {func.__name__}. Set env ALLOW_OBSOLETE=1 to permit."

    def check() -> None:
        if os.environ.get("ALLOW_OBSOLETE", "") in ("", "0"):
            raise ObsoleteException(f"{message} Reason: {reason}" if reason else message)

    return _before_each_call(func, check)


def compute_sample_weights(n_w_pairs: Iterable[tuple[float, float]]) -> Any:
    """Each dataset's size times its weight, as a share of the largest such product."""
    products = importlib.import_module("numpy").array([n * weight for n, weight in n_w_pairs])
    return products / products.max()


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
        **(launched or group_topology(group)),
        **(_from_environment("WORKER", "NUM_WORKERS") or worker_topology()),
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
