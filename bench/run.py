"""Measure shardfeed beside the yardsticks and the installed peers. docs/performance.md has the
method. Contenders take turns, and each ratio is the median of ratios within a turn."""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import audio
import callbacks
import converted
import corpus
import dropin
import growth
import images
import memory_planned
import memory_streamed
import package
import packing
import plans
import recipes
import release
import servers
import startup
import stores
import train
import views
from report import BUILD, MIB, ours, output, peer_rate, ratio_row, row

import tools

BUFFERS = [size << 10 for size in (64, 128, 256, 512, 1024, 2048)]
TURNS_PER_PEER_RUN = 7


@dataclass
class Workload:
    name: str
    files: str
    yardstick: str
    share: float  # of the yardstick, on one thread
    peer: str
    lead: float  # over that peer, on two threads


WORKLOADS = [
    Workload("text", "text/*.tar", "read", 0.5, "dali", 8),
    Workload("photo", "photo/*.tar", "read", 0.8, "dali", 2),
    Workload("textgz", "text/*.tar.gz", "inflate", 0.7, "webdataset", 40),
]


def yardstick_seconds(kind: str, buffer: int, shards: list[Path]) -> float:
    return float(output(BUILD / "bench/yardstick", kind, buffer, *shards))


def best_buffer(kind: str, shards: list[Path]) -> int | None:
    """The yardstick gets the buffer size that suits it. None if this build lacks it."""
    probe = subprocess.run(
        [BUILD / "bench/yardstick", kind, "4096", shards[0]], capture_output=True
    )
    if probe.returncode:
        return None
    times = [{size: yardstick_seconds(kind, size, shards) for size in BUFFERS} for _ in range(4)]
    return min(BUFFERS, key=lambda size: min(turn[size] for turn in times))


def find_peers() -> dict[str, str]:
    """The Python of each peer that is installed."""
    found = {}
    needs = (
        {"webdataset": "webdataset, torch", "dali": "nvidia.dali"}
        | converted.MODULES
        | images.PEERS
    )
    for peer, modules in needs.items():
        python = os.environ.get(f"{peer.upper()}_PYTHON", sys.executable)
        if subprocess.run([python, "-c", f"import {modules}"], capture_output=True).returncode:
            print(f"No {peer}: set {peer.upper()}_PYTHON to a Python that has it.")
        else:
            found[peer] = python
    return found


def measure_speed(work: Workload, shards: list[Path], peers: dict[str, str], rounds: int) -> None:
    buffer = best_buffer(work.yardstick, shards)
    peers = {
        name: python
        for name, python in peers.items()
        if name == "webdataset" or work.name != "textgz"
    }
    variants = {
        "1 thread": ["--threads", "1"],
        "2 threads": ["--threads", "2"],
        "2 threads, shuffled": ["--threads", "2", "--shuffle", "window"],
    }
    rates: dict[str, list[float]] = {}
    for _ in range(rounds):
        for _ in range(TURNS_PER_PEER_RUN):
            for label, options in variants.items():
                result = ours(shards, *options)
                rates.setdefault(label, []).append(result["samples_per_s"])
                if buffer and label == "1 thread":
                    seconds = yardstick_seconds(work.yardstick, buffer, shards)
                    rates.setdefault(work.yardstick, []).append(result["samples"] / seconds)
        if work.yardstick == "read":
            seconds = yardstick_seconds("libarchive", 256 << 10, shards)
            rates.setdefault("libarchive", []).append(result["samples"] / seconds)
        for name, python in peers.items():
            # webdataset is slow enough on text that a quarter of the shards settles its rate.
            some = shards[:4] if name == "webdataset" and work.name != "photo" else shards
            rate = peer_rate(python, name, work.name, some)
            rates.setdefault(name, []).extend([rate] * TURNS_PER_PEER_RUN)

    for label, values in rates.items():
        row(f"{label}, samples/s", f"{median(values):,.0f}")
    comparisons = [("1 thread", work.yardstick, work.share)] if buffer else []
    comparisons += [("2 threads", name, work.lead * (name == work.peer)) for name in peers]
    for label, other, target in comparisons:
        ratio_row(
            f"{label} / {other}",
            [a / b for a, b in zip(rates[label], rates[other], strict=False)],
            target,
        )


def measure_memory(shards: list[Path]) -> None:
    def peak(times: int, threads: int, *options: object) -> float:
        runs = [ours(shards * times, "--threads", threads, *options) for _ in range(3)]
        return max(run["peak_memory_bytes"] for run in runs) / MIB

    plain, tenfold = {threads: peak(1, threads) for threads in (1, 2)}, peak(10, 2)
    row("peak MiB, 1 thread", f"{plain[1]:.1f}", "under 64", plain[1] < 64)
    row("peak MiB, 2 threads", f"{plain[2]:.1f}", "under 64", plain[2] < 64)
    row("peak MiB, 2 threads, ten times the data", f"{tenfold:.1f}", "under 64", tenfold < 64)
    for size in (32, 128):
        options = ["--shuffle", "window", "--shuffle-buffer", size * MIB]
        cost = max(peak(2, threads, *options) - plain[threads] for threads in plain) / size
        row(f"extra memory / {size} MiB shuffle buffer", f"{cost:.2f}", "1.25", cost <= 1.25)


