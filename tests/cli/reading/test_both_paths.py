"""Streaming and reading by plan follow one set of rules, so they give the same results."""

import collections
import gzip
import json
import os
import random
import re
import tarfile
import zipfile
from pathlib import Path

import pytest
from kit import (
    counters,
    entry,
    index,
    keys,
    make_shards,
    make_tar,
    run,
    sample,
    samples,
    tar_bytes,
    write,
)

STREAMED, PLANNED = ["--plan", "none"], []
both_paths = pytest.mark.parametrize("path", [STREAMED, PLANNED], ids=["streamed", "planned"])
TWO_FOLDERS = ["--rename", "^(images|labels)/="]


@both_paths
@pytest.mark.parametrize("suffix", ["tar", "tgz"])
def test_a_rename_joins_members_from_two_folders(path, suffix):
    data = tar_bytes([name for i in range(3) for name in (f"images/{i}.jpg", f"labels/{i}.cls")])
    index(write(f"a.{suffix}", gzip.compress(data) if suffix == "tgz" else data))
    whole = [
        sample(str(i), {"jpg": b"images/%d.jpg" % i, "cls": b"labels/%d.cls" % i}) for i in range(3)
    ]
    assert samples("m.json", *path, *TWO_FOLDERS, "--uneven", "exact") == whole
    padded = samples("m.json", *path, *TWO_FOLDERS, "--batch-size", 2, "--uneven", "pad")
    assert all(each in whole for each in padded) and all(each in padded for each in whole)


@pytest.mark.parametrize("huge", [False, True], ids=["offsets kept", "offsets in slices"])
def test_a_rank_looks_back_past_many_entries_that_are_left_out(huge):
    tmp = [f"{i}.tmp" for i in range(1, 38)]
    index(make_tar("a.tar", ["images/0.jpg", *tmp, "labels/0.cls", "images/9.jpg"]))
    manifest = json.loads(Path("m.json").read_text())
    manifest["shardlist"] += [{"url": "never-read.tar", "nsamples": 10**7}] * huge
    write("m.json", json.dumps(manifest))
    options = ["m.json", *TWO_FOLDERS, "--exclude", "tmp$", "--uneven", "exact", "--epoch-size", 40]
    options += ["--batch-size", 20, "--world-size", 2, "--rank"]
    assert samples(*options, 0) == [sample("0", {"jpg": b"images/0.jpg", "cls": b"labels/0.cls"})]
    assert samples(*options, 1) == [sample("9", {"jpg": b"images/9.jpg"})]


@both_paths
def test_a_rename_that_makes_keys_come_back_is_reported(path):
    index(make_tar("a.tar", ["images/0.jpg", "images/1.jpg", "labels/0.cls", "labels/1.cls"]))
    assert run("ls", "m.json", *path, *TWO_FOLDERS).err.count("came back") == 1


@both_paths
def test_a_rename_gives_a_field_name_to_a_member_without_one(path):
    index(make_tar("a.tar", ["0", "0.jpg", "1.jpg", "1"]))
    assert samples("m.json", *path, "--rename", r"^(\d)$=$1.txt") == [
        sample("0", {"txt": b"0", "jpg": b"0.jpg"}),
        sample("1", {"jpg": b"1.jpg", "txt": b"1"}),
    ]


@both_paths
@pytest.mark.parametrize("remote", [False, True])
@pytest.mark.parametrize("shuffling", ["none", "window"])
def test_a_missing_shard_is_one_error_in_each_pass(path, remote, shuffling, server):
    make_shards("s", [600, 600])
    index("s-*.tar")
    os.remove("s-1.tar")
    source = f"{server.url}/m.json" if remote else "m.json"
    options = [source, *path, "--shuffle", shuffling, "--on-error", "warn", "--uneven", "exact"]
    assert run("ls", *options).err.count("s-1.tar") == 1
    done = run("ls", *options, "--repeat", "--max-errors", 2, status=1)
    assert done.err.count("skipped the rest") == 2 and "this is error 3" in done.err


