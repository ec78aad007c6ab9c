"""Measure peak memory by plan beside the budget, where stored sizes say little of real ones."""

from __future__ import annotations

import io
import json
import random
import subprocess
import tarfile
import tempfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from report import BUILD, MIB, output, row

SHUFFLE_BUFFER, PREFETCH = 512 * MIB, 32 * MIB  # the defaults
BATCH_SIZE, BATCHES = 64, 3
TOLERANCE = 1.25
READ_BYTES = 2048 * MIB  # several windows of each lane


@dataclass
class Shard:
    """One shard, which a manifest lists many times."""

    path: Path
    sample_bytes: int
    entry: dict[str, object]  # as `shardfeed index` writes it


@dataclass
class Case:
    name: str
    source: Path
    sample_bytes: int
    shuffles: list[str]


def write_shard(path: Path, payloads: Iterable[bytes]) -> Shard:
    plain, sizes = path.with_name("plain.tar"), []
    with tarfile.open(plain, "w", format=tarfile.USTAR_FORMAT) as tar:
        for number, payload in enumerate(payloads):
            member = tarfile.TarInfo(f"{number:06}.bin")
            member.size = len(payload)
            sizes.append(len(payload))
            tar.addfile(member, io.BytesIO(payload))
    manifest = path.with_name(f"{path.name}.json")
    output(BUILD / "shardfeed", "cat", plain, "-o", path, "--manifest", "none")
    output(BUILD / "shardfeed", "index", path, "-o", manifest)
    plain.unlink()
    return Shard(path, sum(sizes) // len(sizes), json.loads(manifest.read_text())["shardlist"][0])


def documents(rng: random.Random, count: int) -> Iterator[bytes]:
    """Text of about 4 kB each, in which phrases recur."""
    words = ["".join(rng.choices("etaoinshrdlu", k=rng.randrange(2, 9))) for _ in range(2000)]
    phrases = [" ".join(rng.choices(words, k=6)) for _ in range(2000)]
    for _ in range(count):
        yield ". ".join(rng.choices(phrases, k=rng.randrange(20, 200))).encode()


def write_manifest(shard: Shard, copies: int, without: str = "") -> Path:
    entry = {key: value for key, value in shard.entry.items() if key != without}
    path = shard.path.with_name(f"{shard.path.name}-{copies}-{without}.json")
    path.write_text(json.dumps({"wids_version": 1, "shardlist": [entry] * copies}))
    return path


def write_mix(shard: Shard, datasets: int) -> Path:
    manifest = write_manifest(shard, 4)
    entries = [
        {"shards": str(manifest.resolve()), "weight": 1 + number % 5} for number in range(datasets)
    ]
    path = shard.path.with_name(f"{shard.path.name}-mix-{datasets}.yaml")
    path.write_text(json.dumps({"datasets": entries}))
    return path


def write_cases(folder: Path) -> list[Case]:
    rng = random.Random(0)
    sparse = write_shard(
        folder / "sparse.tar.gz", (rng.randbytes(2100) + bytes(97_900) for _ in range(1600))
    )
    text = write_shard(folder / "text.tar.zst", documents(rng, 6000))
    large = write_shard(folder / "large.tar", (rng.randbytes(512 << 10) for _ in range(200)))
    photos = write_shard(folder / "photos.tar", (rng.randbytes(110_000) for _ in range(200)))
    compressed, plain = ["window", "none"], ["window", "global", "none"]
    sources = [
        ("gzip of ratio 40", write_manifest(sparse, 48), sparse, compressed),
        (
            "... as 0.1 indexed it",
            write_manifest(sparse, 48, "uncompressed_size"),
            sparse,
            compressed,
        ),
        ("zstd text", write_manifest(text, 192), text, compressed),
        ("... as 0.1 indexed it", write_manifest(text, 192, "uncompressed_size"), text, compressed),
        ("no filesize", write_manifest(large, 80, "filesize"), large, plain),
        ("mix of 500, plain", write_mix(photos, 500), photos, plain),
        ("mix of 100, gzip", write_mix(sparse, 100), sparse, compressed),
        ("mix of 100, zstd", write_mix(text, 100), text, compressed),
    ]
    return [
        Case(name, path, shard.sample_bytes, shuffles) for name, path, shard, shuffles in sources
    ]


def run_case(build: Path, case: Case, shuffle: str) -> tuple[int, bool]:
    """The peak, and whether the run said at the start that its order cannot fit the budget."""
    options = ["--shuffle", shuffle, "--threads", 2, "--batch-size", BATCH_SIZE]
    options += ["--limit", READ_BYTES // case.sample_bytes]
    command = [
        str(word) for word in (build / "shardfeed", "bench", "--json", case.source, *options)
    ]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    return json.loads(done.stdout)["peak_memory_bytes"], "this order needs" in done.stderr


def measure(root: Path, release: Path | None) -> None:
    print("by plan: peak MiB / budget" + (", and the release's peak" if release else ""))
    with tempfile.TemporaryDirectory(dir=root) as folder:
        for case in write_cases(Path(folder)):
            for shuffle in case.shuffles:
                budget = PREFETCH + BATCHES * BATCH_SIZE * case.sample_bytes
                budget += SHUFFLE_BUFFER if shuffle == "window" else 0
                peak, is_warned = run_case(BUILD, case, shuffle)
                figure = f"{peak / MIB:,.0f} / {budget / MIB:,.0f}"
                if release:
                    figure += f", {run_case(release, case, shuffle)[0] / MIB:,.0f}"
                row(f"{case.name}, {shuffle}", figure, f"{TOLERANCE}", peak <= TOLERANCE * budget)
                if is_warned:
                    print("    The loader warned at the start that this order cannot fit.")
