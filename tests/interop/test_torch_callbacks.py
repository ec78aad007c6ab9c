"""Callbacks in workers, with PyTorch's tensors, generator and DataLoader."""

import os

import pytest
import torch
from kit import code_blocks, index, make_shards, make_tar
from pictures import photograph, saved
from test_torch import DTYPES, assert_same, fake_gpu  # noqa: F401
from torch.utils.data import DataLoader, default_collate
from torchvision.transforms import v2

import shardfeed
from shardfeed import Loader

PROCESSES = {"map_workers": 2, "map_mode": "process"}


def test_tensors_of_every_dtype_come_back_from_a_process():
    def tensors(_):
        grid = torch.arange(12).reshape(3, 4)
        forms = [grid, grid.T, grid[1, 1], grid[:0]]
        return [form.to(getattr(torch, dtype)) for dtype in DTYPES.split() for form in forms]

    make_shards("s", [1])
    torch.ones(1 << 22).sum()  # starts the threads that a child must not wait for
    (got,) = Loader("s-0.tar", map=lambda s: tensors(torch.ones(1 << 22).sum()), **PROCESSES)
    assert_same(got, tensors(None))


def test_torchvisions_draws_depend_on_neither_the_workers_nor_a_data_loader():
    make_tar("a.tar", [(f"{n}.png", saved(photograph(n, 20, 24), "PNG")) for n in range(8)])
    augment = v2.Compose([v2.RandomResizedCrop(8), v2.ColorJitter(0.4, 0.4)])
    options = {"decode": True, "image_layout": "chw", "framework": "torch", "batch_size": 2}

    def open_loader(**workers):
        return Loader(
            index("a.tar"),
            map=lambda s: {"key": s["__key__"], "png": augment(s["png"]), "pid": os.getpid()},
            collate_fn=default_collate,
            map_mode="process",
            **options,
            **workers,
        )

    def images(batches):
        return {k: x.tolist() for b in batches for k, x in zip(b["key"], b["png"], strict=True)}

    before = torch.get_rng_state()
    expected = images(open_loader())
    assert torch.equal(torch.get_rng_state(), before) and len(expected) == 8
    assert images(open_loader(map_workers=2)) == expected
    inside = list(DataLoader(open_loader(map_workers=3), batch_size=None, num_workers=2))
    assert images(inside) == expected
    assert len({pid for batch in inside for pid in batch["pid"].tolist()}) == 2


@pytest.mark.parametrize("mode", ["thread", "process"])
@pytest.mark.parametrize("keep", [None, bool])
def test_what_workers_and_the_device_hold_is_not_in_the_state(fake_gpu, mode, keep):  # noqa: F811
    everything = make_shards("s", [22])
    options = {"batch_size": 2, "map": dict, "filter": keep}
    loader = Loader("s-0.tar", device="cuda", map_workers=2, map_mode=mode, **options)
    for count, batch in enumerate(loader, 1):
        resumed = Loader("s-0.tar", **options)
        resumed.load_state_dict(loader.state_dict())
        rest = [key for each in (batch, *resumed) for key in each["__key__"]]
        assert rest == everything[2 * count - 2 :]
    assert count == 11


@pytest.mark.parametrize("dtype, exact", [("bfloat16", 256), ("float8_e4m3fn", 16), ("int8", 127)])
def test_a_pad_value_must_be_exact_in_a_torch_dtype(dtype, exact):
    def padding(pad_value):
        rows = iter([torch.ones(n).to(getattr(torch, dtype)) for n in (1, 2)])
        (batch,) = Loader("s-0.tar", batch_size=2, map=lambda _: next(rows), pad_value=pad_value)
        return batch[0, 1].item()

    make_shards("s", [2])
    assert padding(exact) == exact
    for inexact in [exact + 1, 2**64 - 1]:
        with pytest.raises(shardfeed.UsageError, match="`pad-value`"):
            padding(inexact)


def test_the_callbacks_in_the_docs_run():
    jpeg = saved(photograph(0, 40, 30), "JPEG")
    members = [("a.jpg", jpeg), ("a.txt", b"a cat"), ("b.jpg", b"damaged"), ("b.txt", b"")]
    index(make_tar("a.tar", members), "train.json")
    (code,) = (code for language, code in code_blocks("docs/python.md") if language == "py")
    names = {"shardfeed": shardfeed, "augment": torch.neg, "tokenize": lambda texts: len(texts)}
    exec(code, names)
    (batch,) = names["loader"]
    assert (batch["jpg"].shape, batch["tokens"]) == ((1, 224, 224, 3), 1)
