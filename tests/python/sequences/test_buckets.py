"""Batches from buckets: by plan and streamed, on any topology, and across restores."""

import collections
import itertools
import json
import os
import random

import numpy as np
import pytest
from documents import (
    global_batches,
    log_normal,
    npy,
    read_ranks,
    tokens_of,
    write_documents,
    write_lengths_only,
)
from kit import make_tar, rows, run
from pictures import photograph, saved
from PIL import Image

import shardfeed

CASES = int(os.environ.get("SHARDFEED_TEST_CASES", 6))


def numbers(batch):
    """Those of the samples that are no padding."""
    flags = zip(batch["__key__"], batch["__padding__"], strict=True)
    return [int(key) for key, is_padding in flags if not is_padding]


def listed(source, *options):
    lines = run("plan", source, "--list-buckets", "--json", *options).out.splitlines()
    return [json.loads(line) for line in lines]


def random_case(rng):
    lengths = [min(n, 100) for n in log_normal(rng.randrange(1000), rng.randrange(50, 250), 15)]
    options = {
        "buckets": rng.choice([1, 3, 20, [10], [5, 12.5, 40]]),
        "batch_budget": rng.choice([400, 1000]),
        "seed": rng.randrange(100),
        "threads": rng.choice([1, 2]),
    }
    return [*lengths, 0], options


@pytest.mark.filterwarnings("ignore:no bucket has a batch")
@pytest.mark.parametrize("seed", range(CASES))
def test_a_plan_gives_the_same_global_batches_on_any_ranks_from_any_stop(seed):
    rng = random.Random(seed)
    lengths, options = random_case(rng)
    source = write_documents("d", lengths, rng.randrange(1, 6))
    buckets = options["buckets"]
    text = buckets if isinstance(buckets, int) else ",".join(map(str, buckets)) + ","
    table = listed(source, "--buckets", text, "--batch-budget", options["batch_budget"])
    limits = [each["padded_length"] for each in table[:-1]]
    options |= {"shuffle": rng.choice(["none", "window", "global"]), "epoch": rng.randrange(3)}
    options |= rng.choice([{}, {"epoch_size": 25}, {"uneven": "drop", "empty_check": False}])

    def read(ranks, **how):
        return read_ranks(source, ranks, numbers, **options, **how)

    expected = global_batches(read(1)[0])
    for batch in expected:
        (bucket,) = {int(np.searchsorted(limits, lengths[n])) for n in batch}
        assert len(batch) * max(lengths[n] for n in batch) <= options["batch_budget"]
        assert len(batch) <= table[bucket]["global_batch_size"]
    seen = sorted(sum(expected, []))
    if "uneven" in options:
        assert len(set(seen)) == len(seen)
        assert len(seen) == sum(
            each["samples"] - each["samples"] % each["global_batch_size"] for each in table
        )
    elif "epoch_size" in options:
        assert len(expected) == 25
    else:
        assert seen == list(range(len(lengths)))
        assert len(expected) == sum(each["batches"] for each in table)

    before, after = rng.sample([1, 2, 3, 4], 2)
    shares, _ = read(after)
    assert global_batches(shares) == expected
    assert all(np.ptp([len(each) for each in step]) <= 1 for step in zip(*shares, strict=True))
    head, states = read(before, steps=rng.randrange(len(expected) + 1))
    assert len(json.dumps(states[-1])) < 1024
    assert global_batches(head) + global_batches(read(after, state=states[-1])[0]) == expected


