"""shardfeed.wds beside the real webdataset: the same script must give the same results."""

import importlib
import inspect
import io
import itertools
import operator
import os
import random
import tarfile
import types

import numpy as np
import pytest
import torch
import webdataset
from PIL import Image

import shardfeed.wds
from shardfeed.wds import _absent

pytestmark = pytest.mark.filterwarnings("ignore::ResourceWarning", "ignore:This DataLoader")

BOTH = (webdataset, shardfeed.wds)
URLS = "s-{0..3}.tar"
MODULES = """autodecode cache compat extradatasets filters gopen handlers mix pipeline shardlists
    tariterators tenbin utils writer""".split()


def values(number):
    pixels = np.random.default_rng(number).integers(0, 255, (4, 5, 3), dtype="uint8")
    return {
        "__key__": f"d/{number:03}",
        "cls": number,
        "txt": f"é{number}",
        "meta.json.gz": {"n": [number]},
        "jpg" if number % 3 else "png": pixels,
        "npy": pixels / 2,
        "npz": {"a": pixels},
        "ten": [pixels, np.float32([number])],
        "pth": {"t": torch.arange(number + 1), "rest": (1, "a")},
    }


def write_shards(wds, pattern="s-%d.tar", **how):
    with wds.ShardWriter(pattern, maxcount=5, verbose=0, **how) as sink:
        for number in range(18):
            sink.write(values(number))


def plain(it):
    """Something that == compares exactly, types included."""
    if isinstance(it, dict):
        return {name: plain(value) for name, value in it.items()}
    if isinstance(it, list | tuple):
        return type(it), [plain(each) for each in it]
    if isinstance(it, np.ndarray | torch.Tensor):
        return type(it), it.dtype, it.shape, it.tolist()
    if isinstance(it, Image.Image):
        return it.mode, it.size, it.tobytes()
    return type(it), it


def data(wds, urls=URLS, **how):
    return wds.WebDataset(urls, **{"shardshuffle": False} | how)


def numbers(wds, urls=URLS, **how):
    return data(wds, urls, **how).decode(only="cls").to_tuple("cls")


