"""shardfeed index, the files that it writes, and manifests as people have them."""

import gzip
import json
import os
import pty
import struct
import tarfile
from pathlib import Path

import pytest
from kit import (
    entry,
    finish,
    index,
    keys,
    make_shards,
    make_tar,
    run,
    samples,
    start,
    tar_bytes,
    write,
)


def offsets(path):
    data = Path(path).read_bytes()
    return list(struct.unpack(f"<{len(data) // 8}Q", data))


def listed(path="m.json"):
    return json.loads(Path(path).read_text())["shardlist"]


def test_the_manifest_and_the_offsets_are_in_the_shared_formats():
    make_tar("d/a.tar", ["0.jpg", "0.cls", "README", "1.jpg", "x/._1.jpg", "2.jpg"])
    write("d/b.tgz", gzip.compress(tar_bytes(["3.jpg"])))
    make_tar("d/c.tar", [])
    done = run("index", "d", "-o", "d/m.json")
    assert "4 samples in 3 shards" in done.err and "1 are compressed" in done.err and not done.out
    shardlist = [
        {"url": name, "nsamples": count, "filesize": os.path.getsize(f"d/{name}")}
        for name, count in [("a.tar", 3), ("b.tgz", 1), ("c.tar", 0)]
    ]
    shardlist[1]["uncompressed_size"] = len(tar_bytes(["3.jpg"]))
    assert json.loads(Path("d/m.json").read_text()) == {
        "__kind__": "wids-shard-index-v1",
        "wids_version": 1,
        "shardlist": shardlist,
    }
    with tarfile.open("d/a.tar") as tar:
        starts = [tar.getmember(name).offset for name in ["0.jpg", "1.jpg", "2.jpg"]]
        assert offsets("d/a.tar.idx") == [*starts, tar.offset]
    assert not Path("d/b.tgz.idx").exists()
    os.rename("d", "moved")
    assert keys("moved/m.json") == list("0123")


@pytest.mark.parametrize("shuffling", ["none", "window", "global"])
def test_a_plan_gives_the_samples_that_streaming_gives(shuffling):
    big = os.urandom(70_000)
    members = [entry("d", tarfile.DIRTYPE), "d/0.a", ("d/0.b", big), "d/._0.a", "n" * 300 + ".a"]
    members += ["1.a", entry("1.b", tarfile.LNKTYPE, "d/0.b"), "__meta__/x.json", ("2.a", b"")]
    for name, format in {"pax": tarfile.PAX_FORMAT, "gnu": tarfile.GNU_FORMAT}.items():
        make_tar(f"{name}.tar", members, format=format)
    write("joined.tar", tar_bytes(["5.a"]) + tar_bytes(["5.a", "6.a"]))
    for options in [[], ["--fields", "a"], ["--exclude", r"\.b$"], ["--rename", r"\.a$=.c"]]:
        planned = samples(index("*.tar"), "--shuffle", shuffling, *options)
        assert sorted(planned, key=str) == sorted(samples("*.tar", *options), key=str)


def test_only_what_has_changed_is_indexed_again():
    make_shards("s", [3, 4, 5])
    index("s-*.tar")
    stamps = [os.stat(f"s-{i}.tar.idx").st_ino for i in range(3)]
    make_tar("s-1.tar", ["new.cls"])
    assert "were up to date" in run("index", "s-*.tar", "-o", "m.json").err
    assert [shard["nsamples"] for shard in listed()] == [3, 1, 5]
    assert os.stat("s-0.tar.idx").st_ino == stamps[0]
    assert "up to date" not in run("index", "s-*.tar", "-o", "m.json", "--reindex").err


def test_offsets_can_go_in_a_folder_even_if_shards_share_a_name():
    everything = make_shards("x/s", [2]) + make_shards("y/s", [3])
    index("{x,y}/s-0.tar", "m.json", "--offsets-dir", "idx")
    assert len(os.listdir("idx")) == 2
    assert keys("m.json") == everything and os.listdir("x") == ["s-0.tar"]


def test_two_datasets_can_share_a_folder_of_offsets():
    train, val = make_shards("train/s", [2]), make_shards("val/s", [3])
    for name in ["train", "val", "val", "train"]:
        index(name, f"{name}.json", "--offsets-dir", "idx")
    assert (keys("train.json"), keys("val.json"), len(os.listdir("idx"))) == (train, val, 2)


def test_a_shard_that_was_empty_when_indexed_is_checked_too():
    make_shards("s", [2, 0])
    index("s-*.tar")
    make_tar("s-1.tar", ["late.cls"])
    assert "has none" in run("ls", "m.json", status=1).err


