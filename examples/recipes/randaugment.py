"""timm's ImageNet training input. If the label is in JSON, add `cls = json | get(label) | integer`.

Usage: randaugment.py SOURCE
"""

import sys
from typing import Any

import shardfeed

CHAIN = """jpg
    | random_resized_crop(224, interpolation=random)
    | random_horizontal_flip
    | timm_rand_augment(rand-m9-mstd0.5-inc1)
    | normalize(imagenet)
    | random_erasing(p=0.25, scale=(0.02, 1/3), value=random)
    | chw"""


def make_loader(source: Any, **options: Any) -> shardfeed.Loader:
    return shardfeed.Loader(source, transform=CHAIN, batch_size=64, shuffle="window", **options)


if __name__ == "__main__":
    for batch in make_loader(sys.argv[1]):
        print(batch["jpg"].shape, batch["cls"][:4])
