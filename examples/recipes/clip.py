"""open_clip's input, from img2dataset's shards. Samples with no image or caption are skipped.

To tokenise ahead of the step, pass a function of the batch as `batch_map`, with `map_workers=1`.

Usage: clip.py SOURCE
"""

import sys
from typing import Any

import shardfeed

TRAIN = "random_resized_crop(224, scale=(0.9, 1), interpolation=bicubic)"
EVAL = "resize(224, interpolation=bicubic) | center_crop(224)"  # or fit=pad, or fit=squash


def make_loader(source: Any, crop: str = TRAIN, **options: Any) -> shardfeed.Loader:
    return shardfeed.Loader(
        source,
        fields="jpg;png;jpeg;webp,txt",
        transform=f"jpg | {crop} | normalize(clip) | chw",
        on_error="warn",
        batch_size=64,
        shuffle="window",
        **options,
    )


if __name__ == "__main__":
    for batch in make_loader(sys.argv[1]):
        print(batch["jpg"].shape, batch["txt"][0])
