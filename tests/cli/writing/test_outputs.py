"""What pack and cat write: names, compression, manifests, overwriting and failures."""

import json
import os
import random
import signal
import subprocess
from pathlib import Path

import pytest
from kit import (
    finish,
    keys,
    make_shards,
    run,
    sample,
    samples,
    start,
    until,
    write,
)
from packing import contents, make_files, members


def test_it_refuses_to_overwrite_unless_told():
    make_files("a.txt", "b.txt")
    run("pack", "in", "-o", "s-%d.tar", "--max-count", 1)
    before = contents("s*")
    assert "`overwrite`" in run("pack", "in", "-o", "s-%d.tar", status=1).err
    os.remove("s-0.tar")
    assert (
        "s-1.tar"
        in run("pack", "in", "-o", "s-%d.tar", "--max-count", 1, "--manifest", "none", status=1).err
    )
    assert contents("s*") == {name: data for name, data in before.items() if name != "s-0.tar"}
    assert "s-1.tar is left from before" in run("pack", "in", "-o", "s-%d.tar", "--overwrite").err
    assert keys("s.json") == ["a", "b"]
    assert "being read" in run("cat", "s.json", "-o", "./s-%d.tar", "--overwrite", status=2).err


def test_an_interrupted_run_leaves_no_output():
    make_shards("s", [9])
    process = start("cat", "s-0.tar::pipe:exec sleep 600", "-o", "out/%d.tar", "--max-count", 2)
    until(Path("out/3.tar.idx").exists)
    process.send_signal(signal.SIGINT)
    finish(process, -signal.SIGINT)
    assert not os.listdir("out")


