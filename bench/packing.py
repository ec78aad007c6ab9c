"""Measure packing beside packers in Python, the padding that is left, and what lengths cost."""

from __future__ import annotations

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from plans import cost
from report import BUILD, HERE, MIB, output, ratio_row, row

COMMAND = BUILD / "shardfeed"
SHARDS, DOCUMENTS, MEDIAN_LENGTH = 8, 12_500, 600
OURS = ["concat", "best-fit", "concat, global shuffle", "concat, streamed", "best-fit, streamed"]
GRAIN = ["Grain, concat", "Grain, first fit"]
PLANS = {
    "concat": ["--sequence-length", "2048", "--batch-size", "16"],
    "best-fit": ["--sequence-length", "2048", "--batch-size", "16", "--packing", "best-fit"],
    "20 buckets": ["--buckets", "20", "--batch-budget", "1M"],
}


def draw_lengths(seed: int, count: int) -> Any:
    import numpy as np

    drawn = np.random.default_rng(seed).lognormal(np.log(MEDIAN_LENGTH), 1, count)
    return drawn.astype("<u4") + 1


def write_documents(folder: Path) -> Path:
    """About 100 million uint16 tokens."""
    import numpy as np

    tokens = np.random.default_rng(0).integers(0, 50_000, 1 << 20, np.uint16)
    for shard in range(SHARDS):
        with tarfile.open(folder / f"{shard}.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
            for number, length in enumerate(draw_lengths(shard, DOCUMENTS)):
                file = io.BytesIO()
                np.save(file, tokens[number : number + length])
                member = tarfile.TarInfo(f"{shard}-{number:06}.npy")
                member.size = file.tell()
                tar.addfile(member, io.BytesIO(file.getvalue()))
    output(COMMAND, "index", folder, "--length", "len(npy)", "-o", folder / "tokens.json")
    return folder / "tokens.json"


def measure_rates(manifest: Path, rounds: int) -> None:
    pythons = dict.fromkeys([*OURS, "Python packer"], sys.executable)
    grain = os.environ.get("GRAIN_PYTHON", sys.executable)
    if subprocess.run([grain, "-c", "import grain"], capture_output=True).returncode:
        print("  No grain: set GRAIN_PYTHON to a Python that has it.")
    else:
        pythons |= dict.fromkeys(GRAIN, grain)

    def rates(name: str) -> list[float]:
        printed = output(pythons[name], HERE / "packers.py", name, manifest)
        return [float(word) / 1e6 for word in printed.split()[-2:]]

    turns = [{name: rates(name) for name in pythons} for _ in range(rounds)]
    for name in pythons:
        wall, cpu = (median(turn[name][i] for turn in turns) for i in range(2))
        target = "150" if name in PLANS else ""
        row(f"{name}, M tokens/s (per CPU s)", f"{wall:.0f} ({cpu:.0f})", target, wall >= 150)
    ratios = [turn["concat"][0] / turn["Python packer"][0] for turn in turns]
    ratio_row("concat / Python packer", ratios, 3)


def measure_padding(manifest: Path) -> None:
    tokens = sum(shard["total_length"] for shard in json.loads(manifest.read_text())["shardlist"])
    for name, target in ("concat", 1), ("best-fit", 2), ("20 buckets", 15):
        if "--buckets" in PLANS[name]:
            lines = output(COMMAND, "plan", manifest, "--json", "--list-buckets", *PLANS[name])
            buckets = map(json.loads, lines.splitlines())
            padded = sum(bucket["samples"] * bucket["padded_length"] for bucket in buckets)
        else:
            plan = json.loads(output(COMMAND, "plan", manifest, "--json", *PLANS[name]))
            padded = 2048 * plan["samples"]
        percent = 100 * (1 - tokens / padded)
        row(f"{name}, padding in %", f"{percent:.3f}", f"< {target}", percent < target)


def measure_opening(folder: Path) -> None:
    """Plans one batch of datasets that are only lengths. All the shards share one file."""
    import numpy as np

    lengths = draw_lengths(0, 100_000)
    np.save(folder / "lengths.npy", lengths)
    shard = {"nsamples": len(lengths), "filesize": 300 * MIB, "lengths": "lengths.npy"}
    shard["total_length"] = int(lengths.sum())
    for millions in 10, 100:
        shards = [shard | {"url": f"{number}.tar"} for number in range(10 * millions)]
        manifest = folder / "large.json"
        manifest.write_text(
            json.dumps({"wids_version": 1, "length": "len(npy)", "shardlist": shards})
        )
        for name, options in PLANS.items():
            for batch in 0, 500 * millions:
                words = ["plan", manifest, "--shuffle", "window", "--batch", batch, *options]
                seconds, peak, _ = cost(COMMAND, *words)
                label = f"{millions}M documents, {name}, batch {batch}"
                row(label, f"{seconds:.2f} s, {peak:.0f} MiB")


def measure(root: Path, rounds: int) -> None:
    print("packing: log-normal documents into rows of 2,048")
    with tempfile.TemporaryDirectory(dir=root) as folder:
        manifest = write_documents(Path(folder))
        measure_rates(manifest, rounds)
        measure_padding(manifest)
        measure_opening(Path(folder))
