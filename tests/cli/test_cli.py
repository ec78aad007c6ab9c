"""The command's own surface."""

import re
import zlib

import pytest
from kit import counters, make_shards, make_tar, rows, run


def test_version_and_help():
    assert re.fullmatch(r"shardfeed \d+\.\d+\.\d+\n", run("--version").out)
    assert "Examples:" in run("--help").out
    assert "Usage:" in run(status=2).err
    for command in ["shards", "ls", "bench"]:
        text = run(command, "--help").out
        assert f"  shardfeed {command} " in text and "--world-size" in text
        assert max(map(len, text.splitlines())) <= 100


@pytest.mark.parametrize(
    "words, message",
    [
        ("shrads a", "did you mean 'shards'"),
        ("ls a --batchsize 3", "did you mean `batch-size`"),
        ("ls a --jsno", "did you mean `json`"),
        ("ls a --limit", "needs a value"),
        ("ls a --fields --json", "needs a value"),
        ("ls a --limit=lots", "whole number"),
        ("ls a --repeat 3", "is a switch"),
        ("ls a --fields x --fields y", "once"),
        ("ls a -x", "two dashes"),
        ("ls", "name a source"),
        ("ls a --shuffle global", "shuffle=window"),
    ],
)
def test_bad_usage_exits_with_2_and_a_remedy(words, message):
    done = run(*words.split(), status=2)
    assert message in done.err and not done.out


def test_ls_as_json():
    make_tar("-a.tar", [("a.x", b"abc"), ("b.x", b"")])
    fields = {"x": {"size": 3, "crc32": zlib.crc32(b"abc")}}
    assert rows("--", "-a.tar")[0] == {"key": "a", "url": "-a.tar", "fields": fields}
    assert [row["batch"] for row in rows("--batch_size=1", "./-a.tar")] == [0, 1]


def test_bench_receives_every_samples_bytes():
    make_shards("s", [100, 50])
    got = counters("s-*.tar")
    assert (got["samples"], got["bytes"], got["batches"], got["shards"]) == (150, 150, 3, 2)
    assert got["probe"] == 150 * 2 * ord("1")
    assert got["samples_per_s"] == pytest.approx(150 / got["seconds"], rel=0.05)
    assert "150 samples from 2 shards" in run("bench", "s-*.tar").out
