"""Real photographs, and the forms in which people store images."""

import functools
import io
import struct
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

ORIGINALS = sorted(Path("/usr/share/backgrounds/mate/nature").glob("*.jpg"))


@functools.cache
def photograph(number, width, height):
    with Image.open(ORIGINALS[number % len(ORIGINALS)]) as original:
        original.draft("RGB", (width, height))
        return original.convert("RGB").resize((width, height), Image.Resampling.NEAREST)


def saved(image, format, **how):
    out = io.BytesIO()
    image.save(out, format, **how)
    return out.getvalue()


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png_of(rows, width, depth, color_type, height=None):
    header = struct.pack(">IIBBBBB", width, height or len(rows), depth, color_type, 0, 0, 0)
    data = zlib.compress(b"".join(b"\0" + row for row in rows))
    chunks = png_chunk(b"IHDR", header) + png_chunk(b"IDAT", data) + png_chunk(b"IEND", b"")
    return b"\x89PNG\r\n\x1a\n" + chunks


def forms():
    """Each name and its file."""
    image = photograph(0, 67, 45)
    alpha = image.convert("RGBA")
    alpha.putalpha(photograph(1, 67, 45).convert("L"))
    deep = (np.asarray(image).astype(np.uint16) * 251).astype(">u2")
    return {
        "jpeg": saved(image, "JPEG"),
        "jpeg444": saved(image, "JPEG", subsampling=0, quality=95),
        "jpeg422": saved(image, "JPEG", subsampling=1),
        "grey": saved(image.convert("L"), "JPEG"),
        "cmyk": saved(Image.merge("CMYK", alpha.split()), "JPEG"),
        "progressive": saved(image, "JPEG", progressive=True),
        "trailer": saved(image, "JPEG") + b"\0more",
        "pixel": saved(image.crop((0, 0, 1, 1)), "JPEG"),
        "png": saved(image, "PNG"),
        "alpha": saved(alpha, "PNG"),
        "greyalpha": saved(alpha.convert("LA"), "PNG"),
        "palette": saved(image.quantize(200), "PNG", transparency=3),
        "palette4": saved(image.quantize(9), "PNG", bits=4),
        "bilevel": saved(image.convert("1"), "PNG"),
        "deep": png_of([row.tobytes() for row in deep], 67, 16, 2),
        "webp": saved(image, "WEBP"),
        "lossless": saved(alpha, "WEBP", lossless=True),
    }


def opened(data):
    return Image.open(io.BytesIO(data))


def resized_by_pillow(data, crop, size):
    left, top, width, height, mirrored = map(round, crop)
    image = opened(data).convert("RGB").crop((left, top, left + width, top + height))
    result = np.asarray(image.resize((size, size), Image.Resampling.BILINEAR))
    return result[:, ::-1] if mirrored else result


def error_between(ours, theirs):
    return np.abs(np.asarray(ours, float) - np.asarray(theirs, float)).mean()
