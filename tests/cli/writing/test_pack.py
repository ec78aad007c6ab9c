"""shardfeed pack: how loose files become samples."""

import os
import shutil
import subprocess
import zipfile
from pathlib import Path

import pytest
from kit import (
    COMMAND,
    keys,
    make_tar,
    run,
    sample,
    samples,
    write,
)
from packing import contents, make_files, members


def test_files_that_share_a_key_become_a_sample():
    long = "d/" + "n" * 150
    make_files(
        "a.jpg",
        "a.JSON",
        "a-b.jpg",
        "d/a.jpg",
        "two words.txt",
        "字.txt",
        f"{long}.txt",
        "\udcff.txt",
    )
    assert "7 samples" in run("pack", "in", "-o", "out/s-%02d.tar", "--max-count", 3).err
    got = samples("out/s.json")
    assert got[0] == sample("a", {"jpg": b"a.jpg", "json": b"a.JSON"})
    assert [key for key, _ in got] == ["a", "a-b", "d/a", long, "two words", "字", "\udcff"]
    assert sorted(samples("out/s.json", "--shuffle", "global"), key=str) == sorted(got, key=str)
    listed = subprocess.run(["tar", "-tf", "out/s-00.tar"], capture_output=True, check=True)
    assert listed.stdout.split() == [b"a.jpg", b"a.json", b"a-b.jpg", b"d/a.jpg"]
    written = contents("out/*")
    run("index", "out", "-o", "out/s.json", "--reindex")
    assert contents("out/*") == written


def test_the_same_input_gives_the_same_bytes_and_a_seed_shuffles():
    names = [f"{i:03}.bin" for i in range(60)]
    make_files(*names)
    make_files(*reversed(names), folder="again")
    options = ["--shuffle", "--seed", 5, "--max-size", "20K"]
    run("pack", "in", "-o", "a/%d.tgz", *options, "--threads", 1)
    run("pack", "again", "-o", "b/%d.tgz", *options, "--threads", 4)
    assert contents("a/*") == contents("b/*") and len(contents("a/*")) == 5
    got = keys("a/dataset.json")
    assert got != sorted(got) == [name[:3] for name in names]


def test_class_folders_give_torchvisions_numbers_and_a_list_to_reuse():
    make_files("cat/1.JPEG", "cat-x/v1.2.jpg", "cat-x/v1.3.jpg", "ant/deep/1.png", "loose.jpg")
    err = run("pack", "in", "--class-folders", "-o", "t-%d.tar").err
    assert "'loose.jpg', are in no class's folder" in err and "become _" in err
    assert Path("t.classes.txt").read_text() == "ant\ncat\ncat-x\n"
    labels = {name: data for name, data in members("t-0.tar").items() if name.endswith("cls")}
    assert labels == {
        "ant/deep/1.cls": b"0",
        "cat/1.cls": b"1",
        "cat-x/v1_2.cls": b"2",
        "cat-x/v1_3.cls": b"2",
    }
    make_files("cat-x/9.jpg", folder="val")
    write("list.txt", "\ufeffant\r\ncat\r\ncat-x\r\n")
    run("pack", "val", "--classes", "list.txt", "-o", "v.tar")
    assert members("v.tar")["cat-x/9.cls"] == b"2"
    make_files("dog/9.jpg", folder="val")
    assert "'dog'" in run("pack", "val", "--classes", "list.txt", "-o", "w.tar", status=1).err


def test_whatever_is_left_out_or_may_be_split_is_reported():
    make_files("img.1.jpg", "img.2.jpg", "README", ".DS_Store", "__MACOSX/a.jpg")
    os.symlink(".", "in/loop")
    os.mkfifo("in/pipe.bin")
    err = run("pack", "in", "-o", "a.tar").err
    assert all(word in err for word in ["'README'", "'.DS_Store'", "'loop'", "`dots=key`"])
    assert keys("a.tar") == ["img"]
    assert "dots" not in run("pack", "in", "-o", "b.tar", "--dots", "key").err
    assert keys("b.tar") == ["img_1", "img_2"]


