"""The cache, with real processes."""

import collections
import contextlib
import fcntl
import json
import os
import random
import re
import resource
import signal
import time
from pathlib import Path

import pytest
from kit import counters, finish, index, keys, make_tar, run, samples, start, until, write

CACHE = ["--cache-dir", "cache"]


def entries(suffix=""):
    return sorted(Path("cache").glob(f"*/*{suffix}"))


def total_size():
    """Entries grow only under the folder's lock, so this is one moment's total."""
    os.makedirs("cache/shardfeed-v1", exist_ok=True)
    folder, total = os.open("cache/shardfeed-v1", os.O_RDONLY), 0
    fcntl.flock(folder, fcntl.LOCK_EX)
    for path in entries():
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size
    os.close(folder)
    return total


def make_even_shards(name, count):
    for i in range(count):
        make_tar(f"{name}-{i}.tar", [(f"{name}{i}.x", bytes([i]) * 99_000)])
    return f"{name}-{{0..{count - 1}}}.tar", os.path.getsize(f"{name}-0.tar")


def test_a_warm_cache_works_with_the_server_gone(server, photos):
    spec = write("a.yaml", "datasets: [{shards: 's3://b/p-*.tar'}]")
    listing = "".join(f"<Key>p-{i}.tar</Key>" for i in range(3))
    listing = f"<ListBucketResult>{listing}</ListBucketResult>"
    server.behave = lambda request: (
        request.reply(200, listing) if request.query else request.serve()
    )
    cold = samples(f"{server.url}/{spec}", env={"WDS_CACHE": "cache"})
    assert sorted(cold) == sorted(samples(photos)) and len(entries(".whole")) == 5
    server.stop()
    assert samples(f"{server.url}/{spec}", *CACHE, "--retries", 0) == cold
    assert "the cache's copy" in run("ls", "s3://b/p-*.tar", *CACHE, "--retries", 0).err


def test_offsets_are_cached_although_a_scan_removes_their_new_file(server):
    manifest = index(make_tar("a.tar", ["a.x", "b.x"]))
    url, offsets = f"{server.url}/{manifest}", Path("a.tar.idx").read_bytes()
    keys(url, *CACHE)
    (entry,) = [path for path in entries(".whole") if path.read_bytes() == offsets]
    partial = entry.rename(entry.with_suffix(".partial"))
    server.log.clear()
    with partial.open() as scan:
        fcntl.flock(scan, fcntl.LOCK_EX)
        reader = start("ls", url, *CACHE)
        until(lambda: any(request.path.endswith(".idx") for request in server.log))
        time.sleep(0.05)
        partial.unlink()
    finish(reader)
    server.stop()
    assert keys(url, *CACHE, "--retries", 0) == ["a", "b"]


def test_entries_are_named_from_the_whole_identity_and_show_no_secret(server, new_server):
    other = new_server()
    other.behave = lambda request: request.serve(request.query.get("v", "c") + "/p.tar")
    for name in "abcd":
        make_tar(f"{name}/p.tar", [f"{name}.x"])
    urls = [f"{server.url}/{{a,b}}/p.tar", f"{other.url}/a/p.tar{{,?v=d}}", "pipe:cat {b,a}/p.tar"]
    assert keys(*urls, *CACHE) == keys(*urls, *CACHE) == list("abcdba")
    assert keys("s3://a/p.tar", *CACHE) == ["a"]
    assert keys("s3://a/p.tar", *CACHE, env={"AWS_ENDPOINT_URL": other.url}) == ["c"]
    signed = server.url.replace("//", "//me:hunter2@") + "/a/p.tar?X-Amz-Signature=hunter2"
    assert counters(signed, "a/p.tar", *CACHE)["cache_hits"] == 1
    assert len(entries()) == 6
    assert all(re.fullmatch(r"[0-9a-f]{8}-[0-9a-f]{64}\.whole", path.name) for path in entries())


