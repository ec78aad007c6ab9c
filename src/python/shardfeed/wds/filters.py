"""The stages of a pipeline. Each is called with its settings, and the result with a stream."""

import builtins
import fnmatch
import functools
import importlib
import io
import itertools
import operator
import random
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import IO, Any, TypeAlias

from shardfeed.errors import FieldError, UsageError
from shardfeed.wds import _absent, _shards, _version, autodecode
from shardfeed.wds.handlers import Handler
from shardfeed.wds.handlers import reraise_exception as reraise_exception
from shardfeed.wds.utils import PipelineStage
from shardfeed.wds.utils import identity as identity

__getattr__ = _absent.module_getattr(__name__)

Function: TypeAlias = Callable[..., Any]
Stream: TypeAlias = Iterable[Any]

_DROPPED = object()


class FilterFunction:
    """A function with all its arguments but the stream. Unlike a closure, it pickles."""

    def __init__(self, f: Function, *args: Any, **kw: Any) -> None:
        self.f, self.args, self.kw = f, args, kw

    def __call__(self, data: Stream) -> Any:
        return self.f(data, *self.args, **self.kw)

    def __repr__(self) -> str:
        return f"<{getattr(self.f, '__name__', self.f)} {self.args} {self.kw}>"


class RestCurried:
    """Takes a function's later arguments now, and its first one later."""

    def __init__(self, f: Function) -> None:
        self.f = f

    def __call__(self, /, *args: Any, **kw: Any) -> FilterFunction:
        stage = FilterFunction(self.f, *args)
        stage.kw = kw  # which may have an `f` of its own
        return stage


def pipelinefilter(f: Function) -> RestCurried:
    """Makes a stage of a function whose first argument is a stream."""
    curried = RestCurried(f)
    functools.update_wrapper(curried, f)
    return curried


def pipeline(source: Any, *args: Function) -> Any:
    """Passes `source` through each function in turn."""
    for function in args:
        source = function(source)
    return source


def compose(*args: Function) -> Function:
    """One function that applies these from left to right."""
    return FilterFunction(pipeline, *args)


def compose2(f: Function, g: Function) -> Function:
    return compose(f, g)


def _alternatives(keys: str | Sequence[str]) -> Sequence[str]:
    return keys.split(";") if isinstance(keys, str) else keys


def _missing_field_error(sample: Mapping[str, Any], wanted: object) -> FieldError:
    key = sample.get("__key__")
    return FieldError(f"sample {key!r}: didn't find {wanted} in {list(sample)}")


def getfirst(
    a: Mapping[str, Any],
    keys: str | Sequence[str],
    default: Any = None,
    missing_is_error: bool = True,
) -> Any:
    """The value of the first key that is present, of a list or of "jpg;png"."""
    for key in (names := _alternatives(keys)):
        if key in a:
            return a[key]
    if missing_is_error:
        raise _missing_field_error(a, list(names))
    return default


def parse_field_spec(fields: str | Iterable[str]) -> list[list[str]]:
    return [each.split(";") for each in (fields.split() if isinstance(fields, str) else fields)]


def transform_with(sample: Sequence[Any], transformers: Sequence[Function | None] | None) -> Any:
    """Applies each function to the item at its index. None leaves an item as it is."""
    if not transformers:
        return sample
    result = list(sample)
    for at, function in enumerate(transformers[: len(result)]):
        if function is not None:
            result[at] = function(result[at])
    return result


def _guarded(data: Stream, change: Function, handler: Handler) -> Iterator[Any]:
    for sample in data:
        try:
            result = change(sample)
        except Exception as error:
            if handler(error):
                continue
            return
        if result is not _DROPPED:
            yield result


def _info(
    data: Stream,
    fmt: str | None = None,
    n: int = 3,
    every: int = -1,
    width: int = 50,
    stream: IO[str] = sys.stderr,
    name: str = "",
) -> Iterator[Any]:
    """Prints the first `n` samples, and then one in `every`."""
    for number, sample in enumerate(data, 1):
        if number <= n or (every > 0 and number % every == 0):
            if fmt is not None:
                print(fmt.format(**sample), file=stream)
            else:
                lines = (f"{key} {repr(value)[:width]}" for key, value in sample.items())
                print(f"--- {name}", *lines, sep="\n", file=stream)
        yield sample


def _log_keys(data: Stream, logfile: str | None = None) -> Iterator[Any]:
    """Appends each sample's number, worker, rank and key to a file."""
    if not logfile:
        yield from data
        return
    # Whole lines, appended, keep several workers apart.
    with open(logfile, "a", buffering=1) as log:
        for number, sample in enumerate(data):
            labels = (sample.get(name) for name in ("__worker__", "__rank__", "__key__"))
            log.write("\t".join(builtins.map(str, (number, *labels))) + "\n")
            yield sample


