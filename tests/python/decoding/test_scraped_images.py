"""Other formats, odd containers, orientation and damage, against Pillow's pixels."""

import gzip
import os
import struct
import sys

import numpy as np
import pytest
from kit import index, make_tar, run
from odd_images import ALPHA, JPEG, PHOTO, PIXELS, PNG, bmp_of, orientations, other_forms, tiff_of
from pictures import error_between, opened, photograph, resized_by_pillow, saved
from PIL import ImageFile

import shardfeed

FORMS = other_forms()
PYTHON = os.environ.get("INTERPRETER", sys.executable)


def shard_of(files):
    return make_tar("a.tar", [(f"{i}.jpg", data) for i, data in enumerate(files)])


def decoded(data, **options):
    (sample,) = shardfeed.Loader(shard_of([data]), decode=True, threads=1, **options)
    return sample["jpg"]


def rgb(data):
    return np.asarray(opened(data).convert("RGB"))


@pytest.mark.parametrize("name", FORMS)
def test_the_pixels_are_pillows(name):
    assert np.array_equal(decoded(FORMS[name]), rgb(FORMS[name]))


def test_the_command_reads_them_all_without_pillow():
    assert "errors: 0" in run("check", "--decode", shard_of(FORMS.values())).out


def test_stored_images_keep_their_indexes_alpha_and_depth():
    converted = {"tiff-CMYK", "tiff-48", "tiff-int", "tiff-float"}
    for name in FORMS.keys() - converted:
        image = opened(FORMS[name])
        image.load()
        expected = np.asarray(image.convert("RGB") if image.mode == "YCbCr" else image)
        assert np.array_equal(decoded(FORMS[name], image_color="stored"), expected), name
    deep = decoded(FORMS["tiff-48"], image_color="stored")
    assert np.array_equal(deep, PIXELS.astype(np.uint16) * 251)
    with pytest.raises(shardfeed.FormatError, match="unsigned integers of up to 16 bits"):
        decoded(FORMS["tiff-float"], image_color="stored")


def test_every_format_gets_the_same_crop_and_resize():
    files = [*FORMS.values(), saved(PHOTO, "PPM"), saved(ALPHA, "TGA")]
    loader = shardfeed.Loader(shard_of(files), image="train:16", report_crop=True, threads=3)
    for data, sample in zip(files, loader, strict=True):
        assert error_between(sample["jpg"], resized_by_pillow(data, sample["jpg.crop"], 16)) < 1


def test_a_bmp_may_skip_pixels_and_end_early():
    data = bmp_of(b"\1\5\0\2\2\1\0\3\x12\x30\0\1", 4, 2, bytes(64))
    expected = [[0] * 6, [0, 0, 0, 1, 2, 3], [0] * 6]
    assert decoded(data, image_color="stored").tolist() == expected


@pytest.mark.filterwarnings("ignore:Corrupt EXIF")
@pytest.mark.parametrize(
    "name, data, is_turned", orientations(), ids=[x[0] for x in orientations()]
)
def test_orientation_is_found_wherever_it_is_stored(name, data, is_turned):
    stored = PIXELS if name.startswith("tiff") else rgb(data)
    upright = np.rot90(stored, -1) if is_turned else stored
    assert np.array_equal(decoded(data, exif=True), upright)
    assert np.array_equal(decoded(data), upright if name.startswith("tiff") else stored)


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 1]) + data[at:][1:]


def damaged_files():
    palette_png = saved(PHOTO.quantize(9), "PNG")
    cut = [JPEG, PNG, palette_png, saved(PHOTO.convert("CMYK"), "JPEG")]
    cut += [FORMS[name] for name in ["gif", "gif-interlaced", "bmp-RGB", "bmp-P", "tiff-RGB"]]
    cut += [
        FORMS["tiff-P"],
        FORMS["tiff-CMYK"],
        FORMS["tiff-planes"],
        saved(PHOTO, "PPM"),
        saved(PHOTO, "PCX"),
    ]
    return [JPEG[:-6], flipped(PNG, -13), *(data[:-100] for data in cut)]


@pytest.mark.parametrize("source", ["a.tar", "m.json"])
def test_damage_is_an_error_unless_it_is_kept_and_counted(source, monkeypatch):
    files = damaged_files()
    index(shard_of([*files, JPEG, PNG]))
    with pytest.warns(shardfeed.DataWarning):
        loader = shardfeed.Loader(source, image="eval:4", on_error="skip")
        assert len(list(loader)) == 2 and loader.counters["damaged_images"] == 0
    loader = shardfeed.Loader(source, decode=True, image_damaged="keep")
    samples = list(loader)
    assert loader.counters["damaged_images"] == len(files)
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    for data, sample in zip([*files, JPEG, PNG], samples, strict=True):
        assert np.array_equal(sample["jpg"], rgb(data)), sample["__key__"]


def test_what_has_no_pixels_is_an_error_even_when_damage_is_kept():
    for data in [JPEG[:100], PNG[:30], saved(PHOTO, "WEBP")[:-50], FORMS["webp-opaque"][:-50]]:
        with pytest.raises(shardfeed.TruncatedError):
            decoded(data, image_damaged="keep")


def test_damaged_alpha_in_a_webp_is_not_taken_for_a_lack_of_memory():
    data = saved(ALPHA, "WEBP")
    at = data.index(b"ALPH") + 8
    with pytest.raises(shardfeed.FormatError, match="WebP data is damaged"):
        decoded(data[:at] + b"\xff" + data[at + 1 :])


