"""Input for a diffusion model in aspect-ratio buckets: all images of a batch have the same shape.

Usage: diffusion_buckets.py MANIFEST

The manifest comes from `pack` or `index` with `--length 'width(jpg) / height(jpg)'`.
"""

import sys
from typing import Any

import shardfeed

# Height first. Each shape has about as many pixels as 1024 by 1024.
SHAPES = "1024x1024,896x1152,1152x896,768x1344,1344x768"

CHAIN = """jpg
    | report_size(original_size)
    | fit_bucket(lanczos, crop=random)
    | report_box(box)
    | normalize(inception)
    | chw
    | to_dtype(float16)"""


def make_loader(manifest: str, **options: Any) -> shardfeed.Loader:
    return shardfeed.Loader(
        manifest,
        buckets=SHAPES,
        batch_budget=8 * 1024 * 1024,
        transform=CHAIN,
        shuffle="window",
        **options,
    )


if __name__ == "__main__":
    for batch in make_loader(sys.argv[1]):
        print(batch["jpg"].shape, batch["original_size"][0], batch["txt"][0])
