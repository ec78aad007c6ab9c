"""Watched directories, with real processes."""

import collections
import fcntl
import gzip
import os
import random
import resource
import signal
import subprocess
import time
from pathlib import Path

import pytest
from kit import (
    BUILD,
    finish,
    keys,
    keys_of,
    make_shards,
    make_tar,
    run,
    start,
    tar_bytes,
    until,
    write,
)

ONCE = ["--poll", "none"]


def files():
    return sorted(os.listdir("q"))


def dead_pid():
    process = subprocess.Popen(["true"])
    process.wait()
    return process.pid


def publish(name, members):
    os.rename(make_tar("partial", members), f"q/{name}")


@pytest.mark.parametrize(
    "mode, left", [("unlink", []), ("keep", ["a.tar._done_", "b.tgz._done_", "c.tar.tgz._done_"])]
)
def test_a_finished_shard_is_deleted_or_marked(mode, left):
    for name in ["a.tar", "b.tgz", "c.tar.tgz", "z.txt"]:
        make_tar(f"q/{name}", [f"{name[0]}.x"])
    assert sorted(keys("q", "--mode", mode, *ONCE)) == ["a", "b", "c"]
    assert keys("q", "--mode", mode, "--pattern", "*.t[ag]*", *ONCE) == []
    assert files() == [*left, "z.txt"]


@pytest.mark.parametrize("options", [[], ["--shuffle", "window", "--batch-size", 64]])
@pytest.mark.parametrize("count", [1, 4])
def test_in_resample_mode_shards_go_back_and_are_read_again(options, count):
    everything = make_shards("q/s", [3] * count)
    got = collections.Counter(keys("q", "--mode", "resample", "--limit", 600, *ONCE, *options))
    assert sorted(got) == everything and min(got.values()) > 300 / len(everything)
    assert files() == [f"s-{i}.tar" for i in range(count)]


def test_resampling_only_empty_shards_is_an_error():
    make_tar("q/a.tar", [])
    assert "for ever" in run("ls", "q", "--mode", "resample", status=1).err


def test_the_oldest_can_go_first():
    ages = random.Random(0).sample(range(1000), 40)
    for age in ages:
        os.utime(make_tar(f"q/{age * 7 % 1000}.tar", [f"{age}.x"]), (0, age))
    assert keys("q", "--mode", "keep", "--select", "oldest", *ONCE) == list(map(str, sorted(ages)))


def test_an_arrival_wakes_the_reader_without_polling():
    make_tar("q/a.tar", ["a.x"])
    process = start("ls", "q", "--mode", "unlink", "--poll", 3600, "--limit", 2)
    until(lambda: not files())
    publish("b.tar", ["b.x"])
    assert keys_of(finish(process)) == ["a", "b"]


def test_polling_finds_what_sends_no_event():
    make_tar("q/a.tar", ["a.x"])
    os.symlink("../target", "q/b.tar")
    process = start("ls", "q", "--mode", "unlink", "--poll", 0.05, "--limit", 2)
    until(lambda: files() == ["b.tar"])
    os.rename(make_tar("partial", ["b.x"]), "target")
    assert keys_of(finish(process)) == ["a", "b"]


def test_the_timeout_counts_from_the_last_shard():
    os.mkdir("q")
    process = start("ls", "q", "--mode", "unlink", "--timeout", 2)
    for i in range(10):
        publish(f"{i}.tar", [f"{i}.x"])
        time.sleep(0.3)
    assert len(keys_of(finish(process))) == 10


@pytest.mark.parametrize("mode", ["unlink", "keep", "resample"])
def test_a_killed_readers_shard_goes_back_in_every_mode(mode):
    everything = make_shards("q/s", [20_000])
    process = start("ls", "q", "--mode", mode, "--threads", 1)
    process.stdout.readline()
    assert files() == [f"s-0.tar._{process.pid}_"]
    assert keys("q", "--mode", mode, *ONCE) == []
    process.kill()
    os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
    assert keys("q", "--mode", mode, "--limit", 20_000, *ONCE) == everything
    finish(process, status=-signal.SIGKILL)