@pytest.mark.parametrize("threads", [1, 2])
def test_samples_flow_during_the_download_and_an_early_stop_publishes_nothing(
    server, photos, threads
):
    server.behave = lambda request: request.serve(cut=500_000, how="stall")
    assert len(keys(f"{server.url}/b/p-0.tar", *CACHE, "--limit", 3, "--threads", threads)) == 3
    assert entries() == []


def test_what_is_damaged_or_incomplete_does_not_stay_in_the_cache(server, photos):
    write("page.tar", "<html>")
    write("cut.tar", Path("b/p-0.tar").read_bytes()[:700_000])
    for source in [f"{server.url}/page.tar", f"{server.url}/cut.tar", "pipe:cat b/p-0.tar; false"]:
        run("ls", source, *CACHE, status=1)
        assert entries() == []
    keys(f"{server.url}/b/p-0.tar", *CACHE)
    os.truncate(entries()[0], 5000)
    run("ls", f"{server.url}/b/p-0.tar", *CACHE, status=1)
    assert len(keys(f"{server.url}/b/p-0.tar", *CACHE)) == 50


def test_eight_processes_some_killed_fetch_each_shard_about_once(server):
    source, _ = make_even_shards("s", 30)
    server.behave = lambda request: server.stopping.wait(0.03) or request.serve()

    def launch(number):
        options = ["--json", "--shuffle", "window", "--seed", number, "--interleave", 1]
        options += ["--threads", 2]
        return start("ls", f"{server.url}/{source}", *CACHE, *options)

    processes, rng = [launch(number) for number in range(8)], random.Random(0)
    for step in range(3):
        until(lambda: len(server.log) >= 4 + 6 * step)  # noqa: B023
        victim = processes.pop(rng.randrange(len(processes)))
        victim.kill()
        victim.communicate()
    expected = {key: fields["x"][1] for key, fields in samples(source)}
    for process in processes:
        rows = [json.loads(line) for line in finish(process).splitlines()]
        assert {row["key"]: row["fields"]["x"]["crc32"] for row in rows} == expected
    fetches = collections.Counter(request.path for request in server.log)
    assert len(fetches) == 30 and sum(fetches.values()) <= 30 + 3 * 4  # four lanes each
    assert len(entries()) == len(entries(".whole")) == 30


def test_a_reader_that_is_not_reading_does_not_block_others(server):
    make_tar("big.tar", [f"{i:0200d}.x" for i in range(4000)])
    stuck = start("ls", f"{server.url}/big.tar", *CACHE, "--threads", 1, "--part-size", "64K")
    stuck.stdout.readline()
    got = counters(f"{server.url}/big.tar", *CACHE, "--stall-timeout", "none")
    assert (got["samples"], got["cache_hits"], got["requests"]) == (4000, 1, 0)
    finish(stuck)


def test_a_download_that_has_stopped_does_not_block_others(server, photos):
    server.behave = lambda r: r.serve() if server.log[1:] else r.serve(cut=99, how="stall")
    stuck = start("ls", f"{server.url}/b/p-0.tar", *CACHE, "--stall-timeout", "none")
    until(lambda: server.sent)
    assert len(keys(f"{server.url}/b/p-0.tar", *CACHE, "--stall-timeout", 0.5)) == 50
    stuck.terminate()
    finish(stuck, status=-signal.SIGTERM)


@pytest.mark.parametrize("shuffle", ["none", "window"])
def test_a_cache_of_half_the_data_gives_half_the_hits_in_every_epoch(server, shuffle):
    source, size = make_even_shards("s", 20)
    options = [f"{server.url}/{source}", *CACHE, "--cache-size", 10 * size, "--shuffle", shuffle]
    assert [counters(*options, "--epoch", e)["cache_hits"] for e in range(3)] == [0, 10, 10]


@pytest.mark.parametrize("layout", ["d{}/x.tar", "d/{:x}f1.tar"])
def test_half_a_cache_gives_half_the_hits_when_shards_differ_by_folder_or_hash(server, layout):
    urls = [f"{server.url}/{make_tar(layout.format(i), ['a.x'])}" for i in range(7, 13)]
    options = [*urls, *CACHE, "--cache-size", 3 * 10240]
    assert [counters(*options)["cache_hits"] for _ in range(4)] == [0, 3, 3, 3]


