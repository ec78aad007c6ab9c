"""Seeded cases that combine the two paths, mixes, compression, damage, filters and topologies. The
tests interrupt and restore them. SHARDFEED_TEST_CASES sets how many there are."""

import bz2
import collections
import gzip
import json
import lzma
import os
import random
from dataclasses import dataclass, field
from pathlib import Path

from kit import patch_header, tar_bytes, write

import shardfeed

EPOCHS = 3
COMPRESSORS = {
    "tar": bytes,
    "tar.gz": gzip.compress,
    "tar.bz2": lambda data: bz2.compress(data, 1),
    "tar.xz": lambda data: lzma.compress(data, preset=0),
}


def seeds(default):
    return range(int(os.environ.get("SHARDFEED_TEST_CASES", default)))


def number_of(key):
    return int(key.rsplit("-", 1)[1])


def payload_of(key):
    return key.encode() * (number_of(key) % 7 * 20)


def keeps(sample):
    return number_of(sample["__key__"]) % 4 != 2


def keeps_few(sample):
    """Leaves whole batches empty."""
    return number_of(sample["__key__"]) % 6 == 0


def add_length(sample):
    return sample | {"length": len(sample["bin"])}


def describe(item):
    """A sample or a batch, as a tuple of (key, is padding), once its payloads have been checked."""
    if isinstance(item["__key__"], str):
        rows = [(item["__key__"], item["bin"], item.get("__padding__", False))]
    else:
        rows = list(zip(item["__key__"], item["bin"], item["__padding__"], strict=True))
    assert all(payload == payload_of(key) for key, payload, _ in rows)
    return tuple((key, bool(padding)) for key, _, padding in rows)


@dataclass
class Case:
    planned: bool
    weighted: bool
    source: object = None
    options: dict = field(default_factory=dict)
    intact: set = field(default_factory=set)  # the keys that no damage can cost

    def open(self, **more):
        return shardfeed.Loader(self.source, **self.options | more)

    def check_epoch(self, readers):
        """Compares each reader's items of one epoch with what the options promise."""
        options, everything = self.options, [row for own in readers for each in own for row in each]
        counts = collections.Counter(key for key, padding in everything if not padding)
        passes = options.get("filter", bool)
        wanted = {key for key in self.intact if passes({"__key__": key})}
        assert all(passes({"__key__": key}) for key, _ in everything)
        if not self.weighted and not options.keys() & {"epoch_size", "resample"}:
            assert set(counts.values()) <= {1}
            assert options["uneven"] == "drop" or wanted <= set(counts)
        if options["uneven"] != "exact" and (self.planned or "epoch_size" in options):
            assert len({tuple(map(len, own)) for own in readers}) == 1


def write_shard(rng, stem, suffix):
    keys = [f"{stem}-{i}" for i in range(rng.randrange(8, 24))]
    members = []
    for key in keys:
        members += [(f"{key}.bin", payload_of(key)), (f"{key}.cls", b"%d" % number_of(key))]
    return write(f"{stem}.{suffix}", COMPRESSORS[suffix](tar_bytes(members))), keys


def damage(rng, path):
    data = Path(path).read_bytes()
    kind = rng.choice(
        ["missing", "cut", "header", "label"] if path.endswith(".tar") else ["missing", "cut"]
    )
    if kind == "missing":
        os.remove(path)
    elif kind == "cut":
        write(path, data[: rng.randrange(len(data) // 4, len(data) // 2)])
    else:
        name = f"{Path(path).stem}-{rng.randrange(8)}.cls".encode()
        header = data.index(name + b"\0")
        if kind == "header":
            write(path, patch_header(data, header, 124, b"zz"))
        else:  # which only decoding notices
            write(path, data[: header + 512] + b"x" + data[header + 513 :])


def write_manifest(rng, name, paths):
    """As this release writes it, or release 0.1, or a tool that records no sizes."""
    shardfeed.index(paths, f"{name}.json")
    manifest = json.loads(Path(f"{name}.json").read_text())
    for key in rng.choice([[], [], ["uncompressed_size"], ["uncompressed_size", "filesize"]]):
        for shard in manifest["shardlist"]:
            shard.pop(key, None)
    return write(f"{name}.json", json.dumps(manifest))


def write_dataset(rng, case, name, suffix, shards, is_damaged):
    written = dict(write_shard(rng, f"{name}{number}", suffix) for number in range(shards))
    source = write_manifest(rng, name, list(written)) if case.planned else list(written)
    if is_damaged:
        path = rng.choice(list(written))
        damage(rng, path)
        del written[path]
    case.intact.update(*written.values())
    return source


def choose_options(rng, case, ranks, compressed):
    shuffles = ["none", "window", "window"] + ["global"] * (case.planned and not compressed)
    options = {
        "seed": rng.randrange(1000),
        "shuffle": rng.choice(shuffles),
        "batch_size": rng.choice([0, 1, 3, 4, 7]),
        "threads": rng.randrange(1, 4),
        "world_size": ranks,
        "rank": rng.randrange(ranks),
        "uneven": rng.choice(["pad", "pad", "drop", "exact"]),
        "on_error": rng.choice(["skip", "warn"]),
    }
    sometimes = {"map": add_length, "decode": True, "prefetch": "4K", "fields": "bin,cls"}
    sometimes["filter"] = rng.choice([keeps, keeps_few])
    sometimes["map_workers"] = rng.randrange(1, 3)
    sometimes["epoch_size"] = rng.randrange(21, 90)
    if options["shuffle"] == "window":
        options["shuffle_buffer"] = rng.choice(["3K", "20K", "400K"])
    if case.planned:
        options["lanes"] = rng.choice([1, 4, 6, 192])
        sometimes["order_version"] = 1
    else:
        sometimes["interleave"] = rng.randrange(1, 4)
    if not case.planned and not isinstance(case.source, dict):
        sometimes["resample"] = rng.randrange(8, 12)
    return options | {name: value for name, value in sometimes.items() if rng.random() < 0.4}


def make_case(seed, workers=1):
    """Writes the case's files into the current folder."""
    rng = random.Random(seed)
    names, ranks = "abc"[: rng.choice([1, 1, 2, 3])], rng.choice([1, 1, 2, 3])
    case = Case(planned=seed % 2 == 0, weighted=len(names) > 1 and rng.random() < 0.8)
    datasets, suffixes = [], []
    for name in names:
        suffixes.append(rng.choice(["tar"] * 4 + list(COMPRESSORS)))
        shards = max(ranks * workers, 3) + rng.randrange(3)
        source = write_dataset(rng, case, name, suffixes[-1], shards, rng.random() < 0.4)
        datasets.append(
            {"shards": source} | ({"weight": rng.randrange(1, 6)} if case.weighted else {})
        )
    case.source = {"datasets": datasets} if len(names) > 1 else datasets[0]["shards"]
    if case.weighted:
        case.source["exhausted"] = rng.choice(["stop", "repeat", "continue"])
    case.options = choose_options(rng, case, ranks, compressed=set(suffixes) != {"tar"})
    return case