def test_a_jpeg_with_no_end_marker_is_read_to_its_last_row_wherever_the_crop_falls():
    tall = saved(photograph(0, 32, 400), "JPEG")
    whole = decoded(tall, image="eval:4")
    assert np.array_equal(decoded(tall[:-2] + bytes(40), image="eval:4"), whole)
    assert np.array_equal(decoded(tall[:-9], image="eval:4", image_damaged="keep"), whole)
    with pytest.raises(shardfeed.TruncatedError):
        decoded(tall[:-9], image="eval:4")


def test_check_finds_an_invalid_huffman_code_that_the_library_passes():
    data = saved(photograph(0, 320, 240), "JPEG", quality=95)
    # Sixteen ones are no code. At some places the rest of the scan still decodes without a warning.
    files = [data[:at] + b"\xff\0" * 4 + data[at + 8 :] for at in range(2000, 4000, 200)]
    options = {"decode": True, "on_error": "skip", "image_decoder": "library"}
    with pytest.warns(shardfeed.DataWarning):
        assert list(shardfeed.Loader(shard_of([*files, b""]), **options))
    for decoder in ("auto", "library"):
        out = run("check", "--decode", "--image-decoder", decoder, shard_of(files), status=1).out
        assert out.count("bad Huffman code") == len(files)


def test_max_pixels_holds_for_every_format():
    for data in [*FORMS.values(), saved(PHOTO, "PPM")]:
        with pytest.raises(shardfeed.LimitError, match="`max-pixels`"):
            decoded(data, max_pixels=17)
    huge_tiles = tiff_of([b"x"], {258: [8], 262: [1], 322: [1 << 15], 323: [1 << 15]}, tiled=True)
    huge_screen = FORMS["gif"][:6] + struct.pack("<HH", 60000, 60000) + FORMS["gif"][10:]
    for data in [huge_tiles, huge_screen, bmp_of(b"\0\1", 8, 1, width=2**31 - 1, height=-(2**31))]:
        with pytest.raises(shardfeed.LimitError, match="`max-pixels`"):
            decoded(data)


@pytest.mark.parametrize("source", ["a.tar", "m.json"])
def test_other_extensions_are_images_only_as_alternatives_to_one(source):
    files = {
        "png": PNG,
        "tif": FORMS["tiff-RGB"],
        "bmp": FORMS["bmp-RGB"],
        "ppm": saved(PHOTO, "PPM"),
    }
    files["x.tiff.gz"] = gzip.compress(files["tif"])
    index(
        make_tar("a.tar", [(f"{i}.{name}", data) for i, (name, data) in enumerate(files.items())])
    )
    (batch,) = shardfeed.Loader(source, decode=True, fields=";".join(files), batch_size=5)
    assert np.array_equal(batch["png"], [PIXELS] * 5)
    assert list(shardfeed.Loader(source, decode=True))[1]["tif"] == files["tif"]
    make_tar("b.tar", [("0.mp4", b"video"), ("0.tif", files["tif"])])
    (sample,) = shardfeed.Loader("b.tar", decode=True, fields="jpg;mp4,tif;bmp")
    assert (sample["jpg"], sample["tif"]) == (b"video", files["tif"])


def test_pillow_decodes_what_the_library_does_not():
    files = [saved(PHOTO, "PPM"), saved(PHOTO.quantize(7), "PCX"), saved(ALPHA, "JPEG2000")]
    files += [saved(PHOTO, "DIB"), saved(ALPHA, "ICO"), saved(PHOTO.convert("L"), "SGI")]
    manifest = index(shard_of(files))
    for samples in [
        shardfeed.Dataset(manifest, decode=True),
        shardfeed.Loader("a.tar", decode=True),
    ]:
        assert all(
            np.array_equal(x["jpg"], rgb(data)) for x, data in zip(samples, files, strict=True)
        )
    for data in files:
        assert np.array_equal(decoded(data, image_color="stored"), opened(data))
    deep = b"P5 2 1 65535 \1\2\xff\0"
    assert decoded(deep, image_color="stored").tolist() == [[0x102, 0xFF00]]
    assert "but a JPEG 2000" in run("check", "--decode", shard_of(files), status=1).out
    assert "errors: 0" in run("-m", "shardfeed", "check", "--decode", "a.tar", program=PYTHON).out


def test_pillows_orientation_counts_for_its_formats(monkeypatch):
    data = saved(PHOTO, "PPM")
    monkeypatch.setattr("PIL.Image.Image.getexif", lambda _: {0x112: 6})
    assert np.array_equal(decoded(data, exif=True), np.rot90(PIXELS, -1))
    assert np.array_equal(decoded(data), PIXELS)


def test_postscript_is_never_given_to_pillow():
    with pytest.raises(shardfeed.FormatError, match="it is not a JPEG"):
        decoded(saved(PHOTO, "EPS"))


def test_an_interrupt_inside_pillow_reaches_the_caller(monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    data = saved(PHOTO, "PPM")
    monkeypatch.setattr("PIL.Image.open", interrupt)
    with pytest.raises(KeyboardInterrupt):
        decoded(data, on_error="skip")


def test_python_exits_while_threads_are_in_pillow_and_works_without_it():
    shard_of([saved(PHOTO, "PPM")] * 300)
    program = (
        "import shardfeed; x = iter(shardfeed.Loader('a.tar', decode=True, threads=4)); next(x)"
    )
    assert not run("-c", program, program=PYTHON).err
    without = "import sys; sys.modules['PIL'] = None; " + program
    assert "it is not a JPEG" in run("-c", without, program=PYTHON, status=1).err
