"""Real sizes in manifests, and what a plan does with samples that its budget has no room for. The
memory itself is measured in bench/memory_planned.py."""

import gzip
import json
import os
import tarfile
import zipfile
from pathlib import Path

import pytest
from kit import index, keys, make_tar, run, sample, samples, tar_bytes, write

SMALL_BUDGET = "--shuffle window --shuffle-buffer 2M --prefetch 1M".split()
PADDING = bytes(100_000)


def listed(path="m.json"):
    return json.loads(Path(path).read_text())["shardlist"]


def without(key, path="m.json"):
    shardlist = [{name: shard[name] for name in shard if name != key} for shard in listed(path)]
    return write(f"without-{key}.json", json.dumps({"wids_version": 1, "shardlist": shardlist}))


def make_compressible_shards(count=120):
    """Two shards of 12 MB, and of a ratio of about 200. Returns their samples."""
    everything = []
    for shard in range(2):
        fields = {
            f"{shard}-{i}": {"bin": b"%d" % i + PADDING, "cls": b"%d" % shard, "none": b""}
            for i in range(count)
        }
        members = [(f"{key}.{name}", own[name]) for key, own in fields.items() for name in own]
        write(f"s-{shard}.tar.gz", gzip.compress(tar_bytes(members, tarfile.USTAR_FORMAT), 1))
        everything += [sample(key, own) for key, own in fields.items()]
    index("s-*.tar.gz")
    return sorted(everything)


def test_index_the_writer_and_pack_record_real_sizes():
    write("files/a.txt", "a" * 5000)
    write("files/b.txt", "b" * 700)
    run("pack", "files", "-o", "packed-%d.tar.gz", "--manifest", "packed.json")
    run("cat", "packed-0.tar.gz", "-o", "copy-%d.tar.zst", "--manifest", "copy.json")
    size = len(gzip.decompress(Path("packed-0.tar.gz").read_bytes()))
    piped = index("pipe:gzip -dc packed-0.tar.gz", "piped.json")
    for manifest in ["packed.json", "copy.json", index("copy-0.tar.zst"), piped]:
        assert listed(manifest)[0]["uncompressed_size"] == size
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.txt", "a" * 5000)
    assert listed(index("a.zip", "zip.json"))[0]["uncompressed_size"] == 5000 + 512


def test_indexing_again_adds_real_sizes_and_then_keeps_them():
    write("a.tar.gz", gzip.compress(tar_bytes(["0.txt"])))
    expected = listed(index("a.tar.gz"))
    manifest = without("uncompressed_size")
    for _ in range(2):
        assert listed(index("a.tar.gz", manifest)) == expected


@pytest.mark.parametrize("threads", [1, 3])
def test_samples_that_do_not_fit_wait_in_a_file_and_keep_their_order(threads):
    everything = make_compressible_shards()
    old = without("uncompressed_size")
    options = [*SMALL_BUDGET, "--threads", threads]
    roomy = run("ls", "--json", old, *options, "--prefetch", "1G")
    tight = run("ls", "--json", old, *options)
    assert not roomy.err and tight.out == roomy.out
    (warning,) = tight.err.splitlines()
    assert "TMPDIR" in warning and "`shardfeed index`" in warning
    assert sorted(samples(old, *options)) == everything
    assert len(keys(old, *options, "--limit", 3)) == 3  # which leaves samples in the file


def test_without_a_temporary_file_the_samples_stay_in_memory_with_a_warning():
    make_compressible_shards()
    old = without("uncompressed_size")
    done = run("ls", old, *SMALL_BUDGET, env={"TMPDIR": "absent"})
    assert done.out == run("ls", old, *SMALL_BUDGET, "--prefetch", "1G").out
    (warning,) = done.err.splitlines()
    assert "memory will exceed" in warning and "No such file" in warning


def test_real_sizes_make_windows_fit_and_are_part_of_a_state():
    make_compressible_shards()
    old, save = without("uncompressed_size"), ["--limit", 9, "--save-state", "s.json"]
    done = run("ls", "m.json", *SMALL_BUDGET)
    old_order = keys(old, *SMALL_BUDGET, "--order-version", 1, *save[:2])
    assert not done.err and keys("m.json", *SMALL_BUDGET, *save[:2]) != old_order

    assert keys(old, *SMALL_BUDGET, *save) == old_order
    refused = run("ls", "m.json", *SMALL_BUDGET, "--load-state", "s.json", status=2)
    assert "`uncompressed_size`" in refused.err

    keys(old, *SMALL_BUDGET, "--order-version", 1, *save)
    rest = keys("m.json", *SMALL_BUDGET, "--load-state", "s.json")
    assert old_order + rest == keys(old, *SMALL_BUDGET)


@pytest.mark.parametrize("shuffling", ["none", "window", "global"])
def test_plain_shards_with_no_filesize_are_read_in_parts_that_fit(shuffling):
    payloads = {f"{i:02}": b"%d" % i + bytes(2**20) for i in range(30)}
    index(make_tar("a.tar", [(f"{key}.bin", data) for key, data in payloads.items()]))
    options = [without("filesize"), "--shuffle", shuffling, "--prefetch", "2M", "--lanes", 1]
    options += ["--shuffle-buffer", "4M"] if shuffling == "window" else []
    done = run("ls", *options)
    assert not done.err and sorted(done.out.splitlines()) == run("ls", "a.tar").out.splitlines()
    os.remove("a.tar")


@pytest.mark.parametrize(
    "suffix, shard, cause, remedy",
    [
        ("tar.xz", {"nsamples": 100, "filesize": 10**7}, "keeps open", "`lanes`"),
        ("tar.gz", {"nsamples": 10**5, "filesize": 10**6}, "keep track", "`shardfeed index`"),
    ],
)
def test_an_order_that_cannot_fit_is_warned_of_at_the_start(suffix, shard, cause, remedy):
    def first_line(**more):
        shardlist = [{"url": f"{i}.{suffix}", **shard, **more} for i in range(192)]
        write("m.json", json.dumps({"shardlist": shardlist}))
        # The shards do not exist, so each run ends at its first sample.
        options = "--shuffle window --threads 1 --shuffle-buffer 16M".split()
        return run("ls", "m.json", *options, status=1).err.splitlines()[0]

    warning = first_line()
    assert "this order needs about" in warning and cause in warning and remedy in warning
    assert "this order needs" not in first_line(uncompressed_size=2 * 10**8)
