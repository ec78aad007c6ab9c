"""Speech at 16 kHz in one channel, with its transcript, from files of any rate.

Usage: speech.py SOURCE
"""

import sys
from typing import Any

import shardfeed

# For recognition: whole utterances, padded to the batch's longest.
UTTERANCES = "audio(rate=16000, channels=1)"

# For a speaker's identity, or for pretraining: three seconds from anywhere in each file.
STRETCHES = "audio(rate=16000, channels=1, seconds=3, start=random, pad=true)"


def make_loader(source: Any, chain: str = UTTERANCES, **options: Any) -> shardfeed.Loader:
    transform = f"wave = flac;wav;mp3;ogg;opus | {chain}"
    return shardfeed.Loader(source, transform=transform, batch_size=16, shuffle="window", **options)


if __name__ == "__main__":
    for batch in make_loader(sys.argv[1]):
        waves, lengths = batch["wave"], batch["__lengths__"]["wave"]
        print(waves.shape, sorted(lengths.tolist()), batch["txt"][0])
