"""Stores that throttle, fail or are late, and the number of requests. bench/stores.py has the
rates."""

import itertools
import json
import re
import signal
import threading
from pathlib import Path

import pytest
from kit import counters, finish, index, keys, make_shards, make_tar, run, samples, start, write
from stand_ins import error


@pytest.mark.parametrize(
    "status, code", [(429, ""), (503, "SlowDown"), (400, "ThrottlingException")]
)
def test_each_way_of_saying_slow_down_is_retried(server, status, code):
    everything, refusals = make_shards("s", [1] * 3), itertools.count()

    def behave(request):
        refuses = request.name == "s-1.tar" and next(refusals) < 4
        return error(request, status, code) if refuses else request.serve()

    server.behave = behave
    assert keys(f"{server.url}/s-{{0..2}}.tar", "--threads", 1) == everything


def test_a_burst_of_refusals_is_followed_by_one_request_at_a_time(server, photos):
    """Each request is refused if another is being served."""

    def behave(request):
        if not request.name.endswith(".tar"):
            return request.serve()
        if not busy.acquire(blocking=False):
            refused.append(request.path)
            return request.reply(429)
        server.stopping.wait(0.004)
        busy.release()
        return request.serve()

    busy, refused = threading.Lock(), []
    server.behave = behave
    options = [index(photos), "--shuffle", "global"]
    assert samples(f"{server.url}/{options[0]}", *options[1:]) == samples(*options)
    assert 0 < len(refused) < 150


@pytest.mark.parametrize("how", ["streamed", "by plan", "one thread", "listing"])
def test_an_outage_is_reported_while_it_lasts(server, photos, how):
    def behave(request):
        is_down = request.name.endswith(".tar") or request.query
        return request.reply(503, headers={"Retry-After": 300}) if is_down else request.serve()

    server.behave = behave
    sources = {"by plan": f"{server.url}/{index(photos)}", "listing": "s3://b/*.tar"}
    threads = 1 if how == "one thread" else 2
    process = start("ls", sources.get(how, f"{server.url}/{photos}"), "--threads", threads)
    line = process.stderr.readline()
    assert "HTTP 503; still trying" in line and "10 minutes" in line and server.url in line
    process.terminate()
    finish(process, status=-signal.SIGTERM)


@pytest.mark.parametrize("cut", [None, 100])
def test_a_late_range_is_asked_for_again_from_where_it_stopped(server, photos, cut):
    def behave(request):
        if request.headers["Range"].startswith("bytes=1331200-") and not late.is_set():
            late.set()
            return request.serve(cut=cut, how="stall") if cut else server.stopping.wait()
        return request.serve()

    late = threading.Event()
    server.behave = behave
    options = ["--part-size", "100K", "--stall-timeout", "none", "--connections", 4]
    assert samples(f"{server.url}/b/p-0.tar", *options) == samples("b/p-0.tar")
    asked = [request.headers["Range"].partition("-")[0] for request in server.log]
    assert asked.count(f"bytes={1331200 + (cut or 0)}") >= (1 if cut else 2)


def test_reading_in_order_takes_long_ranges_and_a_large_sample_many(server):
    make_tar("v.tar", [("a.x", bytes(17 << 20))])
    assert counters(f"{server.url}/v.tar")["requests"] == 2
    assert counters(f"{server.url}/{index('v.tar')}")["requests"] > 16


def large_manifest(samples_each, copies):
    """One shard, named many times with queries that the server ignores."""
    make_shards("s", [samples_each])
    manifest = json.loads(Path(index("s-0.tar")).read_text())
    (shard,) = manifest["shardlist"]
    shard.pop("offsets", None)
    manifest["shardlist"] = [shard | {"url": f"s-0.tar?{copy}"} for copy in range(copies)]
    return write("m.json", json.dumps(manifest))


@pytest.mark.parametrize("shuffle", ["window", "global"])
def test_offsets_cost_one_request_for_a_visit_to_a_shard(server, shuffle):
    url = f"{server.url}/{large_manifest(500, 17_000)}"
    options = ["--shuffle", shuffle, "--lanes", 4, "--shuffle-buffer", "100K", "--threads", 1]
    assert len(keys(url, *options, "--limit", 4)) == 4
    offsets = [request.path for request in server.log if ".idx" in request.path]
    assert len(offsets) == len(set(offsets)) >= 4


def test_more_ranks_than_lanes_get_a_warning_with_options_that_end_it(server):
    options = [f"{server.url}/{large_manifest(500, 200)}", "--shuffle", "window"]
    options += ["--world-size", 512, "--rank", 3]
    warning = run("plan", *options).err
    assert "2.7 times" in warning and "2.7 times" in run("ls", *options, "--limit", 1).err
    advice = [f"--{each}" for each in re.findall(r"`(\S+=\S+)`", warning)]
    assert advice == ["--lanes=512", "--shuffle-buffer=1280M"]
    assert not run("plan", *options, *advice).err
    got = counters(*options, *advice)
    assert got["bytes_fetched"] < 1.2 * 1024 * got["samples"] + Path("m.json").stat().st_size
