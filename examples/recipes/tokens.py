"""open_lm's input: each sample is a gzipped JSON list of 2,049 token ids.

Usage: tokens.py SOURCE
"""

import sys
from typing import Any

import shardfeed


def make_loader(source: Any, **options: Any) -> shardfeed.Loader:
    transform = "json.gz | array(int64)"
    return shardfeed.Loader(source, transform=transform, batch_size=64, shuffle="window", **options)


if __name__ == "__main__":
    for batch in make_loader(sys.argv[1]):
        inputs, targets = batch["json.gz"][:, :-1], batch["json.gz"][:, 1:]
        print(inputs.shape, targets.shape)
