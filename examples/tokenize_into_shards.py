"""Tokenises text once, into shards whose manifest has each document's length, ready for packing.

Usage: tokenize_into_shards.py SOURCE tokenizer.json FOLDER

SOURCE has a `txt` in each sample; `shardfeed pack corpus.jsonl` makes such shards.
"""

import os
import sys
from typing import Any

import numpy as np
from tokenizers import Tokenizer

import shardfeed
from shardfeed import wds


def main(source: str, tokenizer_file: str, folder: str) -> None:
    tokenizer = Tokenizer.from_file(tokenizer_file)
    dtype = np.uint16 if tokenizer.get_vocab_size() <= 2**16 else np.uint32

    def tokenize(batch: dict[str, Any]) -> list[dict[str, Any]]:
        encodings = tokenizer.encode_batch(batch["txt"], add_special_tokens=False)
        return [
            {"__key__": key, "npy": np.array(encoding.ids, dtype)}
            for key, encoding in zip(batch["__key__"], encodings, strict=True)
        ]

    loader = shardfeed.Loader(
        source, fields="txt", decode=True, batch_size=1024, batch_map=tokenize, map_workers=2
    )
    shards: list[str] = []
    os.makedirs(folder, exist_ok=True)
    with wds.ShardWriter(f"{folder}/tokens-%06d.tar", post=shards.append, verbose=0) as writer:
        for documents in loader:
            for document in documents:
                writer.write(document)
    shardfeed.index(shards, f"{folder}/tokens.json", length="len(npy)")


if __name__ == "__main__":
    main(*sys.argv[1:])
