"""Transform objects of torchvision, timm and open_clip, run natively, against their own results."""

import random

import numpy as np
import open_clip
import pytest
import timm.data
import torch
from kit import make_tar
from pictures import error_between, opened, photograph, saved
from timm.data import auto_augment
from timm.data.random_erasing import RandomErasing
from torchvision import transforms as v1
from torchvision import tv_tensors
from torchvision.transforms import InterpolationMode as Mode
from torchvision.transforms import functional, v2

import shardfeed

SIZES = [(500, 375), (333, 500), (256, 256), (1600, 1200), (120, 90)]
FILES = [saved(photograph(i, *size), "JPEG", quality=92) for i, size in enumerate(SIZES)]
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def native(transform, files=FILES, **options):
    make_tar("a.tar", [(f"{i}.jpg", data) for i, data in enumerate(files)])
    loader = shardfeed.Loader("a.tar", transform={"jpg": transform}, framework="torch", **options)
    assert "in Python" not in loader.explain()
    return [sample["jpg"] for sample in loader]


def assert_close(transform, theirs=None, unit=1.0):
    for data, ours in zip(FILES, native(transform), strict=True):
        expected = (theirs or transform)(opened(data).convert("RGB"))
        if isinstance(expected, torch.Tensor):
            assert ours.dtype == expected.dtype
            ours, expected = ours.float(), expected.float()
        expected = np.asarray(expected)
        assert ours.squeeze().shape == expected.squeeze().shape
        assert error_between(ours.squeeze(), expected.squeeze()) < unit


def certain_steps(m):
    """Steps whose parameters leave nothing to chance."""
    modes = [Mode.NEAREST, Mode.BILINEAR, Mode.BICUBIC]
    yield from (m.Resize(224, mode) for mode in [*modes, Mode.LANCZOS])
    yield from (m.RandomRotation((17, 17), mode, fill=(1, 99, 200)) for mode in modes)
    yield m.Resize((97, 301))
    yield m.Resize(300, max_size=320)
    yield m.Compose([m.Resize(256), m.CenterCrop(223), m.Resize(100)])
    yield m.CenterCrop((301, 401))
    yield from (
        m.Pad((1, 20, 33, 4), 9, mode) for mode in ("constant", "edge", "reflect", "symmetric")
    )
    yield m.Compose([m.Resize((50, 60)), m.RandomCrop((56, 64), padding=(1, 2, 3, 4), fill=200)])
    yield m.Compose([m.RandomHorizontalFlip(1), m.CenterCrop(77), m.RandomVerticalFlip(1)])
    yield m.RandomResizedCrop(64, scale=(2, 2), ratio=(2, 2))
    yield from (m.RandomRotation((angle, angle), expand=True) for angle in (-40, 90, 180))
    yield m.RandomRotation((25, 25), Mode.BILINEAR, center=(30, 70))
    yield m.RandomAffine(
        (20, 20), scale=(1.3, 1.3), shear=(10, 10, -7, -7), interpolation=Mode.BICUBIC
    )
    for factor in (0.6, 1.4):
        yield from (
            m.ColorJitter(**{name: (factor, factor)})
            for name in ("brightness", "contrast", "saturation")
        )
        yield m.RandomAdjustSharpness(factor**4, 1)
    yield from (m.ColorJitter(hue=(shift, shift)) for shift in (-0.1, 0.03, 0.5))
    yield from (m.GaussianBlur(size, sigma) for size, sigma in [(23, 2.0), (9, 0.1), ((3, 7), 1.0)])
    yield from (m.Grayscale(channels) for channels in (1, 3))
    yield from (m.RandomGrayscale(1), m.RandomSolarize(100, 1), m.RandomPosterize(3, 1))
    yield from (m.RandomInvert(1), m.RandomAutocontrast(1), m.RandomEqualize(1))
    yield m.RandomChoice([m.RandomInvert(1), m.Compose([m.CenterCrop(9), m.Pad(2)])], [0, 1])
    yield m.RandomApply([m.RandomInvert(1), m.CenterCrop(40)], 1)
    yield m.PILToTensor()


@pytest.mark.parametrize(
    "step", [*certain_steps(v1), *certain_steps(v2)], ids=lambda step: type(step).__name__
)
def test_each_step_is_within_1_in_255_of_torchvisions(step):
    assert_close(step)


