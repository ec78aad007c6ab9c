"""Loader, Dataset and open(), with NumPy alone."""

import gc
import itertools
import json
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest
from kit import BUILD, ROOT, finish, index, keys, make_shards, make_tar, run, start, write

import shardfeed
from shardfeed import Loader


def keys_in(items):
    return [key for item in items for key in np.atleast_1d(item["__key__"])]


@pytest.fixture
def shards():
    for shard, size in enumerate([13, 2, 25]):
        make_tar(f"s-{shard}.tar", [(f"{shard}-{i}.cls", b"%d" % i) for i in range(size)])
    index("s-*.tar")
    return "s-{0..2}.tar"


def test_it_gives_what_the_command_does_from_any_form_of_source(shards):
    expected = keys(shards, "--shuffle", "window", "--seed", 3)
    for source in [shards, sorted(Path().glob("*.tar")), ["s-{0,1}.tar", b"s-2.tar"], Path(".")]:
        assert keys_in(Loader(source, shuffle="window", seed=3)) == expected
    assert sorted(keys_in(Loader({"datasets": [{"shards": shards}]}))) == sorted(expected)
    assert next(iter(Loader(shards))) == {"__key__": "0-0", "__url__": "s-0.tar", "cls": b"0"}


def test_each_loop_is_an_epoch_and_a_peek_costs_none(shards):
    loader = Loader("m.json", shuffle="global", batch_size=7)
    epochs = [keys("m.json", "--shuffle", "global", "--epoch", epoch) for epoch in range(3)]
    next(iter(loader))
    assert [keys_in(loader) for _ in range(2)] == epochs[:2] and loader.epoch == 2
    loader.set_epoch(0)
    assert keys_in(loader) == epochs[0] and len(loader) == 6
    assert loader.counters["samples"] == 127
    with pytest.raises(TypeError, match="manifest"):
        len(Loader(shards))


def test_an_endless_stream_carries_on_from_loop_to_loop(shards):
    expected = keys(shards, "--repeat", "--limit", 50)
    loader = Loader(shards, repeat=True)
    assert [next(iter(loader))["__key__"] for _ in range(50)] == expected
    loader = Loader(shards, epoch_size=25)
    assert [key for e in range(2) for key in (loader.set_epoch(e), keys_in(loader))[1]] == expected


def add_square(sample):
    return sample | {"square": np.full(sample["cls"] % 3 + 1, sample["cls"] ** 2)}


def is_kept(sample):
    return sample["cls"] % 4 != 1


@pytest.mark.parametrize("source", ["s-{0..2}.tar", "m.json"])
@pytest.mark.parametrize("batch_size", [0, 4])
def test_python_callbacks_keep_resume_exact(shards, source, batch_size):
    def fresh():
        options = {"shuffle": "window", "batch_size": batch_size, "decode": True}
        return Loader(source, filter=is_kept, map=add_square, **options)

    def told(item):
        return keys_in([item]), item["square"].tolist()

    loader = fresh()
    whole = [told(item) for _ in range(2) for item in loader]
    assert sum(len(names) for names, _ in whole) == 2 * 30
    loader, got = fresh(), []
    while loader.epoch < 2:
        item = next(iter(loader), None)
        got += [told(item)] if item else []
        state = json.loads(json.dumps(loader.state_dict()))
        loader = fresh()
        loader.load_state_dict(state)
    assert got == whole


def test_an_exception_from_a_callback_comes_through_and_spoils_no_state(shards):
    for callback in ["filter", "map"]:
        loader = Loader(shards, **{callback: lambda sample: 1 / (int(sample["cls"]) - 3)})
        with pytest.raises(ZeroDivisionError):
            list(loader)
        resumed = Loader(shards)
        resumed.load_state_dict(loader.state_dict())
        assert keys_in(resumed) == keys(shards)[3:]
        with pytest.raises(RuntimeError, match="StopIteration"):
            list(Loader(shards, **{callback: lambda sample: next(iter(()))}))


def test_errors_fit_the_built_in_ones_and_carry_their_place(shards):
    with pytest.raises(FileNotFoundError) as missing:
        list(Loader("nothing.tar"))
    assert missing.value.url == "nothing.tar" and missing.value.errno == 2
    with pytest.raises(ValueError, match="did you mean `batch_size`"):
        Loader(shards, batchsize=3)
    make_tar("bad.tar", [("a.cls", b"1"), ("b.cls", b"x")])
    with pytest.raises(shardfeed.FormatError) as bad:
        list(Loader("bad.tar", decode=True))
    again = pickle.loads(pickle.dumps(bad.value))
    assert (again.url, again.offset, again.member) == ("bad.tar", 2048, "b")
    with pytest.warns(shardfeed.DataWarning, match="skipped this sample") as seen:
        assert keys_in(Loader("bad.tar", decode=True, on_error="warn")) == ["a"]
    assert seen[0].filename == __file__


