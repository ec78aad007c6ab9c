"""Our JPEG decoder beside Pillow and libjpeg-turbo: whole, cropped, shrunk, cut and damaged."""

import io
import random
from pathlib import Path

import numpy as np
import pytest
from pictures import photograph
from PIL import Image
from pixel_checks import outcomes, pixels, sums_in_each_form, write_shard
from varied_images import jpeg, noise, varied_jpegs

import shardfeed

needs_fast_path = pytest.mark.skipif(
    "avx2" not in Path("/proc/cpuinfo").read_text(), reason="the fast path needs AVX2"
)


def test_whole_images_are_pillows():
    files = list(varied_jpegs(160, 150))
    write_shard(files)
    for data, ours, stored in zip(files, pixels(), pixels(image_color="stored"), strict=True):
        theirs = Image.open(io.BytesIO(data))
        assert np.array_equal(ours, theirs.convert("RGB")) and np.array_equal(stored, theirs)


@pytest.mark.parametrize(
    "options",
    [
        {"image": "train:40"},
        {"image": "train:9", "image_scale": "0.3,1"},
        {"image": "eval:2"},
        {"transform": "jpg | random_crop(7, pad_if_needed=true)"},
    ],
    ids=str,
)
def test_crops_at_every_scale_are_the_librarys(options):
    write_shard(varied_jpegs(80, 330))
    ours, theirs = (pixels(image_decoder=how, **options) for how in ("auto", "library"))
    assert len(ours) == 80 and np.array_equal(ours, theirs)


@pytest.mark.parametrize("image", [None, "train:30", "eval:5"])
def test_every_form_of_vector_code_gives_the_same_pixels(image):
    write_shard(varied_jpegs(40, 250))
    widest, avx2, portable = sums_in_each_form(image=image)
    assert widest == avx2 == portable and len(portable) == 40


@pytest.mark.parametrize(("sampling", "flags"), [("2x2", []), ("1x1", ["-restart", "2B"])])
@pytest.mark.parametrize("end", [b"", b"\xff\xd9"], ids=["cut", "cut and ended"])
def test_a_file_that_is_cut_at_any_length_gives_the_librarys_error(sampling, flags, end):
    data = jpeg(photograph(1, 40, 33), sampling, 90, "-optimize", *flags)
    write_shard(data[:size] + end for size in range(len(data) - 2))
    ours = outcomes()
    assert ours == outcomes(image_decoder="library")
    assert len(ours) == len(data) - 2 and all(isinstance(each, str) for each in ours.values())


@needs_fast_path
def test_a_changed_byte_gives_the_librarys_result_or_an_error_that_it_misses():
    data, rng = jpeg(noise(1, 48, 40), "2x2", 80), random.Random(0)
    write_shard(
        data[:at] + bytes([data[at] ^ 1 << rng.randrange(8)]) + data[at + 1 :]
        for at in range(len(data))
    )
    limit = {"max_pixels": "100k"}
    ours, theirs = outcomes(**limit), outcomes(image_decoder="library", **limit)
    caught = [number for number in ours if ours[number] != theirs[number]]
    assert len(ours) == len(data) and caught
    for number in caught:
        assert isinstance(theirs[number], bytes)
        assert "more than 64 coefficients" in ours[number] or "Huffman" in ours[number]


@needs_fast_path
def test_an_invalid_code_is_an_error_or_is_kept_and_counted():
    data = jpeg(noise(1, 96, 96), "1x1", 95)
    at = len(data) // 4
    write_shard([data[:at] + b"\xff\x00" * 4 + data[at + 8 :]])
    with pytest.raises(shardfeed.FormatError, match="invalid Huffman code; replace the image"):
        pixels()
    loader = shardfeed.Loader("a.tar", decode=True, image_damaged="keep")
    assert np.array_equal([each["jpg"] for each in loader], pixels(image_decoder="library"))
    assert loader.counters["damaged_images"] == 1
