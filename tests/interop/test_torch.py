"""PyTorch's files, transforms, DataLoader and StatefulDataLoader."""

import itertools
import json
import os
import pickle
import warnings

import numpy as np
import pytest
import torch
import webdataset
from kit import code_blocks, index, keys, make_shards, make_tar
from pictures import error_between, forms, opened, photograph, saved
from torch.utils.data import DataLoader
from torchdata.stateful_dataloader import StatefulDataLoader
from torchvision.transforms import v2

import shardfeed
import shardfeed.wds as wds
from shardfeed import Loader

DTYPES = "bool uint8 uint16 uint32 uint64 int8 int16 int32 int64 float16 float32 float64 bfloat16"
DTYPES += " complex64 complex128 float8_e4m3fn float8_e5m2"


def assert_same(ours, theirs):
    if isinstance(theirs, torch.Tensor):
        assert (ours.dtype, ours.shape, ours.tolist()) == (
            theirs.dtype,
            theirs.shape,
            theirs.tolist(),
        )
    elif isinstance(theirs, dict):
        assert list(ours) == list(theirs)
        assert_same(list(ours.values()), list(theirs.values()))
    elif isinstance(theirs, list | tuple):
        assert isinstance(ours, list) == isinstance(theirs, list)
        for one, other in zip(ours, theirs, strict=True):
            assert_same(one, other)
    else:
        assert ours == theirs and type(ours) is type(theirs)


def small_network():
    layers = [torch.nn.Conv2d(1, 2, 3), torch.nn.BatchNorm2d(2), torch.nn.Flatten()]
    return torch.nn.Sequential(*layers, torch.nn.Linear(2, 3))


@pytest.mark.parametrize("protocol", [2, 4])
def test_what_torch_saves_is_read_exactly(protocol):
    network, base = small_network(), torch.arange(24.0).reshape(2, 3, 4)
    optimizer = torch.optim.Adam(network.parameters())
    network(torch.ones(2, 1, 3, 3)).sum().backward()
    optimizer.step()
    everything = {
        "model": network.state_dict(),
        "optimizer": optimizer.state_dict(),
        "schedule": torch.optim.lr_scheduler.MultiStepLR(optimizer, [3, 5]).state_dict(),
        "dtypes": [base.to(getattr(torch, name)) for name in DTYPES.split()],
        "views": (
            base[1],
            base.permute(2, 0, 1),
            base[:, ::2, 1],
            base[0, 0].expand(3, 4),
            base[:0],
        ),
        "plain": [
            torch.nn.Parameter(base),
            torch.nn.Buffer(base.clone()),
            base.shape,
            b"\0\xff",
            -(2**100),
            {(1, "a"): None},
        ],
    }
    torch.save(everything, "a.pt", pickle_protocol=protocol)
    got = shardfeed.read_tensors("a.pt", framework="torch")
    assert_same(got, everything)
    got["views"][0][0, 0] = -1
    assert got["views"][1][0, 1, 0] == -1  # they still share a storage
    with open("a.pt", "rb") as file:
        (sample,) = Loader(
            make_tar("a.tar", [("k.pth", file.read())]), decode=True, framework="torch"
        )
    assert_same(sample["pth"], everything)


def test_a_whole_module_is_refused_by_the_name_of_its_class():
    torch.save(small_network(), "a.pt")
    with pytest.raises(shardfeed.UnsupportedError, match="torch.nn.modules.container.Sequential"):
        shardfeed.read_tensors("a.pt")


def test_torchscript_gives_its_parameters_and_extra_files():
    network = small_network()
    with warnings.catch_warnings(action="ignore"):
        torch.jit.save(torch.jit.script(network), "model.pt", _extra_files={"a.json": "{}"})
    got = shardfeed.read_tensors(".", framework="torch")
    assert got["extra/a.json"] == b"{}"
    for name, tensor in network.state_dict().items():
        layer, member = name.split(".")
        assert_same(got[layer][member], tensor)
    with warnings.catch_warnings(action="ignore"):
        torch.jit.save(torch.jit.freeze(torch.jit.script(network.eval())), "frozen.pt")
    constants = shardfeed.read_tensors("frozen.pt", framework="torch")["constants"]
    assert any(torch.equal(each, network[3].bias) for each in constants)


