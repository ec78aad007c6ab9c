"""Shards over HTTP: nginx for what works, and our own server for what goes wrong."""

import base64
import gzip
import itertools
import os
import random
import signal
import tarfile
import time
import zipfile
import zlib
from pathlib import Path

import pytest
from kit import (
    counters,
    entry,
    finish,
    index,
    keys,
    make_shards,
    make_tar,
    rows,
    run,
    samples,
    start,
    until,
    write,
)

SMALL_PARTS = ["--part-size", "200K"]


@pytest.mark.parametrize(
    "options",
    ["--threads 1", "--part-size 4K --connections 3", "--threads 8 --connections 1 --part-size 99K"]
    + ["--shuffle window --part-size 100K --connections 2"],
)
@pytest.mark.parametrize("folder", ["", "whole/"])
def test_nginx_gives_what_the_files_give_with_or_without_ranges(nginx, photos, options, folder):
    assert samples(f"{nginx[0]}/{folder}{photos}", *options.split()) == samples(
        photos, *options.split()
    )


def test_connections_are_used_again(nginx, photos):
    samples(f"{nginx[0]}/{photos}", "--connections", 2, "--part-size", "50K")
    connections = [line.split()[0] for line in Path("access.log").read_text().splitlines()]
    assert len(connections) > 80 and len(set(connections)) <= 5


def test_compressed_shards_zips_links_and_odd_names_work_remotely(nginx, photos):
    write("a b.tgz", gzip.compress(Path("b/p-0.tar").read_bytes()))
    make_tar("l.tar", [("a.x", bytes(900_000)), "b.x", entry("c.x", tarfile.LNKTYPE, "a.x")])
    with zipfile.ZipFile("z.zip", "w") as archive:
        archive.writestr("a.x", random.randbytes(500_000))
        archive.writestr("b.x", "b")
    for name in ["a b.tgz", "l.tar", "z.zip"]:
        assert samples(f"{nginx[0]}/{name}", *SMALL_PARTS) == samples(name)
    assert "empty" in run("ls", f"{nginx[0]}/{write('e.tar', '')}", status=1).err


def test_large_unwanted_fields_are_not_fetched(server):
    make_tar("v.tar", [m for i in range(4) for m in [f"{i}.cls", (f"{i}.mp4", bytes(3_000_000))]])
    got = counters(f"{server.url}/v.tar", "--fields", "cls", "--part-size", "16K")
    assert got["samples"] == 4 and sum(server.sent) < 1_500_000


def test_tls_is_verified(nginx, photos):
    url = f"{nginx[1]}/{photos}"
    assert "`ca-file`" in run("ls", url, status=1).err
    assert samples(url, "--ca-file", "cert") == samples(photos)
    assert len(keys(url, env={"SSL_CERT_FILE": "cert"})) == 150
    assert "plain HTTP" in run("ls", f"{nginx[1]}/down/a", "--ca-file", "cert", status=1).err


@pytest.mark.parametrize("how", ["close", "reset", "stall"])
@pytest.mark.parametrize("ranges", [True, False])
def test_with_a_connection_cut_every_few_hundred_kilobytes_the_output_is_the_same(
    server, photos, how, ranges
):
    rng, reach = random.Random(0), {}

    def behave(request):
        # Without ranges each try starts again from the top, so it must get further to help.
        before = 0 if ranges else reach.get(request.name, 0)
        reach[request.name] = before + rng.randrange(150_000, 400_000)
        request.serve(ranges=ranges, cut=reach[request.name], how=how)

    server.behave = behave
    options = ["--shuffle", "window", "--stall-timeout", 0.3 if how == "stall" else 60]
    assert samples(f"{server.url}/{photos}", *options) == samples(photos, *options)
    assert len(server.log) >= 12
    if ranges and how == "close":
        assert sum(server.sent) == sum(path.stat().st_size for path in Path("b").iterdir())


@pytest.mark.parametrize("code", [408, 429, 500, 502, 503])
def test_a_transient_failure_is_retried(server, photos, code):
    calls = itertools.count()
    server.behave = lambda r: r.serve() if next(calls) % 3 else r.reply(code, "try later")
    assert samples(f"{server.url}/{photos}", *SMALL_PARTS) == samples(photos)


@pytest.mark.parametrize("header", [{"Retry-After": 1}, {"RateLimit": '"resolvers";r=0;t=1'}])
def test_a_wait_that_the_server_asks_for_is_honoured(server, header):
    make_tar("a.tar", ["a.x"])
    times = []

    def behave(request):
        times.append(time.monotonic())
        return request.serve() if times[1:] else request.reply(429, headers=header)

    server.behave = behave
    assert counters(f"{server.url}/a.tar")["retries"] == 1
    assert times[1] - times[0] >= 1


def test_retries_run_out(server):
    server.behave = lambda request: request.reply(503)
    message = run("ls", f"{server.url}/a.tar", "--retries", 2, status=1).err
    assert "HTTP 503, after 2 retries" in message and len(server.log) == 3
    assert "connection failed" in run("ls", "http://127.0.0.1:1/a.tar", status=1).err


