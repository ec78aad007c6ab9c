"""shardfeed check, preview, bench's verdict, and the generated manual."""

import base64
import gzip
import html.parser
import json
import os
import subprocess
import tarfile
from pathlib import Path

import numpy as np
from kit import counters, index, make_shards, make_tar, run, tar_bytes, write
from pictures import error_between, forms, opened, photograph, saved


def check(*args, status=0):
    return json.loads(run("check", "--json", *args, status=status).out)


def test_a_valid_dataset_gets_a_summary():
    make_tar("a.tar", [("0.cls", b"1"), ("0.bin", bytes(10)), ("1.cls", b"22"), ("1.bin", b"")])
    make_tar("b.tar", [("2.cls", b"333"), ("2.bin", bytes(4))])
    assert check(index("*.tar")) == {
        **{"problems": [], "errors": 0, "warnings": 0, "shards": 2, "samples": 3, "bytes": 20},
        **{"fewest_samples": 1, "most_samples": 2},
        "fields": {
            "cls": {"samples": 3, "bytes": 6, "smallest": 1, "largest": 3},
            "bin": {"samples": 3, "bytes": 14, "smallest": 0, "largest": 10},
        },
    }
    assert "3 samples, 20 B, in 2 shards of 1 to 2" in run("check", ".").out


def test_every_problem_is_reported_with_its_location():
    def tar(*names):
        return tar_bytes([(name, b"1") for name in names], format=tarfile.USTAR_FORMAT)

    sound = tar(*[f"{i}.cls" for i in range(5)])
    write("0.tar", tar("a.cls", "a.cls", "b.cls", "c.cls", "c.cls"))
    write("2.tar", sound[:2600])
    write("3.tar", sound[:1024] + b"X" + sound[1025:])
    write("4.tar", gzip.compress(sound)[:-8] + bytes(8))
    write("5.tar", tar("a.cls", "b.cls", "a.cls"))
    write("6.tar", tar("a.cls", "a.txt", "v1.2.cls"))
    write("7.tar", tar())
    report = check("{0..7}.tar", "--threads", 3, status=1)
    found = [(p["severity"], p["url"], p["offset"], p["member"]) for p in report["problems"]]
    assert found[:5] == [
        ("error", "0.tar", 1024, "a.cls"),
        ("error", "0.tar", 4096, "c.cls"),
        ("error", "1.tar", None, None),
        ("error", "2.tar", 2600, "2.cls"),
        ("error", "3.tar", 1024, None),
    ]
    assert [each[:2] for each in found[5:8]] == [
        ("error", "4.tar"),
        ("error", "5.tar"),
        ("warning", "7.tar"),
    ]
    assert found[8:] == [
        ("warning", "6.tar", 2048, "v1"),
        ("warning", "6.tar", 0, "a"),
        ("warning", "6.tar", 2048, "v1"),
    ]
    assert "`dots=key`" in report["problems"][-1]["message"]
    assert all(";" in problem["message"] for problem in report["problems"])
    assert (report["errors"], report["warnings"]) == (7, 4)


def test_a_gap_under_a_wildcard_and_stale_indexes_are_found():
    make_shards("s", [2, 2, 2, 2])
    index("s-*.tar")
    os.remove("s-1.tar")
    make_tar("s-2.tar", ["0.cls", "1.cls", "2.cls"], format=tarfile.USTAR_FORMAT)
    make_tar("s-3.tar", [("0.cls", b"x" * 2000), "1.cls"], format=tarfile.USTAR_FORMAT)
    messages = [problem["message"] for problem in check("s-*.tar", status=1)["problems"]]
    assert "numbered 1 to 1 are missing" in messages[0] and "s-3.tar.idx" in messages[2]
    assert "the manifest says 2" in check("m.json", status=1)["problems"][1]["message"]


def test_with_decode_each_field_that_fails_is_reported():
    make_tar(
        "a.tar",
        [
            ("0.jpg", forms()["jpeg"][:-99]),
            ("0.cls", b"x"),
            ("1.jpg", forms()["png"]),
            ("1.cls", b"1"),
        ],
    )
    assert not check("a.tar")["problems"]
    assert [p["kind"] for p in check("a.tar", "--decode", status=1)["problems"]] == [
        "truncated",
        "format",
    ]