WAITER = """
import shardfeed, sys
loader = shardfeed.Loader(sys.argv[1], threads=int(sys.argv[2]), **eval(sys.argv[3]))
try:
    for sample in loader:
        print(sample["__key__"], flush=True)
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("wait", ["pipe", "server", "directory"])
def test_ctrl_c_interrupts_any_wait(server, wait, threads):
    make_shards("q/s", [1])
    server.behave = lambda request: request.serve(cut=10, how="stall")
    source, options = {
        "pipe": ("q/s-0.tar::pipe:exec sleep 600", {}),
        "server": (f"q/s-0.tar::{server.url}/q/s-0.tar", {"stall_timeout": None}),
        "directory": ("q", {"mode": "keep"}),
    }[wait]
    process = start("-c", WAITER, source, threads, options, program=sys.executable)
    assert process.stdout.readline() == "s0-0\n"
    process.send_signal(signal.SIGINT)
    assert finish(process) == "interrupted\n"


def test_a_wait_lets_other_threads_run_and_close_the_loader():
    os.mkfifo("started")
    loader = Loader("pipe:echo >started; exec sleep 600")
    closer = threading.Thread(target=lambda: (Path("started").read_text(), loader.close()))
    closer.start()
    with pytest.raises(shardfeed.CancelledError):
        list(loader)
    closer.join()


def test_a_watched_shard_stays_until_the_caller_is_past_its_last_sample():
    make_shards("q/s", [2])
    with Loader("q", mode="unlink", poll=None) as loader:
        assert [len(os.listdir("q")) for _ in loader] == [1, 1]
    assert not os.listdir("q")


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_loader_and_a_dataset_work_in_a_child_process(shards, method):
    loader, dataset = Loader(shards, batch_size=5, threads=1), shardfeed.Dataset("m.json")
    next(iter(loader))
    with multiprocessing.get_context(method).Pool(1) as pool:
        assert [keys_in(each) for each in pool.map(list, [loader, dataset])] == [keys(shards)] * 2


def test_epochs_leave_no_descriptor_thread_or_object_behind(shards):
    def held():
        for _ in range(20):
            list(Loader("m.json", batch_size=3, decode=True, filter=is_kept, shuffle="window"))
        gc.collect()
        return len(os.listdir("/proc/self/fd")), threading.active_count(), sys.getallocatedblocks()

    held()
    before, after = held(), held()
    assert after[:2] == before[:2] and after[2] < before[2] + 100


def test_a_dataset_is_indexable(shards):
    shardfeed.index(shards, "n.json")
    dataset = shardfeed.Dataset("n.json", decode=True)
    assert (
        len(dataset) == 40
        and dataset[14]["__key__"] == "1-1"
        and dataset[np.int64(-1)]["cls"] == 24
    )
    with pytest.raises(IndexError):
        dataset[40]


def test_open_reads_and_writes_any_scheme(nginx):
    for url in ["d/a.txt", f"{nginx[0]}/b.txt"]:
        with shardfeed.open(url, "w") as file:
            file.write("é\n" * 100_000)
        assert next(iter(shardfeed.open(url, "r"))) == "é\n"
        with shardfeed.open(url) as file:
            assert (file.seek(-3, 2), file.read()) == (299_997, "é\n".encode())
    assert shardfeed.open("pipe:echo hi").read() == b"hi\n"
    with pytest.raises(FileExistsError):
        shardfeed.open("d/a.txt", "xb")


@pytest.mark.parametrize("mode, data", [("w", "new"), ("wb", b"new")])
def test_a_write_that_does_not_finish_leaves_the_old_file(mode, data):
    write("a", "old")
    with pytest.raises(KeyError), shardfeed.open("a", mode) as file:
        file.write(data)
        raise KeyError
    with pytest.warns(shardfeed.DataWarning, match="never closed"):
        shardfeed.open("a", mode).write(data)
    assert os.listdir() == ["a"] and Path("a").read_text() == "old"


def test_the_package_has_the_command(shards):
    assert run("-m", "shardfeed", "shards", shards, program=sys.executable).out.count(".tar") == 3
    assert "no command" in run("-m", "shardfeed", "sl", program=sys.executable, status=2).err


def test_the_numpy_example_and_the_readmes_loop_train():
    run("build/demo/train-%02d.tar", 3000, program=BUILD / "examples/make_dataset")
    log = run(ROOT / "examples/train_numpy.py", "build/demo", program=sys.executable).out
    losses = [float(line.split()[-1]) for line in log.splitlines()]
    assert losses[-1] < losses[0] / 1.5
    index("build/demo", "build/demo/train.json")
    code = (ROOT / "README.md").read_text().split("```python\n")[1].split("```")[0]
    assert "(64, 32, 32, 3)" in run("-c", code, program=sys.executable).out


def test_taking_every_item_ends_the_epoch_without_asking_for_more(shards):
    loader = Loader("m.json", shuffle="global", batch_size=7)
    for epoch in range(2):
        got = keys_in(itertools.islice(loader, len(loader)))
        assert got == keys("m.json", "--shuffle", "global", "--epoch", epoch)


def test_an_endless_stream_keeps_its_place_and_its_seed_through_an_exception(shards):
    calls = itertools.count()
    with pytest.warns(shardfeed.DataWarning, match="drew the seed"):
        loader = Loader(
            shards,
            repeat=True,
            shuffle="window",
            seed="random",
            map=lambda s: s | {"x": 1 / (next(calls) - 5)},
        )
    expected = keys(shards, "--shuffle", "window", "--seed", loader.state_dict()["seed"])
    with pytest.raises(ZeroDivisionError):
        list(loader)
    with pytest.warns(shardfeed.DataWarning, match="cost the stream an item"):
        assert keys_in(itertools.islice(loader, 3)) == expected[6:9]


@pytest.mark.parametrize("source", ["s-{0..2}.tar", "m.json"])
@pytest.mark.parametrize("more", [{}, {"epoch_size": 25}, {"repeat": True, "limit": 25}])
def test_an_iterator_that_is_never_read_changes_nothing(shards, source, more):
    plain, peeked = (Loader(source, shuffle="window", **more) for _ in range(2))
    for _ in range(3):
        iter(peeked)
        assert peeked.state_dict() == plain.state_dict()
        items, got = iter(peeked), []
        for sample in items:
            got.append(sample["__key__"])
            iter(peeked)
        assert got == keys_in(plain)
    early = iter(peeked)
    peeked.set_epoch(7)
    plain.set_epoch(7)
    assert keys_in(early) == keys_in(plain)


def test_a_spec_refuses_mode_as_a_dict_and_as_a_file(shards):
    spec = {"datasets": [{"shards": shards}]}
    for source in [spec, write("spec.yaml", json.dumps(spec))]:
        with pytest.raises(shardfeed.UsageError, match="`mode` watches one directory"):
            Loader(source, mode="unlink")


def test_an_unknown_keyword_is_reported_even_if_it_is_none(shards):
    for function, source in [
        (Loader, shards),
        (shardfeed.Dataset, "m.json"),
        (shardfeed.open, "m.json"),
    ]:
        with pytest.warns(shardfeed.DataWarning, match="did you mean `batch_size`"):
            function(source, batchsize=None)
    with warnings.catch_warnings(action="error"):
        assert len(list(Loader(shards, batch_size=None))) == 40


@pytest.mark.parametrize(
    "dtype, good, bad",
    [("uint16", 65535, -100), ("int8", -128, 128), ("bool", 1, 2), ("float16", -100, 10**6)],
)
def test_a_pad_value_that_the_maps_dtype_cannot_store_is_refused(shards, dtype, good, bad):
    def first_batch(pad_value):
        def ragged(sample):
            return {"row": np.zeros(sample["cls"] + 1, dtype)}

        return next(
            iter(Loader(shards, batch_size=2, decode=True, map=ragged, pad_value=pad_value))
        )

    assert first_batch(good)["row"].tolist() == [[0, good], [0, 0]]
    with pytest.raises(shardfeed.UsageError, match=f"`pad-value`.*'row'.*{dtype}"):
        first_batch(bad)


def test_ctrl_c_interrupts_a_listing(server):
    asked, ended = threading.Event(), threading.Event()
    server.behave = lambda request: (asked.set(), ended.wait())
    code = "import shardfeed; shardfeed.Loader('s3://b/*.tar', stall_timeout=None, anonymous=True)"
    process = start("-c", code, program=sys.executable)
    try:
        assert asked.wait(60)
        process.send_signal(signal.SIGINT)
        assert "KeyboardInterrupt" in process.communicate(timeout=60)[1]
    finally:
        ended.set()


@pytest.mark.parametrize("workers", [0, 2])
def test_the_search_for_padding_does_not_count_as_filtering(workers):
    make_shards("s", [12])
    options = {"filter": lambda each: each["__key__"] == "s0-11", "map_workers": workers}
    loader = Loader(index("s-0.tar"), batch_size=2, rank=1, world_size=2, **options)
    assert len(list(loader)) == 3 and loader.counters["filtered"] == 5