@pytest.mark.parametrize("lock", [fcntl.flock, fcntl.lockf])
def test_a_locked_claim_is_left_alone_whatever_its_process_id(lock):
    with open(make_tar(f"q/a.tar._{dead_pid()}_", ["a.x"]), "r+") as claimed:
        lock(claimed, fcntl.LOCK_EX)
        assert keys("q", "--mode", "unlink", *ONCE) == []
    assert keys("q", "--mode", "unlink", *ONCE) == ["a"]


def test_an_unlocked_claim_of_a_live_process_is_left_alone_unless_its_owner_locks():
    claimed = make_tar(f"q/a.tar._{os.getpid()}_", ["a.x"])
    assert keys("q", "--mode", "unlink", *ONCE) == []
    os.setxattr(claimed, "user.shardfeed.claim", str(os.getpid()).encode())
    assert keys("q", "--mode", "unlink", *ONCE) == ["a"]


@pytest.mark.parametrize("options", ["", "--shuffle window", "--batch-size 4 --threads 8"])
def test_an_early_stop_puts_unfinished_shards_back(options):
    everything = make_shards("q/s", [10] * 6)
    first = keys("q", "--mode", "unlink", "--limit", 15, *options.split())
    unfinished = [i for i in range(6) if sum(key[1] == str(i) for key in first) < 10]
    assert files() == [f"s-{i}.tar" for i in unfinished]
    assert set(first + keys("q", "--mode", "unlink", *ONCE)) == set(everything)


