"""How members become samples."""

import gzip
import os
import pty
import tarfile

import pytest
from kit import (
    counters,
    entry,
    finish,
    keys,
    make_tar,
    run,
    sample,
    samples,
    start,
    tar_bytes,
    write,
)


def listing(members, *options):
    return run("ls", make_tar("a.tar", members), *options).out


@pytest.mark.parametrize(
    "name, key, field",
    [
        ("p/22.0/1.1.png", "p/22.0/1", "1.png"),
        ("./a.JPG", "./a", "jpg"),
        ("a._meta", "a", "_meta"),
        ("a.", "a", ""),
        ("Ä.ÄB.Long-Name", "Ä", "äb.long-name"),
        ("__x__.txt", "__x__", "txt"),
        ("d/__m__/y.z", "d/__m__/y", "z"),
        (".hidden/a.b", ".hidden/a", "b"),
    ],
)
def test_the_key_ends_at_the_first_dot_of_the_last_component(name, key, field):
    assert samples(make_tar("a.tar", [(name, b"x")])) == [sample(key, {field: b"x"})]


def test_other_members_are_passed_over_and_never_split_a_sample():
    others = [entry("d.x", tarfile.DIRTYPE), entry("tty.0", tarfile.CHRTYPE)]
    others += [
        entry("f.o", tarfile.FIFOTYPE),
        "README",
        "p.1/README",
        "__info__",
        "__meta__/x.json",
    ]
    hidden = ["d/._a.jpg", "d/.DS_Store", "__MACOSX/d/a.jpg", "./__MACOSX/b.c", ".x.y"]
    assert listing(["d/a.jpg", *others, *hidden, "d/a.cls"]) == "d/a\tjpg,cls\n"
    counted = counters("a.tar")
    assert (counted["hidden_members"], counted["other_members"]) == (5, 4)


def test_a_shard_whose_files_make_no_sample_is_reported():
    assert "KEY.EXTENSION" in run("ls", make_tar("a.tar", ["one", "two"])).err


def test_an_empty_member_is_a_field_and_samples_may_differ():
    make_tar("a.tar", [("a.x", b""), ("b.y", b"1"), ("b.z", b"22")])
    assert samples("a.tar") == [sample("a", {"x": b""}), sample("b", {"y": b"1", "z": b"22"})]


def test_fields_choose_and_order_with_the_first_alternative_winning():
    members = ["a.cls", "a.png", "a.jpg", "a.json", "b.png", "b.cls"]
    assert listing(members, "--fields", "jpg;png,cls") == "a\tjpg,cls\nb\tpng,cls\n"
    assert listing(members, "--fields", " .CLS , png ") == "a\tcls,png\nb\tcls,png\n"


def test_an_absent_field_is_an_error_that_lists_those_present():
    make_tar("a.tar", ["a.jpg", "b.txt", "b.json", "c.png"])
    done = run("ls", "a.tar", "--fields", "jpg;png", status=1)
    assert done.out == "a\tjpg\n"
    assert (
        "a.tar: offset 2048: 'b': this sample has no field 'jpg;png', only: txt, json" in done.err
    )
    assert keys("a.tar", "--fields", "jpg;png", "--on-error", "skip") == ["a", "c"]


@pytest.mark.parametrize("between", [["a.json"], [f"a.{i}.frame" for i in range(300)]])
@pytest.mark.parametrize("again", ["a.jpg", "a.JPG"])
def test_a_duplicate_field_is_an_error_on_that_sample(between, again):
    make_tar("a.tar", ["0.x", "a.jpg", *between, again, "a.more", "b.x"])
    assert f"'{again}': duplicate field 'jpg'" in run("ls", "a.tar", status=1).err
    assert keys("a.tar", "--on-error", "warn") == ["0", "b"]


def test_a_sample_never_spans_shards():
    assert keys(make_tar("a.tar", ["x.jpg"]), make_tar("b.tar", ["x.jpg"])) == ["x", "x"]


@pytest.mark.parametrize("count", [2, 3000])
def test_keys_that_come_back_are_separate_samples_with_one_warning(count):
    done = run("ls", make_tar("a.tar", [f"{i}.{f}" for f in "ab" for i in range(count)]))
    assert len(done.out.splitlines()) == 2 * count
    assert done.err.count("\n") == 1
    assert "'0' came back" in done.err and "sorted" in done.err


def test_keys_in_any_order_are_no_cause_for_a_warning():
    assert not run("ls", make_tar("a.tar", [f"{i * 7919 % 3001}.a" for i in range(3001)])).err


