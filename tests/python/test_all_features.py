"""The promises compose. Each seeded case combines views, joins, mixes, filters, transforms,
packing, buckets, compression, a failing server, the cache and Python's workers. A run that is
restored on other numbers of ranks must yield the global batches of an unbroken run on one rank.

SHARDFEED_TEST_CASES sets how many cases there are.
"""

import collections
import itertools
import json
import random
import zlib
from dataclasses import dataclass, field

import numpy as np
import pytest
from fields import numpy_file
from pictures import photograph, saved
from random_cases import seeds
from sounds import recording
from view_kit import write_samples

import shardfeed

pytestmark = pytest.mark.filterwarnings("ignore::shardfeed.DataWarning")

EPOCHS, GLOBAL_BATCH, RANK_COUNTS = 2, 12, [1, 2, 3, 4, 6]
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


def write_sidecars(rng, name, shards):
    """The labels are the negated tokens, so that a row shows whether they belong together."""
    suffix, paths = rng.choice([".tar", ".tar", ".tar.gz"]), []
    for number, samples in enumerate(shards):
        labels = [
            {
                "__key__": each["__key__"],
                "labels.npy": numpy_file(
                    np.save, arr=-tokens_of(int(each["cls"]), about(each)["length"])
                ),
            }
            for each in samples
        ]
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


def make_case(seed, server):
    rng, numbers = random.Random(seed), itertools.count(1)
    kind = list(LENGTHS)[seed % len(LENGTHS)]
    case = Case(kind, planned=rng.random() < 0.75, is_joined=rng.random() < 0.5)
    suffix = rng.choice([".tar", ".tar", ".tar", ".tar.gz"])
    case.options = choose_options(rng, case, is_compressed=suffix != ".tar")
    entries = []
    for name in "abc"[: rng.randrange(1, 4)]:
        entry, picked = write_dataset(rng, case, name, numbers, suffix)
        entries.append(entry)
        for each in picked:
            if "where" not in case.options or about(each)["score"] < 0.85:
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


def run_a_while(case, ranks, threads, state=None, steps=None):
    """Returns the global batches, each with its epoch, and the state after them."""
    own_batches, states = [], []
    for rank in range(ranks):
        with case.open(rank, ranks, threads) as loader:
            if state:
                loader.load_state_dict(state)
            batches = (
                (epoch, rows_of(batch)) for epoch in range(loader.epoch, EPOCHS) for batch in loader
            )
            own_batches.append(list(itertools.islice(batches, steps)))
            states.append(json.loads(json.dumps(loader.state_dict())))
    assert all(each["place"] == states[0]["place"] for each in states)
    found = []
    for parts in zip(*own_batches, strict=True):  # no rank has a batch more than another
        (epoch,) = {epoch for epoch, _ in parts}
        found.append((epoch, sorted(row for _, rows in parts for row in rows)))
    return found, states[0]


def check_epochs(case, batches):
    wanted = collections.Counter(
        int(token) for number, length in case.lengths.items() for token in tokens_of(number, length)
    )
    for epoch in range(EPOCHS):
        rows = [row for at, rows in batches if at == epoch for row in rows]
        found = collections.Counter(token for tokens, *_ in rows for token in tokens)
        assert found and set(found) <= set(wanted)
        assert found == wanted or not case.is_one_pass


@pytest.mark.parametrize("seed", seeds(24))
def test_a_run_that_changes_its_ranks_equals_an_unbroken_run_on_one(seed, server):
    case, rng = make_case(seed, server), random.Random(f"stops {seed}")
    unbroken, _ = run_a_while(case, ranks=1, threads=2)
    check_epochs(case, unbroken)

    received, state = [], None
    for steps in [rng.randrange(1, len(unbroken) // 2 + 2) for _ in range(3)] + [None]:
        ranks = rng.choice(RANK_COUNTS) if case.planned else 1  # a stream keeps its topology
        batches, state = run_a_while(case, ranks, rng.randrange(1, 4), state, steps)
        received += batches
    assert received == unbroken, case
