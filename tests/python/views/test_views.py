"""Making views, and reading them in every way that a manifest can be read."""

import gzip
import json
import random
import shutil
from pathlib import Path

import numpy as np
import pytest
from kit import keys, run, write
from pictures import saved
from PIL import Image
from view_kit import (
    content,
    global_batches,
    keys_read,
    make_dataset,
    read,
    score_of,
    write_samples,
)

import shardfeed
import shardfeed.wds

GOOD = "json.score > 0.6"


def good_keys(shards):
    return [each["__key__"] for shard in shards for each in shard if score_of(each) > 0.6]


@pytest.mark.filterwarnings("ignore:.*none is part of a sample")
@pytest.mark.parametrize("seed", range(6))
def test_a_view_equals_a_dataset_that_was_rewritten_with_its_samples(seed):
    rng = random.Random(seed)
    suffix = ".tar.gz" if seed % 3 == 2 else ".tar"
    shards = make_dataset("a", [rng.choice([1, 2, 40, 70]) for _ in range(5)], suffix, seed)
    picked = [[each for each in shard if score_of(each) > 0.6] for shard in shards]
    shardfeed.index([write_samples(f"r-{i}{suffix}", s) for i, s in enumerate(picked)], "r.json")
    done = shardfeed.select("a.json" if seed % 2 else f"a-?{suffix}", "v.json", where=GOOD)
    everything = sum(picked, [])
    assert (done.picked, done.is_written) == (len(everything), True)
    assert read("v.json") == everything
    assert [content(each) for each in shardfeed.Dataset("v.json")] == everything
    for options in [
        {"shuffle": "window" if suffix.endswith("gz") else "global"},
        {"shuffle": "window", "lanes": 3},
        {"plan": "none", "shuffle": "window", "shuffle_buffer": "6K"},
        {"plan": "none", "epoch_size": 300, "rank": 5, "world_size": 7},
        {"fields": "json", "rename": r"\.bin$=.raw"},
        {"plan": "none", "exclude": r"[05]\.|3\.bin"},
    ]:
        assert read("v.json", seed=seed, **options) == read("r.json", seed=seed, **options), options


@pytest.mark.parametrize("shuffle", ["none", "window", "global"])
def test_a_view_gives_full_and_equal_global_batches_from_4_ranks_to_3_to_6(shuffle):
    wanted = good_keys(make_dataset("a", [90, 3, 120, 60]))
    shardfeed.select("a.json", "v.json", where=GOOD)
    options = {"shuffle": shuffle, "threads": 1}
    whole, _ = global_batches("v.json", 1, 12, **options)
    first, state = global_batches("v.json", 4, 12, steps=2, **options)
    second, state = global_batches("v.json", 3, 12, state, steps=3, **options)
    assert len(json.dumps(state)) < 1024
    assert first + second + global_batches("v.json", 6, 12, state, **options)[0] == whole
    assert {len(batch) for batch in whole[:-1]} == {12}
    assert sorted(sum(whole, [])) == sorted(wanted)
    assert len(shardfeed.Loader("v.json", batch_size=12)) == len(whole)


def test_a_streamed_view_resumes_and_refuses_the_state_of_another():
    make_dataset("a", [60, 60])
    shardfeed.select("a.json", "v.json", where="json.n % 2 == 0")
    shardfeed.select("a.json", "w.json", where="json.n % 2 == 1")
    options = "--plan none --shuffle window --shuffle-buffer 6K --exclude 4.json".split()
    first = keys("v.json", *options, "--limit", 23, "--save-state", "s")
    assert first + keys("v.json", *options, "--load-state", "s") == keys("v.json", *options)
    assert "another dataset" in run("ls", "w.json", *options, "--load-state", "s", status=2).err


