"""Measure the streamed path's peak memory beside its budget, and how far it decodes ahead."""

from __future__ import annotations

import json
import os
import resource
import subprocess
import sys
import tarfile
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import servers
from report import BUILD, MIB, output, row

PROGRAM = 16 * MIB
SHUFFLE_BUFFER = 128 * MIB
DOWNLOADS = 48 * MIB
ALLOWED = 1.25

TEXT = 1_000
PHOTO = 45_000
CROP = 3 * 224 * 224
LARGE_SAMPLE = 50_000_000
STEP_SECONDS = 2


@dataclass
class Case:
    label: str
    source: object
    sample_bytes: int  # with its decoded values
    options: str = ""
    batch_size: int = 64
    shuffles: bool = True
    downloads: bool = False  # its shards are remote, or so many that they reopen

    def budget(self) -> int:
        """The formula in docs/performance.md, for the default options."""
        decodes = "--image" in self.options or "--decode" in self.options
        prefetch = (16 if self.shuffles else 32) * MIB
        batch = max(self.batch_size, 2) * self.sample_bytes
        ahead = 2 * prefetch + 5 * batch if decodes else prefetch + 2 * batch
        return PROGRAM + self.shuffles * SHUFFLE_BUFFER + self.downloads * DOWNLOADS + ahead

    def peak(self, build: Path, descriptors: int) -> int | None:
        """None if the run fails."""
        words = [str(self.source), *self.options.split(), f"--batch-size={self.batch_size}"]
        words += ["--shuffle=window"] * self.shuffles
        limited = ["sh", "-c", f'ulimit -n {descriptors} && exec "$@"', "sh"]
        command = [*limited, str(build / "shardfeed"), "bench", "--json", *words]
        done = subprocess.run(command, capture_output=True)
        return None if done.returncode else int(json.loads(done.stdout)["peak_memory_bytes"])


def write_mix(path: Path, shards: list[str], datasets: int) -> Path:
    """Every dataset has the same shards, which the loader does not know."""
    path.write_text(json.dumps({"datasets": [{"shards": shards, "weight": 1}] * datasets}))
    return path


def write_large_samples(folder: Path) -> str:
    """One shard of 4 samples under 64 names. Its payloads are holes in the file."""
    first = folder / "large-0.tar"
    with first.open("wb") as file:
        for number in range(4):
            info = tarfile.TarInfo(f"{number}.bin")
            info.size = LARGE_SAMPLE
            file.write(info.tobuf())
            file.seek(LARGE_SAMPLE + -LARGE_SAMPLE % tarfile.BLOCKSIZE, 1)
        file.write(bytes(2 * tarfile.BLOCKSIZE))
    for number in range(1, 64):
        (folder / f"large-{number}.tar").hardlink_to(first)
    return f"{folder}/large-{{0..63}}.tar"


def local_cases(root: Path, folder: Path) -> list[Case]:
    photos = [str(path) for path in sorted(root.resolve().glob("photo/*.tar"))]
    image, large = "--image train:224 --limit 4096 --step-ms 100", write_large_samples(folder)
    slowly = "--threads 64 --limit 48 --step-ms 50"
    many = write_mix(folder / "local.yaml", photos, 500)
    return [
        Case("1 dataset, image", write_mix(folder / "1.yaml", photos, 1), PHOTO + CROP, image),
        Case("8 datasets, image", write_mix(folder / "8.yaml", photos, 8), PHOTO + CROP, image),
        Case("500 datasets, files", many, PHOTO, "--limit 20000", downloads=True),
        Case("50 MB samples, 64 threads", large, LARGE_SAMPLE, slowly, 1, shuffles=False),
        Case("the same, shuffled", large, LARGE_SAMPLE, slowly, 1),
        Case("the same, decoded", large, LARGE_SAMPLE, f"{slowly} --decode", 1),
    ]


def remote_cases(root: Path, folder: Path, base: str) -> list[Case]:
    cases = []
    for name, size, limit in [("photo", PHOTO, 20_000), ("text", TEXT, 50_000)]:
        urls = [f"{base}/{path.relative_to(root)}" for path in sorted(root.glob(f"{name}/*.tar"))]
        for count in (100, 500):
            spec = write_mix(folder / f"{name}-{count}.yaml", urls, count)
            label = f"{count} datasets, {name}, HTTP"
            cases.append(Case(label, spec, size, f"--limit {limit}", downloads=True))
    return cases


def measure_case(case: Case, release: Path | None) -> None:
    peak, budget = case.peak(BUILD, 1024), case.budget()
    figure = f"{peak / MIB:,.0f}" if peak else "failed"
    met = peak is not None and peak <= ALLOWED * budget
    row(case.label, f"{figure} of {budget / MIB:,.0f}", f"{ALLOWED} times", met)
    if release:
        peak = case.peak(release, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
        row(
            "  the release, with no limit on descriptors",
            f"{peak / MIB:,.0f}" if peak else "failed",
        )


def fewest_ready(source: str, shuffle: Any, offsets: str) -> int:
    """After the epoch's last two steps, the samples that are ready belong to the next."""
    import shardfeed

    ready = []
    with shardfeed.Loader(
        source, batch_size=256, image="train:224", shuffle=shuffle, offsets_dir=offsets
    ) as loader:
        for _ in loader:
            time.sleep(STEP_SECONDS)
            counters = loader.counters
            ready.append(counters["decoded"] - counters["samples"])
    return int(min(ready))


def measure_ready(root: Path, folder: Path, python: str) -> None:
    print(f"fewest samples ready after a step of {STEP_SECONDS} s, over an epoch; batches of 256")
    shards = [str(path) for path in sorted(root.resolve().glob("photo/*.tar"))][:3]
    output(BUILD / "shardfeed", "index", *shards, "-o", folder / "m.json", "--offsets-dir", folder)
    sources = {"streamed": "::".join(shards), "by plan": str(folder / "m.json")}
    for label, source in sources.items():
        for shuffle in ("none", "window"):
            ready = int(output(python, __file__, source, shuffle, folder))
            row(f"{label}, shuffle={shuffle}", f"{ready}", "512", ready >= 512)


def measure(root: Path, peers: dict[str, str], release: Path | None) -> None:
    with tempfile.TemporaryDirectory(dir=root) as name:
        folder = Path(name).resolve()
        print("streamed: peak MiB of the budget's, with 1,024 descriptors")
        for case in local_cases(root, folder):
            measure_case(case, release)
        if servers.NGINX:
            os.environ["no_proxy"] = "127.0.0.1"
            with servers.nginx(root) as base:
                for case in remote_cases(root, folder, base):
                    measure_case(case, release)
        else:
            print("  The cases over HTTP need nginx: run ./bootstrap bench")
        measure_ready(root, folder, peers.get("webdataset", sys.executable))


if __name__ == "__main__":  # in a Python that has NumPy
    print(fewest_ready(*sys.argv[1:]))