@both_paths
@pytest.mark.parametrize("suffix", ["tar", "tgz"])
def test_a_shard_that_is_replaced_by_one_of_its_size_is_an_error(path, suffix, server):
    def version(seed):
        rng = random.Random(seed)
        data = tar_bytes([(f"{i}.bin", rng.randbytes(200_000)) for i in range(40)])
        return gzip.compress(data, 0) if suffix == "tgz" else data

    old, new = version(1), version(2)
    assert len(old) == len(new)
    name = write(f"a.{suffix}", old)
    expected = samples(index(name))

    def replace_after_first_request(request):
        request.serve()
        if request.name == name:
            os.replace(write("new", new), name)

    server.behave = replace_after_first_request
    options = ["--threads", 1, "--part-size", "4M", "--connections", 1, "--json"]
    done = run("ls", f"{server.url}/m.json", *path, *options, status=1)
    assert "has changed" in done.err
    got = [json.loads(line)["fields"]["bin"]["crc32"] for line in done.out.splitlines()]
    assert got == [fields["bin"][1] for _, fields in expected[: len(got)]]


@pytest.mark.parametrize(
    "path", [STREAMED, PLANNED, ["--shuffle", "window"], ["--shuffle", "global"]]
)
def test_links_cost_a_few_reads_of_their_shard(path):
    members = []
    for i in range(500):
        members += [(f"{i}.jpg", b"%d" % i * 200), entry(f"{i}.png", tarfile.LNKTYPE, f"{i}.jpg")]
    index(make_tar("a.tar", members, format=tarfile.USTAR_FORMAT))
    got = samples("m.json", *path)
    assert len(got) == 500 and all(fields["png"] == fields["jpg"] for _, fields in got)
    assert counters("m.json", *path)["bytes_read"] < 6 * os.path.getsize("a.tar")


@both_paths
def test_padding_for_a_missing_compressed_shard_reads_one_shard_more_at_most(path):
    rng = random.Random(0)
    for shard in range(3):
        members = [(f"{shard}-{i}.bin", rng.randbytes(2000)) for i in range(300)]
        write(f"s-{shard}.tgz", gzip.compress(tar_bytes(members), 1))
    index("s-*.tgz")
    os.remove("s-1.tgz")
    got = counters("m.json", *path, "--batch-size", 2, "--uneven", "pad", "--on-error", "skip")
    assert got["samples"] - got["padding"] == 600 and got["skipped_shards"] == 1
    assert got["bytes_read"] < 3.1 * os.path.getsize("s-0.tgz")


def test_order_version_1_pads_empty_batches_as_release_0_1_did():
    make_shards("s", [6, 6])
    for shard in range(2):
        write(f"s-{shard}.tgz", gzip.compress(Path(f"s-{shard}.tar").read_bytes()))
    index("s-*.tgz")
    os.remove("s-1.tgz")
    options = ["m.json", "--uneven", "pad", "--on-error", "skip"]
    assert keys(*options, "--order-version", 1)[6:] == "s0-0 s0-1 s0-2 s0-2 s0-0 s0-0".split()
    assert len(set(keys(*options)[6:])) == 1


def test_the_search_for_padding_reports_no_error_a_second_time():
    index(make_tar("a.tar", [(f"{i}.cls", b"1" if i == 7 else b"x") for i in range(20)]))
    options = ["m.json", "--decode", "--on-error", "warn", "--uneven", "pad"]
    assert keys(*options) == ["7"] * 20
    assert len(run("ls", *options).err.splitlines()) == 19


@both_paths
def test_zeros_in_the_middle_of_a_sample_are_an_error(path):
    members = [(f"{i}.{e}", b"x" * n) for i in range(8) for e, n in [("cls", 1), ("jpg", 9000)]]
    data = bytearray(tar_bytes(members, format=tarfile.USTAR_FORMAT))
    index(write("a.tar", data))
    at = data.index(b"3.jpg")
    data[at : at + 4096] = bytes(4096)
    write("a.tar", data)
    assert "end marker" in run("ls", "m.json", *path, status=1).err
    if path is PLANNED:
        rank = ["--rank", 1, "--world-size", 2, "--on-error", "warn", "--uneven", "exact"]
        assert keys("m.json", *rank) == ["1", "5", "7"]


