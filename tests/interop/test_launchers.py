"""Real launchers, running the example training loop."""

import socket
import sys
from pathlib import Path

from kit import BUILD, make_tar, run

LOOP = f"{BUILD}/examples/loop 's-{{0..6}}.tar' > out-$$"


def check_ranks_cover_the_data_once(program, *arguments):
    for shard in range(7):
        numbers = range(shard * 100, shard * 100 + 100)
        make_tar(f"s-{shard}.tar", [(f"{n}.cls", b"%d" % n) for n in numbers])
    run(*arguments, "sh", "-c", LOOP, program=program)
    outputs = [path.read_text().split() for path in Path().glob("out-*")]
    assert sorted(map(len, outputs)) == [200, 200, 300]
    assert sorted(int(label) for labels in outputs for label in labels) == list(range(700))


def test_open_mpi():
    local = ["--mca", "oob_tcp_if_include", "lo", "--mca", "plm", "isolated", "--oversubscribe"]
    check_ranks_cover_the_data_once("mpirun.openmpi", "--allow-run-as-root", *local, "-n", 3)


def test_torchrun():
    with socket.create_server(("127.0.0.1", 0)) as free:
        local = ["--master-addr", "127.0.0.1", "--master-port", free.getsockname()[1]]
    launcher = ["-m", "torch.distributed.run", *local, "--nproc-per-node", 3, "--no-python"]
    check_ranks_cover_the_data_once(sys.executable, *launcher)
