"""--save-state and --load-state. test_resume.c has the property tests."""

import gzip
import json
import os
import signal
from pathlib import Path

import pytest
from kit import counters, finish, index, keys, keys_of, make_shards, rows, run, start, write

SAVE, LOAD = ["--save-state", "state.json"], ["--load-state", "state.json"]
WINDOW = ["--shuffle", "window", "--shuffle-buffer", "4K", "--interleave", 2]


@pytest.mark.parametrize("shuffling", [[], WINDOW])
@pytest.mark.parametrize(
    "form",
    [
        "s-{0..3}.tar",
        "s-{0..3}.tgz",
        "pipe:cat s-{0..3}.tar",
        "URL/s-{0..3}.tar",
        "URL/s-{0..3}.tgz",
        "URL/m.json",
    ],
)
def test_a_run_with_restores_equals_an_unbroken_one(server, form, shuffling):
    make_shards("s", [25, 3, 40, 12])
    index("s-*.tar")
    for i in range(4):
        write(f"s-{i}.tgz", gzip.compress(Path(f"s-{i}.tar").read_bytes()))
    options = [form.replace("URL", server.url), "--batch-size", 4, *shuffling]
    got = rows(*options, "--limit", 0, *SAVE)
    for limit in [12, 16, 0, 32, "none", "none"]:
        got += rows(*options, "--limit", limit, *LOAD, *SAVE)
    assert got == rows(*options) and len(got) == 80


def test_standard_input_resumes_when_it_is_given_again():
    everything = make_shards("s", [9])
    data = Path("s-0.tar").read_bytes()
    assert keys("-", "--limit", 4, *SAVE, stdin=data) + keys("-", *LOAD, stdin=data) == everything


@pytest.mark.parametrize("shuffling", [[], WINDOW, ["--shuffle", "window"]])
def test_finished_shards_are_never_read_again(shuffling):
    everything = make_shards("s", [6, 2, 9, 1, 7, 5, 3, 8])
    options = ["s-{0..7}.tar", *shuffling]
    whole = keys(*options)
    for stop in range(3, len(whole), 4):
        make_shards("s", [6, 2, 9, 1, 7, 5, 3, 8])
        keys(*options, "--limit", stop, *SAVE)
        for shard in {key[1] for key in everything} - {key[1] for key in whole[stop:]}:
            os.remove(f"s-{shard}.tar")
        assert keys(*options, *LOAD) == whole[stop:]


def test_restoring_seeks(server, photos):
    for source in ["b/p-0.tar", f"{server.url}/b/p-0.tar"]:
        keys(source, "--limit", 45, *SAVE)
        after = counters(source, *LOAD, "--part-size", "64K")
        assert after["samples"] == 5
        assert max(after["bytes_read"], after["bytes_fetched"]) < os.path.getsize("b/p-0.tar") / 3


def test_rank_zeros_state_restores_any_topology():
    everything = make_shards("s", [50, 7, 33])
    options = [index("s-*.tar"), "--shuffle", "window"]
    split = ["--world-size", 4, "--batch-size", 3, "--limit", 9]
    got = [k for r in [3, 2, 1, 0] for k in keys(*options, "--rank", r, *split, *SAVE)]
    assert os.path.getsize("state.json") < 1024
    for rank in range(3):
        rest = rows(*options, "--rank", rank, "--world-size", 3, "--batch-size", 5, *LOAD)
        got += [row["key"] for row in rest if not row.get("padding")]
    assert sorted(got) == sorted(everything)


@pytest.mark.parametrize(
    "source, change, words",
    [
        ("s-*.tar", "--seed 1", "`seed` 0, and this run has 1"),
        ("s-*.tar", "--shuffle none", "`shuffle` window"),
        ("s-*.tar", "--shuffle-buffer 1M", "`shuffle-buffer`"),
        ("s-*.tar", "--rank 0 --world-size 2", "same topology"),
        ("s-*.tar", "--exclude x", "`exclude`"),
        ("s-*.tar", "--epoch 3", "`epoch` 0"),
        ("s-*.tar", "s-0.tar", "2 shards, and this has 3"),
        ("m.json", "--lanes 5", "`lanes` 192"),
        ("m.json", "--epoch-size 5", "`epoch-size`"),
        ("m.json", "--plan none", "by plan"),
    ],
)
def test_a_mismatch_names_what_changed(source, change, words):
    make_shards("s", [4, 4])
    index("s-*.tar")
    keys(source, "--shuffle", "window", "--limit", 3, *SAVE)
    before = Path("state.json").read_bytes()
    err = run("ls", source, "--shuffle", "window", *change.split(), *LOAD, *SAVE, status=2).err
    assert "state.json" in err and words in err
    assert Path("state.json").read_bytes() == before


