"""shardfeed.wds: reading, errors, decoding and writing."""

import gzip
import io
import multiprocessing
import os
import pickle
import subprocess
import sys
import tarfile
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest
from kit import ROOT, entry, make_shards, make_tar, tar_bytes, write

import shardfeed
import shardfeed.wds as wds
from shardfeed.wds import _absent, autodecode


def dataset(urls, **how):
    return wds.WebDataset(urls, shardshuffle=False, **how)


def keys(samples):
    return [sample["__key__"] for sample in samples]


def test_a_sample_is_a_dict_of_bytes():
    make_tar("a.tar", ["x.JPG", "._x.jpg", "x.cls"])
    sample = {"__key__": "x", "__url__": "a.tar", "__local_path__": "a.tar"}
    assert list(dataset("a.tar")) == [sample | {"jpg": b"x.JPG", "cls": b"x.cls"}]
    assert "__local_path__" not in next(iter(dataset("pipe:cat a.tar")))


def test_each_sample_gets_its_own_first_alternative():
    names = ["0.png", "1.jpg", "1.png", "2.png", "3.txt", "4.png"]
    samples = dataset(make_tar("a.tar", names))
    found = list(samples.to_tuple("jpg;png", handler=wds.ignore_and_continue))
    assert found == [(b"0.png",), (b"1.jpg",), (b"2.png",), (b"4.png",)]
    with pytest.raises(ValueError, match="'3'.*txt"):
        list(samples.to_tuple("jpg;png"))


def test_epochs_lengths_and_repeats():
    everything = make_shards("s", [3])
    assert keys(dataset("s-0.tar").repeat(2)) == everything * 2
    assert keys(dataset("s-0.tar").with_epoch(4)) == (everything * 2)[:4]
    sized = dataset("s-0.tar").with_length(7, silent=True).listed(2)
    assert len(pickle.loads(pickle.dumps(sized))) == 7
    assert not hasattr(dataset("s-0.tar"), "__len__")
    assert list(dataset([], empty_check=False).repeat()) == []


def test_a_dataset_in_use_survives_fork_and_pickling():
    everything = make_shards("s", [100, 100])
    samples = dataset("s-{0..1}.tar").decode()
    begun = iter(samples)
    next(begun)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: sys.exit(keys(samples) != everything)
    )
    child.start()
    child.join()
    assert child.exitcode == 0
    assert keys(pickle.loads(pickle.dumps(samples))) == everything
    assert keys(begun) == everything[1:]


@pytest.fixture
def faulty():
    make_tar("twice.tar", ["0.a", "1.a", "1.a", "2.a", "3.a", "3.a", "4.a"])
    write("cut.tar", tar_bytes(["5.a", "6.a"], format=tarfile.USTAR_FORMAT)[:1600])
    return ["twice.tar", "absent.tar", "cut.tar", make_tar("good.tar", ["7.a"])]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("patience, given", [(0, "0"), (1, "02"), (2, "024"), (4, "02457")])
def test_every_error_reaches_the_handler_once_and_in_order(faulty, patience, given):
    seen = []
    samples = dataset(faulty, handler=lambda error: seen.append(error) or len(seen) <= patience)
    assert keys(samples) == list(given)
    places = ["twice.tar", "twice.tar", "absent.tar", "cut.tar"]
    assert [error.url for error in seen] == places[: patience + 1]


@pytest.mark.filterwarnings("error")
def test_many_errors_in_a_long_shard_all_reach_the_handler():
    names = [f"{n}.a" for n in range(1500) for _ in range(1 + (n % 5 == 4))]
    write("a.tgz", gzip.compress(tar_bytes(names, format=tarfile.USTAR_FORMAT), 1))
    story = []
    for sample in dataset("a.tgz", handler=lambda error: not story.append(error.member)):
        story.append(sample["__key__"])
    assert story == [f"{n}.a" if n % 5 == 4 else str(n) for n in range(1500)]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scheme", ["http", "command", "fifo"])
