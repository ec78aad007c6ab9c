"""Decodes the images that the library does not read, if Pillow is installed. See pillow.c."""

import contextlib
import functools
import importlib
import io
import os
import threading
from typing import Any, NamedTuple

# Pillow runs Ghostscript for EPS, and an IPTC file may hold one.
_NEVER_OPENED = {"EPS", "IPTC"}
# Pillow knows these, and cannot decode them.
_NOT_DECODED = {"BUFR", "GRIB", "HDF5", "MPEG", "WMF"}
_STORED_AS_BYTES = {"1", "L", "LA", "P", "PA", "RGB", "RGBA"}
_ORIENTATION_TAG = 0x112

# A fork waits for Pillow's import, which the child could otherwise never finish.
_importing = threading.Lock()
os.register_at_fork(
    before=_importing.acquire,
    after_in_parent=_importing.release,
    after_in_child=_importing.release,
)


class Decoded(NamedTuple):
    """Pixels, or a problem, or both for a damaged image. `channels` is 0 if there is no image."""

    problem: str | None = None
    width: int = 0
    height: int = 0
    channels: int = 0
    depth: int = 1
    orientation: int = 1
    pixels: bytes = b""


@functools.cache
def _image_module() -> Any:
    """PIL.Image with all of its formats, or None."""
    with _importing:
        try:
            module = importlib.import_module("PIL.Image")
        except ImportError:
            return None
        module.init()
        return module


def _formats(module: Any) -> list[str]:
    return [name for name in module.ID if name not in _NEVER_OPENED | _NOT_DECODED]


def has_extension(extension: str) -> bool:
    module = _image_module()
    return bool(module) and module.registered_extensions().get(f".{extension}") in _formats(module)


def _describe(error: Exception) -> str:
    text = str(error) or type(error).__name__
    return text.replace("\0", "").encode(errors="replace").decode()


def _orientation(image: Any) -> int:
    with contextlib.suppress(Exception):  # bad metadata does not cost the pixels
        value = image.getexif().get(_ORIENTATION_TAG)
        if value in range(1, 9):
            return int(value)
    return 1


def _stored_pixels(image: Any) -> tuple[int, int, bytes]:
    """The channels, the depth and the pixels."""
    numpy = importlib.import_module("numpy")
    if image.mode in _STORED_AS_BYTES:
        return len(image.getbands()), 1, numpy.asarray(image).astype(numpy.uint8).tobytes()
    if image.mode != "F" and not image.mode.startswith("I"):
        return 3, 1, image.convert("RGB").tobytes()
    numbers = numpy.asarray(image)
    if image.mode == "F" or numbers.min() < 0 or numbers.max() > 0xFFFF:
        raise ValueError("`image-color=stored` holds only unsigned integers of up to 16 bits")
    return 1, 2, numbers.astype(numpy.uint16).tobytes()


def _load(image: Any, keeps_damaged: bool) -> str | None:
    """Returns the damage that it has kept, if any."""
    try:
        image.load()
    except (OSError, ValueError, SyntaxError) as error:
        if not keeps_damaged:
            raise
        # LOAD_TRUNCATED_IMAGES would affect the whole process. With no tiles left to decode, the
        # image has the same pixels.
        image.tile = []
        return _describe(error)
    return None


def decode(
    data: bytes, max_pixels: int, as_stored: bool, exif: bool, keeps_damaged: bool
) -> Decoded | None:
    """Returns None if Pillow is absent, or does not know the format."""
    module = _image_module()
    if module is None:
        return None
    try:
        with module.open(io.BytesIO(data), formats=_formats(module)) as image:
            if image.width * image.height > max_pixels:
                return Decoded(None, image.width, image.height, 3)  # the library refuses this size
            damage = _load(image, keeps_damaged)
            orientation = _orientation(image) if exif else 1
            if as_stored:
                channels, depth, pixels = _stored_pixels(image)
            else:
                channels, depth, pixels = 3, 1, image.convert("RGB").tobytes()
            return Decoded(damage, image.width, image.height, channels, depth, orientation, pixels)
    except module.UnidentifiedImageError:
        return None
    except Exception as error:  # Pillow's formats raise all kinds
        return Decoded(_describe(error))
