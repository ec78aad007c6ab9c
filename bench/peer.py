"""Time a contender in its own Python: peer.py CONTENDER WORKLOAD SHARD...

Prints the seconds from opening to the first batch, and then samples/s. Imports are not timed."""

from __future__ import annotations

import functools
import importlib
import itertools
import random
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import converted

BATCH = 64
TEXT, PHOTO = ["txt", "json", "cls"], ["jpg", "cls"]
FIELDS = {
    "text": TEXT,
    "textgz": TEXT,
    "photo": PHOTO,
    "train": PHOTO,
    "clip": PHOTO,
    "png": ["png", "cls"],
}

# The workloads that decode, and the smallest share of the area that their crops take.
MIN_AREAS = {"train": 0.08, "png": 0.08, "clip": 0.9}


def timed(began: float, sizes: Iterable[int], from_first: bool = False) -> tuple[float, float]:
    """With `from_first`, the rate leaves out all that comes before the first batch."""
    sizes = iter(sizes)
    count, first = next(sizes), time.perf_counter()
    count = count * (not from_first) + sum(sizes)
    return first - began, count / (time.perf_counter() - (first if from_first else began))


def augmentation() -> Any:
    from torchvision.transforms import v2

    return v2.Compose([v2.RandomResizedCrop(224), v2.RandomHorizontalFlip(), v2.ToImage()])


def script(module: str, workers: int, workload: str, shards: list[str]) -> tuple[float, float]:
    """One webdataset script, for either module."""
    import torch

    wds = importlib.import_module(module)
    torch.set_num_threads(1)
    data = wds.WebDataset(shards, shardshuffle=False)
    if workload == "train":
        data = data.decode("pil").to_tuple(*PHOTO).map_tuple(augmentation(), None)
    else:
        data = data.to_tuple(*FIELDS[workload])
    batches = data.batched(BATCH)
    if workers:
        batches = torch.utils.data.DataLoader(batches, batch_size=None, num_workers=workers)
    return timed(time.perf_counter(), (len(batch[0]) for batch in batches))


def loader(workload: str, shards: list[str]) -> tuple[float, float]:
    """With two threads."""
    import shardfeed

    importlib.import_module("numpy")
    image = "train:224" if workload == "train" else None
    began = time.perf_counter()
    batches = shardfeed.Loader(
        shards, batch_size=BATCH, fields=FIELDS[workload], image=image, threads=2
    )
    return timed(began, (len(batch["cls"]) for batch in batches))


def dali_index(shard: str) -> str:
    index = Path(shard).parent.parent / "dali" / (Path(shard).name + ".idx")
    if not index.exists():
        index.parent.mkdir(exist_ok=True)
        tool = Path(sys.executable).with_name("wds2idx")
        partial = index.with_suffix(".partial")
        subprocess.run([sys.executable, tool, shard, partial], check=True, capture_output=True)
        partial.rename(index)
    return str(index)


def dali(workload: str, shards: list[str]) -> tuple[float, float]:
    """With two CPU threads. Loading its index counts towards the first batch, but not the rate."""
    from nvidia.dali import Pipeline, fn, types

    indexes = [dali_index(shard) for shard in shards]
    opened = time.perf_counter()
    pipeline = Pipeline(batch_size=BATCH, num_threads=2, device_id=None)
    with pipeline:
        first, *rest = fn.readers.webdataset(
            paths=shards, index_paths=indexes, ext=FIELDS[workload], name="r"
        )
        if workload in MIN_AREAS:
            first = fn.decoders.image_random_crop(
                first, random_area=[MIN_AREAS[workload], 1.0], random_aspect_ratio=[0.75, 4 / 3]
            )
        if workload == "clip":
            first = fn.resize(first, size=[224, 224], interp_type=types.INTERP_CUBIC)
        elif workload in MIN_AREAS:
            first = fn.flip(fn.resize(first, size=[224, 224]), horizontal=fn.random.coin_flip())
        pipeline.set_outputs(first, *rest)
    pipeline.build()
    steps: int = pipeline.epoch_size("r") // BATCH
    began = time.perf_counter()
    waited, rate = timed(began, (BATCH for _ in range(steps) if pipeline.run()))
    return began - opened + waited, rate


