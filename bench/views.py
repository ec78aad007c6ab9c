"""Measure views: selecting, reading a quarter of a dataset, and opening a huge one."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median

import servers
from plans import COMMAND, cost
from report import compare, ours, output, row

TRAINING = ["--shuffle", "window", "--image", "train:224"]


def rate_of(samples: int, *command: object) -> float:
    began = time.perf_counter()
    output(COMMAND, *command)
    return samples / (time.perf_counter() - began)


def link_and_index(root: Path, name: str, folder: Path) -> Path:
    for shard in root.glob(f"{name}/*.tar"):
        (folder / shard.name).symlink_to(shard.resolve())
    output(COMMAND, "index", folder / f"{name}-*.tar", "-o", folder / f"{name}.json")
    return folder / f"{name}.json"


def measure_selecting(manifest: Path, turns: int) -> None:
    print("select --where on a JSON member of text")
    samples = sum(each["nsamples"] for each in json.loads(manifest.read_text())["shardlist"])
    view = manifest.with_name("selected.json")

    def select() -> float:
        shutil.rmtree(view.with_suffix(".view"), ignore_errors=True)
        return rate_of(samples, "select", manifest, "--where", "json.id % 4 == 0", "-o", view)

    check = partial(rate_of, samples, "check", manifest)
    compare({"select": select, "check": check}, [("select", "check", 0.7)], turns)


def measure_reading(manifest: Path, turns: int) -> None:
    print("a view of a quarter of photo")
    view = manifest.with_name("quarter.json")
    output(COMMAND, "select", manifest, "--fraction", "0,0.25", "-o", view)
    compare(
        {
            "view": lambda: ours([view] * 4, *TRAINING)["samples_per_s"],
            "whole": lambda: ours([manifest], *TRAINING)["samples_per_s"],
        },
        [("view", "whole", 0.9)],
        turns,
    )
    if not servers.NGINX:
        print("  Fetching needs nginx: run ./bootstrap bench")
        return
    os.environ["no_proxy"] = "127.0.0.1"
    with servers.nginx(view.parent) as base:
        for shuffle in ("window", "global"):
            run = ours([f"{base}/{view.name}"], "--shuffle", shuffle)
            ratio = run["bytes_fetched"] / run["bytes"]
            row(f"{shuffle} from nginx: fetched / delivered", f"{ratio:.3f}", "1.3", ratio <= 1.3)
            row("  requests / samples", f"{run['requests']:,} / {run['samples']:,}")


def measure_scale(folder: Path) -> None:
    print("a view of a billion samples, from 4 billion in 400,000 shards that do not exist")
    view = folder / "huge.json"
    with view.open("w") as file:
        file.write('{"wids_version": 0, "view_version": 1, "viewlist": [\n')
        for i in range(400_000):
            entry = {"url": f"train-{i:07d}.tar", "nsamples": 2500, "filesize": 11 * 10**8}
            entry |= {"entries": 10**4, "picks": f"huge.view/{i:06}-{i:012x}.npy", "picks_hash": i}
            file.write(",\n" * (i > 0) + json.dumps(entry))
        file.write("]}")
    options = ["--shuffle", "window", "--world-size", 8, "--batch-size", 96, "--batch", 10**6]
    times, peaks, _ = zip(*(cost(COMMAND, "plan", view, *options) for _ in range(3)), strict=True)
    figure = f"{median(times):.2f} s, {max(peaks):.0f} MiB"
    row("the ids of a batch", figure, "3 s, 300 MiB", median(times) < 3 and max(peaks) < 300)


def measure_states(folder: Path) -> None:
    print("bytes of a state")
    view, spec, state = folder / "quarter.json", folder / "mix.yaml", folder / "state"
    spec.write_text(json.dumps({"datasets": [{"shards": str(view), "weight": 1}] * 11}))
    sizes = []
    for source in view, spec:
        output(COMMAND, "ls", source, "--shuffle", "window", "--limit", 9, "--save-state", state)
        sizes.append(state.stat().st_size)
    row("of a view", f"{sizes[0]}", "1024", sizes[0] < 1024)
    row("for each more dataset of a mix", f"{(sizes[1] - sizes[0]) / 10:.0f}")


def measure_keys(manifest: Path, count: int = 10**8) -> None:
    print(f"select --keys with {count:,} keys, from text")
    keys = manifest.with_name("keys.txt")
    with keys.open("w") as file:
        endings = [f"{i:04}\n" for i in range(10**4)]
        for start in range(count // 10**4):
            file.write(f"{start:05}".join(["", *endings]))
    seconds, peak, _ = cost(
        COMMAND, "select", manifest, "--keys", keys, "-o", keys.with_suffix(".json")
    )
    row("the whole command", f"{seconds:.0f} s, {peak:.0f} MiB")


def measure(root: Path, turns: int) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        text = link_and_index(root, "text", folder)
        measure_selecting(text, 3 * turns)
        measure_reading(link_and_index(root, "photo", folder), turns)
        measure_states(folder)
        measure_scale(folder)
        measure_keys(text)
