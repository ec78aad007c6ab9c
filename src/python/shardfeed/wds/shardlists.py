"""Lists of shards, and the stages that divide them among ranks and workers."""

import dataclasses
import importlib
import itertools
import os
import random
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from shardfeed import _core, _options, files
from shardfeed._frameworks.topology import worker_topology
from shardfeed.errors import EmptyError, UsageError, warn_of_early_finish
from shardfeed.wds import _absent, _shards, _version, utils
from shardfeed.wds.filters import pipelinefilter
from shardfeed.wds.pytorch import IterableDataset

__getattr__ = _absent.module_getattr(__name__)

_FOR_EVER = 1e9  # seconds

# By process and file name. They are kept out of the lists, which must pickle.
_claims: dict[tuple[int, str], _shards.Claim] = {}


def _variable(*names: str) -> str:
    for name in names:
        if name in os.environ:
            return os.environ[name]
    raise UsageError(f"neither {names[0]} nor {names[1]} is set; set one of them")


def envlookup(m: re.Match[str]) -> str:
    """The value of WDS_NAME, or else of NAME, where NAME is the match's first group."""
    return _variable(f"WDS_{m[1]}", m[1])


def envsubst(s: str) -> str:
    """Replaces each ${NAME}, once."""
    return re.sub(r"\$\{(\w+)\}", envlookup, s)


def expand(s: str) -> str:
    """Replaces ~, $NAME and ${NAME} as a spec does: by NAME, or else WDS_NAME."""

    def value(m: re.Match[str]) -> str:
        name = m[1] or m[2]
        return _variable(name, f"WDS_{name}") if name else "$"

    return os.path.expanduser(re.sub(r"\$(?:\{(\w+)\}|(\w+)|\$)", value, s))


def expand_urls(urls: _options.Source) -> Sequence[str]:
    """Splits on ::, and expands variables, braces and wildcards."""
    return _shards.expand(urls)


def expand_source(source: Any, max_urls: int = int(1e9)) -> Sequence[str]:
    """As expand_urls(). Of an iterable that is not a list, it takes up to `max_urls` items."""
    if isinstance(source, str | bytes | os.PathLike | list):
        return _shards.expand(source)
    if not isinstance(source, Iterable) or isinstance(source, Mapping):
        raise UsageError(f"shards cannot be a {type(source).__name__}; give a pattern or a list")
    return _shards.expand(itertools.islice(source, max_urls))


def _share(src: Iterable[Any], number: int, count: int) -> Iterator[Any]:
    claimed, items = _shards.peek_for_claims(src)
    return items if claimed else itertools.islice(items, number, None, count)


def split_by_node(src: Iterable[Any], group: Any = None) -> Iterator[Any]:
    """Rank r of W keeps items r, r+W, ... Claims are all kept: they divide the work already."""
    yield from _share(src, *utils.pytorch_worker_info(group)[:2])


def split_by_worker(src: Iterable[Any]) -> Iterator[Any]:
    """The same among a DataLoader's workers."""
    yield from _share(src, *utils.pytorch_worker_info()[2:])


def single_node_only(src: Iterable[Any], group: Any = None) -> Iterator[Any]:
    """Fails if there are several ranks."""
    if (ranks := utils.pytorch_worker_info(group)[1]) > 1:
        raise UsageError(
            f"each of the {ranks} ranks would read every shard; "
            "give an explicit nodesplitter, such as split_by_node"
        )
    yield from src


def resampled_(src: Iterable[Any], n: int = sys.maxsize) -> Iterator[Any]:
    """Takes all the items, and draws `n` of them with replacement."""
    claimed, stream = _shards.peek_for_claims(src)
    if claimed:
        raise UsageError('claims cannot be resampled; give the directory mode="resample"')
    items, rng = list(non_empty(stream)), random.Random()
    if all(type(item) is dict and "url" in item for item in items):
        distinct_shards = len({item["url"] for item in items})
        items = [_shards.Draw(item, distinct_shards) for item in items]
    for _ in range(n):
        yield rng.choice(items)


resampled = pipelinefilter(resampled_)