def test_stale_offsets_give_no_rank_the_tail_of_a_sample():
    index(make_tar("a.tar", ["a.x", "a.y", "b.x", "b.y", "c.x"]))
    make_tar("a.tar", ["a.x", "b.w", "b.x", "b.y", "c.x"])
    options = ["m.json", "--on-error", "warn", "--uneven", "exact"]
    assert keys(*options) == ["c"]
    assert keys(*options, "--rank", 1, "--world-size", 2) == []


def test_without_a_rename_a_damaged_header_costs_one_sample():
    make_shards("s", [8])
    index("s-0.tar")
    data = bytearray(Path("s-0.tar").read_bytes())
    data[3 * 1024 + 100] ^= 1
    write("s-0.tar", data)
    got, reports = read("m.json", "--exclude", "nothing")
    assert len(got) == 7 and len(reports) == 1


def test_looking_back_works_on_a_server_that_ignores_ranges(server):
    index(make_tar("a.tar", [(f"{i:03}.bin", bytes(40_000)) for i in range(100)]))
    server.behave = lambda request: request.serve(ranges=False)
    options = ["--exclude", "^0[0-9][1-4]", "--shuffle", "window", "--uneven", "exact"]
    assert keys(f"{server.url}/m.json", *options) == keys("m.json", *options)
    assert len(keys("m.json", *options)) == 60


def test_a_bad_checksum_in_a_zip_costs_the_same_samples_on_any_threads():
    for shard in range(3):
        with zipfile.ZipFile(f"z-{shard}.zip", "w") as archive:
            for i in range(700):
                archive.writestr(f"{shard}-{i}.bin", b"<%d>" % i + bytes(2000))
    index("z-*.zip")
    for shard in range(3):
        write(f"z-{shard}.zip", Path(f"z-{shard}.zip").read_bytes().replace(b"<9>", b"<8>"))
    options = ["m.json", "--shuffle", "window", "--shuffle-buffer", "1M", "--on-error", "warn"]
    assert len({tuple(keys(*options, "--threads", threads)) for threads in (1, 2, 4, 4)}) == 1


def random_members(rng, prefix, folders):
    """Samples with all that is odd about real shards, but whose headers are sound."""
    members, files = [], []
    for number in range(rng.choice([1, 3, 10, 30])):
        key = f"{prefix}{number:03}"
        for extension in rng.sample(["jpg", "cls", "txt", "tmp"], rng.randint(1, 4)):
            name = f"{rng.choice(folders)}{key}.{extension}"
            luck = rng.random()
            if luck < 0.08 and files:
                members.append(entry(name, tarfile.LNKTYPE, rng.choice(files)))
            elif luck < 0.10:
                members.append(entry(name, tarfile.SYMTYPE, "nowhere"))
            else:
                size = rng.choice([0, 10, 600, 5000, 20_000, 70_000 if luck > 0.9 else 1])
                members += [(name, rng.randbytes(size))] * (2 if luck < 0.12 else 1)
                files.append(name)
            if rng.random() < 0.1:
                members.append(rng.choice([f"._{key}.jpg", "README", entry("d", tarfile.DIRTYPE)]))
    return members


def random_dataset(rng, folders):
    suffix = rng.choice(["tar", "tar", "tgz"])
    names = []
    for shard in range(rng.randint(2, 4)):
        format = rng.choice([tarfile.PAX_FORMAT, tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT])
        parts = [random_members(rng, f"{shard}{c}", folders) for c in "ab"[: rng.randint(1, 2)]]
        data = b"".join(tar_bytes(members, format=format) for members in parts)
        names.append(
            write(f"s-{shard}.{suffix}", gzip.compress(data, 1) if suffix == "tgz" else data)
        )
    return names