def test_a_changed_dataset_is_refused_and_a_moved_one_accepted():
    everything = make_shards("d/s", [4, 4])
    keys("d", "--limit", 2, "--save-state", "streamed.json")
    keys(index("d", "d/m.json"), "--limit", 2, *SAVE)
    os.rename("d", "e")
    assert keys("e/m.json", *LOAD) == everything[2:]
    assert "`dataset-moved`" in run("ls", "e", "--load-state", "streamed.json", status=2).err
    assert keys("e", "--load-state", "streamed.json", "--dataset-moved") == everything[2:]
    make_shards("e/t", [5, 4])
    os.replace("e/t-0.tar", "e/s-0.tar")
    assert (
        "s-0.tar"
        in run("ls", "e/s-*.tar", "--load-state", "streamed.json", "--dataset-moved", status=1).err
    )
    assert "other counts" in run("ls", index("e/s-*.tar", "e/m.json"), *LOAD, status=2).err


def mutations(node):
    """The same JSON with one value changed."""
    yield from [None, -1, 2**62, "x"]
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            for value in mutations(node[key]):
                changed = node.copy()
                changed[key] = value
                yield changed


@pytest.mark.parametrize("source", ["s-*.tar", "m.json"])
def test_a_damaged_state_never_crashes_or_hangs(source):
    make_shards("s", [30, 2, 30])
    index("s-*.tar")
    options = [source, *WINDOW, "--batch-size", 4, "--threads", 1]
    keys(*options, "--limit", 22, *SAVE)
    text = Path("state.json").read_text()
    for broken in [text[:50], "", *map(json.dumps, list(mutations(json.loads(text)))[::3])]:
        write("state.json", broken)
        process = start("ls", *options, *LOAD)
        _, err = process.communicate(timeout=60)
        assert process.returncode in (0, 1, 2) and (err or not process.returncode), broken
    write("state.json", text.replace('"shardfeed_state":1', '"shardfeed_state":9'))
    assert "version 9" in run("ls", *options, *LOAD, status=1).err


def test_a_signal_or_an_error_leaves_a_state_to_go_on_from():
    everything = make_shards("s", [5, 5])
    source = "pipe:cat s-0.tar::pipe:test -e go && exec cat s-1.tar; echo >reached; exec sleep 600"
    os.mkfifo("reached")
    process = start("ls", source, "--threads", 1, *SAVE)
    Path("reached").read_text()
    process.send_signal(signal.SIGTERM)
    got = keys_of(finish(process, -signal.SIGTERM))
    write("go", "")
    assert got + keys(source, *LOAD) == everything

    os.rename("s-1.tar", "away")
    got = keys("s-{0..1}.tar", *SAVE, status=1)
    os.rename("away", "s-1.tar")
    assert got + keys("s-{0..1}.tar", *LOAD) == everything


def test_a_drawn_seed_comes_back_with_the_state():
    everything = make_shards("s", [40])
    options = [index("s-0.tar"), "--shuffle", "global", "--seed", "random"]
    assert sorted(keys(*options, "--limit", 15, *SAVE) + keys(*options, *LOAD)) == sorted(
        everything
    )


def test_an_error_does_not_add_a_batch_to_an_epoch_of_a_set_size():
    make_shards("s", [30, 30])
    options = ["s-{0..1}.tar", "--batch-size", 7, "--epoch-size", 56]
    whole = rows(*options)
    os.rename("s-1.tar", "away")
    got = rows(*options, *SAVE, status=1)
    os.rename("away", "s-1.tar")
    assert got + rows(*options, *LOAD) == whole
