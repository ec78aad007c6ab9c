"""Whatever NumPy or int() reads, with the same value."""

import io

import numpy as np
import pytest
from fields import ODD_ARRAYS, numpy_file
from kit import make_tar, run

import shardfeed


def decoded(name, files, **options):
    make_tar("a.tar", [(f"{i}.{name}", data) for i, data in enumerate(files)])
    return [each[name] for each in shardfeed.Loader("a.tar", decode=True, **options)]


def same(ours, theirs):
    return (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape) and (ours == theirs).all()


@pytest.mark.parametrize("name", ODD_ARRAYS)
def test_an_array_that_is_no_tensor_is_numpys(name):
    data = numpy_file(np.save, arr=ODD_ARRAYS[name])
    assert same(decoded("npy", [data])[0], ODD_ARRAYS[name])
    with pytest.raises(shardfeed.TruncatedError):
        decoded("npy", [data[:-1]])


def test_one_odd_member_of_an_npz_does_not_cost_the_rest():
    objects = np.array([None])
    files = [
        numpy_file(np.savez, embedding=np.ones(4, np.float16), caption=text, objects=objects)
        for text in ["a cat", "two dogs"]
    ]
    first = decoded("npz", files)[0]
    assert same(first["caption"], np.array("a cat")) and first["embedding"].tolist() == [1] * 4
    assert first["objects"] == numpy_file(np.save, arr=objects)
    (batch,) = decoded("npz", files, batch_size=2)
    assert batch["embedding"].shape == (2, 4) and batch["caption"] == ["a cat", "two dogs"]
    assert "npz.caption\tnpy\t" in run("inspect", "a.tar").out


@pytest.mark.parametrize("code", ["<f", "d", "?", "int16", "=u2", "float"])
def test_other_writers_names_for_types_are_read(code):
    header = f'{{"shape":( 2 , ),\n"fortran_order":False,"descr":"{code}"}}\n'.encode()
    data = b"\x93NUMPY\1\0" + bytes([len(header), 0]) + header + np.ones(2, code).tobytes()
    assert same(decoded("npy", [data])[0], np.load(io.BytesIO(data)))


def test_npy_and_npz_are_told_apart_by_content():
    assert decoded("npz", [numpy_file(np.save, arr=[1])])[0].tolist() == [1]
    assert decoded("npy", [numpy_file(np.savez, a=[1])])[0]["a"].tolist() == [1]


def test_integers_are_pythons():
    edges = [
        sign * (2**bits + step) for sign in (1, -1) for bits in (63, 64, 71) for step in (-1, 0, 1)
    ]
    texts = [b"1_000", b"\v\f+007\r\n", b"-0", b"0_0", b"9" * 18, b"9" * 19, b"-" + b"9" * 4300]
    texts += [b"%d" % number for number in edges]
    assert decoded("cls", texts) == list(map(int, texts))
    assert decoded("id", [b"1", b"%d" % 2**63], batch_size=2) == [[1, 2**63]]


@pytest.mark.parametrize(
    "text",
    [b"", b"_1", b"1_", b"1__0", b"- 1", b"1.0", b"0x1", b"1\0", b"1" * 4301],
    ids=lambda text: text[:5],
)
def test_what_int_refuses_is_an_error(text):
    with pytest.raises(shardfeed.FormatError, match="not an integer"):
        decoded("cls", [text])
