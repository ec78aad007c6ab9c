"""The order of shards and samples, against a model written from docs/order.md."""

import gzip
import random
import re
from pathlib import Path

import pytest
from kit import index, keys, make_shards, run, shards, write
from order_model import draw, interleave, permute, plan_pass, rank_batch, shuffle, window_order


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
    assert keys("mix.yaml", *options) == [everything[i] for i in order]
