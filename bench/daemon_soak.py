"""Kills and restarts two producers and a 4-rank torchrun job at random: daemon_soak.py SECONDS

It fails if a published sample is never trained on, if training stalls, if a shard's name is used
twice, or if memory grows in the last quarter of the run, when nothing is killed. It needs torch,
and SHARDFEED_BUILD for the C producer. torchrun listens on every interface, so run it as
docs/daemons.md shows.
"""

import collections
import contextlib
import itertools
import json
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import shardfeed

RANKS, SHARD_SAMPLES = 4, 200
STALL_SECONDS = 180  # starting five copies of torch on a busy machine takes a while
STEP_SECONDS = 0.02  # which lets the checks keep up
MAX_GROWTH = 4 << 20
SAMPLE_BYTES = 2048  # two members, each a header and a block


def produce(name: str) -> None:
    options = {"max_count": SHARD_SAMPLES, "max_waiting": 16, "first_shard": "auto"}
    with shardfeed.Writer("queue/python-%06d.tar", **options) as writer:
        for number in itertools.count():
            writer.write({"__key__": f"{name}-{number:07}", "cls": number % 10, "vec": bytes(128)})


def train() -> None:
    """One rank. It logs a batch's keys after the step, and so before its shard can be finished."""
    import torch
    import torch.distributed as dist

    dist.init_process_group("gloo")
    loader = shardfeed.Loader(
        "queue", mode="keep", shuffle="window", batch_size=32, timeout=1, uneven="exact"
    )
    if Path("state.json").exists():
        loader.load_state_dict(json.loads(Path("state.json").read_text()))
    batches = iter(loader)
    with open(f"rank-{os.getpid()}.log", "w", buffering=1) as log:
        for step in itertools.count():
            batch = next(batches, None)
            while batch is None and not Path("stopped").exists():
                batches = iter(loader)  # the timeout must not hide a rank that starves
                batch = next(batches, None)
            busy = torch.tensor(int(batch is not None))
            dist.all_reduce(busy)
            if not busy:
                break
            time.sleep(STEP_SECONDS)
            log.write(" ".join(batch["__key__"] if batch else ()) + "\n")
            if step % 50 == 0 and dist.get_rank() == 0:
                Path("state.new").write_text(json.dumps(loader.state_dict()))
                os.replace("state.new", "state.json")
    loader.close()
    dist.destroy_process_group()


def keys_in(shard: Path) -> set[str]:
    """Reads only each sample's first header, since tarfile could not keep up with the ranks."""
    data = shard.read_bytes()
    starts = range(0, SHARD_SAMPLES * SAMPLE_BYTES, SAMPLE_BYTES)
    keys = {data[start : data.index(b".", start)].decode() for start in starts}
    assert len(keys) == SHARD_SAMPLES and not data[starts.stop :].strip(b"\0")
    return keys


def resident_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")