def turboloader(workload: str, shards: list[str]) -> tuple[float, float]:
    """With two workers, and its own random crop and flip. Opening each shard is not timed."""
    module = importlib.import_module("turboloader")
    how = {"output_format": "pytorch", "image_size": 224, "train_aug": True, "shuffle": False}
    images, seconds = 0, 0.0
    for shard in shards:
        batches = module.DataLoader(shard, batch_size=BATCH, num_workers=2, **how)
        began = time.perf_counter()
        images += sum(len(batch) for batch, _ in batches)
        seconds += time.perf_counter() - began
    return 0, images / seconds


def ffmpeg_crop(workload: str) -> str:
    """A random resized crop as FFmpeg's filters. A crop that does not fit is cut down."""
    area, ratio = random.uniform(MIN_AREAS[workload], 1), (4 / 3) ** random.uniform(-1, 1)
    size = f"'min(iw,sqrt(iw*ih*{area * ratio}))':'min(ih,sqrt(iw*ih*{area / ratio}))'"
    crop = f"crop={size}:(iw-ow)*{random.random()}:(ih-oh)*{random.random()}"
    resize = f"scale=224:224:flags={'bicubic' if workload == 'clip' else 'bilinear'}"
    flip = ["hflip"] * (workload != "clip" and random.random() < 0.5)
    return ",".join([crop, resize, *flip, "format=rgb24"])


def spdl(workload: str, shards: list[str]) -> tuple[float, float]:
    """With two decoding threads. The files are read into memory before the clock starts."""
    io, pipelines = importlib.import_module("spdl.io"), importlib.import_module("spdl.pipeline")
    files = [
        bytes(data)
        for shard in shards
        for name, data in io.iter_tarfile(Path(shard).read_bytes())
        if name.endswith(FIELDS[workload][0])
    ]

    def decode(batch: list[bytes]) -> Any:
        frames = [
            io.decode_packets(io.demux_image(data), filter_desc=ffmpeg_crop(workload))
            for data in batch
        ]
        return io.to_numpy(io.convert_frames(frames))

    builder = pipelines.PipelineBuilder().add_source(files).aggregate(BATCH)
    pipeline = builder.pipe(decode, concurrency=2).add_sink(2).build(num_threads=2)
    with pipeline.auto_stop():
        return timed(time.perf_counter(), map(len, pipeline))


def collate_bytes(samples: list[dict[str, Any]]) -> dict[str, Any]:
    return {name: [bytes(each[name]) for each in samples] for name in samples[0]}


def collate_images(samples: list[dict[str, Any]]) -> dict[str, Any]:
    import io

    import torch
    from PIL import Image

    augment = augmentation()
    images = [augment(Image.open(io.BytesIO(each["jpg"])).convert("RGB")) for each in samples]
    return {"jpg": torch.stack(images), "cls": [bytes(each["cls"]) for each in samples]}


def own_format(peer: str, workload: str, shards: list[str]) -> tuple[float, float]:
    """The faster of no worker and two. Neither converting nor starting counts towards the rate."""
    import torch

    torch.set_num_threads(1)
    folder = converted.ensure(peer, [Path(shard) for shard in shards])
    how = {
        "batch_size": BATCH,
        "collate_fn": collate_images if workload == "train" else collate_bytes,
    }
    runs = []
    for workers in (2,) if workload == "train" else (0, 2):
        began = time.perf_counter()
        batches = converted.open_loader(peer, folder, num_workers=workers, **how)
        runs.append(timed(began, (len(batch["cls"]) for batch in batches), from_first=True))
    return min(first for first, _ in runs), max(rate for _, rate in runs)


def shuffled_keys(count: str, shards: list[str]) -> list[str]:
    import webdataset

    samples = webdataset.WebDataset(shards, shardshuffle=100, seed=0).shuffle(1000)
    return [sample["__key__"] for sample in itertools.islice(samples, int(count))]


CONTENDERS: dict[str, Callable[[str, list[str]], Iterable[object]]] = {
    "webdataset": functools.partial(script, "webdataset", 2),
    "webdataset-alone": functools.partial(script, "webdataset", 0),
    "drop-in": functools.partial(script, "shardfeed.wds", 0),
    "loader": loader,
    "dali": dali,
    "turboloader": turboloader,
    "spdl": spdl,
    "litdata": functools.partial(own_format, "litdata"),
    "mosaic": functools.partial(own_format, "mosaic"),
    "shuffled-keys": shuffled_keys,
}

if __name__ == "__main__":
    print(*CONTENDERS[sys.argv[1]](sys.argv[2], sys.argv[3:]))
