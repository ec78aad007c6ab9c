"""Measure this build beside the build of an earlier release, in alternating turns."""

from __future__ import annotations

import json
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import servers
from report import BUILD, HERE, output, ratio_row

# What a case is called, its source in the corpus, and its options.
CASES = [
    ("text", "text/*.tar", ""),
    ("text, window", "text/*.tar", "--shuffle window"),
    ("photo", "photo/*.tar", ""),
    ("photo, window", "photo/*.tar", "--shuffle window"),
    ("textgz", "text/*.tar.gz", ""),
    ("train", "photo/*.tar", "--image train:224 --limit 1024"),
    ("text by plan", "text.json", ""),
    ("text by plan, window", "text.json", "--shuffle window"),
    ("text by plan, global", "text.json", "--shuffle global"),
    ("photo by plan", "photo.json", ""),
    ("photo by plan, window", "photo.json", "--shuffle window"),
    ("photo by plan, global", "photo.json", "--shuffle global"),
    ("train by plan, window", "photo.json", "--image train:224 --limit 1024 --shuffle window"),
]


def bench_rate(source: object, options: str, threads: int, build: Path) -> float:
    words = [source, *options.split(), "--threads", threads]
    return float(
        json.loads(output(build / "shardfeed", "bench", "--json", *words))["samples_per_s"]
    )


def python_rate(
    python: str, contender: str, workload: str, shards: list[Path], build: Path
) -> float:
    script = [python, HERE / "peer.py", contender, workload, *shards]
    return float(output("env", f"PYTHONPATH={build / 'python'}", *script).split()[-1])


def runs_per_second(words: list[object], build: Path) -> float:
    began = time.perf_counter()
    output(build / "shardfeed", *words)
    return 1 / (time.perf_counter() - began)


def copy_rate(source: Path, folder: Path, build: Path) -> float:
    with tempfile.TemporaryDirectory(dir=folder) as out:
        return runs_per_second(["cat", source, "-o", f"{out}/%d.tar"], build)


def measure(root: Path, peers: dict[str, str], release: Path | None, turns: int) -> None:
    print("rate, over that of the release")
    if release is None:
        print("  Give the build folder of a release as --release.")
        return

    def beside(label: str, rate: Callable[[Path], float]) -> None:
        ratios = []
        for turn in range(turns):
            builds = [BUILD, release] if turn % 2 else [release, BUILD]
            rates = {build: rate(build) for build in builds}
            ratios.append(rates[BUILD] / rates[release])
        ratio_row(label, ratios, None)

    for name in ("photo", "text"):
        output(BUILD / "shardfeed", "index", root / name / "*.tar", "-o", root / f"{name}.json")
    for label, source, options in CASES:
        for threads in (1, 2):
            beside(
                f"{label}, threads={threads}", partial(bench_rate, root / source, options, threads)
            )
    for name in ("text", "photo"):
        shards = sorted(root.glob(f"{name}/*.tar"))
        beside(f"{name}, Loader", partial(python_rate, sys.executable, "loader", name, shards))
        if python := peers.get("webdataset"):
            beside(f"{name}, shardfeed.wds", partial(python_rate, python, "drop-in", name, shards))
    text = root / "text/*.tar"
    beside("text, check", partial(runs_per_second, ["check", text]))
    index: list[object] = ["index", text, "--reindex", "-o", root / "text.json"]
    beside("text, index", partial(runs_per_second, index))
    beside("text, cat", partial(copy_rate, root / "text/text-000[0-3].tar", root))
    if servers.NGINX:
        with servers.nginx(root) as base:
            for label, options in [("streamed", "--plan none"), ("window", "--shuffle window")]:
                beside(
                    f"photo from nginx, {label}",
                    partial(bench_rate, f"{base}/photo.json", options, 2),
                )
