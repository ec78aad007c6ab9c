"""Translates torchvision's, timm's and open_clip's transform objects into the library's calls.

A step is known by its exact type, so a subclass is never mistaken for its parent. None of those
packages is imported here.
"""

import enum
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any


class Form(enum.Enum):
    """What an image is between two steps."""

    PIL = enum.auto()
    UINT8 = enum.auto()  # a tensor, as are the rest
    FLOAT = enum.auto()  # from 0 to 1
    UNSCALED = enum.auto()  # floats from 0 to 255
    NORMALIZED = enum.auto()
    ERASED = enum.auto()  # after random erasing


class UnknownStepError(Exception):
    """The library has no call that does what the step does."""


def _require(condition: object) -> None:
    if not condition:
        raise UnknownStepError


def _literal(value: Any) -> str:
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple):
        return f"({', '.join(map(_literal, value))})"
    if isinstance(value, float):
        _require(math.isfinite(value))
        return repr(value)
    _require(value is None or isinstance(value, int | str))
    return str(value).lower()


def _call(name: str, *positional: Any, **keywords: Any) -> str:
    """A keyword that is None is left to its default."""
    arguments = [_literal(value) for value in positional]
    arguments += [f"{key}={_literal(item)}" for key, item in keywords.items() if item is not None]
    return f"{name}({', '.join(arguments)})" if arguments else name


def _family(step: Any) -> str | None:
    """Which known package a step's type, or a function, is from."""
    module = getattr(step if hasattr(step, "__name__") else type(step), "__module__", None) or ""
    for package in ("torchvision.transforms", "timm.data", "open_clip.transform"):
        if module == package or module.startswith(package + "."):
            return package.partition(".")[0]
    return None


def name_of(step: Any) -> str:
    return str(getattr(step, "__name__", type(step).__name__))


def flatten(step: Any) -> list[Any]:
    """The steps of a Compose, a Sequential or a list, however they are nested."""
    kind = type(step)
    if kind in (list, tuple) or (kind.__module__, kind.__name__) == (
        "torch.nn.modules.container",
        "Sequential",
    ):
        return [inner for each in step for inner in flatten(each)]
    if _family(step) == "torchvision" and name_of(step) == "Compose":
        return flatten(list(step.transforms))
    return [step]


_PILLOW_FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}

# The torchvision steps whose attributes are the call's parameters.
_PLAIN = {
    "RandomHorizontalFlip": "random_horizontal_flip p",
    "RandomVerticalFlip": "random_vertical_flip p",
    "Resize": "resize size interpolation max_size",
    "RandomResize": "random_resize min_size max_size interpolation",
    "ScaleJitter": "scale_jitter target_size scale_range interpolation",
    "RandomResizedCrop": "random_resized_crop size scale ratio interpolation",
    "CenterCrop": "center_crop size",
    "Pad": "pad padding fill padding_mode",
    "RandomRotation": "random_rotation degrees interpolation expand center fill",
    "RandomAffine": "random_affine degrees translate scale shear interpolation fill center",
    "ColorJitter": "color_jitter brightness contrast saturation hue",
    "Grayscale": "grayscale num_output_channels",
    "RandomGrayscale": "random_grayscale p",
    "GaussianBlur": "gaussian_blur kernel_size sigma",
    "RandomSolarize": "random_solarize threshold p",
    "RandomPosterize": "random_posterize bits p",
    "RandomInvert": "random_invert p",
    "RandomAutocontrast": "random_autocontrast p",
    "RandomEqualize": "random_equalize p",
    "RandomAdjustSharpness": "random_adjust_sharpness sharpness_factor p",
    "RandAugment": "rand_augment num_ops magnitude num_magnitude_bins interpolation fill",
    "TrivialAugmentWide": "trivial_augment_wide num_magnitude_bins interpolation fill",
    "RandomCrop": "random_crop size padding pad_if_needed fill padding_mode",
}

# These give the same result before normalising as after it.
_LINEAR = {"RandomHorizontalFlip", "RandomVerticalFlip", "Resize", "RandomResizedCrop"}

_TIMM_CHANGES = (
    "AutoContrast Equalize Invert Rotate Posterize{0} Solarize{0} SolarizeAdd Color{0} Contrast{0} "
    "Brightness{0} Sharpness{0} ShearX ShearY TranslateXRel TranslateYRel"
)


