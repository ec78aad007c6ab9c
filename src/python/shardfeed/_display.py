"""Short texts and a contact sheet, for looking at batches in a terminal or a notebook."""

import math
import struct
import zlib
from collections.abc import Iterable, Mapping
from typing import Any

_SHOWN_ITEMS, _SHOWN_FIELDS, _SHOWN_CHARACTERS = 3, 24, 40
_MOST_IMAGES, _COLUMNS, _CELL, _GAP = 64, 8, 112, 2
_CHANNELS = (1, 3, 4)
_SMALLEST_SIDE = 5  # a shorter axis could be the channels


def _joined(texts: list[str], count: int) -> str:
    return ", ".join(texts + [f"... {count - len(texts)} more"] * (count > len(texts)))


def describe(value: Any, depth: int = 0) -> str:
    """A repr that stays short, whatever the size of the value."""
    if hasattr(value, "dtype") and getattr(value, "ndim", 0) > 0:
        device = str(getattr(value, "device", "cpu"))
        return f"<{value.dtype}{list(value.shape)}{'' if device == 'cpu' else f' on {device}'}>"
    if isinstance(value, bytes | bytearray) and len(value) > _SHOWN_CHARACTERS // 4:
        return f"<{len(value)} bytes>"
    if isinstance(value, Mapping | list | tuple) and depth > 1:
        return f"<{type(value).__name__} of {len(value)}>"
    if isinstance(value, Mapping):
        names = list(value)[: _SHOWN_ITEMS if depth else _SHOWN_FIELDS]
        pairs = [f"{describe(name)}: {describe(value[name], depth + 1)}" for name in names]
        return f"{{{_joined(pairs, len(value))}}}"
    if isinstance(value, list | tuple):
        items = [describe(item, depth + 1) for item in value[:_SHOWN_ITEMS]]
        return f"[{_joined(items, len(value))}]"
    text = repr(value)
    half = _SHOWN_CHARACTERS // 2
    return text if len(text) <= _SHOWN_CHARACTERS + 3 else f"{text[:half]}...{text[-half:]}"


def describe_fields(batch: Mapping[Any, Any]) -> str:
    lines = [f"{name!r}: {describe(batch[name])}" for name in list(batch)[:_SHOWN_FIELDS]]
    lines += [f"... {len(batch) - len(lines)} more"] * (len(batch) > len(lines))
    return "{\n" + "".join(f"    {line},\n" for line in lines) + "}" if lines else "{}"


def _as_image(value: Any) -> Any:
    """An array of height, width and 1 or 3 channels; or None if the value is no image."""
    import numpy

    if getattr(value, "ndim", 0) != 3:
        return None
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if value.is_floating_point() else value
    image = numpy.asarray(value)
    if image.shape[2] not in _CHANNELS:
        image = image.transpose(1, 2, 0)
    if image.shape[2] not in _CHANNELS or min(image.shape[:2]) < _SMALLEST_SIDE:
        return None
    return image[..., :3]


def _thumbnail(image: Any) -> Any:
    """Fits a cell. Numbers that are not bytes, nor within 0 to 1, are stretched to that range."""
    import numpy

    scale = _CELL / max(image.shape[:2])
    rows, columns = (
        numpy.linspace(0, side - 1, max(1, int(side * scale))).round().astype(int)
        for side in image.shape[:2]
    )
    small = image[rows][:, columns]
    if small.dtype == numpy.uint8:
        return small
    small = numpy.nan_to_num(small.astype("float64"), posinf=0, neginf=0)
    low, high = min(small.min(), 0), max(small.max(), 1)
    return ((small - low) / (high - low) * 255).round().astype("uint8")


def _png(pixels: Any) -> bytes:
    def chunk(kind: bytes, data: bytes) -> bytes:
        check = zlib.crc32(kind + data)
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", check)

    header = struct.pack(">IIBBBBB", pixels.shape[1], pixels.shape[0], 8, 2, 0, 0, 0)
    rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels))
    return (
        b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", rows) + chunk(b"IEND", b"")
    )


def _first_images(columns: Iterable[Any]) -> list[Any]:
    for column in columns:
        if isinstance(column, list) or getattr(column, "ndim", 0) == 4:
            images = list(map(_as_image, column[:_MOST_IMAGES]))
            if any(image is not None for image in images):
                return images
    return []


def contact_sheet(columns: Iterable[Any]) -> bytes | None:
    """A PNG of the first column that has images, or None if no column has."""
    import numpy

    if not (images := _first_images(columns)):
        return None
    step, across = _CELL + _GAP, min(len(images), _COLUMNS)
    sheet = numpy.full((math.ceil(len(images) / across) * step, across * step, 3), 255, "uint8")
    for at, image in enumerate(images):
        if image is not None:
            small, top, left = _thumbnail(image), at // across * step, at % across * step
            sheet[top : top + small.shape[0], left : left + small.shape[1]] = small
    return _png(sheet)
