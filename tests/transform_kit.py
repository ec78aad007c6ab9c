"""What the tests of transforms share."""

import json

from kit import make_tar

import shardfeed


def load(fields, transform, count=1, **options):
    members = [(f"{i}.{name}", data) for i in range(count) for name, data in fields.items()]
    return list(shardfeed.Loader(make_tar("a.tar", members), transform=transform, **options))


def from_json(chain, value):
    text = value if isinstance(value, bytes) else json.dumps(value).encode()
    return load({"json": text}, f"out = json | {chain}")[0]["out"]


def results_across_a_restore(results, source, ranks, options):
    """Reads one batch of 6 on 3 threads, restores onto `ranks`, and merges all their `results`."""
    first = shardfeed.Loader(source, batch_size=6, threads=3, **options)
    found = results([next(iter(first))])
    for rank in range(ranks):
        rest = shardfeed.Loader(
            source, batch_size=6 // ranks, rank=rank, world_size=ranks, **options
        )
        rest.load_state_dict(first.state_dict())
        found |= results(rest)
    return found