@pytest.mark.parametrize(
    "code, cause", [(401, "credentials"), (403, "expired"), (404, "not found")]
)
def test_a_refusal_fails_at_once_without_its_secrets(server, code, cause):
    server.behave = lambda request: request.reply(code, f"{request.path} {request.headers}")
    url = server.url.replace("//", "//me:hunter2@") + "/a.tar?x=1&sig=hunter2%2Fb"
    message = run("ls", url, "--header", "X-Key: hunter2", status=1).err
    assert f"HTTP {code}" in message and cause in message and "hunter2" not in message
    (request,) = server.log
    assert request.path == "/a.tar?x=1&sig=hunter2%2Fb" and request.headers["X-Key"] == "hunter2"
    assert request.headers["Authorization"] == "Basic " + base64.b64encode(b"me:hunter2").decode()


@pytest.mark.parametrize("proof", ["etag", "length"])
def test_an_object_that_changes_while_it_is_read_is_an_error(server, photos, proof):
    data = Path("b/p-0.tar").read_bytes()
    write("new", data[:-1] + b"x" if proof == "etag" else data + bytes(512))
    headers = {} if proof == "etag" else {"ETag": None}
    server.behave = lambda r: r.serve(
        "new" if server.log[1:] else None, headers=headers, cut=99_999
    )
    assert "changed on the server" in run("ls", f"{server.url}/b/p-0.tar", status=1).err


def test_a_body_of_unknown_length_is_read_to_its_end(server, photos):
    headers = {"Content-Length": None, "Connection": "close"}
    server.behave = lambda request: request.serve(ranges=False, headers=headers)
    assert samples(f"{server.url}/{photos}") == samples(photos)


@pytest.mark.parametrize("proof", [{}, {"ETag": None}])
def test_a_body_of_unknown_length_is_resumed_only_with_proof(server, photos, proof):
    def behave(request):
        if server.log[1:]:
            return request.serve(cut=200_000)
        chunk = b"%x\r\n%s" % (30_000, Path("b/p-0.tar").read_bytes()[:30_000])
        etag = f'"{zlib.crc32(Path("b/p-0.tar").read_bytes())}"'
        headers = {"Content-Length": None, "Transfer-Encoding": "chunked", "ETag": etag, **proof}
        request.close_connection = True
        return request.reply(200, chunk, headers)

    server.behave = behave
    if proof:
        assert "no ETag or length" in run("ls", f"{server.url}/b/p-0.tar", status=1).err
    else:
        assert samples(f"{server.url}/b/p-0.tar") == samples("b/p-0.tar")


def test_retries_run_out_behind_a_redirect_too(server):
    server.behave = lambda r: r.reply(429 if r.name == "cdn" else 302, headers={"Location": "/cdn"})
    assert "HTTP 429" in run("ls", f"{server.url}/a", "--retries", 1, status=1).err
    assert len(server.log) == 3


def test_mirrors_do_not_weaken_retries(server):
    make_tar("one/a.tar", ["a.x"])
    server.behave = lambda r: r.reply(503) if len(server.log) < 5 else r.serve()
    write("a.yaml", f"buckets: ['{server.url}/one', gone]\ndatasets: [{{shards: a.tar}}]")
    assert keys("a.yaml") == ["a"]
    server.behave = lambda request: request.reply(503, headers={"Retry-After": 600})
    make_tar("gone/a.tar", ["mirrored.x"])
    assert keys("a.yaml") == ["mirrored"]


def test_a_manifest_comes_from_any_mirror_and_keeps_its_retries(server):
    everything = make_shards("one/s", [2])
    index("one/s-0.tar", "one/m.json")
    write("a.yaml", f"buckets: ['{server.url}/one', two]\ndatasets: [{{shards: m.json}}]")
    server.behave = lambda r: r.reply(503) if len(server.log) < 5 else r.serve()
    assert keys("a.yaml", "--plan", "none") == keys("a.yaml") == everything
    os.rename("one", "two")
    server.behave = lambda request: request.reply(503, headers={"Retry-After": 600})
    assert keys("a.yaml", "--plan", "none") == keys("a.yaml") == everything
    os.remove("two/m.json")
    server.behave = lambda request: request.reply(404)
    message = run("ls", "a.yaml", status=1).err
    assert "one/m.json" in message and "two/m.json" in message


def test_a_mirror_with_other_bytes_is_not_spliced_in(server):
    for folder in "12":
        make_tar(f"{folder}/a.tar", [("a.x", folder.encode() * 90_000)])
    server.behave = lambda r: r.reply(404) if server.log[1:] else r.serve(cut=30_000)
    write("a.yaml", f"buckets: ['{server.url}/1', '2']\ndatasets: [{{shards: a.tar}}]")
    assert keys("a.yaml", status=1) == []


