"""Splits the `transform` keyword into chains for the library, and steps that Python must run."""

import contextlib
import dataclasses
import importlib
import os
from collections.abc import Mapping
from typing import Any

from shardfeed import _core, _options
from shardfeed._transforms.translate import Form, Translator, UnknownStepError, flatten, name_of
from shardfeed.errors import DataWarning, UsageError, warn_caller


@dataclasses.dataclass
class Remainder:
    """An object's steps from the first that the library does not know."""

    field: str
    steps: list[Any]
    form: Form  # that the first of them takes
    framework: str

    def _to_steps_form(self, value: Any) -> Any:
        import numpy

        if self.form is not Form.PIL:
            return importlib.import_module("torch").as_tensor(value)
        is_image = getattr(value, "ndim", 0) == 3 and str(value.dtype).endswith("uint8")
        if not is_image or self.field.endswith(("npy", "npy.gz")):
            return value
        pixels = numpy.asarray(value)
        pixels = pixels[..., 0] if pixels.shape[2] == 1 else pixels
        return importlib.import_module("PIL.Image").fromarray(pixels)

    def _to_framework(self, value: Any) -> Any:
        import numpy

        if isinstance(value, list | tuple) and type(value) in (list, tuple):
            return type(value)(map(self._to_framework, value))
        if hasattr(value, "getbands"):  # a Pillow image
            value = numpy.array(value)
        if self.framework == "torch" and isinstance(value, numpy.ndarray):
            return importlib.import_module("torch").from_numpy(value)
        if self.framework == "numpy" and hasattr(value, "detach"):
            return value.detach().numpy()
        return value

    def run_steps(self, value: Any) -> Any:
        """What the whole object would have returned, from the library's result."""
        value = self._to_steps_form(value)
        for step in self.steps:
            value = step(value)
        return value

    def __call__(self, value: Any) -> Any:
        return self._to_framework(self.run_steps(value))


def translate_leading(steps: list[Any]) -> tuple[list[str], Form]:
    """Takes the steps that the library knows off the front. Gives their calls and result's form."""
    translator, calls = Translator(), []
    with contextlib.suppress(UnknownStepError):
        while steps:
            calls += translator.calls(steps[0])
            del steps[0]
    return calls, translator.form


@dataclasses.dataclass
class _SplitObject:
    """A transform object: the calls that the library runs for it, and what is left to Python."""

    start: str
    calls: list[str]
    form: Form  # that the calls give
    remainder: Remainder | None

    def chain(self, options: Mapping[str, Any]) -> str:
        """The object says what the image is, whatever the options for other images say."""
        calls = list(self.calls)
        is_pillow = self.form is Form.PIL
        if (self.remainder or not is_pillow) and options.get("image_dtype") == "float32":
            calls.insert(0, "to_dtype(uint8)")
        if self.remainder and is_pillow and options.get("image_layout") == "chw":
            calls.append("hwc")
        return " | ".join([self.start, *calls])


def _split(start: str, given: Any, framework: str) -> str | _SplitObject:
    if isinstance(given, str):
        return f"{start} | {given}" if given.strip() else start
    steps = flatten(given)
    if not all(map(callable, steps)):
        raise UsageError(f"`transform` of {start!r} must be a chain as text, or callable")
    calls, form = translate_leading(steps)
    remainder = Remainder(_field_of(start), steps, form, framework) if steps else None
    return _SplitObject(start, calls, form, remainder)


class Transforms:
    """`chains` is the library's option. Calling this runs the `remainders` on a sample."""

    def __init__(self, options: Mapping[str, Any], framework: str) -> None:
        given = options.get("transform")
        self.chains: list[str] = []
        self.remainders: list[tuple[Remainder, bool]] = []  # and whether each has `copies`
        self._parts: list[str | _SplitObject] = []  # only if the keyword is a mapping
        self._has_warned_of_masks = False
        if isinstance(given, Mapping):
            self._parts = [_split(start, steps, framework) for start, steps in given.items()]
            self._fit_to(options)
        elif given is not None:
            self.chains = list(given) if isinstance(given, list | tuple) else [given]
        if not all(isinstance(chain, str) for chain in self.chains):
            raise UsageError('a transform object needs its field, as in `transform={"jpg": t}`')

    def _fit_to(self, options: Mapping[str, Any]) -> None:
        self.chains = [
            part if isinstance(part, str) else part.chain(options) for part in self._parts
        ]
        self.remainders = []
        for part in self._parts:
            if isinstance(part, _SplitObject) and part.remainder:
                part.remainder.field = _key_of(_field_of(part.start), options)
                self.remainders.append((part.remainder, "copies" in part.start.partition("|")[2]))
        has_masks = options.get("masks") not in (None, "none")
        if self.remainders and has_masks and not self._has_warned_of_masks:
            self._has_warned_of_masks = True
            name = name_of(self.remainders[0][0].steps[0])
            warn_caller(
                DataWarning(
                    f"{name} and the steps after it run in Python, so masks will not follow them "
                    "if they move pixels; `explain()` shows where each step runs"
                )
            )

    def open_source(self, source: Any, options: Mapping[str, Any]) -> _core.Handle:
        """Opens it again if it is a spec whose options change what the objects' chains must be."""
        if not self._parts:
            return _options.open_source(source, options)
        chains = self.chains
        opened = _options.open_source(source, {**options, "transform": chains})
        self._fit_to({**options, **_options.of_spec(opened)})
        if self.chains == chains:
            return opened
        return _options.open_source(source, {**options, "transform": self.chains})

    def __call__(self, sample: dict[str, Any]) -> dict[str, Any]:
        for remainder, has_copies in self.remainders:
            value = sample[remainder.field]
            sample[remainder.field] = (
                tuple(map(remainder, value)) if has_copies else remainder(value)
            )
        return sample

    def explain(self) -> list[str]:
        lines = [f"on the library's threads: {chain}" for chain in self.chains]
        for remainder, _ in self.remainders:
            names = ", ".join(map(name_of, remainder.steps))
            lines.append(
                f"in Python, since the library lacks the first: {remainder.field}: {names}"
            )
        return lines


def _key_of(field: str, options: Mapping[str, Any]) -> str:
    """With `fields="png;jpg"`, a sample has either of the two under "png"."""
    for key, alternatives in _options.field_names(options):
        if field in os.fsdecode(alternatives).split(";"):
            return key
    return field


def _field_of(start: str) -> str:
    """The field that gets the result of a chain with this start."""
    name, is_new, _ = start.partition("|")[0].partition("=")
    name = name.partition(";")[0].strip().strip("\"'")
    return name if is_new else name.lstrip(".").lower()