def read(*options):
    """The samples, and the reports without the reader's own words about an empty result."""
    done = run("ls", "--json", "--on-error", "warn", "--uneven", "exact", *options)
    got = [json.loads(line) for line in done.out.splitlines()]
    reports = [
        line
        for line in done.err.splitlines()
        if not re.search("left nothing|none is part of a sample|from their start", line)
    ]
    return [(row["key"], json.dumps(row["fields"])) for row in got], reports


def read_by_plan(rng, source, options, can_jump):
    ranks = rng.choice([1, 1, 2, 3])
    options = [*options, "--shuffle", rng.choice(["none", "window", "global"][: 2 + can_jump])]
    options += ["--threads", rng.choice([1, 3]), "--batch-size", rng.choice([1, 4]), "--lanes", 6]
    results = [read(source, *options, "--rank", r, "--world-size", ranks) for r in range(ranks)]
    return [each for got, _ in results for each in got], [reports for _, reports in results]


@pytest.mark.parametrize("seed", range(int(os.environ.get("SHARDFEED_TEST_CASES", 60))))
def test_random_shards_faults_and_options_give_the_same_samples_and_reports(seed, server):
    rng = random.Random(seed)
    joins_folders = rng.random() < 0.4
    names = random_dataset(rng, ["images/", "labels/"] if joins_folders else [""])
    index("s-*.t*")
    options = [*TWO_FOLDERS] if joins_folders else []
    for choice in [
        ["--rename", r"\.txt$=.text"],
        ["--exclude", r"\.tmp$"],
        ["--include", rng.choice([r"[05]\.", r"\.(jpg|cls)$"])],
        ["--fields", rng.choice(["jpg", "jpg;txt,cls"])],
        ["--max-member-size", "60K"],
        ["--max-fields", 3],
    ]:
        options += choice if rng.random() < 0.25 else []
    if rng.random() < 0.3:
        os.remove(rng.choice(names))
    source = f"{server.url}/m.json" if rng.random() < 0.3 else "m.json"
    streamed, streamed_reports = read(source, *options, *STREAMED)
    planned, reports = read_by_plan(rng, source, options, names[0].endswith("tar"))
    assert sorted(planned) == sorted(streamed)

    # Each rank that needs a missing shard says so once. All else is said once in all.
    said = collections.Counter(report for own in reports for report in own)
    assert set(said) == set(streamed_reports)
    assert all(count == 1 for report, count in said.items() if "skipped the rest" not in report)
    assert all(len(own) == len(set(own)) for own in reports)


@pytest.mark.parametrize("seed", range(int(os.environ.get("SHARDFEED_TEST_CASES", 40))))
def test_a_damaged_header_is_reported_on_both_paths_and_no_sample_is_partial(seed):
    """A stream loses the rest of the shard. The offsets of a plain tar let a plan go on."""
    rng = random.Random(seed)
    joins_folders = rng.random() < 0.5
    names = random_dataset(rng, ["images/", "labels/"] if joins_folders else [""])
    index("s-*.t*")
    options = TWO_FOLDERS if joins_folders else []
    sound, _ = read("m.json", *options, *STREAMED)

    name, is_plain = rng.choice(names), names[0].endswith("tar")
    data = bytearray(
        Path(name).read_bytes() if is_plain else gzip.decompress(Path(name).read_bytes())
    )
    with tarfile.open(name, ignore_zeros=True) as tar:
        data[rng.choice(tar.getmembers()).offset + 100] ^= 1
    write(name, data if is_plain else gzip.compress(data, 1))
    manifest = json.loads(Path("m.json").read_text())
    for shard in manifest["shardlist"]:
        del shard["filesize"]
    write("m.json", json.dumps(manifest))

    streamed, streamed_reports = read("m.json", *options, *STREAMED)
    planned, reports = read_by_plan(rng, "m.json", options, is_plain)
    assert set(streamed) <= set(planned) <= set(sound) and len(planned) == len(set(planned))
    assert is_plain or set(planned) == set(streamed)
    for said in streamed_reports, [report for own in reports for report in own]:
        assert any(
            name in report and re.search("checksum|not another tar", report) for report in said
        )
