"""Hints, reprs, slices and reports."""

import io
import json
import os
import pickle
import sys
import time

import numpy as np
import pytest
from kit import ROOT, index, make_shards, make_tar, run
from PIL import Image

import shardfeed
from shardfeed import Batch, Column, Dataset, Loader


@pytest.fixture
def manifest():
    make_shards("s", [6, 6])
    return index("s-{0..1}.tar")


@pytest.mark.parametrize(
    "name, hint",
    [
        ("num_workers", "`threads`"),
        ("drop_last", 'uneven="drop"'),
        ("pin_memory", "device="),
        ("sampler", "shardfeed.Dataset"),
        ("batchsize", "did you mean `batch_size`"),
    ],
)
def test_an_unknown_keyword_gets_a_hint_in_pythons_spelling(manifest, name, hint):
    with pytest.raises(shardfeed.UsageError, match=hint):
        Loader(manifest, **{name: 1})
    with pytest.warns(shardfeed.DataWarning, match=hint):
        Loader(manifest, **{name: None})


def test_the_typed_keywords_are_current():
    printed = run(ROOT / "docs/keywords.py", program=os.environ.get("INTERPRETER", sys.executable))
    stored = (ROOT / "src/python/shardfeed/_keywords.py").read_text()
    assert stored == printed.out, "run: make options-page"


def test_reprs_are_short_and_say_what_there_is(manifest):
    batch = Batch(
        jpg=np.zeros((256, 8, 8, 3), "uint8"),
        raw=Column([bytes(50_000)] * 256),
        txt=Column(["é" * 9000] * 256),
        json=[{str(n): list(range(99)) for n in range(99)}] * 256,
    )
    assert len(repr(batch)) < 700 and len(repr(batch["raw"])) < 80
    for fact in "'jpg': <uint8[256, 8, 8, 3]>", "<50000 bytes>", "... 253 more", "'éé":
        assert fact in repr(batch)
    with Loader(manifest, batch_size="4", rank=1, world_size=2, epoch=3) as loader:
        assert repr(loader) == "<Loader 'm.json': batches of 4, rank 1 of 2, epoch 3>"
        assert (loader.batch_size, Loader(manifest).batch_size) == (4, None)
    assert "closed" in repr(loader)
    assert "secret" not in repr(Loader(["http://127.0.0.1:1/a.tar?sig=secret", "s-0.tar"]))
    assert repr(Dataset(manifest)) == "<Dataset 'm.json': 12 samples>"


@pytest.mark.parametrize(
    "options", [{}, {"image": "eval:16"}, {"transform": "png | resize((9, 9)) | to_tensor"}]
)
def test_a_batch_of_images_shows_as_a_contact_sheet(options):
    colors, members = [(255, 0, 20 * n) for n in range(10)], []
    for n, color in enumerate(colors):
        Image.new("RGB", (20 + n, 20), color).save(file := io.BytesIO(), "PNG")
        members += [(f"{n}.cls", b"1"), (f"{n}.png", file.getvalue())]
    make_tar("a.tar", members)
    (batch,) = Loader("a.tar", batch_size=10, decode=True, **options)
    sheet = Image.open(io.BytesIO(batch._repr_png_()))
    cell = sheet.width // 8
    assert [sheet.getpixel((n % 8 * cell + 9, n // 8 * cell + 9)) for n in range(10)] == colors
    assert next(iter(Loader("a.tar", batch_size=10)))._repr_png_() is None


def test_a_slice_of_a_dataset_is_a_dataset(manifest):
    dataset = Dataset(manifest)
    keys = [sample["__key__"] for sample in dataset]
    part = pickle.loads(pickle.dumps(dataset[10:1:-2][1:]))
    assert [sample["__key__"] for sample in part] == keys[10:1:-2][1:]
    assert (part[-1]["__key__"], len(dataset[20:]), len(dataset)) == (keys[2], 0, 12)
    with pytest.raises(IndexError, match="has 4"):
        part[4]


def test_a_report_says_who_waited_for_whom(manifest, monkeypatch):
    clock = [1]

    def spend_a_second(item=None):
        clock[0] += 10**9
        return item

    monkeypatch.setattr(time, "perf_counter_ns", lambda: clock[0])
    loader = Loader(manifest, batch_size=4)
    assert loader.report()["limit"] == "unknown"
    for _ in loader:
        spend_a_second()
    report = json.loads(json.dumps(loader.report(reset=True)))
    assert "`threads` can come down" in report.pop("advice")
    rates = {"seconds": 3, "samples_per_s": 4, "batches_per_s": 1, "bytes_per_s": 4}
    assert report == rates | {"waited_share": 0, "limit": "consumer"}
    spend_a_second()
    assert (loader.report()["seconds"], loader.report()["samples_per_s"]) == (1, 0)

    loader = Loader(manifest, batch_size=4, batch_map=spend_a_second)
    for _ in loader:
        spend_a_second()
    report = loader.report()
    assert (report["waited_share"], report["limit"]) == (0.5, "callbacks")
    assert "map_workers" in report["advice"]


def test_the_sampler_takes_a_frameworks_epoch(manifest):
    loader = Loader(manifest, shuffle="window")
    loader.sampler.set_epoch(2)
    assert list(loader) == list(Loader(manifest, shuffle="window", epoch=2))
    stream = Loader("s-{0..1}.tar", epoch_size=6)
    stream.sampler.set_epoch(0)
    first = list(stream)
    stream.sampler.set_epoch(1)
    assert first + list(stream) == list(Loader("s-{0..1}.tar"))
    with pytest.warns(shardfeed.DataWarning, match="begins this unshuffled stream again"):
        stream.sampler.set_epoch(5)
