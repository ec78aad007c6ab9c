"""A codec written in C, added to the package's copy of the library."""

import os
import subprocess
import sys

from kit import ROOT, make_tar, run, write

PLUGIN = """
#define main unused_main
#include "own_codec.c"
const shf_codec *levels(void) { return &levels_codec; }
"""
PROGRAM = """
import ctypes, os, shardfeed
library = ctypes.CDLL(shardfeed._core.__file__, os.RTLD_GLOBAL)
plugin = ctypes.CDLL("./plugin.so")
plugin.levels.restype = ctypes.c_void_p
assert library.shf_codec_register_full(ctypes.c_void_p(plugin.levels()), None) == 0
for setting in {"levels.gain": 0.5}, ["levels.gain=9", "levels.gain=2"], "levels.gain=3":
    (sample,) = shardfeed.Loader("a.tar", decode=True, codec_option=setting)
    print(sample["levels"].tolist())
"""


def test_a_codec_gets_its_parameters_from_python():
    make_tar("a.tar", [("a.levels", bytes([2, 4]))])
    include = [f"-I{ROOT}/include", f"-I{ROOT}/examples"]
    subprocess.run(
        ["cc", "-shared", "-fPIC", *include, write("plugin.c", PLUGIN), "-o", "plugin.so"],
        check=True,
    )
    out = run("-c", PROGRAM, program=os.environ.get("INTERPRETER", sys.executable)).out
    assert out.splitlines() == ["[1.0, 2.0]", "[4.0, 8.0]", "[6.0, 12.0]"]