def test_credentials_follow_a_redirect_only_on_the_same_host(server, new_server, photos):
    other = new_server()

    def behave(request):
        target = f"{other.url}/b/p-0.tar" if request.name == "near" else "/near"
        request.reply(302, "moved", {"Location": target})

    server.behave = behave
    url = server.url.replace("//", "//me:hunter2@") + "/start"
    assert samples(url, "--header", "X-Key: hunter2", *SMALL_PARTS) == samples("b/p-0.tar")
    assert [request.headers["X-Key"] for request in server.log] == ["hunter2"] * 2
    assert not [r for r in other.log if "X-Key" in r.headers or "Authorization" in r.headers]


def test_a_redirects_target_may_expire(server, photos):
    def behave(request):
        ticket = str(len(server.log) // 6)
        if "ticket" not in request.query:
            return request.reply(307, headers={"Location": f"{request.path}?ticket={ticket}"})
        return request.serve() if request.query["ticket"] == ticket else request.reply(403)

    server.behave = behave
    got = samples(f"{server.url}/b/p-0.tar", "--part-size", "50K", "--connections", 1)
    assert got == samples("b/p-0.tar")


def test_reading_by_plan_repeats_a_redirect_only_when_it_has_expired(server, photos):
    def behave(request):
        ticket = f"a {len(server.log) // 100}"
        if request.query.get("ticket") == ticket or not request.name.endswith(".tar"):
            return request.serve()
        if request.query:
            return request.reply(403)
        return request.reply(
            302, headers={"Location": f"{server.url}{request.path}?ticket={ticket}"}
        )

    server.behave = behave
    options = [index(photos), "--shuffle", "global", "--threads", 1]
    assert samples(f"{server.url}/{options[0]}", *options[1:]) == samples(*options)
    assert sum(request.path.endswith(".tar") for request in server.log) == 2 * 3


@pytest.mark.parametrize(
    "target, words", [("/again", "over and over"), ("file:///a", "other than")]
)
def test_a_bad_redirect_is_an_error(server, target, words):
    server.behave = lambda request: request.reply(302, headers={"Location": target})
    assert words in run("ls", f"{server.url}/a", status=1).err


def test_a_header_cannot_smuggle_another(server):
    for header in ["A: 1\r\nB: 2", "no colon"]:
        assert "header" in run("ls", f"{server.url}/a", "--header", header, status=2).err
    assert not server.log


def test_a_proxy_is_used(server):
    url = f"http://127.0.0.1:1/{make_tar('a.tar', ['a.x'])}"
    assert keys(url, env={"http_proxy": server.url}) == keys(url, "--proxy", server.url) == ["a"]
    assert [request.path for request in server.log] == [url] * 2


@pytest.mark.parametrize("failure", ["at once", "in the middle"])
def test_mirrors_fail_over(server, new_server, photos, failure):
    def behave(request):
        first = request.headers["Range"].startswith("bytes=0-") and failure == "in the middle"
        return (
            request.serve(cut=300_000, headers={"ETag": '"mine"'}) if first else request.reply(500)
        )

    server.behave = behave
    datasets = f"datasets: [{{shards: '{photos}'}}]"
    write("a.yaml", f"buckets: ['{server.url}', '{new_server().url}']\n{datasets}")
    assert samples("a.yaml", "--retries", 1) == samples(write("b.yaml", datasets))


def test_a_spec_from_a_network_finds_its_shards_but_may_not_run_commands(server, photos):
    write("b/a.yaml", "datasets: [{shards: '$SPEC_DIR/p-1.tar'}]")
    assert rows(f"{server.url}/b/a.yaml?v=1")[0]["url"] == f"{server.url}/b/p-1.tar"
    write("b/a.yaml", "datasets: [{shards: '{p,p}ipe:touch ran; cat b/p-1.tar'}]")
    assert "trust-remote-specs" in run("ls", f"{server.url}/b/a.yaml", status=1).err
    assert not os.path.exists("ran")
    assert len(keys(f"{server.url}/b/a.yaml", "--trust-remote-specs")) == 100


def test_urls_can_be_rewritten(server, photos):
    env = {"GOPEN_REWRITE": f"other:=x;data://={server.url}/b/;s3://local/=b/;"}
    assert (
        samples("data://p-{0..2}.tar", env=env)
        == samples("s3://local/*.tar", env=env)
        == samples(photos)
    )
    assert rows("data://p-0.tar", env=env)[0]["url"] == "data://p-0.tar"


@pytest.mark.parametrize("waiting", ["stall", "backoff"])
def test_a_signal_ends_a_wait_for_the_network(server, photos, waiting):
    stall, backoff = dict(cut=9, how="stall"), dict(headers={"Retry-After": 500})
    server.behave = lambda r: r.serve(**stall) if waiting == "stall" else r.reply(503, **backoff)
    process = start("ls", f"{server.url}/{photos}", "--stall-timeout", "none")
    until(lambda: server.sent)
    process.terminate()
    finish(process, status=-signal.SIGTERM)
