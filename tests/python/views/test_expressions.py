"""The language of `where`, and the option on both paths."""

import gzip
import io
import json
import wave

import numpy as np
import pytest
from fields import numpy_file
from pictures import saved
from PIL import Image
from view_kit import keys_read, make_dataset, read, score_of, write_samples

import shardfeed

FACTS = {
    "n": 7,
    "x": 0.1,
    "big": 2**63 + 1,
    "t": "héllo",
    "yes": True,
    "none": None,
    "tags": ["a", 2, ["b"]],
    "in": {"a b": {"Deep": 3}},
}


def wav_of(frames, rate):
    out = io.BytesIO()
    with wave.open(out, "wb") as file:
        file.setparams((2, 2, rate, 0, "NONE", ""))
        file.writeframes(bytes(4 * frames))
    return out.getvalue()


@pytest.fixture
def holds():
    image = Image.new("RGB", (30, 20))
    sample = {
        "__key__": "dir/k1",
        "json": json.dumps(FACTS).encode(),
        "meta.json.gz": gzip.compress(b"[1, 2, 3]"),
        "txt": "naïve".encode(),
        "cls": b"12\n",
        "npy": numpy_file(np.save, arr=np.zeros((5, 2))),
        "wav": wav_of(12000, 8000),
        "bad.json": b'{"a": ',
    } | {name: saved(image, name) for name in ("jpeg", "png", "webp", "gif", "bmp", "tiff")}
    write_samples("a.tar", [sample])
    return lambda text: bool(read("a.tar", where=text, threads=1))


def test_true_conditions_hold_and_their_negations_do_not(holds):
    images = ("jpeg", "png", "webp", "gif", "bmp", "tiff")
    for text in [
        "1 + 2 * 3 == 7 and (1 + 2) * 3 == 9 and 7 / 2 == 3.5 and -7 % 3 == 2 and 8 - 2 - 1 == 5",
        "true or false and false",
        "json.x + 0.2 == 0.30000000000000004 and json.x == .1",
        "json.big == 9223372036854775809 and json.big != 9223372036854775808",
        "6 < json.n <= 7 < 8",
        "json.t == 'héllo' and json.t > \"h\" and 'éll' in json.t and len(json.t) == 5",
        "json.yes and json.yes == 1",
        "json.n in (1, 7,) and json.n not in ['7'] and 2 in json.tags and 'b' not in json.tags",
        "'a b' in json.in and json.in['a b'].Deep == 3 and json.tags[2].0 == 'b'",
        "json.none == null and json.absent.a == null and json.n != null and size(no) == null",
        "json.absent > 1 or true",
        "not (json.absent > 1 and false)",
        "key == 'dir/k1' and len(key) == 6 and cls == 12 and 'ï' in txt",
        "has(txt) and has('TXT') and not has(jpg) and size(txt) == 6 and len(txt) == 5",
        "len(npy) == 5 and len(meta.json.gz) == 3 and meta.json.gz[1] == 2 and len(json.tags) == 3",
        "seconds(wav) == 1.5",
        " and ".join(f"width({name}) == 30 and height({name}) == 20" for name in images),
        "true or bad.json.a",
    ]:
        assert holds(text), text
        assert not holds(f"not ({text})"), text


def test_what_is_missing_passes_neither_a_test_nor_its_negation(holds):
    for text in [
        "json.absent > 1",
        "json.none != 1",
        "json.n.a in [1]",
        "json.tags[9] + 1 == 2",
        "width(jpg) > 0",
        "other.json.a",
        "1 / 0 > 0",
    ]:
        assert not holds(text) and not holds(f"not ({text})"), text


def test_a_wrong_type_is_an_error_of_the_sample(holds):
    for text, message in [
        ("json.n > 1 and json.t > 1", "column 23: text cannot be compared with a number"),
        ("json.n", "needs a condition"),
        ("json.t + 1 > 0", "needs numbers, but gets text"),
        ("len(json.n) > 0", "gets a number"),
        ("bad.json.a > 0", "the field 'bad.json'"),
        ("width(txt) > 0", "it is not a JPEG"),
        ("seconds(txt) > 0", "it is not a WAV"),
        ("len(png) > 0", "not text in UTF-8"),
    ]:
        with pytest.raises(shardfeed.Error, match=message) as caught:
            holds(text)
        assert "dir/k1" in str(caught.value) and "a.tar" in str(caught.value)
    with pytest.warns(shardfeed.DataWarning, match="cannot be compared"):
        assert read("a.tar", where="json.t > 1", on_error="warn") == []


