"""Python's callbacks: workers change no result, and errors, seeds and states are exact."""

import gc
import itertools
import os
import random
import signal
import sys
import threading
from pathlib import Path

import numpy as np
import pytest
from kit import finish, make_shards, make_tar, rows, start, until

import shardfeed
from shardfeed import Loader

pytestmark = pytest.mark.filterwarnings("ignore::shardfeed.DataWarning")

THREADS = {"map_workers": 2}
PROCESSES = {"map_workers": 2, "map_mode": "process"}
WORKERS = {"none": {}, "threads": THREADS, "processes": PROCESSES}
MIX = {"datasets": [{"name": f"d{n}", "shards": f"s-{n}.tar", "weight": n + 1} for n in range(3)]}
READINGS = {
    "streamed": {"source": "s-*.tar"},
    "endless": {"source": "s-*.tar", "epoch_size": 27, "rank": 1, "world_size": 2},
    "planned": {"source": "m.json", "rank": 1, "world_size": 2, "uneven": "pad"},
    "mixed": {"source": MIX},
}


def every(name, choices):
    return pytest.mark.parametrize(name, choices.values(), ids=list(choices))


with_any_workers = every("workers", WORKERS)
with_workers = every("workers", {"threads": THREADS, "processes": PROCESSES})


@pytest.fixture(autouse=True)
def shards(clean_surroundings):
    for shard, numbers in enumerate([range(13), range(13, 18), range(18, 40)]):
        make_tar(f"s-{shard}.tar", [(f"k{n}.cls", b"%d" % n) for n in numbers])
    shardfeed.index("s-*.tar", "m.json")


def plain(value):
    if isinstance(value, dict):
        return {name: plain(each) for name, each in value.items()}
    return value.tolist() if isinstance(value, np.ndarray) else value


def numbers(items):
    return [int(number) for item in items for number in np.atleast_1d(item["cls"])]


def is_kept(sample):
    return sample["cls"] % 4 != 1


def augment(sample):
    return sample | {"row": np.arange(sample["cls"] % 3), "seed": shardfeed.sample_seed()}


def fails_on_sevens(sample):
    return augment(sample) | {"ratio": 1 / (int(sample["cls"]) % 7)}


CALLBACKS = {
    "map": {"map": augment},
    "filter": {"filter": is_kept},
    "both": {"filter": is_kept, "map": augment},
    "skips": {"map": fails_on_sevens, "on_error": "skip"},
    "raw": {"raw_filter": lambda sample: b"3" not in sample["cls"], "map": augment},
}


