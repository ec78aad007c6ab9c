"""Decodes fields by their extension."""

import functools
import gzip
import importlib
import io
import json
import os
import pickle
import tempfile
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeAlias

from shardfeed.errors import AccessError, UnsupportedError, UsageError
from shardfeed.wds import _absent, _media, _tensors, tenbin, utils

Codec: TypeAlias = Callable[[str, bytes], Any]

pytorch_weights_only = os.environ.get("WDS_PYTORCH_WEIGHTS_ONLY", "0") == "1"

IMAGE_EXTENSIONS = """
    blp bmp dib bufr cur pcx dcx dds ps eps fit fits fli flc ftc ftu gbr gif grib h5 hdf png apng
    jp2 j2k jpc jpf jpx j2c icns ico im iim tif tiff jfif jpe jpg jpeg mpg mpeg msp pcd pxr pbm pgm
    ppm pnm psd bw rgb rgba sgi ras tga icb vda vst webp wmf emf xbm xpm
""".split()

_MODES = ("l", "rgb", "rgba")
imagespecs: dict[str, tuple[str, str | None, str]] = {
    **{
        f"{prefix}{mode}{bits}": (prefix or "numpy", "uint8" if bits else "float", mode)
        for prefix in ("", "torch")
        for bits in ("8", "")
        for mode in _MODES
    },
    **{f"pil{mode}": ("pil", None, mode) for mode in _MODES},
    "torch": ("torch", "float", "rgb"),
    "pil": ("pil", None, "rgb"),
}


def _extension(key: str) -> str:
    return key.rpartition(".")[2]


def _pickles_requested() -> bool:
    return os.environ.get("WDS_ALLOW_PICKLE") == "1" and not utils.is_secure()


def unpickle_loads(data: bytes) -> Any:
    """Loads a pickle, which can run any code. Naming this in a handler is a request for that."""
    if utils.is_secure():
        raise AccessError("WDS_SECURE or enforce_security is set, so pickles are refused")
    return pickle.loads(data)


def unpickle_on_request(data: bytes) -> Any:
    if not _pickles_requested() and not utils.is_secure():
        raise UnsupportedError(
            "a pickle can run any code, so it loads only on request: if you trust the shards, "
            f"set WDS_ALLOW_PICKLE=1; see {_absent.PAGE}"
        )
    return unpickle_loads(data)


def torch_loads(data: bytes) -> Any:
    """Tensors and plain containers; or, with WDS_ALLOW_PICKLE=1, whatever torch.load() gives."""
    if not _pickles_requested():
        return _tensors.decode("pth", data, "torch")
    load = importlib.import_module("torch").load
    return load(io.BytesIO(data), weights_only=pytorch_weights_only, map_location="cpu")


def tenbin_loads(data: bytes) -> Any:
    return tenbin.decode_buffer(data)


def msgpack_loads(data: bytes) -> Any:
    return importlib.import_module("msgpack").unpackb(data)


def cbor_loads(data: bytes) -> Any:
    return importlib.import_module("cbor").loads(data)


def npy_loads(data: bytes) -> Any:
    return _tensors.decode("npy", data)


def npz_loads(data: bytes) -> Any:
    return _tensors.decode("npz", data)


decoders: dict[str, Callable[[bytes], Any]] = {
    **dict.fromkeys(("txt", "text", "transcript"), bytes.decode),
    **dict.fromkeys(("cls", "cls2", "index", "inx", "id"), int),
    **dict.fromkeys(("json", "jsn"), json.loads),
    **dict.fromkeys(("pkl", "pickle", "pyd"), unpickle_on_request),
    **dict.fromkeys(("ten", "tb"), tenbin_loads),
    **dict.fromkeys(("mp", "msg"), msgpack_loads),
    "pth": torch_loads,
    "npy": npy_loads,
    "npz": npz_loads,
    "cbor": cbor_loads,
}


def basichandlers(key: str, data: bytes) -> Any:
    """Decodes by the table `decoders`."""
    decoder = decoders.get(_extension(key))
    return decoder(data) if decoder else None


def call_extension_handler(
    key: str, data: bytes, f: Callable[[bytes], Any], extensions: Iterable[str]
) -> Any:
    name = f".{key.lower()}"
    return f(data) if any(name.endswith(f".{each.lstrip('.')}") for each in extensions) else None


def handle_extension(extensions: str, f: Callable[[bytes], Any]) -> Codec:
    """A handler that calls `f` for these extensions, as in "jpg jpeg" or "seg.png"."""
    return functools.partial(call_extension_handler, f=f, extensions=extensions.lower().split())


