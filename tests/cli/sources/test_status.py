"""shardfeed status, and what check says of a watched directory."""

import json
import os
import signal

from kit import finish, make_shards, make_tar, run, start, write


def status():
    return json.loads(run("status", "q", "--json").out)


def test_each_state_is_counted_and_a_claims_owner_is_shown_alive_and_dead():
    make_tar("q/big.tar", [(f"{'k' * 90}{i}.x", b"") for i in range(2000)])
    reader = start("ls", "q", "--mode", "keep", "--rank", 1, "--world-size", 2)
    reader.stdout.readline()
    for name, size in [("a.tar", 3), ("b.tar", 4), ("c.tar._done_", 5), ("d.txt", 6)]:
        write(f"q/{name}", bytes(size))
    os.utime("q/a.tar", (0, os.stat("q/b.tar").st_mtime - 7200))
    seen = status()
    assert (seen["waiting"]["shards"], seen["waiting"]["bytes"], seen["done"]["bytes"]) == (2, 7, 5)
    assert (
        7200 <= seen["waiting"]["oldest_age_seconds"] < 7400
        and seen["bad"]["oldest_age_seconds"] is None
    )
    (claim,) = seen["claims"]
    assert (claim["name"], claim["pid"], claim["alive"]) == ("big.tar", reader.pid, True)
    assert claim["owner"].startswith("rank 1 on ")
    reader.kill()
    finish(reader, status=-signal.SIGKILL)
    before = sorted(os.listdir("q"))
    lines = [line.split() for line in run("status", "q").out.splitlines()]
    assert lines[1] == ["waiting", "2", "7", "B", "2.0", "h"]
    assert lines[-1][:2] == [str(reader.pid), "no"]
    assert sorted(os.listdir("q")) == before
    assert "missing" in run("status", "missing", status=1).err


def test_the_live_view_follows_the_directory():
    os.mkdir("q")
    view = start("status", "q", "--live", "--json", "--poll", 0.01)
    assert json.loads(view.stdout.readline())["waiting"]["shards"] == 0
    write("q/a.tar", b"")
    assert any(json.loads(line)["waiting"]["shards"] for line in view.stdout)
    view.terminate()
    finish(view, status=-signal.SIGTERM)


def test_check_mentions_the_shards_that_were_set_aside():
    make_shards("q/s", [1])
    write("q/b.tar._bad_", b"damaged")
    report = json.loads(run("check", "q", "--json").out)
    assert report["warnings"] == 1 and "'b.tar._bad_'" in report["problems"][0]["message"]
    assert "b.tar._bad_" in run("check", "q", "--pattern", "*._bad_", status=1).out
    os.remove("q/s-0.tar")
    assert "'b.tar._bad_'" in run("check", "q", status=1).err
