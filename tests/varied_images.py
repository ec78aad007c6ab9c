"""JPEGs and PNGs of every kind that the fast paths take."""

import random
import struct
import subprocess
import zlib

import numpy as np
from pictures import photograph, saved
from PIL import Image, ImageDraw

SAMPLINGS = ["1x1", "2x1", "2x2", "grey"]
PIXEL_SIZES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}


def noise(seed, width, height):
    """Saturated, so that blocks are full and colours leave the gamut."""
    levels = np.random.default_rng(seed).integers(0, 2, (height, width, 3)) * 255
    return Image.fromarray(levels.astype("u1"))


def lettering(seed, width, height):
    image = Image.new("RGB", (width, height), "blue")
    for top in range(0, height, 9):
        ImageDraw.Draw(image).text((-seed % 5, top), "Every sample, whole. " * 9, fill="red")
    return image


def jpeg(image, sampling, quality=90, *flags):
    how = ["-grayscale"] if sampling == "grey" else ["-sample", sampling]
    command = ["cjpeg", "-baseline", "-quality", str(quality), *how, *flags]
    return subprocess.run(
        command, input=saved(image, "PPM"), capture_output=True, check=True
    ).stdout


def varied_jpegs(count, largest):
    rng = random.Random(count)
    for seed in range(count):
        size = [rng.randint(1, rng.choice([20, largest])) for _ in range(2)]
        image = rng.choice([photograph, noise, lettering])(seed, *size)
        flags = rng.choice([[], ["-optimize"]])
        flags += rng.choice([[], [], ["-restart", "1"], ["-restart", f"{rng.randint(1, 11)}B"]])
        yield jpeg(image, SAMPLINGS[seed % 4], rng.choice([3, 50, 90, 100]), *flags)


def chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png(seed, width, height, spoil=lambda compressed: compressed, filters=range(5), colors=256):
    """Any bytes are valid under any filter. Small ones make the ties that Paeth's has to break."""
    rng = random.Random(seed)
    kind = list(PIXEL_SIZES)[seed % 5]
    mask = bytes(byte & rng.choice([0xFF, 3]) for byte in range(256))
    rows = b"".join(
        bytes([rng.choice(filters)]) + rng.randbytes(width * PIXEL_SIZES[kind]).translate(mask)
        for _ in range(height)
    )
    data, piece = spoil(zlib.compress(rows, 1)), rng.choice([90, 8192])
    parts = [chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, kind, 0, 0, 0))]
    parts += [chunk(b"PLTE", rng.randbytes(3 * colors))] * (kind == 3)
    parts += [chunk(b"IDAT", data[at : at + piece]) for at in range(0, len(data), piece)]
    return b"\x89PNG\r\n\x1a\n" + b"".join(parts) + chunk(b"IEND", b"")
