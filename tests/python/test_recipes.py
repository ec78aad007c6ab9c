"""The examples in examples/recipes, run as their comments say."""

import gzip
import json
import runpy
import sys

import numpy as np
import pytest
from kit import ROOT, make_tar
from pictures import photograph, saved

PRINTED = {
    "clip": "(3, 3, 224, 224) a photo",
    "randaugment": "(3, 3, 224, 224) [7 7 7]",
    "dino": " ".join(["(3, 3, 224, 224)"] * 2 + ["(3, 3, 96, 96)"] * 8),
    "segmentation": "(3, 3, 480, 480) (3, 480, 480)",
    "diffusion": "(3, 3, 1024, 1024) [60 60] [0 0] a photo",
    "tokens": "(3, 2048) (3, 2048)",
}


@pytest.fixture
def source():
    image = photograph(0, 60, 60)
    fields = {
        "jpg": saved(image, "JPEG"),
        "png": saved(image.quantize(5), "PNG"),
        "txt": b"a photo",
        "cls": b"7",
        "json": b'{"caption": "a photo"}',
        "json.gz": gzip.compress(json.dumps(list(range(2049))).encode()),
    }
    return make_tar("a.tar", [(f"{i}.{n}", data) for i in range(3) for n, data in fields.items()])


@pytest.mark.parametrize("name", PRINTED)
def test_a_recipe_runs(name, source, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [name, source])
    recipe = runpy.run_path(ROOT / f"examples/recipes/{name}.py", run_name="__main__")
    assert capsys.readouterr().out.strip() == PRINTED[name]
    assert "Python" not in recipe["make_loader"](source).explain()


def test_the_other_crops_of_the_recipes_run(source):
    for name, crop, shape in ("clip", "EVAL", (224, 224)), ("diffusion", "SANA", (896, 1152)):
        recipe = runpy.run_path(ROOT / f"examples/recipes/{name}.py")
        (batch,) = recipe["make_loader"](source, recipe[crop])
        assert batch["jpg"].shape == (3, 3, *shape) and np.array_equal(*batch["jpg"][:2])
