"""shardfeed beside webdataset, which is used only through its public interface."""

import io
import itertools
import os
import random
import subprocess
import tarfile

import pytest
import webdataset as wds
from kit import (
    BUILD,
    finish,
    keys,
    keys_of,
    make_shards,
    run,
    sample,
    samples,
    shards,
    start,
    write,
)


def theirs(source):
    return [
        sample(each["__key__"], {k: v for k, v in each.items() if not k.startswith("__")})
        for each in wds.WebDataset(source, shardshuffle=False)
    ]


def make_tree():
    rng = random.Random(0)
    for number in range(40):
        folder = rng.choice(["tree", "tree/v1.0", "tree/日本語", "tree/" + "d" * 90])
        for field in rng.sample(["jpg", "seg.PNG", "cls", "_meta", "txt.gz"], rng.randint(1, 4)):
            size = rng.choice([0, 3, 512, 5000, 70_000])
            write(f"{folder}/{number:03d}.{field}", rng.randbytes(size))
    write("tree/README", "no field")
    return sorted(os.path.join(top, name) for top, _, names in os.walk("tree") for name in names)


@pytest.mark.parametrize("compression", ["", "-z", "-j", "-J"])
@pytest.mark.parametrize(
    "program",
    [
        "tar --format=gnu",
        "tar --format=posix",
        "tar --format=ustar",
        "bsdtar",
        "bsdtar --format=pax",
    ],
)
def test_shards_from_tar_programs_read_the_same(program, compression):
    command = f"{program} {compression} -cf a.tar".split()
    subprocess.run([*command, *make_tree()], check=True, env={**os.environ, "LC_ALL": "C.UTF-8"})
    assert len(samples("a.tar")) == 40
    assert samples("a.tar") == theirs("a.tar")


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_shards_from_tarfile_read_the_same(format):
    make_tree()
    with tarfile.open("a.tar", "w", format=format) as tar:
        tar.add("tree", "./top")
        for name in ["__meta__/x.json", "__info__", "a.ÄB", "b."]:
            tar.addfile(tarfile.TarInfo(name), io.BytesIO())
    assert samples("a.tar") == samples("pipe:cat a.tar") == theirs("a.tar")


def test_each_reads_what_the_other_writes():
    with wds.ShardWriter("w-%d.tar", maxcount=7, verbose=0) as writer:
        for i in range(20):
            writer.write({"__key__": f"k{i}", "txt": "é" * i, "json": {"i": i}, "cls": i})
    assert samples("w-{0..2}.tar") == theirs("w-{0..2}.tar")
    for pattern in ["o-%d.tar", "o-%d.tgz"]:
        run(pattern, 1500, program=BUILD / "examples/make_dataset")
        source = pattern.replace("%d", "{0..1}")
        assert len(theirs(source)) == 1500 and samples(source) == theirs(source)


@pytest.mark.parametrize(
    "pattern", ["a{08..10}::b{,c}{3..1}", "{a/{0..1},b}{-2..1}", r"a\{1,2\}{x}{}", "${D}/{a..c}"]
)
def test_patterns_expand_the_same(pattern, monkeypatch):
    monkeypatch.setenv("WDS_D", "d{1,2}")
    assert shards(pattern) == wds.shardlists.expand_urls(pattern)


def test_readers_get_the_same_shards(monkeypatch):
    for rank, worker in itertools.product(range(3), range(2)):
        for name, value in dict(RANK=rank, WORLD_SIZE=3, WORKER=worker, NUM_WORKERS=2).items():
            monkeypatch.setenv(name, str(value))
        split = wds.split_by_worker(wds.split_by_node(wds.SimpleShardList("{0..19}")))
        assert shards("{0..19}", "--rank", "auto") == [each["url"] for each in split]


def test_a_spec_lists_the_same_shards(monkeypatch):
    monkeypatch.setenv("ALLOW_OBSOLETE", "1")
    write(
        "a.yaml",
        "prefix: 'pipe:cat '\nbuckets: top/\ndatasets:\n"
        "- {name: a, shards: ['a-{00..11}.tar', b.tar]}\n"
        "- {buckets: [other], shards: 'c-{0..3}.tar', choose: 4}\n",
    )
    assert sorted(shards("a.yaml")) == sorted(s["url"] for s in wds.MultiShardSample("a.yaml"))


def test_a_watched_directory_can_be_shared_with_webdataset():
    everything = make_shards("q/s", [2] * 6)
    source = iter(wds.shardlists.DirectoryShardList("q/", pattern="*.tar", mode="keep", poll=None))
    claimed = next(source)["url"]
    ours = keys_of(finish(start("ls", "q", "--mode", "keep", "--poll", "none")))
    assert sorted(ours + keys(claimed)) == everything
    assert len([name for name in os.listdir("q") if name.endswith(".tar._done_")]) == 5
