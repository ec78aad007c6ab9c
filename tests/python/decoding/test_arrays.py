"""Integers, text, arrays, and their collation."""

import gzip
import io
import pickle

import numpy as np
import pytest
from kit import make_tar
from pictures import photograph, saved

import shardfeed


def npy(array):
    out = io.BytesIO()
    np.save(out, array)
    return out.getvalue()


def npz(save=np.savez, **arrays):
    out = io.BytesIO()
    save(out, **arrays)
    return out.getvalue()


def batch_of(name, files, **options):
    make_tar("a.tar", [(f"k{i}.{name}", data) for i, data in enumerate(files)])
    (batch,) = shardfeed.Loader("a.tar", decode=True, batch_size=len(files), **options)
    return batch


def value_of(name, data):
    (sample,) = shardfeed.Loader(make_tar("a.tar", [(f"k.{name}", data)]), decode=True)
    return sample[name]


@pytest.mark.parametrize(
    "name, data, expected",
    [
        ("cls", b"-17", -17),
        ("label.id", b"\xef\xbb\xbf 42\r\n", 42),
        ("txt", "é\0字".encode(), "é\0字"),
        ("txt.gz", gzip.compress(b"one ") + gzip.compress(b"two"), "one two"),
        ("bin.gz", gzip.compress(bytes(99999)), bytes(99999)),
        ("json", b"{}", b"{}"),
    ],
    ids=range(6),
)
def test_fields_decode_by_their_last_extension(name, data, expected):
    assert value_of(name, data) == expected


@pytest.mark.parametrize("dtype", "? u1 i1 <u2 >i2 >u4 i4 u8 >i8 f2 >f4 f8 >c8 c16".split())
def test_arrays_are_numpys(dtype):
    cube = np.arange(-30, 30).astype(dtype).reshape(3, 4, 5)
    for array in [cube, np.asfortranarray(cube), cube[0, 0, 1], cube[:0]]:
        got = value_of("npy", npy(array))
        assert got.dtype == array.dtype.newbyteorder("=") and np.array_equal(got, array)
    for save in [np.savez, np.savez_compressed]:
        got = value_of("npz", npz(save, a=cube, é=cube[1]))
        assert list(got) == ["a", "é"] and np.array_equal(got["é"], cube[1])


def test_a_pad_value_that_the_dtype_cannot_represent_is_refused_when_it_is_needed():
    rows = [npy(np.ones(n, "u2")) for n in [2, 2, 1]]
    assert batch_of("npy", rows[:2], pad_value=-100)["npy"].tolist() == [[1, 1], [1, 1]]
    with pytest.raises(ValueError, match="'npy' with the `pad-value` -100, which uint16"):
        batch_of("npy", rows, pad_value=-100)["npy"]


def test_equal_shapes_stack_and_lengths_pad():
    rows = np.arange(3000, dtype="f4").reshape(3, 1000)
    assert np.array_equal(batch_of("npy", [npy(row) for row in rows])["npy"], rows)
    for dtype in ["i2", "f2", "f4", "c16"]:
        batch = batch_of("npy", [npy(np.ones((2, n), dtype)) for n in [1, 3, 0]], pad_value=-100)
        assert batch["npy"][:, 1].tolist() == [[1, -100, -100], [1, 1, 1], [-100] * 3]
        assert batch["__lengths__"]["npy"].tolist() == [1, 3, 0]
    batch = batch_of("npz", [npz(a=[1], b=2.5), npz(b=3.5, a=[2, 3])])
    assert batch["npz"]["a"].tolist() == [[1, 0], [2, 3]] and batch["npz"]["b"].tolist() == [
        2.5,
        3.5,
    ]


@pytest.mark.parametrize(
    "name, files, words",
    [
        ("npy", [npy(np.ones((2, 3))), npy(np.ones((3, 2)))], "float64[3, 2]"),
        ("npy", [npy(np.ones(2)), npy(np.ones(2, "i4"))], "int32[2]"),
        ("npz", [npz(a=1), npz(b=1)], "a dict of 1: b"),
    ],
    ids=range(3),
)
def test_a_mismatch_names_both_samples(name, files, words):
    with pytest.raises(shardfeed.FieldError) as caught:
        batch_of(name, files)
    assert all(each in str(caught.value) for each in ["'k0'", "'k1'", words])


def test_alternatives_share_a_column_and_absent_fields_are_none():
    make_tar("a.tar", [("0.cls", b"1"), ("0.txt", b"a"), ("1.id", b"2")])
    (batch,) = shardfeed.Loader("a.tar", decode=True, batch_size=2, fields=["cls;id"])
    assert batch["cls"].tolist() == [1, 2]
    (batch,) = shardfeed.Loader("a.tar", decode=True, batch_size=2)
    assert (batch["cls"], batch["txt"], batch["id"]) == ([1, None], ["a", None], [None, 2])


