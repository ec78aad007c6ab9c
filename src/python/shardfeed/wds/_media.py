"""Decodes sound and video with PyAV, into the forms that torchaudio and torchvision give."""

import importlib
import io
from typing import Any

from shardfeed.errors import FormatError, UnsupportedError


def _open(data: bytes, extension: str, other_package: str) -> Any:
    try:
        av = importlib.import_module("av")
    except ImportError:
        remedy = f"install av (PyAV), or {other_package}"
        raise UnsupportedError(f"nothing here decodes .{extension}; {remedy}") from None
    file = io.BytesIO(data)
    file.name = f"member.{extension}"  # some formats are known only by their extension
    # A playlist under a media file's name must not make FFmpeg open other files or URLs.
    return av.open(file, container_options={"protocol_whitelist": "none"})


def _samples(container: Any) -> Any:
    """The first audio stream, as float32 with a row for each channel."""
    numpy, torch = map(importlib.import_module, ("numpy", "torch"))
    parts = []
    if container.streams.audio:
        to_float = importlib.import_module("av").AudioResampler(format="fltp")
        for frame in [*container.decode(audio=0), None]:  # None flushes the resampler
            parts += [each.to_ndarray() for each in to_float.resample(frame)]
    return torch.from_numpy(numpy.concatenate(parts, axis=1)) if parts else torch.empty((1, 0))


def audio(data: bytes, extension: str) -> tuple[Any, int]:
    """The samples and their rate."""
    with _open(data, extension, "torchaudio and torchcodec") as container:
        if not container.streams.audio:
            raise FormatError("the file has no sound")
        return _samples(container), container.streams.audio[0].rate


def video(data: bytes, extension: str) -> tuple[Any, Any, dict[str, float]]:
    """The frames as uint8 (time, height, width, RGB), the sound, and their rates."""
    numpy, torch = map(importlib.import_module, ("numpy", "torch"))
    other_package = "a torchvision that has read_video()"
    with _open(data, extension, other_package) as container:
        streams = container.streams
        decoded = container.decode(video=0) if streams.video else ()
        frames = [frame.to_ndarray(format="rgb24") for frame in decoded]
        if not frames:
            raise FormatError("the file has no video frame")
        rate = streams.video[0].average_rate
        rates = {"video_fps": float(rate)} if rate else {}
        if streams.audio:
            rates["audio_fps"] = streams.audio[0].rate
    with _open(data, extension, other_package) as container:
        return torch.from_numpy(numpy.stack(frames)), _samples(container), rates
