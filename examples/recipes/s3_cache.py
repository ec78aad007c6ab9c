"""Reads a dataset in a bucket for two epochs. The first fills a local cache; the second reads it.

Usage: s3_cache.py s3://BUCKET/train.json CACHE_FOLDER
"""

import sys
from typing import Any

import shardfeed


def make_loader(manifest: str, cache: str, **options: Any) -> shardfeed.Loader:
    return shardfeed.Loader(
        manifest,
        cache_dir=cache,
        cache_size="200G",
        shuffle="window",
        batch_size=64,
        fields="jpg;jpeg;png,cls",
        image="train:224",
        **options,
    )


def main(manifest: str, cache: str) -> None:
    with make_loader(manifest, cache) as loader:
        for epoch in range(2):
            requests_before = loader.counters["requests"]
            samples = sum(len(batch["jpg"]) for batch in loader)
            requests = loader.counters["requests"] - requests_before
            print(f"epoch {epoch}: {samples} samples, {requests} requests")


if __name__ == "__main__":
    main(*sys.argv[1:])
