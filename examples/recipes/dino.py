"""DINO's input: two crops of 224 and eight of 96 from each image, which is decoded once.

Usage: dino.py SOURCE
"""

import sys
from typing import Any

import shardfeed


def view(size: int, scale: str, last: str) -> str:
    return f"""random_resized_crop({size}, scale={scale}, interpolation=bicubic)
        | random_horizontal_flip
        | color_jitter(0.4, 0.4, 0.2, 0.1, p=0.8)
        | random_grayscale(0.2)
        | {last}
        | normalize(imagenet)
        | chw"""


def make_loader(source: Any, **options: Any) -> shardfeed.Loader:
    transform = {
        "first = jpg": view(224, "(0.4, 1)", "gaussian_blur(9)"),
        "second = jpg": view(224, "(0.4, 1)", "gaussian_blur(9, p=0.1) | random_solarize(p=0.2)"),
        "local = jpg | copies(8)": view(96, "(0.05, 0.4)", "gaussian_blur(9, p=0.5)"),
    }
    return shardfeed.Loader(source, transform=transform, batch_size=64, shuffle="window", **options)


if __name__ == "__main__":
    for batch in make_loader(sys.argv[1]):
        crops = [batch["first"], batch["second"], *batch["local"]]
        print(*(each.shape for each in crops))
