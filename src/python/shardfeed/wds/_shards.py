"""What the shard lists hand out: expanded URLs, draws, and claims on a directory's files."""

import itertools
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from shardfeed import _core, _options
from shardfeed.errors import EmptyError, FormatError, LimitError, UnsupportedError

_LONGEST_LIST = 1_000_000


class Urls(Sequence[str]):
    """The URLs of patterns, counted and indexed without being built."""

    def __init__(self, patterns: tuple[bytes, ...]) -> None:
        self._patterns = patterns
        self._native: _core.Handle | None = None
        self._count = _core.source_info(self._source())[0]

    def _source(self) -> _core.Handle:
        if self._native is None or self._native.is_stale:
            self._native = _core.source(_options.new_context(), self._patterns)
        return self._native

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, at: Any) -> Any:
        chosen = range(self._count)[at]
        if isinstance(chosen, range):
            return list(map(_core.source_url, itertools.repeat(self._source()), chosen))
        return _core.source_url(self._source(), chosen)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_native": None}


def expand(source: _options.Source) -> Sequence[str]:
    """A list, unless it would be huge."""
    patterns = _options.freeze(source)
    assert isinstance(patterns, tuple)
    urls = Urls(patterns)
    return urls if len(urls) > _LONGEST_LIST else urls[:]


def expand_braces(pattern: str) -> list[str]:
    """The library's rules for braces alone. Its other special characters are hidden from it."""
    special = "*?[]$~:"
    private = "".join(chr(0xF0000 + at) for at in range(len(special)))
    urls = expand(pattern.translate(str.maketrans(special, private)) + ".tar")
    return [url.removesuffix(".tar").translate(str.maketrans(private, special)) for url in urls]


class Mirrored(str):
    """A URL, and the others that have the same shard."""

    others: Sequence[str] = ()


def with_mirrors(urls: Sequence[str]) -> str:
    url = Mirrored(urls[0])
    url.others = urls[1:]
    return url if url.others else urls[0]


class Draw(dict[str, Any]):
    """A shard drawn with replacement. From the count, a reader sees that every shard has failed."""

    def __init__(self, shard: dict[str, Any], distinct_shards: int) -> None:
        super().__init__(shard)
        self.distinct_shards = distinct_shards


class Claim(dict[str, Any]):
    """A shard that this process has claimed. Asking for the next one ends the claim, so stages
    must neither drop it nor buffer it."""

    def __init__(self, native: _core.Handle, url: str, location: str) -> None:
        super().__init__(url=url)
        self.native, self.url, self.location = native, url, location
        self.failure: Exception | None = None  # set by the stage that reads it

    def is_damaged(self) -> bool:
        return isinstance(self.failure, FormatError | LimitError | UnsupportedError)

    def release(self) -> None:
        """Gives up the claim. A damaged shard is set aside; any other that was not finished goes
        back in the queue."""
        if self.is_damaged() and os.path.lexists(self.location):
            unclaimed = os.path.splitext(self.location)[0]
            stem, suffix = os.path.splitext(unclaimed)
            others = (f"{stem}~{number}{suffix}" for number in itertools.count(1))
            names = (f"{name}._bad_" for name in itertools.chain([unclaimed], others))
            os.rename(self.location, next(itertools.filterfalse(os.path.lexists, names)))
        _core.close(self.native)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


def peek_for_claims(source: Any) -> tuple[bool, Iterator[Any]]:
    """Whether a stream is one of claims, and the whole stream."""
    rest = iter(source)
    first = list(itertools.islice(rest, 1))
    return any(isinstance(item, Claim) for item in first), itertools.chain(first, rest)


def require_items(source: Iterable[Any], message: str) -> Iterator[Any]:
    """Yields the items of `source`, and raises EmptyError if it has none."""
    items = iter(source)
    for first in items:
        yield first
        yield from items
        return
    raise EmptyError(message)
