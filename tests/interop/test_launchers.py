"""Real launchers, running the example training loop."""

import sys
from pathlib import Path

from kit import BUILD, make_tar, run

LOOP = f"{BUILD}/examples/loop 's-{{0..6}}.tar' > `mktemp out-XXXXXX`"

# Launchers listen on every interface, so each runs where loopback is the only one.
LOOPBACK_ONLY = ["--net", "--map-root-user", "sh", "-c", 'ip link set lo up && exec "$@"', "-"]


def check_ranks_cover_the_data_once(*launcher):
    for shard in range(7):
        numbers = range(shard * 100, shard * 100 + 100)
        make_tar(f"s-{shard}.tar", [(f"{n}.cls", b"%d" % n) for n in numbers])
    run(*LOOPBACK_ONLY, *launcher, "sh", "-c", LOOP, program="unshare")
    outputs = [path.read_text().split() for path in Path().glob("out-*")]
    assert sorted(map(len, outputs)) == [200, 200, 300]
    assert sorted(int(label) for labels in outputs for label in labels) == list(range(700))


def test_open_mpi():
    check_ranks_cover_the_data_once(
        "mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", 3
    )


def test_torchrun():
    local = ["--master-addr", "127.0.0.1", "--master-port", 29500]
    launcher = ["-m", "torch.distributed.run", *local, "--nproc-per-node", 3, "--no-python"]
    check_ranks_cover_the_data_once(sys.executable, *launcher)
