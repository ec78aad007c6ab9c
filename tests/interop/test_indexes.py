"""Indexes go both ways between shardfeed, wids and Megatron-Energon."""

import sys
from pathlib import Path

import webdataset
import wids
from kit import index, keys, run, samples

TOOLS = Path(sys.executable).parent


def write_dataset():
    with webdataset.ShardWriter("s-%d.tar", maxcount=7, verbose=0) as writer:
        for i in range(20):
            writer.write({"__key__": f"d/{i:03}", "txt": "x" * 90 * i, "cls": i})
    return ["s-0.tar", "s-1.tar", "s-2.tar"]


def test_a_manifest_from_wids_works_as_it_is():
    shards = write_dataset()
    run("create", *shards, "-o", "theirs.json", program=TOOLS / "widsindex")
    assert sorted(samples("theirs.json", "--shuffle", "global")) == samples(*shards)


def test_wids_reads_our_manifest():
    write_dataset()
    manifest = str(Path(index("s-*.tar")).resolve())
    dataset = wids.ShardListDataset(manifest, cache_dir="cache", transformations=[])
    assert [dataset[i]["__key__"] for i in range(len(dataset))] == keys(manifest)


def test_wids_reads_a_manifest_that_has_real_sizes():
    write_dataset()
    run("cat", "s-*.tar", "-o", "z-%d.tar.gz", "--manifest", "z.json")
    manifest = str(Path("z.json").resolve())
    assert "uncompressed_size" in Path(manifest).read_text()
    dataset = wids.ShardListDataset(manifest, cache_dir="cache", transformations=[])
    assert len(dataset) == 20


def test_energons_offsets_are_ours_byte_for_byte():
    shards = write_dataset()
    index("s-*.tar", "elsewhere.json", "--offsets-dir", "ours")
    flags = "--non-interactive --split-ratio 1,0,0 --sample-type CrudeWebdataset --num-workers 1"
    run("prepare", ".", *flags.split(), program=TOOLS / "energon")
    for shard in shards:
        assert Path(f"{shard}.idx").read_bytes() == Path(f"ours/{shard}.idx").read_bytes()