def test_a_mistake_is_reported_with_its_column_before_anything_is_read():
    for text, message in [
        ("json.a = 1", "column 8: write =="),
        ("'é' == score", "column 8: this name is not known; write json.score"),
        ("json.a > 1 && true", "column 12: join conditions"),
        ("json.a > ", "column 10: it ends before a value"),
        ("(1 < 2", "column 7: '\\)' should be here"),
        ("key == 'a", "column 8: this text has no closing quote"),
        ("open(key)", "column 1: the only functions"),
        ("has(json.a)", "write json.NAME != null"),
        ("size(jpg) > 10K", "column 13: this is not a number"),
        ("(" * 40 + "true" + ")" * 40, "nested more than 32"),
        ("not " * 5000 + "true", "nested more than 32"),
        ("1" + "+1" * 5000, "2048 parts"),
        (" " * 70000 + "true", "64 KiB"),
    ]:
        with pytest.raises(shardfeed.UsageError, match=message):
            shardfeed.Loader("absent.tar", where=text)


@pytest.mark.parametrize("options", [{}, {"plan": "none"}, {"sort": True}])
def test_where_sees_the_fields_that_fields_leaves_out(options):
    samples = sum(make_dataset("a", [20, 15]), [])
    wanted = [{"__key__": s["__key__"], "bin": s["bin"]} for s in samples if score_of(s) > 0.5]
    found = read("a.json", where="json.score > 0.5", fields="bin", **options)
    assert sorted(found, key=str) == sorted(wanted, key=str)


@pytest.mark.parametrize("plan", ["auto", "none"])
def test_where_runs_before_decoding_and_before_fields_are_required(plan):
    good = saved(Image.new("RGB", (9, 9)), "png")
    write_samples(
        "a.tar",
        [
            {"__key__": "a", "png": b"damaged"},
            {"__key__": "b", "txt": b""},
            {"__key__": "c", "png": good},
        ],
    )
    shardfeed.index("a.tar", "a.json")
    options = {"where": "size(png) > 7", "fields": "png", "decode": True, "plan": plan}
    assert keys_read("a.json", **options) == ["c"]


def test_a_stream_resumes_only_with_the_same_where():
    make_dataset("a", [30, 30])
    options = {"shuffle": True, "shuffle_buffer": "8K", "where": "json.score > 0.3"}
    loader = shardfeed.Loader("a-?.tar", **options)
    items = iter(loader)
    first = [next(items)["__key__"] for _ in range(11)]
    again = shardfeed.Loader("a-?.tar", **options)
    again.load_state_dict(loader.state_dict())
    assert first + [each["__key__"] for each in again] == keys_read("a-?.tar", **options)
    for other in None, "json.score > 0.4":
        with pytest.raises(shardfeed.UsageError, match="`where`"):
            shardfeed.Loader("a-?.tar", **options | {"where": other}).load_state_dict(
                loader.state_dict()
            )


def test_much_padding_brings_one_warning_that_names_select():
    make_dataset("a", [200])
    options = {"rank": 0, "world_size": 2, "batch_size": 10}
    loader = shardfeed.Loader("a.json", where="json.score > 0.5", **options)
    with pytest.warns(shardfeed.DataWarning, match="shardfeed select") as caught:
        assert [len(list(loader)) for _ in range(2)] == [10, 10]
    assert len(caught) == 1
    with pytest.raises(shardfeed.UsageError, match="shardfeed select"):
        shardfeed.Dataset("a.json", where="true")


@pytest.mark.parametrize("text", [b"18446744073709551615", b"1_000", b" -7\n"])
def test_an_integer_field_is_read_as_its_codec_reads_it(text):
    path = write_samples("a.tar", [{"__key__": "a", "id": text}, {"__key__": "b", "id": b"1"}])
    assert keys_read(path, where=f"id == {int(text)}") == ["a"]


def test_a_turned_tiff_has_the_size_that_its_header_gives():
    data = saved(Image.new("RGB", (30, 20)), "TIFF", tiffinfo={274: 6})
    path = write_samples("a.tar", [{"__key__": "a", "tiff": data}])
    assert keys_read(path, where="width(tiff) == 30 and height(tiff) == 20") == ["a"]
