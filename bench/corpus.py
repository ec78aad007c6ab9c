"""Generate the benchmark's shards, laid out as webdataset writes them: PAX before each member."""

from __future__ import annotations

import gzip
import importlib.util
import io
import json
import random
import shutil
import subprocess
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

SHARDS = 16
TEXTS_PER_SHARD = 12_500
PHOTOS_PER_SHARD = 512
UTTERANCES_PER_SHARD = 64
BACKGROUNDS = Path("/usr/share/backgrounds/mate/nature")
PHOTO_SIZES = [(500, 375), (500, 333), (375, 500), (640, 480)]

Fields = dict[str, bytes]


def texts(rng: random.Random) -> Iterator[Fields]:
    """About 600 bytes of made-up words, a JSON object and a class."""
    words = ["".join(rng.choices("etaoinshrdlucmfw", k=rng.randint(2, 9))) for _ in range(5000)]
    for number in range(SHARDS * TEXTS_PER_SHARD):
        yield {
            "cls": b"%d" % (number % 1000),
            "json": json.dumps({"id": number}).encode(),
            "txt": " ".join(rng.choices(words, k=rng.randint(30, 160))).encode(),
        }


def cuts(rng: random.Random, sizes: list[tuple[int, int]], grain: float = 0) -> Iterator[Any]:
    """Parts of Debian's mate-backgrounds. Grain makes them as hard to compress as a camera's."""
    import numpy as np
    from PIL import Image

    originals = [Image.open(path).convert("RGB") for path in sorted(BACKGROUNDS.glob("*.jpg"))]
    noise = np.random.default_rng(0)
    while True:
        original, (width, height) = rng.choice(originals), rng.choice(sizes)
        largest = min(original.width / width, original.height / height)
        zoom = rng.uniform(min(1, largest * 0.99), largest)
        left = rng.uniform(0, original.width - width * zoom)
        top = rng.uniform(0, original.height - height * zoom)
        box = (left, top, left + width * zoom, top + height * zoom)
        how = Image.Resampling.NEAREST if zoom >= 1 else Image.Resampling.BICUBIC
        cut = original.resize((width, height), how, box)
        if grain:
            noisy = np.asarray(cut) + noise.normal(0, grain, (height, width, 1)).astype("f4")
            cut = Image.fromarray(noisy.clip(0, 255).astype("u1"))
        yield cut


def saved(image: Any, kind: str, **how: Any) -> bytes:
    out = io.BytesIO()
    image.save(out, kind, **how)
    return out.getvalue()


def labelled(field: str, files: Iterator[bytes]) -> Iterator[Fields]:
    return ({"cls": b"%d" % (number % 1000), field: data} for number, data in enumerate(files))


def photos(rng: random.Random) -> Iterator[Fields]:
    """JPEGs of ImageNet's size, but lighter: 46 kB."""
    images = cuts(rng, PHOTO_SIZES)
    return labelled(
        "jpg", (saved(x, "JPEG", quality=92, subsampling=rng.choice([0, 2])) for x in images)
    )


def heavy(rng: random.Random) -> Iterator[Fields]:
    """As heavy as ImageNet's, 113 kB, and each with its own Huffman tables."""
    how = {"quality": 96, "optimize": True}
    images = cuts(rng, PHOTO_SIZES, 4)
    return labelled(
        "jpg", (saved(x, "JPEG", subsampling=rng.choice([0, 0, 2]), **how) for x in images)
    )


def web(rng: random.Random) -> Iterator[Fields]:
    """As img2dataset writes them: 256 by 256, quality 95, 4:2:0, with a caption."""
    files = (saved(each, "JPEG", quality=95) for each in cuts(rng, [(256, 256)], 4))
    return (fields | {"txt": b"a photograph of nature"} for fields in labelled("jpg", files))


def large(rng: random.Random) -> Iterator[Fields]:
    """12 megapixels, as from a phone."""
    images = cuts(rng, [(4000, 3000), (3000, 4000)], 2)
    return labelled("jpg", (saved(each, "JPEG", quality=92) for each in images))


def lossless(rng: random.Random) -> Iterator[Fields]:
    return labelled("png", (saved(each, "PNG") for each in cuts(rng, PHOTO_SIZES)))


def segmented(rng: random.Random) -> Iterator[Fields]:
    """A photograph, and a palette PNG of its regions."""
    from PIL import Image

    for image in cuts(rng, PHOTO_SIZES, 2):
        regions = image.resize((12, 9), Image.Resampling.BOX).resize(image.size).quantize(6)
        yield {"jpg": saved(image, "JPEG", quality=92), "png": saved(regions, "PNG", bits=8)}


