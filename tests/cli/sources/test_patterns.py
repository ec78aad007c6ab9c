"""URL patterns."""

import os
import random
import subprocess

import pytest
from kit import keys, make_tar, run, shards, write


@pytest.mark.parametrize(
    "pattern, expected",
    [
        ("a{8..10}", "a8 a9 a10"),
        ("a{08..10}", "a08 a09 a10"),
        ("a{8..010}", "a008 a009 a010"),
        ("{3..1}", "3 2 1"),
        ("{0..10..5}", "0 5 10"),
        ("{-2..1}", "-2 -1 0 1"),
        ("{a..c}", "a b c"),
        ("a{,b}", "a ab"),
        ("{a/{0..1},b}", "a/0 a/1 b"),
        ("{a,b}{1..2}", "a1 a2 b1 b2"),
        ("a{x}", "a{x}"),
        ("a{}", "a{}"),
        (r"a\{1,2\}", "a{1,2}"),
        ("{0000...0002}", "{0000...0002}"),
        ("a::b{1,2}::", "a b1 b2"),
        ("http://[::1]:80/a.tar::b", "http://[::1]:80/a.tar b"),
        (
            "https://h/{1,2}.tar?x=1&s=a%2F*",
            "https://h/1.tar?x=1&s=a%2F* https://h/2.tar?x=1&s=a%2F*",
        ),
        (r"pipe:a\b{1,2}\,$X", r"pipe:a\b1,$X pipe:a\b2,$X"),
    ],
)
def test_a_pattern_expands(pattern, expected):
    assert shards(pattern) == expected.split()


def random_pattern(rng, depth):
    def number():
        return rng.choice(["", "", "-"]) + rng.choice(["", "", "0", "00"]) + str(rng.randint(1, 5))

    def part():
        kind = rng.randrange(6 if depth else 4)
        step = rng.choice(["", "", "..2", "..-3"])
        if kind == 0:
            return f"{{{number()}..{number()}{step}}}"
        if kind == 1:
            return f"{{{rng.choice('abcde')}..{rng.choice('abcde')}{step}}}"
        if kind < 4:
            return rng.choice(["x", "", "_y/", "{z}", r"\{", r"\,"])
        return "{" + ",".join(random_pattern(rng, depth - 1) for _ in range(2)) + "}"

    return "".join(part() for _ in range(rng.randint(1, 2)))


def test_braces_expand_as_in_bash():
    rng = random.Random(0)
    patterns = ["p" + random_pattern(rng, 2) for _ in range(150)]
    script = "".join(f"printf '%s\\n' {pattern}\n" for pattern in patterns)
    assert shards(*patterns) == subprocess.check_output(["bash", "-c", script], text=True).split()


@pytest.mark.parametrize("pattern, column", [("a{1,2", 2), ("ab}", 3), ("{{a,b}", 1)])
def test_unbalanced_braces_are_an_error_with_the_column(pattern, column):
    assert f"column {column}: unbalanced" in run("shards", pattern, status=2).err


def test_three_dots_get_a_hint_when_not_found():
    assert "two dots" in run("ls", "a-{0000...0002}.tar", status=1).err


def test_a_variable_is_the_prefixed_one_first_and_is_scanned_again():
    env = {"WDS_DATA": "${INNER}/{1,2}", "DATA": "wrong", "INNER": "in"}
    assert shards("${DATA}.tar", env=env) == ["in/1.tar", "in/2.tar"]
    chain = {f"V{i}": f"${{V{i + 1}}}" for i in range(9)}
    assert shards("${V0}", env={**chain, "V9": "end"}) == ["end"]


def test_an_unset_or_circular_variable_is_an_error():
    assert "neither WDS_NOPE nor NOPE" in run("shards", "${NOPE}/a", status=2).err
    assert "itself" in run("shards", "${A}", env={"A": "${A}${A}"}, status=2).err
    bomb = {f"V{i}": f"${{V{i + 1}}}" * 50 for i in range(8)}
    assert "expanding" in run("shards", "${V0}", env={**bomb, "V8": ""}, status=2).err