def test_fractions_split_by_key_and_a_view_of_a_view_narrows_it():
    shards = make_dataset("a", [300, 300])
    run("select", "a.json", "--fraction", "0,0.1", "-o", "val.json")
    shardfeed.select(["a-1.tar", "a-0.tar"], "train.json", fraction=(0.1, 1))
    val, train = keys_read("val.json"), keys_read("train.json")
    assert 35 < len(val) < 85 and sorted(val + train) == sorted(keys_read("a.json"))
    assert val[:3] == ["a0-0", "a0-8", "a0-9"]  # a split never changes between releases
    shardfeed.select("val.json", "val.json", where=GOOD)
    assert keys_read("val.json") == [key for key in good_keys(shards) if key in val]
    shardfeed.select("a.json", "groups.json", fraction=(0, 0.5), key="json.n")
    found = [key.split("-") for key in keys_read("groups.json")]
    assert [n for shard, n in found if shard == "a0"] == [n for shard, n in found if shard == "a1"]


KEY_TEXT = "a0-1\na1-2\nnone\n"
KEY_FILES = {
    "plain": KEY_TEXT.encode(),
    "windows": b'\xef\xbb\xbfa0-1 \r\n\r\n"a1-2"\r\n\ta0-1\r\nnone',
    "mac": KEY_TEXT.replace("\n", "\r").encode(),
    "utf16": KEY_TEXT.encode("utf-16"),
    "gzip": gzip.compress(KEY_TEXT.encode()),
}


def test_keys_come_from_files_as_people_save_them_and_from_iterables():
    make_dataset("a", [5, 5])
    wanted = KEY_TEXT.split()
    sources = [write(name, data) for name, data in KEY_FILES.items()]
    for dtype in "U9", ">U4", "S6":
        np.save(f"{len(sources)}.npy", np.array(wanted, dtype))
        sources.append(Path(f"{len(sources)}.npy"))
    for number, each in enumerate([*sources, set(wanted), iter(wanted), np.array(wanted, "S")]):
        with pytest.warns(shardfeed.DataWarning, match="1 of the 3 keys .* 'none'"):
            assert shardfeed.select("a.json", f"v{number}.json", keys=each).unmatched_keys == 1
        assert keys_read(f"v{number}.json") == wanted[:2], each
    np.save("objects.npy", np.array(wanted, object))
    assert (
        "astype" in run("select", "a.json", "--keys", "objects.npy", "-o", "x.json", status=1).err
    )


def test_integers_match_padded_keys_and_pairs_match_uids():
    write_samples(
        "a.tar", [{"__key__": f"{i:05}", "json": b'{"uid": "%032x"}' % (i << 62)} for i in range(9)]
    )
    np.save("numbers.npy", np.array([0, 7], np.int16))
    np.save("uids.npy", np.array([(0, 0), (1, 3 << 62)], "u8,u8"))
    for number, criteria in enumerate(
        [
            {"keys": "numbers.npy"},
            {"keys": [0, np.int64(7)]},
            {"keys": "uids.npy", "key": "json.uid"},
            {"keys": np.load("uids.npy"), "key": "json.uid"},
        ]
    ):
        shardfeed.select("a.tar", f"v{number}.json", **criteria)
        assert keys_read(f"v{number}.json") == ["00000", "00007"]


def test_a_list_of_keys_may_outgrow_its_buffer():
    make_dataset("a", [5])
    write("keys", "".join(f"a0-{i}\n" for i in range(200_000, 2, -1)))
    done = run("select", "a.json", "--keys", "keys", "-o", "v.json")
    assert "199996 of the 199998 keys" in done.err and keys("v.json") == ["a0-3", "a0-4"]


def test_an_interrupted_callable_goes_on_only_under_the_same_version():
    shards, seen = make_dataset("a", [10, 10, 10]), []

    def keep(sample):
        if len(seen) == 25:
            seen.append(None)
            raise KeyboardInterrupt
        seen.append(sample["__key__"])
        assert "bin" not in sample
        return sample["json"]["score"] > 0.6

    options = {"where": keep, "transform": "json", "fields": "json"}
    with pytest.raises(KeyboardInterrupt):
        shardfeed.select("a.json", "v.json", version="1", **options)
    assert not Path("v.json").exists()
    steps = []
    shardfeed.select("a.json", "v.json", version="1", progress=steps.append, **options)
    assert [step.done for step in steps] == [1, 2, 3, 3]
    assert (steps[-1].kept, len(seen), keys_read("v.json")) == (2, 36, good_keys(shards))
    assert [shardfeed.select("a.json", "v.json", **options).kept for _ in range(2)] == [0, 0]