def non_empty(src: Iterable[Any]) -> Iterator[Any]:
    """Fails if the stream has no item."""
    message = "this stage received no data at all; check the shards and how they are split"
    return _shards.require_items(src, message)


class SimpleShardList(IterableDataset):
    """Each shard once: in order, or in the order that `seed` gives."""

    def __init__(self, urls: _options.Source, seed: Any = None) -> None:
        self.urls = expand_source(urls, sys.maxsize)
        self.seed = time.time() if seed is True else seed

    def __len__(self) -> int:
        return len(self.urls)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        urls = self.urls
        if self.seed is not None:
            random.Random(self.seed).shuffle(urls := list(urls))
        return ({"url": url} for url in urls)


class ResampledShards(IterableDataset):
    """Shards drawn with replacement. Each worker, rank and epoch has its own draws."""

    @_version.old_order("urls nshards worker_seed deterministic")
    def __init__(
        self,
        urls: _options.Source,
        nshards: int = sys.maxsize,
        seed: int = 0,
        worker_seed: Callable[[], int] | None = None,
        deterministic: bool = False,
        max_urls: int = int(1e6),
        empty_check: bool = True,
    ) -> None:
        self.urls = expand_source(urls, max_urls)
        if empty_check and not self.urls:
            raise EmptyError("there are no shards to resample; empty_check=False accepts that")
        self.nshards, self.seed, self.deterministic = nshards, seed, deterministic
        self.worker_seed = worker_seed or utils.pytorch_worker_seed
        self.epoch = -1

    def __iter__(self) -> Iterator[dict[str, Any]]:
        self.epoch += 1
        own_seed = [] if _version.is_old() and not self.seed else [self.seed]
        seed = utils.make_seed(self.worker_seed(), self.epoch, *own_seed)
        self.rng = rng = random.Random(seed if self.deterministic else None)
        urls = self.urls
        distinct_shards = len(set(urls) if isinstance(urls, list) else urls)
        for _ in range(self.nshards if urls else 0):
            yield _shards.Draw({"url": rng.choice(urls)}, distinct_shards)


ResampledShardList = ResampledShards


def check_pid_is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass  # it belongs to another user
    return True


def without_last_extension(fname: str) -> str:
    return re.sub(r"\.[^./]*$", "", fname)


def get_pid_from_filename(fname: str) -> int | None:
    """The PID of x.tar._PID_, or None."""
    found = re.search(r"\._([0-9]+)_$", fname)
    return int(found[1]) if found else None


class DirectoryShardList(IterableDataset):
    """Claims a directory's shards as they arrive. A claim lasts until the next is asked for."""

    def __init__(
        self,
        path: _options.Path,
        pattern: str = "*.{tar,tgz,tar.tgz}",
        poll: float | None = 1,
        timeout: float = 1e12,
        mode: str = "resample",
        select: str = "random",
        fate: Any = None,
    ) -> None:
        self.path, self.pattern, self.poll, self.timeout = os.fsdecode(path), pattern, poll, timeout
        self.mode, self.select, self.fate = mode, select, fate
        if mode not in ("unlink", "keep", "resample"):
            raise UsageError(f"`mode` cannot be {mode!r}: it takes unlink, keep or resample")
        self._source()

    def _source(self, **changes: Any) -> _core.Handle:
        options = {name: getattr(self, name) for name in ("pattern", "poll", "mode", "select")}
        options["settle"] = "auto"  # a list of files does not look into them
        if self.timeout is not None and self.timeout < _FOR_EVER:
            options["timeout"] = self.timeout
        context = _options.new_context(
            **{"seed": random.Random().getrandbits(62)} | options | changes
        )
        return _core.source(context, (os.fsencode(self.path),))

    def recycle(self, activename: str) -> None:
        """Deletes a claimed file, marks it done or puts it back, as `mode` says."""
        name = without_last_extension(activename)
        if claim := _claims.pop((os.getpid(), activename), None):
            _core.shard_finish(claim.native)
            _core.close(claim.native)
        elif self.mode == "unlink":
            os.unlink(activename)
        else:
            os.rename(activename, f"{name}._done_" if self.mode == "keep" else name)

    def cleanup_files_without_processes(self) -> None:
        """Puts the claims of dead readers back in the queue."""
        # The library does that whenever it looks for a shard. One that it finds goes straight back.
        shards = _core.shards(self._source(poll=None, timeout=0), 0)
        if found := next(shards, None):
            _core.close(found[0])
        _core.close(shards)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        if self.mode != "resample" and worker_topology():
            warn_of_early_finish("in a DataLoader worker", "use shardfeed.Loader without workers")
        shards = _core.shards(self._source(), 0)
        pid = os.getpid()
        claimed: list[_shards.Claim] = []
        try:
            for native, _, location in shards:
                url = os.path.join(os.path.expanduser(self.path), os.path.basename(location))
                claimed.append(claim := _shards.Claim(native, url, location))
                _claims[pid, url] = claim
                yield claim
                if claim.failure is None and (pid, url) in _claims:
                    self.recycle(url)
                _claims.pop((pid, url), None)
                # One that could not be read stays claimed to the end, or it would come for ever.
                if claim.failure is None or claim.is_damaged():
                    claimed.pop().release()
        finally:
            for claim in claimed if pid == os.getpid() else ():
                _claims.pop((pid, claim.url), None)
                claim.release()
            _core.close(shards)


