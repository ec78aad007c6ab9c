"""A streamed mix of more shards than there are connections or descriptors, which must reopen."""

import gzip
import json
import random
from pathlib import Path

import pytest
from kit import COMMAND, keys, keys_of, make_tar, run, samples, write

DATASETS = 60
SHUFFLED = ["--shuffle", "window", "--shuffle-buffer", "1M"]
SMALL_BUFFERS = ["--connections", "4", "--part-size", "4K"]


@pytest.fixture(autouse=True)
def shards(clean_surroundings):
    rng = random.Random(0)
    for shard in range(4):
        sizes = rng.sample([10, 700, 9_000, 30_000], 3)
        members = [(f"{shard}-{i}.bin", rng.randbytes(size)) for i, size in enumerate(sizes)]
        path = make_tar(f"s-{shard}.tar", members)
        write(f"{path}.gz", gzip.compress(Path(path).read_bytes()))


def mix(pattern, count=DATASETS):
    datasets = [{"shards": pattern, "weight": 1 + i % 3} for i in range(count)]
    return write("mix.yaml", json.dumps({"exhausted": "continue", "datasets": datasets}))


def with_descriptors(count, *args):
    return run("-c", f'ulimit -n {count} && exec "$@"', "sh", COMMAND, *args, program="sh")


def test_a_mix_of_many_files_needs_few_descriptors():
    done = with_descriptors(32, "ls", mix("s-{0..3}.tar", 300), *SHUFFLED, "--threads", 3)
    assert sorted(keys_of(done.out)) == sorted(keys("s-{0..3}.tar") * 300)


def test_a_mix_of_many_remote_shards_needs_few_descriptors(nginx):
    spec = mix(nginx[0] + "/s-{0..3}.tar")
    done = with_descriptors(48, "ls", spec, *SHUFFLED, *SMALL_BUFFERS)
    assert keys_of(done.out) == keys(mix("s-{0..3}.tar"), *SHUFFLED)


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("s-{0..3}.tar", []),
        ("s-{0..3}.tar", ["--threads", "1"]),
        ("s-{0..3}.tar", ["--cache-dir", "cache"]),
        ("s-{0..3}.tar.gz", []),
        ("whole/s-{0..3}.tar", []),
    ],
)
def test_shards_that_reopen_give_the_same_samples(nginx, path, options):
    expected = samples(mix("s-{0..3}.tar", 6), *SHUFFLED)
    assert samples(mix(f"{nginx[0]}/{path}", 6), *SHUFFLED, *SMALL_BUFFERS, *options) == expected


def test_shards_that_reopen_are_restored_exactly(nginx):
    options = [mix(nginx[0] + "/s-{0..3}.tar", 6), *SMALL_BUFFERS, "--interleave", 4]
    first = samples(*options, "--limit", 31, "--save-state", "state.json")
    assert first + samples(*options, "--load-state", "state.json") == samples(*options)


def test_a_shard_that_is_replaced_between_two_reads_is_an_error(server):
    def serve(request):
        is_first_read = request.headers["Range"].startswith("bytes=0-")
        request.serve(headers={"ETag": '"old"' if is_first_read else '"new"'})

    server.behave = serve
    done = run("ls", mix(server.url + "/s-0.tar", 20), *SMALL_BUFFERS, status=1)
    assert "has changed on the server" in done.err


@pytest.mark.parametrize(("suffix", "warnings"), [(".tar", 0), (".tar.gz", 1)])
def test_a_mix_whose_open_shards_cannot_fit_the_budget_says_so_once(suffix, warnings):
    done = run("ls", mix("s-{0..3}" + suffix, 120), *SHUFFLED, "--limit", 200)
    assert done.err.count("memory will exceed its budget; lower `interleave`") == warnings
