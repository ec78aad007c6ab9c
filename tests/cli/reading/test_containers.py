"""Tar dialects, compression, and damage."""

import gzip
import io
import os
import random
import shlex
import subprocess
import sys
import tarfile
import zipfile
import zlib

import pytest
from kit import index, keys, make_tar, patch_header, run, sample, samples, tar_bytes, write

FILES = {
    "a.bin": random.Random(0).randbytes(300_000),
    "a.txt": b"",
    "d" * 60 + "/b.cls": b"7",
}
EXPECTED = [
    sample("a", {"bin": FILES["a.bin"], "txt": b""}),
    sample("d" * 60 + "/b", {"cls": b"7"}),
]
PLAIN = tar_bytes(FILES.items())
COMPRESSORS = ["gzip", "bzip2", "xz", "zstd", "lz4"]


def shell(command, data=b""):
    return subprocess.run(command, shell=True, input=data, capture_output=True, check=True).stdout


TAR_FORMATS = [f"tar --format={name}" for name in ("v7", "ustar", "oldgnu", "gnu", "posix")]
TAR_FORMATS += [f"bsdtar --format={name}" for name in ("v7", "ustar", "gnutar", "pax", "zip")]


@pytest.mark.parametrize("program", TAR_FORMATS)
def test_every_writer_and_format_gives_the_same_samples(program):
    for name, data in FILES.items():
        write(name, data)
    shell(f"{program} -cf shard {' '.join(FILES)}")
    assert samples("shard") == samples("pipe:cat shard") == EXPECTED


