"""Watched directories on several ranks, in states and in specs."""

import collections
import contextlib
import itertools
import os
import pickle

import pytest
from kit import make_shards, write

import shardfeed.wds as wds
from shardfeed import DataWarning, Loader, UsageError


def take(loader, count):
    return [sample["__key__"] for sample in itertools.islice(loader, count)]


def in_lockstep(steps, **options):
    """With `poll=None`, a rank that would starve ends instead, and so does the zip."""
    with contextlib.ExitStack() as stack:
        options |= {"world_size": 4, "poll": None, "uneven": "exact"}
        ranks = [stack.enter_context(Loader("q", rank=rank, **options)) for rank in range(4)]
        return list(itertools.islice(zip(*ranks, strict=False), steps))


@pytest.mark.parametrize("shards", [4, 8, 16])
@pytest.mark.parametrize("mode", ["unlink", "keep"])
@pytest.mark.parametrize("options", [{}, {"shuffle": "window"}, {"shuffle": True, "decode": True}])
def test_ranks_in_lockstep_get_equal_parts(shards, mode, options):
    everything = make_shards("q/s", [6] * shards)
    steps = in_lockstep(100, mode=mode, batch_size=3, **options)
    assert sorted(key for step in steps for batch in step for key in batch["__key__"]) == sorted(
        everything
    )


@pytest.mark.parametrize("shards", [1, 3])
@pytest.mark.parametrize("shuffle", ["none", "window"])
def test_one_shard_is_enough_for_all_ranks_that_resample(shards, shuffle):
    everything = make_shards("q/s", [5] * shards)
    steps = in_lockstep(40, mode="resample", shuffle=shuffle)
    assert len(steps) == 40
    assert {sample["__key__"] for step in steps for sample in step} == set(everything)
    assert sorted(os.listdir("q")) == [f"s-{number}.tar" for number in range(shards)]


def test_a_long_wait_says_who_holds_what():
    make_shards("q/s", [9])
    options = {"mode": "unlink", "world_size": 2, "wait_warning": 0.01, "timeout": 0.03}
    with Loader("q", rank=1, **options) as holder:
        take(holder, 1)
        held = f"1 claimed: process {os.getpid()} rank 1 on .* holds 's-0.tar'; check"
        with pytest.warns(DataWarning, match=held):
            assert list(Loader("q", rank=0, **options)) == []


@pytest.mark.parametrize("more", [{}, {"shuffle": "window", "decode": True}, {"sort": True}])
def test_a_state_has_the_epoch_and_the_counts_and_suits_any_rank(more):
    make_shards("q/s", [4] * 9)
    options = {"mode": "keep", "poll": None, "epoch_size": 10, **more}
    if "sort" not in more:
        options |= {"epoch_size": 20, "world_size": 2, "rank": 0}
    with Loader("q", **options) as loader:
        assert len(list(loader)) == 10
        take(loader, 3)
        state = pickle.loads(pickle.dumps(loader.state_dict()))
    with Loader("q", **options | ({"rank": 1} if "rank" in options else {})) as loader:
        loader.load_state_dict(state)
        assert (loader.epoch, len(list(loader)), loader.epoch) == (1, 7, 2)
    make_shards("fixed", [1])
    with pytest.raises(UsageError, match="saved from a watched directory"):
        Loader("fixed-0.tar").load_state_dict(state)


def mix(**watched):
    fresh = {"name": "fresh", "shards": "q", "mode": "unlink", "weight": 1} | watched
    return {"datasets": [{"shards": "old-*.tar", "weight": 3}, fresh]}


def sources(names):
    return collections.Counter(name[0] for name in names)


def test_a_mix_keeps_its_shares_and_ends_with_the_directory_if_told_to():
    make_shards("old", [5])
    make_shards("q/s", [4] * 5)
    with pytest.warns(DataWarning, match="has run out"):
        samples = list(Loader(mix(exhausted="stop"), poll=None, report_id=True))
    counts = collections.Counter(sample["__dataset__"] for sample in samples)
    assert counts["fresh"] == 20 and abs(counts["dataset-1"] - 60) <= 4
    assert len({sample["__id__"] for sample in samples}) == 25
    assert os.listdir("q") == []


@pytest.mark.parametrize("options", [{}, {"shuffle": "window", "decode": True}])
def test_a_mix_that_skips_goes_on_while_dry_and_takes_up_arrivals(options):
    make_shards("old", [5])
    os.mkdir("q")
    with Loader(mix(dry="skip"), repeat=True, **options) as loader:
        assert sources(take(loader, 50)) == {"o": 50}
        make_shards("q/s", [40])
        assert 8 <= sources(take(loader, 40))["s"] <= 12
        assert 28 <= sources(take(loader, 200))["s"] <= 32
        assert os.listdir("q") == []
    assert len(list(Loader(mix(dry="skip"), **options))) == 5


@pytest.mark.filterwarnings("ignore:the dataset .* has run out")
@pytest.mark.parametrize("watched", [{"dry": "skip"}, {"exhausted": "stop"}])
@pytest.mark.parametrize("restarts", [0, 1, 2])
@pytest.mark.parametrize(
    "options",
    [{}, {"shuffle": "window", "decode": True}, {"map": dict, "map_workers": 2, "batch_size": 2}],
)
def test_a_watched_dataset_carries_on_when_an_epoch_ends_inside_its_shard(
    watched, restarts, options
):
    make_shards("old", [7])
    fresh, seen = make_shards("q/s", [5] * 3), []
    spec = mix(**watched) | {"exhausted": "repeat" if "dry" in watched else "stop"}
    with Loader(spec, poll=None, **options) as loader:
        for epoch in range(20):
            for number in range(restarts):
                loader.set_epoch(3 * epoch + number)
            for item in loader:
                seen += item["__key__"] if "batch_size" in options else [item["__key__"]]
    assert sorted(key for key in seen if key[0] == "s") == sorted(fresh)
    assert os.listdir("q") == []


def test_a_mix_goes_on_exactly_in_its_fixed_datasets():
    old = make_shards("old", [10, 10])
    fresh = make_shards("q/s", [3] * 4)
    options = {"poll": None, "shuffle": "window"}
    spec = mix() | {"exhausted": "continue"}
    with Loader(spec, **options) as loader:
        seen = take(loader, 13)
        state = loader.state_dict()
    with Loader(spec, **options) as loader:
        loader.load_state_dict(state)
        seen += take(loader, 99)
    assert sorted(key for key in seen if key[0] == "o") == sorted(old)
    assert set(seen) == set(old + fresh)


def test_a_specs_options_reach_python_and_the_callers_win():
    make_shards("s", [5])
    options = {"batch_size": 2, "fields": ["id;cls"], "decode": True, "report-id": True}
    spec = {"options": options, "splits": {"val": [{"shards": "s-0.tar"}], "train": []}}
    loader = pickle.loads(pickle.dumps(Loader(spec, split="val")))
    assert [batch["id"].tolist() for batch in loader] == [[1, 1], [1, 1], [1]]
    batch = next(iter(Loader(spec, split="val", batch_size=4, map=lambda sample: sample)))
    assert len(batch["__id__"]) == 4


def test_the_drop_in_hands_out_any_closed_file_at_once():
    write("q/empty.tar", b"")
    write("q/short.tar", b"a" * 100)
    shards = wds.DirectoryShardList("q/", mode="keep", timeout=0)
    with open("q/open.tar", "wb"):
        assert len(list(shards)) == 2
    assert sorted(os.listdir("q")) == ["empty.tar._done_", "open.tar", "short.tar._done_"]
