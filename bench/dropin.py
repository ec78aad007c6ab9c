"""Measure the CPU time of open_clip's own data loader, on webdataset and on the drop-in.

As a script, it runs that loader on whatever `webdataset` is: dropin.py SHARD...
"""

from __future__ import annotations

import importlib
import multiprocessing
import os
import sys
import time
from pathlib import Path
from statistics import median

import corpus
from report import HERE, output, ratio_row, row

TARGET = 3
SAMPLES = 2048
SETS = ("web", "photo")
DROP_IN = ("-m", "shardfeed.wds")


def cpu_seconds() -> float:
    """Of this process and of its workers, which are still running."""
    ticks = 0
    for worker in multiprocessing.active_children():
        user, system = (
            Path(f"/proc/{worker.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        )
        ticks += int(user) + int(system)
    return time.process_time() + ticks / os.sysconf("SC_CLK_TCK")


def run_one(shards: list[str]) -> None:
    """Prints a sample's CPU seconds, with those of the 2 workers, in the second epoch."""
    import open_clip
    import torch

    data = importlib.import_module("open_clip_train.data")
    params = importlib.import_module("open_clip_train.params")
    torch.set_num_threads(1)
    # A run this short would otherwise spend its time filling the buffer of 5,000 samples.
    os.environ["OPENCLIP_WDS_SAMPLE_SHUFFLE_SIZE"] = "200"
    words = ["--train-data", "::".join(shards), "--train-num-samples", str(SAMPLES)]
    args = params.parse_args([*words, "--batch-size", "64", "--workers", "2"])
    args.world_size = 1
    args.text_key = "txt;cls"  # the photographs have no captions
    model, transform, _ = open_clip.create_model_and_transforms("ViT-S-32-alt")
    tokenizer, traits = open_clip.get_tokenizer("ViT-S-32-alt"), open_clip.get_model_traits(model)
    info = data.get_wds_dataset(args, transform, True, tokenizer=tokenizer, model_traits=traits)
    for _ in info.dataloader:
        pass
    info.set_epoch(1)
    began = cpu_seconds()
    count = sum(len(batch["image"]) for batch in info.dataloader)
    print((cpu_seconds() - began) / count)


def measure(root: Path, peers: dict[str, str], rounds: int) -> None:
    print("drop-in: CPU time for each sample in open_clip's loader, over all processes")
    if "webdataset" not in peers:
        print("  This needs webdataset 0.2.86 and open_clip, in WEBDATASET_PYTHON.")
        return
    python = peers["webdataset"]
    # open_clip fails on a later webdataset. The CI tools have the old one in a folder of its own.
    prefix = output(python, "-c", "import sys; print(sys.prefix)").strip()
    with_old = ("env", f"PYTHONPATH={prefix}/webdataset-0.2.86", python)
    commands = with_old, (python, *DROP_IN), (python, *DROP_IN, "--native")
    for name in SETS:
        job = [HERE / "dropin.py", *corpus.shards_of(root, name)[:8]]
        turns = [
            [1e3 * float(output(*command, *job).split()[-1]) for command in commands]
            for _ in range(rounds)
        ]
        figures = ", ".join(f"{median(each):.2f}" for each in zip(*turns, strict=True))
        row(f"{name}, ms: webdataset, drop-in, --native", figures)
        ratio_row(f"{name}, webdataset / --native", [turn[0] / turn[2] for turn in turns], TARGET)


if __name__ == "__main__":
    run_one(sys.argv[1:])
