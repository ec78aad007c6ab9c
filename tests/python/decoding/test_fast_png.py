"""Our PNG decoder beside Pillow and libpng: every type and filter, cropped, cut and damaged."""

import io
import zlib

import numpy as np
import pytest
from PIL import Image
from pixel_checks import outcomes, pixels, sums_in_each_form, write_shard
from varied_images import png


def varied_files():
    sizes = [(1, 1), (1, 40), (33, 2), (61, 47), (400, 350)]
    return [png(5 * number + kind, *size) for number, size in enumerate(sizes) for kind in range(5)]


def test_whole_images_are_pillows():
    files = varied_files()
    write_shard(files)
    for data, ours, stored in zip(files, pixels(), pixels(image_color="stored"), strict=True):
        theirs = Image.open(io.BytesIO(data))
        assert np.array_equal(ours, theirs.convert("RGB")) and np.array_equal(stored, theirs)


def test_crops_are_the_librarys_in_every_form_of_vector_code():
    write_shard([*varied_files(), png(2, 40, 40, colors=7)])
    expected = [zlib.crc32(each) for each in pixels(image="train:30", image_decoder="library")]
    assert sums_in_each_form(image="train:30") == [expected] * 3


@pytest.mark.parametrize("damaged", ["error", "keep"])
def test_a_cut_or_damaged_file_gives_the_librarys_result(damaged):
    data = png(1, 9, 7)
    files = [data[:size] for size in range(len(data))]
    files += [data[:at] + bytes([data[at] ^ 4]) + data[at + 1 :] for at in range(len(data))]
    # These have the right CRCs.
    files += [png(1, 9, 7, lambda z, n=n: z[:-n]) for n in range(1, 40)]
    files += [png(1, 9, 7, lambda z: z[:-1] + bytes([z[-1] ^ 1])), png(1, 9, 7, filters=[1, 5])]
    files += [png(1, 9, 7, lambda z: zlib.compress(zlib.decompress(z) + b"more"))]
    write_shard(files)
    ours = outcomes(image_damaged=damaged)
    assert len(ours) == len(files)
    assert ours == outcomes(image_damaged=damaged, image_decoder="library")
