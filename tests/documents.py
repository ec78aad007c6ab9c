"""Datasets of token arrays, in which each token says where it is from."""

import json
import tarfile

import numpy as np
from fields import numpy_file
from kit import make_tar

import shardfeed

PER_DOCUMENT = 100_000


def tokens_of(number, length):
    """Document `number` has the tokens from (number + 1) * PER_DOCUMENT on."""
    return np.arange(length, dtype=np.uint32) + (number + 1) * PER_DOCUMENT


def npy(array):
    return numpy_file(np.save, arr=array)


def log_normal(seed, count, median, sigma=1.0):
    drawn = np.random.default_rng(seed).lognormal(np.log(median), sigma, count)
    return np.clip(drawn, 1, PER_DOCUMENT - 1).astype(int).tolist()


def write_documents(name, lengths, shards=1, first=0):
    """Writes NAME-0.tar, ... and NAME.json. The keys are the documents' numbers, from `first`."""
    for shard, numbers in enumerate(np.array_split(np.arange(len(lengths)), shards)):
        members = [(f"{first + n}.npy", npy(tokens_of(first + n, lengths[n]))) for n in numbers]
        make_tar(f"{name}-{shard}.tar", members, format=tarfile.USTAR_FORMAT)
    shardfeed.index(f"{name}-{{0..{shards - 1}}}.tar", f"{name}.json", length="len(npy)")
    return f"{name}.json"


def write_lengths_only(name, shards):
    """A manifest of shards that do not exist, which is enough for a plan."""
    listed = []
    for number, lengths in enumerate(shards):
        np.save(f"{name}-{number}.npy", np.array(lengths, dtype="<u4"))
        listed.append(
            {
                "url": f"{name}-{number}.tar",
                "nsamples": len(lengths),
                "filesize": 2048 * len(lengths) + 1024,
                "lengths": f"{name}-{number}.npy",
                "total_length": int(np.sum(lengths)),
            }
        )
    with open(f"{name}.json", "w") as file:
        json.dump({"wids_version": 1, "length": "len(npy)", "shardlist": listed}, file)
    return f"{name}.json"


def read_ranks(source, ranks, content, state=None, steps=None, **options):
    """Each rank's batches, as `content` has them, and each rank's state after those.

    `state` is one for all ranks, or a list with one for each.
    """
    batches, states = [], []
    for rank in range(ranks):
        with shardfeed.Loader(source, rank=rank, world_size=ranks, **options) as loader:
            if state is not None:
                loader.load_state_dict(state[rank] if isinstance(state, list) else state)
            limit = range(10**9 if steps is None else steps)
            batches.append([content(batch) for _, batch in zip(limit, loader, strict=False)])
            states.append(loader.state_dict())
            if state is None and steps is None and states[-1]["planned"]:
                loader.set_epoch(options.get("epoch", 0))
                assert len(loader) == len(batches[-1])
    return batches, states


def global_batches(batches):
    """Joins the ranks' lists, step by step. All ranks must have taken as many steps."""
    return [sorted(sum(shares, [])) for shares in zip(*batches, strict=True)]