class Translator:
    """Translates one object's steps in order, and keeps track of the image's form."""

    def __init__(self) -> None:
        self.form = Form.PIL
        self.is_grey = False

    def calls(self, step: Any) -> list[str]:
        """Raises UnknownStepError, and then has changed nothing."""
        before = (self.form, self.is_grey)
        family, name = _family(step), name_of(step)
        try:
            if family == "torchvision" and name in _PLAIN:
                return [self._plain(step, name)]
            return _METHODS[family, name](self, step)
        except (UnknownStepError, KeyError, AttributeError):  # versions differ in their attributes
            self.form, self.is_grey = before
            raise UnknownStepError from None

    def _require_levels(self) -> None:
        _require(self.form not in (Form.NORMALIZED, Form.ERASED, Form.UNSCALED))

    def _interpolation(self, mode: Any, is_resize: bool = True) -> Any:
        if isinstance(mode, list | tuple):
            return [self._interpolation(each, is_resize) for each in mode]
        name = _PILLOW_FILTERS.get(mode) if isinstance(mode, int) else getattr(mode, "value", mode)
        # A tensor's "nearest" resize picks other pixels than Pillow's does.
        _require(name != "nearest" or self.form is Form.PIL or not is_resize)
        name = "nearest" if name == "nearest-exact" else name
        _require(name in _PILLOW_FILTERS.values())
        return name

    def _level(self, value: Any) -> Any:
        """A fill or a threshold, out of 255."""
        if isinstance(value, list | tuple):
            return [self._level(each) for each in value]
        _require(value is None or isinstance(value, int | float))
        level = value * 255 if value and self.form is Form.FLOAT else value
        _require(not level or 0 <= level <= 256)
        return level

    def _plain(self, step: Any, name: str) -> str:
        operation, *parameters = _PLAIN[name].split()
        values = {parameter: getattr(step, parameter) for parameter in parameters}
        if name not in _LINEAR or self.form is Form.ERASED:
            self._require_levels()
        if "interpolation" in values:
            is_resize = hasattr(step, "antialias")
            _require(self.form is Form.PIL or not is_resize or step.antialias)
            values["interpolation"] = self._interpolation(step.interpolation, is_resize)
        for parameter in values.keys() & {"fill", "threshold"}:
            values[parameter] = self._level(values[parameter])
        if values.get("padding") is not None:
            sides = step.padding if isinstance(step.padding, list | tuple) else [step.padding]
            _require(min(sides) >= 0)
            if name == "RandomCrop" and ".v2." in type(step).__module__:
                values["padding"] = [sides[0], sides[2], sides[1], sides[3]]  # it keeps left, right
        if name == "Grayscale":
            self.is_grey = step.num_output_channels == 1
        if name == "Resize":
            return _call(operation, values.pop("size"), **values)
        return _call(operation, **values)

    def _nested(self, steps: Iterable[Any]) -> str:
        before, calls = (self.form, self.is_grey), []
        for step in steps:
            inner = [call for each in flatten(step) for call in self.calls(each)] or ["invert(p=0)"]
            _require((self.form, self.is_grey) == before)
            _require(not any(call.startswith(("to_", "normalize", "chw")) for call in inner))
            calls.append(
                inner[0] if len(inner) == 1 else f"random_apply([{', '.join(inner)}], p=1)"
            )
        _require(calls)
        return f"[{', '.join(calls)}]"

    def random_apply(self, step: Any) -> list[str]:
        return [f"random_apply({self._nested(step.transforms)}, p={_literal(step.p)})"]

    def random_choice(self, step: Any) -> list[str]:
        return [f"random_choice({self._nested(step.transforms)}, weights={_literal(step.p)})"]

    def random_order(self, step: Any) -> list[str]:
        return [f"random_order({self._nested(step.transforms)})"]

    def nothing(self, _step: Any) -> list[str]:
        return []

    def to_rgb(self, step: Any) -> list[str]:
        _require(getattr(step, "mode", "RGB") == "RGB" and not self.is_grey)
        return []

    def to_float_tensor(self, _step: Any) -> list[str]:
        _require(self.form is Form.PIL)
        self.form = Form.FLOAT
        return ["to_tensor"]

    def to_uint8_tensor(self, _step: Any) -> list[str]:
        if self.form is not Form.PIL:
            return []
        self.form = Form.UINT8
        return ["chw"]

    def maybe_to_float_tensor(self, step: Any) -> list[str]:
        return self.to_float_tensor(step) if self.form is Form.PIL else []

    def to_dtype(self, step: Any) -> list[str]:
        _require(self.form is not Form.PIL and not isinstance(step.dtype, Mapping))
        dtype, scale = str(step.dtype).removeprefix("torch."), getattr(step, "scale", True)
        if (dtype, self.form) == ("uint8", Form.UINT8):
            return []
        _require(dtype in ("float32", "float16", "bfloat16") and self.form is not Form.ERASED)
        if self.form is Form.UINT8:
            self.form = Form.FLOAT if scale else Form.UNSCALED
        return [_call("to_dtype", dtype, scale=scale)]

    def normalize(self, step: Any) -> list[str]:
        _require(self.form in (Form.FLOAT, Form.UNSCALED))
        _require(len(step.mean) in (1, 1 if self.is_grey else 3))
        self.form = Form.NORMALIZED
        return [_call("normalize", step.mean, step.std)]

    def _erasing(self, **arguments: Any) -> list[str]:
        _require(self.form is not Form.PIL)
        _require(self.form is not Form.UINT8 or not isinstance(arguments["value"], str))
        self.form = Form.ERASED
        return [_call("random_erasing", **arguments)]

    def random_erasing(self, step: Any) -> list[str]:
        value = "random" if step.value is None else step.value
        return self._erasing(p=step.p, scale=step.scale, ratio=step.ratio, value=value)

    def timm_random_erasing(self, step: Any) -> list[str]:
        return self._erasing(
            p=step.probability,
            scale=(step.min_area, step.max_area),
            ratio=[math.exp(each) for each in step.log_aspect_ratio],
            value="random" if step.per_pixel else "random_color" if step.rand_color else 0,
            count=(step.min_count, step.max_count),
        )

    def timm_random_resized_crop(self, step: Any) -> list[str]:
        _require(self.form is Form.PIL)
        interpolation = self._interpolation(step.interpolation)
        return [_call("random_resized_crop", step.size, step.scale, step.ratio, interpolation)]

    def timm_rand_augment(self, step: Any) -> list[str]:
        """Only for timm's two usual lists of changes, all of them with the same settings."""
        _require(self.form is Form.PIL and step.choice_weights is None and not self.is_grey)
        first, names = step.ops[0], sorted(each.name for each in step.ops)
        is_increasing = names == sorted(_TIMM_CHANGES.format("Increasing").split())
        _require(is_increasing or names == sorted(_TIMM_CHANGES.format("").split()))
        for name in ("prob", "magnitude", "magnitude_std", "magnitude_max", "kwargs"):
            _require(all(getattr(each, name) == getattr(first, name) for each in step.ops))
        _require(first.hparams.get("translate_pct", 0.45) == 0.45)
        config = (
            f"rand-m{first.magnitude:g}-n{step.num_layers}-mstd{min(first.magnitude_std, 101):g}"
            f"-mmax{first.magnitude_max or 10:g}-inc{is_increasing:d}-p{first.prob:g}"
        )
        interpolation = self._interpolation(first.kwargs["resample"], is_resize=False)
        return [_call("timm_rand_augment", config, interpolation, first.kwargs["fillcolor"])]

    def resize_keeping_ratio(self, step: Any) -> list[str]:
        _require(self.form is Form.PIL and step.longest in (0, 1))
        _require(not step.random_scale_prob and not step.random_aspect_prob)
        fit = "contain" if step.longest else "outside"
        return [_call("resize", step.size, self._interpolation(step.interpolation), fit=fit)]

    def center_crop_or_pad(self, step: Any) -> list[str]:
        self._require_levels()
        _require(getattr(step, "padding_mode", "constant") == "constant")
        return [_call("center_crop", step.size, fill=self._level(step.fill))]

    def by_chance(self, step: Any) -> list[str]:
        """open_clip's wrappers, which hold one step and a probability."""
        return [f"random_apply({self._nested([step.transf])}, p={_literal(step.p)})"]