def odd_fails(sample):
    if int(sample["cls"]) % 2:
        raise ValueError("odd")
    return {"half": int(sample["cls"]) // 2}


def stages(wds, source, *rest):
    return wds.DataPipeline(source, wds.split_by_worker, wds.tarfile_to_samples(), *rest)


def by_hand(wds):
    tar = wds.tariterators
    return tar.group_by_keys(tar.tar_file_expander(tar.url_opener(wds.SimpleShardList(URLS))))


def twice(dataset):
    return [list(dataset), list(dataset)]


SCRIPTS = {
    "raw": data,
    "list": lambda w: data(w, ["s-2.tar", "pipe:cat s-0.tar", f"file://{os.getcwd()}/s-1.tar"]),
    "decode": lambda w: data(w).decode(),
    "batches": lambda w: data(w).decode("rgb").to_tuple("jpg;png cls txt").batched(4),
    "tensors": lambda w: data(w).decode("torch").to_tuple("png;jpg").batched(4, partial=False),
    "dicts": lambda w: data(w).decode("l8").rename(image="jpg;png").batched(4).unbatched(),
    "lists": lambda w: data(w).listed(4).slice(1, 4).unlisted(),
    "handlers": lambda w: data(w).decode(w.handle_extension("json TXT", len), only="txt cls"),
    "partial": lambda w: data(w).decode().decode("pil", partial=True),
    "maps": lambda w: data(w).map_dict(cls=int).to_tuple("cls", "txt").map_tuple(None, len),
    "select": lambda w: (
        numbers(w).select(lambda row: row[0] % 2).map(lambda row: row[0] - 1 or None)
    ),
    "missing": lambda w: data(w).to_tuple("png", "cls", missing_is_error=False),
    "skip": lambda w: data(w).map(odd_fails, handler=w.ignore_and_continue),
    "stop": lambda w: data(w).map(odd_fails, handler=w.ignore_and_stop),
    "no shard": lambda w: data(w, "s-{3,9,0}.tar", handler=w.ignore_and_continue),
    "no more": lambda w: data(w, "s-{3,9,0}.tar", handler=w.ignore_and_stop),
    "files": lambda w: data(w, select_files=lambda n: "t" in n, rename_files=lambda n: n[2:]),
    "wildcards": lambda w: data(w).rename_keys(x="*.gz", y="cls").extract_keys("x", "*.y"),
    "xdecode": lambda w: data(w).xdecode(cls=io.BytesIO.read, must_decode=False),
    "shuffle": lambda w: twice(numbers(w, shardshuffle=3, seed=5).shuffle(7, initial=2, seed=1)),
    "detshuffle": lambda w: twice(numbers(w, shardshuffle=4, detshuffle=True, seed=2)),
    "rsample": lambda w: numbers(w, seed=0).rsample(0.4),
    "epochs": lambda w: twice(numbers(w).batched(4).with_epoch(7)),
    "repeat": lambda w: [list(numbers(w).repeat(*how)) for how in [(2,), (-1, 20), (1, 3), (2, 3)]],
    "length": lambda w: [len(numbers(w).with_length(5, silent=True).batched(2))],
    "mcached": lambda w: twice(numbers(w).mcached()),
    "by hand": by_hand,
    "sum": lambda w: numbers(w, "s-3.tar") + numbers(w),
    "stages": lambda w: stages(
        w,
        w.SimpleShardList(URLS, seed=3),
        w.detshuffle(6, 3),
        w.decode("pil"),
        w.associate({"d/001": {"txt": "other"}}),
        w.to_tuple("__key__ jpg;png txt"),
        w.batched(5),
    ),
    "resampled": lambda w: twice(stages(w, w.ResampledShards(URLS, 5, 7, deterministic=True))),
    "turns": lambda w: w.RoundRobin([numbers(w), numbers(w, "s-3.tar")]),
    "all turns": lambda w: w.RoundRobin([numbers(w, "s-3.tar"), numbers(w), "ab"], longest=True),
    "mix": lambda w: w.RandomMix([numbers(w, seed=0), "abcdef"], [3, 1]),
    "whole mix": lambda w: w.RandomMix([numbers(w, seed=0), "ab", "ABCDEF"], longest=True),
    "loader": lambda w: w.WebLoader(numbers(w).batched(4), batch_size=None).unbatched().batched(3),
    "repeatedly": lambda w: w.repeatedly(numbers(w).batched(4), nsamples=30),
}


@pytest.mark.parametrize("script", SCRIPTS)
def test_a_script_gives_the_same_samples(script):
    write_shards(webdataset)
    results = []
    for wds in BOTH:
        random.seed(1)
        results.append([plain(item) for item in SCRIPTS[script](wds)])
    assert results[0] and results[0] == results[1]


def test_every_image_spec_gives_the_same_pixels():
    Image.fromarray(np.arange(240, dtype="uint8").reshape(6, 10, 4)).save(
        file := io.BytesIO(), "png"
    )
    png = file.getvalue()
    assert webdataset.autodecode.imagespecs == shardfeed.wds.autodecode.imagespecs
    for spec in webdataset.autodecode.imagespecs:
        theirs, ours = (plain(wds.imagehandler(spec)(".png", png)) for wds in BOTH)
        assert theirs == ours


def test_ranks_get_the_same_shards(monkeypatch):
    write_shards(webdataset)
    monkeypatch.setenv("WORLD_SIZE", "3")
    for rank in "012":
        monkeypatch.setenv("RANK", rank)
        theirs, ours = (list(numbers(wds, nodesplitter=wds.split_by_node)) for wds in BOTH)
        assert theirs == ours


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_workers_give_the_same_batches(method):
    write_shards(webdataset)

    def batches(wds, start):
        samples = data(wds).decode("torchrgb8").to_tuple("jpg;png", "cls", "npy")
        samples = samples.map_tuple(None, operator.neg).with_length(18, silent=True)
        loader = wds.WebLoader(samples, batch_size=4, num_workers=2, multiprocessing_context=start)
        return plain(list(loader))

    assert batches(webdataset, "fork") == batches(shardfeed.wds, method)


def test_workers_share_a_directory():
    write_shards(shardfeed.wds, "q/s-%d.tar")
    wds = shardfeed.wds
    samples = stages(wds, wds.DirectoryShardList("q/", poll=None, mode="unlink"))
    loader = torch.utils.data.DataLoader(samples, batch_size=None, num_workers=2)
    assert sorted(int(sample["cls"]) for sample in loader) == list(range(18))
    assert os.listdir("q") == []


def test_a_spec_has_the_same_sources(monkeypatch):
    monkeypatch.setenv("ALLOW_OBSOLETE", "1")
    with open("x.yaml", "w") as file:
        file.write("prefix: p/\nbuckets: b\ndatasets:\n- {name: a, shards: 'a{0..4}', choose: 5}\n")
        file.write("- {name: b, shards: ['b{0..3}', c], resample: 2}\n")
    theirs, ours = ([vars(each) for each in wds.shardspec("x.yaml").sources] for wds in BOTH)
    assert theirs == ours


@pytest.mark.parametrize("suffix", ["tar", "tar.gz", "tar.bz2", "tar.xz"])
def test_webdataset_reads_what_we_write(suffix):
    results = []
    for wds in BOTH:
        write_shards(wds, f"s-%d.{suffix}")
        with tarfile.open(f"s-0.{suffix}", f"r:{suffix[4:]}") as tar:
            samples = data(webdataset, f"s-{{0..3}}.{suffix}").decode("rgb8")
            results.append((tar.getnames(), plain(list(samples))))
    assert results[0] == results[1]


def described(default):
    if isinstance(default, list | tuple):
        return [described(each) for each in default]
    if isinstance(default, io.IOBase) or hasattr(default, "write"):
        return "a stream"
    return default.__name__ if callable(default) else default


def signature(it):
    parameters = inspect.signature(it).parameters.values()
    return [(each.name, each.kind, described(each.default)) for each in parameters]


def public_names(module):
    """What it defines, as opposed to what it imports."""
    for name, it in vars(module).items():
        home = getattr(it, "__module__", module.__name__) if callable(it) else module.__name__
        is_own = home == module.__name__ or (module is webdataset and home.startswith("webdataset"))
        if is_own and not name.startswith("_") and not isinstance(it, types.ModuleType):
            yield name, it


@pytest.mark.parametrize("module", ["", *MODULES])
def test_every_name_has_the_same_signature_or_is_left_out(module):
    theirs, ours = (importlib.import_module(f"{w.__name__}.{module}".rstrip(".")) for w in BOTH)
    left_out = _absent.NAMES.get(module, "").split()
    pairs = {n: (it, getattr(ours, n)) for n, it in public_names(theirs) if n not in left_out}
    for name, (one, other) in list(pairs.items()):
        for method in dir(one) if inspect.isclass(one) else ():
            home = getattr(getattr(one, method, None), "__module__", None) or ""
            if home.startswith("webdataset") and not method.startswith("_"):
                pairs[f"{name}.{method}"] = getattr(one, method), getattr(other, method)
    built_in = ("slice", "ObsoleteException")  # these have no signature
    compared = {n: pair for n, pair in pairs.items() if callable(pair[0]) and n not in built_in}
    expected, found = ({n: signature(pair[at]) for n, pair in compared.items()} for at in (0, 1))
    assert expected and found == expected


def test_instances_have_the_same_public_attributes():
    os.mkdir("q")
    makers = [
        lambda w: data(w, seed=1).with_epoch(3),
        lambda w: w.SimpleShardList(URLS, 1),
        lambda w: w.ResampledShards(URLS),
        lambda w: w.shardlists.DirectoryShardList("q/"),
        lambda w: w.RandomMix([]),
        lambda w: w.detshuffle(),
        lambda w: w.Decoder([], only="a"),
        lambda w: w.ShardWriter("o-%d.tar"),
    ]
    for make, name in itertools.chain(*([(m, n) for n in vars(m(webdataset))] for m in makers)):
        theirs, ours = (getattr(make(wds), name) for wds in BOTH)
        assert name in ("pipeline", "tarstream") or described(theirs) == described(ours), name