def pick(buf: list[Any], rng: random.Random) -> Any:
    """Takes a random item out of the list."""
    at = rng.randrange(len(buf))
    buf[at], buf[-1] = buf[-1], buf[at]
    return buf.pop()


def _shuffle(
    data: Stream,
    bufsize: int = 1000,
    initial: int = 100,
    rng: random.Random | None = None,
    seed: Any = None,
    handler: Handler | None = None,
) -> Iterator[Any]:
    """Shuffles in a buffer, which starts to yield at `initial` items and grows to `bufsize`."""
    claimed, items = _shards.peek_for_claims(data)
    if claimed:
        yield from items
        return
    rng = random.Random(seed) if rng is None or seed is not None else rng
    enough = min(initial, bufsize)
    buffer: list[Any] = []
    for item in items:
        buffer.append(item)
        if len(buffer) < bufsize:
            buffer.extend(itertools.islice(items, 1))
        if len(buffer) >= enough:
            yield pick(buffer, rng)
    while buffer:
        yield pick(buffer, rng)


class detshuffle(PipelineStage):
    """A shuffle whose order comes from the seed and the number of passes so far."""

    def __init__(
        self, bufsize: int = 1000, initial: int = 100, seed: int = 0, epoch: int = -1
    ) -> None:
        self.bufsize, self.initial, self.seed, self.epoch = bufsize, initial, seed, epoch

    def run(self, src: Stream) -> Iterator[Any]:
        self.epoch += 1
        return _shuffle(src, self.bufsize, self.initial, seed=self.seed + self.epoch)


def _select(data: Stream, predicate: Function) -> Iterator[Any]:
    """Keeps the samples for which `predicate` is true."""
    return (sample for sample in data if predicate(sample))


def _rsample(data: Stream, p: float = 0.5) -> Iterator[Any]:
    """Keeps each sample with the chance `p`."""
    if not 0 <= p <= 1:
        raise UsageError(f"`p` cannot be {p}: it takes 0 to 1")
    return (sample for sample in data if random.random() < p)


def _decode(
    data: Stream, *args: Any, handler: Handler = reraise_exception, **kw: Any
) -> Iterator[Any]:
    """Decodes with these handlers and image specs, and then by extension."""
    return _guarded(data, autodecode.make_decoder(args, **kw), handler)


def _map(data: Stream, f: Function, handler: Handler = reraise_exception) -> Iterator[Any]:
    """Applies `f`. None drops the sample, and a dict made from a dict keeps its __key__."""

    def change(sample: Any) -> Any:
        result = f(sample)
        if isinstance(result, dict) and isinstance(sample, dict):
            result["__key__"] = sample.get("__key__")
        return _DROPPED if result is None else result

    return _guarded(data, change, handler)


def _rename(
    data: Stream, handler: Handler = reraise_exception, keep: bool = True, **kw: Any
) -> Iterator[Any]:
    """Renames as in image="jpg;png". Other fields stay if `keep`."""
    sources = {name: _alternatives(keys) for name, keys in kw.items()}
    used = set(itertools.chain.from_iterable(sources.values()))

    def change(sample: dict[str, Any]) -> dict[str, Any]:
        kept = {name: value for name, value in sample.items() if keep and name not in used}
        return kept | {name: getfirst(sample, keys) for name, keys in sources.items()}

    return _guarded(data, change, handler)


def _associate(data: Stream, associator: Any, **kw: Any) -> Iterator[Any]:
    """Adds the fields that a function or a dict gives for each __key__."""
    for sample in data:
        key = sample["__key__"]
        sample.update(associator(key) if callable(associator) else associator.get(key, {}))
        yield sample


def _map_dict(data: Stream, handler: Handler = reraise_exception, **kw: Function) -> Iterator[Any]:
    """Applies each function to the field of its name."""

    def change(sample: dict[str, Any]) -> dict[str, Any]:
        for name, function in kw.items():
            sample[name] = function(sample[name])
        return sample

    return _guarded(data, change, handler)


def _make_getter(sample: Any, fields: list[Sequence[str]]) -> tuple[Function | None, list[str]]:
    """A getter for samples like this one, and the names that they must lack for it to be right."""
    chosen, must_lack = [], []
    for names in fields:
        absent = list(itertools.takewhile(lambda name: name not in sample, names))
        if len(absent) == len(names):
            return None, []
        chosen.append(names[len(absent)])
        must_lack += absent
    get = operator.itemgetter(*chosen)
    return (get if len(chosen) > 1 else lambda each: (get(each),)), must_lack


