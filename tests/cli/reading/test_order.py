"""The order of shards and samples, against a model written from docs/order.md."""

import collections
import gzip
import itertools
import json
import random
import re
from pathlib import Path

import pytest
from kit import counters, index, keys, make_shards, make_tar, run, shards, write
from order_model import (
    Dataset,
    draw,
    fit_real_sizes,
    interleave,
    mix_pass,
    open_bytes,
    permute,
    plan_pass,
    rank_batch,
    rotated_rank,
    shuffle,
    window_layout,
    window_order,
)


def test_the_order_for_a_seed_never_changes():
    assert draw(0, 7, 1, 2) == 0x56D154F6F5DE0FAE
    assert shards("{0..9}", "--shuffle", "window", "--seed", 7) == list("1769204853")


@pytest.mark.parametrize("threads", [1, 2, 8])
@pytest.mark.parametrize("rank, ranks", [(0, 1), (1, 2)])
def test_a_shuffled_epoch_follows_the_specification(threads, rank, ranks):
    sizes = [(i * 37) % 90 for i in range(23)]
    make_shards("s", sizes)
    order = [permute(draw(0, 7, 1, 2, 0), i, 23) for i in range(23)][rank::ranks]
    lists = [[f"s{shard}-{i}" for i in range(sizes[shard])] for shard in order]
    taken = [f"s{shard}" for shard in order]
    expected = shuffle(interleave(lists, 8), draw(0, 7, 3, 2, rank, 0), 20_000, taken)
    options = "--shuffle window --shuffle-buffer 20000 --seed 7 --epoch 2".split()
    split = ["--rank", rank, "--world-size", ranks, "--threads", threads]
    assert keys("s-{0..22}.tar", *options, *split) == list(expected)


def test_resampling_and_specs_follow_the_specification():
    expected = [str(draw(0, 7, 2, 3, 1, 0, 0, i) % 50) for i in range(20)]
    options = "--seed 7 --epoch 3".split()
    assert shards("{0..49}", "--resample", 20, "--rank", 1, "--world-size", 2, *options) == expected

    write("a.yml", "datasets: [{shards: 'a{0..9}', choose: 4}, {shards: 'b{0..2}', resample: 5}]")
    picks = [f"a{permute(draw(0, 7, 4, 3, 0, 0), i, 10)}" for i in range(4)]
    picks += [f"b{draw(0, 7, 4, 3, 0, 1, i) % 3}" for i in range(5)]
    assert shards("a.yml", *options) == [
        picks[permute(draw(0, 7, 1, 3, 0), i, 9)] for i in range(9)
    ]


@pytest.mark.parametrize("threads", [1, 2, 8])
def test_without_shuffling_the_order_is_the_lists(threads):
    everything = make_shards("s", [700, 0, 1, 30, 1200])
    assert keys("s-{0..4}.tar", "--threads", threads, "--seed", 5) == everything


@pytest.mark.parametrize("shuffling", ["none", "window"])
def test_each_pass_of_repeat_has_every_sample_in_a_new_order(shuffling):
    everything = make_shards("s", [3, 5, 8, 1, 9, 4, 6, 4])
    got = keys("s-*.tar", "--repeat", "--shuffle", shuffling, "--limit", 160)
    passes = [tuple(got[i : i + 40]) for i in range(0, 160, 40)]
    assert [sorted(each) for each in passes] == [sorted(everything)] * 4
    assert len(set(passes)) == 4


def test_resampling_can_be_endless_and_needs_no_more_shards_than_readers():
    got = shards("{a,b}", "--resample", "endless", "--limit", 999, "--rank", 7, "--world-size", 9)
    assert len(got) == 999 and 430 < got.count("a") < 570


def test_a_random_seed_is_reported_and_repeats_the_run():
    runs = [run("shards", "{0..99}", "--resample", 20, "--seed", "random") for _ in range(2)]
    assert runs[0].out != runs[1].out
    seed = re.search(r"seed (\d+)", runs[0].err)[1]
    assert run("shards", "{0..99}", "--resample", 20, "--seed", seed).out == runs[0].out
    assert run("shards", "{0..99}", "--resample", 20, env={"WDS_SEED": seed}).out == runs[0].out