NORMALIZED = {
    "v1": v1.Compose([v1.Resize(99), v1.ToTensor(), v1.Normalize(MEAN, STD)]),
    "v2": v2.Compose(
        [
            v2.ToImage(),
            v2.Resize(99),
            v2.ToDtype(torch.float32, scale=True),
            v2.Normalize(MEAN, STD),
            v2.RandomHorizontalFlip(1),
            v2.ToDtype(torch.float16),
            v2.ToPureTensor(),
        ]
    ),
    "unscaled": v2.Compose(
        [v2.PILToTensor(), v2.ToDtype(torch.float32), v2.Normalize([120], [57.0])]
    ),
    "floats": v1.Compose(
        [v1.ToTensor(), v1.Pad(5, 0.2), v1.RandomSolarize(0.5, 1), v1.Normalize(MEAN, STD)]
    ),
    "timm": timm.data.create_transform(224, interpolation="bicubic"),
    "timm-oblong": timm.data.create_transform((3, 200, 300)),
    "timm-border": timm.data.create_transform(224, crop_mode="border"),
    "timm-squash": timm.data.create_transform(224, crop_mode="squash"),
    **{
        f"open_clip-{mode}": open_clip.image_transform(224, is_train=False, resize_mode=mode)
        for mode in ("shortest", "longest", "squash")
    },
}


@pytest.mark.parametrize("name", NORMALIZED)
def test_a_whole_evaluation_transform_is_too(name):
    assert_close(NORMALIZED[name], unit=1 / 255 / 0.27)


def test_bfloat16_is_rounded_as_torch_rounds():
    floats = native("normalize(clip) | chw")
    for dtype in (torch.bfloat16, torch.float16):
        for ours, exact in zip(
            native(f"normalize(clip) | chw | to_dtype({dtype})"), floats, strict=True
        ):
            assert torch.equal(ours, exact.to(dtype))


@pytest.mark.parametrize("mode", [Mode.BILINEAR, Mode.BICUBIC, Mode.LANCZOS, Mode.NEAREST])
def test_a_random_crop_is_torchvisions_for_the_box_that_it_reports(mode):
    make_tar("a.tar", [(f"{i}.jpg", FILES[i % len(FILES)]) for i in range(20)])
    chain = f"jpg | random_resized_crop(128, interpolation={mode.value}) | report_box(box)"
    for i, sample in enumerate(shardfeed.Loader("a.tar", transform=chain)):
        image = opened(FILES[i % len(FILES)])
        expected = functional.resized_crop(image, *sample["box"].tolist(), [128, 128], mode)
        assert error_between(sample["jpg"], expected) < 1


def test_a_mask_is_torchvisions():
    labels = photograph(3, 500, 375).quantize(7)
    make_tar("a.tar", [("0.jpg", FILES[0]), ("0.png", saved(labels, "PNG"))])
    steps = v2.Compose([v2.Resize(320), v2.CenterCrop(300), v2.RandomHorizontalFlip(1), v2.Pad(3)])
    (sample,) = shardfeed.Loader("a.tar", transform={"jpg": steps}, masks="png")
    expected = functional.hflip(
        functional.center_crop(functional.resize(labels, 320, Mode.NEAREST), 300)
    )
    assert np.array_equal(sample["png"], steps.transforms[-1](tv_tensors.Mask(expected))[0])


def distance(ours, theirs):
    """The largest gap between two samples' distribution functions (Kolmogorov and Smirnov's)."""
    points = np.concatenate([ours, theirs])
    shares = [
        np.searchsorted(np.sort(each), points, "right") / len(each) for each in (ours, theirs)
    ]
    return np.abs(shares[0] - shares[1]).max()


