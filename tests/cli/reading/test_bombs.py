"""Input past each limit, at its default, is refused by name within 1 GiB of address space."""

import functools
import glob
import gzip
import json
import resource
import struct
import subprocess
import tarfile
import zlib

import pytest
from fields import SOUND, tensor_pickle, torch_file
from kit import BUILD, COMMAND, index, make_tar, run, tar_bytes, write
from pictures import photograph, png_of, saved
from sounds import recording

GIB, PIECE = 1 << 30, bytes(1 << 24)


def zeros(size):
    return gzip.compress(PIECE) * (size // len(PIECE))


def header(size, kind=tarfile.REGTYPE, name="a.x"):
    info = tarfile.TarInfo(name)
    info.size, info.type = size, kind
    return info.tobuf(tarfile.GNU_FORMAT)


def bomb(kind):
    return write("a.tgz", gzip.compress(header(5 * GIB, kind)) + zeros(5 * GIB))


def sparse(size, pieces):
    info = tarfile.TarInfo("a.x")
    info.pax_headers = {"GNU.sparse.size": str(size), "GNU.sparse.map": ",".join(["0,0"] * pieces)}
    return make_tar("a.tar", [info])


def zipped(name, sizes_first):
    """A zip with one member of 2 GiB of zeros."""
    packer = zlib.compressobj(wbits=-15)
    body = (packer.compress(PIECE) + packer.flush(zlib.Z_FULL_FLUSH)) * 128 + packer.flush()
    sizes = (1, len(body), 2 * GIB) if sizes_first else (0, 0, 0)
    local = struct.pack(
        "<4s5H3I2H", b"PK\3\4", 20, 8 * (not sizes_first), 8, 0, 33, *sizes, len(name), 0
    )
    if not sizes_first:
        return local + name + body
    entry = b"PK\1\2\x14\0" + local[4:] + bytes(14) + name
    end = struct.pack("<4s4H2IH", b"PK\5\6", 0, 0, 1, 1, len(entry), 30 + len(name + body), 0)
    return local + name + body + entry + end


def field(name, data):
    return f"{make_tar('a.tar', [(f'a.{name}', data)])} --decode"


def huge_jpeg():
    data = saved(photograph(0, 16, 16), "JPEG", progressive=True)
    at = data.index(b"\xff\xc2") + 5
    return data[:at] + struct.pack(">2H", 65000, 65000) + data[at + 4 :]


def huge_webp():
    data = saved(photograph(0, 16, 16), "WEBP")
    return data[:26] + struct.pack("<2H", 16383, 16383) + data[30:]


def laughs():
    rows = [f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(12)]
    return write("a.yaml", "\n".join(["a0: &a0 x", *rows, "datasets: [{shards: *a12}]"]))


def manifest(samples):
    listed = [{"url": "a.tar", "nsamples": samples}] * 3
    return write("a.json", json.dumps({"wids_version": 1, "shardlist": listed}))


def hollow(name, start=b""):
    with open(name, "wb") as file:
        file.write(start)
        file.truncate(3 * GIB)
    return name


def huge_offsets():
    index(make_tar("a.tar", ["a.x"]))
    hollow("a.tar.idx")
    return "m.json"


def layered():
    return write(
        "a.tgz", functools.reduce(lambda data, _: gzip.compress(data), range(5), tar_bytes(["a.x"]))
    )


def transformed(name, data, operations):
    return f"{make_tar('a.tar', [(f'a.{name}', data)])} --transform {name}|{operations}"


def small_shard():
    return make_tar("a.tar", ["a.x"])


def small_jpeg():
    return saved(photograph(0, 16, 16), "JPEG")


def huge_gif():
    data = saved(photograph(0, 16, 16), "GIF")
    return data[:6] + struct.pack("<2H", 65000, 65000) + data[10:]


def huge_bmp():
    data = saved(photograph(0, 16, 16), "BMP")
    return data[:18] + struct.pack("<2I", 60000, 60000) + data[26:]


def huge_tiff():
    data = saved(photograph(0, 16, 16), "TIFF")
    for tag in 256, 257, 278:  # the width, the height, and the rows in a strip
        data = data.replace(
            struct.pack("<2H2I", tag, 4, 1, 16), struct.pack("<2H2I", tag, 4, 1, 60000)
        )
    return data


def endless_flac():
    """Its header counts 2^32 - 1 frames."""
    data = recording("flac")
    return data[:22] + b"\xff" * 4 + data[26:]


def endless_line(name, start):
    return write(name, gzip.compress(start) + gzip.compress(b"a" * len(PIECE)) * 200)


def huge_lengths():
    index(small_shard(), "m.json", "--length", "size(x)")
    hollow(*glob.glob("a.tar.len-*.npy"))
    return "m.json --buckets 2 --batch-budget 99"


def huge_picks():
    run("select", make_tar("a.tar", ["a.x", "b.x"]), "--where", "key=='a'", "-o", "v.json")
    hollow(*glob.glob("v.view/*.npy"))
    return "v.json"


def nested_specs():
    for depth in range(40):
        write(
            f"{depth}.yaml", f"datasets: [{{spec: {depth + 1}.yaml}}, {{spec: {depth + 1}.yaml}}]"
        )
    write("40.yaml", f"datasets: [{{shards: {small_shard()}}}]")
    return "0.yaml"


CASES = {
    "member": (lambda: bomb(tarfile.REGTYPE), "`max-member-size`"),
    "name": (lambda: bomb(tarfile.GNUTYPE_LONGNAME), "`max-name-length`"),
    "pax": (lambda: bomb(tarfile.XHDTYPE), "PAX"),
    "false size": (lambda: write("a.tar", header(3 * GIB) + bytes(2048)), "truncated"),
    "fields": (
        lambda: make_tar("a.tar", [(f"a.{n}", b"") for n in range(66_000)], format=0),
        "`max-fields`",
    ),
    "holes": (lambda: sparse(1 << 40, 1), "`max-member-size`"),
    "pieces": (lambda: sparse(1, 2_100_000), "pieces"),
    "layers": (layered, "layers"),
    "zstd window": (lambda: write("a.zst", b"\x28\xb5\x2f\xfd\0\xa8" + bytes(999)), "--long=31"),
    "zip": (lambda: "pipe:cat<" + write("a.zip", zipped(b"a.x", False)), "500 MiB"),
    "gz": (lambda: field("gz", zeros(2 * GIB)), "`max-decoded-size`"),
    "npz": (lambda: field("npz", zipped(b"a.npy", True)), "`max-decoded-size`"),
    "pt": (lambda: field("pt", zipped(b"a/data.pkl", True)), "`max-decoded-size`"),
    "strides": (
        lambda: (
            field("pt", torch_file(tensor_pickle(0, (1 << 31,), (0,)), k=bytes(12)))
            + " --batch-size 1"
        ),
        "`max-decoded-size`",
    ),
    "npy": (
        lambda: field("npy", SOUND["npy"].replace(b"(9,), }" + b" " * 10, b"(99999999999,), }")),
        "fewer bytes",
    ),
    "png": (lambda: field("png", png_of([b""], 60_000, 8, 2, 60_000)), "`max-pixels`"),
    "jpeg": (lambda: field("jpg", huge_jpeg()), "`max-pixels`"),
    "webp": (lambda: field("webp", huge_webp()), "`max-pixels`"),
    "braces": (lambda: "{a," * 9999 + "}" * 9999, "`max-brace-depth`"),
    "shards": (lambda: "{0..99999}" * 9, "`max-shards`"),
    "wildcards": (lambda: "{0..99999999}*", "wildcards"),
    "spec": (lambda: hollow("a.yaml"), "above the limit"),
    "levels": (lambda: write("a.yaml", "[" * 10**6), "deep"),
    "aliases": (laughs, "aliases"),
    "samples": (lambda: manifest(1 << 55), "`nsamples`"),
    "manifest": (
        lambda: write(
            "a.json.gz",
            gzip.compress(b'{"wids_version": 1, "a": "') + gzip.compress(b"a" * len(PIECE)) * 200,
        ),
        "above the limit",
    ),
    "offsets": (huge_offsets, "index"),
    "state": (lambda: f"{make_tar('a.tar', ['a.x'])} --load-state {hollow('state')}", "state"),
    "gif": (lambda: transformed("gif", huge_gif(), "resize(8)"), "`max-pixels`"),
    "bmp": (lambda: transformed("bmp", huge_bmp(), "resize(8)"), "`max-pixels`"),
    "tiff": (lambda: transformed("tif", huge_tiff(), "resize(8)"), "`max-pixels`"),
    "resize": (lambda: transformed("jpg", small_jpeg(), "resize(60000)"), "`max-pixels`"),
    "pad": (lambda: transformed("jpg", small_jpeg(), "pad(30000)"), "`max-pixels`"),
    "copies": (lambda: transformed("jpg", small_jpeg(), "copies(9999)"), "64"),
    "chain": (lambda: transformed("jpg", small_jpeg(), "random_choice([" * 999), "deep"),
    "flac": (lambda: transformed("flac", endless_flac(), "audio"), "`max-decoded-size`"),
    "silence": (
        lambda: transformed("flac", recording("flac"), "audio(seconds=1e6,pad=true)"),
        "`max-decoded-size`",
    ),
    "json levels": (lambda: transformed("json", b"[" * 10**6, "get(0)"), "deep"),
    "json values": (
        lambda: transformed("json.gz", gzip.compress(b"[" + b"[]," * 10**7 + b"1]", 1), "parse"),
        "`max-decoded-size`",
    ),
    "expression levels": (lambda: f"{small_shard()} --where {'(' * 9999}", "deep"),
    "expression parts": (lambda: f"{small_shard()} --where 1{'+1' * 9999}>1", "parts"),
    "lengths": (huge_lengths, "lengths"),
    "picks": (huge_picks, "`shardfeed select` again"),
    "side-car": (lambda: f"{small_shard()} --join {endless_line('a.jsonl.gz', b'{')}", "line"),
    "nested specs": (nested_specs, "deep"),
}
OTHER_COMMANDS = {
    "key": (
        lambda: f"select {small_shard()} -o v.json --keys {endless_line('k.gz', b'')}",
        "65536",
    ),
    "csv header": (lambda: f"pack {endless_line('a.csv.gz', b'a,')} -o %d.tar", "first row"),
}


def cap():
    resource.setrlimit(resource.RLIMIT_AS, (GIB, GIB))


@pytest.mark.parametrize("name", CASES | OTHER_COMMANDS)
def test_input_past_a_limit_is_refused(name):
    make, words = (CASES | OTHER_COMMANDS)[name]
    command = ["bench"] * (name in CASES) + make().split()
    sanitized = (
        "-fsanitize" in (BUILD / "Makefile").read_text().split("\nCFLAGS = ")[1].split("\n")[0]
    )
    done = subprocess.run(
        [COMMAND, *command, "--threads", "2"],
        preexec_fn=None if sanitized else cap,  # a sanitizer reserves terabytes
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode in (1, 2) and words in done.stderr and "of memory" not in done.stderr, (
        done.stderr[-400:]
    )
