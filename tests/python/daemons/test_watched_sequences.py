"""Packed rows and buckets from a watched directory: no token is lost, however a run stops."""

import itertools
import os
import warnings

import numpy as np
import pytest
from documents import PER_DOCUMENT, log_normal, npy, tokens_of, write_documents
from kit import make_tar

from shardfeed import DataWarning, Loader, UsageError

PER_SHARD = 3
WAYS = {
    "concat": {"sequence_length": 100},
    "overlap": {"sequence_length": 16, "overlap": True, "separator": 0, "shuffle": "window"},
    "best-fit": {"sequence_length": 32, "packing": "best-fit", "batch_window": "6K"},
    "buckets": {"buckets": "10,", "length": "len(npy)", "batch_window": "4K", "decode": True},
}
WAYS["workers"] = WAYS["concat"] | {"map": dict, "map_workers": 2}
COMMON = {"batch_size": 2, "poll": None}


def fill_queue(count=60):
    """Returns all the tokens."""
    documents = [tokens_of(n, length) for n, length in enumerate(log_normal(0, count, 10))]
    for first in range(0, count, PER_SHARD):
        members = [(f"{n}.npy", npy(documents[n])) for n in range(first, first + PER_SHARD)]
        make_tar(f"q/{first // PER_SHARD}.tar", members)
    return set(np.concatenate(documents).tolist())


def tokens_in(batches):
    return [token for batch in batches for token in batch["npy"].ravel().tolist() if token]


def queued_shards():
    return {int(name.split(".")[0]) for name in os.listdir("q")}


@pytest.mark.parametrize("way", WAYS)
def test_a_shard_stays_until_the_step_that_has_its_last_token_is_over(way):
    everything, seen = fill_queue(), set()
    for batch in Loader("q", mode="unlink", **COMMON, **WAYS[way]):
        unused = everything - seen
        assert {(token // PER_DOCUMENT - 1) // PER_SHARD for token in unused} <= queued_shards()
        seen.update(tokens_in([batch]))
    assert seen == everything and not queued_shards()


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("more", [{}, {"epoch_size": 1000}])
@pytest.mark.parametrize("steps", [1, 3])
def test_a_restored_run_gets_the_batch_that_was_not_used_and_all_the_rest(way, more, steps):
    everything, options = fill_queue(), {"mode": "unlink", **COMMON, **WAYS[way], **more}
    with Loader("q", **options) as loader:
        seen = tokens_in(list(itertools.islice(loader, steps))[:-1])
        state = loader.state_dict()
    with Loader("q", **options) as loader, warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)  # the queue is shorter than the epoch
        loader.load_state_dict(state)
        seen += tokens_in(loader)
    assert set(seen) == everything


def test_rows_may_change_on_a_restore_unless_they_measure_the_epoch():
    fill_queue()
    options = {"mode": "keep", **COMMON}
    state = Loader("q", sequence_length=8, **options).state_dict()
    Loader("q", sequence_length=9, **options).load_state_dict(state)
    state = Loader("q", sequence_length=8, epoch_size=10, **options).state_dict()
    with pytest.raises(UsageError, match="saved with `sequence-length` 8"):
        Loader("q", sequence_length=9, epoch_size=10, **options).load_state_dict(state)


@pytest.mark.parametrize("way", ["concat", "best-fit", "buckets"])
@pytest.mark.parametrize("steps", [1, 2, 4])
def test_a_restored_mix_loses_no_token_and_repeats_fixed_ones_only_with_a_warning(way, steps):
    queued = fill_queue()
    lengths = log_normal(1, 60, 10)
    write_documents("fixed", lengths, shards=2, first=100)
    fixed = [token for n, size in enumerate(lengths) for token in tokens_of(100 + n, size).tolist()]
    datasets = [{"shards": "fixed-*.tar"}, {"shards": "q", "mode": "unlink"}]
    spec = {"datasets": [each | {"weight": 1} for each in datasets], "exhausted": "continue"}
    with Loader(spec, **COMMON, **WAYS[way]) as loader:
        seen = tokens_in(itertools.islice(loader, steps))
        state = loader.state_dict()
        loader.mark_used()
    with (
        Loader(spec, **COMMON, **WAYS[way]) as loader,
        warnings.catch_warnings(record=True) as said,
    ):
        warnings.simplefilter("always")
        loader.load_state_dict(state)
        seen += tokens_in(loader)
    assert set(seen) == queued | set(fixed)
    if way == "buckets":
        assert any("will repeat" in str(each.message) for each in said)
    else:
        assert sorted(token for token in seen if token not in queued) == fixed


@pytest.mark.parametrize("way", ["concat", "buckets"])
def test_a_shard_with_a_skipped_document_is_kept(way):
    make_tar("q/a.tar", [("0.npy", npy(tokens_of(0, 5))), ("1.txt", b"no tokens")])
    with pytest.warns(DataWarning):
        assert (
            len(tokens_in(Loader("q", mode="unlink", on_error="warn", **COMMON, **WAYS[way]))) == 5
        )
    assert os.listdir("q") == ["a.tar._bad_"]


def test_a_shard_with_a_dropped_sample_goes_back_in_the_queue():
    make_tar("q/a.tar", [(f"{n}.npy", npy(tokens_of(n, 5))) for n in range(3)])
    with Loader("q", mode="unlink", uneven="drop", **COMMON, **WAYS["buckets"]) as loader:
        assert len(list(loader)) == 1
    assert os.listdir("q") == ["a.tar"]
