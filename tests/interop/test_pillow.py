"""A recent Pillow finds the orientations and the pixels that the other tests expect."""

import numpy as np
import pytest
from kit import make_tar
from odd_images import orientations, other_forms
from pictures import opened
from PIL import ImageOps

import shardfeed


@pytest.mark.filterwarnings("ignore:Metadata Warning")
def test_images_are_turned_as_exif_transpose_turns_them():
    files = {name: data for name, data, _ in orientations()} | other_forms()
    make_tar("a.tar", [(f"{name}.jpg", data) for name, data in files.items()])
    for sample in shardfeed.Loader("a.tar", decode=True, exif=True):
        expected = ImageOps.exif_transpose(opened(files[sample["__key__"]])).convert("RGB")
        assert np.array_equal(sample["jpg"], expected), sample["__key__"]