def test_a_shard_with_bad_samples_is_opened_once_and_each_error_has_its_type(server, scheme):
    # The library looks for a link's target with a request of its own.
    second = ["3.a", "3.a"] if scheme == "http" else [entry("3.a", tarfile.SYMTYPE, "/outside")]
    members = ["0.a", "1.a", "1.a", "2.a", *second, "4.a", "5.a", "6.a"]
    whole = tar_bytes(members, format=tarfile.USTAR_FORMAT)
    write("a.tar", whole[: whole.index(b"6.a") + 600])
    url = {"http": f"{server.url}/a.tar", "command": "pipe:echo >>opened; cat a.tar", "fifo": "f"}
    if scheme == "fifo":
        os.mkfifo("f")
        threading.Thread(target=write, args=("f", Path("a.tar").read_bytes())).start()
    story = []
    for sample in dataset(url[scheme], handler=lambda error: not story.append(type(error))):
        story.append(sample["__key__"])
    second_error = shardfeed.FormatError if scheme == "http" else shardfeed.UnsupportedError
    expected = ["0", shardfeed.FormatError, "2", second_error, "4", "5", shardfeed.TruncatedError]
    assert story == expected
    assert len(server.log) == (scheme == "http")
    assert scheme != "command" or Path("opened").read_text() == "\n"


def test_the_five_handlers(faulty):
    with pytest.raises(shardfeed.FormatError, match="duplicate"):
        list(dataset(faulty))
    assert keys(dataset(faulty, handler=wds.ignore_and_continue)) == list("02457")
    assert keys(dataset(faulty, handler=wds.ignore_and_stop)) == ["0"]
    for handler, count in (wds.warn_and_continue, 4), (wds.warn_and_stop, 1):
        with pytest.warns(shardfeed.DataWarning) as caught:
            list(dataset(faulty, handler=handler))
        assert len(caught) == count


@pytest.mark.parametrize("resampled", [False, True])
def test_an_endless_stream_of_failures_is_an_error(resampled):
    how = {"handler": wds.ignore_and_continue, "empty_check": False, "resampled": resampled}
    with pytest.raises(shardfeed.EmptyError, match="no sample"):
        list(dataset("absent-{0..3}.tar", **how).repeat())


def test_files_are_renamed_then_selected_then_grouped():
    make_tar("a.tar", ["in/0.a", "out/0.b", "out/0.c"])
    how = {"rename_files": os.path.basename, "select_files": lambda name: name != "0.c"}
    (sample,) = dataset("a.tar", **how)
    assert (sample["__key__"], sample["a"], sample["b"]) == ("0", b"in/0.a", b"out/0.b")
    assert "c" not in sample


def test_a_registered_scheme_is_read_and_written(monkeypatch):
    monkeypatch.setitem(wds.gopen_schemes, "own", lambda url, mode, _: open(url[6:], mode))
    with wds.TarWriter("own://a.tar") as sink:
        sink.write({"__key__": "k", "txt": "x"})
    assert list(dataset("own://a.tar")) == [{"__key__": "k", "__url__": "own://a.tar", "txt": b"x"}]


def test_the_cache_spares_a_second_download():
    everything = make_shards("s", [2])
    os.mkdir("cache")
    samples = dataset("pipe:cat s-0.tar", cache_dir="cache", cache_size=1e9)
    assert keys(samples) == everything
    os.unlink("s-0.tar")
    assert keys(samples) == everything


def test_gopen_reads_and_writes_commands(monkeypatch):
    with wds.gopen("pipe:cat > x", "wb") as file:
        file.write(b"data")
    for url in "x", "pipe:cat x", f"file://{os.getcwd()}/x":
        with wds.gopen(url) as file:
            assert file.read() == b"data"
    monkeypatch.setattr(wds.utils, "enforce_security", True)
    with pytest.raises(PermissionError):
        list(dataset("pipe:cat x"))


def test_values_come_back_as_they_were_written():
    pixels = np.arange(18, dtype="uint8").reshape(2, 3, 3)
    values = {"cls": 3, "txt.gz": "é", "json": {"a": [1]}, "png": pixels, "npy": pixels / 2}
    values |= {"text.npy": np.array(["a"]), "npz": {"a": pixels}, "ten": [pixels], "bin": b""}
    with wds.TarWriter("a.tar") as sink:
        sink.write({"__key__": "k", **values})
    (sample,) = dataset("a.tar").decode("rgb8")
    np.testing.assert_equal({name: sample[name] for name in values}, values)
    assert sample["npy"].flags.writeable and sample["png"].flags.writeable


def test_a_decoding_error_names_the_field_and_follows_the_handler():
    samples = dataset(make_tar("a.tar", [("0.cls", b"x"), ("1.cls", b"1")]))
    assert keys(samples.decode(handler=wds.ignore_and_continue)) == ["1"]
    with pytest.raises(wds.DecodingError, match="a.tar: sample '0': cannot decode 'cls'") as error:
        list(samples.decode())
    assert pickle.loads(pickle.dumps(error.value)).k == "cls"


