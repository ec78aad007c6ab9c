"""Reading by plan: equal batches, damage, remote shards, and shardfeed plan."""

import collections
import gzip
import json
import os
import tarfile
from pathlib import Path

import pytest
from kit import (
    counters,
    index,
    keys,
    make_shards,
    make_tar,
    patch_header,
    rows,
    run,
    samples,
    write,
)

SHUFFLES = ["none", "window", "global"]


def ranks_of(source, ranks, *options):
    return [rows(source, "--rank", r, "--world-size", ranks, *options) for r in range(ranks)]


def sizes(got):
    return list(collections.Counter(row["batch"] for row in got).values())


def real(everyone):
    return sorted(row["key"] for got in everyone for row in got if not row.get("padding"))


@pytest.mark.parametrize("shuffling", SHUFFLES)
def test_uneven_decides_how_an_epoch_ends(shuffling):
    everything = sorted(make_shards("s", [30, 1, 0, 19]))
    options = [index("s-*.tar"), 4, "--batch-size", 4, "--shuffle", shuffling]
    padded = ranks_of(*options)
    assert [sizes(got) for got in padded] == [[4, 4, 4, 1]] * 4 and real(padded) == everything
    dropped = ranks_of(*options, "--uneven", "drop")
    assert [sizes(got) for got in dropped] == [[4, 4, 4]] * 4 and len(set(real(dropped))) == 48
    exact = ranks_of(*options, "--uneven", "exact")
    assert sum(map(len, exact)) == 50 and real(exact) == everything


def test_one_shard_feeds_64_ranks():
    everything = make_shards("s", [150])
    everyone = ranks_of(
        index("s-0.tar"), 64, "--batch-size", 2, "--shuffle", "window", "--threads", 1
    )
    assert {tuple(sizes(got)) for got in everyone} == {(2, 1)}
    assert real(everyone) == sorted(everything)


@pytest.mark.parametrize("shuffling", SHUFFLES)
def test_damage_is_reported_and_replaced_so_that_counts_stay_equal(shuffling):
    everything = make_shards("s", [20, 20, 20])
    index("s-*.tar")
    write("s-0.tar", patch_header(Path("s-0.tar").read_bytes(), 5 * 1024, 124, b"zz"))
    os.remove("s-2.tar")
    options = ["--batch-size", 3, "--shuffle", shuffling]
    assert "s-" in run("ls", "m.json", *options, status=1).err
    everyone = ranks_of("m.json", 2, *options, "--on-error", "skip")
    assert [sizes(got) for got in everyone] == [[3] * 10] * 2
    assert real(everyone) == sorted(set(everything[:40]) - {"s0-5"})
    assert counters("m.json", *options, "--on-error", "skip")["skipped_samples"] == 21
    warnings = run("ls", "m.json", *options, "--on-error", "warn").err.splitlines()
    assert len(warnings) == 2


def test_where_counts_cannot_be_equal_one_warning_names_both_remedies():
    make_shards("s", [3, 5])
    split = ["--rank", 0, "--world-size", 2, "--batch-size", 2]
    (warning,) = run("ls", "s-*.tar", *split).err.splitlines()
    assert "`epoch-size`" in warning and "shardfeed index" in warning
    assert not run("ls", index("s-*.tar"), *split).err


def test_compressed_shards_get_equal_batches_and_say_what_they_cannot_do():
    everything = make_shards("s", [30, 7])
    for i in range(2):
        write(f"s-{i}.tgz", gzip.compress(Path(f"s-{i}.tar").read_bytes()))
    everyone = ranks_of(index("s-*.tgz"), 3, "--batch-size", 4, "--shuffle", "window")
    assert [sizes(got) for got in everyone] == [[4, 4, 4, 1]] * 3
    assert real(everyone) == sorted(everything)
    assert "from their start" in run("ls", "m.json", "--rank", 0, "--world-size", 3).err
    assert "`shuffle=window`" in run("ls", "m.json", "--shuffle", "global", status=2).err
    assert keys(index("pipe:cat s-{0..1}.tar", "p.json")) == everything


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("shuffling", SHUFFLES)
def test_remote_shards_give_what_local_ones_do(server, photos, shuffling, threads):
    options = ["--shuffle", shuffling, "--threads", threads, "--lanes", 4]
    expected = samples(index(photos, "b/m.json"), *options)
    assert samples(f"{server.url}/b/m.json", *options) == expected
    assert samples("s3://b/m.json", "--anonymous", *options) == expected


def test_a_rank_fetches_only_its_own_runs_and_the_cache_keeps_them(server, photos):
    index(photos, "b/m.json")
    options = [f"{server.url}/b/m.json", "--shuffle", "window", "--lanes", 6, "--cache-dir", "c"]
    options += ["--rank", 1, "--world-size", 3, "--batch-size", 4]
    first = counters(*options)
    assert first["requests"] == len(server.log)
    again = counters(*options)
    assert first["bytes_fetched"] < 1.2 * first["bytes"]
    assert again["probe"] == first["probe"] and again["bytes_fetched"] < 10_000


