"""Reading from slow, throttled and failing stores, and the cache's cost: stores.py [PART ...]."""

from __future__ import annotations

import concurrent.futures
import contextlib
import json
import os
import re
import resource
import ssl
import subprocess
import sys
import tarfile
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Any

import corpus
import servers
from report import BUILD, MIB, output, row

WINDOW = ["--shuffle", "window"]


@dataclass
class Bench:
    folder: Path  # what the servers serve
    photos: str
    release: Path | None

    def run(self, *words: object, build: Path = BUILD) -> dict[str, Any]:
        """The figures of `shardfeed bench`, with its warnings as "said"."""
        command = [build / "shardfeed", "bench", "--json", "--threads", 2, *words]
        done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(f"shardfeed bench failed: {done.stderr[-2000:]}")
        return dict(json.loads(done.stdout), said=done.stderr)

    def cpu_seconds(self, *words: object, build: Path = BUILD) -> float:
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        self.run(*words, build=build)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime

    def served(
        self, kind: type[servers.Ranges], name: str, *options: object, build: Path = BUILD
    ) -> tuple[dict[str, Any], servers.Counts]:
        counts = servers.Counts()
        with servers.serving(kind, self.folder, counts) as base:
            return self.run(f"{base}/{name}", *options, build=build), counts

    def make_shard(self, name: str, samples: int, size: int) -> str:
        """The members' bytes are holes, so a large shard takes no disk."""
        with open(self.folder / name, "wb") as file:
            for number in range(samples):
                member = tarfile.TarInfo(f"{number:06d}.bin")
                member.size = size
                file.write(member.tobuf(tarfile.USTAR_FORMAT))
                file.seek(-(-size // 512) * 512, os.SEEK_CUR)
            file.write(bytes(1024))
        return name

    def make_manifest(self, name: str, shards: str, copies: int) -> str:
        """A manifest that names each shard so many times, with queries that the servers ignore."""
        output(BUILD / "shardfeed", "index", self.folder / shards, "-o", self.folder / name)
        manifest = json.loads((self.folder / name).read_text())
        manifest["shardlist"] = [
            {"url": f"{shard['url']}?copy={copy}"}
            | {key: shard[key] for key in ("nsamples", "filesize")}
            for copy in range(copies)
            for shard in manifest["shardlist"]
        ]
        (self.folder / name).write_text(json.dumps(manifest))
        return name


def rate(run: dict[str, Any]) -> float:
    return float(run["bytes_per_s"]) / 1e6


def measure_throttling(bench: Bench) -> None:
    print("a store that serves 5 requests a second")
    manifest = bench.make_manifest("throttled.json", bench.photos, 1)
    cases: dict[str, list[str]] = {
        "in order": [f"{bench.photos}?{{1..2}}"],
        "shuffled": [bench.photos.replace("0015", "0004"), *WINDOW],
        "by plan": [manifest, *WINDOW, "--lanes", "16", "--shuffle-buffer", "64M"],
    }
    for label, (name, *options) in cases.items():
        run, counts = bench.served(servers.Throttled, name, *options)
        served, ratio = counts.served.value, counts.refused.value / counts.served.value
        row(f"{label}, successes a second", f"{served / run['seconds']:.1f}")
        row(f"{label}, refusals for each success", f"{ratio:.2f}", "under 1", ratio < 1)


def measure_outages(bench: Bench) -> None:
    print(f"an outage of {servers.OUTAGE_SECONDS} s, with on-error=warn")
    samples = bench.run(bench.folder / bench.photos)["samples"]
    with contextlib.ExitStack() as stack:
        kinds = {"503": servers.Down, "resets": servers.Resetting}
        bases = [stack.enter_context(servers.serving(k, bench.folder)) for k in kinds.values()]
        with concurrent.futures.ThreadPoolExecutor() as pool:
            urls = [f"{base}/{bench.photos}" for base in bases]
            runs = list(pool.map(lambda url: bench.run(url, "--on-error", "warn"), urls))
    for label, run in zip(kinds, runs, strict=True):
        lost, warnings = samples - run["samples"], run["said"].count("still trying")
        row(f"{label}, seconds", f"{run['seconds']:.0f}")
        row(f"{label}, samples lost", f"{lost}", "0", lost == 0)
        row(f"{label}, warnings meanwhile", f"{warnings}", "some", warnings > 0)


def measure_tails(bench: Bench) -> None:
    print("1% of requests take 5 s, beside the same store without them")
    manifest = bench.make_manifest("tails.json", bench.photos, 8)
    cases: dict[str, list[str]] = {
        "in order": [f"{bench.photos}?{{1..8}}"],
        "shuffled": [f"{bench.photos}?{{1..4}}", *WINDOW],
        "by plan": [manifest, *WINDOW, "--limit", "16000"],
    }
    for label, (name, *options) in cases.items():
        steady, steady_counts = bench.served(servers.Distant, name, *options)
        slow, counts = bench.served(servers.SlowTail, name, *options)
        share, more = rate(slow) / rate(steady), counts.bytes.value / steady_counts.bytes.value - 1
        row(f"{label}, MB/s", f"{rate(slow):.0f} of {rate(steady):.0f}", "90%", share >= 0.9)
        row(f"{label}, more bytes", f"{more:.1%}", "under 5%", more < 0.05)
        row(
            f"{label}, the limit that bench names",
            slow["limit"],
            "network",
            slow["limit"] == "network",
        )


def measure_large_samples(bench: Bench) -> None:
    print("50 MB samples, at 10 MB/s on each connection")
    shard = bench.make_shard("large.tar", 8, 50_000_000)
    manifest = bench.make_manifest("large.json", shard, 3)
    streamed, _ = bench.served(servers.Distant, f"{shard}?{{1..3}}", "--batch-size", 1)
    row("streamed, MB/s", f"{rate(streamed):.0f}")
    for shuffle in ("none", "window", "global"):
        run, _ = bench.served(servers.Distant, manifest, "--batch-size", 1, "--shuffle", shuffle)
        share = rate(run) / rate(streamed)
        row(f"by plan, shuffle={shuffle} / streamed", f"{share:.2f}", "0.8", share >= 0.8)


def measure_requests(bench: Bench) -> None:
    large = bench.make_shard("long.tar", 2000, 110_000)
    for size, name in {"25": f"{bench.photos}?{{1..4}}", "220": f"{large}?{{1..7}}"}.items():
        print(f"streaming {size} MB shards in order, at 10 MB/s on each connection")
        run, counts = bench.served(servers.Distant, name)
        each = counts.bytes.value / counts.served.value / MIB
        row("MiB for each request", f"{each:.1f}", "8", round(each, 1) >= 8)
        runs = {"by default": run}
        runs["with part-size=1M"], _ = bench.served(servers.Distant, name, "--part-size", "1M")
        if bench.release:
            runs["the release"], _ = bench.served(servers.Distant, name, build=bench.release)
        for label, one in runs.items():
            row(f"{label}, MB/s and peak MiB", f"{rate(one):.0f}, {one['peak_memory_bytes'] >> 20}")


def measure_tls(bench: Bench) -> None:
    print("TLS, with the system's CA bundle")
    system = ssl.get_default_verify_paths().cafile or "/etc/ssl/certs/ca-certificates.crt"
    key, public, both, bundle = (bench.folder / name for name in ("key", "cert", "both", "bundle"))
    subject = ["-subj", "/CN=bench", "-addext", "subjectAltName=IP:127.0.0.1"]
    curve = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1"]
    output("openssl", "req", "-x509", *curve, "-nodes", *subject, "-keyout", key, "-out", public)
    both.write_text(public.read_text() + key.read_text())
    bundle.write_text(Path(system).read_text() + public.read_text())
    shard = bench.make_shard("one.tar", 1, 100)
    with servers.nginx(bench.folder, both, "keepalive_requests 1;") as base:
        for label, build in {"now": BUILD, "the release": bench.release}.items():
            if build:
                few, many = (
                    bench.cpu_seconds(
                        f"{base}/{shard}?{{1..{n}}}", "--ca-file", bundle, build=build
                    )
                    for n in (10, 110)
                )
                row(f"ms of CPU for each connection, {label}", f"{(many - few) * 10:.1f}")
    with servers.nginx(bench.folder, both) as base:
        urls = [f"{base}/{path.name}" for path in sorted(bench.folder.glob("photo-*.tar"))]
        fetches = [word for url in urls for word in ("-o", "/dev/null", url)]
        turns = []
        for _ in range(5):
            times = output("curl", "-sf", "--cacert", bundle, "-w", "%{time_total}\n", *fetches)
            run = bench.run(*urls, "--ca-file", bundle)
            turns.append((sum(map(float, times.split())), run["seconds"]))
    for index, label in enumerate(["curl -o /dev/null", "2 threads"]):
        seconds = median(turn[index] for turn in turns)
        row(f"{label}, MB/s", f"{run['bytes_fetched'] / seconds / 1e6:,.0f}")


def measure_cache(bench: Bench) -> None:
    print("the cache")
    shard = bench.make_shard("one.tar", 1, 100)
    with servers.nginx(bench.folder) as base:
        for label, fitting in {"filling": 1, "half fits": 0.5}.items():
            costs = []
            for count in (300, 3000, 100_000):
                with tempfile.TemporaryDirectory(dir=bench.folder) as cache:
                    options = ["--cache-dir", cache, "--cache-size", int(2048 * count * fitting)]
                    seconds = bench.cpu_seconds(f"{base}/{shard}?{{1..{count}}}", *options)
                costs.append(seconds / count)
                linear = costs[-1] < 2 * costs[0]
                row(f"{label}, s of CPU for {count:,} shards", f"{seconds:.2f}", "linear", linear)
        manifest = bench.make_manifest("cached.json", bench.photos, 8)
        with tempfile.TemporaryDirectory(dir=bench.folder) as cache:
            options = ["--cache-dir", cache, "--shuffle", "global", "--limit", 256]
            fetched = bench.run(f"{base}/{manifest}", *options)["bytes_fetched"]
            disk = sum(path.stat().st_blocks * 512 for path in Path(cache).rglob("*"))
    figure = f"{disk / 1e6:.0f}, {fetched / 1e6:.0f}"
    row("by plan, MB of disk and MB fetched", figure, "twice", disk <= 2 * fetched)


def measure_ranks(bench: Bench) -> None:
    print("one rank of many, by plan")
    manifest = bench.make_manifest("many.json", bench.photos, 100_000 // 16)
    for ranks in (8, 64):
        options = [*WINDOW, "--rank", 0, "--world-size", ranks, "--limit", 8000]
        _, counts = bench.served(servers.Ranges, manifest, *options)
        share = counts.offsets.value / counts.served.value
        label = f"{ranks} ranks, 100,000 shards, for offsets"
        row(label, f"{share:.0%}", "under 25%", share < 0.25)
    shard = bench.make_shard("small.tar", 20_000, 100)
    for ranks in (512, 4096):
        manifest = bench.make_manifest("small.json", shard, ranks)
        options = [*WINDOW, "--rank", 1, "--world-size", ranks]
        run, _ = bench.served(servers.Ranges, manifest, *options)
        factor = run["bytes_fetched"] / run["samples"] / 1024
        foretold = re.findall(r"about (\S+) times", run["said"])
        row(f"{ranks} ranks, times the bytes, and as warned", f"{factor:.1f}, {' '.join(foretold)}")
        advice = [f"--{each}" for each in re.findall(r"`(\S+=\S+)`", run["said"])]
        run, _ = bench.served(servers.Ranges, manifest, *options, *advice)
        factor = run["bytes_fetched"] / run["samples"] / 1024
        row(" ".join(advice), f"{factor:.2f}", "under 1.2", factor < 1.2)


PARTS: dict[str, Callable[[Bench], None]] = {
    "throttling": measure_throttling,
    "outages": measure_outages,
    "tails": measure_tails,
    "large": measure_large_samples,
    "requests": measure_requests,
    "tls": measure_tls,
    "cache": measure_cache,
    "ranks": measure_ranks,
}


def measure(root: Path, release: Path | None, parts: Sequence[str] = tuple(PARTS)) -> None:
    os.environ["no_proxy"] = "127.0.0.1"
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        for path in root.resolve().glob("photo/*.tar"):
            Path(folder, path.name).symlink_to(path)
        bench = Bench(Path(folder).resolve(), "photo-{0000..0015}.tar", release)
        for part in parts:
            if part in ("tls", "cache") and not servers.NGINX:
                print(f"{part} needs nginx and curl: run ./bootstrap bench")
            else:
                PARTS[part](bench)


if __name__ == "__main__":
    corpus.ensure(BUILD / "corpus")
    measure(BUILD / "corpus", None, sys.argv[1:] or tuple(PARTS))