DRAWS = 1500
# Two samples of one distribution are further apart than this about once in 100,000 times.
LIMIT = 2.5 * np.sqrt(2 / DRAWS)
SMALL = photograph(1, 48, 40).point(lambda level: 30 + level * 3 // 4)


def measures(image):
    """Numbers that tell where an image's pixels have gone, and what has become of their colours."""
    pixels = np.asarray(image, float)
    pixels = pixels.transpose(1, 2, 0) if pixels.shape[0] == 3 else pixels
    height, width, _ = pixels.shape
    corners = [pixels[: height // 2, : width // 2], pixels[height // 2 :, width // 3 :]]
    edges = np.abs(np.diff(pixels, axis=1)).mean()
    return [width, height, *pixels.mean((0, 1)), pixels.std(), edges, *map(np.mean, corners)]


def with_tensor(step):
    return v1.Compose([v1.ToTensor(), v1.Normalize(0.5 * np.ones(3), np.ones(3) / 100), step])


RANDOM = {
    "resized-crop": v1.RandomResizedCrop(32),
    "crop": v1.RandomCrop((44, 30), padding=3, pad_if_needed=True),
    "crop-padded": v1.RandomCrop(52, pad_if_needed=True, fill=255),
    "resize": v2.RandomResize(20, 40),
    "scale-jitter": v2.ScaleJitter((30, 30), (0.5, 2)),
    "flips": v1.RandomOrder(
        [v1.RandomHorizontalFlip(0.3), v1.RandomVerticalFlip(), v1.Pad((5, 0, 0, 0))]
    ),
    "affine": v1.RandomAffine(30, (0.1, 0.3), (0.7, 1.2), (-9, 9, 0, 20)),
    "rotation": v2.RandomRotation((-10, 50), expand=True),
    "jitter": v1.ColorJitter(0.4, 0.4, 0.2, 0.1),
    "blur": v1.RandomApply([v1.GaussianBlur(9)], 0.7),
    "rand-augment": v1.RandAugment(),
    "rand-augment-v2": v2.RandAugment(1, 25, interpolation=Mode.BILINEAR, fill=128),
    "trivial-augment": v1.TrivialAugmentWide(),
    "timm": auto_augment.rand_augment_transform("rand-m9-mstd0.5-inc1", {}),
    "timm-plain": auto_augment.rand_augment_transform("rand-m6-n3-mstd101-p0.9", {}),
    "erasing": with_tensor(v1.RandomErasing(0.8, value=(90, -90, 0))),
    "noise": with_tensor(v2.RandomErasing(0.8, value="random")),
    "timm-erasing": with_tensor(RandomErasing(0.9, mode="pixel", max_count=3, device="cpu")),
}


@pytest.mark.parametrize("name", RANDOM)
def test_random_parameters_have_the_same_distributions(name):
    torch.manual_seed(0)
    random.seed(0)
    np.random.seed(0)
    ours = np.array(
        [measures(each) for each in native(RANDOM[name], [saved(SMALL, "PNG")] * DRAWS)]
    )
    theirs = np.array([measures(RANDOM[name](SMALL)) for _ in range(DRAWS)])
    # Much of each distribution lies on a few values, which a rounding may move by a fraction.
    blur = np.random.default_rng(0).normal(0, 0.25, (2, *ours.shape))
    for column in range(ours.shape[1]):
        gap = distance(ours[:, column] + blur[0, :, column], theirs[:, column] + blur[1, :, column])
        assert gap < LIMIT, column


@pytest.mark.parametrize(
    "transform",
    [
        timm.data.create_transform(224, True, auto_augment="rand-m9-mstd0.5-inc1", re_prob=0.25),
        timm.data.create_transform(224, True, interpolation="random", gaussian_blur_prob=0.1),
        open_clip.image_transform(224, is_train=True),
    ],
)
def test_the_usual_training_transforms_run_natively(transform):
    for image in native(transform):
        assert (image.shape, image.dtype) == ((3, 224, 224), torch.float32)


class Upside(v1.CenterCrop):
    def forward(self, image):
        return functional.vflip(super().forward(image))


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_steps_from_the_first_unknown_one_run_in_python(framework, workers):
    make_tar("a.tar", [(f"{i}.jpg", data) for i, data in enumerate(FILES)])
    before = v1.Compose([v1.Resize(64), Upside(48), v1.ToTensor()])
    after = v1.Compose([v1.Resize((9, 9)), v1.ToTensor(), lambda tensor: tensor[:1] * 2])
    transform = {"jpg": before, "small = jpg | copies(2)": after}
    options = {"framework": framework, "batch_size": len(FILES), "map_workers": workers}
    with shardfeed.Loader("a.tar", transform=transform, **options) as loader:
        assert "jpg | resize(64, interpolation=bilinear)\n" in loader.explain()
        assert "jpg: Upside, ToTensor" in loader.explain()
        (batch,) = loader
    assert isinstance(batch["jpg"], np.ndarray if framework == "numpy" else torch.Tensor)
    for i, data in enumerate(FILES):
        assert error_between(batch["jpg"][i], before(opened(data))) < 1 / 255
        assert error_between(batch["small"][1][i], after(opened(data))) < 2 / 255


def test_a_dataset_takes_objects_too():
    make_tar("a.tar", [("0.jpg", FILES[0])])
    shardfeed.index("a.tar", "m.json")
    steps = v1.Compose([v1.Resize(64), Upside(48)])
    sample = shardfeed.Dataset("m.json", transform={"jpg": steps})[0]
    assert error_between(sample["jpg"], steps(opened(FILES[0]))) < 1
