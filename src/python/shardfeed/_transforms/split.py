"""Splits the `transform` keyword into chains for the library, and steps that Python must run."""

import contextlib
import dataclasses
import importlib
from collections.abc import Mapping
from typing import Any

from shardfeed._transforms.translate import Form, Translator, UnknownStepError, flatten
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


class Transforms:
    """`chains` is the library's option. Calling this runs the `remainders` on a sample."""

    def __init__(self, options: Mapping[str, Any], framework: str) -> None:
        given = options.get("transform")
        self.chains: list[str] = []
        self.remainders: list[tuple[Remainder, bool]] = []  # and whether each has `copies`
        if isinstance(given, Mapping):
            for start, steps in given.items():
                self._add(start, steps, options, framework)
        elif given is not None:
            self.chains = list(given) if isinstance(given, list | tuple) else [given]
        if not all(isinstance(chain, str) for chain in self.chains):
            raise UsageError('a transform object needs its field, as in `transform={"jpg": t}`')

    def _add(self, start: str, given: Any, options: Mapping[str, Any], framework: str) -> None:
        if isinstance(given, str):
            self.chains.append(f"{start} | {given}" if given.strip() else start)
            return
        steps = flatten(given)
        if not all(map(callable, steps)):
            raise UsageError(f"`transform` of {start!r} must be a chain as text, or callable")
        calls, form = translate_leading(steps)
        calls.insert(0, start)
        if steps:
            remainder = Remainder(_field_of(start), steps, form, framework)
            self.remainders.append((remainder, "copies" in start.partition("|")[2]))
        # The object says what the image is, whatever the options for other images say.
        if (steps or form is not Form.PIL) and options.get("image_dtype") == "float32":
            calls.insert(1, "to_dtype(uint8)")
        if steps and form is Form.PIL and options.get("image_layout") == "chw":
            calls.append("hwc")
        if steps and options.get("masks") not in (None, "none"):
            warn_caller(
                DataWarning(
                    f"{_name_of(steps[0])} and the steps after it run in Python, so masks will not "
                    "follow them if they move pixels; `explain()` shows where each step runs"
                )
            )
        self.chains.append(" | ".join(calls))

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
            names = ", ".join(map(_name_of, remainder.steps))
            lines.append(
                f"in Python, since the library lacks the first: {remainder.field}: {names}"
            )
        return lines


def _name_of(step: Any) -> str:
    return str(getattr(step, "__name__", type(step).__name__))


def _field_of(start: str) -> str:
    """The field that gets the result of a chain with this start."""
    name, is_new, _ = start.partition("|")[0].partition("=")
    name = name.partition(";")[0].strip().strip("\"'")
    return name if is_new else name.lstrip(".").lower()