class ImageHandler:
    """Decodes images with Pillow, into the form that one of `imagespecs` names."""

    def __init__(self, imagespec: str, extensions: Iterable[str] = IMAGE_EXTENSIONS) -> None:
        if imagespec not in imagespecs:
            raise UsageError(f"unknown imagespec {imagespec!r}; use one of {', '.join(imagespecs)}")
        self.imagespec, self.extensions = imagespec, set(extensions)

    def __call__(self, key: str, data: bytes) -> Any:
        if _extension(key).lower() not in self.extensions:
            return None
        kind, element, mode = imagespecs[self.imagespec]
        image = importlib.import_module("PIL.Image").open(io.BytesIO(data)).convert(mode.upper())
        if kind == "pil":
            return image
        array = importlib.import_module("numpy").array(image)
        if element == "float":
            array = array.astype("float32") / 255.0
        if kind == "numpy":
            return array
        planes = array.transpose(2, 0, 1).copy() if array.ndim == 3 else array
        return importlib.import_module("torch").from_numpy(planes)


def imagehandler(imagespec: str, extensions: Iterable[str] = IMAGE_EXTENSIONS) -> ImageHandler:
    return ImageHandler(imagespec, extensions)


def _from_file(load: Callable[..., Any], key: str, data: bytes, **how: Any) -> Any:
    with tempfile.NamedTemporaryFile(suffix=f".{_extension(key)}") as file:
        file.write(data)
        file.flush()
        return load(file.name, **how)


def torch_video(key: str, data: bytes) -> Any:
    """Decodes video with torchvision; or with PyAV, since later releases have no decoder."""
    if _extension(key) not in ("mp4", "ogv", "mjpeg", "avi", "mov", "h264", "mpg", "webm", "wmv"):
        return None
    try:
        load = importlib.import_module("torchvision.io").read_video
    except (ImportError, AttributeError):
        return _media.video(data, _extension(key))
    return _from_file(load, key, data, pts_unit="sec")


def torch_audio(key: str, data: bytes) -> Any:
    """Decodes sound with torchaudio; or with PyAV, if torchaudio or its decoder is absent."""
    if _extension(key) not in ("flac", "mp3", "sox", "wav", "m4a", "ogg", "wma"):
        return None
    try:
        return _from_file(importlib.import_module("torchaudio").load, key, data)
    except ImportError:
        return _media.audio(data, _extension(key))


class Continue:
    """A handler returns this to pass other data, under another name, to the later handlers."""

    def __init__(self, key: str, data: bytes) -> None:
        self.key, self.data = key, data


def gzfilter(key: str, data: bytes) -> Continue | None:
    return Continue(key[:-3], gzip.decompress(data)) if key.endswith(".gz") else None


default_pre_handlers: list[Codec] = [gzfilter]
default_post_handlers: list[Codec] = [basichandlers]


class DecodingError(Exception):
    """The field `k` of the sample `key` could not be decoded. The reason is its __cause__."""

    def __init__(self, url: Any = None, key: Any = None, k: Any = None, sample: Any = None) -> None:
        self.url, self.key, self.k, self.sample = url, key, k, sample
        self.args = (url,)


class Decoder:
    """Decodes each field by the first handler that does not return None."""

    def __init__(
        self,
        handlers: Iterable[Codec],
        pre: Iterable[Codec] | None = None,
        post: Iterable[Codec] | None = None,
        only: str | Iterable[str] | None = None,
        partial: bool = False,
    ) -> None:
        names = only.split() if isinstance(only, str) else only
        self.only = None if names is None else set(names)
        self.handlers = [
            *(default_pre_handlers if pre is None else pre),
            *handlers,
            *(default_post_handlers if post is None else post),
        ]
        self.partial = partial
        if wrong := [each for each in self.handlers if not callable(each)]:
            raise UsageError(f"{wrong[0]!r} is not a handler: give a function of a name and bytes")

    def decode1(self, key: str, data: bytes) -> Any:
        key = f".{key}"
        for handler in self.handlers:
            if (value := handler(key, data)) is None:
                continue
            if not isinstance(value, Continue):
                return value
            key, data = value.key, value.data
        return data

    def _field(self, name: str, value: Any) -> Any:
        if name.startswith("__"):
            return value.decode(errors="surrogateescape") if isinstance(value, bytes) else value
        if self.only is not None and name not in self.only:
            return value
        if isinstance(value, bytes):
            return self.decode1(name, value)
        if self.partial:
            return value
        raise UsageError(f"it is a {type(value).__name__}, not bytes; partial=True lets it through")

    def decode(self, sample: Mapping[str, Any]) -> dict[str, Any]:
        result = {}
        for name, value in sample.items():
            try:
                result[name] = self._field(name, value)
            except Exception as cause:
                error = DecodingError(sample.get("__url__"), sample.get("__key__"), name, sample)
                # A query may hold a signature.
                location = f"{str(error.url).partition('?')[0]}: sample {error.key!r}"
                error.args = (f"{location}: cannot decode {name!r}: {cause}",)
                raise error from cause
        return result

    def __call__(self, sample: Mapping[str, Any]) -> dict[str, Any]:
        return self.decode(sample)


def make_decoder(handlers: Iterable[str | Codec], **kw: Any) -> Decoder:
    """A string among the handlers is an image spec."""
    return Decoder([ImageHandler(h) if isinstance(h, str) else h for h in handlers], **kw)


default_decoder = Decoder([])