@pytest.mark.parametrize("stop", ["signal", "closed output"])
def test_an_interrupted_reader_puts_its_shards_back(stop):
    make_shards("q/s", [20_000])
    process = start("ls", "q", "--mode", "unlink")
    process.stdout.readline()
    process.terminate() if stop == "signal" else process.stdout.close()
    process.wait(60)
    assert files() == ["s-0.tar"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("stays_open", [True, False])
def test_a_file_that_is_written_in_place_is_read_once_complete(pack, stays_open):
    data = pack(tar_bytes([f"{i}.x" for i in range(4)]))
    write("q/a.tar", b"")
    settle = 0 if stays_open else 600
    with open("q/a.tar" if stays_open else "other", "ab"):
        process = start("ls", "q", "--mode", "unlink", "--settle", settle, *ONCE)
        for piece in [data[:20], data[20 : len(data) // 5], data[len(data) // 5 :]]:
            time.sleep(0.15)
            assert files() == ["a.tar"]
            with open("q/a.tar", "ab") as file:
                file.write(piece)
    assert keys_of(finish(process)) == list("0123")
    assert files() == []


@pytest.mark.parametrize("mode", ["unlink", "keep", "resample"])
@pytest.mark.parametrize("policy, status", [("fail", 1), ("skip", 0)])
def test_a_damaged_shard_is_set_aside(mode, policy, status):
    write("q/a.tar", tar_bytes(["a.x", "b.x"])[:3000])
    options = ["--mode", mode, "--on-error", policy, "--settle", 0.2, *ONCE]
    assert "q/a.tar: offset" in run("ls", "q", *options, status=status).err
    assert files() == ["a.tar._bad_"]


def test_a_mistake_in_the_options_does_not_set_a_shard_aside():
    make_tar("q/a.tar", ["a.x"])
    run("ls", "q", "--mode", "unlink", "--fields", "typo", status=1)
    assert "one directory" in run("ls", "q/a.tar", "--mode", "unlink", status=2).err
    assert files() == ["a.tar"]


def test_stopping_right_at_a_shards_end_finishes_it():
    for threads in [1, 2]:
        make_shards("q/s", [700])
        keys("q", "--mode", "unlink", "--limit", 700, "--threads", threads)
        assert files() == []


@pytest.mark.parametrize("options", ["--include png", "--fields png --on-error skip"])
def test_a_shard_whose_samples_were_all_skipped_is_not_deleted(options):
    make_tar("q/a.tar", ["a.x"])
    assert "._bad_" in run("ls", "q", "--mode", "unlink", *ONCE, *options.split()).err
    assert files() == ["a.tar._bad_"]


def test_one_bad_sample_does_not_strand_the_rest_on_an_early_stop():
    make_tar("q/a.tar", ["a.x", "a.x", "b.x", "c.x"])
    assert keys("q", "--mode", "unlink", "--on-error", "skip", "--limit", 1) == ["b"]
    assert files() == ["a.tar"]


def test_a_file_that_has_its_size_but_not_its_data_is_never_deleted():
    data = tar_bytes([(f"{i}.x", b"x" * 9000) for i in range(9)])
    write("q/a.tar", data[:15000].ljust(len(data), b"\0"))
    assert keys("q", "--mode", "unlink", "--settle", 600, "--timeout", 0.2) == []
    assert "padding" in run("ls", "q", "--mode", "unlink", "--settle", 0, *ONCE).err
    assert files() == ["a.tar._bad_"]


def test_a_reader_does_not_wait_for_its_own_claim():
    os.link(make_tar("q/a.tar", ["a.x"]), "q/b.tar")
    process = start(
        "ls", "q", "--mode", "unlink", "--pattern", "?.tar", "--batch-size", 3, "--limit", 3
    )
    until(lambda: files() == [f"{name}.tar._{process.pid}_" for name in "ab"])
    publish("a.tar", ["again.x"])
    assert keys_of(finish(process)) == ["a", "a", "again"]
    make_tar("q/a~1.tar", ["returned.x"])
    assert keys("q", "--mode", "unlink", "--pattern", "?.tar", *ONCE) == ["returned"]


def test_archives_that_the_pattern_leaves_out_are_reported():
    make_tar("q/a.tar.zst", ["a.x"])
    assert "`pattern`" in run("ls", "q", "--mode", "unlink", *ONCE).err


def test_a_shuffle_buffer_cannot_use_up_the_descriptors():
    everything = make_shards("q/s", [1] * 400)

    def few_descriptors():
        resource.setrlimit(resource.RLIMIT_NOFILE, (80, 80))

    process = start("ls", "q", "--mode", "keep", "--shuffle", "window", *ONCE,
                    preexec_fn=few_descriptors)  # fmt: skip
    assert sorted(keys_of(finish(process))) == sorted(everything)


def start_producers(samples):
    os.mkdir("q")
    options = [samples, "max-count=40", "max-waiting=6"]
    producers = [start("q", n, *options, program=BUILD / "examples/producer") for n in "ab"]
    return producers, {f"{name}-{i:07d}" for name in "ab" for i in range(samples)}


def start_consumer(number):
    extra = ["", "--shuffle window --shuffle-buffer 40K", "--threads 1", "--select oldest"]
    with open(f"log-{number}", "w") as log:
        options = ["--mode", "unlink", "--poll", 0.05, *extra[number % 4].split()]
        return start("ls", "q", *options, stdout=log, stderr=subprocess.DEVNULL)


def drain(producers, consumers):
    for producer in producers:
        finish(producer)
    until(lambda: not files() and not files())
    for consumer in consumers:
        consumer.terminate()
        finish(consumer, status=-signal.SIGTERM)
    return [keys_of(log.read_text()) for log in Path().glob("log-*")]


def test_four_consumers_and_two_producers_deliver_every_sample_exactly_once():
    producers, everything = start_producers(8000)
    logs = drain(producers, [start_consumer(i) for i in range(4)])
    assert sorted(sum(logs, [])) == sorted(everything)
    assert sum(map(bool, logs)) > 1


def test_with_consumers_killed_at_random_every_sample_is_delivered_at_least_once():
    rng = random.Random(0)
    producers, everything = start_producers(20_000)
    consumers = [start_consumer(i) for i in range(4)]
    number = held = 4
    while any(producer.poll() is None for producer in producers):
        time.sleep(rng.uniform(0, 0.03))
        victim = consumers.pop(rng.randrange(4))
        deadline = time.monotonic() + 0.1
        while time.monotonic() < deadline and not any(f"_{victim.pid}_" in f for f in files()):
            pass
        victim.kill()
        victim.wait()
        held += any(f"_{victim.pid}_" in name for name in files())
        consumers.append(start_consumer(number := number + 1))
    assert held > 4, "no consumer was killed while it held a claim"
    assert set(sum(drain(producers, consumers), [])) >= everything