def test_webdatasets_arrays_are_read_exactly():
    arrays = [
        np.arange(35).astype(dtype).reshape(5, 7) for dtype in "f2 f4 f8 i1 i2 i4 i8 u1 u2".split()
    ]
    with webdataset.TarWriter("a.tar") as writer:
        writer.write({"__key__": "k", "ten": arrays, "npy": arrays[1], "npz": {"a": arrays[2]}})
    (ours,), (theirs,) = (
        Loader("a.tar", decode=True),
        webdataset.WebDataset("a.tar", shardshuffle=False).decode(),
    )
    for got in [ours, theirs]:
        for array, expected in zip(
            [*got["ten"], got["npy"], got["npz"]["a"]], arrays + arrays[1:3], strict=True
        ):
            assert array.dtype == expected.dtype and np.array_equal(array, expected)


def test_plain_decodes_are_the_current_pillows():
    files = list(forms().values())
    make_tar("a.tar", [(f"{i}.jpg", data) for i, data in enumerate(files)])
    with warnings.catch_warnings(action="ignore"):
        for data, sample in zip(files, Loader("a.tar", decode=True), strict=True):
            assert np.array_equal(sample["jpg"], opened(data).convert("RGB")), sample["__key__"]


@pytest.mark.parametrize("width, height, scale", [(50, 37, (0.08, 1)), (120, 12, (0.1, 0.9))])
def test_crops_have_torchvisions_distribution(width, height, scale):
    image, count = photograph(0, width, height), 4000
    make_tar("a.tar", [("k.jpg", saved(image, "JPEG"))])
    loader = Loader(
        index("a.tar"),
        image="train:8",
        image_scale=scale,
        report_crop=True,
        epoch_size=count,
        batch_size=count,
    )
    ours = next(iter(loader))["jpg.crop"]
    torch.manual_seed(0)
    theirs = np.array(
        [v2.RandomResizedCrop.get_params(image, scale, (3 / 4, 4 / 3)) for _ in range(count)]
    )
    for one, other in zip(ours.T[:4], theirs.T[[1, 0, 3, 2]], strict=True):
        gap = max(abs((one <= x).mean() - (other <= x).mean()) for x in range(width))
        assert gap < 0.045  # Kolmogorov-Smirnov, at one in a thousand
    assert 0.47 < ours[:, 4].mean() < 0.53


def test_eval_is_torchvisions_pipeline():
    data = saved(photograph(4, 500, 333), "JPEG")
    steps = [
        v2.Resize(256),
        v2.CenterCrop(224),
        v2.ToImage(),
        v2.ToDtype(torch.float32, scale=True),
    ]
    expected = v2.Compose([*steps, v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])])
    options = {
        "image": "eval:224",
        "image_resize": 256,
        "image_dtype": "float32",
        "image_layout": "chw",
    }
    (batch,) = Loader(
        make_tar("a.tar", [("k.jpg", data)]), batch_size=1, framework="torch", **options
    )
    assert (
        error_between(batch["jpg"][0].numpy(), expected(opened(data)).numpy()) < 0.5 / 255 / 0.229
    )
    buffers = []
    payload = pickle.dumps(batch, protocol=5, buffer_callback=buffers.append)
    assert len(payload) < 2000 and torch.equal(
        pickle.loads(payload, buffers=buffers)["jpg"], batch["jpg"]
    )


def keys_in(batches):
    return [key for batch in batches for key in batch["__key__"]]


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_dataloader_workers_split_the_data_exactly_once(method):
    everything = make_shards("s", [9, 20, 4, 7])
    how = {"batch_size": None, "num_workers": 2, "multiprocessing_context": method}
    loader = Loader(
        index("s-*.tar"), batch_size=4, shuffle="window", decode=True, framework="torch"
    )
    outer = DataLoader(loader, persistent_workers=True, **how)
    for epoch in range(2):
        assert keys_in(outer) == keys("m.json", "--shuffle", "window", "--epoch", epoch)
    assert len(outer) == 10
    assert sorted(keys_in(DataLoader(Loader("s-*.tar", batch_size=4), **how))) == sorted(everything)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("source", ["s-*.tar", "m.json"])
