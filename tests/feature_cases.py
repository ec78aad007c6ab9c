"""Seeded cases that combine views, joins, mixes, filters, transforms, packing, buckets,
compression, a failing server, the cache, a watched directory and Python's workers."""

import itertools
import json
import random
import zlib
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from fields import numpy_file
from pictures import photograph, saved
from sounds import recording
from view_kit import write_samples

import shardfeed

GLOBAL_BATCH = 12
TOKENS_PER_ID = 1000  # a token says which sample it is from, and its position there
LENGTHS = {
    "samples": None,
    "concat": "len(npy)",
    "best-fit": "len(npy)",
    "token buckets": "len(npy)",
    "speech buckets": "seconds(wav)",
    "image shapes": "width(jpg) / height(jpg)",
}
CHAINS = [
    "jpg | random_resized_crop(8) | random_horizontal_flip | color_jitter(0.4, 0.4) | chw",
    "wav | audio(8000, 1, seconds=0.01, start=random)",
    "caption = json | get(captions) | random_item",
]


@dataclass
class Case:
    kind: str
    planned: bool
    is_joined: bool
    options: dict = field(default_factory=dict)
    source: object = None
    lengths: dict = field(default_factory=dict)  # of each sample that an epoch must have, by id
    is_one_pass: bool = True
    queued: dict = field(default_factory=dict)  # the tokens to expect of each watched shard

    def keeps(self, sample):
        return "where" not in self.options or about(sample)["score"] < 0.85

    @property
    def is_packed(self):
        return self.kind in ("concat", "best-fit")

    def open(self, rank, ranks, threads):
        size = {} if "batch_budget" in self.options else {"batch_size": GLOBAL_BATCH // ranks}
        topology = {"rank": rank, "world_size": ranks, "threads": threads}
        return shardfeed.Loader(self.source, **self.options, **size, **topology)


def tokens_of(number, length):
    return np.arange(length, dtype=np.int32) + number * TOKENS_PER_ID


def make_sample(rng, number):
    length = 1 + min(int(rng.lognormvariate(2.5, 0.8)), 90)
    about = {"length": length, "score": rng.random(), "captions": ["a", "b", "c"]}
    return {
        "__key__": str(number),
        "cls": b"%d" % number,
        "jpg": saved(photograph(number % 2, *rng.choice([(24, 24), (40, 16), (16, 32)])), "JPEG"),
        "json": json.dumps(about).encode(),
        "npy": numpy_file(np.save, arr=tokens_of(number, length)),
        "wav": recording("wav", rng.choice([800, 1600, 3600, 6400])),
    }


def about(sample):
    return json.loads(sample["json"])


def labels_of(sample):
    """The labels are the negated tokens, so that a row shows whether they belong together."""
    labels = -tokens_of(int(sample["cls"]), about(sample)["length"])
    return {"__key__": sample["__key__"], "labels.npy": numpy_file(np.save, arr=labels)}


def write_sidecars(rng, name, shards):
    suffix, paths = rng.choice([".tar", ".tar", ".tar.gz"]), []
    for number, samples in enumerate(shards):
        labels = [labels_of(each) for each in samples]
        paths.append(write_samples(f"{name}-labels-{number}{suffix}", labels))
    shardfeed.index(paths, f"{name}-labels.json")
    return f"{name}-labels.json"


def write_dataset(rng, case, name, numbers, suffix):
    """Returns its entry in a spec, and the samples that the entry picks."""
    shards = [
        [make_sample(rng, next(numbers)) for _ in range(rng.randrange(6, 20))]
        for _ in range(rng.randrange(2, 5))
    ]
    paths = [write_samples(f"{name}-{n}{suffix}", each) for n, each in enumerate(shards)]
    shardfeed.index(paths, f"{name}.json", length=LENGTHS[case.kind])
    entry, picked = {"shards": f"{name}.json"}, list(itertools.chain(*shards))
    if case.is_joined:
        entry["join"] = write_sidecars(rng, name, shards)
    for depth in range(rng.choice([0, 0, 1, 2])):
        if rng.random() < 0.5:
            criteria = {"where": "json.score > 0.2"}
            picked = [each for each in picked if about(each)["score"] > 0.2]
        else:
            picked = rng.sample(picked, len(picked) * 3 // 4)
            criteria = {"keys": [each["__key__"] for each in picked]}
        if "join" in entry and rng.random() < 0.5:
            criteria["join"] = entry.pop("join")
        shardfeed.select(entry["shards"], f"{name}-view{depth}.json", **criteria)
        entry["shards"] = f"{name}-view{depth}.json"
    if rng.random() < 0.25:
        entry["where"] = "json.length != 9"
        picked = [each for each in picked if about(each)["length"] != 9]
    return entry, picked


def add_noise(sample):
    return sample | {"noise": np.float32([shardfeed.sample_seed() % 1000])}


def batching_options(rng, case):
    if case.is_packed:
        fields = ["npy"] + ["labels.npy"] * case.is_joined
        return {"packing": case.kind, "sequence_length": rng.randrange(8, 50), "fields": fields}
    options = {"decode": True, "transform": list(CHAINS)}
    if case.kind == "token buckets":
        options |= {"buckets": rng.choice([3, "8,20"]), "batch_budget": rng.randrange(100, 400)}
    elif case.kind == "speech buckets":
        options |= {"buckets": rng.choice([2, "0.15,"]), "batch_budget": rng.choice([1, 2])}
    elif case.kind == "image shapes":
        options["buckets"] = "8x8,4x12,12x6"
        options["transform"][0] = "jpg | fit_bucket(crop=random) | random_horizontal_flip"
    if "buckets" in options and not case.planned:
        options["length"] = LENGTHS[case.kind]
    return options


def choose_options(rng, case, is_compressed):
    shuffles = ["none", "window", "window"] + ["global"] * (case.planned and not is_compressed)
    options = {
        "seed": rng.randrange(1000),
        "shuffle": rng.choice(shuffles),
        "plan": "auto" if case.planned else "none",
        "uneven": "pad",
    }
    if options["shuffle"] == "window":
        options["shuffle_buffer"] = rng.choice(["30K", "200K", "2M"])
    if case.planned:
        options["lanes"] = rng.choice([1, 4, 12, 192])
    elif case.kind not in ("samples", "concat"):
        options["batch_window"] = rng.choice(["40K", "1M"])
    if rng.random() < 0.3:
        options["where"] = "json.score < 0.85"
    if rng.random() < 0.4:
        options |= {"map": add_noise, "map_workers": rng.randrange(3)}
    return options | batching_options(rng, case)


def fail_at_random(rng):
    def behave(request):
        draw = rng.random()
        if draw < 0.01:
            request.reply(503)
        else:
            request.serve(cut=100 if draw < 0.02 else None)

    return behave


def make_case(seed, server, may_be_planned=True):
    rng, numbers = random.Random(seed), itertools.count(1)
    kind = list(LENGTHS)[seed % len(LENGTHS)]
    planned = rng.random() < 0.75 and may_be_planned
    case = Case(kind, planned, is_joined=rng.random() < 0.5)
    suffix = rng.choice([".tar", ".tar", ".tar", ".tar.gz"])
    case.options = choose_options(rng, case, is_compressed=suffix != ".tar")
    entries = []
    for name in "abc"[: rng.randrange(1, 4)]:
        entry, picked = write_dataset(rng, case, name, numbers, suffix)
        entries.append(entry)
        for each in picked:
            if case.keeps(each):
                case.lengths[int(each["cls"])] = about(each)["length"]
    if rng.random() < 0.3:
        server.behave = fail_at_random(random.Random(seed))
        case.options |= rng.choice([{}, {"cache_dir": "cache"}])
        for entry, key in itertools.product(entries, ["shards", "join"]):
            if key in entry:
                entry[key] = f"{server.url}/{entry[key]}"
    case.source = {"datasets": entries}
    if len(entries) > 1 and rng.random() < 0.7:
        case.source["exhausted"] = rng.choice(["continue", "continue", "stop", "repeat"])
        case.is_one_pass = case.source["exhausted"] == "continue"
        for entry in entries:
            entry["weight"] = rng.randrange(1, 5)
    return case


def make_watched_case(seed, server):
    """The source is the watched directory "queue", alone or in a mix that reads everything once."""
    case, rng = make_case(seed, server, may_be_planned=False), random.Random(f"queue {seed}")
    numbers = itertools.count(1000)
    for shard in range(rng.randrange(3, 9)):
        samples = [make_sample(rng, next(numbers)) for _ in range(rng.randrange(1, 12))]
        samples = [each | labels_of(each) if case.is_joined else each for each in samples]
        path = write_samples(f"queue/{shard}{rng.choice(['.tar', '.tar.gz'])}", samples)
        tokens = [tokens_of(int(s["cls"]), about(s)["length"]) for s in samples if case.keeps(s)]
        case.queued[Path(path).name] = {int(token) for each in tokens for token in each}
    case.options |= {"poll": None, "select": rng.choice(["random", "oldest"])}
    case.options["pattern"] = "*.{tar,tar.gz}"
    if case.is_packed:
        case.options["length"] = LENGTHS[case.kind]
    mode, case.is_one_pass = rng.choice(["unlink", "keep"]), True
    if rng.random() < 0.3:
        case.source, case.lengths, case.options["mode"] = "queue", {}, mode
    else:
        watched = {"shards": "queue", "mode": mode, "dry": rng.choice(["wait", "skip"])}
        entries = [*case.source["datasets"], watched]
        datasets = [each | {"weight": rng.randrange(1, 5)} for each in entries]
        case.source = {"datasets": datasets, "exhausted": "continue"}
    return case


def rows_of(batch):
    """Each row that is not padding, as its tokens and a checksum of each of its other fields."""
    lengths, rows = batch.get("__lengths__", {}), []
    names = [name for name in batch if name[0] != "_" or name in ("__segments__", "__positions__")]
    for row in np.flatnonzero(~np.asarray(batch["__padding__"])):
        values = {name: batch[name][row] for name in names}
        values |= {name: values[name][: lengths[name][row]] for name in lengths}
        if "labels.npy" in values:
            assert np.array_equal(values["labels.npy"], -values["npy"])
        tokens = tuple(int(token) for token in values["npy"] if token)
        sums = [(name, zlib.crc32(np.asarray(values[name]).tobytes())) for name in sorted(names)]
        rows += [(tokens, *sums)] * bool(tokens)
    return rows