@pytest.mark.parametrize("suffix", ["gz", "zst", "xz", "bz2", "lz4"])
def test_a_flipped_bit_in_a_compressed_shard_is_noticed(suffix):
    payload, shard = random.Random(0).randbytes(700_000), Path(f"a.tar.{suffix}")
    write("in/a.bin", payload)
    run("pack", "in", "-o", shard)
    data = bytearray(shard.read_bytes())
    assert samples("a.json") == [sample("a", {"bin": payload})]
    assert json.loads(Path("a.json").read_text())["shardlist"][0]["filesize"] == len(data)
    data[len(data) // 2] ^= 1
    shard.write_bytes(data)
    assert "damaged" in run("ls", shard, status=1).err


def test_a_long_zstd_window_is_not_called_damage():
    write("c.jsonl.zst", subprocess.check_output(["zstd", "--long=31"], input=b'"a"\n'))
    err = run("pack", "c.jsonl.zst", "-o", "a.tar", status=1).err
    assert "pipe:zstd -dc --long=31" in err and "damaged" not in err
    run("pack", "pipe:zstd -dc --long=31 c.jsonl.zst", "-o", "a.tar")
    assert members("a.tar") == {"lines/000000001.txt": b"a"}


def accept_puts(server, refused="\0"):
    def behave(request):
        if request.command != "PUT":
            return request.serve()
        if refused in request.name:
            return request.reply(403)
        write(request.name, request.body)
        return request.reply(201)

    server.behave = behave


@pytest.mark.parametrize("remote", [False, True])
def test_a_failed_overwrite_leaves_a_manifest_that_readers_refuse(server, remote):
    accept_puts(server)
    make_files(*[f"{i}.txt" for i in range(6)])
    folder = f"{server.url}/o" if remote else "o"
    command = ["pack", "in", "-o", f"{folder}/t-%d.tar", "--max-count", 2, "--overwrite"]
    run(*command)
    before = contents("o/*")
    make_files("0.TXT")
    run(*command, status=1)
    assert contents("o/*") == before
    os.rename("in/0.TXT", "in/5.TXT")
    assert "marked as unfinished" in run(*command, status=1).err
    assert "has not finished" in run("ls", f"{folder}/t.json", status=1).err
    os.remove("in/5.TXT")
    run(*command)
    assert contents("o/*") == before


@pytest.mark.parametrize(
    "command",
    [
        "pack v.jsonl -o v.jsonl",
        "pack link.jsonl -o v.jsonl",
        "pack in -o in/out/t-%d.tar",
        "pack in -o in/a.tar",
        "cat t.json -o t_%d.tar --limit 1",
        "cat spec.yaml -o t_%d.tar --limit 1",
        "cat t-0.tar -o x.tar --manifest ./t.json",
    ],
)
def test_no_input_is_overwritten(command):
    make_files("a.json", "b.txt")
    write("v.jsonl", '"a"\n')
    os.symlink("v.jsonl", "link.jsonl")
    write("spec.yaml", "datasets:\n  - shards: t.json\n")
    run("pack", "in", "-o", "t-%d.tar")
    run("pack", "in", "-o", "in/out/t-%d.tar")
    before = contents("**/*.*")
    assert "being read" in run(*command.split(), "--overwrite", status=2).err
    assert contents("**/*.*") == before


@pytest.mark.parametrize(
    "pattern, advice",
    [
        ("k.json", "manifest"),
        ("x-{0..3}.tar", "%06d"),
        ("x-*.tar", "%06d"),
        ("my%20data/t.tar", "'%20d' is plain text, write it as %%"),
    ],
)
def test_a_pattern_that_would_mislead_is_refused(pattern, advice):
    make_files("a.txt")
    assert advice in run("pack", "in", "-o", pattern, status=2).err
    assert os.listdir() == ["in"]


@pytest.mark.parametrize("name", ["v1.2.tar", "v1.2.tar.gz", "v1.2.tgz", "v1.2"])
def test_a_lone_shards_manifest_loses_only_its_suffix(name):
    make_files("a.txt")
    run("pack", "in", "-o", name, "--max-count", "none", "--max-size", "none")
    assert keys("v1.2.json") == ["a"]


@pytest.mark.parametrize("query, listed", [("?sig=hush", ""), ("?v=1", "?v=1")])
def test_every_put_has_the_query_and_no_secret_is_stored(server, query, listed):
    accept_puts(server)
    make_files("cat/a.txt")
    done = run("pack", "in", "--class-folders", "-o", f"{server.url}/my%%20data/t-%d.tar{query}")
    assert [each.path for each in server.log if each.method == "PUT"] == [
        f"/my%20data/{name}{query}"
        for name in ["t-0.tar", "t-0.tar.idx", "t.classes.txt", "t.json"]
    ]
    (shard,) = json.loads(Path("my data/t.json").read_text())["shardlist"]
    assert shard["url"] == f"t-0.tar{listed}" and "hush" not in done.err


def test_there_is_no_manifest_without_its_list_of_classes(server):
    accept_puts(server, refused="classes")
    make_files("cat/a.txt")
    err = run("pack", "in", "--class-folders", "-o", f"{server.url}/t-%d.tar", status=1).err
    assert "t.classes.txt" in err and not Path("t.json").exists()


@pytest.mark.parametrize("output", ["-", "pipe:cat > in/pc.tar"])
def test_a_pipe_gets_no_list_of_classes(output):
    make_files("cat/a.txt")
    assert "no list of classes" in run("pack", "in", "--class-folders", "-o", output).err
    assert not contents("**/*classes*")


def test_first_shard_keeps_the_manifests_earlier_shards():
    make_files("a.txt", "b.txt", "c.txt")
    make_files("z.txt", folder="more")
    run("pack", "in", "-o", "t-%d.tar", "--max-count", 1)
    for first, expected in [(3, "abcz"), (2, "abz")]:
        run("pack", "more", "-o", "t-%d.tar", "--first-shard", first, "--overwrite")
        assert keys("t.json") == list(expected)
    done = run("pack", "more", "-o", "t-%d.tgz", "--first-shard", 3, "--overwrite")
    assert "leaves out earlier shards" in done.err
