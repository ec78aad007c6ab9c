"""Measure the train workload: its speed, and how far its pixels are from Pillow's."""

from __future__ import annotations

import io
import sys
import tarfile
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

import corpus
from report import BUILD, compare, ours, output, peer_rate, row


def errors(source: object, **options: Any) -> list[float]:
    """Each image's mean absolute error, against Pillow's resize of the same crop."""
    import numpy as np
    from PIL import Image

    import shardfeed

    found = []
    plain = shardfeed.Loader(str(source), repeat=True, fields="jpg;png")
    crops = shardfeed.Loader(
        str(source), fields="jpg;png", image="train:224", report_crop=True, **options
    )
    for sample, stored in zip(crops, plain, strict=False):
        left, top, width, height, mirrored = map(
            round, sample.get("jpg.crop", sample.get("png.crop"))
        )
        image = Image.open(io.BytesIO(stored["jpg"])).convert("RGB")
        cut = image.crop((left, top, left + width, top + height))
        theirs = np.asarray(cut.resize((224, 224), Image.Resampling.BILINEAR), float)
        found.append(
            float(np.abs(sample["jpg"] - (theirs[:, ::-1] if mirrored else theirs)).mean())
        )
    return found


def measure_quality(root: Path) -> None:
    print("train: mean absolute error from Pillow, in 255ths, and the worst image's")
    with tempfile.TemporaryDirectory(dir=root) as folder:
        with tarfile.open(f"{folder}/a.tar", "w") as tar:
            for path in sorted(corpus.BACKGROUNDS.glob("*.jpg")):
                tar.add(path, path.name)
        for label, source, count in [
            ("photo", root / "photo", 512),
            ("full-size photographs", folder, 120),
        ]:
            for fast in (False, True):
                found = errors(source, repeat=True, limit=count, image_fast=fast)
                figure = f"{mean(found):.2f}, {max(found):.2f}"
                row(label + ", image-fast" * fast, figure, "" if fast else "1", max(found) <= 1)


def measure(root: Path, peers: dict[str, str], rounds: int) -> None:
    print("train")
    shards = sorted(root.glob("photo/*.tar"))[:8]
    if not corpus.BACKGROUNDS.exists():
        print("  This needs real photographs: run ./bootstrap bench")
        return

    def rate(threads: int, *options: str) -> float:
        return ours(shards, "--image", "train:224", "--threads", threads, *options)["samples_per_s"]

    contenders: dict[str, Callable[[], float]] = {
        "1 thread": partial(rate, 1),
        "yardstick": lambda: float(output(BUILD / "bench/jpeg_yardstick", *shards)),
        "2 threads": partial(rate, 2),
        "Loader": partial(peer_rate, sys.executable, "loader", "train", shards),
        "2 threads, float32 chw": partial(rate, 2, "--image-dtype=float32", "--image-layout=chw"),
        "2 threads, image-fast": partial(rate, 2, "--image-fast"),
    }
    contenders |= {
        name: partial(peer_rate, python, name, "train", shards) for name, python in peers.items()
    }
    ratios: list[tuple[str, str, float | None]] = [
        ("1 thread", "yardstick", 0.75),
        ("2 threads", "dali", 2.2),
        ("2 threads", "webdataset", 3.5),
        ("2 threads", "litdata", None),
        ("2 threads", "mosaic", None),
        ("Loader", "2 threads", 0.9),
    ]
    compare(contenders, ratios, rounds)
    measure_quality(root)
