"""Generate the benchmark's shards, laid out as webdataset writes them: PAX before each member."""

from __future__ import annotations

import importlib.util
import io
import json
import random
import shutil
import subprocess
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path

SHARDS = 16
TEXTS_PER_SHARD = 12_500
PHOTOS_PER_SHARD = 512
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


def photos(rng: random.Random) -> Iterator[Fields]:
    """JPEGs of ImageNet's size, cut from Debian's mate-backgrounds, and a class."""
    from PIL import Image

    originals = [Image.open(path).convert("RGB") for path in sorted(BACKGROUNDS.glob("*.jpg"))]
    for number in range(SHARDS * PHOTOS_PER_SHARD):
        original, (width, height) = rng.choice(originals), rng.choice(PHOTO_SIZES)
        zoom = rng.uniform(1, min(original.width / width, original.height / height))
        left = rng.uniform(0, original.width - width * zoom)
        top = rng.uniform(0, original.height - height * zoom)
        box = (left, top, left + width * zoom, top + height * zoom)
        jpeg = io.BytesIO()
        cut = original.resize((width, height), Image.Resampling.NEAREST, box)
        cut.save(jpeg, "JPEG", quality=92, subsampling=rng.choice([0, 2]))
        yield {"cls": b"%d" % (number % 1000), "jpg": jpeg.getvalue()}


def stand_ins(rng: random.Random) -> Iterator[Fields]:
    """Random bytes of the photographs' sizes. No workload decodes them."""
    for number in range(SHARDS * PHOTOS_PER_SHARD):
        size = int(rng.lognormvariate(10.6, 0.5))
        yield {"cls": b"%d" % (number % 1000), "jpg": rng.randbytes(size)}


def write_shards(folder: Path, name: str, samples: Iterator[Fields], per_shard: int) -> None:
    clock = random.Random(1)
    for shard in range(SHARDS):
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


def ensure(root: Path) -> None:
    """Write whatever part of the corpus is not there yet."""
    parts: dict[str, Callable[[Path], None]] = {"photo": write_photo, "text": write_text}
    for name, write in parts.items():
        if not (root / name).exists():
            print(f"Writing {root / name}", flush=True)
            partial = root / f"{name}.partial"
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir(parents=True)
            write(partial)
            partial.rename(root / name)