def test_missing_offsets_are_built_on_first_use():
    everything = make_shards("s", [5, 6])
    index("s-*.tar")
    written = Path("s-1.tar.idx").read_bytes()
    os.remove("s-1.tar.idx")
    assert sorted(keys("m.json", "--shuffle", "global")) == everything
    assert Path("s-1.tar.idx").read_bytes() == written


STALE = {
    "longer": [f"{i}.cls" for i in range(30)],
    "one more, in the same bytes": [f"{i}.cls" for i in range(7)],
    "one fewer": [f"{i}.cls" for i in range(5)],
    "regrouped": ["0.a", "1.a", "1.b", "2.a", "2.b", "3.a"],
    "shifted": [("0.cls", b"x" * 1600), *[f"{i}.cls" for i in range(1, 6)]],
}


@pytest.mark.parametrize("shuffling", ["none", "window", "global"])
@pytest.mark.parametrize("change", STALE)
def test_a_stale_index_is_an_error_and_never_wrong_data(change, shuffling):
    make_tar("a.tar", [f"{i}.cls" for i in range(6)], format=tarfile.USTAR_FORMAT)
    index("a.tar")
    make_tar("a.tar", STALE[change], format=tarfile.USTAR_FORMAT)
    done = run("ls", "m.json", "--shuffle", shuffling, status=1)
    assert "a.tar" in done.err and "`shardfeed index` again" in done.err
    truth = samples("a.tar")
    assert all(
        each in truth for each in samples("m.json", "--shuffle", shuffling, "--on-error", "skip")
    )


@pytest.mark.parametrize("data", [b"", b"x" * 56, bytes(56), bytes(48)])
def test_damaged_offsets_are_an_error(data):
    make_shards("s", [6])
    index("s-0.tar")
    write("s-0.tar.idx", data)
    assert "s-0.tar.idx" in run("ls", "m.json", status=1).err


def test_a_damaged_shard_stops_indexing_or_is_left_out_with_a_message():
    make_shards("s", [3, 9])
    os.truncate("s-1.tar", 2000)
    assert "s-1.tar" in run("index", "s-*.tar", "-o", "m.json", status=1).err
    assert not Path("m.json").exists()
    assert "left out" in run("index", "s-*.tar", "-o", "m.json", "--on-error", "warn").err
    assert [shard["url"] for shard in listed()] == ["s-0.tar"]


def test_indexing_refuses_what_would_lose_a_file_or_leak_a_secret():
    make_shards("s", [1])
    write("notes.json", "[1]")
    assert "`overwrite`" in run("index", "s-0.tar", "-o", "notes.json", status=1).err
    assert "-o dataset.json" in run("index", "s-0.tar", status=2).err
    assert "end it with .json" in run("index", "s-0.tar", "-o", "s-0.tar", status=2).err
    err = run("index", "http://127.0.0.1:1/a.tar?sig=hush", "-o", "m.json", status=2).err
    assert "secret" in err and "hush" not in err


def test_a_terminal_gets_a_progress_bar():
    make_shards("s", [1, 1])
    ours, theirs = pty.openpty()
    finish(start("index", "s-*.tar", "-o", "m.json", stderr=theirs))
    assert b"1/2 shards" in os.read(ours, 4096)


ONE = '{"url": "s-0.tar", "nsamples": 2}'
OTHER = '{"nsamples": 3, "md5sum": "0", "url": "s-1.tar"}'


@pytest.mark.parametrize(
    "text",
    [
        f'{{"wids_version": 1, "name": "\\u00e9", "shardlist": [{ONE}, {OTHER}]}}',
        f'\ufeff{{\r\n"shardlist": [{ONE},\r\n{OTHER}]}}\r\n',
        f'{{"shardlist": [{ONE}, {OTHER}]}}'.encode("utf-16"),
        f'{{"wids_version":1,"datasets": [{{"shardlist": [{ONE}]}}, {{"source_url": "o.json"}}]}}',
        f'{{"shardlist": [{ONE}, {OTHER}], "base": "../d"}}',
    ],
)
def test_manifests_are_read_as_people_save_them(text):
    everything = make_shards("d/s", [2, 3])
    write("d/o.json", f'{{"shardlist": [{OTHER}]}}')
    assert keys(write("d/m.json", text)) == everything


@pytest.mark.parametrize(
    "text, words",
    [
        ('{"shardlist": [{"url": "a.tar"}]}', "nsamples"),
        ('{"shardlist": [{"url": "a.tar", "nsamples": -1}]}', "m.json:1:"),
        ('{"shardlist": [\n{"url": "a.tar", "nsamples": 1},', "m.json:2:"),
        ('{"wids_version": 2, "shardlist": []}', "version"),
        ('{"wids_version": 1, "datasets": [{"source_url": "m.json"}]}', "m.json"),
    ],
)
def test_a_bad_manifest_is_an_error_with_its_place(text, words):
    assert words in run("ls", write("m.json", text), status=1).err