@pytest.mark.parametrize("format", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_a_path_that_needs_the_prefix_is_whole(format):
    key = "p" * 150 + "/" + "n" * 98
    assert keys(make_tar("a.tar", [f"{key}.x"], format=format)) == [key]


def test_a_size_in_base_256_and_a_signed_checksum_are_read():
    data = tar_bytes([("é.x", b"12345")], format=tarfile.GNU_FORMAT)
    data = bytearray(patch_header(data, 0, 124, b"\x80" + (5).to_bytes(11, "big")))
    data[148:156] = b" " * 8
    data[148:156] = b"%6o\0 " % sum(byte - 256 * (byte > 127) for byte in data[:512])
    assert samples(write("a.tar", data)) == [sample("é", {"x": b"12345"})]


def test_pax_path_and_size_win_and_global_headers_are_no_members():
    info = tarfile.TarInfo("wrong.name")
    info.size = 600
    info.pax_headers = {"comment": "é\n9 path=x\n", "path": "日本.x", "size": "600"}
    out = io.BytesIO()
    with tarfile.open(fileobj=out, mode="w", pax_headers={"comment": "global"}) as tar:
        tar.addfile(info, io.BytesIO(b"y" * 600))
    data = patch_header(out.getvalue(), 2048, 124, b"%011o" % 0)
    assert samples(write("a.tar", data)) == [sample("日本", {"x": b"y" * 600})]


SPARSE_FORMATS = ["tar -S --format=gnu", "bsdtar --format=pax"]
SPARSE_FORMATS += [f"tar --format=posix --sparse-version={v}" for v in ("0.0", "0.1", "1.0")]


@pytest.mark.parametrize("program", SPARSE_FORMATS)
def test_a_sparse_member_has_its_holes_filled(program):
    with open("a.bin", "wb") as file:
        for piece in range(60):
            file.seek(65536 * piece + 20000)
            file.write(bytes([piece + 1]) * 100)
        file.truncate(5_000_000)
    write("b.txt", "after")
    shell(f"{program} -cf a.tar a.bin b.txt")
    assert os.path.getsize("a.tar") < 1_000_000, "the file system made no holes"
    with open("a.bin", "rb") as file:
        expected = [sample("a", {"bin": file.read()}), sample("b", {"txt": b"after"})]
    assert samples("a.tar") == samples("pipe:cat a.tar") == expected
    assert keys("a.tar", "--exclude", "bin") == ["b"]


@pytest.mark.parametrize("program", ["cat", *COMPRESSORS])
def test_joined_parts_give_every_sample_under_any_name(program):
    packed = shell(program, PLAIN)
    assert samples(write("a.zip", packed + packed)) == EXPECTED * 2
    halves = shell(program, PLAIN[:1000]) + shell(program, PLAIN[1000:])
    padding = b"" if program == "zstd" else bytes(1024)  # zstd's format has none
    assert samples(write("b.tar", halves + padding)) == EXPECTED


def test_joined_tars_never_merge_samples():
    done = run("ls", write("a.tar", tar_bytes(["x.jpg"]) * 2))
    assert (done.out, done.err) == ("x\tjpg\n" * 2, "")


def test_pzstd_and_twice_compressed_shards_are_read():
    assert samples(write("a", shell("pzstd -c", PLAIN))) == EXPECTED
    assert samples(write("b", gzip.compress(gzip.compress(PLAIN)))) == EXPECTED


@pytest.mark.parametrize("name", ["BZh91.x", "PK\3\4.x", "<html.x"])
def test_a_first_member_may_be_named_like_a_magic_number(name):
    assert keys(make_tar("a.tar", [name], format=tarfile.USTAR_FORMAT)) == [name[:-2]]


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_a_zip_has_its_names_kept_and_its_checksums_checked(method):
    with zipfile.ZipFile("a.zip", "w", method) as archive:
        archive.writestr("d/", "")
        archive.writestr("d/日本.txt", "hello")
        archive.writestr("e.bin", FILES["a.bin"])
    expected = [sample("d/日本", {"txt": b"hello"}), sample("e", {"bin": FILES["a.bin"]})]
    assert samples("a.zip", env={"LC_ALL": "C"}) == samples("pipe:cat a.zip") == expected
    with open("a.zip", "r+b") as file:
        file.seek(5000)
        file.write(b"damage")
    assert "'e.bin': the zip data is damaged" in run("ls", "a.zip", status=1).err


@pytest.mark.parametrize("data", [tar_bytes([]), bytes(1024), gzip.compress(tar_bytes([]))])
def test_a_tar_with_no_members_has_no_samples(data):
    done = run("ls", write("a.tar", data))
    assert (done.out, done.err) == ("", "")


@pytest.mark.parametrize("program", ["cat", "gzip", "zstd"])
def test_a_pipe_may_deliver_one_byte_at_a_time(program):
    data = tar_bytes([("a.x", b"1"), ("a.y", b"22"), ("b.x", b"333")])[:7168]
    write("a.tar", shell(program, data) + shell(program, data))
    write("drip.py", "import os,time\nfor b in open('a.tar','rb').read():\n"
          " os.write(1,bytes([b])); time.sleep(0.00002)")  # fmt: skip
    assert samples(f"pipe:{shlex.quote(sys.executable)} drip.py") == samples("a.tar")
    assert len(samples("a.tar")) == 4


def test_a_missing_end_marker_is_accepted_only_on_request():
    whole = tar_bytes(["a.x", "b.x", "b.y"])
    done = run("ls", write("a.tar", whole[:6144]), status=1)
    assert done.out == "a\tx\n"
    assert "a.tar: offset 6144" in done.err and "allow-missing-end" in done.err
    assert keys("a.tar", "--allow-missing-end") == ["a", "b"]
    for length in (4096 + 100, 4096 + 1024, 6144 - 511):
        assert keys(write("a.tar", whole[:length]), "--allow-missing-end", status=1) == ["a"]


@pytest.mark.parametrize("wiped", [slice(2048, 2560), slice(3072, 3584)])
def test_a_header_wiped_with_zeros_is_not_taken_for_the_end(wiped):
    data = bytearray(tar_bytes(["a.x", "b.x", "c.x"]))
    data[wiped] = bytes(512)
    assert "zeros where a header" in run("ls", write("a.tar", data), status=1).err


@pytest.mark.parametrize("wiped", [slice(4096, 8192), slice(5000, 61440)])
def test_zeros_that_are_no_tars_padding_are_reported(wiped):
    data = bytearray(tar_bytes([f"{i}.x" for i in range(59)], format=tarfile.USTAR_FORMAT))
    data[wiped] = bytes(len(data[wiped]))
    assert "not a tar's usual padding" in run("ls", write("a.tar", data)).err


def test_a_zip_may_have_an_empty_lzma_member_but_not_an_encrypted_one():
    with zipfile.ZipFile("a.zip", "w", zipfile.ZIP_LZMA) as archive:
        archive.writestr("0.a", "")
        archive.writestr("0.b", "x")
    assert samples("a.zip") == [sample("0", {"a": b"", "b": b"x"})]
    secret = ["--options", "zip:encryption=zipcrypt", "--passphrase", "p"]
    run("-a", "-cf", "b.zip", *secret, write("0.a", "x"), program="bsdtar")
    assert "encrypted" in run("ls", "b.zip", status=1).err


def test_a_zip_whose_members_were_not_all_read_is_an_error():
    with zipfile.ZipFile("a.zip", "w") as archive:
        for name in ["0.a", "0.b", "1.a"]:
            archive.writestr(name, "x")
    with open("a.zip", "rb") as file:
        data = file.read()
    assert "end record" in run("ls", write("joined", data * 2), status=1).err
    for bad in [data * 2, data[:34] + b"?" + data[35:]]:
        assert "end record" in run("ls", "-", stdin=bad, status=1).err


@pytest.mark.parametrize("program", COMPRESSORS)
def test_a_wrong_checksum_in_compressed_data_is_an_error(program):
    data = bytearray(shell(program, PLAIN))
    data[len(data) // 2] ^= 1
    assert f"the {program} data is damaged" in run("ls", write("a", data), status=1).err


@pytest.mark.parametrize("program", ["cat", *COMPRESSORS])
def test_a_last_part_that_is_cut_short_or_in_another_format_is_an_error(program):
    packed = shell(program, PLAIN)
    for tail in [packed[:2], shell("xz" if program == "gzip" else "gzip", PLAIN)]:
        assert "a: offset" in run("ls", write("a", packed + tail), status=1).err


@pytest.mark.parametrize("program", ["cat", "xz", "zstd", "lz4"])
def test_stray_bytes_that_the_format_does_not_allow_are_an_error(program):
    write("a", shell(program, PLAIN) + b"junk" * 200)
    assert "a: offset" in run("ls", "a", status=1).err


@pytest.mark.parametrize("program", ["gzip", "bzip2", "xz --format=lzma"])
@pytest.mark.parametrize("tail", [b"\n", b"junk", b"junk" * 100_000], ids=len)
def test_stray_bytes_after_compressed_data_are_a_warning(program, tail):
    write("a", shell(program, PLAIN) + tail)
    warning = f"a: {len(tail)} stray bytes follow"
    assert warning in run("index", "a", "-o", "m.json").err
    for source in ["a", "m.json"]:
        done = run("ls", source)
        assert len(done.out.splitlines()) == 2 and done.err.count(warning) == 1
    assert f"warning: {warning}" in run("check", "a").out


@pytest.mark.parametrize(
    "flag", ["--lzma", "--lzip", "-Z", "--uuencode", "--b64encode", "-z --uuencode"]
)
def test_every_compression_that_libarchive_has_is_read(flag):
    shell(f"bsdtar -cf a {flag} @{write('plain.tar', PLAIN)}")
    assert samples("a") == samples("pipe:cat a") == samples(index("a")) == EXPECTED
    assert "truncated" in run("ls", "pipe:head -c 100000 a", status=1).err


@pytest.mark.parametrize(
    "name, data, words",
    [
        ("a", b"LRZI\0\6" + bytes(600), "lrzip, which is not read"),
        ("a", b"GRZipII\0\2\4:)" + bytes(600), "grzip, which is not read"),
        ("a", b"\xff\6\0\0sNaPpY", "Snappy"),
        ("a", zlib.compress(PLAIN)[:600], "zlib, which is not read"),
        ("a", b"\x89LZO\0\r\n\x1a\n" + bytes(600), "lzop"),
        ("a.tar.br", b"\x1b\xff\x27", "Brotli"),
    ],
    ids=range(6),
)
def test_a_compression_that_is_not_read_is_named_and_no_program_runs(name, data, words):
    for program in ["lrzip", "grzip", "lzop"]:
        os.chmod(write(f"bin/{program}", "#!/bin/sh\n: >ran"), 0o755)
    assert words in run("ls", write(name, data), env={"PATH": "bin"}, status=1).err
    assert not os.path.exists("ran")


@pytest.mark.parametrize(
    "data, looks_like, first_bytes",
    [
        (b"", "empty", ""),
        (b"\n<!DOCTYPE html><html>" + b" " * 600, "HTML", "<!DOCTYPE html>"),
        (gzip.compress(b"<html>Sign in"), "HTML", "<html>Sign in"),
        (b"version https://git-lfs.github.com/spec/v1\noid", "git lfs pull", "version https"),
        (b'{"error": "expired"}', "JSON", "expired"),
        (b"\x1b\x01" * 600, "not a tar", r"\x1b\x01"),
    ],
)
def test_what_is_not_a_shard_is_described(data, looks_like, first_bytes):
    message = run("ls", write("a.tar", data), status=1).err
    assert "a.tar" in message and looks_like in message and first_bytes in message


@pytest.mark.parametrize("size", [b"77777777777\0", b"\x80" + b"\xff" * 11])
@pytest.mark.parametrize("source", ["a.tar", "pipe:cat a.tar; sleep 600"])
def test_a_huge_size_is_refused_at_once(size, source):
    write("a.tar", patch_header(tar_bytes(["a.x"], format=tarfile.GNU_FORMAT), 0, 124, size))
    message = run("ls", source, status=1).err
    assert "offset 0: 'a.x'" in message and "`max-member-size`" in message


@pytest.mark.parametrize("record", [b"99 path=a\n", b"0 path=ab\n", b"10 size=x\n", b"10 nothing"])
def test_a_damaged_pax_record_is_an_error(record):
    data = patch_header(tar_bytes(["a.x"]), 0, 124, b"%011o" % 10)
    write("a.tar", data[:512] + record + data[522:])
    assert "PAX header is damaged" in run("ls", "a.tar", status=1).err
