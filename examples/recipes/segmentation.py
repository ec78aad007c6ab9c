"""An image and its mask, with one resize, crop and flip. Padding has the label 255, to be ignored.

Usage: segmentation.py SOURCE
"""

import sys
from typing import Any

import shardfeed

CHAIN = """random_resize(260, 1040)
    | random_horizontal_flip
    | random_crop(480, pad_if_needed=true)
    | normalize(imagenet)
    | chw"""


def make_loader(source: Any, **options: Any) -> shardfeed.Loader:
    return shardfeed.Loader(
        source,
        transform={"jpg": CHAIN, "png": "to_dtype(int64)"},
        masks="png",
        mask_fill=255,
        batch_size=16,
        shuffle="window",
        **options,
    )


if __name__ == "__main__":
    for batch in make_loader(sys.argv[1]):
        print(batch["jpg"].shape, batch["png"].shape)
