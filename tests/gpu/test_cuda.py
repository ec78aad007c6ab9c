"""The hand-over to a GPU. It needs one, and PyTorch: pytest tests/gpu"""

import io
import subprocess
import sys

import numpy as np
import pytest
import torch
from kit import ROOT, index, make_tar
from PIL import Image

from shardfeed import Loader
from shardfeed._frameworks.device import Copier

OPTIONS = {"batch_size": 16, "shuffle": "window", "image": "train:128", "image_dtype": "float32"}


@pytest.fixture
def manifest():
    rng, members = np.random.default_rng(0), []
    for number in range(600):
        image, tokens = io.BytesIO(), io.BytesIO()
        Image.fromarray(rng.integers(0, 256, (40, 50, 3), np.uint8)).save(image, "JPEG")
        np.save(tokens, rng.integers(0, 99, rng.integers(1, 9000)))
        fields = {"jpg": image.getvalue(), "npy": tokens.getvalue(), "cls": b"%d" % (number % 7)}
        members += [(f"{number}.{name}", data) for name, data in fields.items()]
    return index(make_tar("a.tar", members))


def assert_same(batches, expected):
    for got, wanted in zip(batches, expected, strict=True):
        for name in ("jpg", "npy", "cls"):
            assert got[name].is_cuda and torch.equal(got[name].cpu(), wanted[name]), name


@pytest.mark.parametrize("more", [{}, {"map": dict}, {"filter": lambda sample: sample["cls"] > 1}])
def test_batches_arrive_as_they_are_on_the_host(manifest, more):
    loader = Loader(manifest, device="cuda", **OPTIONS, **more)
    plain = Loader(manifest, framework="torch", **OPTIONS, **more)
    for _ in range(2):
        assert_same(loader, plain)


def test_a_batch_is_decoded_into_pinned_memory_that_outlasts_a_slow_copy(manifest, monkeypatch):
    send, pinned = Copier._send, []

    def send_late(self, tensor):
        if tensor.ndim == 4:
            pinned.append(tensor.is_pinned())
            torch.cuda._sleep(50_000_000)
        return send(self, tensor)

    monkeypatch.setattr(Copier, "_send", send_late)
    clones = [
        {name: batch[name].clone() for name in ("jpg", "npy", "cls")}
        for batch in Loader(manifest, device="cuda", **OPTIONS)
    ]
    assert_same(clones, Loader(manifest, framework="torch", **OPTIONS))
    assert pinned == [True] * len(clones)


def test_a_slow_step_keeps_its_batch_while_later_ones_arrive(manifest):
    clones = []
    for batch in Loader(manifest, device="cuda", **OPTIONS):
        torch.cuda._sleep(50_000_000)
        clones.append({name: batch[name].clone() for name in ("jpg", "npy", "cls")})
    assert_same(clones, Loader(manifest, framework="torch", **OPTIONS))


def test_a_state_leaves_out_the_batch_that_is_on_its_way(manifest):
    loader, resumed = (Loader(manifest, device="cuda", **OPTIONS) for _ in range(2))
    first = [batch for _, batch in zip(range(5), loader, strict=False)]
    resumed.load_state_dict(loader.state_dict())
    assert_same([*first, *resumed], Loader(manifest, framework="torch", **OPTIONS))


def test_the_example_trains_over_nccl_and_goes_on_from_its_checkpoint(manifest):
    torchrun = "-m torch.distributed.run --nproc-per-node 1 --master-addr 127.0.0.1".split()
    for epochs in (1, 2):
        script = [ROOT / "examples/train_ddp.py", manifest, "--epochs", str(epochs)]
        out = subprocess.check_output([sys.executable, *torchrun, *script], text=True, timeout=200)
        assert out.count("loss") == 1 and f"epoch {epochs - 1}:" in out
