"""Every test runs in a fresh folder, outside any launcher, with no credentials or proxy, and with
every service's endpoint on loopback."""

import contextlib
import os
import random
import re
import signal
import time
from pathlib import Path

import pytest

pytest.register_assert_rewrite("kit")

import servers  # noqa: E402
from kit import make_tar  # noqa: E402

# A shell has its background jobs ignore SIGINT, and the tests' commands would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def running_threads():
    count = 0
    for stat in Path("/proc/self/task").glob("*/stat"):
        with contextlib.suppress(OSError):  # the thread has ended
            count += stat.read_text().rpartition(")")[2].split()[0] in "RD"
    return count


def wait_for_other_threads():
    deadline, quiet_looks = time.monotonic() + 5, 0
    while quiet_looks < 2 and time.monotonic() < deadline:
        time.sleep(0.001)
        quiet_looks = quiet_looks + 1 if running_threads() <= 1 else 0


# Unlike glibc's allocator, that of GCC 12's sanitizers stays locked in a child that is forked while
# another thread allocates.
if re.search("lib[at]san", Path("/proc/self/maps").read_text()):
    os.register_at_fork(before=wait_for_other_threads)

OURS = re.compile(
    r"(WDS|HOROVOD|OMPI|PMI|SLURM|AWS|HF|MSC|GCS|CLOUDSDK|GOPEN|XDG|AZURE|GOOGLE|GCE|HUGGING_FACE)_.*|.*_proxy|"
    r"LOCAL_WORLD_SIZE|MPI_LOCALNRANKS|"
    r"RANK|WORLD_SIZE|WORKER|NUM_WORKERS|CURL_CA_BUNDLE|SSL_CERT_FILE",
    re.IGNORECASE,
)
ENDPOINTS = (
    "AWS_ENDPOINT_URL AWS_EC2_METADATA_SERVICE_ENDPOINT STORAGE_EMULATOR_HOST HF_ENDPOINT "
    "AZURE_STORAGE_SERVICE_ENDPOINT"
)
# The machine's own `aws`, `gcloud` and packages must not be asked, and would look for a metadata
# server. A test that turns the search on supplies the tools.
NO_SEARCH = {
    "SHARDFEED_FIND_CREDENTIALS": "false",
    "GCE_METADATA_HOST": "127.0.0.1:1",
    "GCE_METADATA_IP": "127.0.0.1:1",
    "HF_HUB_DISABLE_TELEMETRY": "1",
}


def pytest_make_parametrize_id(val, argname):
    """Workers must agree on the tests' names, and a gzip or zip file holds the time."""
    return argname if isinstance(val, bytes) else None


@pytest.fixture(autouse=True)
def clean_surroundings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in filter(OURS.fullmatch, list(os.environ)):
        monkeypatch.delenv(name)
    for name in ENDPOINTS.split():
        monkeypatch.setenv(name, "http://127.0.0.1:1")
    for name, value in NO_SEARCH.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def new_server(clean_surroundings):
    started = []
    yield lambda: started.append(servers.Server()) or started[-1]
    for each in started:
        each.stop()


@pytest.fixture
def server(new_server, monkeypatch):
    """One that also stands in for every service."""
    started = new_server()
    for name in ENDPOINTS.split():
        monkeypatch.setenv(name, started.url)
    return started


@pytest.fixture
def nginx(clean_surroundings):
    with servers.nginx() as urls:
        yield urls


@pytest.fixture
def photos(clean_surroundings):
    """Three shards of about 1.5 MB, in the folder b."""
    rng = random.Random(0)
    for shard in range(3):
        sizes = [rng.randrange(60_000) for _ in range(50)]
        make_tar(
            f"b/p-{shard}.tar",
            [(f"{shard}-{i}.jpg", rng.randbytes(n)) for i, n in enumerate(sizes)],
        )
    return "b/p-{0..2}.tar"
