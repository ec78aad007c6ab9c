"""shardfeed.Writer, as a producer and as a maker of datasets."""

import json
import os
import signal
import sys
import warnings

import numpy as np
import pytest
from kit import ROOT, keys, run

import shardfeed
import shardfeed.wds as wds
from shardfeed import DataWarning, Loader, UsageError, Writer


def publish(count, pattern="q/a-%02d.tar", **options):
    with Writer(pattern, **{"max_count": 1} | options) as writer:
        for number in range(count):
            writer.write({"__key__": f"k{number}", "cls": number})
    return writer


def files():
    return sorted(name for name in os.listdir("q") if name[0] != ".")


def test_values_are_encoded_by_extension_and_read_back():
    pixels = np.arange(48, dtype=np.uint8).reshape(4, 4, 3)
    sample = {"cls": np.int16(-7), "txt": "é", "a.npy": pixels.T, "b.npy": [1.5], "png": pixels}
    sample |= {"json": {"a": np.float32(0.5)}, "b.json": "[1]", "txt.gz": "z", "bin": b"\0"}
    with Writer("a-%d.tar", manifest="auto") as writer:
        writer.write({"__key__": 12, "__url__": "elsewhere", **sample})
    (got,) = Loader("a.json", decode=True)
    assert (got["__key__"], writer.shard_count, writer.sample_count) == ("12", 1, 1)
    for name in ("cls", "txt", "a.npy", "b.npy", "png", "txt.gz"):
        assert np.array_equal(got[name], sample[name]), name
    (raw,) = Loader("a.json")
    assert (json.loads(raw["json"]), raw["b.json"], raw["bin"]) == ({"a": 0.5}, b"[1]", b"\0")


@pytest.mark.parametrize(
    "fields, message",
    [
        ({"cls": 1.5}, "float as the field 'cls' of 'k'"),
        ({"what": object()}, "no encoder"),
        ({"json": "plain words"}, "field 'json'"),
        ({"jpg": "a/path.jpg"}, "field 'jpg'"),
        ({"npy": [object()]}, "field 'npy'"),
        ({"__key__": None, "cls": 1}, "no `__key__`"),
        ({"__key__": "a.b", "cls": 1}, "dot"),
    ],
)
def test_a_refused_sample_leaves_the_writer_usable(fields, message):
    with Writer("a.tar") as writer:
        with pytest.raises(UsageError, match=message):
            writer.write({"__key__": "k"} | fields)
        writer.write({"__key__": "good", "cls": 1})
    assert keys("a.tar") == ["good"]
    with pytest.raises(UsageError, match="closed"):
        writer.write({})


def test_an_exception_discards_the_open_shard_with_a_warning():
    with pytest.warns(DataWarning, match="discarded 1 samples"), pytest.raises(KeyError):
        with Writer("q/a-%d.tar", max_count=2, renumber=True) as writer:
            for label in (1, 2, 3):
                writer.write({"cls": label})
            raise KeyError
    assert (files(), writer.sample_count) == (["a-0.tar"], 2)


def test_back_pressure_warns_and_ctrl_c_interrupts_it():
    messages = []

    def interrupt_once(message, *_):
        messages.append(str(message))
        if len(messages) == 1:
            os.kill(os.getpid(), signal.SIGINT)

    with warnings.catch_warnings(action="always"), pytest.raises(KeyboardInterrupt):
        warnings.showwarning = interrupt_once
        publish(6, max_count=2, max_waiting=2, wait_warning=0.01)
    assert "there are 2 waiting" in messages[0] and "`retain`" in messages[0]
    assert "discarded 1 samples" in messages[-1]
    assert files() == ["a-00.tar", "a-01.tar"]


def test_a_restarted_producer_never_reuses_a_number():
    publish(2)
    with pytest.raises(shardfeed.ExistsError):
        publish(1)
    os.rename("q/a-01.tar", "q/a-01.tar._done_")
    publish(1, first_shard="auto")
    assert len(list(Loader("q", mode="unlink", poll=None))) == 2
    os.remove("q/a-01.tar._done_")
    with Writer("q/a-%02d.tar", first_shard="auto") as other:
        other.write({"__key__": "other", "cls": 0})
        publish(1, first_shard="auto")
    assert files() == ["a-03.tar", "a-04.tar"]


def test_first_shard_auto_adds_to_a_manifest():
    publish(2, manifest="auto")
    publish(1, manifest="auto", first_shard="auto")
    assert keys("q/a.json") == ["k0", "k1", "k0"]


def test_retain_keeps_the_newest_and_a_reader_finishes_a_retired_shard():
    publish(2)
    os.rename("q/a-00.tar", "q/a-00.tar._bad_")
    with Loader("q", mode="resample", threads=1, poll=None) as loader:
        samples = iter(loader)
        assert next(samples)["__key__"] == "k1"
        publish(1, "q/a-%03d.tar")
        publish(5, first_shard="auto", retain=2)
        assert files() == ["a-00.tar._bad_", "a-000.tar", "a-05.tar", "a-06.tar"]
        assert {next(samples)["__key__"] for _ in range(12)} == {"k0", "k3", "k4"}
    with pytest.raises(UsageError, match="manifest"):
        publish(1, retain=1, manifest="auto")


def test_a_claim_that_is_retired_before_it_is_opened_is_still_read():
    publish(3)
    with Loader("q", mode="unlink", threads=1, interleave=3, poll=None) as loader:
        samples = iter(loader)
        first = next(samples)["__key__"]
        publish(1, first_shard="auto", retain=1)
        assert files() == ["a-03.tar"]
        assert sorted([first, *(each["__key__"] for each in samples)]) == ["k0", "k0", "k1", "k2"]


def test_the_drop_in_warns_when_it_replaces_a_shard():
    publish(1)
    with pytest.warns(DataWarning, match="replacing q/a-00.tar"):
        wds.ShardWriter("q/a-%02d.tar", verbose=0).close()


def test_the_example_trains_on_all_that_is_produced():
    python = os.environ.get("INTERPRETER", sys.executable)
    lines = run(ROOT / "examples/daemons.py", 2200, program=python).out.splitlines()
    assert lines[-1] == "trained on 2200 samples"
    assert float(lines[-2].split()[-1]) < float(lines[0].split()[-1]) / 2
