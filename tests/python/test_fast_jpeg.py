"""Our JPEG decoder beside Pillow and libjpeg-turbo: whole, cropped, shrunk, cut and damaged."""

import io
import json
import os
import random
import subprocess
import sys

import numpy as np
import pytest
from kit import make_tar, run
from pictures import photograph, saved
from PIL import Image, ImageDraw

import shardfeed

SAMPLINGS = ["1x1", "2x1", "2x2", "grey"]


def noise(seed, width, height):
    """Saturated, so that blocks are full and colours leave the gamut."""
    levels = np.random.default_rng(seed).integers(0, 2, (height, width, 3)) * 255
    return Image.fromarray(levels.astype("u1"))


def lettering(seed, width, height):
    image = Image.new("RGB", (width, height), "blue")
    for top in range(0, height, 9):
        ImageDraw.Draw(image).text((-seed % 5, top), "Every sample, whole. " * 9, fill="red")
    return image


def jpeg(image, sampling, quality=90, *flags):
    how = ["-grayscale"] if sampling == "grey" else ["-sample", sampling]
    command = ["cjpeg", "-baseline", "-quality", str(quality), *how, *flags]
    return subprocess.run(
        command, input=saved(image, "PPM"), capture_output=True, check=True
    ).stdout


def varied_files(count, largest):
    rng = random.Random(count)
    for seed in range(count):
        size = [rng.randint(1, rng.choice([20, largest])) for _ in range(2)]
        image = rng.choice([photograph, noise, lettering])(seed, *size)
        flags = rng.choice([[], ["-optimize"]])
        flags += rng.choice([[], [], ["-restart", "1"], ["-restart", f"{rng.randint(1, 11)}B"]])
        yield jpeg(image, SAMPLINGS[seed % 4], rng.choice([3, 50, 90, 100]), *flags)


def write_shard(files):
    return make_tar("a.tar", [(f"{number}.jpg", data) for number, data in enumerate(files)])


def pixels(**options):
    return [sample["jpg"] for sample in shardfeed.Loader("a.tar", decode=True, **options)]


def outcomes(**options):
    """Each file's pixels, or its error."""
    with pytest.warns(shardfeed.DataWarning) as warned:
        loader = shardfeed.Loader("a.tar", decode=True, on_error="warn", **options)
        found = {int(sample["__key__"]): sample["jpg"].tobytes() for sample in loader}
    for each in warned:
        if each.message.member:
            found[int(each.message.member.partition(".")[0])] = str(each.message)
    return found


def test_whole_images_are_pillows():
    files = list(varied_files(160, 150))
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
    write_shard(varied_files(80, 330))
    ours, theirs = (pixels(image_decoder=how, **options) for how in ("auto", "library"))
    assert len(ours) == 80 and np.array_equal(ours, theirs)


@pytest.mark.parametrize("options", [["--decode"], ["--image=train:30"], ["--image=eval:5"]])
def test_every_form_of_vector_code_gives_the_same_pixels(options):
    write_shard(varied_files(40, 250))
    code = "import shardfeed, sys, zlib, json; print([zlib.crc32(s['jpg']) for s in "
    code += "shardfeed.Loader('a.tar', **json.loads(sys.argv[1]))])"
    keywords = {name: value or True for name, _, value in (x[2:].partition("=") for x in options)}
    program = os.environ.get("INTERPRETER", sys.executable)
    printed = [
        run("-c", code, json.dumps(keywords), program=program, env={"SHARDFEED_VECTORS": form}).out
        for form in ("avx512", "avx2", "none")
    ]
    assert printed[0] == printed[1] == printed[2] and printed[0].count(",") == 39


@pytest.mark.parametrize(("sampling", "flags"), [("2x2", []), ("1x1", ["-restart", "2B"])])
@pytest.mark.parametrize("end", [b"", b"\xff\xd9"], ids=["cut", "cut and ended"])
def test_a_file_that_is_cut_at_any_length_gives_the_librarys_error(sampling, flags, end):
    data = jpeg(photograph(1, 40, 33), sampling, 90, "-optimize", *flags)
    write_shard(data[:size] + end for size in range(len(data) - 2))
    ours = outcomes()
    assert ours == outcomes(image_decoder="library")
    assert len(ours) == len(data) - 2 and all(isinstance(each, str) for each in ours.values())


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


def test_an_invalid_code_is_an_error_or_is_kept_and_counted():
    data = jpeg(noise(1, 96, 96), "1x1", 95)
    at = len(data) // 4
    write_shard([data[:at] + b"\xff\x00" * 4 + data[at + 8 :]])
    with pytest.raises(shardfeed.FormatError, match="invalid Huffman code; replace the image"):
        pixels()
    loader = shardfeed.Loader("a.tar", decode=True, image_damaged="keep")
    assert np.array_equal([each["jpg"] for each in loader], pixels(image_decoder="library"))
    assert loader.counters["damaged_images"] == 1