def test_wildcards_match_in_byte_order_and_must_match():
    for name in ["t-b.tar", "t-B.tar", "t-10.tar", "t-9.tar", "u-1.tar", ".t-hidden.tar"]:
        write(name, "")
    assert shards("{u,t}-*.tar") == ["u-1.tar", "t-10.tar", "t-9.tar", "t-B.tar", "t-b.tar"]
    assert shards("t-[0-9].ta?") == ["t-9.tar"]
    assert "v-*.tar: no file matches" in run("shards", "{t,v}-*.tar", status=1).err


def test_the_home_folder_is_taken_as_it_is(tmp_path):
    home = tmp_path / "h{a,b}[1]"
    write(home / "x.tar", "")
    assert shards("~/x.tar", "~/*.tar", env={"HOME": str(home)}) == [f"{home}/x.tar"] * 2


@pytest.mark.parametrize(
    "path", ["c#/s.tar", "a b.tar", "a:b.tar", "50%.tar", "a%20b", "x[1]?.tar"]
)
def test_a_plain_path_is_never_parsed_as_a_url(path):
    assert keys(make_tar(path, ["k.x"])) == ["k"]


def test_a_file_url_is_decoded():
    make_tar("a b.tar", ["k.x"])
    assert keys(f"file://{os.getcwd()}/a%20b.tar", "file:a%20b.tar") == ["k", "k"]


def test_a_file_named_like_a_command_is_not_run():
    make_tar("pipe:touch ran; cat a.tar", ["k.x"])
    assert keys("*.tar") == keys(".") == ["k"]
    assert not os.path.exists("ran")


def test_a_query_stays_out_of_messages():
    for source in ["zz://u:hunter2@h/a.tar?sig=hunter2", "zz://h/{a?sig=hunter2"]:
        done = subprocess.run([run("--version").args[0], "ls", source], capture_output=True)
        assert done.returncode and b"zz://" in done.stderr and b"hunter2" not in done.stderr


def test_a_billion_shards_are_split_and_shuffled_without_being_built():
    split = ["--rank", 999_999_998, "--world-size", 999_999_999]
    assert shards("{0..999999999}", *split) == ["999999998"]
    assert len(set(shards("{0..999999999}", "--shuffle", "window", "--limit", 50))) == 50


@pytest.mark.parametrize("pattern", ["{0..99999999999999999999}", "{0..99999}" * 9, "{a,b}" * 70])
def test_too_many_shards_is_a_quick_error(pattern):
    assert "`max-shards`" in run("shards", pattern, status=1).err


def test_deep_braces_are_an_error():
    assert "`max-brace-depth`" in run("shards", "{a," * 9999 + "}" * 9999, status=1).err


def test_a_directory_is_its_shards_sorted_and_looking_never_consumes():
    for name in ["b.tgz", "a.tar", "c.tar._done_", "._a.tar", "notes.txt", "d.tar/inner.tar"]:
        make_tar(f"dir/{name}", ["k.x"])
    before = sorted(os.listdir("dir"))
    assert shards("dir") == shards("dir/", "--mode", "unlink") == ["dir/a.tar", "dir/b.tgz"]
    assert shards("dir", "--pattern", "*.{txt,tgz}") == ["dir/b.tgz", "dir/notes.txt"]
    assert keys("dir") == ["k", "k"]
    assert sorted(os.listdir("dir")) == before


def test_archives_that_a_directory_leaves_out_are_reported():
    make_tar("dir/a.tar.gz", ["k.x"])
    assert "a.tar.gz" in run("shards", "dir", status=1).err
    make_tar("dir/b.tar", ["k.x"])
    assert "`pattern`" in run("shards", "dir").err