def test_ranks_divide_the_shards_and_the_last_writes_the_view():
    make_dataset("a", [4] * 5)
    write("keys", "a0-1\na1-1\na2-1\na4-3\nnone\n")
    command = ["select", "a.json", "--keys", "keys", "-o", "v.json", "--rank", "auto"]
    for rank in "201":
        assert not Path("v.json").exists()
        done = run(*command, env={"RANK": rank, "WORLD_SIZE": "3"})
    assert "1 of the 5 keys" in done.err and keys("v.json") == ["a0-1", "a1-1", "a2-1", "a4-3"]
    write_samples("a-4.tar", [{"__key__": key, "txt": b""} for key in ("a4-3", "none")])
    shardfeed.index("a-?.tar", "a.json")
    done = run("select", "a.json", "--keys", "keys", "-o", "v.json")
    assert "4 were done already" in done.err and keys("v.json")[-2:] == ["a4-3", "none"]


@pytest.mark.parametrize("plan", ["auto", "none"])
def test_a_view_of_shards_or_picks_that_have_changed_is_an_error(plan):
    samples = [{"__key__": f"k{i}", "txt": b"x"} for i in range(6)]
    shardfeed.index(write_samples("a.tar", samples), "a.json")
    shardfeed.select("a.json", "v.json", keys=["k1", "k4"])
    for changed in samples[::-1], [*samples, {"__key__": "z", "txt": bytes(9999)}]:
        shardfeed.index(write_samples("a.tar", changed), "a.json")
        with pytest.raises(shardfeed.FormatError, match="changed since the view was made"):
            read("v.json", plan=plan)
        assert "changed since" in run("check", "v.json", status=1).out
    write_samples("a.tar", samples)
    [picks] = Path("v.view").glob("*.npy")
    assert np.load(picks)[:, 0].tolist() == [1, 4]
    np.save(picks, np.load(picks)[::-1])
    with pytest.raises(shardfeed.FormatError, match="not the file that was written"):
        read("v.json", plan=plan)


def test_the_commands_and_specs_take_a_view_that_has_moved_with_its_shards():
    wanted = good_keys(make_dataset("a", [30, 1, 30]))
    run("select", "a.json", "--where", GOOD, "-o", "v.json")
    Path("moved").mkdir()
    for path in [*Path().glob("a-*"), "v.json", "v.view"]:
        shutil.move(path, "moved")
    assert f"{len(wanted)} samples" in run("check", "moved/v.json").out
    assert str(len(wanted)) in run("plan", "moved/v.json").out
    run("cat", "moved/v.json", "-o", "copy-%d.tar")
    assert keys("copy.json") == wanted
    spec = {
        "buckets": [Path("absent").absolute(), Path("moved").absolute()],
        "datasets": [{"shards": "v.json"}],
    }
    assert keys_read(spec) == wanted == sorted(keys_read(spec, plan="none"), key=wanted.index)
    assert "indexed already" in run("index", "moved/v.json", "-o", "x.json", status=2).err


@pytest.mark.parametrize("plan", ["auto", "none"])
def test_a_remote_view_is_read_from_the_cache_without_its_server(server, plan):
    wanted = good_keys(make_dataset("a", [30, 30]))
    shardfeed.select("a.json", "v.json", where=GOOD)
    options = ["--cache-dir", "cache", "--plan", plan, "--retries", 0]
    assert keys(f"{server.url}/v.json", *options) == wanted
    server.stop()
    assert keys(f"{server.url}/v.json", *options) == wanted


def test_select_refuses_what_would_mislead_and_follows_on_error():
    make_dataset("a", [5])
    write_samples("b.tar", [{"__key__": "b", "json": b"{"}])
    for args, status, message in [
        ("a.json -o a.json", 1, "not a view"),
        ("a.json -o v.txt", 2, "ends with .json"),
        ("a.json -o v.json --fraction 0.1", 2, "such as 0,0.1"),
        ("a.json -o v.json --where json.scoer>0", 1, "no sample was picked"),
        ("a.json -o v.json --rename a=b", 2, "when reading it"),
        ("a.json b.tar -o v.json --where json.n>1", 1, "b.tar"),
    ]:
        assert message in run("select", *args.split(), status=status).err
    assert not Path("v.json").exists()
    for _ in range(2):
        done = run(*"select a.json b.tar c.tar -o v.json --where json.n>2 --on-error warn".split())
        assert "b.tar" in done.err and "left out of the view" in done.err
    assert keys("v.json") == keys("v.json", "--plan", "none") == ["a0-3", "a0-4"]


