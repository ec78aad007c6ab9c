"""Input for SDXL as diffusers trains it, and for Sana at one shape, with pixels from -1 to 1.

Usage: diffusion.py SOURCE
"""

import sys
from typing import Any

import shardfeed

# The model is told the original height and width, and the crop's top and left.
SDXL = """report_size(original_size)
    | resize(1024, interpolation=bilinear)
    | random_crop(1024)
    | report_box(box)"""
SANA = "resize((896, 1152), interpolation=lanczos, fit=cover)"


def make_loader(source: Any, crop: str = SDXL, **options: Any) -> shardfeed.Loader:
    transform = [
        f"jpg | {crop} | normalize(inception) | chw | to_dtype(float16)",
        "caption = json | random_member(caption, alt_text) | text",
    ]
    return shardfeed.Loader(source, transform=transform, batch_size=8, shuffle="window", **options)


if __name__ == "__main__":
    for batch in make_loader(sys.argv[1]):
        print(
            batch["jpg"].shape, batch["original_size"][0], batch["box"][0, :2], batch["caption"][0]
        )
