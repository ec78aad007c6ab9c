"""With WDS_NATIVE=1, the library decodes an image and applies a later stage's transform to it.

The decoding stage then only opens the image. It is a real Pillow image, whose pixels load on first
use. If they are still unloaded at the transform, the library works from the file's bytes. In any
other case, and after an error in the library, Pillow and the transform run as they always do.
If the transform is the very next stage, nothing can see the image, so open_clip's JPEGs stay bytes.
"""

import copy
import functools
import importlib
import io
import os
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from shardfeed import _core, _options
from shardfeed._frameworks.tensors import converter
from shardfeed._transforms.split import Remainder, translate_leading
from shardfeed._transforms.translate import flatten
from shardfeed.errors import DataWarning, Error, warn_caller
from shardfeed.wds import autodecode, filters
from shardfeed.wds.filters import FilterFunction, Function
from shardfeed.wds.handlers import Handler, reraise_exception

_FORMATS = ("JPEG", "PNG", "WEBP")
_JPEG = b"\xff\xd8\xff"
_FIELD = "jpg"  # the library goes by an image's content

# These pass a sample's values on as they are, so they may stand between the two stages.
_PASSING = tuple(
    stage.f
    for stage in (
        filters.associate,
        filters.extract_keys,
        filters.log_keys,
        filters.rename,
        filters.rename_keys,
        filters.rsample,
        filters.select,
        filters.shuffle,
        filters.to_tuple,
    )
)
_MAPPING = (filters.map_dict.f, filters.map_tuple.f)


class _Origin(NamedTuple):
    data: bytes
    size: tuple[int, int]
    handler: Handler  # of the decoding stage


class _Unopened(NamedTuple):
    data: bytes
    max_pixels: int | None
    handler: Handler
    decode: Callable[[bytes], Any]  # what the decoding stage would have done


class _DecodingFailed(Exception):
    """Takes its __cause__ past the transforming stage's handler, to the decoding stage's."""

    def __init__(self, handler: Handler) -> None:
        self.handler = handler


def _open_lazily(data: bytes, handler: Handler, max_pixels: int | None = None) -> Any:
    """An image whose pixels are not loaded, or None if converting it to RGB would change it."""
    image = importlib.import_module("PIL.Image").open(io.BytesIO(data))
    too_large = max_pixels and image.width * image.height > max_pixels
    if image.mode != "RGB" or image.format not in _FORMATS or too_large:
        return None
    image.shardfeed_origin = _Origin(data, image.size, handler)
    return image


def _origin_of(value: Any) -> _Origin | None:
    """None unless this is a lazy image that nothing has used."""
    origin: _Origin | None = getattr(value, "shardfeed_origin", None)
    if origin is None or value.size != origin.size:
        return None
    pixels = vars(value).get("_im", vars(value).get("im"))  # the name changed in Pillow 11
    return origin if pixels is None else None


def _load(value: Any) -> Any:
    """Finishes the decoding stage's work."""
    origin = value if isinstance(value, _Unopened) else getattr(value, "shardfeed_origin", None)
    if origin is None:
        return value
    try:
        return value.decode(value.data) if origin is value else value.convert(value.mode)
    except Exception as error:
        raise _DecodingFailed(origin.handler) from error


def _lazy_codec(codec: Any, handler: Handler) -> Any:
    """In place of an ImageHandler that gives RGB Pillow images. Any other codec stays."""
    if type(codec) is not autodecode.ImageHandler or codec.imagespec not in ("pil", "pilrgb"):
        return codec

    def decode(key: str, data: bytes) -> Any:
        is_image = key.rpartition(".")[2].lower() in codec.extensions
        return (_open_lazily(data, handler) if is_image else None) or codec(key, data)

    return decode


def _lazy_function(function: Any, handler: Handler, is_adjacent: bool) -> Any:
    """In place of open_clip's decoder. Any other function stays."""
    inner = function.func if isinstance(function, functools.partial) else function
    name = getattr(inner, "__module__", None), getattr(inner, "__name__", None)
    if name != ("open_clip_train.data", "decode_pil_rgb"):
        return function
    max_pixels = getattr(function, "keywords", {}).get("max_pixels")

    def decode(data: bytes) -> Any:
        if is_adjacent and data.startswith(_JPEG):
            return _Unopened(data, max_pixels, handler, function)
        return _open_lazily(data, handler, max_pixels) or function(data)

    return decode


def _handler_of(stage: FilterFunction) -> Handler:
    if stage.f is filters.map.f and len(stage.args) > 1:
        return stage.args[1]  # type: ignore[no-any-return]
    if stage.f is filters.map_dict.f and stage.args:
        return stage.args[0]  # type: ignore[no-any-return]
    return stage.kw.get("handler", reraise_exception)  # type: ignore[no-any-return]