LINKED = [
    ("d/a.jpg", b"A" * 5000),
    ("blobs/1", b"one"),
    entry("d/b.jpg", tarfile.LNKTYPE, "./d/a.jpg"),
    entry("d/b.txt", tarfile.SYMTYPE, "../blobs/1"),
    entry("e/c.jpg", tarfile.SYMTYPE, "../d/./b.jpg"),
    ("blobs/1", b"newer"),
    entry("e/c.txt", tarfile.LNKTYPE, "blobs/1"),
]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_link_gives_the_bytes_of_an_earlier_member(pack):
    assert samples(write("a.tar", pack(tar_bytes(LINKED)))) == [
        sample("d/a", {"jpg": b"A" * 5000}),
        sample("d/b", {"jpg": b"A" * 5000, "txt": b"one"}),
        sample("e/c", {"jpg": b"A" * 5000, "txt": b"newer"}),
    ]


@pytest.mark.parametrize("source", ["-", "pipe:cat a.tar"])
def test_a_link_in_a_pipe_is_an_error(source):
    make_tar("a.tar", LINKED)
    done = run("ls", source, stdin=tar_bytes(LINKED), status=1)
    assert "'d/b.jpg': this is a link" in done.err and "--hard-dereference" in done.err


@pytest.mark.parametrize("target", ["outside.txt", "../a.txt", "/a.txt", "b.txt", "c.txt"])
def test_a_link_that_leaves_the_shard_is_an_error(target):
    write("outside.txt", "never read")
    make_tar("a.tar", ["a.txt", "b.cls", entry("b.txt", tarfile.SYMTYPE, target), "c.txt"])
    assert f"link to '{target}'" in run("ls", "a.tar", status=1).err
    assert keys("a.tar", "--on-error", "skip") == ["a", "c"]


ODD_KEYS = ["k" * 300, "日本語/" * 40 + "x", "bad\udcff", 'q"\\', "\x1b[2J", "a\u202eb"]


@pytest.mark.parametrize("format", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_names_are_kept_byte_for_byte(format):
    make_tar("a.tar", [f"{key}.x" for key in ODD_KEYS], format=format)
    assert keys("a.tar") == ODD_KEYS
    assert [key for key, _ in samples("a.tar")] == ODD_KEYS
    run("ls", "a.tar", "--json").stdout.decode("utf-8")


def test_a_sample_stays_on_its_line():
    assert listing(["a\nb\tc.x"]) == "a\\x0ab\\x09c\tx\n"


def test_names_are_escaped_on_a_terminal_and_in_messages():
    make_tar("a.tar", ["\x1b[2J\udcff.x", "\x1b[2J.y", "\x1b[2J.y"])
    ours, theirs = pty.openpty()
    finish(start("ls", "a.tar", stdout=theirs, stderr=theirs), status=1)
    os.close(theirs)
    shown = os.read(ours, 4096)
    os.close(ours)
    assert b"\\x1b[2J\\xff\tx" in shown and b"\x1b" not in shown


def test_members_are_renamed_and_then_included_or_excluded():
    members = ["img/1.jpeg", "txt/1.txt", "txt/1.tmp", "img/2.jpeg", "é\udcff/3.jpeg"]
    rules = ["--rename", r"\.jpeg$=.jpg", "--rename", r"^(?=\w{3}/)\w+/(\d)=n$1"]
    assert listing(members, *rules) == "n1\tjpg,txt,tmp\nn2\tjpg\né\udcff/3\tjpg\n"
    choices = ["--include", "jpg$", "--include", r"\.t", "--exclude", "tmp|^é"]
    assert listing(members, *rules, *choices) == "n1\tjpg,txt\nn2\tjpg\n"


@pytest.mark.parametrize(
    "option, value, words",
    [
        ("include", "*.jpg", "regular expression"),
        ("exclude", "a(b", "column 3"),
        ("rename", "a", "REGEX=TEXT"),
        ("rename", "a=$9", "`rename`"),
        ("fields", "a,,b", "empty name"),
        ("fields", "a,A", "twice"),
    ],
)
def test_a_bad_rule_is_a_usage_error(option, value, words):
    assert words in run("ls", make_tar("a.tar", ["a.x"]), f"--{option}", value, status=2).err


@pytest.mark.parametrize(
    "option, enough, members",
    [
        ("max-name-length", 302, ["k" * 300 + ".x"]),
        ("max-member-size", 900, [("a.x", bytes(900))]),
        ("max-sample-size", 20, [("a.x", bytes(10)), ("a.y", bytes(10))]),
        ("max-fields", 3, ["a.x", "a.y", "a.z"]),
    ],
)
def test_each_limit_is_exact_and_names_its_option(option, enough, members):
    assert len(keys(make_tar("a.tar", members), f"--{option}", enough)) == 1
    assert f"`{option}`" in run("ls", "a.tar", f"--{option}", enough - 1, status=1).err