def test_a_batch_pickles_as_a_small_payload_and_buffers():
    fields = {"npy": npy(np.arange(9000)), "bin": bytes(9000), "txt": "é".encode() * 9000}
    make_tar("a.tar", [(f"{i}.{name}", data) for i in range(4) for name, data in fields.items()])
    (batch,) = shardfeed.Loader("a.tar", decode=True, batch_size=4)
    buffers = []
    payload = pickle.dumps(batch, protocol=5, buffer_callback=buffers.append)
    assert len(payload) < 1500
    for again in [pickle.loads(payload, buffers=buffers), pickle.loads(pickle.dumps(batch))]:
        assert all(np.array_equal(again[name], batch[name]) for name in ["npy", "__padding__"])
        assert (again["txt"], again["bin"]) == (batch["txt"], batch["bin"])
    assert np.shares_memory(pickle.loads(payload, buffers=buffers)["npy"], batch["npy"])


@pytest.mark.parametrize("how", [{}, {"map": dict}])
def test_lengths_are_never_those_of_a_guessed_axis(how):
    files = [npy(np.ones((8, 5)))] * 2
    assert "__lengths__" not in batch_of("npy", files, **how)
    assert batch_of("npy", files, pad_axis=1, **how)["__lengths__"]["npy"].tolist() == [5, 5]
    with pytest.raises(shardfeed.FieldError):
        batch_of("npy", [*files, npy(np.ones((7, 5)))], pad_axis=1, **how)
    assert value_of("npz", npz()) == {}


def test_small_files_that_decode_to_much_come_whole_and_in_order():
    sizes = [1] * 100 + [700_000] * 40 + [1] * 20
    make_tar("a.tar", [(f"{i}.gz", gzip.compress(bytes(size))) for i, size in enumerate(sizes)])
    assert [len(s["gz"]) for s in shardfeed.Loader("a.tar", decode=True, threads=3)] == sizes


from_c_and_python = pytest.mark.parametrize("how", [{}, {"map": dict}], ids=["c", "python"])


@from_c_and_python
@pytest.mark.parametrize(
    "pad_value, expected",
    [
        ({"npy": 7}, [7, 0, 0]),
        ({"NPY": 7, "npz.labels": -100}, [7, 0, -100]),
        ([3, "npz.labels=-100", "npz=1", "npz=2"], [3, 2, -100]),
    ],
)
def test_each_field_and_member_may_have_its_own_pad_value(how, pad_value, expected):
    members = []
    for n in (1, 2):
        row = np.ones(n, "i4")
        members += [(f"k{n}.npy", npy(row)), (f"k{n}.npz", npz(tokens=row, labels=row))]
    make_tar("a.tar", members)
    (batch,) = shardfeed.Loader("a.tar", decode=True, batch_size=2, pad_value=pad_value, **how)
    columns = [batch["npy"], batch["npz"]["tokens"], batch["npz"]["labels"]]
    assert [column[0, 1] for column in columns] == expected


@from_c_and_python
def test_a_pad_value_may_name_an_npy_field_without_its_extension(how):
    rows = [npy(np.ones(n, "i4")) for n in (1, 2)]
    batch = batch_of("labels.npy", rows, pad_value={"labels": -100}, **how)
    assert batch["labels.npy"].tolist() == [[1, -100], [1, 1]]


@from_c_and_python
@pytest.mark.parametrize(
    "dtype, exact, inexact",
    [
        ("f2", 2048, 2049),
        ("f4", 2**24, 2**24 + 1),
        ("f8", -(2**53), 2**53 + 1),
        ("c8", 2**24, 2**24 + 1),
        ("u8", 2**64 - 1, -1),
        ("i8", -(2**63), -(2**63) - 1),
    ],
)
def test_a_pad_value_is_never_rounded(how, dtype, exact, inexact):
    rows = [npy(np.ones(n, dtype)) for n in (1, 2)]
    assert batch_of("npy", rows, pad_value=exact, **how)["npy"][0, 1].item() == exact
    with pytest.raises(shardfeed.UsageError, match=f"`pad-value` {inexact}"):
        batch_of("npy", rows, pad_value=inexact, **how)


@pytest.mark.parametrize("pad_value", ["=1", "npy=", "npy=1.5", "a=1,b=2"])
def test_a_malformed_pad_value_is_refused_at_once(pad_value):
    with pytest.raises(shardfeed.UsageError, match="`pad-value` cannot be"):
        shardfeed.Loader("a.tar", batch_size=2, pad_value=pad_value, map=dict)


@from_c_and_python
@pytest.mark.parametrize("layout", ["hwc", "chw"])
def test_images_of_different_sizes_come_as_a_list(how, layout):
    files = [saved(photograph(0, n, n + 1), "PNG") for n in (8, 9)]
    images = batch_of("png", files, image_layout=layout, **how)["png"]
    assert isinstance(images, shardfeed.Column) and len(images) == 2
    for image, file in zip(images, files, strict=True):
        assert np.array_equal(image, batch_of("png", [file], image_layout=layout)["png"][0])
