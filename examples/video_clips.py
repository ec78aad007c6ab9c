"""Decodes a random clip of each video with PyAV, in the loader's workers.

Usage: video_clips.py SOURCE

Each sample has an `mp4`. PyAV releases the GIL while it decodes, so threads are enough.
"""

import io
import random
import sys
from typing import Any

import av
import numpy as np

import shardfeed

FRAMES, SIZE = 8, 112


def decode_clip(sample: dict[str, Any]) -> dict[str, Any]:
    """FRAMES frames from a random time on. A video that ends first repeats its last frame."""
    with av.open(io.BytesIO(sample["mp4"]), "r") as container:
        stream = container.streams.video[0]
        seconds = (container.duration or 0) / av.time_base
        spare = max(seconds - FRAMES / float(stream.average_rate or 25), 0)
        # This seed is the same after a restore, and on any number of ranks.
        start = random.Random(shardfeed.sample_seed()).uniform(0, spare)
        container.seek(int(start * av.time_base))
        frames = []
        for frame in container.decode(stream):
            if frame.time >= start:
                frames.append(frame.to_ndarray(width=SIZE, height=SIZE, format="rgb24"))
            if len(frames) == FRAMES:
                break
    return {"clip": np.stack(frames + frames[-1:] * (FRAMES - len(frames)))}


def make_loader(source: Any, **options: Any) -> shardfeed.Loader:
    return shardfeed.Loader(
        source, fields="mp4", map=decode_clip, map_workers=4, batch_size=8, **options
    )


if __name__ == "__main__":
    for batch in make_loader(sys.argv[1], shuffle="window", on_error="warn"):
        print(batch["clip"].shape)