@pytest.mark.parametrize("seed", range(CASES))
def test_a_stream_gives_each_sample_once_and_resumes_exactly(seed):
    rng = random.Random(seed)
    lengths, options = random_case(rng)
    write_documents("d", lengths, 4)
    options |= {"length": "len(npy)", "batch_window": rng.choice(["1", "5K", "20K"])}
    options |= rng.choice([{}, {"shuffle": "window", "shuffle_buffer": "20K"}])
    options |= rng.choice([{}, {"decode": True}])
    left_out = rng.choice([set(), set(range(0, len(lengths), 3))])
    if left_out:
        options["filter"] = lambda sample: int(sample["__key__"]) not in left_out
    batches, _ = read_ranks("d-*.tar", 2, numbers, uneven="exact", **options)
    assert sorted(sum(batches[0] + batches[1], [])) == sorted(set(range(len(lengths))) - left_out)
    for batch in batches[0] + batches[1]:
        assert len(batch) * max(lengths[n] for n in batch) <= options["batch_budget"] / 2

    steps = options["epoch_size"] = rng.randrange(5, 40)
    mix = {"datasets": [{"shards": f"d-{n}.tar", "weight": n + 1} for n in range(2)]}
    source, ranks = rng.choice(["d-*.tar", mix]), rng.randrange(1, 4)
    whole, _ = read_ranks(source, ranks, numbers, **options)
    assert set(map(len, whole)) == {steps}
    head, states = read_ranks(source, ranks, numbers, steps=steps // 3, **options)
    middle, states = read_ranks(source, ranks, numbers, states, steps // 3, **options)
    tail, _ = read_ranks(source, ranks, numbers, states, **options)
    assert [a + b + c for a, b, c in zip(head, middle, tail, strict=True)] == whole
    assert len(json.dumps(states[0])) < 2048


def test_the_chosen_boundaries_are_the_best_of_all():
    rng = random.Random(0)
    for count in 2, 3, 4:
        lengths = np.array(rng.choices(rng.sample(range(1, 120), 12), k=200))

        def padded(limits, lengths=lengths):
            return np.array(limits)[np.searchsorted(limits, lengths)].sum()

        *shorter, longest = sorted(set(lengths))
        best = min(padded([*cuts, longest]) for cuts in itertools.combinations(shorter, count - 1))
        table = listed(write_lengths_only("d", [lengths]), "--buckets", count, "--batch-size", 1)
        assert padded([each["padded_length"] for each in table]) == best


@pytest.mark.parametrize("sigma", [0.5, 1])
def test_20_buckets_pad_log_normal_lengths_by_under_15_percent(sigma):
    shards = [log_normal(n, 10_000, 500, sigma) for n in range(3)]
    table = listed(write_lengths_only("d", shards), "--buckets", 20, "--batch-budget", "1M")
    padded = sum(each["samples"] * each["padded_length"] for each in table)
    assert len(table) == 20 and 0 < 1 - sum(map(sum, shards)) / padded < 0.15


def test_a_window_order_over_many_blocks_is_a_permutation_that_changes_with_the_epoch():
    source = write_lengths_only("d", [np.arange(n) % 2 + 1 for n in (9001, 7, 1500)])
    options = ["--buckets", "1,", "--batch-budget", 4000, "--shuffle", "window", "--lanes", 1]

    def batch(number, epoch):
        plan = run("plan", source, *options, "--batch", number, "--epoch", epoch)
        return [int(line.split()[1]) for line in plan.out.splitlines()]

    assert sorted(sum((batch(number, 0) for number in range(5)), [])) == list(range(10_508))
    assert set(batch(0, 0)) != set(batch(0, 1))


@pytest.mark.parametrize("exhausted", ["repeat", "stop", "continue"])
@pytest.mark.filterwarnings("ignore:.*repeat")
def test_a_mix_keeps_its_shares_although_its_datasets_fill_different_buckets(exhausted):
    short = write_documents("short", [2, 3] * 100)
    long = write_documents("long", [3, 50] * 50, first=1000)
    datasets = [{"shards": short, "weight": 1}, {"shards": long, "weight": 1}]
    options = {"buckets": 3, "batch_budget": 200, "shuffle": "window"}
    batches, _ = read_ranks({"datasets": datasets, "exhausted": exhausted}, 2, numbers, **options)
    seen = collections.Counter(sum(global_batches(batches), []))
    times = [collections.Counter(seen[n] for n in each) for each in (range(200), range(1000, 1100))]
    assert (
        times
        == {
            "repeat": [{1: 200}, {2: 100}],
            "stop": [{0: 100, 1: 100}, {1: 100}],
            "continue": [{1: 200}, {1: 100}],
        }[exhausted]
    )


@pytest.mark.parametrize("plan", ["auto", "none"])
def test_epochs_of_a_given_size_continue_one_series_of_batches(plan):
    source = write_documents("d", log_normal(0, 60, 10), 2)
    options = {"buckets": 4, "batch_budget": 300, "shuffle": "window", "decode": True}
    options |= {"plan": plan, "batch_window": "10K"}
    loader = shardfeed.Loader(source, epoch_size=4, **options)
    epochs = [numbers(batch) for _ in range(3) for batch in loader]
    endless = shardfeed.Loader(source, repeat=True, **options)
    assert len(loader) == 4 and epochs == list(map(numbers, itertools.islice(endless, 12)))


@pytest.mark.filterwarnings("ignore:the dataset .* has run out")
@pytest.mark.parametrize("plan", ["auto", "none"])
def test_weights_cannot_change_while_samples_wait_in_buckets(plan):
    sources = [write_documents(name, log_normal(0, 50, 10)) for name in "ab"]
    mixes = [
        {"datasets": [{"shards": s, "weight": w**n} for n, s in enumerate(sources)]} for w in (1, 2)
    ]
    options = {"buckets": 3, "batch_budget": 200, "plan": plan, "weights_changed": True}
    _, (state,) = read_ranks(mixes[0], 1, numbers, steps=3, **options)
    with pytest.raises(shardfeed.UsageError, match="with `buckets`, `weights-changed` works only"):
        shardfeed.Loader(mixes[1], **options).load_state_dict(state)


def test_workers_take_whole_batches_in_turn():
    source = write_documents("d", log_normal(0, 100, 10))
    options = {"buckets": 4, "batch_budget": 300, "shuffle": "window"}
    (alone,), _ = read_ranks(source, 1, numbers, **options)
    for worker in range(3):
        loader = shardfeed.Loader(source, worker=worker, workers=3, **options)
        assert len(loader) == len(alone[worker::3])
        assert [numbers(batch) for batch in loader] == alone[worker::3]


def test_a_rank_with_no_sample_gets_padding_from_the_same_bucket():
    source = write_documents("d", [1] * 30 + [10] * 5)
    options = {"buckets": 2, "batch_budget": 20, "decode": True}
    with pytest.warns(shardfeed.DataWarning, match="only 2 samples of length 10"):
        batches, _ = read_ranks(source, 3, lambda b: (b["npy"].shape, numbers(b)), **options)
        exact, _ = read_ranks(source, 3, numbers, uneven="exact", **options)
    for step in zip(*batches, strict=True):
        assert len({shape[1] for shape, _ in step}) == 1
    assert [[real for _, real in each if real] for each in batches] == exact
    plan = run("plan", source, "--json", "--world-size", 3, "--buckets", 2, "--batch-budget", 20)
    for line, each in zip(plan.out.splitlines(), batches, strict=True):
        forecast, samples = json.loads(line), sum(shape[0] for shape, _ in each)
        assert (forecast["batches"], forecast["samples"]) == (len(each), samples)
        assert forecast["padding"] == sum(not real for _, real in each)


@pytest.mark.parametrize("plan", ["auto", "none"])
def test_a_sample_above_the_budget_is_reported(plan):
    source = write_documents("d", [5, 30, 6, 31])
    options = {"buckets": 2, "batch_budget": 20, "plan": plan}
    with pytest.raises(shardfeed.LimitError, match="d-0.tar.*length 30, which is above"):
        list(shardfeed.Loader(source, **options))
    with pytest.warns(shardfeed.DataWarning, match="above `batch-budget`"):
        loader = shardfeed.Loader(source, on_error="warn", **options)
        assert sorted(sum(map(numbers, loader), [])) == [0, 2]
    assert loader.counters["skipped_samples"] == 2


def test_a_wrong_length_is_an_error():
    source = write_documents("d", [5, 6])
    make_tar("d-0.tar", [(f"{n}.npy", npy(tokens_of(n, 5))) for n in range(2)], format=0)
    with pytest.raises(shardfeed.FormatError, match="length 5, but the manifest says 6"):
        list(shardfeed.Loader(source, buckets=1, batch_budget=100))


def test_the_batch_size_is_a_limit_and_maps_get_whole_batches():
    source = write_documents("d", [1] * 7 + [10] * 4)
    for plan in "auto", "none":
        options = {"buckets": [1], "plan": plan, "map": lambda s: {"n": len(s["npy"])}}
        options |= {"decode": True, "map_workers": 2}
        loader = shardfeed.Loader(source, batch_budget=20, batch_size=5, **options)
        assert sorted(b["n"].tolist() for b in loader) == [[1] * 2, [1] * 5, [10] * 2, [10] * 2]
        loader = shardfeed.Loader(source, batch_budget=30, **options)
        assert sorted(b["n"].tolist() for b in loader) == [[1] * 7, [10], [10] * 3]


def test_the_command_numbers_the_batches_and_resumes_within_one():
    options = [write_documents("d", log_normal(0, 40, 10), 2), "--buckets", 3]
    options += ["--batch-budget", 200, "--shuffle", "global"]
    whole = rows(*options)
    head = rows(*options, "--limit", 7, "--save-state", "s.json")
    assert head + rows(*options, "--load-state", "s.json") == whole
    planned = run("plan", "--json", "--batch", 1, *options).out.splitlines()
    keys = [row["key"] for row in whole if row["batch"] == 1]
    assert [str(json.loads(line)["number"]) for line in planned] == keys


@pytest.mark.parametrize("plan", ["auto", "none"])
def test_each_image_is_covered_and_cropped_to_the_nearest_shape(plan):
    shapes = {(60, 60): (32, 32), (90, 80): (32, 32), (120, 50): (24, 48), (40, 100): (48, 24)}
    images = [photograph(n, *size) for n, size in enumerate(list(shapes) * 2)]
    make_tar("a.tar", [(f"{n}.png", saved(image, "PNG")) for n, image in enumerate(images)])
    shardfeed.index("a.tar", "a.json", length="width(png) / height(png)")
    options = {"buckets": sorted(set(shapes.values())), "batch_budget": 4096, "plan": plan}
    batches = list(shardfeed.Loader("a.json", **options))
    assert sorted(map(numbers, batches)) == [[0, 1, 4, 5], [2, 6], [3, 7]]
    for batch in batches:
        for number, pixels in zip(numbers(batch), batch["png"], strict=True):
            image, (height, width) = images[number], shapes[images[number].size]
            scale = max(width / image.width, height / image.height)
            covering = image.resize([round(side * scale) for side in image.size], Image.BICUBIC)
            left, top = round((covering.width - width) / 2), round((covering.height - height) / 2)
            expected = np.asarray(covering.crop((left, top, left + width, top + height)))
            assert np.abs(pixels.astype(int) - expected).mean() < 0.5
            cover = f"png | resize(({height}, {width}), bicubic, fit=cover)"
            assert np.array_equal(
                pixels, shardfeed.Dataset("a.json", transform=cover)[number]["png"]
            )
    for chain in "png | chw", "png | fit_bucket(lanczos, crop=random) | chw":
        found = {b["png"].shape[1:] for b in shardfeed.Loader("a.json", transform=chain, **options)}
        assert found == {(3, *shape) for shape in shapes.values()}


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"buckets": 0}, "from 1 to 256"),
        ({"buckets": []}, "boundaries above 0"),
        ({"buckets": "1,two"}, "boundaries above 0"),
        ({"buckets": [2, 2]}, "comes twice"),
        ({"buckets": "2x2,4x4"}, "same aspect ratio"),
        ({"buckets": "64x64"}, "counts pixels"),
        ({"buckets": "4x4"}, "no aspect ratios"),
        ({"buckets": "4x4", "image": "eval:8"}, "leave out `image`"),
        ({"buckets": 2, "batch_budget": None}, "needs `batch-budget`"),
        ({}, "needs `buckets`"),
        ({"buckets": 2, "source": "d-0.tar"}, "set `length`"),
        ({"buckets": 2, "source": "d-0.tar", "length": "len(txt)"}, "this sample lacks.*'npy'"),
        ({"buckets": 2, "uneven": "drop"}, "no bucket has a batch"),
    ],
)
def test_mistakes_are_explained(options, words):
    options = {"source": write_documents("d", [50, 60]), "batch_budget": 1000} | options
    with pytest.raises(shardfeed.Error, match=words):
        list(shardfeed.Loader(**options))
