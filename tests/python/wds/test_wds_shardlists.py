"""shardfeed.wds: shard lists, splits, specs and watched directories."""

import itertools
import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import pytest
from kit import make_shards, make_tar, write

import shardfeed
import shardfeed.wds as wds
from shardfeed.wds import shardlists

SPEC = {
    "prefix": "p/",
    "buckets": "b",
    "datasets": [
        {"name": "a", "shards": "a{00..19}", "choose": 5},
        {"name": "b", "shards": ["b{0..1}"], "resample": 2},
        {"name": "c", "shards": "c"},
    ],
}


def urls(shards):
    return [shard["url"] for shard in shards]


def keys(samples):
    return [sample["__key__"] for sample in samples]


def queue(mode, *stages, **how):
    shards = wds.DirectoryShardList("q/", poll=None, mode=mode)
    return wds.DataPipeline(shards, *stages, wds.tarfile_to_samples(**how))


def test_patterns_expand_in_strings_lists_and_paths(monkeypatch):
    monkeypatch.setenv("DATA", "d")
    make_shards("s", [1, 1])
    assert shardlists.expand_urls("${DATA}/a{8..10}::b::") == ["d/a8", "d/a9", "d/a10", "b"]
    assert shardlists.expand_source(["a{0,1}", Path("s-*.tar")])[1:3] == ["a1", "s-0.tar"]
    assert shardlists.expand_source(itertools.repeat("a"), 2) == ["a", "a"]
    with pytest.raises(ValueError, match="int"):
        shardlists.expand_source(3)


def test_a_huge_list_is_not_built_and_still_pickles():
    shards = pickle.loads(pickle.dumps(wds.SimpleShardList("{0..999999999}")))
    assert (len(shards), shards.urls[-1]) == (10**9, "999999999")
    assert urls(itertools.islice(shards, 2)) == ["0", "1"]
    assert len(urls(wds.ResampledShards("{0..999999999}", 3))) == 3


def test_variables_have_two_names_and_must_be_set(monkeypatch):
    monkeypatch.setenv("WDS_X", "ours")
    monkeypatch.setenv("X", "plain")
    assert shardlists.envsubst("${X}{a,b}") == "ours{a,b}"
    assert shardlists.envlookup(re.match("(X)", "X")) == "ours"
    assert shardlists.expand("~/$X/${X}") == f"{os.getcwd()}/plain/plain"
    with pytest.raises(ValueError, match="WDS_UNSET nor UNSET"):
        shardlists.envsubst("${UNSET}")


def test_ranks_and_workers_stride(monkeypatch):
    for name, value in {"RANK": 1, "WORLD_SIZE": 2, "WORKER": 2, "NUM_WORKERS": 3}.items():
        monkeypatch.setenv(name, str(value))
    assert list(wds.split_by_worker(wds.split_by_node(range(14)))) == [5, 11]
    with pytest.raises(ValueError, match="nodesplitter"):
        list(wds.single_node_only([1]))
    monkeypatch.setenv("RANK", "2")
    with pytest.raises(shardfeed.UsageError):
        list(wds.split_by_node([1]))


def test_resampling_repeats_only_when_deterministic():
    def two_epochs(**how):
        shards = wds.ResampledShards("{a..z}", 20, **how)
        return urls(shards), urls(shards)

    first, second = two_epochs(deterministic=True)
    assert first != second and (first, second) == two_epochs(deterministic=True)
    assert two_epochs() != two_epochs()
    assert set(wds.resampled(200)("ab")) == {"a", "b"}


def test_emptiness_is_an_error_where_it_is_checked():
    assert urls(wds.ResampledShards([], empty_check=False)) == []
    assert list(wds.non_empty([1, 2])) == [1, 2]
    for empty in (lambda: wds.ResampledShards([]), lambda: list(wds.non_empty([]))):
        with pytest.raises(shardfeed.EmptyError):
            empty()


def test_a_spec_gives_every_rank_the_same_epochs():
    one, other = wds.MultiShardSample(SPEC), pickle.loads(pickle.dumps(wds.shardspec(SPEC)))
    epochs = [one.get_shards_for_epoch() for _ in range(3)]
    assert sorted(url[4] for url in epochs[0]) == list("aaaaabbc") and epochs[0] != epochs[1]
    other.set_epoch(2)
    assert urls(other) == epochs[2]
    assert one.sources[1] == shardlists.MSSource("b", -1, 2, ["p/b/b0", "p/b/b1"])


def test_a_spec_file_feeds_a_dataset():
    everything = make_shards("d/s", [2, 2])
    write("d/x.yaml", 'datasets:\n  - shards: "$SPEC_DIR/s-{0..1}.tar"\n')
    assert sorted(keys(wds.WebDataset("d/x.yaml", shardshuffle=False))) == everything
    with pytest.raises(ValueError, match="migration.md"):
        wds.MultiShardSample({"datasets": [{"shards": "a", "weight": 1}]})


