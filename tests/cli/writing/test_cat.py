"""shardfeed cat."""

import json
import subprocess
import tarfile
from pathlib import Path

import pytest
from kit import (
    COMMAND,
    keys,
    make_tar,
    run,
    sample,
    samples,
    tar_bytes,
    write,
)
from packing import contents, members


def test_cat_reshards_filters_renames_and_recompresses(nginx):
    make_tar("a.tar", [f"{i}.{name}" for i in range(7) for name in ["jpeg", "cls", "bin"]])
    options = [
        "--rename",
        r"\.jpeg$=.jpg",
        "--exclude",
        "^3",
        "--fields",
        "jpg,cls",
        "--shuffle",
        "window",
    ]
    run("cat", "a.tar", *options, "-o", f"{nginx[0]}/b-%d.tar.zst", "--max-count", 4)
    assert samples(f"{nginx[0]}/b.json") == samples("a.tar", *options)
    assert [each["nsamples"] for each in json.loads(Path("b.json").read_text())["shardlist"]] == [
        4,
        2,
    ]
    assert samples("-", stdin=run("cat", "a.tar", "-o", "-").stdout) == samples("a.tar")


def test_sort_regroups_members_that_are_not_neighbours():
    make_tar("a.tar", ["1.b", "0.b", "2.a", "0.a", "1.a", "2.b"])
    make_tar("b.tar", ["0.a", "9.a", "0.b", "9.a"])
    assert "0.b" in members("a.tar") and "cat --sort" in run("ls", "a.tar").err
    options = ["--sort", "--fields", "a,b", "--on-error", "warn", "--max-count", 3]
    done = run("cat", "a.tar", "b.tar", "-o", "c-%d.tar", *options)
    assert "came back" not in done.err and "b.tar" in done.err
    assert samples("c.json") == [sample(k, {n: f"{k}.{n}".encode() for n in "ab"}) for k in "0120"]


@pytest.mark.parametrize("order", [[], ["--shuffle"]])
def test_keys_that_repeat_are_refused_or_renumbered(order):
    for name in "ab":
        make_tar(f"{name}.tar", [(f"{i}.txt", f"{name}{i}".encode()) for i in range(3)])
    command = ["cat", "a.tar", "b.tar", "-o", "m.tar", *order]
    err = run(*command, status=1).err
    assert ("a.tar: offset" in err or "b.tar: offset" in err) and "`renumber`" in err
    assert not contents("m*")
    run(*command, "--renumber")
    assert keys("m.json") == [f"{i:09}" for i in range(6)]
    assert sorted(members("m.tar").values()) == b"a0 a1 a2 b0 b1 b2".split()


def test_a_key_may_come_again_in_the_next_shard():
    make_tar("a.tar", [("0.bin", bytes(9000))])
    run("cat", "a.tar", "a.tar", "a.tar", "-o", "m-%d.tar", "--max-size", "16K")
    assert keys("m.json") == ["0"] * 3


def test_errors_name_standard_output_and_a_missing_key():
    make_tar("a.tar", ["0.txt"])
    with open("/dev/full", "wb") as full:
        done = subprocess.run(
            [COMMAND, "cat", "a.tar", "-o", "-"], stdout=full, stderr=subprocess.PIPE
        )
    assert done.returncode == 1 and b"shardfeed: standard output: cannot write" in done.stderr
    err = run("inspect", "a.tar", "--key", "nope", status=1).err
    assert "a.tar: no sample has the key 'nope'" in err


def test_sort_gives_no_part_of_a_sample_that_an_error_cost():
    make_tar("a.tar", ["0.txt", "0.txt", "1.txt", "0.cls", "1.cls"])
    names = [f"{i}.{field}" for field in ["txt", "cls"] for i in "234"]
    write("b.tar", tar_bytes(names, format=tarfile.USTAR_FORMAT)[: 5 * 1024 + 100])
    make_tar("c.tar", ["5.txt", "5.cls"])
    done = run("cat", "{a,b,c,b}.tar", "--sort", "--on-error", "warn", "-o", "m.tar")
    assert list(members("m.tar")) == ["1.txt", "1.cls", "5.txt", "5.cls"]
    assert "b.tar: skipped the 3 samples before the error" in done.err
