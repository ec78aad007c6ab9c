"""The system's limits and mishaps: each is an error that says so, and leaves nothing behind."""

import os
import resource
import signal
import subprocess
from pathlib import Path

import pytest
from kit import COMMAND, finish, index, keys_of, make_shards, make_tar, start, write


def limited(kind, most, *args):
    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(kind, (most, most))

    command = [COMMAND, *map(str, args)]
    return subprocess.run(command, preexec_fn=limit, capture_output=True, text=True, timeout=120)


@pytest.mark.parametrize(
    "command",
    [
        "pack in -o out/%d.tar --max-size 40K",
        "cat big.tar -o out/a.tar",
        "cat big.tar --sort -o out/a.tgz",
        "index big.tar -o out/m.json --offsets-dir out",
        "preview big.tar -o out/a.html --limit 999",
    ],
)
def test_a_disk_that_fills_is_an_error_and_leaves_no_output(command):
    make_tar("big.tar", [(f"{i}.txt", b"x" * 20) for i in range(2500)])
    write("in/a.bin", bytes(10))
    write("in/b.bin", bytes(90_000))
    done = limited(resource.RLIMIT_FSIZE, 16_000, *command.split())
    assert done.returncode == 1 and "File too large" in done.stderr
    assert not list(Path().glob("out/*"))


@pytest.mark.parametrize("source", ["s-*.tar", "m.json", "URL/m.json"])
def test_too_few_descriptors_are_an_error_and_never_a_skip(server, source):
    everything = sorted(make_shards("s", [3] * 12))
    index("s-*.tar")
    options = [
        source.replace("URL", server.url),
        "--shuffle",
        "window",
        "--on-error",
        "skip",
        "--retries",
        1,
    ]
    outcomes = set()
    for most in [*range(5, 30, 2), 999]:
        done = limited(resource.RLIMIT_NOFILE, most, "ls", *options)
        outcomes.add(done.returncode)
        assert (
            "ulimit -n" in done.stderr
            if done.returncode
            else sorted(keys_of(done.stdout)) == everything
        )
    assert outcomes == {0, 1}


@pytest.mark.parametrize("source", ["a.tar", "m.json"])
@pytest.mark.parametrize("mishap", ["shrinks", "vanishes"])
def test_a_shard_that_changes_mid_read_gives_all_of_its_samples_or_an_error(source, mishap):
    names = [f"{i:0200}" for i in range(3000)]
    index(make_tar("a.tar", [f"{name}.txt" for name in names]))
    process = start("ls", source, "--threads", 1, bufsize=0, text=False)
    first = process.stdout.read(1)  # it now waits on a full pipe, early in the shard
    os.truncate("a.tar", 4_000_000) if mishap == "shrinks" else os.remove("a.tar")
    got = keys_of((first + finish(process, int(mishap == "shrinks"))).decode())
    assert got == names[: len(got)] and (len(got) == 3000) == (mishap == "vanishes")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize(
    "command",
    [
        "index X -o out/m.json",
        "check X",
        "preview X -o out/a.html",
        "inspect X",
        "pack X -o out/a.tar",
        "bench X",
    ],
)
def test_a_signal_ends_every_command_while_it_waits(command, number):
    os.mkfifo("started")
    source = "pipe:echo >started; exec sleep 600"
    process = start(*[source if word == "X" else word for word in command.split()])
    Path("started").read_text()
    process.send_signal(number)
    finish(process, -number)
    assert not list(Path().glob("out/*"))


@pytest.mark.parametrize("descriptors", [40, 999])
def test_a_global_shuffle_is_the_same_from_the_disk_as_from_memory(descriptors):
    make_shards("s", [200] * 12)
    options = ["ls", "--json", index("s-*.tar"), "--shuffle", "global", "--threads", 2]
    warm = limited(resource.RLIMIT_NOFILE, descriptors, *options).stdout
    for path in Path().glob("*.tar"):
        with path.open("rb") as file:
            os.fsync(file)
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    assert limited(resource.RLIMIT_NOFILE, descriptors, *options).stdout == warm
    assert warm.count("\n") == 2400