class Page(html.parser.HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.images, self.text = set(), [], ""
        self.feed(Path(path).read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.images += [base64.b64decode(v.split(",")[1]) for n, v in attributes if n == "src"]

    def handle_data(self, data):
        self.text += data


def test_a_preview_shows_what_the_model_will_see_and_escapes_its_captions():
    pictures = [photograph(i, 40, 40) for i in range(4)]
    caption = "<script>alert('&')</script>"
    members = [(f"<b{i}>.png", saved(picture, "PNG")) for i, picture in enumerate(pictures)]
    make_tar("a.tar", [*members, ("<b3>.txt", caption.encode()), ("<b3>.cls", b"417")])
    for options in [
        [],
        ["--image", "eval:40", "--image-dtype", "float32", "--image-layout", "chw"],
    ]:
        run("preview", "a.tar", "-o", "a.png", *options)
        sheet = np.asarray(opened(Path("a.png").read_bytes()))
        assert sheet.shape == (92, 92, 3) and error_between(sheet[48:88, 4:44], pictures[2]) == 0
    run("preview", "a.tar", "-o", "a.html")
    page = Page("a.html")
    assert [error_between(opened(a), b) for a, b in zip(page.images, pictures, strict=True)] == [
        0
    ] * 4
    assert all(word in page.text for word in [caption, "<b2>", "417"]) and "script" not in page.tags
    make_shards("s", [1])
    assert (
        ".html" in run("preview", "s-0.tar", "-o", "b.png", status=1).err
        and not Path("b.png").exists()
    )


def test_bench_names_a_limit_and_an_option(server):
    make_shards("s", [3])
    server.behave = lambda request: (server.stopping.wait(0.5), request.serve())
    slow = counters(f"{server.url}/s-0.tar")
    assert slow["limit"] == "network" and "--connections" in slow["advice"]
    assert "The limit is " in run("bench", "s-0.tar", "--step-ms", 1).out


def test_the_manual_and_the_completion_come_from_the_tables():
    options = {word for word in run("help", "options").out.split() if word.startswith("--")}
    manual = run("help", "man").out
    assert all(each.replace("-", "\\-") in manual for each in options - {"--no-NAME."})
    write("complete.sh", run("help", "completion").out)

    def complete(*words):
        script = '. ./complete.sh; COMP_WORDS=(x "$@"); COMP_CWORD=$#; _shardfeed; '
        script += 'echo "${COMPREPLY[@]}"'
        return subprocess.check_output(["bash", "-c", script, "-", *words], text=True).split()

    assert complete("p") == ["pack", "preview", "plan"]
    assert complete("pack", "--class") == ["--class-folders", "--classes"]
    assert complete("ls", "a.tar", "--on-error", "") == ["fail", "warn", "skip"]
    assert "did you mean 'preview'" in run("preveiw", status=2).err


def test_members_that_belong_to_no_sample_are_counted():
    make_tar("a.tar", ["a.txt", "a.bin", "README", "b", ".c.txt", "d.txt", "LICENSE"])
    counts = "3 with no extension or a name like __meta__, and 1 hidden"
    (problem,) = check("a.tar", "--exclude", "bin$")["problems"]
    assert problem["url"] == "a.tar" and counts in problem["message"]
    assert counts in run("cat", "a.tar", "--exclude", "bin$", "-o", "-").err
    assert "and 1 hidden" in run("cat", index("a.tar"), "-o", "-").err


def test_a_check_says_what_its_options_keep_it_from_comparing():
    make_tar("a.tar", ["0.txt", "1.txt"])
    (problem,) = check(index("a.tar"), "--exclude", "^1")["problems"]
    assert problem["severity"] == "warning" and "1 shards were not compared" in problem["message"]
    make_tar("a.tar", [("0.txt", bytes(20000)), "1.txt"])
    problems = check("m.json", "--exclude", "^1", status=1)["problems"]
    assert "bytes, but the manifest says 10240" in problems[0]["message"]
    assert "leave out `sort`" in run("check", "a.tar", "--sort", status=2).err
    assert "--sort" not in run("check", "--help").out and "--sort" in run("cat", "--help").out
