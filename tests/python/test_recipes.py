"""The examples in examples/recipes, run as their comments and the pages in docs/recipes say."""

import gzip
import json
import re
import runpy
import sys

import numpy as np
import pytest
from kit import ROOT, make_tar, write
from pictures import photograph, saved
from PIL import Image
from recipe_pages import follow_recipe, write_class_folders
from sounds import recording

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


def example(name):
    return runpy.run_path(ROOT / f"examples/recipes/{name}.py")


def jpeg(width, height):
    return saved(photograph(0, width, height), "JPEG")


def test_the_clip_recipe_leaves_out_unusable_pairs():
    usable = [
        (f"{n}.{name}", data)
        for n in range(3)
        for name, data in (("jpg", jpeg(200, 90)), ("txt", b"a photo"))
    ]
    small = [("small.jpg", jpeg(20, 20)), ("small.txt", b"an icon")]
    damaged = [("damaged.jpg", b"<html>"), ("damaged.txt", b"not found")]
    make_tar("shards/00000.tar", [*usable, *small, *damaged, ("bare.jpg", jpeg(200, 90))])
    assert follow_recipe("clip") == ["(3, 3, 224, 224) a photo"]


def test_the_segmentation_recipe_pairs_two_folders_and_keeps_the_labels():
    for number in range(16):
        write(f"scenes/images/{number}.jpg", jpeg(60, 40))
        write(f"scenes/masks/{number}.png", saved(Image.new("L", (60, 40), 7), "PNG"))
    assert follow_recipe("segmentation") == ["(16, 3, 480, 480) (16, 480, 480)"]
    (batch,) = example("segmentation")["make_loader"]("data/train.json")
    assert np.unique(batch["png"]).tolist() == [7, 255]


def test_the_diffusion_recipe_gives_each_batch_its_buckets_shape():
    sizes = [("square", 60, 60)] * 9 + [("wide", 70, 40)] * 2 + [("tall", 45, 60)]
    for number, (caption, width, height) in enumerate(sizes):
        write(f"pictures/{number}.jpg", jpeg(width, height))
        write(f"pictures/{number}.txt", caption)
    assert sorted(follow_recipe("diffusion")) == [
        "(1, 3, 1024, 1024) [60 60] square",
        "(1, 3, 1152, 896) [60 45] tall",
        "(2, 3, 768, 1344) [40 70] wide",
        "(8, 3, 1024, 1024) [60 60] square",
    ]


def test_the_speech_recipe_pads_utterances_and_buckets_them():
    for number, seconds in enumerate([1, 3, 1, 3]):
        write(f"clips/{number}.flac", recording("flac", 8000 * seconds, 2, 8000))
        write(f"clips/{number}.txt", "hello")
    assert follow_recipe("speech") == ["(4, 48000) [16000, 16000, 48000, 48000] hello"]
    loader = example("speech")["make_loader"]("data/train.json", buckets=10, batch_budget=200)
    assert sorted(batch["wave"].shape for batch in loader) == [(2, 16000), (2, 48000)]


def test_the_daemon_recipe_trains_on_every_sample():
    assert follow_recipe("daemon")[-1] == "trained on 2000 samples"


def test_the_s3_recipe_reads_the_bucket_only_once(server):
    def store_or_serve(request):
        if request.command != "PUT":
            return request.serve()
        write(request.name, request.body)
        return request.reply(200)

    server.behave = store_or_serve
    write_class_folders("photos", 70)
    first, second = follow_recipe(
        "s3-cache", env={"AWS_ACCESS_KEY_ID": "a", "AWS_SECRET_ACCESS_KEY": "b"}
    )
    assert re.fullmatch(r"epoch 0: 70 samples, [1-9]\d* requests", first)
    assert second == "epoch 1: 70 samples, 0 requests"
    server.log.clear()
    with example("s3_cache")["make_loader"]("s3://bucket/train.json", "cache") as loader:
        assert sum(len(batch["cls"]) for batch in loader) == 70
    assert [request.path for request in server.log if ".tar" in request.path] == []


def test_the_evaluation_recipe_scores_each_sample_once(monkeypatch, capsys):
    """193 samples leave one for a second step. The model is wrong about the 43 blue images."""
    for number in range(193):
        color, folder = ("red", "0") if number < 150 else ("blue", "1")
        write(f"val/{folder}/{number}.png", saved(Image.new("RGB", (8, 8), color), "PNG"))

    def totals(lines):
        counts = np.array([re.findall(r"\d+", line) for line in lines], int)
        _, correct, scored, steps = counts.T
        return correct.sum(), scored.sum(), steps.tolist()

    assert totals(follow_recipe("evaluation")) == (150, 193, [2, 1, 1])
    monkeypatch.setenv("WORLD_SIZE", "3")
    for rank in "012":
        monkeypatch.setenv("RANK", rank)
        example("evaluation")["evaluate"]("data/val.json", "pad")
    assert totals(capsys.readouterr().out.splitlines()) == (150, 193, [2, 2, 2])


def test_the_codec_recipe_scales_by_its_parameter():
    assert follow_recipe("own-codec") == ["2", "2", "1", "1"]
