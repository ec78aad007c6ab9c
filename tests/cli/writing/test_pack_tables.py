"""pack with several inputs, CSV, and lists of numbers."""

import csv
import gzip
import io
import json
import os
import tarfile

import numpy as np
import pytest
from kit import keys, run, write


def pack(*args, **how):
    done = run("pack", *args, "-o", "-", **how)
    if not done.returncode:
        with tarfile.open(fileobj=io.BytesIO(done.stdout)) as tar:
            done.members = {each.name: tar.extractfile(each).read() for each in tar}
    return done


def test_patterns_and_several_inputs_get_distinct_keys():
    for name in ("d/en/a.jsonl", "d/fr/a.jsonl", "d/fr/b.jsonl"):
        write(name, '"text"\n')
    names = ["en/a/000000001.txt", "fr/a/000000001.txt", "fr/b/000000001.txt"]
    for inputs in (["d/*/*.jsonl"], ["d/{en,fr}"], ["d/en/a.jsonl", os.path.abspath("d/fr")]):
        assert list(pack(*inputs).members) == names
    write("p/a.jpg", b"j")
    write("p/a.txt", b"t")
    assert pack("p/a.*").members == {"a.jpg": b"j", "a.txt": b"t"}
    assert "no file matches" in pack("d/*.jsonl", status=1).err
    assert "same keys" in pack("d/en/a.jsonl", "d/en/*", status=1).err


ROWS = [["id", "text", "note"], ["007", 'a, "b";\nc', "é"], ["1e3", "\\", ""]]


@pytest.mark.parametrize(
    "name, delimiter, ending, start",
    [
        ("t.csv", ",", "\n", ""),
        ("t.CSV", ",", "\r\n", "\ufeff"),
        ("t.csv", ";", "\r\n", "sep=;\r\n"),
        ("t.csv.gz", ";", "\r\n", ""),
        ("t.tsv", "\t", "\n", "\n"),
    ],
)
def test_each_row_of_a_csv_is_a_sample_and_its_cells_stay_text(name, delimiter, ending, start):
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter, lineterminator=ending).writerows([*ROWS, ["", "", ""]])
    data = (start + text.getvalue()).encode()
    write(f"d/{name}", gzip.compress(data) if name.endswith("gz") else data)
    done = pack("d")
    assert "warning" not in done.err
    values = list(done.members.values())
    assert [each.decode() for each in values[::2]] == [row[1] for row in ROWS[1:]]
    assert list(map(json.loads, values[1::2])) == [
        {"id": "007", "note": "é"},
        {"id": "1e3", "note": ""},
    ]


@pytest.mark.parametrize(
    "data, message",
    [
        (b"text\ra\rb,c", "t.csv:3:1: this row has 2 cells"),
        (b'text\r\n"a\r\nb"\r\n"c\r\nd', "t.csv:4:1: a quote in this row is never closed"),
        (b"text\ncaf\xe9", "not UTF-8"),
        (b"a,a\n1,2", "two columns are named 'a'"),
    ],
)
def test_a_bad_row_is_located(data, message):
    assert message in pack(write("t.csv", data), status=1).err


def test_a_table_stays_whole_as_a_field_in_a_class_or_on_request():
    write("d/cat/a.csv", "1,2\n3,4\n")
    assert list(pack("d", "--tables", "files").members) == ["cat/a.csv"]
    assert list(pack("d", "--class-folders").members) == ["cat/a.csv", "cat/a.cls"]
    write("d/cat/a.jpg", b"")
    assert list(pack("d").members) == ["cat/a.csv", "cat/a.jpg"]


def test_parquet_is_named_and_json_lines_are_found_under_the_name_json():
    write("d/lines.json", '{"text": "a"}\r\n{"text": "b"}')
    write("d/one.json", '{"a": {}\n}')
    assert [name for name in pack("d").members if "json" in name][1:] == [
        "lines/000000002.json",
        "one.json",
    ]
    write("d/part.parquet", b"PAR1")
    assert "part.parquet: this is a Parquet table" in pack("d", status=1).err


def test_a_list_of_numbers_becomes_an_array():
    write("a.jsonl", '{"ids": [1, 65535], "n": 1, "v": [[0.5], [2]]}\n')
    one = pack("a.jsonl", "--array-field", "ids:uint16")
    array = np.load(io.BytesIO(one.members["a/000000001.npy"]))
    assert (array.dtype, array.tolist()) == (np.uint16, [1, 65535]) and "warning" not in one.err
    two = pack("a.jsonl", "--array-field", "v", "--array-field", "ids").members
    assert np.load(io.BytesIO(two["a/000000001.v.npy"])).tolist() == [[0.5], [2]]
    assert np.load(io.BytesIO(two["a/000000001.ids.npy"])).dtype == np.int64
    assert two["a/000000001.json"] == b'{"n": 1}'
    cell = pack(write("b.csv", 'ids\n"[3, 4]"'), "--array-field", "ids").members
    assert np.load(io.BytesIO(cell["b/000000002.npy"])).tolist() == [3, 4]
    assert "int8 cannot hold 65535" in pack("a.jsonl", "--array-field", "ids:int8", status=1).err
    assert "no member 'x'" in pack("a.jsonl", "--array-field", "x", status=1).err


def test_pack_adds_to_a_dataset_or_feeds_a_replay_buffer():
    for name in "ab":
        run("pack", write(f"{name}.jsonl", '"t"'), "-o", "d/s-%d.tar", "--first-shard", "auto")
        run("pack", f"{name}.jsonl", "-o", "q/s-%d.tar", "--first-shard", "auto", "--retain", 1)
    assert keys("d/s.json") == ["a/000000001", "b/000000001"]
    assert sorted(os.listdir("q")) == [".s-.tar.next", "s-1.tar"]