def test_a_listing_and_a_shard_of_one_name_are_kept_apart(server):
    make_tar("b/p[1].tar", ["a.x"])
    listing = "<ListBucketResult><Key>p[1].tar</Key></ListBucketResult>"
    server.behave = lambda r: r.reply(200, listing) if r.query else r.serve()
    assert keys("s3://b/p[1].tar", *CACHE) == ["a"]


def test_a_new_dataset_displaces_an_idle_one_but_never_other_files(server):
    (old, size), (new, _) = make_even_shards("old", 5), make_even_shards("new", 5)
    keys(f"{server.url}/{old}", *CACHE)
    theirs = [write("cache/a.tar", bytes(size)), write("cache/shardfeed-v1/b.whole", "")]
    options = [*CACHE, "--cache-size", 6 * size]
    assert [counters(f"{server.url}/{new}", *options)["cache_hits"] for _ in "12"] == [0, 5]
    assert total_size() == 6 * size and all(map(os.path.exists, theirs))


@pytest.mark.parametrize("reader", ["{url}/", "pipe:cat "])
def test_the_limit_applies_across_processes(server, reader):
    sources = [make_even_shards(name, 15)[0] for name in "abcd"]
    env = {**os.environ, "WDS_CACHE": "cache", "WDS_CACHE_SIZE": "700000"}
    processes = [start("ls", reader.format(url=server.url) + each, env=env) for each in sources]
    while any(process.poll() is None for process in processes):
        assert total_size() <= 700_000
        time.sleep(0.003)
    assert [len(finish(process).splitlines()) for process in processes] == [15] * 4
    assert 400_000 < total_size() <= 700_000


@pytest.mark.parametrize("reader", ["{url}/", "pipe:cat "])
@pytest.mark.parametrize("trouble", ["too large", "cannot write", "not a folder"])
def test_a_shard_that_cannot_be_cached_is_streamed_with_one_warning(
    server, photos, reader, trouble
):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_200_000, 1_200_000))
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)

    if trouble == "not a folder":
        write("cache", "")
    options = ["--cache-size", "1M"] if trouble == "too large" else []
    source = reader.format(url=server.url) + photos
    process = start("ls", "--json", source, *CACHE, *options, preexec_fn=limit_files)
    out, err = process.communicate(timeout=120)
    assert out.replace(reader.format(url=server.url), "") == run("ls", "--json", photos).out
    assert err.count("without the cache") == 1 and entries() == []


def disk_taken():
    return sum(path.stat().st_blocks * 512 for path in entries())


def test_reading_by_plan_takes_only_the_disk_that_it_fills(server, photos):
    options = [f"{server.url}/{index(photos)}", *CACHE, "--shuffle", "global", "--threads", 1]
    assert counters(*options, "--limit", 1, "--batch-size", 1)["bytes_fetched"] * 2 > disk_taken()
    assert samples(*options, "--cache-size", "1M") == samples("m.json", "--shuffle", "global")
    assert 800_000 < disk_taken() <= (1 << 20) + 4096 * len(entries())


@pytest.mark.parametrize("total", [None, b"", (10**9).to_bytes(8, "little")])
def test_a_large_cache_keeps_its_limit_whatever_became_of_its_total(server, total):
    """With this many entries, most are stored or refused without a scan of the folder."""
    make_tar("a.tar", ["a.x"])
    options = [*CACHE, "--cache-size", 40 * 10240]
    for name in ["old", "new"]:
        server.behave = lambda request: request.serve("a.tar")
        assert len(keys(f"{server.url}/{name}-{{1..60}}.tar", *options)) == 60
        assert total_size() == 40 * 10240
        if total is not None:
            write("cache/shardfeed-v1.total", total)
    assert counters(f"{server.url}/new-{{1..60}}.tar", *options)["cache_hits"] == 40
