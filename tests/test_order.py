"""The order of shards and samples, against a model written from docs/order.md."""

import collections
import re

import pytest
from kit import keys, make_shards, run, shards, write

MASK = 2**64 - 1


def scramble(x):
    x = (x ^ x >> 30) * 0xBF58476D1CE4E5B9 & MASK
    x = (x ^ x >> 27) * 0x94D049BB133111EB & MASK
    return x ^ x >> 31


def draw(key, *indexes):
    for index in indexes:
        key = scramble(key + scramble(index + 0x9E3779B97F4A7C15 & MASK) & MASK)
    return key


def permute(key, index, count):
    half = max(4, ((count - 1).bit_length() + 1) // 2)
    mask = 2**half - 1
    while count > 1:
        left, right = index >> half, index & mask
        for round in range(8):
            left, right = right, left ^ draw(key, right * 8 + round) & mask
        index = left << half | right
        if index < count:
            break
    return index


def interleave(lists, width):
    waiting, active = collections.deque(map(iter, lists)), collections.deque()
    while waiting or active:
        while waiting and len(active) < width:
            active.append(waiting.popleft())
        lane = active.popleft()
        item = next(lane, None)
        if item is not None:
            active.append(lane)
            yield item


def shuffle(items, key, size):
    windows, cost = [[]], 0
    for item in items:
        if cost >= size:
            windows.append([])
            cost = 0
        windows[-1].append(item)
        cost += 160 + len(item) + 48 + len("cls") + 1
    for number, window in enumerate(windows):
        for i in range(1, len(window)):
            j = draw(key, number, i) % (i + 1)
            window[i], window[j] = window[j], window[i]
        yield from window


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
    expected = shuffle(interleave(lists, 8), draw(0, 7, 3, 2, rank, 0), 20_000)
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