@every("reading", READINGS)
@every("callbacks", CALLBACKS)
@pytest.mark.parametrize(
    "workers, batch_size", [(THREADS, 0), (THREADS, 4), (PROCESSES, 4)], ids=["0", "4", "processes"]
)
def test_workers_change_neither_items_nor_what_a_state_restores(
    workers, reading, callbacks, batch_size
):
    options = {"decode": True, "shuffle": "window", "batch_size": batch_size} | reading | callbacks

    def rest_of(loader):
        return [plain(item) for _ in range(loader.epoch, 2) for item in loader]

    whole, got, states = rest_of(Loader(**options)), [], []
    with Loader(**options, **workers) as loader:
        for item in itertools.chain(loader, loader):
            got.append(plain(item))
            states.append(loader.state_dict())
    assert got == whole and len(whole) > 5
    for done, how in [(1, workers), (len(whole) // 2, {}), (len(whole) - 2, {})]:
        with Loader(**options, **how) as loader:
            loader.load_state_dict(states[done - 1])
            assert rest_of(loader) == whole[done:]


@with_any_workers
@pytest.mark.parametrize(
    "callbacks, kept",
    [
        ({"filter": lambda sample: sample["cls"] > 30, "map": augment}, range(31, 40)),
        ({"map": fails_on_sevens, "on_error": "skip"}, [n for n in range(40) if n % 7]),
    ],
)
def test_by_plan_ranks_get_equal_batches_whatever_is_left_out(workers, callbacks, kept):
    real = []
    for rank in range(3):
        options = {"decode": True, "batch_size": 4, "rank": rank, "world_size": 3}
        batches = list(Loader("m.json", **options, **callbacks, **workers))
        assert [len(batch["seed"]) for batch in batches] == [4, 4, 4, 2]
        real += [n for batch in batches for n in batch["cls"][~batch["__padding__"]].tolist()]
    assert sorted(real) == list(kept)


def test_processes_draw_the_same_numbers_on_any_topology_and_leave_the_callers_alone():
    def draws(epoch=0, world_size=1, **more):
        found = {}
        for rank in range(world_size):
            loader = Loader(
                "m.json",
                map=lambda sample: (sample["__key__"], random.random(), np.random.random()),
                map_mode="process",
                shuffle="global",
                **{"epoch": epoch, "rank": rank, "world_size": world_size} | more,
            )
            found |= {key: drawn for key, *drawn in loader}
        return found

    random.seed(5), np.random.seed(5)
    expected = draws()
    assert random.random() == random.Random(5).random()
    assert np.random.random() == np.random.RandomState(5).random()
    assert len({number for pair in expected.values() for number in pair}) == 80
    assert draws(map_workers=1) == draws(map_workers=2, world_size=3) == expected
    assert draws(map_workers=2, filter=lambda sample: random.random() < 2) == expected
    for other in [draws(epoch=1), draws(seed=1)]:
        assert all(other[key] != expected[key] for key in expected)


def test_each_pass_of_an_endless_mix_has_its_own_seeds():
    loader = Loader(MIX, repeat=True, limit=200, map=lambda sample: shardfeed.sample_seed())
    assert len(set(loader)) == 200
    with pytest.raises(shardfeed.UsageError, match="callbacks"):
        shardfeed.sample_seed()


@with_workers
@pytest.mark.parametrize("more", [{}, {"on_error": "skip"}, {"mode": "keep", "poll": None}])
def test_callbacks_run_while_the_caller_is_away(workers, more):
    make_shards("q/s", [20])
    os.mkdir("mapped")

    def leave_a_trace(sample):
        Path("mapped", sample["__key__"]).touch()
        return sample

    with Loader("q", batch_size=4, threads=1, map=leave_a_trace, **workers, **more) as loader:
        batches = iter(loader)
        next(batches)
        until(lambda: len(os.listdir("mapped")) >= 8)
        assert loader.counters["callback_ns"] > 0


@with_any_workers
@pytest.mark.parametrize("name", ["raw_filter", "filter", "map"])
def test_an_exception_names_its_sample_and_follows_on_error(workers, name):
    options = {name: lambda sample: sample | {"x": 1 / (int(sample["cls"]) % 20 - 9)}} | workers
    options |= {"batch_size": 4, "decode": True}
    got, loader = [], Loader("s-*.tar", **options)
    with pytest.raises(ZeroDivisionError) as caught:
        for batch in loader:
            got += numbers([batch])
    assert caught.value.__notes__[0] == f"raised by `{name}`, on the sample 'k9' of s-0.tar"
    assert got == list(range(len(got))) and (len(got) == 8 or name == "raw_filter")

    skipping = Loader("s-*.tar", on_error="warn", **options)
    skipping.load_state_dict(loader.state_dict())
    with pytest.warns(shardfeed.DataWarning, match=f"`{name}` raised ZeroDivisionError") as seen:
        assert got + numbers(skipping) == [n for n in range(40) if n % 20 != 9]
    assert [warning.message.member for warning in seen] == ["k9", "k29"]
    assert (skipping.counters["skipped_samples"], skipping.counters["filtered"]) == (2, 0)
    with pytest.raises(shardfeed.Error, match="'k29'.*`max-errors` is 1"):
        list(Loader("s-*.tar", on_error="skip", max_errors=1, **options))


@with_any_workers
@pytest.mark.parametrize("batch_size, after", [(0, [6, 7, 8, 9]), (4, [8, 9, 10, 11])])
@pytest.mark.parametrize("name", ["filter", "map"])
def test_an_endless_stream_gets_past_the_item_that_raised(workers, batch_size, after, name):
    options = {name: lambda sample: sample | {"x": 1 / (sample["cls"] - 5)}}
    with Loader("s-*.tar", repeat=True, decode=True, batch_size=batch_size, **options, **workers) as loader:
        with pytest.raises(ZeroDivisionError):
            list(loader)
        assert numbers(itertools.islice(loader, 4))[:4] == after


@with_any_workers
def test_an_endless_stream_whose_map_always_fails_is_an_error(workers):
    with pytest.raises(shardfeed.EmptyError):
        list(Loader("s-*.tar", repeat=True, map=lambda sample: 1 / 0, on_error="skip", **workers))


@with_any_workers
def test_whole_batches_go_through_collate_fn_and_batch_map(workers):
    def where():
        return os.getpid(), threading.get_ident()

    def first_batch(**callbacks):
        return next(iter(Loader("s-*.tar", decode=True, batch_size=3, **callbacks, **workers)))

    batch = first_batch(batch_map=lambda batch: batch | {"sum": batch["cls"].sum(), "at": where()})
    assert batch["sum"] == 3 and (batch["at"] != where()) == bool(workers)
    assert first_batch(
        filter=is_kept,
        map=lambda sample: sample["cls"] * 10,
        collate_fn=tuple,
        batch_map=lambda batch: batch[::-1],
    ) == (30, 20, 0)
    with pytest.raises(KeyError) as caught:
        first_batch(batch_map=lambda batch: batch["txt"], on_error="skip")
    assert "`batch_map`, on the batch of the sample 'k0' of s-0.tar and 2 more" in str(
        caught.value.__notes__
    )


@with_any_workers
def test_padding_reaches_a_collate_fn_and_losing_its_marks_is_reported(workers):
    options = {"batch_size": 5, "rank": 2, "world_size": 3} | workers
    with pytest.warns(shardfeed.DataWarning, match="this batch has padding"):
        *_, last = Loader("m.json", collate_fn=list, **options)
    assert [sample["__padding__"] for sample in last] == [False, False, False, True]
    with pytest.warns(shardfeed.DataWarning, match="this batch has padding") as seen:
        list(Loader("m.json", batch_map=lambda batch: batch.pop("__padding__"), **options))
    assert len(seen) == 1


def test_a_raw_filter_spares_decoding_and_belongs_to_the_state():
    make_tar("bad.tar", [("a.cls", b"1"), ("b.cls", b"x")])
    loader = Loader("bad.tar", decode=True, raw_filter=lambda sample: sample["cls"].isdigit())
    assert numbers(loader) == [1] and loader.counters["filtered"] == 1
    with pytest.raises(shardfeed.UsageError, match="saved with a filter"):
        Loader("bad.tar").load_state_dict(loader.state_dict())


def test_a_samples_id_is_the_same_however_it_is_read():
    expected = {row["key"]: row["id"] for row in rows("s-*.tar", "--report-id")}
    assert expected["k14"] == 2**32 + 1 and "id" not in rows("s-*.tar")[0]
    for source, more in [("m.json", {"shuffle": "global"}), (MIX, {"map": dict} | PROCESSES)]:
        for batch in Loader(source, report_id=True, batch_size=7, **more):
            assert batch["__id__"].tolist() == [expected[key] for key in batch["__key__"]]
            names = [f"d{url[2]}" if source is MIX else "" for url in batch["__url__"]]
            assert batch["__dataset__"] == names
    assert shardfeed.Dataset("m.json", report_id=True)[14]["__id__"] == expected["k14"]


@with_workers
@pytest.mark.parametrize("callbacks", [{"map": dict}, {"filter": bool}, {"batch_map": dict}])
def test_a_watched_shard_outlives_the_samples_that_workers_hold(workers, callbacks):
    make_shards("q/s", [4, 4, 4])
    options = {"mode": "unlink", "select": "oldest", "batch_size": 2} | callbacks | workers
    with Loader("q", **options) as loader:
        assert len(list(itertools.islice(loader, 3))) == 3
    assert len(os.listdir("q")) == 2
    with Loader("q", **options) as loader:  # the last batch comes although no shard follows
        assert len(list(itertools.islice(loader, 4))) == 4
        loader.mark_used()
    assert not os.listdir("q")


def test_arrays_cross_to_processes_and_back_whole():
    def arrays(sample):
        cube = np.arange(60_000, dtype="f4").reshape(20, 30, 100) + sample["cls"]
        many = [np.full(2, n) for n in range(1500)]
        return [cube, np.asfortranarray(cube), cube[::2, 1], cube[:0], np.array(7), *many]

    got = list(Loader("s-*.tar", decode=True, limit=3, map=arrays, **PROCESSES))
    for number, result in enumerate(got):
        assert all(map(np.array_equal, result, arrays({"cls": number}))) and len(result) == 1505
        assert result[0].flags.writeable


class TwoArguments(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def test_what_cannot_be_pickled_is_still_explained():
    class Local(Exception):
        pass

    def raises(error):
        raise error

    for function, kind, words in [
        (lambda sample: raises(TwoArguments(1, 2)), TwoArguments, "1 and 2"),
        (lambda sample: raises(Local("odd")), RuntimeError, "Local: odd"),
        (lambda sample: lambda: 0, shardfeed.WorkerError, "cannot send the result for .*'k0'"),
    ]:
        with pytest.raises(kind, match=words):
            list(Loader("s-*.tar", map=function, **PROCESSES))


@pytest.mark.parametrize("on_error", ["fail", "skip"])
def test_a_dead_worker_is_an_error_and_the_next_loop_has_new_workers(on_error):
    def dies_once(sample):
        if sample["cls"] == 20 and not os.path.exists("died"):
            Path("died").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return sample

    loader = Loader("m.json", decode=True, map=dies_once, on_error=on_error, **PROCESSES)
    got = []
    with pytest.raises(shardfeed.WorkerError, match="killed by signal 9 .*'k20'"):
        for sample in loader:
            got.append(sample["cls"])
    loader.load_state_dict(loader.state_dict())
    assert got + numbers(loader) == list(range(40))


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


@with_workers
@pytest.mark.parametrize("ending", ["close", "del"])
def test_workers_end_with_their_loader(workers, ending):
    class Owner:
        def __init__(self):
            self.loader = Loader("s-*.tar", repeat=True, filter=bool, map=self.pid, **workers)

        def pid(self, sample):
            return os.getpid()

    def has_workers():
        gc.collect()
        return any(thread.name == "shardfeed" for thread in threading.enumerate())

    owner = Owner()
    pids = set(itertools.islice(owner.loader, 20)) - {os.getpid()}
    if ending == "close":
        owner.loader.close()
    else:
        del owner
    until(lambda: not has_workers())
    assert not any(os.path.exists(f"/proc/{pid}") for pid in pids)


STUCK = """
import os, shardfeed, sys, time
def work(sample):
    time.sleep(600 * (sample["cls"] == 2))
    return os.getpid()
loader = shardfeed.Loader("m.json", decode=True, map=work, map_workers=1, map_mode="process")
try:
    for pid in loader:
        print(pid, flush=True)
        time.sleep(float(sys.argv[1]))
except KeyboardInterrupt:
    print(loader.state_dict()["loader"][3])
"""


def test_ctrl_c_at_a_terminal_interrupts_the_wait_for_a_stuck_worker():
    process = start("-c", STUCK, 0, program=sys.executable, start_new_session=True)
    pids = [int(process.stdout.readline()) for _ in range(2)]
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate(timeout=60) == ("2\n", "") and not is_running(pids[0])


def test_a_killed_parent_leaves_no_worker():
    process = start("-c", STUCK.replace("600", "0"), 600, program=sys.executable)
    pid = int(process.stdout.readline())
    process.kill()
    finish(process, -signal.SIGKILL)
    until(lambda: not is_running(pid))


def test_a_thread_may_read_the_epoch_and_is_refused_what_would_deadlock():
    loader = Loader("m.json", epoch=3, filter=bool, map=lambda sample: loader.epoch, **THREADS)
    assert (set(loader), set(loader)) == ({3}, {4})
    loader = Loader("m.json", filter=lambda sample: len(loader), **THREADS)
    with pytest.raises(shardfeed.UsageError, match="cannot use its loader"):
        list(iter(loader))


@pytest.mark.parametrize(
    "options", [{"map_mode": "fork"}, {"map_workers": -1}, {"collate_fn": list}]
)
def test_bad_settings_are_refused_by_name(options):
    with pytest.raises(shardfeed.UsageError, match=f"`{next(iter(options))}`"):
        Loader("m.json", **options)
