"""Recording lengths: by indexing, by writing, and through views and joins."""

import gzip
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from documents import log_normal, npy, tokens_of, write_documents
from kit import keys, make_tar, run, tar_bytes, write

import shardfeed


def recorded(manifest):
    """Each shard's lengths, as NumPy reads them."""
    shards = json.loads(Path(manifest).read_text())["shardlist"]
    return [np.load(Path(manifest).parent / shard["lengths"]).tolist() for shard in shards]


def packed(source, **options):
    loader = shardfeed.Loader(source, sequence_length=32, **options)
    return [row["npy"].tolist() for row in loader]


def test_indexing_records_lengths_that_numpy_reads_and_leaves_the_offsets_as_they_were():
    members = [("a.cls", b"1"), ("a.txt", b"abc"), ("b.txt", "é".encode()), ("c.txt", b"")]
    write("a.tar", tar_bytes(members) + tar_bytes([("d.txt", b"12345")]))
    write("b.tgz", gzip.compress(tar_bytes(members)))
    run("index", "a.tar", "-o", "plain.json")
    offsets = Path("a.tar.idx").read_bytes()
    run("index", "a.tar", "b.tgz", "--length", "len(txt)", "-o", "m.json")
    run("index", "a.tar", "--length", "size(txt) / 4", "-o", "other.json", "--offsets-dir", "idx")
    assert recorded("m.json") == [[3, 1, 0, 5], [3, 1, 0]]
    assert recorded("other.json") == [[0.75, 0.5, 0, 1.25]]
    assert Path("a.tar.idx").read_bytes() == Path("idx/a.tar.idx").read_bytes() == offsets
    manifest = json.loads(Path("m.json").read_text())
    assert (manifest["length"], manifest["shardlist"][0]["total_length"]) == ("len(txt)", 9)


def test_indexing_again_keeps_the_lengths_and_measures_only_what_is_new():
    source = write_documents("d", [1, 2, 3, 4], 2)
    run("index", "d-*.tar", "-o", source, "--reindex")
    make_tar("d-2.tar", [("9.npy", npy(tokens_of(9, 9)))])
    assert "2 were up to date" in run("index", "d-*.tar", "-o", source).err
    assert recorded(source) == [[1, 2], [3, 4], [9]]
    run("index", "d-*.tar", "-o", source, "--length", "2 * len(npy)")
    assert recorded(source) == [[2, 4], [6, 8], [18]]


def test_a_sample_with_no_length_is_an_error_or_gets_0():
    make_tar("a.tar", [("a.txt", b"abc"), ("b.cls", b"1"), ("c.cls", b"1"), ("d.txt", b"x")])
    command = ["index", "a.tar", "-o", "m.json", "--length"]
    assert "this sample lacks" in run(*command, "len(txt)", status=1).err
    assert "must give a number" in run(*command, "key", status=1).err
    assert "from 0 to 2^48" in run(*command, "0 - 1", status=1).err
    assert "column" in run(*command, "len(", status=2).err
    assert not Path("m.json").exists()
    assert "2 such samples" in run(*command, "len(txt)", "--on-error", "warn").err
    assert recorded("m.json") == [[3, 0, 0, 1]]


def test_writers_record_lengths_as_they_go():
    for number in range(5):
        write(f"in/{number}.npy", npy(tokens_of(number, 10 + number)))
    run("pack", "in", "-o", "p/%d.tar", "--length", "len(npy)", "--max-count", 3)
    (manifest,) = Path("p").glob("*.json")
    assert recorded(manifest) == [[10, 11, 12], [13, 14]]
    copy = ["cat", manifest, "-o", "c/c-%d.tgz", "--length", "len(npy)"]
    run(*copy)
    run(*copy, "--first-shard", 1, "--overwrite", "--limit", 1)
    assert recorded("c/c.json") == [[10, 11, 12, 13, 14], [10]]
    shutil.move("c", "moved")
    assert packed("moved/c.json")[0] == packed(manifest)[0]
    assert "lacks" in run("cat", manifest, "-o", "x/%d.tar", "--length", "len(txt)", status=1).err
    assert "name one in `manifest`" in run(*copy, "--manifest", "none", status=2).err


@pytest.mark.parametrize("packing", ["concat", "best-fit"])
def test_a_view_packs_and_buckets_as_its_samples_would_if_they_were_rewritten(packing):
    source = write_documents("d", log_normal(0, 90, 15), 3)
    run("select", source, "--where", "len(npy) < 40", "-o", "short.json")
    run("select", "short.json", "--fraction", "0,0.7", "-o", "view.json")
    run("cat", "view.json", "-o", "copy-%d.tar", "--length", "len(npy)")
    options = {"packing": packing, "shuffle": "global"}
    assert packed("view.json", **options) == packed("copy.json", **options)
    options = ["--buckets", 3, "--batch-budget", 100, "--shuffle", "window"]
    assert keys("view.json", *options) == keys("copy.json", *options)


def test_lengths_may_come_from_a_side_car():
    lengths = log_normal(0, 20, 15)
    expected = packed(write_documents("tokens", lengths, 2))
    for shard in range(2):
        make_tar(f"text-{shard}.tar", [f"{10 * shard + n}.txt" for n in range(10)])
    shardfeed.index("text-*.tar", "text.json", join="tokens-*.tar", length="len(npy)")
    assert sum(recorded("text.json"), []) == lengths
    assert packed("text.json", join="tokens-*.tar") == expected
    run("select", "text.json", "--join", "tokens-*.tar", "-o", "joined.json")
    assert packed("joined.json") == expected


def test_lengths_are_read_from_a_server(nginx):
    source = write_documents("d", log_normal(0, 30, 15), 2)
    assert packed(f"{nginx[0]}/{source}") == packed(source)


def write_two_formats():
    return make_tar("a.tar", [("0.a", b"12"), ("1.b", b"123"), ("2.b", b"1"), ("2.a", b"1234")])


def test_a_length_may_come_from_any_of_several_fields():
    run("index", write_two_formats(), "--length", "size(a;b)", "-o", "m.json")
    assert recorded("m.json") == [[2, 3, 4]]


def test_a_sample_that_could_not_be_measured_does_not_enter_a_bucket():
    run("index", write_two_formats(), "--length", "size(a)", "--on-error", "skip", "-o", "m.json")
    buckets = ["ls", "m.json", "--buckets", 2, "--batch-budget", 9]
    assert "'1': `length` looks at a field" in run(*buckets, status=1).err
    assert sorted(run(*buckets, "--on-error", "warn").out.split()[::2]) == ["0", "2"]


def test_indexing_warns_of_options_that_only_reading_follows():
    said = run("index", write_two_formats(), "--where", "false", "-o", "m.json").err
    assert "--where does nothing here" in said
