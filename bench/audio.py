"""Measure FLAC to 16 kHz, in padded batches, beside libsndfile and libsoxr alone and Lhotse Shar.

As a script, it runs one contender: audio.py shardfeed|lhotse SHARD...
"""

from __future__ import annotations

import importlib.util
import io
import os
import resource
import shutil
import subprocess
import sys
import tarfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import corpus
from report import BUILD, HERE, ours, output, ratio_row, row

BATCH_SIZE = 16
CHAIN = "flac | audio(rate=16000, channels=1)"
SETS = {"speech16": "stored at 16 kHz", "speech44": "stored at 44.1 kHz"}


def cpu_seconds() -> float:
    """Of this process and of the children that have ended."""
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def shardfeed_batches(shards: list[str]) -> Iterator[int]:
    import shardfeed

    options: dict[str, Any] = {"batch_size": BATCH_SIZE, "threads": 2, "framework": "torch"}
    for batch in shardfeed.Loader(shards, transform=CHAIN, **options):
        yield len(batch["flac"])


def convert_to_shar(shards: list[str]) -> Path:
    from lhotse import Recording
    from lhotse.shar import SharWriter

    folder = Path(shards[0]).parent.with_suffix(".shar")
    if folder.exists():
        return folder
    partial = folder.with_suffix(".shar-partial")
    shutil.rmtree(partial, ignore_errors=True)
    partial.mkdir()
    per_shard = corpus.UTTERANCES_PER_SHARD
    with SharWriter(str(partial), fields={"recording": "flac"}, shard_size=per_shard) as writer:
        for shard in shards:
            with tarfile.open(shard) as tar:
                for member in tar:
                    file = tar.extractfile(member) or io.BytesIO()
                    key, _, field = member.name.partition(".")
                    if field == "flac":
                        writer.write(Recording.from_bytes(file.read(), key).to_cut())
    return partial.rename(folder)


def lhotse_batches(folder: Path) -> Iterator[int]:
    import torch
    from lhotse import CutSet
    from lhotse.dataset import IterableDatasetWrapper, SimpleCutSampler, make_worker_init_fn
    from lhotse.dataset.collation import collate_audio

    class Waves:
        def __getitem__(self, cuts: Any) -> Any:
            return collate_audio(cuts)

    cuts = CutSet.from_shar(in_dir=folder, split_for_dataloading=True).resample(16000)
    dataset = IterableDatasetWrapper(Waves(), SimpleCutSampler(cuts, max_cuts=BATCH_SIZE))
    for waves, _ in torch.utils.data.DataLoader(
        dataset, batch_size=None, num_workers=2, worker_init_fn=make_worker_init_fn()
    ):
        yield len(waves)


def run_one(contender: str, shards: list[str]) -> None:
    """Prints a file's CPU seconds, and the files a second. Imports are not timed."""
    import torch

    torch.set_num_threads(1)
    if contender == "lhotse":
        importlib.import_module("lhotse.dataset")
        sizes = lhotse_batches(convert_to_shar(shards))
    else:
        importlib.import_module("shardfeed")
        sizes = shardfeed_batches(shards)
    began, began_cpu = time.perf_counter(), cpu_seconds()
    count = sum(sizes)
    assert count == len(shards) * corpus.UTTERANCES_PER_SHARD
    print((cpu_seconds() - began_cpu) / count, count / (time.perf_counter() - began))


def measure_floor(shards: list[Path], rounds: int) -> None:
    """Our time is the whole command's. The yardstick's leaves out starting and reading."""
    turns = []
    for _ in range(rounds):
        floor = float(output(BUILD / "bench/audio_yardstick", *shards))
        began = cpu_seconds()
        result = ours(shards, "--transform", CHAIN, "--threads", 1, "--batch-size", BATCH_SIZE)
        turns.append(((cpu_seconds() - began) / result["samples"], floor))
    own, floor = (1e3 * median(each) for each in zip(*turns, strict=True))
    row("CPU ms a file: the command and the libraries", f"{own:.2f}, {floor:.2f}")
    ratio_row("1 thread / the libraries alone", [floor / own for own, floor in turns], 0.85)


def measure_lhotse(python: str, shards: list[Path], rounds: int) -> None:
    def figures(contender: str) -> list[float]:
        return list(map(float, output(python, HERE / "audio.py", contender, *shards).split()[-2:]))

    turns = [[*figures("shardfeed"), *figures("lhotse")] for _ in range(rounds)]
    own_cpu, own_rate, cpu, rate = map(median, zip(*turns, strict=True))
    row("CPU ms a file: Python and Lhotse", f"{1e3 * own_cpu:.2f}, {1e3 * cpu:.2f}")
    row("files a second: Python and Lhotse", f"{own_rate:,.0f}, {rate:,.0f}")
    ratio_row("CPU time, Lhotse / shardfeed", [turn[2] / turn[0] for turn in turns], None)
    ratio_row("rate, shardfeed / Lhotse", [turn[1] / turn[3] for turn in turns], None)


def measure(root: Path, rounds: int) -> None:
    if not importlib.util.find_spec("soundfile"):
        print("audio needs soundfile, to write its files: run ./bootstrap bench")
        return
    python = os.environ.get("LHOTSE_PYTHON", sys.executable)
    probe = subprocess.run([python, "-c", "import lhotse"], capture_output=True)
    if probe.returncode:
        print("No Lhotse: set LHOTSE_PYTHON to a Python that has it.")
    for name, title in SETS.items():
        print(f"audio: FLAC to 16 kHz, {title}")
        shards = corpus.shards_of(root, name)
        measure_floor(shards * 4, rounds)
        if not probe.returncode:
            measure_lhotse(python, shards, rounds)


if __name__ == "__main__":
    run_one(sys.argv[1], sys.argv[2:])