def test_the_cap_on_urls_is_reported():
    done = run("shards", "{0..99}", "--resample", 50, "--max-urls", 2)
    assert set(done.out.split()) == {"0", "1"} and "first 2 of 100" in done.err


def stored_bytes(name):
    return sum(path.stat().st_size for path in Path().glob(f"{name}-*.tar"))


def test_the_planned_order_for_a_seed_never_changes():
    write("m.json", '{"shardlist": [{"url": "a.tar", "nsamples": 1000000, "filesize": 1e10}]}')
    for shuffling, expected in {
        "window": "361724 426392 515751 721092 944222 662996",
        "global": "395723 769994 393517 776196 753964 642576",
    }.items():
        options = (
            f"--seed 7 --epoch 2 --batch-size 3 --world-size 2 --batch 9999 --shuffle {shuffling}"
        )
        lines = run("plan", "m.json", *options.split()).out.splitlines()
        assert " ".join(line.split()[1] for line in lines) == expected


@pytest.mark.parametrize("case", range(24))
def test_a_plan_follows_the_specification(case):
    rng = random.Random(case)
    everything = make_shards("s", [rng.randrange(1, 200) for _ in range(rng.randrange(1, 9))])
    n, shuffling = len(everything), ["window", "window", "global", "none"][case % 4]
    lanes, ranks, batch = rng.choice([1, 4, 6, 15]), rng.randrange(1, 7), rng.randrange(1, 12)
    lane_bytes = rng.choice([2_000, 9_000, 30_000, 6 << 20])
    options = f"--seed 3 --epoch 5 --shuffle {shuffling} --batch-size {batch} --uneven exact"
    options += f" --lanes {lanes} --shuffle-buffer {lane_bytes * lanes} --world-size {ranks}"
    lane_items = max(lane_bytes // (stored_bytes("s") // n), 1)
    order = plan_pass(3, 5, shuffling, [n], None, lanes, lane_bytes, lane_items)
    manifest = index("s-*.tar")
    for rank in range(ranks):
        expected = [
            everything[order[position]]
            for at in range(0, n, batch * ranks)
            for position in rank_batch(
                range(n)[at : at + batch * ranks],
                rank,
                ranks,
                lanes if shuffling == "window" else 1,
            )
        ]
        assert keys(manifest, *options.split(), "--rank", rank) == expected


def test_a_window_of_several_runs_follows_the_specification():
    write("m.json", '{"shardlist": [{"url": "a.tar", "nsamples": 997, "filesize": 997000000}]}')
    options = "--shuffle window --lanes 5 --shuffle-buffer 55e6 --batch-size 997 --batch 0"
    got = [
        int(line.split()[1]) for line in run("plan", "m.json", *options.split()).out.splitlines()
    ]
    assert got == plan_pass(0, 0, "window", [997], None, 5, 11_000_000, 11)


def test_compressed_shards_and_later_passes_follow_the_specification():
    everything = make_shards("s", [40, 55, 31, 60, 44, 52, 47])
    n, size = len(everything), 0
    for path in sorted(Path().glob("s-*.tar")):
        size += Path(write(f"{path}.gz", gzip.compress(path.read_bytes()))).stat().st_size
    order = plan_pass(0, 0, "window", [n], None, 3, 1000, 1000 // (4 * size // n), 7)
    options = "--shuffle window --lanes 3 --shuffle-buffer 3e3".split()
    assert keys(index("s-*.gz"), *options) == [everything[i] for i in order]
    second = window_order(n, draw(0, 0, 6, 1, 0, 0), 1, 0, 4096, 7, shuffled=False)
    got = keys(index("s-*.tar"), "--repeat", "--limit", 2 * n)
    assert got == everything + [everything[i] for i in second]


@pytest.mark.parametrize("shuffling", ["none", "window", "global"])
@pytest.mark.parametrize(
    "rule, phases",
    [
        ("stop", [[90, 30, 60]]),
        ("repeat", [[600, 200, 400]]),
        ("continue", [[90, 30, 60], [250, 30, 167], [250, 30, 400]]),
    ],
)
def test_a_planned_mix_follows_the_specification(shuffling, rule, phases):
    sizes = {"a": [100, 150], "b": [30], "c": [400]}
    everything = [key for name, each in sizes.items() for key in make_shards(name, each)]
    sets = [
        f"{{shards: {index(n + '-*.tar', n + '.json')}, weight: {w}}}"
        for n, w in zip("abc", "312", strict=False)
    ]
    write("mix.yaml", f"exhausted: {rule}\ndatasets: [{', '.join(sets)}]")
    totals = [250, 30, 400]
    mean = sum(
        stored_bytes(n) * c // t for n, c, t in zip("abc", phases[-1], totals, strict=False)
    ) // sum(phases[-1])
    order = plan_pass(0, 2, shuffling, totals, phases, 4, 5000, 5000 // mean)
    options = f"--epoch 2 --shuffle {shuffling} --lanes 4 --shuffle-buffer 20000".split()
    assert keys("mix.yaml", *options, "--order-version", 1) == [everything[i] for i in order]
    if shuffling == "global":
        order = plan_pass(0, 2, shuffling, totals, phases, version=2)
    if shuffling == "window":
        datasets = [Dataset(sum(each), len(each), stored_bytes(n)) for n, each in sizes.items()]
        order = mix_pass(0, 2, datasets, phases, 4, 20000)
    assert keys("mix.yaml", *options) == [everything[i] for i in order]


def write_mix(weights, rule="repeat", base=""):
    """A spec of the manifests 0.json, 1.json, ..."""
    sets = [f"{{shards: '{base}{d}.json', weight: {weight}}}" for d, weight in enumerate(weights)]
    return write("mix.yaml", f"exhausted: {rule}\ndatasets: [{', '.join(sets)}]")


def invent_manifest(d, shards, samples_each, sample_bytes, suffix="tar", ratio=None):
    shard = {"nsamples": samples_each, "filesize": samples_each * sample_bytes}
    size = shard["filesize"] * (ratio or (1 if suffix == "tar" else 4))
    if ratio:
        shard["uncompressed_size"] = size
    shardlist = [{"url": f"d{d}-{i}.{suffix}", **shard} for i in range(shards)]
    write(f"{d}.json", json.dumps({"shardlist": shardlist}))
    return Dataset(shards * samples_each, shards, shards * size, open_bytes(suffix, size))


def planned_numbers(*options):
    """The samples' numbers in one global batch, rank after rank."""
    return [int(line.split()[1]) for line in run("plan", "mix.yaml", *options).out.splitlines()]


@pytest.mark.parametrize("case", range(24))
def test_the_mix_order_follows_the_specification(case):
    rng = random.Random(case)
    suffix = ["tar", "tar.gz", "tar.xz"][case % 3]
    ratio = rng.choice([None, 2, 40]) if suffix != "tar" else None
    datasets = [
        invent_manifest(
            d, rng.randrange(1, 30), rng.randrange(1, 40), rng.choice([900, 10**6]), suffix, ratio
        )
        for d in range(rng.randrange(2, 6))
    ]
    counts = [d.samples * rng.choice([0, 1, 3]) for d in datasets]
    counts[0] = datasets[0].samples
    write_mix(counts)
    lanes, buffer = rng.choice([1, 7, 12, 192]), rng.choice([10**5, 10**8, 10**9])
    ranks, n = rng.choice([1, 4, 5]), sum(counts)
    options = f"--seed 5 --epoch 1 --shuffle window --lanes {lanes} --shuffle-buffer {buffer}"
    lanes, buffer = fit_real_sizes(datasets, counts, lanes, lanes, buffer)
    order = mix_pass(5, 1, datasets, [counts], lanes, buffer, suffix != "tar")
    options += f" --world-size {ranks} --batch-size {n} --batch 0"
    positions = [p for r in range(ranks) for p in sorted(rank_batch(range(n), r, ranks, lanes))]
    assert planned_numbers(*options.split()) == [order[p] for p in positions]
    times = [
        c // d.samples for c, d in zip(counts, datasets, strict=True) for _ in range(d.samples)
    ]
    assert collections.Counter(order) == collections.Counter(dict(enumerate(times)))


@pytest.mark.parametrize("suffix", ["tar", "tar.gz"])
@pytest.mark.parametrize("weights", [[898, 100, 2], [1, 1], [191, 1], list(range(1, 21))])
def test_every_range_of_positions_and_every_rank_has_the_shares_of_a_mix(weights, suffix):
    for d in range(len(weights)):
        size = invent_manifest(d, 100, 10_000, 110_000, suffix).samples
    write_mix(weights)
    ranks, rank_samples = 64, 800
    options = ["--shuffle", "window", "--batch", 3]
    in_order = planned_numbers(*options, "--batch-size", ranks * rank_samples)
    by_rank = planned_numbers(*options, "--batch-size", rank_samples, "--world-size", ranks)
    assert sorted(by_rank) == sorted(in_order)
    for d, weight in enumerate(weights):
        share = weight / sum(weights)
        excess = list(itertools.accumulate((n // size == d) - share for n in in_order))
        assert max(excess) - min(excess) < 8
        seen = collections.Counter(
            i // rank_samples for i, n in enumerate(by_rank) if n // size == d
        )
        assert all(abs(seen[rank] - share * rank_samples) < 8 for rank in range(ranks))


@pytest.mark.parametrize("case", range(24))
def test_real_sizes_shrink_windows_and_lanes_as_specified(case):
    rng = random.Random(case)
    suffix, ratio = ["tar.gz", "tar.zst", "tar.xz"][case % 3], rng.choice([2, 7, 40])
    shards, sample_bytes = rng.choice([5, 70, 200]), rng.choice([500, 50_000])
    dataset = invent_manifest(0, shards, rng.randrange(20, 60), sample_bytes, suffix, ratio)
    n, buffer = dataset.samples, rng.choice([10**7, 10**8, 2**29])
    options = f"plan 0.json --shuffle window --shuffle-buffer {buffer} --batch-size {n} --batch 0"
    for version in (1, 2):
        lanes, items = window_layout(dataset, 4 * sample_bytes, 192, buffer, version)
        lines = run(*options.split(), "--order-version", version).out.splitlines()
        expected = plan_pass(0, 0, "window", [n], None, lanes, 0, items, shards)
        assert [int(line.split()[1]) for line in lines] == expected


@pytest.mark.parametrize("shuffling", ["none", "global"])
@pytest.mark.parametrize("weights", [[898, 100, 2], [1, 1], [1] * 8, [511, 1], list(range(1, 21))])
def test_without_a_window_every_range_of_positions_has_the_shares_of_a_mix(weights, shuffling):
    for d in range(len(weights)):
        size = invent_manifest(d, 100, 10_000, 110_000).samples
    write_mix(weights)
    in_order = planned_numbers("--shuffle", shuffling, "--batch", 3, "--batch-size", 5000)
    for d, weight in enumerate(weights):
        share = weight / sum(weights)
        excess = list(itertools.accumulate((n // size == d) - share for n in in_order))
        assert max(excess) - min(excess) < 4


@pytest.mark.parametrize("shuffling", ["none", "global"])
@pytest.mark.parametrize(
    "weights, ranks, batch",
    [([1, 1], 2, 1), ([2, 1, 1], 2, 1), ([1, 1, 1], 3, 1), ([511, 1], 4, 64), ([15, 1], 8, 2)],
)
def test_without_a_window_every_rank_sees_the_shares_of_a_periodic_mix(
    weights, ranks, batch, shuffling
):
    steps = 128
    for d, weight in enumerate(weights):
        make_shards(f"d{d}", [weight])
        index(f"d{d}-0.tar", f"{d}.json")
    options = [write_mix(weights), "--shuffle", shuffling, "--epoch-size", steps * ranks * batch]
    in_order = keys(*options)
    for rank in range(ranks):
        got = keys(*options, "--batch-size", batch, "--world-size", ranks, "--rank", rank)
        starts = [(t * ranks + rotated_rank(rank, ranks, t)) * batch for t in range(steps)]
        assert got == [key for at in starts for key in in_order[at : at + batch]]
        for d, weight in enumerate(weights):
            seen = sum(key.startswith(f"d{d}") for key in got)
            assert abs(seen - len(got) * weight / sum(weights)) < 4


@pytest.mark.parametrize("ranks", [1, 4, 5])
@pytest.mark.parametrize("suffix", ["tar", "tar.gz"])
def test_the_ranks_of_a_mix_fetch_runs_and_little_else(server, suffix, ranks):
    rng = random.Random(0)
    for d, count in enumerate([36, 12]):
        for shard in range(count):
            path = make_tar(
                f"d{d}-{shard}.tar",
                [(f"{d}-{shard}-{i}.bin", rng.randbytes(2000)) for i in range(100)],
            )
            if suffix != "tar":
                write(f"{path}.gz", gzip.compress(Path(path).read_bytes(), 1))
        index(f"d{d}-*.{suffix}", f"{d}.json")
    options = [write_mix([3, 1], base=f"{server.url}/"), "--shuffle", "window", "--lanes", 8]
    options += ["--shuffle-buffer", "2M", "--batch-size", 8, "--world-size", ranks, "--rank", 0]
    old, new = counters(*options, "--order-version", 1), counters(*options)
    assert new["samples"] == old["samples"] == 4800 // ranks
    shares_lanes = suffix != "tar" and 8 % ranks != 0
    assert new["bytes_fetched"] < (1.6 if shares_lanes else 1.1) * old["bytes_fetched"]
    assert new["requests"] < 2 * old["requests"]  # a run of each dataset for each window


def test_readers_that_share_the_compressed_shards_of_a_mix_are_warned():
    for d in range(2):
        make_shards(f"d{d}", [20, 20])
        for path in Path().glob(f"d{d}-*.tar"):
            write(f"{path}.gz", gzip.compress(path.read_bytes()))
        index(f"d{d}-*.gz", f"{d}.json")
    options = ["ls", write_mix([1, 1]), "--shuffle", "window", "--rank", 0, "--world-size"]
    assert "readers each go" not in run(*options, 2).err
    assert "about 4 readers each go through the same shard" in run(*options, 8).err


@pytest.mark.parametrize(
    "suffix, shuffling",
    [("tar", "window"), ("tar.gz", "window"), ("tar", "none"), ("tar", "global")],
)
def test_a_restored_mix_follows_the_order_version_of_its_state(suffix, shuffling):
    for d, sizes in enumerate([[40, 50, 30], [25, 35]]):
        make_shards(f"d{d}", sizes)
        for path in Path().glob(f"d{d}-*.tar"):
            write(f"{path}.gz", gzip.compress(path.read_bytes()))
        index(f"d{d}-*.{suffix}", f"{d}.json")
    options = [write_mix([3, 1], "continue"), "--shuffle", shuffling, "--batch-size", 5]
    options += ["--rank", 1, "--world-size", 3]
    save, load = ["--limit", 20, "--save-state", "s.json"], ["--load-state", "s.json"]
    whole = {version: keys(*options, "--order-version", version) for version in (1, 2)}
    assert whole[1] != whole[2] == keys(*options)
    for version in (2, 1):
        keys(*options, "--order-version", version, *save)
        assert keys(*options, *load) == whole[version][20:]
        other = run("ls", *options, *load, "--order-version", 3 - version, status=2)
        assert f"`order-version` {version}, and this run has {3 - version}" in other.err

    state = Path("s.json").read_text()
    assert '"order-version":1,' in state
    for version, words in [(3, "upgrade shardfeed"), (0, "order-version"), ("[]", "order-version")]:
        write("s.json", state.replace('"order-version":1', f'"order-version":{version}'))
        assert words in run("ls", *options, *load, status=1).err
    write("s.json", state.replace('"order-version":1,', ""))  # as release 0.1 wrote it
    assert keys(*options, *load, *save) == whole[1][20:40]
    assert keys(*options, *load) == whole[1][40:]
