"""Restoring a state under other weights, with other datasets, or onto more shards."""

import itertools
import json
import random

import pytest
from view_kit import global_batches, make_dataset

import shardfeed

pytestmark = pytest.mark.filterwarnings("ignore::shardfeed.DataWarning")

SIZES = {"a": [50, 31, 40], "b": [45, 60], "c": [20, 25, 30]}
WAYS = {
    "none": {},
    "global": {"shuffle": "global"},
    "window": {"shuffle": "window", "lanes": 6, "shuffle_buffer": "96K"},
    "streamed": {"plan": "none", "shuffle": "window", "shuffle_buffer": "24K"},
}


@pytest.fixture
def datasets():
    made = {name: sum(make_dataset(name, sizes), []) for name, sizes in SIZES.items()}
    return {name: sorted(each["__key__"] for each in made[name]) for name in made}


def mix(exhausted="continue", **weights):
    datasets = [{"shards": f"{name}.json", "weight": weights[name]} for name in weights]
    return {"datasets": datasets, "exhausted": exhausted}


def take(source, count=None, state=None, **options):
    """Keys, over as many epochs as `count` needs; and the state after them."""
    with shardfeed.Loader(source, threads=1, **options) as loader:
        if state:
            loader.load_state_dict(state)
        epochs = itertools.repeat(loader, 99 if count else 1)
        samples = itertools.islice(itertools.chain.from_iterable(epochs), count)
        keys = [sample["__key__"] for sample in samples]
        return keys, json.loads(json.dumps(loader.state_dict()))


def only(name, keys):
    return [key for key in keys if key[0] == name]


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("seed", range(2))
def test_each_dataset_goes_on_from_its_own_place_through_several_changes(datasets, way, seed):
    rng, options = random.Random(seed), WAYS[way] | {"seed": seed, "weights_changed": True}
    unbroken, _ = take(mix(a=3, b=1), **options)
    seen, state = take(mix(a=3, b=1), rng.randrange(1, 60), **options)
    keys, state = take(mix(b=4, a=1), 40, state, **options)
    assert 30 <= len(only("b", keys)) <= 34
    seen += keys
    keys, state = take(mix(c=2, b=1, a=1), rng.randrange(1, 40), state, **options)
    seen += keys
    rest, end = take(mix(c=1, a=2), None, state, **options)
    for name in "ac":
        assert sorted(only(name, seen + rest)) == datasets[name]
    assert only("a", seen + rest) == only("a", unbroken)
    assert only("b", seen) == only("b", unbroken)[: len(only("b", seen))]

    # A changed run resumes like any other, and its next epoch is an ordinary one.
    part, state = take(mix(c=1, a=2), 17, state, **options)
    del options["weights_changed"]
    assert part + take(mix(c=1, a=2), None, state, **options)[0] == rest
    following = take(mix(c=1, a=2), None, end, **options)[0]
    assert following == take(mix(c=1, a=2), epoch=1, **options)[0]
    with pytest.raises(shardfeed.UsageError, match="weights-changed"):
        take(mix(c=1, a=3), None, state, **options)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("endless", [{"repeat": True}, {"epoch_size": 70}])
def test_an_endless_run_keeps_each_datasets_order_over_passes(datasets, way, endless):
    options = WAYS[way] | endless | {"weights_changed": True}
    unbroken, _ = take(mix(a=1, b=1), 1000, **options)
    seen, state = take(mix(a=1, b=1), 283, **options)
    for count in 130, 170:
        keys, state = take(mix(a=1, b=3), count, state, **options)
        assert abs(len(only("b", keys)) - 0.75 * count) < 3
        seen += keys
    for name in "ab":
        assert only(name, seen) == only(name, unbroken)[: len(only(name, seen))]