def test_pickles_load_only_on_request(monkeypatch):
    samples = dataset(make_tar("a.tar", [("0.pyd", pickle.dumps({1}))]))
    asked = samples.decode(wds.handle_extension("pyd", autodecode.unpickle_loads))
    assert next(iter(asked))["pyd"] == {1}
    for unasked in samples.decode(), samples.xdecode():
        with pytest.raises((wds.DecodingError, ValueError), match="WDS_ALLOW_PICKLE"):
            list(unasked)
    monkeypatch.setenv("WDS_ALLOW_PICKLE", "1")
    assert next(iter(samples.decode()))["pyd"] == {1}
    monkeypatch.setenv("WDS_SECURE", "1")
    for refused in asked, samples.decode():
        with pytest.raises(wds.DecodingError, match="WDS_SECURE"):
            list(refused)


@pytest.mark.parametrize(
    "name, compress, start",
    [("50%.tar", None, b"k."), ("a.tgz", None, b"\x1f\x8b"), ("a", "bz2", b"BZ")]
    + [("a.gz", False, b"k."), ("a.tar.zst", None, b"\x28\xb5")],
)
def test_compression_follows_the_name_unless_it_is_given(name, compress, start):
    with wds.TarWriter(name, compress=compress) as sink:
        assert sink.write({"__key__": "k", "TXT": "abc"}) == 3
        assert not os.path.exists(name)
    with open(name, "rb") as file:
        assert file.read(2) == start
    assert next(iter(dataset(name)))["txt"] == b"abc"


def test_an_open_file_an_empty_shard_and_a_forgotten_close():
    with wds.TarWriter(file := io.BytesIO(), compress=True) as sink:
        sink.write({"__key__": "k", "txt": "x"})
    assert gzip.decompress(file.getvalue()).startswith(b"k.txt")
    wds.TarWriter("empty.tgz").close()
    assert list(dataset("empty.tgz", empty_check=False)) == []
    wds.TarWriter("forgotten.tar").write({"__key__": "k", "txt": "x"})
    assert keys(dataset("forgotten.tar")) == ["k"]


def test_a_writer_that_is_open_at_exit_loses_nothing():
    script = "import shardfeed.wds as w; s = w.TarWriter('a', compress=True)\n"
    script += "s.write({'__key__': 'k', 'txt': 'x'})"
    subprocess.run([sys.executable, "-c", script], check=True)
    assert keys(dataset("a")) == ["k"]


def test_a_sample_that_would_not_read_back_is_refused():
    with wds.TarWriter("a.tar") as sink:
        for bad in {"txt": "x"}, {"__key__": "a.b", "txt": "x"}, {"__key__": "a", "what": 1}:
            with pytest.raises(ValueError):
                sink.write(bad)
        sink.write({"__key__": "k", "txt": "x"})
    assert keys(dataset("a.tar")) == ["k"]


def test_shards_roll_over_and_are_whole_when_posted():
    posted = []

    def post(name):
        posted.append((name, keys(dataset(name))))

    with wds.ShardWriter("o-%02d.tar", maxcount=2, start_shard=4, post=post, verbose=0) as sink:
        for key in "abc":
            sink.write({"__key__": key, "cls": 1})
    assert posted == [("o-04.tar", ["a", "b"]), ("o-05.tar", ["c"])]


def test_what_is_left_out_points_to_a_page_that_lists_it():
    page = (ROOT / _absent.PAGE).read_text()
    for module, names in _absent.NAMES.items():
        for name in names.split():
            with pytest.raises(shardfeed.UnsupportedError, match="migration.md"):
                exec(f"from {f'shardfeed.wds.{module}'.rstrip('.')} import {name}")
            assert f"`{name}`" in page
    assert not hasattr(wds, "nonsense")


def test_importing_it_imports_no_framework():
    script = "import sys, shardfeed.wds; print({'torch', 'PIL', 'yaml'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_a_cached_shard_is_read_in_place(monkeypatch):
    make_shards("s", [3])
    os.mkdir("cache")
    monkeypatch.setattr(tempfile, "tempdir", "no such folder")
    stages = wds.SimpleShardList("s-0.tar"), wds.cached_tarfile_to_samples(cache_dir="cache")
    assert len(list(wds.DataPipeline(*stages))) == 3