def test_remote_shards_can_be_indexed_and_need_no_offsets(server, photos):
    index(f"{server.url}/{photos}", "m.json", "--offsets-dir", "idx")
    expected = samples(photos)
    assert samples("m.json") == expected
    for path in Path("idx").iterdir():
        path.unlink()
    assert "cannot be kept" in run("ls", "m.json").err
    assert samples("m.json") == expected


def test_dropped_connections_and_a_server_without_ranges_change_nothing(server, photos):
    options = ["--shuffle", "window", "--lanes", 3]
    expected = samples(index(photos, "b/m.json"), *options)
    server.behave = lambda request: request.serve(cut=200_000)
    assert samples(f"{server.url}/b/m.json", *options) == expected
    server.behave = lambda request: request.serve(ranges=False)
    assert samples(f"{server.url}/b/m.json", *options) == expected


def test_a_mix_keeps_its_weights_and_reports_repeats():
    make_shards("a", [300])
    make_shards("b", [20])
    sets = [
        f"{{name: {n}, shards: {index(n + '-0.tar', n + '.json')}, weight: {w}}}"
        for n, w in ["a3", "b1"]
    ]
    write("mix.yaml", f"exhausted: repeat\ndatasets: [{', '.join(sets)}]")
    for shuffling in SHUFFLES:
        got = collections.Counter(keys("mix.yaml", "--shuffle", shuffling))
        assert collections.Counter(got.values()) == {1: 300, 5: 20}
    assert "'b' has run out" in run("ls", "mix.yaml").err
    assert counters("mix.yaml")["repeated"] == 80


@pytest.mark.parametrize("shuffling", SHUFFLES)
@pytest.mark.parametrize("more", [[], ["--uneven", "drop"], ["--epoch-size", 77]])
def test_plan_foretells_what_each_rank_gets_without_reading(shuffling, more):
    make_shards("s", [30, 2, 11, 4])
    options = ["--batch-size", 4, "--shuffle", shuffling, "--epoch", 1, *more]
    everyone = ranks_of(index("s-*.tar"), 3, *options)
    for path in Path().glob("s-*"):
        path.unlink()
    lines = run("plan", "m.json", "--world-size", 3, "--json", *options).out.splitlines()
    for got, told in zip(everyone, map(json.loads, lines), strict=True):
        own = [row for row in got if not row.get("padding")]
        assert (told["samples"], told["batches"]) == (len(got), len(sizes(got)))
        assert (told["shards"], told["padding"]) == (
            len({row["url"] for row in own}),
            len(got) - len(own),
        )
        assert told["bytes"] > 1024 * len(own)
    lines = run(
        "plan", "m.json", "--world-size", 3, "--json", "--batch", 2, *options
    ).out.splitlines()
    told = [f"s{each['shard']}-{each['ordinal']}" for each in map(json.loads, lines)]
    assert told == [row["key"] for got in everyone for row in got if row["batch"] == 2]


def test_plan_says_what_it_can_of_a_streamed_source():
    done = run("plan", "s-{0..4}.tar", "--world-size", 2)
    assert [line.split()[:3] for line in done.out.splitlines()[1:]] == [
        ["0", "3", "?"],
        ["1", "2", "?"],
    ]
    assert "shardfeed index" in done.err


@pytest.mark.parametrize("shuffling", SHUFFLES)
def test_a_wiped_member_is_reported(shuffling):
    members = [(f"{i}.{e}", b"x" * n) for i in range(10) for e, n in [("cls", 1), ("jpg", 3000)]]
    data = Path(make_tar("a.tar", members, format=tarfile.USTAR_FORMAT)).read_bytes()
    index("a.tar")
    write("a.tar", data[:14848] + bytes(3584) + data[14848 + 3584 :])
    err = run("ls", "m.json", "--shuffle", shuffling).err
    assert "wiped" in err and "14848" in err


def test_the_cache_never_joins_two_versions_of_a_shard(server):
    def write_version(byte):
        make_tar("a.tar", [(f"{i}.bin", byte * 300_000) for i in range(8)])
        return samples(index("a.tar"))

    old = write_version(b"a")
    options = [f"{server.url}/m.json", "--cache-dir", "c", "--threads", 1]
    keys(*options, "--limit", 1)
    new = write_version(b"b")
    done = run("ls", *options, "--on-error", "warn")
    assert "has changed" in done.err and old != new
    assert samples(*options) == new


def test_no_rank_gets_half_a_sample_from_a_stale_remote_shard(server):
    names = [f"{i:02}.bin" for i in range(40)]
    index(make_tar("a.tar", [(name, bytes(40_000)) for name in names]))
    names[21] = "20.cls"
    make_tar("a.tar", [(name, bytes(40_000)) for name in names])
    for rank in range(2):
        done = run("ls", f"{server.url}/m.json", "--rank", rank, "--world-size", 2, status=1)
        assert "stale" in done.err and "20\t" not in done.out


def test_options_that_leave_nothing_are_reported():
    make_shards("s", [5])
    assert "left nothing" in run("ls", index("s-0.tar"), "--exclude", ".").err
    assert "for ever" in run("ls", "m.json", "--exclude", ".", "--epoch-size", "1e18", status=1).err