def test_a_stateful_dataloader_resumes_anywhere(source, workers):
    make_shards("s", [9, 3, 4, 1])
    index("s-*.tar")

    def fresh():
        loader = Loader(source, batch_size=3, shuffle="window")
        return StatefulDataLoader(
            loader, batch_size=None, num_workers=workers, persistent_workers=workers > 0
        )

    outer, states, whole = fresh(), [], []
    for _ in range(2):
        for batch in outer:
            whole.append(batch["__key__"])
            states.append(pickle.dumps(outer.state_dict()))
    length = len(whole) // 2
    for stop in [1, length - 1, length, length + 2]:
        outer = fresh()
        outer.load_state_dict(pickle.loads(states[stop - 1]))
        rest = [batch["__key__"] for _ in range(2) for batch in outer]
        assert rest[: len(whole) - stop] == whole[stop:]


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize("source", ["s-*.tar", "m.json"])
def test_a_stateful_dataloader_resumes_around_the_end_of_an_epoch_size(source, workers):
    make_shards("s", [9, 8, 7, 6])
    index("s-*.tar")

    def fresh():
        loader = Loader(source, batch_size=3, shuffle="window", epoch_size=12)
        return StatefulDataLoader(
            loader, batch_size=None, num_workers=workers, persistent_workers=workers > 0
        )

    outer, whole, states = fresh(), [], []
    for _ in range(3):
        for batch in outer:
            whole.append(batch["__key__"])
            states.append((len(whole), pickle.dumps(outer.state_dict())))
        states.append((len(whole), pickle.dumps(outer.state_dict())))
    # The first epoch's last batch and its end, and the whole of the second epoch.
    for stop, state in states[3:10]:
        outer = fresh()
        outer.load_state_dict(pickle.loads(state))
        rest = [batch["__key__"] for _ in range(3) for batch in outer]
        assert rest[: len(whole) - stop] == whole[stop:], stop


@pytest.mark.parametrize("kind", ["loader", "drop-in"])
def test_workers_warn_that_they_cannot_know_when_a_claimed_sample_is_used(kind):
    make_shards("q/s", [2])
    dataset = Loader("q", mode="unlink", poll=None)
    if kind == "drop-in":
        shards = wds.DirectoryShardList("q/", poll=None, mode="unlink")
        dataset = wds.DataPipeline(shards, wds.tarfile_to_samples())
    how = {"batch_size": None, "num_workers": 1, "multiprocessing_context": "fork"}
    with warnings.catch_warnings(action="error", category=shardfeed.DataWarning):
        with pytest.raises(shardfeed.DataWarning, match="before its samples have been used"):
            list(DataLoader(dataset, **how))
    assert os.listdir("q") == ["s-0.tar"]


def test_a_pad_value_is_checked_against_a_torch_dtype_too():
    make_tar("a.tar", [("a.cls", b"1"), ("b.cls", b"2")])

    def rows(dtype):
        def ragged(sample):
            return torch.zeros(sample["cls"], dtype=dtype)

        return next(iter(Loader("a.tar", batch_size=2, decode=True, map=ragged, pad_value=-100)))

    assert rows(torch.int8).tolist() == rows(torch.bfloat16).tolist() == [[0, -100], [0, 0]]
    with pytest.raises(shardfeed.UsageError, match="`pad-value`.*uint8"):
        rows(torch.uint8)


def test_workers_agree_on_the_epoch_after_a_break_and_after_a_loaded_end():
    make_shards("s", [11] * 4)
    options = {"batch_size": 4, "shuffle": "window"}
    epochs = [keys(index("s-*.tar"), "--shuffle", "window", "--epoch", e) for e in range(3)]
    first, second = Loader("m.json", **options), Loader("m.json", **options)
    list(first)
    second.load_state_dict(first.state_dict())
    outer = DataLoader(second, batch_size=None, num_workers=2, persistent_workers=True)
    assert keys_in(itertools.islice(outer, 8)) == epochs[1][:32]
    assert keys_in(outer) == epochs[2]