@pytest.mark.parametrize("fault", ["clash", "dangling"])
def test_a_bad_file_stops_it_and_leaves_nothing_or_follows_on_error(fault):
    make_files("a.jpg", "b.jpg", "z.jpg")
    make_files("z.JPG") if fault == "clash" else os.symlink("nowhere", "in/y.jpg")
    assert "in/" in run("pack", "in", "-o", "out/%d.tar", "--max-count", 1, status=1).err
    assert not contents("out/*")
    assert "skipped" in run("pack", "in", "-o", "out/%d.tar", "--on-error", "warn").err
    assert keys("out")[:2] == ["a", "b"]


def test_a_zips_names_are_composed_and_a_tars_are_not():
    with zipfile.ZipFile("a.zip", "w") as archive:
        archive.writestr("e\u0301.txt", "x")
    assert keys("a.zip") == ["\xe9"]
    assert keys(make_tar("a.tar", ["e\u0301.txt"])) == ["e\u0301"]


def test_names_that_differ_only_in_dots_are_not_merged():
    make_files("cat/a.b.jpg", "cat/a_b.png", "cat/c.d.jpg", "cat/c.d.txt")
    err = run("pack", "in", "--class-folders", "-o", "a.tar", status=1).err
    assert "in/cat/a.b.jpg" in err and "in/cat/a_b.png" in err
    run("pack", "in", "--class-folders", "-o", "a.tar", "--on-error", "warn")
    assert list(members("a.tar")) == ["cat/c_d.jpg", "cat/c_d.txt", "cat/c_d.cls"]


def test_empty_and_excluded_class_folders_keep_their_numbers():
    make_files("bee/1.jpg", "cat/1.jpg")
    os.mkdir("in/ant")
    err = run("pack", "in", "--class-folders", "--exclude", "^bee/", "-o", "a.tar").err
    assert "2 of the class folders, such as 'ant'" in err and "a.classes.txt" in err
    assert members("a.tar")["cat/1.cls"] == b"2"
    assert Path("a.classes.txt").read_text() == "ant\nbee\ncat\n"
    run("pack", "in", "--class-folders", "--rename", "^bee=ant", "-o", "b.tar")
    assert Path("b.classes.txt").read_text() == "ant\ncat\n"


def test_a_dangling_link_can_be_excluded():
    make_files("a.jpg")
    os.symlink("nowhere", "in/b.txt")
    assert "`exclude` it" in run("pack", "in", "-o", "-", status=1).err
    for option in [("--exclude", "^b"), ("--include", "jpg$")]:
        assert keys("-", stdin=run("pack", "in", "-o", "-", *option).stdout) == ["a"]


def test_an_unreadable_folder_can_be_excluded():
    make_files("a.jpg", "locked/b.jpg")
    without_powers = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"]
    program, *prefix = [*without_powers, COMMAND] if os.geteuid() == 0 else [COMMAND]
    if os.geteuid() == 0 and (
        not shutil.which(program) or subprocess.call([*without_powers, "true"])
    ):
        pytest.skip("root can read any folder")
    os.chmod("in/locked", 0)
    command = [*prefix, "pack", "in", "-o", "-"]
    assert "`exclude` it" in run(*command, "--include", "jpg$", program=program, status=1).err
    assert keys("-", stdin=run(*command, "--exclude", "^locked/", program=program).stdout) == ["a"]
    os.chmod("in/locked", 0o700)


@pytest.mark.parametrize("suffix", ["", "/"])
def test_class_folders_get_the_same_numbers_when_each_is_named(suffix):
    for path in "in/cat/a.jpg", "elsewhere/hound/b.jpg", "in/fox/c.jpg":
        write(path, "x")
    os.symlink("../elsewhere/hound", "in/dog")
    os.mkdir("in/emu")
    run("pack", "in", "--class-folders", "-o", "whole.tar")
    inputs = [f"in/{name}{suffix}" for name in ("cat", "dog", "emu", "fox")]
    assert "'emu'" in run("pack", *inputs, "--class-folders", "-o", "each.tar").err
    assert samples("each.tar") == samples("whole.tar")


def test_a_lone_table_may_be_named_by_a_file_url():
    write("lines.json", '{"text": "a"}\n{"text": "b"}\n')
    run("pack", Path("lines.json").resolve().as_uri(), "-o", "a.tar")
    assert len(keys("a.tar")) == 2


def test_overwriting_leaves_a_pipe_in_place():
    os.mkfifo("out.tar")
    write("in/a.txt", "x")
    assert "a device or a pipe" in run("pack", "in", "-o", "out.tar", "--overwrite", status=2).err
    assert Path("out.tar").is_fifo()