def _lazy_stage(stage: FilterFunction, is_adjacent: bool = False) -> Any:
    """A stage that only opens the images which this one decodes. None if it decodes none."""
    handler, decoder = _handler_of(stage), None
    if stage.f is filters.map_dict.f:
        lazy = {name: _lazy_function(each, handler, is_adjacent) for name, each in stage.kw.items()}
        return filters.map_dict(*stage.args, **lazy) if lazy != stage.kw else None
    if stage.f is filters.decode.f:
        settings = {name: value for name, value in stage.kw.items() if name != "handler"}
        decoder = autodecode.make_decoder(stage.args, **settings)
    elif stage.f is filters.map.f and stage.args and type(stage.args[0]) is autodecode.Decoder:
        decoder = copy.copy(stage.args[0])
    if decoder is None:
        return None
    codecs, decoder.handlers = decoder.handlers, [_lazy_codec(c, handler) for c in decoder.handlers]
    return filters.map(decoder, handler=handler) if codecs != decoder.handlers else None


class _NativeTransform:
    """A transform object whose first steps the library runs, on an image that is still lazy."""

    def __init__(self, function: Function, calls: list[str], rest: Remainder) -> None:
        self._function, self._rest = function, rest
        self._chain = " | ".join([_FIELD, *calls])
        self._decoders: dict[int | None, _core.Handle] = {}
        self._torch = importlib.import_module("torch")

    def _decoder(self, max_pixels: int | None) -> _core.Handle:
        if max_pixels not in self._decoders:
            context = _options.new_context(transform=self._chain, threads=1, max_pixels=max_pixels)
            self._decoders[max_pixels] = _core.decoder(context, converter("torch"))
        return self._decoders[max_pixels]

    def __call__(self, value: Any) -> Any:
        if origin := value if isinstance(value, _Unopened) else _origin_of(value):
            # As for the object's own draws, torch.manual_seed() and the worker's seed decide.
            draw = int(self._torch.randint(2**62, ()))
            try:
                decoder = self._decoder(getattr(origin, "max_pixels", None))
                result = _core.decoder_apply(decoder, _FIELD.encode(), origin.data, draw)
            except Error:
                pass  # Pillow decides whether the image is usable
            else:
                return self._rest.run_steps(result)
        return self._function(_load(value))


def _native_function(function: Any) -> _NativeTransform | None:
    steps = flatten(function)
    calls, form = translate_leading(steps)
    if not calls:
        return None
    return _NativeTransform(function, calls, Remainder(_FIELD, steps, form, "torch"))


def _functions_of(stage: FilterFunction) -> dict[Any, Any]:
    """By the name or the index of the value that each applies to."""
    if stage.f is filters.map_tuple.f:
        return {at: each for at, each in enumerate(stage.args) if each is not None}
    return {name: each for name, each in stage.kw.items() if name != "handler"}


def _native_stage(stage: FilterFunction) -> Callable[[Iterable[Any]], Iterator[Any]] | None:
    """The stage with its transforms in the library. None if it has none that can be translated."""
    functions = _functions_of(stage)
    native = {at: found for at, each in functions.items() if (found := _native_function(each))}
    if not native:
        return None
    functions |= native
    is_tuple = stage.f is filters.map_tuple.f

    def change(sample: Any) -> Any:
        values = dict(enumerate(sample)) if is_tuple else sample
        for at in values:
            if at not in native:
                values[at] = _load(values[at])
        for at, function in functions.items():
            if at in values or not is_tuple:
                values[at] = function(values[at])
        return tuple(values.values()) if is_tuple else values

    def on_error(error: Exception) -> bool | None:
        if isinstance(error, _DecodingFailed) and isinstance(error.__cause__, Exception):
            return error.handler(error.__cause__)
        return _handler_of(stage)(error)

    return lambda stream: filters._guarded(stream, change, on_error)


def _find_transform(stages: list[Any], start: int) -> tuple[int, Any] | None:
    for at, stage in enumerate(stages[start:], start):
        function = stage.f if isinstance(stage, FilterFunction) else None
        if function in _MAPPING and (native := _native_stage(stage)):
            return at, native
        if function not in _PASSING + _MAPPING and not isinstance(stage, filters.detshuffle):
            break
    return None


def fuse(stages: list[Any]) -> list[Any]:
    """The stages to run in this process: the same ones, unless the switch is on."""
    if os.environ.get("WDS_NATIVE", "") in ("", "0"):
        return stages
    stages = list(stages)
    for at, stage in enumerate(stages):
        if not isinstance(stage, FilterFunction) or _lazy_stage(stage) is None:
            continue
        if found := _find_transform(stages, at + 1):
            later, native = found
            stages[later] = native
            stages[at] = _lazy_stage(stage, is_adjacent=later == at + 1)
        else:
            message = (
                "WDS_NATIVE is set, but Pillow decodes these images, since no transform object "
                "that the library knows follows in map_dict() or map_tuple(); see docs/migration.md"
            )
            warn_caller(DataWarning(message))
    return stages
