"""Ten times the data must take about ten times as long, in the same memory. The larger dataset's
manifest lists the same shards ten times as often, so both are in the page cache."""

from __future__ import annotations

import importlib.util
import json
import shlex
import shutil
import tempfile
from pathlib import Path
from statistics import median

import corpus
import packing
from plans import COMMAND, cost
from report import output, row

# The smaller dataset must fill the buffers too.
SHUFFLE = "--shuffle window --shuffle-buffer 32M"
WHERE = "--where 'json.id % 4 == 0'"
AUGMENT = "--transform 'jpg | random_resized_crop(224) | rand_augment | normalize(clip) | chw'"
AUDIO = "--transform 'flac | audio(8000, 1)' --batch-size 16"
ROWS = "--sequence-length 2048 --batch-size 16"
BUCKETS = "--buckets 20 --batch-budget 256K --decode"

# In a command, {data} is the dataset's manifest, and {out} is a scratch folder.
PREPARATIONS = {"text": f"select {{data}} {WHERE} -o {{data}}.view.json"}
CASES = {
    "text": {
        "where": f"bench {{data}} {SHUFFLE} {WHERE}",
        "select": f"select {{data}} {WHERE} -o {{out}}/view.json",
        "a view": f"bench {{data}}.view.json {SHUFFLE}",
        "a join by plan": f"bench {{data}} --join a={{data}} {SHUFFLE}",
        "a streamed join": f"bench {{data}} --join a={{data}} {SHUFFLE} --plan none",
        "a mix by plan": f"bench {{data}}.mix.yaml {SHUFFLE}",
        "a streamed mix": f"bench {{data}}.mix.yaml {SHUFFLE} --plan none",
    },
    "web": {"transforms": f"bench {{data}} {SHUFFLE} {AUGMENT}"},
    "speech16": {"audio": f"bench {{data}} {SHUFFLE} {AUDIO}"},
    "tokens": {
        "concat by plan": f"bench {{data}} {SHUFFLE} {ROWS}",
        "streamed concat": f"bench {{data}} {SHUFFLE} {ROWS} --plan none",
        "best-fit by plan": f"bench {{data}} {SHUFFLE} {ROWS} --packing best-fit",
        "streamed best-fit": f"bench {{data}} {SHUFFLE} {ROWS} --packing best-fit --plan none",
        "buckets by plan": f"bench {{data}} {SHUFFLE} {BUCKETS}",
        "streamed buckets": f"bench {{data}} {SHUFFLE} {BUCKETS} --plan none",
    },
}


def write_manifest(root: Path, name: str, folder: Path) -> Path:
    folder.mkdir()
    if name == "tokens":
        return packing.write_documents(folder)
    for shard in corpus.shards_of(root, name):
        (folder / shard.name).symlink_to(shard.resolve())
    output(COMMAND, "index", folder, "-o", folder / "all.json")
    return folder / "all.json"


def repeat(manifest: Path, times: int) -> Path:
    """Writes a manifest that lists the shards so many times, and a spec that mixes it twice."""
    content = json.loads(manifest.read_text())
    content["shardlist"] *= times
    repeated = manifest.with_name(f"{times}-times.json")
    repeated.write_text(json.dumps(content))
    datasets = [{"shards": str(repeated), "weight": weight} for weight in (1, 2)]
    Path(f"{repeated}.mix.yaml").write_text(json.dumps({"datasets": datasets}))
    return repeated


def run(command: str, data: Path) -> list[float]:
    """Returns the seconds and the peak MiB."""
    out = data.with_name("out")
    shutil.rmtree(out, ignore_errors=True)
    out.mkdir()
    words = [word.format(data=data, out=out) for word in shlex.split(command)]
    return cost(COMMAND, *words, "--threads", 2)[:2]


def measure_case(label: str, command: str, small: Path, large: Path, rounds: int) -> None:
    turns = [(*run(command, small), *run(command, large)) for _ in range(rounds)]
    ratio = median(long / short for short, _, long, _ in turns)
    _, small_peak, _, large_peak = map(max, zip(*turns, strict=True))
    figure = f"{ratio:.1f}, {small_peak:.0f} to {large_peak:.0f}"
    row(label, figure, "12.5, 1.25 times", ratio <= 12.5 and large_peak <= 1.25 * small_peak)


def measure(root: Path, rounds: int) -> None:
    print("ten times the data: times as long, and peak MiB")
    with tempfile.TemporaryDirectory(dir=root) as folder:
        for name, cases in CASES.items():
            if name == "speech16" and not importlib.util.find_spec("soundfile"):
                print("  Audio needs soundfile, to write its files: run ./bootstrap bench")
                continue
            manifest = write_manifest(root, name, Path(folder, name))
            small, large = repeat(manifest, 1), repeat(manifest, 10)
            if name in PREPARATIONS:
                run(PREPARATIONS[name], small)
                run(PREPARATIONS[name], large)
            for label, command in cases.items():
                measure_case(label, command, small, large, rounds)