def _to_tuple(
    data: Stream,
    *args: Any,
    handler: Handler = reraise_exception,
    missing_is_error: bool = True,
    none_is_error: bool | None = None,
) -> Iterator[Any]:
    """Takes these fields, each a name or alternatives as in "jpg;png"."""
    entries = args[0].split() if len(args) == 1 and isinstance(args[0], str) else args
    fields = [_alternatives(entry) for entry in entries]
    strict = missing_is_error if none_is_error is None else none_is_error
    get: Function | None = None
    must_lack: list[str] = []
    for sample in data:
        # Neighbours nearly always have the same fields, so the last choice is tried first.
        if get is not None and type(sample) is dict:
            for name in must_lack:
                if name in sample:
                    break
            else:
                try:
                    row = get(sample)
                except KeyError:
                    row = (None,)
                for value in row:
                    if value is None:
                        break
                else:
                    yield row
                    continue
        try:
            row = tuple(getfirst(sample, names, None, missing_is_error) for names in fields)
            if strict and any(value is None for value in row):
                raise FieldError(f"sample {sample.get('__key__')!r}: one of {args} is None")
        except Exception as error:
            if handler(error):
                continue
            return
        get, must_lack = _make_getter(sample, fields) if fields else (None, [])
        yield row


def _map_tuple(
    data: Stream, *args: Function | None, handler: Handler = reraise_exception
) -> Iterator[Any]:
    """Applies each function to the item at its index."""
    return _guarded(data, lambda sample: tuple(transform_with(sample, args)), handler)


def combine_values(
    b: Sequence[Any], combine_tensors: bool = True, combine_scalars: bool = True
) -> Any:
    """Numbers and arrays become an array, tensors a tensor, and anything else a list."""
    first = b[0]
    if isinstance(first, int | float):
        return importlib.import_module("numpy").array(b) if combine_scalars else list(b)
    # A value of one of these types shows that its module has been imported.
    for module, kind, stack in (("numpy", "ndarray", "array"), ("torch", "Tensor", "stack")):
        if combine_tensors and isinstance(first, getattr(sys.modules.get(module), kind, ())):
            if len(shapes := {tuple(each.shape) for each in b}) > 1:
                raise FieldError(f"a batch needs one shape, not {shapes}; resize, or use listed()")
            return getattr(sys.modules[module], stack)(b)
    return list(b)


def tuple2dict(l: Any) -> dict[Any, Any]:  # noqa: E741
    return l if isinstance(l, dict) else dict(enumerate(l))


def dict2tuple(d: Mapping[int, Any]) -> tuple[Any, ...]:
    return tuple(d.get(at) for at in range(max(d, default=-1) + 1))


def default_collation_fn(
    samples: Sequence[Any], combine_tensors: bool = True, combine_scalars: bool = True
) -> Any:
    """Turns tuples into a tuple of columns, and dicts into a dict of them."""
    first, how = samples[0], (combine_tensors, combine_scalars)
    if len(set(builtins.map(len, samples))) == 1:
        if not isinstance(first, dict):
            columns = [combine_values(column, *how) for column in zip(*samples, strict=True)]
            return columns if _version.is_old() else tuple(columns)
        if all(each.keys() == first.keys() for each in samples):
            return {name: combine_values([each[name] for each in samples], *how) for name in first}
    raise FieldError("the samples of a batch have different fields; choose some with to_tuple()")


def _batched(
    data: Stream,
    batchsize: int = 20,
    collation_fn: Function | None = default_collation_fn,
    partial: bool = True,
) -> Iterator[Any]:
    """Collates lists of `batchsize` samples. A last, short one is kept if `partial`."""
    if batchsize < 1:
        raise UsageError(f"`batchsize` cannot be {batchsize}: it takes 1 or more")
    items = iter(data)
    while batch := list(itertools.islice(items, int(batchsize))):
        if partial or len(batch) == batchsize:
            yield batch if collation_fn is None else collation_fn(batch)


def _unlisted(data: Stream) -> Iterator[Any]:
    """Undoes listed()."""
    return itertools.chain.from_iterable(data)


def _unbatched(data: Stream) -> Iterator[Any]:
    """Undoes batched()."""
    for batch in data:
        if isinstance(batch, dict):
            for row in zip(*batch.values(), strict=True):
                yield dict(zip(batch, row, strict=True))
        else:
            yield from zip(*batch, strict=True)