@pytest.mark.parametrize("way", WAYS)
def test_the_samples_that_stop_would_have_left_out_come_once(datasets, way):
    options = WAYS[way] | {"weights_changed": True, "epoch": 2}
    seen, state = take(mix("stop", a=5, b=1), 50, **options)
    rest, _ = take(mix("continue", a=1, b=1), None, state, **options)
    assert sorted(seen + rest) == datasets["a"] + datasets["b"]


@pytest.mark.parametrize("way", ["none", "global", "window"])
def test_a_changed_plan_has_the_same_global_batches_on_any_ranks(datasets, way):
    options = WAYS[way] | {"weights_changed": True, "threads": 1}
    seen, state = global_batches("a.json", 2, 12, steps=3, **options)
    whole, _ = global_batches(mix(a=1, b=1), 1, 12, state, **options)
    first, later = global_batches(mix(a=1, b=1), 4, 12, state, steps=4, **options)
    second, later = global_batches(mix(a=1, b=1), 3, 12, later, steps=5, **options)
    assert len(json.dumps(later)) < 1024
    assert first + second + global_batches(mix(a=1, b=1), 6, 12, later, **options)[0] == whole
    assert sorted(sum(seen + whole, [])) == datasets["a"] + datasets["b"]
    loader = shardfeed.Loader(mix(a=1, b=1), batch_size=12, **options)
    loader.load_state_dict(state)
    assert len(loader) == len(seen + whole)


def test_a_changed_plan_reads_compressed_shards():
    wanted = [s["__key__"] for n in "ab" for s in sum(make_dataset(n, [30, 20], ".tar.gz"), [])]
    options = {"shuffle": "window", "weights_changed": True}
    seen, state = take(mix(a=1, b=2), 31, **options)
    assert sorted(seen + take(mix(a=3, b=1), None, state, **options)[0]) == sorted(wanted)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("source", ["a.json", mix(a=1, b=1)], ids=["alone", "mixed"])
def test_a_state_from_an_epochs_end_restores_onto_more_shards(datasets, way, source):
    options = WAYS[way]
    _, middle = take(source, 9, **options)
    _, end = take(source, **options)
    make_dataset("a", [*SIZES["a"], 12])
    wanted, _ = take(source, epoch=1, **options)
    assert take(source, None, end, **options)[0] == wanted and "a3-0" in wanted
    nothing, again = take(source, None, end | {"finished": False}, **options)
    assert (nothing, take(source, None, again, **options)[0]) == ([], wanted)
    with pytest.raises(shardfeed.UsageError, match="another"):
        take(source, None, middle, **options)
    with pytest.raises(shardfeed.UsageError, match="another|damaged|stages"):
        take("c.json", None, end, **options)
    other = take("c.json", None, end, weights_changed=True, **options)[0]
    assert sorted(other) == datasets["c"]


def test_a_window_mix_that_continues_yields_each_sample_once(datasets):
    for epoch in range(6):
        keys, _ = take(mix(a=1, b=2, c=3), epoch=epoch, **WAYS["window"])
        assert sorted(keys) == sorted(sum(datasets.values(), []))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("exhausted", ["repeat", "continue"])
def test_a_dataset_that_was_to_repeat_is_still_read_through_after_a_change(
    datasets, way, exhausted
):
    options = WAYS[way] | {"weights_changed": True}
    seen, state = take(mix("repeat", a=5, b=1), 60, **options)
    rest, _ = take(mix(exhausted, a=1, b=3), None, state, **options)
    assert sorted(only("a", seen + rest)[: len(datasets["a"])]) == datasets["a"]
    assert set(only("b", seen + rest)) == set(datasets["b"])


def test_after_a_changed_epoch_the_length_is_the_next_ones(datasets):
    _, state = take(mix("repeat", a=1, b=1), 60)
    loader = shardfeed.Loader(mix("repeat", a=3, c=1), weights_changed=True)
    loader.load_state_dict(state)
    lengths = [(len(loader), sum(1 for _ in loader)) for _ in range(2)]
    assert lengths[0][0] == 60 + lengths[0][1] != lengths[1][0] == lengths[1][1]
    assert loader.epoch == 2
