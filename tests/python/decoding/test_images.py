"""Decoded pixels, against Pillow's."""

import numpy as np
import pytest
from kit import index, make_tar, run
from pictures import error_between, forms, opened, photograph, png_of, resized_by_pillow, saved
from PIL import Image, ImageOps

import shardfeed

FORMS = forms()


def decoded(files, **options):
    make_tar("a.tar", [(f"{i}.jpg", data) for i, data in enumerate(files)])
    return list(shardfeed.Loader("a.tar", decode=True, **options))


@pytest.mark.parametrize("name", FORMS)
def test_a_plain_decode_is_pillows_whatever_the_name_says(name):
    (sample,) = decoded([FORMS[name]])
    assert np.array_equal(sample["jpg"], opened(FORMS[name]).convert("RGB"))


@pytest.mark.parametrize("name", ["grey", "alpha", "greyalpha", "palette", "palette4", "lossless"])
def test_an_image_can_be_kept_as_it_is_stored(name):
    (sample,) = decoded([FORMS[name]], image_color="stored")
    assert np.array_equal(sample["jpg"], opened(FORMS[name]))


def test_16_bits_are_kept_or_scaled():
    depth = np.arange(0, 60000, 1000, dtype=np.uint16).reshape(6, 10)
    data = png_of([row.astype(">u2").tobytes() for row in depth], 10, 16, 0)
    assert np.array_equal(decoded([data], image_color="stored")[0]["jpg"], depth)
    assert np.array_equal(decoded([data])[0]["jpg"][..., 1], depth >> 8)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP"])
def test_exif_orientation_is_an_option(format):
    files = []
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif[0x112] = orientation
        files.append(saved(photograph(2, 40, 24), format, exif=exif))
    assert {sample["jpg"].shape for sample in decoded(files)} == {(24, 40, 3)}
    crops = decoded(files, exif=True, image="train:16", report_crop=True)
    for data, sample, crop in zip(files, decoded(files, exif=True), crops, strict=True):
        upright = ImageOps.exif_transpose(opened(data))
        assert np.array_equal(sample["jpg"], upright)
        expected = resized_by_pillow(saved(upright, "PNG"), crop["jpg.crop"], 16)
        assert error_between(crop["jpg"], expected) < 1


@pytest.mark.parametrize("size, width, height", [(224, 500, 375), (61, 333, 500), (96, 1280, 960)])
def test_each_random_crop_is_within_1_in_255_of_pillows(size, width, height):
    files = [
        saved(photograph(i, width, height), "JPEG", quality=92, subsampling=i % 3)
        for i in range(12)
    ]
    files += FORMS.values()
    for data, sample in zip(
        files, decoded(files, image=f"train:{size}", report_crop=True), strict=True
    ):
        expected = resized_by_pillow(data, sample["jpg.crop"], size)
        assert error_between(sample["jpg"], expected) < 1, sample["__key__"]


@pytest.mark.parametrize("sampling", ["4x2", "2x4", "4x1", "1x2"])
def test_a_shrunken_crop_of_a_jpeg_of_any_sampling_is_close_to_pillows(sampling):
    plain = saved(photograph(0, 803, 601), "PPM")
    data = run("-sample", sampling, program="cjpeg", stdin=plain).stdout
    for sample in decoded([data] * 8, image="train:24", report_crop=True):
        assert error_between(sample["jpg"], resized_by_pillow(data, sample["jpg.crop"], 24)) < 1


def test_a_large_jpeg_may_have_fewer_scans():
    data = saved(Image.new("L", (80, 80)), "JPEG", progressive=True)
    scans = data[data.index(b"\xff\xc4") : -2]
    longer = data[:-2] + scans * 4 + data[-2:]
    assert len(decoded([data], max_pixels=6400)) == 1
    with pytest.raises(shardfeed.LimitError, match="more than 20 scans"):
        decoded([longer], max_pixels=6400)


@pytest.mark.parametrize("width, height, resized", [(500, 375, (341, 256)), (90, 200, (256, 568))])
def test_eval_resizes_the_shorter_side_and_crops_the_centre(width, height, resized):
    data = saved(photograph(3, width, height), "JPEG")
    (sample,) = decoded([data], image="eval:224", image_resize=256)
    left, top = (round((side - 224) / 2) for side in resized)
    whole = np.asarray(opened(data).resize(resized, Image.Resampling.BILINEAR))
    assert error_between(sample["jpg"], whole[top : top + 224, left : left + 224]) < 0.5


@pytest.mark.parametrize("image", ["train:27", None])
def test_floats_and_channels_first_hold_the_same_pixels(image):
    plain = decoded([FORMS["jpeg"]], image=image)[0]["jpg"]
    normal = (plain / 255 - [0.1, 0.2, 0.3]) / 0.5
    floats = {"image_dtype": "float32", "image_mean": (0.1, 0.2, 0.3), "image_std": 0.5}
    for expected, options in [(plain, {}), (normal, floats)]:
        for layout, axes in {"hwc": (0, 1, 2), "chw": (2, 0, 1)}.items():
            got = decoded([FORMS["jpeg"]], image=image, image_layout=layout, **options)[0]["jpg"]
            assert got.flags.c_contiguous and np.allclose(got, expected.transpose(axes), atol=1e-5)


def test_crops_depend_on_the_seed_the_epoch_and_the_place_alone():
    make_tar("a.tar", [(f"{i}.jpg", FORMS["jpeg"]) for i in range(24)])

    def pixels(loader):
        return {k: x.tobytes() for b in loader for k, x in zip(b["__key__"], b["jpg"], strict=True)}

    for source in ["a.tar", index("a.tar")]:
        options = {"image": "train:32", "batch_size": 4, "shuffle": "window"}
        whole = pixels(shardfeed.Loader(source, threads=1, **options))
        assert len(set(whole.values())) == 24
        for other in [{"seed": 1}, {"epoch": 1}]:
            assert not pixels(shardfeed.Loader(source, **options, **other)).items() & whole.items()
        first, second = (shardfeed.Loader(source, threads=3, **options) for _ in range(2))
        got = pixels([next(iter(first))])
        second.load_state_dict(first.state_dict())
        assert got | pixels(second) == whole
    options |= {"batch_size": 2, "world_size": 2}
    assert pixels(b for r in range(2) for b in shardfeed.Loader(source, rank=r, **options)) == whole


@pytest.mark.parametrize("source", ["a.tar", "m.json"])
def test_batches_are_right_around_damage_and_stay_so_while_held(source):
    files = [saved(Image.new("RGB", (40, 40), (i, i, i)), "PNG") for i in range(100)]
    files[5] = files[41] = files[0][:60]
    index(make_tar("a.tar", [(f"{i}.png", data) for i, data in enumerate(files)]))
    with pytest.warns(shardfeed.DataWarning, match="cut short"):
        with shardfeed.Loader(source, image="eval:200", batch_size=4, on_error="warn") as loader:
            batches = list(loader)
    rows = [(int(k), x) for b in batches for k, x in zip(b["__key__"], b["png"], strict=True)]
    assert [key for key, _ in rows] == [i for i in range(100) if i not in (5, 41)]
    assert all((pixels == key).all() for key, pixels in rows)
