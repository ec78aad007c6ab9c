"""Measure decoding to 224 on each set of images: CPU time beside a release, the rate beside the
fastest peers, the error from Pillow, and the rate on more threads."""

from __future__ import annotations

import json
import os
import resource
from dataclasses import dataclass
from pathlib import Path
from statistics import mean, median

import corpus
import train
from report import BUILD, ours, output, peer_rate, ratio_row, row

PEERS = {"turboloader": "turboloader", "spdl": "spdl.io"}
TRAIN = ["--image", "train:224"]
CLIP = ["--transform", "jpg | random_resized_crop(224, scale=(0.9, 1), interpolation=bicubic)"]


@dataclass
class Case:
    images: str
    workload: str  # as in peer.py
    less_cpu: float | None
    lead: float | None

    @property
    def options(self) -> list[str]:
        return CLIP if self.workload == "clip" else TRAIN


CASES = [
    Case("photo", "train", 1.6, 4),
    Case("heavy", "train", 1.6, 3),
    Case("web", "train", 1.4, 4),
    Case("web", "clip", 1.3, 3),
    Case("png", "png", 1.7, None),
    Case("large", "train", None, None),
]


def cpu_microseconds(
    build: Path, shards: list[Path], options: list[str], vectors: str = ""
) -> float:
    """For each image, of the whole process, on one thread."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [build / "shardfeed", "bench", "--json", "--threads=1", *shards, *options]
    printed = output("env", f"SHARDFEED_VECTORS={vectors}", *command)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return float(1e6 * seconds / json.loads(printed)["samples"])


def measure_cpu(case: Case, shards: list[Path], release: Path | None, rounds: int) -> None:
    """Release 0.1 has no `transform`, so there the target is against the library's path."""
    has_release = release and case.workload != "clip"
    turns = []
    for _ in range(rounds):
        turn = {
            "now": cpu_microseconds(BUILD, shards, case.options),
            "AVX2": cpu_microseconds(BUILD, shards, case.options, "avx2"),
            "library": cpu_microseconds(BUILD, shards, [*case.options, "--image-decoder=library"]),
        }
        if release and has_release:
            turn["release"] = cpu_microseconds(release, shards, case.options)
        turns.append(turn)
    row("CPU microseconds an image", f"{median(turn['now'] for turn in turns):,.0f}")
    baseline = "library" if case.workload == "clip" else "release"
    for name in list(turns[0])[1:]:
        ratios = [turn[name] / turn["now"] for turn in turns]
        ratio_row(f"CPU time, {name} / now", ratios, case.less_cpu if name == baseline else None)


def measure_rate(case: Case, shards: list[Path], peers: dict[str, str], rounds: int) -> None:
    """TurboLoader's crop cannot be changed, and it reads only JPEGs. The README's chart shows
    heavy, so every peer reads that set."""
    names = [name for name in peers if name in ("dali", *PEERS) or case.images == "heavy"]
    if case.workload != "train":
        names = [name for name in names if name != "turboloader"]
    turns = []
    for _ in range(rounds):
        turn = {"shardfeed": ours(shards, "--threads=2", *case.options)["samples_per_s"]}
        turns.append(
            turn | {name: peer_rate(peers[name], name, case.workload, shards) for name in names}
        )
    rates = {name: median(turn[name] for turn in turns) for name in turns[0]}
    for name, rate in rates.items():
        row(f"{name}, images/s on 2 threads", f"{rate:,.0f}")
    for name in names:
        is_fastest = name == max(names, key=rates.__getitem__)
        ratios = [turn["shardfeed"] / turn[name] for turn in turns]
        ratio_row(f"shardfeed / {name}", ratios, case.lead if is_fastest else None)


def measure(root: Path, peers: dict[str, str], release: Path | None, rounds: int) -> None:
    for case in CASES:
        print(f"images: {case.images}, {case.workload}")
        shards = corpus.shards_of(root, case.images)[:8]
        measure_cpu(case, shards[:4], release, rounds)
        measure_rate(case, shards, peers, rounds)


def measure_quality(root: Path) -> None:
    print("images: mean absolute error from Pillow, in 255ths, and the worst image's")
    for name in ("photo", "heavy", "web", "png", "large"):
        found = train.errors("::".join(map(str, corpus.shards_of(root, name))))
        row(
            f"{len(found):,} crops of {name}",
            f"{mean(found):.2f}, {max(found):.2f}",
            "1",
            max(found) <= 1,
        )


def measure_scaling(root: Path, rounds: int) -> None:
    """Each thread has the same amount of work at every count."""
    cores = len(os.sched_getaffinity(0))
    print(f"images: heavy, train, on up to {cores} threads")
    shards = corpus.shards_of(root, "heavy")
    counts = [count for count in (1, 2, 4, 8, 12, 16, 32, 64) if count <= cores]

    def rate(threads: int) -> float:
        options = [
            "--repeat",
            f"--limit={2048 * threads}",
            "--batch-size=256",
            f"--threads={threads}",
        ]
        return ours(shards, *TRAIN, *options)["samples_per_s"]

    turns = [{count: rate(count) for count in counts} for _ in range(rounds)]
    for count in counts:
        row(f"{count} threads, images/s", f"{median(turn[count] for turn in turns):,.0f}")
        ratio_row(
            f"{count} threads / 1",
            [turn[count] / turn[1] for turn in turns],
            13 if count == 16 else None,
        )