@dataclasses.dataclass
class MSSource:
    """Describes one of a spec's datasets. In `perepoch` and `resample`, -1 means not given."""

    name: str = ""
    perepoch: int = -1
    resample: int = False
    urls: list[str] = dataclasses.field(default_factory=list)


def _as_written(spec: Any) -> list[Mapping[str, Any]] | None:
    """The library reports a dataset's count for each epoch, but not which key gave it."""
    if isinstance(spec, Mapping):
        return list(spec.get("datasets") or ())
    try:
        yaml = importlib.import_module("yaml")
    except ImportError:
        return None
    with files.open(spec) as file:
        return list(yaml.safe_load(file).get("datasets") or ())


class MultiShardSample(IterableDataset):
    """The shards that a spec, in a file or a dict, picks for each epoch."""

    def __init__(self, fname: _options.Source) -> None:
        self.epoch = -1
        self.parse_spec(fname)

    def parse_spec(self, fname: _options.Source) -> None:
        spec = _options.freeze(fname)
        if isinstance(spec, tuple) and not spec[0].endswith((b".yaml", b".yml", b".json")):
            with files.open(spec[0]) as file:
                spec = file.read()
        source = _options.open_source(spec, {"launcher": "none"})
        datasets = _core.source_info(source)[1]
        if not datasets:
            raise UsageError(f"{fname!r} is not a spec; use SimpleShardList")
        if any(weight for *_, weight in datasets):
            raise _absent.left_out("specs with `weight`")
        self._spec, written = spec, _as_written(fname)
        if written and len(written) != len(datasets):  # some are other specs
            written = None
        self.sources: list[MSSource] = []
        ordinals = itertools.count()
        for at, (name, count, picked, _) in enumerate(datasets):
            chooses = "choose" in written[at] if written else picked < count
            resamples = "resample" in written[at] if written else picked > count
            urls = [_core.source_url(source, each) for each in itertools.islice(ordinals, count)]
            choose, resample = picked if chooses else -1, picked if resamples else -1
            self.sources.append(MSSource(name, choose, resample, urls))

    def set_epoch(self, seed: int) -> None:
        """Says which epoch comes next."""
        self.epoch = seed - 1

    def get_shards_for_epoch(self) -> list[str]:
        """The next epoch's URLs. They come from WDS_SEED and the epoch, so all ranks agree."""
        self.epoch += 1
        source = _options.open_source(self._spec, {"launcher": "none"})
        return [_shards.with_mirrors(urls) for _, urls, _ in _core.shards(source, self.epoch)]

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for url in self.get_shards_for_epoch():
            yield {"url": url}


def is_spec(source: object) -> bool:
    if isinstance(source, str | bytes | os.PathLike):
        return os.fsdecode(source).endswith((".yaml", ".yml"))
    return isinstance(source, Mapping)


def shardspec(spec: _options.Source) -> MultiShardSample | SimpleShardList:
    """The list that suits a spec or a pattern."""
    return MultiShardSample(spec) if is_spec(spec) else SimpleShardList(spec)
