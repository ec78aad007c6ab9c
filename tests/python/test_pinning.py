"""Pinned batch memory, against a stand-in for the CUDA driver. tests/gpu has the real one."""

import sys

import numpy as np
from fields import numpy_file
from kit import make_tar, run, write

DRIVER = """
#include <stdio.h>
static _Thread_local int current;
int cuDeviceGet(int *device, int ordinal) { return *device = 10 + ordinal, 0; }
int cuDevicePrimaryCtxRetain(long *context, int device) { return *context = device, 0; }
int cuDevicePrimaryCtxRelease_v2(int device) { return 0; }
int cuCtxPushCurrent_v2(long context) { return current = context, 0; }
int cuCtxPopCurrent_v2(long *context) { return current = 0; }
int cuMemHostRegister_v2(long data, long n) { return !dprintf(1, "pin %d %ld\\n", current, data); }
int cuMemHostUnregister(long data) { return !dprintf(1, "unpin %d %ld\\n", current, data); }
"""
SCRIPT = """
import os, numpy
from shardfeed import _core, _options
source = _options.open_source((b"a.tar",), {"batch_size": 4, "decode": True, "threads": 2})
_core.pin(source, 3)
loader = _core.loader(source, numpy.asarray, (), None, 2, False)
for batch in loader:
    loader.delivered += 1
    os.write(1, b"batch 13 %d\\n" % batch["npy"].ctypes.data)
del loader, source, batch
"""


def test_batches_are_decoded_into_blocks_that_are_pinned_once_and_then_let_go():
    run("-shared", "-fPIC", "-o", "libcuda.so.1", write("driver.c", DRIVER), program="cc")
    array = numpy_file(np.save, arr=np.zeros(1 << 14))
    make_tar("a.tar", [(f"{number}.npy", array) for number in range(200)])
    log = run("-c", SCRIPT, program=sys.executable, env={"LD_LIBRARY_PATH": "."}).out
    pinned, events = set(), [line.split() for line in log.splitlines()]
    for event, context, address in events:
        assert context == "13" and (address in pinned) == (event != "pin")
        pinned ^= set() if event == "batch" else {address}
    kinds = [event for event, _, _ in events]
    assert not pinned and kinds.count("batch") == 50 and kinds.count("pin") < 25