class Run:
    def __init__(self, build: Path) -> None:
        self.build = build
        self.starts: collections.Counter[str] = collections.Counter()
        self.processes: dict[str, subprocess.Popen[bytes]] = {}
        self.ranks: list[int] = []  # of the present job, once they have begun
        self.log_offsets: dict[Path, int] = {}
        self.trained: collections.Counter[str] = collections.Counter()
        self.finished_shards: set[str] = set()
        self.published: dict[str, int] = collections.defaultdict(int)  # by each producer's life
        self.last_progress = time.monotonic()

    def start(self, role: str) -> None:
        self.starts[role] += 1
        name = f"{role}{self.starts[role]}"
        limits = [f"max-count={SHARD_SAMPLES}", "max-waiting=16", "first-shard=auto"]
        launcher = ["-m", "torch.distributed.run", "--master-addr=127.0.0.1"]
        command = {
            "c": [str(self.build / "examples/producer"), "queue", name, "2000000000", *limits],
            "python": [sys.executable, __file__, "produce", name],
            "job": [sys.executable, *launcher, f"--nproc-per-node={RANKS}", __file__, "train"],
        }[role]
        # Nothing may outlive this script.
        command = ["setpriv", "--pdeathsig", "TERM" if role == "job" else "KILL", *command]
        with open("messages", "a") as messages:
            self.processes[role] = subprocess.Popen(command, stdout=messages, stderr=messages)
        if role == "job":
            self.ranks = []

    def kill(self, role: str) -> None:
        """torchrun ends the other ranks when one has died."""
        assert self.processes[role].poll() is None, f"the {role} process ended by itself"
        pid = random.choice(self.ranks) if role == "job" else self.processes[role].pid
        os.kill(pid, signal.SIGKILL)
        self.processes[role].wait(STALL_SECONDS)

    def read_logs(self) -> None:
        for log in Path().glob("rank-*.log"):
            if log not in self.log_offsets:
                self.ranks.append(int(log.stem.removeprefix("rank-")))
            with log.open("rb") as file:
                file.seek(self.log_offsets.setdefault(log, 0))
                lines = file.read().rpartition(b"\n")[0]
            if lines:
                self.log_offsets[log] += len(lines)
                self.trained.update(lines.decode().split())
                self.last_progress = time.monotonic()

    def collect(self) -> None:
        """Checks each finished shard against the ranks' logs, and deletes it."""
        done = list(Path("queue").glob("*._done_"))
        self.read_logs()
        for path in done:
            assert path.name not in self.finished_shards, f"{path.name} was published twice"
            self.finished_shards.add(path.name)
            keys = keys_in(path)
            assert all(self.trained[key] for key in keys), f"{path.name} was finished too early"
            self.published[min(keys).partition("-")[0]] += len(keys)
            path.unlink()
        assert time.monotonic() - self.last_progress < STALL_SECONDS, "training has stalled"

    def watch(self, seconds: float) -> None:
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            time.sleep(0.05)
            self.collect()

    def await_ranks(self) -> None:
        while len(self.ranks) < RANKS:
            assert self.processes["job"].poll() is None, "the job failed to start"
            self.watch(0.1)

    def memory(self) -> list[int]:
        pids = [*self.ranks, self.processes["c"].pid, self.processes["python"].pid]
        return list(map(resident_bytes, pids))

    def kill_at_random(self, seconds: float) -> None:
        """The job is killed at least once, and the producers several times in each of its lives."""
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            for role in [*random.choices(["c", "python"], k=3), "c", "python", "job"]:
                self.watch(random.uniform(0, min(seconds / 8, 3)))
                self.kill(role)
                self.read_logs()
                self.start(role)
            self.await_ranks()

    def drain(self) -> None:
        self.kill("c")
        self.kill("python")
        Path("stopped").touch()
        while self.processes["job"].poll() is None:
            self.watch(0.1)
        self.collect()
        assert self.processes["job"].returncode == 0, "the job failed"
        assert not list(Path("queue").glob("[!.]*")), "shards are left in the queue"

    def stop(self) -> None:
        for process in self.processes.values():
            process.terminate() if process is self.processes.get("job") else process.kill()
            process.wait()


def soak(run: Run, seconds: float) -> None:
    os.mkdir("queue")
    for role in ("c", "python", "job"):
        run.start(role)
    run.await_ranks()
    run.kill_at_random(2 * seconds / 3)
    run.watch(seconds / 12)
    before = run.memory()
    run.watch(seconds / 4)
    growth = max(now - then for now, then in zip(run.memory(), before, strict=True))
    run.drain()
    # A producer numbers its samples from 0, so a shard that vanished would leave a gap.
    for name, count in run.published.items():
        assert all(run.trained[f"{name}-{number:07}"] for number in range(count)), name
    assert len(run.trained) == sum(run.published.values()) > 0
    repeated = sum(count > 1 for count in run.trained.values())
    print(f"published and trained on {len(run.trained)} samples, {repeated} more than once")
    print("kills:", ", ".join(f"{role} {count - 1}" for role, count in run.starts.items()))
    print(f"the most that a process grew: {growth / 2**20:.1f} MiB")
    assert growth < MAX_GROWTH or seconds < 60  # a short run is still warming up


def main() -> None:
    if sys.argv[1] == "produce":
        return produce(sys.argv[2])
    if sys.argv[1] == "train":
        return train()
    run = Run(
        Path(os.environ.get("SHARDFEED_BUILD", Path(__file__).parent.parent / "build")).resolve()
    )
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        try:
            soak(run, float(sys.argv[1]))
        except BaseException:
            print(Path("messages").read_text()[-4000:], file=sys.stderr)
            raise
        finally:
            run.stop()


if __name__ == "__main__":
    main()