def measure_claims(root: Path) -> None:
    """Claiming must cost the same however many files wait."""
    print("watched directory")
    for select in ("random", "oldest"):
        for count in (10_000, 100_000):
            with tempfile.TemporaryDirectory(dir=root) as folder:
                for number in range(count):
                    path = Path(folder, f"{number}.tar")
                    path.write_bytes(bytes(1024))
                    os.utime(path, (number, number))
                began = time.perf_counter()
                options = ["--mode", "unlink", "--poll", "none", "--select", select]
                claimed = ours([Path(folder)], *options)["shards"]
                each = (time.perf_counter() - began) / claimed
            row(f"microseconds a claim, {select} of {claimed:,}", f"{each * 1e6:.0f}")


def measure_remote(root: Path, rounds: int) -> None:
    print("photo, from nginx on loopback")
    os.environ["no_proxy"] = "127.0.0.1"
    names = [path.relative_to(root) for path in sorted(root.glob("photo/*.tar"))]
    if not servers.NGINX or not shutil.which("curl"):
        print("  This needs nginx and curl: run ./bootstrap bench")
    else:
        with servers.nginx(root) as base:
            urls = [f"{base}/{name}" for name in names]
            fetches = [word for url in urls for word in ("-o", "/dev/null", url)]
            turns = []
            for _ in range(rounds * TURNS_PER_PEER_RUN):
                times = output("curl", "-sf", "-w", "%{time_total}\n", *fetches).split()
                runs = [ours(urls, "--threads", threads) for threads in (1, 2)]
                turns.append([sum(map(float, times)), *(run["seconds"] for run in runs)])
        for index, label in enumerate(["curl -o /dev/null", "1 thread", "2 threads"]):
            seconds = median(turn[index] for turn in turns)
            row(f"{label}, MB/s", f"{runs[0]['bytes_fetched'] / seconds / 1e6:,.0f}")
            if index:
                ratio_row(f"{label} / curl", [turn[0] / turn[index] for turn in turns], 0.8)

    print("photo, with 50 ms to the first byte and 10 MB/s on each connection")
    with servers.serving(servers.Distant, root) as base:
        for label, options in {"in order": [], "shuffled": ["--shuffle", "window"]}.items():
            run = ours([f"{base}/{name}" for name in names], "--threads", 2, *options)
            rate = run["bytes_fetched"] / run["seconds"] / 1e6
            row(f"{label}, MB/s", f"{rate:.0f}", "100", rate >= 100)
            row(
                f"{label}, longest wait for a batch, ms", f"{run['longest_wait_seconds'] * 1e3:.0f}"
            )
            row(f"{label}, peak MiB", f"{run['peak_memory_bytes'] / MIB:.0f}")


def main() -> None:
    names = [work.name for work in WORKLOADS] + [
        "train",
        "images",
        "image-quality",
        "scaling",
        "recipes",
        "audio",
        "drop-in",
        "python",
        "callbacks",
        "remote",
        "stores",
        "plans",
        "packing",
        "memory-planned",
        "views",
        "growth",
        "tools",
        "startup",
        "watch",
        "streamed-memory",
        "release",
    ]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=names, action="append", help="run just this part")
    parser.add_argument("--rounds", type=int, default=5, help="runs of each peer (default 5)")
    parser.add_argument("--corpus", type=Path, default=BUILD / "corpus", help="about 3.4 GB")
    parser.add_argument(
        "--release", type=Path, help="the build folder of a release to compare with"
    )
    args = parser.parse_args()
    corpus.ensure(args.corpus)
    peers = find_peers()
    image_peers = {name: peers.pop(name) for name in images.PEERS if name in peers} | peers
    for work in WORKLOADS:
        if work.name in (args.only or names):
            shards = sorted(args.corpus.glob(work.files))
            print(work.name)
            measure_speed(work, shards, peers, args.rounds)
            measure_memory(shards)
    parts: dict[str, Callable[[], None]] = {
        "train": lambda: train.measure(args.corpus, peers, args.rounds),
        "images": lambda: images.measure(args.corpus, image_peers, args.release, args.rounds),
        "image-quality": lambda: images.measure_quality(args.corpus),
        "scaling": lambda: images.measure_scaling(args.corpus, args.rounds),
        "recipes": lambda: recipes.measure(args.corpus, peers, args.rounds),
        "audio": lambda: audio.measure(args.corpus, args.rounds),
        "drop-in": lambda: dropin.measure(args.corpus, peers, args.rounds),
        "python": lambda: package.measure(args.corpus, peers, args.rounds),
        "callbacks": lambda: callbacks.measure(args.corpus, args.rounds),
        "remote": lambda: measure_remote(args.corpus, args.rounds),
        "stores": lambda: stores.measure(args.corpus, args.release),
        "plans": lambda: plans.measure(args.corpus, peers, args.rounds * TURNS_PER_PEER_RUN),
        "packing": lambda: packing.measure(args.corpus, args.rounds),
        "memory-planned": lambda: memory_planned.measure(args.corpus, args.release),
        "views": lambda: views.measure(args.corpus, args.rounds),
        "growth": lambda: growth.measure(args.corpus, args.rounds),
        "tools": lambda: tools.measure(args.corpus, args.rounds),
        "startup": lambda: startup.measure(args.corpus, peers, args.rounds),
        "watch": lambda: measure_claims(args.corpus),
        "streamed-memory": lambda: memory_streamed.measure(args.corpus, peers, args.release),
        "release": lambda: release.measure(args.corpus, peers, args.release, 3 * args.rounds),
    }
    for name in args.only or names:
        if name in parts:
            parts[name]()


if __name__ == "__main__":
    main()
