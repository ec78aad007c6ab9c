"""A watched directory's shard is deleted only when its samples have been used."""

import os
import warnings

import pytest
from kit import make_shards

import shardfeed
import shardfeed.wds as wds
from shardfeed import Loader

OPTIONS = {"mode": "unlink", "poll": None, "select": "oldest"}


@pytest.mark.parametrize("batch_size", [0, 4])
@pytest.mark.parametrize("ending", ["with", "del"])
def test_a_shard_goes_back_if_the_step_on_its_last_item_raises(batch_size, ending):
    make_shards("q/s", [4])
    loader = Loader("q", batch_size=batch_size, **OPTIONS)
    with pytest.raises(ZeroDivisionError):
        for item in loader:
            1 / ("s0-3" not in item["__key__"])
    if ending == "with":
        loader.__exit__()
    del loader
    assert os.listdir("q") == ["s-0.tar"]


@pytest.mark.parametrize("callback", ["map", "filter"])
def test_a_shard_goes_back_if_a_callback_raises_on_its_last_sample(callback):
    make_shards("q/s", [2])
    fails = {callback: lambda sample: 1 / (sample["__key__"] != "s0-1")}
    with pytest.raises(ZeroDivisionError), Loader("q", **OPTIONS, **fails) as loader:
        list(loader)
    assert os.listdir("q") == ["s-0.tar"]


def test_an_item_is_used_once_the_next_is_asked_for_or_the_caller_says_so():
    make_shards("q/s", [2, 2, 2])
    with Loader("q", batch_size=2, **OPTIONS) as loader:
        next(iter(loader))
        next(iter(loader))
        assert len(os.listdir("q")) > 1
        loader.mark_used()
    assert len(os.listdir("q")) == 1


def queue(*stages):
    shards = wds.DirectoryShardList("q/", poll=None, mode="unlink")
    return wds.DataPipeline(shards, wds.tarfile_to_samples(), *stages)


@pytest.mark.filterwarnings("error")
def test_the_drop_in_puts_a_shard_back_if_the_step_on_its_last_sample_raises():
    make_shards("q/s", [2])
    with pytest.raises(ZeroDivisionError):
        for (key,) in queue(wds.to_tuple("__key__")):
            1 / (key != "s0-1")
    assert os.listdir("q") == ["s-0.tar"]


@pytest.mark.parametrize("stage", [wds.batched(3), wds.shuffle(3), wds.detshuffle(3)])
def test_the_drop_in_warns_of_a_stage_that_buffers_claimed_samples(stage):
    make_shards("q/s", [2])
    with pytest.warns(shardfeed.DataWarning, match="before its samples have been used"):
        assert list(queue(stage))
    make_shards("q/s", [2])
    with warnings.catch_warnings(action="error"):
        shards = wds.DirectoryShardList("q/", mode="resample")
        assert next(iter(wds.DataPipeline(shards, wds.tarfile_to_samples(), stage)))
