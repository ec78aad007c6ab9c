"""Pipes, signals, and what `on-error` does."""

import os
import signal
from pathlib import Path

import pytest
from kit import counters, finish, keys, keys_of, make_shards, make_tar, run, start, until, write


@pytest.fixture
def two_bad_shards():
    make_shards("s", [2, 3, 2])
    os.truncate("s-1.tar", 2048)
    return ["s-{0..1}.tar", "missing.tar", "s-2.tar"]


def test_by_default_the_first_error_stops_the_run_after_the_earlier_samples(two_bad_shards):
    for options in [[], ["--batch-size", 50], ["--interleave", 1, "--threads", 8]]:
        assert keys(*two_bad_shards, *options, status=1) == ["s0-0", "s0-1", "s1-0"]


@pytest.mark.parametrize("policy, lines", [("warn", 2), ("skip", 1)])
def test_no_skip_goes_unreported(two_bad_shards, policy, lines):
    done = run("ls", *two_bad_shards, "--on-error", policy)
    assert keys_of(done.out) == ["s0-0", "s0-1", "s1-0", "s2-0", "s2-1"]
    assert done.err.count("\n") == lines and "s-1.tar: offset 2048" in done.err
    assert counters(*two_bad_shards, "--on-error", policy)["skipped_shards"] == 2
    assert "s-1.tar" in run("ls", *two_bad_shards, "--on-error", policy, "--limit", 4).err


def test_max_errors_is_how_many_are_tolerated(two_bad_shards):
    run("ls", *two_bad_shards, "--on-error", "skip", "--max-errors", 2)
    done = run("ls", *two_bad_shards, "--on-error", "skip", "--max-errors", 1, status=1)
    assert "missing.tar" in done.err and "`max-errors` is 1" in done.err


@pytest.mark.parametrize(
    "options",
    [
        "--repeat",
        "--resample 5",
        "--resample endless",
        "--epoch-size 99 --rank 1 --world-size 2",
        "--epoch-size 99 --rank 6 --world-size 7",
    ],
)
def test_a_stream_of_bad_shards_ends_with_an_error(options):
    make_shards("s", [9])
    bad = ["missing", write("junk", "junk"), "s-0.tar", "--fields", "absent"]
    assert "for ever" in run("ls", *bad, "--on-error", "skip", *options.split(), status=1).err


def test_a_fruitless_repeat_makes_only_one_pass():
    assert run("ls", "{1..7}", "--on-error", "warn", "--repeat", status=1).err.count("warning") == 7


def test_one_good_shard_keeps_an_endless_stream_going():
    make_shards("s", [1])
    options = "--on-error skip --repeat --limit 50 --rank 1 --world-size 3".split()
    assert keys("s-{0..9}.tar", *options) == ["s0-0"] * 50


def test_standard_input_is_read_once():
    data = Path(make_tar("a.tar", ["a.x"])).read_bytes()
    assert keys("-", stdin=data) == keys("pipe:cat", stdin=data) == ["a"]
    assert "only once" in run("ls", "-", "--repeat", stdin=data, status=2).err
    assert "only once" in run("ls", "/dev/stdin", "--epoch-size", 9, stdin=data, status=2).err
    assert "standard input" in run("ls", "-", status=1).err


@pytest.mark.parametrize(
    "command, words",
    [
        ("cat a.tar; echo no credit >&2; exit 3", "status 3, saying: no credit"),
        ("head -c 700 a.tar; kill -9 $$", "killed by signal 9"),
        ("no-such-program", "not found"),
        ("yes noise | head -n 99999 >&2; echo at last >&2; false", "noise at last"),
    ],
)
def test_a_failed_command_is_an_error_with_its_last_words(command, words):
    make_tar("a.tar", ["a.x"])
    assert words in run("ls", f"pipe:{command}", status=1).err


def test_a_commands_secrets_stay_out_of_the_error():
    write("get", 'echo "cannot get $3" >&2; exit 22')
    source = "pipe:sh get -H 'Authorization: Bearer hunter2' 'https://h/a?sig=hunter2'"
    message = run("ls", source, status=1).err
    assert "cannot get https://h/a" in message and "hunter2" not in message


def test_secure_mode_refuses_commands():
    assert "WDS_SECURE" in run("ls", "pipe:touch ran", env={"WDS_SECURE": "1"}, status=1).err
    assert not os.path.exists("ran")


def is_running(pid_file):
    try:
        return ") Z" not in Path(f"/proc/{int(Path(pid_file).read_text())}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return False


STUBBORN = "pipe:(trap '' TERM; sleep 600) & echo $! >pid; cat s-0.tar; echo late >&2; wait"


@pytest.mark.parametrize("threads", [1, 2])
def test_an_early_stop_ends_all_that_a_command_started_quietly(threads):
    make_shards("s", [5000])
    assert not run("ls", STUBBORN, "--limit", 1, "--threads", threads).err
    until(lambda: not is_running("pid"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_cleans_up_and_then_ends_the_command(number):
    make_shards("s", [1])
    process = start("ls", STUBBORN, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL))
    until(lambda: os.path.exists("pid") and os.path.getsize("pid"))
    process.send_signal(number)
    finish(process, status=-number)
    until(lambda: not is_running("pid"))


def test_a_closed_output_ends_the_command_quietly_and_a_full_one_does_not():
    make_shards("s", [9])
    process = start("ls", "s-0.tar", "--repeat")
    process.stdout.readline()
    process.stdout.close()
    assert (process.stderr.read(), process.wait(60)) == ("", 0)
    with open("/dev/full", "w") as full:
        finish(start("ls", "s-0.tar", stdout=full), status=1)