def tokens(rng: random.Random) -> Iterator[Fields]:
    """As open_lm's: 2,049 token ids, of which the low ones are the commonest."""
    while True:
        ids = [int(50432 ** rng.random()) for _ in range(2049)]
        yield {"json.gz": gzip.compress(json.dumps(ids).encode(), 6, mtime=0)}


def stand_ins(rng: random.Random) -> Iterator[Fields]:
    """Random bytes of the photographs' sizes. No workload decodes them."""
    for number in range(SHARDS * PHOTOS_PER_SHARD):
        size = int(rng.lognormvariate(10.6, 0.5))
        yield {"cls": b"%d" % (number % 1000), "jpg": rng.randbytes(size)}


def write_shards(
    folder: Path, name: str, samples: Iterator[Fields], per_shard: int, shards: int = SHARDS
) -> None:
    clock = random.Random(1)
    for shard in range(shards):
        with tarfile.open(folder / f"{name}-{shard:04d}.tar", "w") as tar:
            for number in range(shard * per_shard, (shard + 1) * per_shard):
                now = 1.7e9 + number / 1000 + clock.random() / 1000  # a fraction needs PAX
                for field, data in next(samples).items():
                    info = tarfile.TarInfo(f"{number:09d}.{field}")
                    info.size, info.mtime, info.mode = len(data), now, 0o444
                    info.uname = info.gname = "bigdata"
                    tar.addfile(info, io.BytesIO(data))


def write_text(folder: Path) -> None:
    write_shards(folder, "text", texts(random.Random(0)), TEXTS_PER_SHARD)
    subprocess.run(["gzip", "-k", "-n", *sorted(folder.glob("*.tar"))], check=True)


def write_photo(folder: Path) -> None:
    real = BACKGROUNDS.exists() and importlib.util.find_spec("PIL")
    if not real:
        print("Using random bytes for photographs. ./bootstrap bench installs what real ones need.")
    samples = (photos if real else stand_ins)(random.Random(0))
    write_shards(folder, "photo", samples, PHOTOS_PER_SHARD)


def utterances(rng: random.Random, rate: int) -> Iterator[Fields]:
    """FLAC of 2 to 30 seconds: a buzz and noise that swell and fade, as syllables do."""
    import numpy as np
    import soundfile

    time = np.arange(60 * rate) / rate
    buzz = sum(np.sin(2 * np.pi * 130 * n * (time + 0.01 * np.sin(time))) / n for n in range(1, 9))
    noise = np.random.default_rng(0).normal(0, 0.05, len(time))
    voice = (buzz + noise) * (0.01 + 0.2 * np.sin(9 * time) ** 2)
    while True:
        frames = int(rate * min(max(rng.lognormvariate(2, 0.6), 2), 30))
        start, out = rng.randrange(30 * rate), io.BytesIO()
        soundfile.write(out, voice[start : start + frames], rate, format="FLAC")
        yield {"flac": out.getvalue()}


# The sets that only some parts need: each one's samples, and how many are in each of its 8 shards.
OTHER_SETS: dict[str, tuple[Callable[[random.Random], Iterator[Fields]], int]] = {
    "heavy": (heavy, 512),
    "web": (web, 512),
    "large": (large, 8),
    "png": (lossless, 128),
    "segmented": (segmented, 128),
    "speech16": (lambda rng: utterances(rng, 16000), UTTERANCES_PER_SHARD),
    "speech44": (lambda rng: utterances(rng, 44100), UTTERANCES_PER_SHARD),
    "tokens": (tokens, 2048),
}


def shards_of(root: Path, name: str) -> list[Path]:
    """Writes the set, unless it is there."""
    if not (root / name).exists():
        print(f"Writing {root / name}", flush=True)
        partial = root / f"{name}.partial"
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        if name in OTHER_SETS:
            samples, per_shard = OTHER_SETS[name]
            write_shards(partial, name, samples(random.Random(0)), per_shard, 8)
        else:
            {"photo": write_photo, "text": write_text}[name](partial)
        partial.rename(root / name)
    return sorted(root.glob(f"{name}/*.tar"))


def ensure(root: Path) -> None:
    """Writes the sets that most parts need."""
    for name in ("photo", "text"):
        shards_of(root, name)
