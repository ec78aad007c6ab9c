"""Small files in the formats that fields are decoded from."""

import gzip
import io
import pickle
import struct
import zipfile
from collections.abc import Callable

import numpy as np
from pictures import forms

FORMS = forms()


def numpy_file(save: Callable[..., None], **arrays: object) -> bytes:
    """What `save`, such as numpy.save, writes for these arrays."""
    out = io.BytesIO()
    save(out, **arrays)
    return out.getvalue()


def torch_file(pickled: bytes, **records: bytes) -> bytes:
    """A zip in the layout of torch.save, with this pickle and these storages."""
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr("any/data.pkl", pickled)
        for name, data in records.items():
            archive.writestr(f"any/data/{name}", data)
    return out.getvalue()


def tensor_pickle(offset: int, shape: tuple[int, ...], strides: tuple[int, ...]) -> bytes:
    """A pickle of {"w": tensor}, a view of the storage "k", which has six int16."""

    def plain(value: object) -> bytes:
        return pickle.dumps(value, 2)[2:-1]

    storage = (
        b"(" + plain("storage") + b"ctorch\nShortStorage\n" + plain("k") + plain("cpu") + b"K\6tQ"
    )
    arguments = storage + plain(offset) + plain(shape) + plain(strides) + b"\x89}"
    return b"\x80\2}" + plain("w") + b"ctorch._utils\n_rebuild_tensor_v2\n(" + arguments + b"tRs."


SHORTS = struct.pack("<6h", *range(6))
TORCH = torch_file(tensor_pickle(0, (3, 2), (1, 3)), k=SHORTS)
TEN = b"".join(
    b"~TenBin~" + struct.pack("<q", len(data)) + data.ljust(64, b"\0")
    for data in [struct.pack("<8s8sqq", b"i2", b"", 1, 6), SHORTS]
)
# Arrays that NumPy reads, and that are no tensors.
ODD_ARRAYS = {
    "text": np.array(["a cat", "é"]),
    "bytes": np.array(b"abc"),
    "dates": np.array(["2020-02-29"], "datetime64[s]"),
    "long": np.ones((2, 3), np.longdouble, order="F"),
    "records": np.ones(2, [("shape", ">i2", (2, 3)), (("title", "it's\""), [("descr", "U2")])]),
    "aligned": np.ones(2, np.dtype("u1,f8", align=True)),
}
# A valid file of each format, by the name of its field.
SOUND = {
    **{f"{name}.jpg": data for name, data in FORMS.items() if name != "trailer"},
    "npy": numpy_file(np.save, arr=np.arange(9)),
    "npz": numpy_file(np.savez_compressed, a=np.arange(9)),
    "ten": TEN,
    "pt": TORCH,
    "txt.gz": gzip.compress(b"text" * 9),
}
