"""Bad fields, limits, and shardfeed inspect. tests/python checks the decoded values."""

import collections
import gzip
import itertools
import json
import pickle
import random
import struct
import zlib

import numpy as np
import pytest
from fields import FORMS, SHORTS, SOUND, TORCH, numpy_file, tensor_pickle, torch_file
from kit import counters, keys, make_tar, run, write
from odd_images import orientations, other_forms
from pictures import png_of


def shard_of(name, files):
    return make_tar("a.tar", [(f"{i}.{name}", data) for i, data in enumerate(files)])


@pytest.mark.parametrize("name", SOUND)
def test_a_field_that_is_cut_short_is_an_error_on_its_sample(name):
    data = SOUND[name]
    spare = {"ten": 52}.get(
        name, 12 if data.startswith(b"\x89PNG") else 1 if b"WEBP" in data else 0
    )
    cuts = [data[:n] for n in range(1, len(data) - spare, len(data) // 100 + 1)]
    assert keys(shard_of(name, [*cuts, data]), "--image", "train:8", "--on-error", "skip") == [
        str(len(cuts))
    ]
    err = run("ls", "a.tar", "--decode", status=1).err
    assert "a.tar" in err and f"cannot decode the field '{name}'" in err


@pytest.mark.parametrize(
    "options", [["--decode"], ["--image", "train:19", "--exif", "--batch-size", 5]]
)
def test_damaged_fields_never_crash(options):
    rng, members = random.Random(0), []
    pickled = tensor_pickle(1, (2, 2), (2, 1))
    for name, data in [*SOUND.items(), *[("pth", pickled)] * 9]:
        for _ in range(40):
            changed = bytearray(data)
            for _ in range(rng.randrange(1, 4)):
                changed[rng.randrange(min(len(data), rng.choice([200, 9999])))] = rng.randrange(256)
            changed = torch_file(changed, k=SHORTS) if name == "pth" else bytes(changed)
            members.append((f"{len(members)}.{name}", changed))
    got = counters(make_tar("a.tar", members), *options, "--on-error", "skip", "--max-pixels", "1M")
    assert got["samples"] + got["skipped_samples"] == len(members) and got["skipped_samples"] > 400


@pytest.mark.parametrize(
    "options", [["--image-color=stored"], ["--image=train:19", "--image-damaged=keep"]]
)
def test_damaged_images_of_other_formats_never_crash(options):
    rng, files = random.Random(0), []
    for data in [*other_forms().values(), *(data for _, data, _ in orientations())]:
        for _ in range(10):
            at = rng.randrange(min(len(data), rng.choice([150, 9999])))
            files += [data[:at], data[:at] + rng.randbytes(1) + data[at + 1 :]]
    options = [*options, "--decode", "--exif", "--on-error=skip", "--max-pixels=100000"]
    got = counters(shard_of("jpg", files), *options)
    assert got["samples"] + got["skipped_samples"] == len(files) and got["skipped_samples"] > 200


def nested(times):
    value = []
    for _ in range(times):
        value = [value, value]
    return value


LOOP = []
LOOP.append(LOOP)


@pytest.mark.parametrize(
    "name, data, words",
    [
        ("png", png_of([b""], 100_000, 8, 2, 100_000), "`max-pixels`"),
        ("png", png_of([b""], 2_000_000, 8, 2, 2_000_000), "`max-pixels`"),
        ("png", png_of([b""], 2**31 - 1, 16, 6), "rows of more than"),
        ("jpg", b"<html>", "a web page"),
        ("cls", b"cat", "not an integer"),
        ("txt", b"ab\xff", "byte 2 is not UTF-8"),
        ("npy", numpy_file(np.save, arr=np.array([None])), "not a number"),
        ("gz", gzip.compress(bytes(3 << 20)), "`max-decoded-size`"),
        ("npz", numpy_file(np.savez_compressed, a=np.zeros(1 << 20)), "`max-decoded-size`"),
        ("pt", torch_file(b"\x80\2cos\nmkdir\nX\3\0\0\0ran\x85R."), "the global 'os.mkdir'"),
        ("pt", torch_file(tensor_pickle(1, (6,), (1,)), k=SHORTS), "beyond its data"),
        ("pt", torch_file(pickle.dumps(nested(60), 2)), "`max-decoded-size`"),
        ("pt", torch_file(pickle.dumps(LOOP, 2)), "contains itself"),
        ("pt", pickle.dumps(1), "before 1.6"),
    ],
    ids=itertools.count(),
)
def test_a_bad_field_says_what_is_wrong(name, data, words):
    assert (
        words
        in run("ls", shard_of(name, [data]), "--decode", "--max-decoded-size", "2M", status=1).err
    )


@pytest.mark.parametrize(
    "option", ["image=224", "image=train:0", "image-scale=1,0.5", "image-std=0", "image-flip=2"]
)
def test_bad_image_options_are_refused_before_reading(option):
    assert (
        f"`{option.split('=')[0]}` cannot be"
        in run("ls", "nothing.tar", "--decode", f"--{option}", status=2).err
    )


def test_a_parameter_that_no_codec_accepts_is_refused_before_reading():
    err = run("ls", "nothing.tar", "--decode", "--codec-option", "flac.rate=8", status=2).err
    assert "`codec-option` cannot be 'flac.rate=8'" in err


GZIPPED = gzip.compress(b"text")


@pytest.mark.parametrize(
    "data, words",
    [
        (b"", "cut short"),
        (GZIPPED[:-1], "cut short"),
        (GZIPPED + GZIPPED[:1], "cut short"),
        (GZIPPED + GZIPPED[:3], "cut short"),
        (b"text", "damaged"),
        (b"\0" + GZIPPED, "damaged"),
        (GZIPPED + b"ab", "damaged"),
        (GZIPPED[:-8] + bytes(4) + GZIPPED[-4:], "damaged"),
        (gzip.compress(bytes(1001)), "`max-decoded-size`"),
    ],
    ids=itertools.count(),
)
def test_a_bad_gzipped_field_names_its_error_and_does_not_harm_the_next(data, words):
    shard_of("gz", [data, GZIPPED + bytes(3) + gzip.compress(bytes(996)) + bytes(9)])
    done = run(
        "ls", "a.tar", "--decode", "--max-decoded-size=1000", "--on-error=warn", "--threads=1"
    )
    assert words in done.err and done.out.split()[0] == "1"


def test_inspect_shows_a_sample():
    make_tar(
        "a.tar",
        ["0.bin", ("1.cls", b"7"), ("1.png", FORMS["png"]), ("1.pt", TORCH), ("1.txt", b"\x1b[0m")],
    )
    assert run("inspect", "a.tar", "--key", 1).out.splitlines() == [
        "__key__\ttext\t1",
        "cls\tint\t7",
        "png\tuint8\t[45, 67, 3]",
        "pt.w\tint16\t[3, 2]",
        "txt\ttext\t\\x1b[0m",
    ]
    assert "the key '2'" in run("inspect", "a.tar", "--key", 2, status=1).err


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
def test_plain_data_is_read_in_every_binary_protocol(protocol):
    data = collections.OrderedDict(
        a=(-(2**40), 0.5, None, True), b={3: b"\xff\0"}, c={"é"}, d=2**70
    )
    write("a.pt", torch_file(pickle.dumps(data, protocol)))
    expected = "a.0 int -1099511627776 a.1 float 0.5 a.2 none a.3 bool true "
    expected += "b.3 bytes 2 c.0 text é d long 9"
    assert run("inspect", "a.pt").out.split() == expected.split()


def test_a_model_is_found_by_url_in_a_stream_and_in_a_folder(server):
    write("net/model.pt", torch_file(pickle.dumps("last", 2)))
    write("net/notes.txt", "")
    assert run("inspect", "net").out == "\ttext\tlast\n(other file)\ttext\tnotes.txt\n"
    write("net/net.pt", TORCH)
    crc = zlib.crc32(struct.pack("<6h", 0, 3, 1, 4, 2, 5))
    for source in ["net", f"{server.url}/net/", f"{server.url}/net/net.pt", "pipe:cat net/net.pt"]:
        first = run("inspect", source, "--json", "--checksums").out.splitlines()[0]
        assert json.loads(first) == {"name": "w", "type": "int16", "shape": [3, 2], "crc32": crc}
    assert run("inspect", "net", "--name", "model").out.startswith("\ttext\tlast")