_METHODS: dict[tuple[str | None, str], Callable[[Translator, Any], list[str]]] = {
    ("torchvision", "RandomApply"): Translator.random_apply,
    ("torchvision", "RandomChoice"): Translator.random_choice,
    ("torchvision", "RandomOrder"): Translator.random_order,
    ("torchvision", "Identity"): Translator.nothing,
    ("torchvision", "ToPureTensor"): Translator.nothing,
    ("torchvision", "RGB"): Translator.to_rgb,
    ("torchvision", "ToTensor"): Translator.to_float_tensor,
    ("torchvision", "PILToTensor"): Translator.to_uint8_tensor,
    ("torchvision", "ToImage"): Translator.to_uint8_tensor,
    ("torchvision", "ToDtype"): Translator.to_dtype,
    ("torchvision", "ConvertImageDtype"): Translator.to_dtype,
    ("torchvision", "Normalize"): Translator.normalize,
    ("torchvision", "RandomErasing"): Translator.random_erasing,
    ("timm", "MaybeToTensor"): Translator.maybe_to_float_tensor,
    ("timm", "MaybePILToTensor"): Translator.to_uint8_tensor,
    ("timm", "RandomResizedCropAndInterpolation"): Translator.timm_random_resized_crop,
    ("timm", "RandAugment"): Translator.timm_rand_augment,
    ("timm", "RandomErasing"): Translator.timm_random_erasing,
    ("timm", "ResizeKeepRatio"): Translator.resize_keeping_ratio,
    ("timm", "CenterCropOrPad"): Translator.center_crop_or_pad,
    ("open_clip", "_convert_to_rgb"): Translator.to_rgb,
    ("open_clip", "MaybeConvertMode"): Translator.to_rgb,
    ("open_clip", "MaybeToTensor"): Translator.maybe_to_float_tensor,
    ("open_clip", "ResizeKeepRatio"): Translator.resize_keeping_ratio,
    ("open_clip", "CenterCropOrPad"): Translator.center_crop_or_pad,
    ("open_clip", "color_jitter"): Translator.by_chance,
    ("open_clip", "gray_scale"): Translator.by_chance,
}