def test_a_checkpoint_goes_to_any_url_with_the_loaders_state(nginx):
    everything = make_shards("s", [9])
    loader = Loader("s-0.tar")
    next(iter(loader))
    checkpoint = {"model": small_network().state_dict(), "loader": loader.state_dict()}
    shardfeed.torch.save(checkpoint, "a.pt", attributes={"step": 1})
    shardfeed.torch.save(checkpoint, f"{nginx[0]}/b.pt")
    for url in ["a.pt", f"{nginx[0]}/whole/b.pt", "pipe:cat b.pt"]:
        again = shardfeed.torch.load(url)
        assert_same(again, checkpoint)
    loader.load_state_dict(again["loader"])
    assert [sample["__key__"] for sample in loader] == everything[1:]


def test_a_device_that_is_not_there_is_refused():
    with pytest.raises(shardfeed.UsageError, match="CUDA"):
        Loader("a.tar", device="cuda")


@pytest.fixture
def fake_gpu(monkeypatch):
    class Copier:
        def __init__(self, device):
            self.start = self.finish = lambda item: item
            self.device, self.close = torch.device("cuda:0"), lambda: None

    monkeypatch.setattr("shardfeed.loader.Copier", Copier)


@pytest.mark.parametrize("failing_step", [0, 1, 2])
def test_a_batch_that_is_on_its_way_to_the_device_keeps_its_shard(fake_gpu, failing_step):
    make_shards("q/s", [4, 4, 4])
    loader = Loader("q", mode="unlink", poll=None, batch_size=4, device="cuda")
    with pytest.raises(ZeroDivisionError), loader:
        for step, _ in enumerate(loader):
            1 / (step - failing_step)
    assert len(os.listdir("q")) == 3 - failing_step


def test_an_endless_stream_keeps_the_batch_that_is_on_its_way_for_the_next_loop(fake_gpu):
    everything = make_shards("q/s", [8])
    for options in [{"repeat": True}, {"mode": "unlink", "poll": None}]:
        loader = Loader("q", batch_size=2, device="cuda", **options)
        assert keys_in(next(iter(loader)) for _ in range(4)) == everything


def test_a_batch_that_is_on_its_way_to_the_device_is_not_in_the_state(fake_gpu):
    everything = make_shards("s", [10])
    loader = Loader("s-0.tar", batch_size=4, device="cuda")
    for count, _ in enumerate(loader, 1):
        resumed = Loader("s-0.tar", batch_size=4)
        resumed.load_state_dict(loader.state_dict())
        assert keys_in(resumed) == everything[4 * count :]
    assert (count, loader.epoch) == (3, 1)


def test_the_loop_in_the_docs_runs():
    jpeg = saved(photograph(0, 40, 30), "JPEG")
    index(make_tar("a.tar", [("a.jpg", jpeg), ("a.cls", b"1")]), "train.json")
    (code,) = (code for language, code in code_blocks("docs/python.md") if language == "python")
    shapes = []
    exec(code, {"shardfeed": shardfeed, "step": lambda images, *_: shapes.append(images.shape)})
    assert shapes == [(1, 3, 224, 224)] * 90


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_keep_the_order_version_of_a_loaded_state_in_later_epochs(method):
    make_shards("a", [20, 20])
    make_shards("b", [10])
    datasets = [
        {"shards": index(f"{n}-*.tar", f"{n}.json"), "weight": w} for n, w in [("a", 4), ("b", 1)]
    ]

    def fresh(**options):
        return Loader({"datasets": datasets}, batch_size=5, shuffle="window", lanes=4, **options)

    def keys_in(batches):
        return [batch["__key__"] for batch in batches]

    old = fresh(order_version=1)
    epochs = [keys_in(old), keys_in(old)]
    old.set_epoch(0)
    keys_in(itertools.islice(old, 4))
    state = json.loads(json.dumps(old.state_dict()).replace('"order-version": 1, ', ""))
    assert "order-version" not in str(state)  # as release 0.1 wrote it
    with pytest.raises(shardfeed.UsageError, match="`order-version` 1"):
        fresh(order_version=2).load_state_dict(state)

    loader = fresh()
    loader.load_state_dict(state)
    outer = DataLoader(loader, batch_size=None, num_workers=2, multiprocessing_context=method)
    assert keys_in(outer) == epochs[0][4:]
    loader.set_epoch(1)
    assert keys_in(outer) == epochs[1]

    copy = pickle.loads(pickle.dumps(loader))
    assert keys_in(copy) == epochs[1]
    copy.load_state_dict(fresh().state_dict())
    assert keys_in(copy) == keys_in(fresh()) != epochs[0]
