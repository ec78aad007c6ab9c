"""What the tests of views, joins and changed mixes share."""

import gzip
import json
import random
import tarfile

from kit import tar_bytes, write

import shardfeed


def write_samples(path, samples):
    """Each sample is a dict with __key__. A path that ends with .gz is compressed."""
    members = [
        (f"{each['__key__']}.{name}", data)
        for each in samples
        for name, data in each.items()
        if name != "__key__"
    ]
    data = tar_bytes(members, format=tarfile.USTAR_FORMAT)
    return write(path, gzip.compress(data, 1) if path.endswith(".gz") else data)


def make_dataset(name, sizes, suffix=".tar", seed=0):
    """Writes NAME-0.tar, ... and NAME.json, and returns each shard's samples."""
    rng = random.Random(seed)
    shards = [
        [
            {
                "__key__": f"{name}{shard}-{i}",
                "bin": rng.randbytes(rng.randrange(600)),
                "json": json.dumps({"score": rng.random(), "n": i}).encode(),
            }
            for i in range(size)
        ]
        for shard, size in enumerate(sizes)
    ]
    paths = [write_samples(f"{name}-{i}{suffix}", each) for i, each in enumerate(shards)]
    shardfeed.index(paths, f"{name}.json")
    return shards


def score_of(sample):
    return json.loads(sample["json"])["score"]


def content(sample):
    return {
        name: data if name == "__key__" else bytes(data)
        for name, data in sample.items()
        if name == "__key__" or not name.startswith("__")
    }


def read(source, **options):
    with shardfeed.Loader(source, **options) as loader:
        return [content(sample) for sample in loader]


def keys_read(source, **options):
    return [sample["__key__"] for sample in read(source, **options)]


def global_batches(source, ranks, size, state=None, steps=None, **options):
    """Each step's sorted keys over all ranks, without padding; and the state after them."""
    found = []
    for rank in range(ranks):
        topology = {"rank": rank, "world_size": ranks, "batch_size": size // ranks}
        with shardfeed.Loader(source, **topology, **options) as loader:
            if state:
                loader.load_state_dict(state)
            for step, batch in enumerate(loader):
                if not rank:
                    found.append([])
                rows = zip(batch["__key__"], batch["__padding__"], strict=True)
                found[step] += [key for key, is_padding in rows if not is_padding]
                if step + 1 == steps:
                    break
            last = loader.state_dict()
    return [sorted(keys) for keys in found], json.loads(json.dumps(last))