def test_the_drop_in_module_does_not_take_a_view_for_its_whole_shards():
    make_dataset("a", [9])
    shardfeed.select("a.json", "v.json", where=GOOD)
    write("spec.yaml", "datasets: [{shards: v.json}]")
    for source in "v.json", "spec.yaml":
        with pytest.raises(shardfeed.UsageError, match="use shardfeed.Loader"):
            list(shardfeed.wds.WebDataset(source, shardshuffle=False))


def test_with_decode_a_view_leaves_out_what_cannot_be_decoded():
    whole = saved(Image.effect_noise((64, 64), 50), "JPEG")
    write_samples(
        "a.tar", [{"__key__": "good", "jpg": whole}, {"__key__": "cut", "jpg": whole[:-999]}]
    )
    select = ["select", "a.tar", "--where", "width(jpg) > 9", "-o", "v.json"]
    run(*select)
    assert keys("v.json") == ["good", "cut"]
    assert "cut" in run(*select, "--decode", status=1).err
    run(*select, "--decode", "--on-error", "warn")
    assert keys("v.json") == ["good"]


def test_a_writer_replaces_a_view_only_with_overwrite():
    shards = make_dataset("a", [9])
    shardfeed.select("a.json", "v.json", where=GOOD)
    assert "`overwrite`" in run("cat", "a.json", "-o", "v-%d.tar", status=1).err
    assert keys_read("v.json") == good_keys(shards)
    run("cat", "a.json", "-o", "v-%d.tar", "--overwrite")
    assert len(keys_read("v.json")) == 9


@pytest.mark.filterwarnings("ignore::shardfeed.DataWarning")
def test_earlier_picks_are_not_reused_when_a_callable_would_see_other_images():
    image = saved(Image.new("RGB", (9, 9)), "PNG")
    shardfeed.index(write_samples("a.tar", [{"__key__": "a", "png": image}]), "a.json")
    options = {
        "where": lambda sample: len(sample["png"]) == 4,
        "version": "1",
        "empty_check": False,
    }
    for side, picked in (4, 1), (5, 0), (4, 1):
        found = shardfeed.select("a.json", "v.json", image=f"eval:{side}", **options)
        assert found.picked == picked


def test_a_callable_gets_the_keys_that_a_loader_gives():
    make_dataset("a", [3])
    spec = {"options": {"fields": "txt;bin"}, "datasets": [{"shards": "a.json"}]}
    seen = []
    shardfeed.select(spec, "v.json", where=lambda each: not seen.append(each), report_id=True)
    assert seen == list(shardfeed.Loader(spec, report_id=True))


@pytest.mark.parametrize("first", ["bvx2", "BZh91", "x^y", "LZIP", "begin now"])
def test_a_key_may_begin_like_a_compressed_file_and_a_line_may_be_only_a_mark(first):
    samples = [{"__key__": key, "txt": b"a"} for key in (first, "b", "c")]
    shardfeed.index(write_samples("a.tar", samples), "a.json")
    found = shardfeed.select("a.json", "v.json", keys=write("k", f"{first}\n\ufeff\nc\n"))
    assert (keys_read("v.json"), found.unmatched_keys) == ([first, "c"], 0)


@pytest.mark.filterwarnings("ignore::shardfeed.DataWarning")
def test_the_keys_of_a_shard_that_is_left_out_count_as_unmatched():
    make_dataset("a", [20, 2])
    write("a-0.tar", Path("a-0.tar").read_bytes()[:20100])
    found = shardfeed.select("a.json", "v.json", keys=["a0-0", "a1-0"], on_error="skip")
    assert (keys_read("v.json"), found.unmatched_keys) == (["a1-0"], 1)
