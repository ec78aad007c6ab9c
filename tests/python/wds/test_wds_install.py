"""shardfeed.wds in webdataset's place, and the helpers of its cache, gopen, tenbin and utils."""

import io
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from kit import make_tar, run, tar_bytes, write

import shardfeed
import shardfeed.wds as wds
from shardfeed.wds import cache, tenbin, utils
from shardfeed.wds.gopen import Pipe, gopen_error, rewrite_url, set_options

PYTHON = os.environ.get("INTERPRETER", sys.executable)
PROGRAM = """
import multiprocessing, subprocess, sys
import webdataset.filters
from webdataset.gopen import gopen

def name():
    return webdataset.filters.__name__, webdataset.__version__

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(*name(), *pool.apply(name), *sys.argv[1:], webdataset.gopen is gopen, flush=True)
    subprocess.run([sys.executable, "-c", "import webdataset.utils as u; print(u.__name__)"])
"""


@pytest.mark.parametrize("target", ["folder/program.py", "-m folder.program"])
def test_a_program_and_its_children_get_our_modules(target):
    write("folder/program.py", PROGRAM)
    words = ["-m", "shardfeed.wds", "--version", "0.2.86", *target.split(), "--native", "-m"]
    printed = run(*words, program=PYTHON).out.split()
    names = ["shardfeed.wds.filters", "0.2.86"] * 2
    assert printed == [*names, "--native", "-m", "True", "shardfeed.wds.utils"]


def test_an_alias_made_by_hand_gives_the_same_modules():
    code = """import sys, shardfeed.wds as wds
sys.modules["webdataset"] = wds
from webdataset.gopen import gopen
from webdataset.filters import batched
import webdataset.utils
assert (gopen, batched, webdataset.utils) == (wds.gopen, wds.batched, sys.modules["shardfeed.wds.utils"])
"""  # noqa: E501
    run("-c", code, program=PYTHON)
    assert "use -m" in run("-m", "shardfeed.wds", "gone", program=PYTHON, status=2).err


@pytest.mark.filterwarnings("error")
def test_a_file_cache_downloads_once_and_keeps_only_tars(server):
    bodies = {"/a.tar": tar_bytes(["a.txt"]), "/b.tar": b"<html>"}
    asked, errors = [], []
    server.behave = lambda r: asked.append(r.path) or r.reply(200, bodies[r.path])
    opener = cache.FileCache("c", handler=lambda error: errors.append(error) or True)
    urls = [f"{server.url}/a.tar", f"{server.url}/b.tar"]
    samples = wds.DataPipeline(wds.SimpleShardList(urls), opener, wds.tarfile_samples)
    assert [sample["txt"] for sample in samples] == [b"a.txt"]
    asked.clear()
    assert [sample["__local_path__"] for sample in samples] == ["c/a.tar"]
    assert "/a.tar" not in asked and os.listdir("c") == ["a.tar"]
    assert "is not a tar" in str(errors[0])
    with pytest.raises(shardfeed.UsageError, match="not inside the cache"):
        cache.get_file_cached("../a.tar", cache_dir="c")


def test_a_failed_download_leaves_no_file_and_cleaning_deletes_the_oldest():
    with pytest.raises(OSError):
        cache.download("pipe:echo part; exit 3", "copy")
    assert not os.listdir()
    for age, name in enumerate("bca"):
        os.utime(write(f"c/{name}", "1234"), (age, age))
    cleaner = wds.LRUCleanup("c", 8, os.path.getmtime)
    cleaner.cleanup()
    assert sorted(os.listdir("c")) == ["a", "c"]
    cleaner.cache_size = 0
    cleaner.cleanup()  # within its interval
    assert len(os.listdir("c")) == 2


def test_a_pipe_reports_its_commands_failure_without_its_arguments():
    with Pipe(["sh", "-c", "cat >out"], mode="wb") as pipe:
        pipe.write(b"a\nb")
    assert Path("out").read_bytes() == b"a\nb"
    with pytest.raises(OSError, match="<Pipe sh>: exit 3;"):
        with Pipe(["sh", "-c", "exit 3 #secret"], mode="rb") as pipe:
            pipe.read()
    with Pipe("cat out; exit 3", shell=True, mode="rb") as pipe:
        assert set_options(pipe, ignore_errors=True)
        assert (pipe.readLine(), pipe.read()) == (b"a\n", b"b")
    with pytest.raises(ValueError, match="no gopen handler"):
        gopen_error("x://a")


@pytest.mark.parametrize("url, command", [("ais://b/a.tar", "ais"), ("sftp://h/a.tar", "curl")])
def test_schemes_that_the_library_lacks_run_their_command(url, command, monkeypatch):
    make_tar("a.tar", ["k.txt"])
    os.chmod(write(f"bin/{command}", '#!/bin/sh\necho "$@" >words; exec cat a.tar'), 0o755)
    monkeypatch.setenv("PATH", f"{os.getcwd()}/bin:{os.environ['PATH']}")
    assert [sample["txt"] for sample in wds.WebDataset(url, shardshuffle=False)] == [b"k.txt"]
    assert url in Path("words").read_text().split()


def test_htgs_reads_a_public_object(server):
    server.behave = lambda request: request.reply(200, request.path.encode())
    with wds.gopen("htgs://bucket/name") as file:
        assert file.read().endswith(b"/name")


def test_enforce_security_refuses_local_files_and_rewriting_but_not_local_shards(monkeypatch):
    make_tar("a.tar", ["k.txt"])
    monkeypatch.setenv("GOPEN_REWRITE", "b=c;x=pipe:cat a.tar #")
    assert [rewrite_url(url) for url in ("bb", "ab")] == ["cb", "ab"]
    monkeypatch.setattr(utils, "enforce_security", True)
    with pytest.raises(PermissionError, match="not rewritten"):
        list(wds.WebDataset("x.tar", shardshuffle=False))
    monkeypatch.delenv("GOPEN_REWRITE")
    with pytest.raises(ValueError, match="refuses local files"):
        wds.gopen("a.tar")
    assert len(list(wds.WebDataset("a.tar", shardshuffle=False))) == 1


def test_ten_data_has_labels_and_every_cut_is_noticed():
    arrays = [np.arange(6, dtype=">u4").reshape(2, 3), np.zeros((0, 2))]
    data = tenbin.encode_buffer(arrays, ["a", "é"])
    np.testing.assert_equal(tenbin.decode_buffer(data, infos=True), (arrays, ["a", "é"]))
    np.testing.assert_equal(tenbin.decode_buffer(data), arrays)
    with pytest.raises(shardfeed.FormatError, match="labels"):
        tenbin.decode_buffer(data, infos=["b"])
    for size in range(1, 80 + 16 + 24):  # to the end of the first array's data
        with pytest.raises(shardfeed.TruncatedError):
            tenbin.read(io.BytesIO(data[:size]))
    for at in 0, 15, 16, 39, 40:
        with pytest.raises(shardfeed.FormatError):
            tenbin.read(io.BytesIO(data[:at] + b"\x7f" + data[at + 1 :]))


def test_the_decorators_of_utils(monkeypatch):
    with pytest.warns(DeprecationWarning, match="function len. Reason: why"):
        assert utils.deprecated("why")(len)("ab") == 2
    with pytest.raises(utils.ObsoleteException, match="Reason: why"):
        utils.obsolete(reason="why")(len)("ab")
    monkeypatch.setenv("ALLOW_OBSOLETE", "1")
    assert utils.obsolete(len)("ab") == 2
    with pytest.raises(ValueError, match="illegal"):
        utils.safe_eval("a.b")
