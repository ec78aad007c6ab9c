"""Transforms of JSON, arrays and numbers."""

import gzip
import json
import re

import numpy as np
import pytest
from documents import npy
from kit import make_tar
from transform_kit import from_json, load

import shardfeed

DOCUMENT = {
    "label": 7,
    "a": {"b": [10, {"c": 0.5}], "none": None},
    "a.dotted": "é\n😀",
    "big": [2**64 - 1, -(2**100), True, float("inf")],
    "quoted": "12",
}


@pytest.mark.parametrize(
    "chain, expected",
    [
        ("parse", DOCUMENT),
        ("get(label)", 7),
        ("get(a.b.1.c)", 0.5),
        ("get(a) | get(b) | get(0) | number", 10.0),
        ("get(absent, a.none, a.dotted, label)", "é\n😀"),
        ("get(absent, default='\"x\"') | text", '"x"'),
        ("get(absent, default=none)", None),
        ("get(absent, default=-1.0)", -1.0),
        ("get(quoted) | integer", 12),
        ("get(label) | text", "7"),
        ("get(label) | random_item", 7),
    ],
)
def test_a_member_of_json(chain, expected):
    for text in json.dumps(DOCUMENT), "\ufeff" + json.dumps(DOCUMENT, indent=1, ensure_ascii=False):
        result = from_json(chain, text.encode())
        assert result == expected and isinstance(result, type(expected))


@pytest.mark.parametrize(
    "chain, value, words",
    [
        ("get(b)", {"a": 1}, "'b' is absent or null"),
        ("get(a)", b'{"a": 1,\n "b": }', "line 2, column 7"),
        ("integer", 0.5, "int64 cannot hold 0.5"),
        ("number", "many", "not valid JSON"),
        ("text", [1], "must be a string"),
        ("array(uint16)", [1, 2, 65536, 3], "uint16 cannot hold 65536"),
        ("array", [1, 2**63, 3], "cannot hold 9223372036854775808"),
        ("array", [[1, 2], [3]], "one length"),
        ("array", [1, [2]], "a number should be here"),
        ("array", [[1], 2], "must be a list"),
        ("array", b"[1, 02, 3]", "not valid JSON"),
        ("array", b"[1, 2,]", "not valid JSON"),
        ("random_item", [], "the list is empty"),
        ("parse", b"[" * 200, "nested more than 100 deep"),
    ],
)
def test_json_that_does_not_fit_is_an_error_on_its_sample(chain, value, words):
    with pytest.raises(shardfeed.Error, match=f"a.tar.*'json'.*{re.escape(words)}"):
        from_json(chain, value)


@pytest.mark.parametrize("dtype", ["uint16", "int32", "int64", "float32", "float16"])
def test_a_list_of_numbers_becomes_a_tensor(dtype):
    numbers = np.random.default_rng(0).integers(0, 50432, (3, 700))
    for value in numbers, numbers[0], numbers[0, :1], numbers[0, :0], numbers[:, :0]:
        for how in {}, {"separators": ",:"}, {"indent": 2}:
            result = from_json(f"array({dtype})", json.dumps(value.tolist(), **how).encode())
            assert result.dtype == dtype and np.array_equal(result, value.astype(dtype))
    packed = {"json.gz": gzip.compress(json.dumps([-1.5, 2e3]).encode())}
    assert load(packed, "json.gz | array(float32)")[0]["json.gz"].tolist() == [-1.5, 2000]


def test_a_random_caption_is_any_of_those_present():
    fields = {"json": json.dumps({"a": "x", "b": None, "c": ["y", "z"]}).encode()}
    samples = load(fields, "txt = json | random_member(a, b, c, d) | random_item | text", 400)
    counts = [[sample["txt"] for sample in samples].count(each) for each in "xyz"]
    assert sum(counts) == 400 and np.allclose(counts, [200, 100, 100], atol=40)


@pytest.mark.parametrize("options", [{}, {"map": dict}])
def test_a_batch_lists_parsed_json_and_stacks_its_numbers(options):
    values = [{"n": 1, "tags": ["a"]}, {"n": 0.5, "other": 1}]
    make_tar("a.tar", [(f"{i}.json", json.dumps(each).encode()) for i, each in enumerate(values)])
    chains = ["json", "n = json | get(n)", "tags = json | get(tags, default=none)"]
    (batch,) = shardfeed.Loader("a.tar", transform=chains, batch_size=2, **options)
    assert (batch["json"], batch["n"].tolist(), batch["tags"]) == (values, [1, 0.5], [["a"], None])


def test_a_float_that_would_become_infinite_is_an_error():
    for chain, value in ("array(float32)", [1e300]), ("array(float16)", [70000, 1]):
        with pytest.raises(shardfeed.Error, match="cannot hold"):
            from_json(chain, value)
    with pytest.raises(shardfeed.Error, match="cannot hold"):
        load({"npy": npy(np.float32([70000]))}, "npy | to_dtype(float16)")
    numbers = [np.inf, -65504.0]
    (sample,) = load({"npy": npy(np.float32(numbers))}, "npy | to_dtype(float16)")
    assert sample["npy"].tolist() == numbers


def test_uint64_holds_its_whole_range():
    numbers = [2**64 - 1, 2**63 + 1, 0]
    assert from_json("array(uint64)", numbers).tolist() == numbers
    (sample,) = load({"npy": npy(np.uint64(numbers))}, "npy | to_dtype(uint64)")
    assert sample["npy"].tolist() == numbers
    for number in 2**64, -(2**64):
        with pytest.raises(shardfeed.Error, match="cannot hold"):
            from_json("array(uint64)", [number])