def _matches(name: str, pattern: str) -> bool:
    return fnmatch.fnmatch(name, pattern) or fnmatch.fnmatch(f".{name}", pattern)


def _extract_keys(
    source: Stream, *patterns: Any, duplicate_is_error: bool = True, ignore_missing: bool = False
) -> Iterator[Any]:
    """A tuple of the fields whose names match these wildcards."""
    for sample in source:
        row = []
        for wanted in builtins.map(_alternatives, patterns):
            names = [name for name in sample if any(_matches(name, each) for each in wanted)]
            if not names and not ignore_missing:
                raise _missing_field_error(sample, wanted)
            if len(names) > 1 and duplicate_is_error:
                raise FieldError(f"several fields match {wanted}: {names}")
            row += [sample[name] for name in names[:1]]
        yield tuple(row)


def _rename_keys(
    source: Stream,
    *args: tuple[str, str],
    keep_unselected: bool = False,
    must_match: bool = True,
    duplicate_is_error: bool = True,
    **kw: str,
) -> Iterator[Any]:
    """Renames by wildcards, as in image="*.jpg". Of several that match a field, the last wins."""
    rules = [*args, *kw.items()][::-1]
    for sample in source:
        result, unused = {}, {pattern for _, pattern in rules}
        for name, value in sample.items():
            rule = next((each for each in rules if fnmatch.fnmatch(name.lower(), each[1])), None)
            if rule is None:
                if keep_unselected:
                    result[name] = value
                continue
            unused.discard(rule[1])
            if rule[0] in result and duplicate_is_error:
                raise FieldError(f"several of {list(sample)} would be renamed to {rule[0]!r}")
            result.setdefault(rule[0], value)
        if unused and must_match:
            raise _missing_field_error(sample, sorted(unused))
        yield result


def decode_bin(stream: IO[bytes]) -> bytes:
    return stream.read()


def decode_text(stream: IO[bytes]) -> str:
    return stream.read().decode()


def decode_pickle(stream: IO[bytes]) -> Any:
    return autodecode.unpickle_on_request(stream.read())


default_decoders = [("*.bin", decode_bin), ("*.txt", decode_text), ("*.pyd", decode_pickle)]


def find_decoder(decoders: Sequence[tuple[str, Any]], path: str) -> Any:
    """The last decoder whose wildcard matches, or None."""
    name = path.rpartition("/")[2].lower()
    if name.startswith("__"):
        return identity
    for pattern, decoder in reversed(decoders):
        if _matches(name, pattern):
            return decoder
    return None


def _xdecode(
    source: Stream,
    *args: tuple[str, Any],
    must_decode: bool = True,
    defaults: Sequence[tuple[str, Any]] = default_decoders,
    **kw: Any,
) -> Iterator[Any]:
    """Decodes by wildcards, with functions that take a stream."""
    decoders = [*defaults, *args, *((f"*.{name}", decoder) for name, decoder in kw.items())]

    def field(name: str, value: Any) -> Any:
        decoder = find_decoder(decoders, name)
        if decoder is None and must_decode:
            raise FieldError(f"no decoder found for {name!r}; give one, or must_decode=False")
        if not decoder or name.startswith("__"):
            return value
        return decoder(io.BytesIO(value) if isinstance(value, bytes) else value)

    return ({name: field(name, value) for name, value in each.items()} for each in source)


class Cached(PipelineStage):
    """Keeps the first whole pass in memory, and yields it again after that."""

    def __init__(self) -> None:
        self.cached: list[Any] | None = None

    def run(self, source: Stream) -> Iterator[Any]:
        if self.cached is not None:
            yield from self.cached
            return
        seen = []
        for sample in source:
            seen.append(sample)
            yield sample
        self.cached = seen


associate = pipelinefilter(_associate)
batched = pipelinefilter(_batched)
decode = pipelinefilter(_decode)
extract_keys = pipelinefilter(_extract_keys)
info = pipelinefilter(_info)
log_keys = pipelinefilter(_log_keys)
map = pipelinefilter(_map)
map_dict = pipelinefilter(_map_dict)
map_tuple = pipelinefilter(_map_tuple)
rename = pipelinefilter(_rename)
rename_keys = pipelinefilter(_rename_keys)
rsample = pipelinefilter(_rsample)
select = pipelinefilter(_select)
shuffle = pipelinefilter(_shuffle)
slice = RestCurried(itertools.islice)
to_tuple = pipelinefilter(_to_tuple)
unbatched = pipelinefilter(_unbatched)
unlisted = pipelinefilter(_unlisted)
xdecode = pipelinefilter(_xdecode)
