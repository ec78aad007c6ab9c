"""shardfeed pack: how JSON Lines become samples."""

import gzip
import json
import lzma

import pytest
from kit import (
    keys,
    run,
    write,
)
from packing import make_files, members

LINES = (
    '\ufeff{"text": "é\\n", "id": 1}\r\n\n"bare"\n{"n": 99999999999999999999, "text": "big"}\n[1]'
)


@pytest.mark.parametrize("source", ["in", "in/c.jsonl", "c.jsonl.gz", "URL/c.jsonl.gz"])
def test_json_lines_become_text_samples(server, source):
    write("in/c.jsonl", LINES)
    write("c.jsonl.gz", gzip.compress(LINES.encode()))
    run("pack", source.replace("URL", server.url), "-o", "a.tar", "--shuffle")
    assert members("a.tar") == {
        "c/000000001.txt": "é\n".encode(),
        "c/000000001.json": b'{"id": 1}',
        "c/000000003.txt": b"bare",
        "c/000000004.txt": b"big",
        "c/000000004.json": b'{"n": 99999999999999999999}',
        "c/000000005.json": b"[1]",
    }


def test_a_bad_line_is_named():
    write("c.jsonl", '"a"\n{"text": oops}\n')
    assert "c.jsonl:2:" in run("pack", "c.jsonl", "-o", "a.tar", status=1).err


@pytest.mark.parametrize(
    "line, text, rest",
    [
        (
            '{"p":0.1,"text":"a","q":1.000000000000000000001}',
            "a",
            '{"p":0.1,"q":1.000000000000000000001}',
        ),
        ('{"k": 1, "k": 2e400 , "text": ""}', "", '{"k": 1, "k": 2e400}'),
        ('{"text": "a", "te\\u0078t": "b"}', "b", '{"text": "a"}'),
        ('{"text": "\\u0000\\/\\u00e9\\u5b57\\ud83d\\ude00"}', "\0/é字😀", "{}"),
        (
            '{"text": "a", "n": [NaN, -Infinity, {"text": "\\ud83d"}]}',
            "a",
            '{"n": [NaN, -Infinity, {"text": "\\ud83d"}]}',
        ),
        ('{"text": "\\ud83d!\\ude00"}', "\ufffd!\ufffd", "{}"),
    ],
)
def test_the_rest_of_a_line_keeps_its_bytes(line, text, rest):
    write("c.jsonl", line + "\r\n")
    err = run("pack", "c.jsonl", "-o", "a.tar").err
    assert members("a.tar") == {"c/000000001.txt": text.encode(), "c/000000001.json": rest.encode()}
    assert ("U+FFFD" in err) == ("\ufffd" in text)


def test_a_line_is_accepted_just_when_python_accepts_it():
    whole = b'{"a": [-0.5e+3, 10, true, null, NaN, {}, []], '
    whole += b'"text": "\\u00e9\\n\xc3\xa9", "b": {"c": ""}}'
    lines = [whole[:i] for i in range(1, len(whole))]
    for i in range(len(whole)):
        lines += [whole[:i] + bytes([c]) + whole[i + 1 :] for c in b'\0\t ",:0.e-\\]}[{x']
    write("c.jsonl", b"\n".join([*lines, b"[" * 100_000]))
    run("pack", "c.jsonl", "-o", "a.tar", "--on-error", "skip")
    got = members("a.tar")
    for number, line in enumerate(lines, 1):
        rest, text = (got.pop(f"c/{number:09}.{field}", None) for field in ["json", "txt"])
        try:
            expected = json.loads(line.decode())
        except ValueError:
            assert rest is None, line
            continue
        assert expected.pop("text", None) == (text and text.decode()), line
        assert json.dumps(json.loads(rest)) == json.dumps(expected), line
    assert not got


def test_a_text_field_that_is_absent_is_reported_once():
    write("c.jsonl", '{"text": "a"}\n{"text": "b"}\n')
    err = run("pack", "c.jsonl", "-o", "-", "--text-field", "txet").err
    assert "c.jsonl:1:" in err and err.count("no string 'txet'") == 1
    assert "no string" not in run("pack", "c.jsonl", "-o", "a.tar", "--text-field=").err
    assert members("a.tar")["c/000000002.json"] == b'{"text": "b"}'


def test_which_files_of_a_folder_are_lines():
    lines = b'"a"\n"b"\n'
    for name in ["c4.0-of-2.json.gz", "c4.1-of-2.json.gz", "x.meta.json.gz"]:
        write(f"in/{name}", gzip.compress(lines))
    write("in/q.ndjson.xz", lzma.compress(lines))
    write("in/train.jsonl", lines)
    make_files("train.jsonl.sha256", "notes.jsonl_old", "x.jpg")
    err = run("pack", "in", "-o", "a.tar").err
    assert (
        "'train.jsonl.sha256', are named after" in err
        and "'in/x.meta.json.gz', are named like" in err
    )
    assert list(members("a.tar")) == [
        *[f"c4_{part}-of-2/{line:09}.txt" for part in "01" for line in (1, 2)],
        "notes.jsonl_old",
        *[f"{name}/{line:09}.txt" for name in ["q", "train"] for line in (1, 2)],
        *["x.jpg", "x.meta.json.gz"],
    ]
    run("pack", "in/c4.0-of-2.json.gz", "-o", "b.tar")
    assert keys("b.tar") == ["c4_0-of-2/000000001", "c4_0-of-2/000000002"]
    write("in/train.jsonl.gz", gzip.compress(lines))
    err = run("pack", "in", "-o", "c.tar", status=1).err
    assert "'in/train.jsonl' and 'in/train.jsonl.gz' would get the same keys" in err
