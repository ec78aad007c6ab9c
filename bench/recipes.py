"""Measure the CPU time of each recipe in examples/recipes, beside webdataset with the same recipe.

As a script, it runs one of them: recipes.py shardfeed|webdataset RECIPE SHARD...
"""

from __future__ import annotations

import os
import runpy
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median
from typing import Any

import corpus
from report import HERE, output, ratio_row, row

# Each recipe's set, how many of its shards, and how many times less CPU time it should take.
RECIPES = {
    "clip": ("web", 4, 4),
    "randaugment": ("photo", 4, 4),
    "dino": ("photo", 2, 4),
    "segmentation": ("segmented", 8, 4),
    "tokens": ("tokens", 4, 10),
}
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def dino_transform() -> Callable[[Any], Any]:
    from torchvision import transforms as t

    def view(size: int, scale: tuple[float, float], blur: float, solarize: float) -> Any:
        return t.Compose(
            [
                t.RandomResizedCrop(size, scale, interpolation=t.InterpolationMode.BICUBIC),
                t.RandomHorizontalFlip(),
                t.RandomApply([t.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
                t.RandomGrayscale(0.2),
                t.RandomApply([blur_with_pillow], blur),
                t.RandomSolarize(128, solarize),
                t.ToTensor(),
                t.Normalize(MEAN, STD),
            ]
        )

    views = [view(224, (0.4, 1), 1, 0), view(224, (0.4, 1), 0.1, 0.2)]
    views += [view(96, (0.05, 0.4), 0.5, 0)] * 8
    return lambda image: [each(image) for each in views]


def blur_with_pillow(image: Any) -> Any:
    """As DINO does. It is faster than torchvision's."""
    import random

    from PIL import ImageFilter

    return image.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))


def segmentation_transform() -> Callable[[Any], Any]:
    import io

    import torch
    from PIL import Image
    from torchvision import tv_tensors
    from torchvision.transforms import v2

    steps = v2.Compose(
        [
            v2.RandomResize(260, 1040),
            v2.RandomHorizontalFlip(),
            v2.RandomCrop(480, pad_if_needed=True, fill={tv_tensors.Mask: 255, "others": 0}),
            v2.ToImage(),
            v2.ToDtype({tv_tensors.Mask: torch.int64, "others": torch.float32}, scale=True),
            v2.Normalize(MEAN, STD),
            v2.ToPureTensor(),
        ]
    )

    def transform(sample: dict[str, bytes]) -> Any:
        image, mask = (Image.open(io.BytesIO(sample[name])) for name in ("jpg", "png"))
        return steps(image.convert("RGB"), tv_tensors.Mask(mask))

    return transform


def webdataset_batches(recipe: str, shards: list[str]) -> Iterable[int]:
    import torch
    import webdataset as wds

    data = wds.WebDataset(shards, shardshuffle=False).shuffle(200)
    if recipe == "clip":
        import open_clip

        transform = open_clip.image_transform(224, is_train=True)
        data = data.decode("pil").to_tuple("jpg", "txt").map_tuple(transform, None)
    elif recipe == "randaugment":
        from timm.data.transforms_factory import create_transform

        transform = create_transform(
            224,
            True,
            interpolation="random",
            auto_augment="rand-m9-mstd0.5-inc1",
            re_prob=0.25,
            re_mode="pixel",
        )
        data = data.decode("pil").to_tuple("jpg", "cls").map_tuple(transform, None)
    elif recipe == "dino":
        views = dino_transform()
        data = data.decode("pil").map(lambda sample: tuple(views(sample["jpg"])))
    elif recipe == "segmentation":
        data = data.map(segmentation_transform())
    else:
        data = data.decode().map(lambda sample: (torch.tensor(sample["json.gz"]),))
    batches = data.batched(16 if recipe == "segmentation" else 64)
    loader = torch.utils.data.DataLoader(batches, batch_size=None, num_workers=2)
    return (len(batch[0]) for batch in loader_when_needed(loader))


def loader_when_needed(loader: Iterable[Any]) -> Iterable[Any]:
    """Starts the workers only at the first batch, once the clocks have been read."""
    yield from loader


def shardfeed_batches(recipe: str, shards: list[str]) -> Iterable[int]:
    example = runpy.run_path(str(HERE.parent / f"examples/recipes/{recipe}.py"))
    loader = example["make_loader"](shards, threads=2, framework="torch")
    return (len(batch["__key__"]) for batch in loader_when_needed(loader))


def cpu_seconds() -> float:
    """Of this process and of the children that have ended."""
    return sum(os.times()[:4])


def run_one(contender: str, recipe: str, shards: list[str]) -> None:
    """Prints a sample's CPU seconds, in all and on the training thread. Imports are not timed."""
    import torch

    torch.set_num_threads(1)
    sizes = (shardfeed_batches if contender == "shardfeed" else webdataset_batches)(recipe, shards)
    began, began_here = cpu_seconds(), time.thread_time()
    count = sum(sizes)
    print((cpu_seconds() - began) / count, (time.thread_time() - began_here) / count)


def measure(root: Path, peers: dict[str, str], rounds: int) -> None:
    print("recipes: CPU time for each sample, over all threads and processes")
    if "webdataset" not in peers:
        print("  This needs webdataset, torchvision, timm and open_clip, in WEBDATASET_PYTHON.")
        return

    def milliseconds(contender: str, recipe: str, shards: list[Path]) -> list[float]:
        printed = output(peers["webdataset"], HERE / "recipes.py", contender, recipe, *shards)
        return [1e3 * float(word) for word in printed.split()[-2:]]

    for recipe, (name, count, target) in RECIPES.items():
        shards = corpus.shards_of(root, name)[:count]
        turns = [
            [
                *milliseconds("shardfeed", recipe, shards),
                *milliseconds("webdataset", recipe, shards),
            ]
            for _ in range(rounds)
        ]
        ours, on_caller, theirs, _ = map(median, zip(*turns, strict=True))
        row(f"{recipe}, ms: shardfeed and webdataset", f"{ours:.3f}, {theirs:.3f}")
        ratio_row(
            f"{recipe}, webdataset / shardfeed", [turn[2] / turn[0] for turn in turns], target
        )
        row(f"{recipe}, ms on the training thread", f"{on_caller:.3f}", "0.1", on_caller < 0.1)


if __name__ == "__main__":
    run_one(sys.argv[1], sys.argv[2], sys.argv[3:])
