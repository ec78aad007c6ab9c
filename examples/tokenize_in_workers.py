"""Tokenises text during training, in the loader's workers. Buckets by the number of characters
keep the padding small.

Usage: tokenize_in_workers.py MANIFEST tokenizer.json

MANIFEST is from `shardfeed index SOURCE --length 'len(txt)'`.
"""

import sys
from typing import Any

import numpy as np
from tokenizers import Tokenizer

import shardfeed


def make_loader(manifest: str, tokenizer_file: str) -> shardfeed.Loader:
    tokenizer = Tokenizer.from_file(tokenizer_file)

    def tokenize(sample: dict[str, Any]) -> dict[str, Any]:
        return {"ids": np.array(tokenizer.encode(sample["txt"]).ids, np.int64)}

    return shardfeed.Loader(
        manifest,
        fields="txt",
        decode=True,
        shuffle="window",
        buckets=20,
        batch_budget=1_000_000,  # characters, over all ranks
        map=tokenize,
        map_workers=2,
        map_mode="process",
    )


if __name__ == "__main__":
    for batch in make_loader(*sys.argv[1:]):
        print(batch["ids"].shape, batch["__lengths__"]["ids"].sum())