@pytest.mark.parametrize("mode, left", [("unlink", []), ("keep", ["s-0.tar._done_"])])
def test_a_claim_lasts_until_the_next_is_asked_for(mode, left):
    make_shards("q/s", [1])
    shards = iter(wds.DirectoryShardList("q/", poll=None, mode=mode))
    url = next(shards)["url"]
    assert os.path.exists(url) and shardlists.get_pid_from_filename(url) == os.getpid()
    assert shardlists.without_last_extension(url) == "q/s-0.tar"
    assert (list(shards), os.listdir("q")) == ([], left)


def test_a_resampled_directory_never_ends_and_an_early_stop_puts_back():
    make_shards("q/s", [2])
    assert len(list(itertools.islice(queue("resample"), 7))) == 7
    assert keys(itertools.islice(queue("unlink"), 1)) == ["s0-0"]
    assert os.listdir("q") == ["s-0.tar"]


@pytest.mark.filterwarnings("error")
def test_no_stage_drops_a_claim_unread(monkeypatch):
    everything = make_shards("q/s", [2, 2, 2])
    monkeypatch.setenv("WORKER", "1")
    monkeypatch.setenv("NUM_WORKERS", "2")
    assert sorted(keys(queue("unlink", wds.split_by_worker, wds.shuffle(9)))) == everything
    assert os.listdir("q") == []


@pytest.mark.filterwarnings("error")
def test_a_damaged_claim_is_set_aside_under_any_handler():
    make_tar("q/x.tar", ["0.a", "0.a", "1.a"])
    assert keys(queue("unlink", handler=wds.ignore_and_continue)) == ["1"]
    make_tar("q/x.tar", ["0.a", "0.a"])
    with pytest.raises(shardfeed.FormatError, match="duplicate"):
        list(queue("unlink"))
    assert sorted(os.listdir("q")) == ["x.tar._bad_", "x~1.tar._bad_"]


def test_dead_claims_go_back_and_live_ones_stay():
    dead = subprocess.Popen([sys.executable, "-c", ""])
    dead.wait()
    make_tar(f"q/x.tar._{dead.pid}_", ["0.a"])
    make_tar(f"q/y.tar._{os.getppid()}_", ["0.a"])
    assert not shardlists.check_pid_is_running(dead.pid)
    assert shardlists.check_pid_is_running(os.getpid())
    shards = wds.DirectoryShardList("q/", mode="keep")
    with pytest.warns(shardfeed.DataWarning, match="back in the queue"):
        shards.cleanup_files_without_processes()
    assert sorted(os.listdir("q")) == ["x.tar", f"y.tar._{os.getppid()}_"]
    shards.recycle(f"q/y.tar._{os.getppid()}_")
    assert sorted(os.listdir("q")) == ["x.tar", "y.tar._done_"]


def test_a_directory_is_watched_only_with_a_mode():
    everything = make_shards("q/s", [1, 1])
    assert keys(wds.WebDataset("q/", shardshuffle=False)) == everything
    watched = wds.WebDataset("q/", mode="keep", shardshuffle=9)
    watched.stage(0).timeout = 0.01
    assert sorted(keys(watched)) == everything
    assert sorted(os.listdir("q")) == ["s-0.tar._done_", "s-1.tar._done_"]


def test_a_specs_buckets_are_mirrors():
    everything = make_shards("there/s", [2])
    spec = {"datasets": [{"buckets": ["gone", "there"], "shards": "s-0.tar"}]}
    pipeline = wds.DataPipeline(wds.MultiShardSample(spec), wds.tarfile_to_samples())
    assert [sample["__key__"] for sample in pipeline] == everything


def test_mirrors_that_an_opener_of_ones_own_opens_fail_over_too(monkeypatch):
    everything = make_shards("there/s", [2])
    monkeypatch.setitem(wds.gopen_schemes, "own", lambda url, *_, **__: open(url[6:], "rb"))
    spec = {"prefix": "own://", "datasets": [{"buckets": ["gone", "there"], "shards": "s-0.tar"}]}
    pipeline = wds.DataPipeline(wds.MultiShardSample(spec), wds.tarfile_to_samples())
    assert [sample["__key__"] for sample in pipeline] == everything


def test_a_shard_whose_mirrors_all_fail_is_one_error_and_a_refused_mirror_is_not_run(monkeypatch):
    def errors_of(buckets):
        shards = wds.MultiShardSample({"datasets": [{"buckets": buckets, "shards": "a.tar"}]})
        seen = []
        assert not list(wds.tarfile_samples(shards, lambda error: not seen.append(error)))
        return seen

    (error,) = errors_of(["gone", "lost"])
    assert isinstance(error, FileNotFoundError) and "lost/a.tar" in str(error)
    monkeypatch.setattr(wds.utils, "enforce_security", True)
    (error,) = errors_of(["gone", "pipe:touch ran; cat there"])
    assert isinstance(error, PermissionError) and not os.path.exists("ran")
