"""Scores each sample of a dataset exactly once, on any number of ranks.

Usage: evaluation.py MANIFEST [exact|pad]

Each rank prints its own counts. A real job adds them up over the ranks, once, after the loop.
"""

import sys
from typing import Literal, cast

import numpy as np
from numpy.typing import NDArray

import shardfeed

Uneven = Literal["exact", "pad"]


def predict(images: NDArray[np.uint8]) -> NDArray[np.intp]:
    """Stands in for a model: the class is the brightest channel, 0 for red to 2 for blue."""
    return np.asarray(images.mean(axis=(1, 2)).argmax(axis=1))


def evaluate(manifest: str, uneven: Uneven) -> None:
    loader = shardfeed.Loader(
        manifest,
        uneven=uneven,
        batch_size=64,
        fields="jpg;jpeg;png,cls",
        image="eval:224",
        image_resize=256,
    )
    correct = scored = steps = 0
    for batch in loader:
        is_real = ~batch["__padding__"]
        is_correct = predict(batch["jpg"]) == batch["cls"]
        correct += (is_correct & is_real).sum()
        scored += is_real.sum()
        steps += 1
    print(f"rank {loader.rank}: {correct} of {scored} correct, in {steps} steps")


if __name__ == "__main__":
    evaluate(sys.argv[1], cast(Uneven, sys.argv[2]) if len(sys.argv) > 2 else "exact")
