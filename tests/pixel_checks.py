"""Decodes the field "jpg" of a.tar, whose keys are numbers, in the ways that must agree."""

import json
import os
import sys

import pytest
from kit import make_tar, run

import shardfeed


def pixels(**options):
    return [sample["jpg"] for sample in shardfeed.Loader("a.tar", decode=True, **options)]


def outcomes(**options):
    """Each file's pixels, or its error."""
    with pytest.warns(shardfeed.DataWarning) as warned:
        loader = shardfeed.Loader("a.tar", decode=True, on_error="warn", **options)
        found = {int(sample["__key__"]): sample["jpg"].tobytes() for sample in loader}
    for each in warned:
        if each.message.member:
            found[int(each.message.member.partition(".")[0])] = str(each.message)
    return found


def sums_in_each_form(**options):
    """The images' checksums with AVX-512, with AVX2 and with no vectors."""
    code = (
        "import json, shardfeed, sys, zlib\n"
        "loader = shardfeed.Loader('a.tar', decode=True, **json.loads(sys.argv[1]))\n"
        "print([zlib.crc32(sample['jpg']) for sample in loader])"
    )
    python = os.environ.get("INTERPRETER", sys.executable)
    runs = [
        run("-c", code, json.dumps(options), program=python, env={"SHARDFEED_VECTORS": form})
        for form in ("avx512", "avx2", "none")
    ]
    return [json.loads(each.out) for each in runs]


def write_shard(files):
    return make_tar("a.tar", [(f"{number}.jpg", data) for number, data in enumerate(files)])
