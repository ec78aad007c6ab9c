"""Lists of arrays in the .ten format.

A file is a row of chunks: the magic bytes, a length, and data that is padded to 64 bytes. Each
array has a chunk for its header (its type, a label, its rank and its shape) and one for its data.
"""

import io
import struct
import sys
from collections.abc import Iterable, Sequence
from typing import IO, Any

from shardfeed.errors import FormatError, TruncatedError, UnsupportedError, UsageError
from shardfeed.wds import _tensors
from shardfeed.wds.gopen import open_any

magic_str = "~TenBin~"
magic_bytes = magic_str.encode()
magic = int.from_bytes(magic_bytes, "little")

long_to_short = {
    f"{kind}{8 * size}": f"{kind[0]}{size}"
    for kind, sizes in (("float", (2, 4, 8)), ("int", (1, 2, 4, 8)), ("uint", (1, 2, 4, 8)))
    for size in sizes
}
short_to_long = {short: long for long, short in long_to_short.items()}

_READ_STEP = 1 << 24  # a damaged length must not decide how much is allocated


def bytelen(a: Any) -> int:
    return bytedata(a).nbytes if hasattr(a, "nbytes") else len(bytedata(a))


def bytedata(a: Any) -> Any:
    if isinstance(a, bytes | bytearray | memoryview):
        return a
    if not hasattr(a, "data"):
        raise UsageError(f"a {type(a).__name__} has no bytes; give bytes or an array")
    return a.data


def roundup(n: int, k: int = 64) -> int:
    return n + -n % k


def str64(s: str) -> int:
    """Up to 8 bytes of text, as a number."""
    if len(s.encode()) > 8:
        raise UsageError(f"the label {s!r} is too long; it may have 8 bytes")
    return int.from_bytes(s.encode().ljust(8, b"\0"), "little", signed=True)


def unstr64(i: int) -> str:
    return int(i).to_bytes(8, "little", signed=True).rstrip(b"\0").decode()


def check_acceptable_input_type(data: Iterable[Any], allow64: bool) -> None:
    for array in data:
        if array.dtype.name not in long_to_short:
            raise UnsupportedError(f"a .ten field cannot hold {array.dtype}; use .npy")
        if array.dtype.itemsize == 8 and not allow64:
            raise UnsupportedError(f"{array.dtype} has 64 bits; `allow64` accepts that")


def check_infos(data: Any, infos: Sequence[str], required_infos: Any = None) -> Any:
    """`data`; with True, the labels too. A list names the labels that there must be."""
    if required_infos is None or required_infos is False:
        return data
    if required_infos is True:
        return data, infos
    if not isinstance(required_infos, list | tuple):
        raise UsageError("`infos` must be True, False or a list of labels")
    if list(required_infos) != list(infos[: len(required_infos)]):
        raise FormatError(f"the arrays' labels are {infos}, not {list(required_infos)}")
    return data


def encode_header(a: Any, info: str = "") -> memoryview:
    check_acceptable_input_type([a], True)
    numbers = str64(long_to_short[a.dtype.name]), str64(info), a.ndim, *a.shape
    return memoryview(struct.pack(f"<{len(numbers)}q", *numbers))


def decode_header(h: Any) -> tuple[tuple[int, ...], Any, str]:
    """The shape, the dtype and the label."""
    import numpy

    data = bytes(h)
    numbers = struct.unpack_from(f"<{len(data) // 8}q", data)
    code = data[:8].rstrip(b"\0").decode(errors="replace")
    if len(numbers) < 3 or code not in short_to_long or not 0 <= numbers[2] <= len(numbers) - 3:
        raise FormatError("an array's header is damaged; this may not be a .ten file")
    return numbers[3 : 3 + numbers[2]], numpy.dtype(f"<{code}"), unstr64(numbers[1])


def encode_list(l: Sequence[Any], infos: Sequence[str] | None = None) -> list[memoryview]:  # noqa: E741
    """A header and the data, for each array. `infos` are labels of up to 8 bytes."""
    labels = [""] * len(l) if infos is None else infos
    if len(labels) != len(l):
        raise UsageError("`infos` must have a label of up to 8 bytes for each array")
    chunks = []
    for array, label in zip(l, labels, strict=True):
        data = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
        chunks += [encode_header(array, label), memoryview(data)]
    return chunks


def decode_list(l: Sequence[Any], infos: Any = False) -> Any:  # noqa: E741
    import numpy

    if len(l) % 2:
        raise TruncatedError("the last array has a header and no data")
    arrays, labels = [], []
    for header, data in zip(l[::2], l[1::2], strict=True):
        shape, dtype, label = decode_header(header)
        try:
            arrays.append(numpy.frombuffer(data, dtype).reshape(shape))
        except ValueError as error:
            raise FormatError(f"array {len(arrays)} does not fit its header: {error}") from None
        labels.append(label)
    return check_infos(arrays, labels, infos)


def write_chunk(stream: IO[bytes], buf: Any) -> None:
    data = bytes(bytedata(buf))
    stream.write(magic_bytes + struct.pack("<q", len(data)))
    stream.write(data)
    stream.write(bytes(-len(data) % 64))


def _read_exactly(stream: IO[bytes], size: int) -> bytearray:
    data = bytearray()
    while len(data) < size:
        if not (part := stream.read(min(size - len(data), _READ_STEP))):
            raise TruncatedError("the .ten data stops inside a chunk")
        data += part
    return data


def read_chunk(stream: IO[bytes]) -> bytearray | None:
    """None at the stream's end."""
    if not (first := stream.read(1)):
        return None
    start, size = struct.unpack("<8sq", first + _read_exactly(stream, 15))
    if start != magic_bytes or size < 0:
        raise FormatError("a chunk has the wrong magic bytes or length; this may not be .ten data")
    data = _read_exactly(stream, size)
    stream.read(-size % 64)
    return data


def encode_chunks(l: Iterable[Any]) -> bytes:  # noqa: E741
    stream = io.BytesIO()
    for chunk in l:
        write_chunk(stream, chunk)
    return stream.getvalue()


def decode_chunks(buf: Any) -> list[Any]:
    stream = io.BytesIO(buf)
    return list(iter(lambda: read_chunk(stream), None))


def encode_buffer(l: Sequence[Any], infos: Sequence[str] | None = None) -> bytes:  # noqa: E741
    return encode_chunks(encode_list(l, infos))


def decode_buffer(buf: bytes, infos: Any = False) -> Any:
    """The arrays. `infos` is as for check_infos()."""
    return decode_list(decode_chunks(buf), infos) if infos else list(_tensors.decode("ten", buf))


def write(stream: IO[bytes], l: Sequence[Any], infos: Sequence[str] | None = None) -> None:  # noqa: E741
    for chunk in encode_list(l, infos):
        write_chunk(stream, chunk)


def read(stream: IO[bytes], n: int = sys.maxsize, infos: Any = False) -> Any:
    """Up to `n` arrays."""
    chunks: list[Any] = []
    while len(chunks) < 2 * n and (chunk := read_chunk(stream)) is not None:
        chunks.append(chunk)
    return decode_list(chunks, infos)


def _check_name(fname: str, nocheck: bool) -> None:
    if not nocheck and not str(fname).endswith(".ten"):
        raise UsageError(f"{fname} does not end with .ten; nocheck=True accepts that")


def save(fname: str, *args: Any, infos: Sequence[str] | None = None, nocheck: bool = False) -> None:
    _check_name(fname, nocheck)
    with open_any(fname, "wb") as file:
        file.write(encode_buffer(args, infos))


def load(fname: str, infos: Any = False, nocheck: bool = False) -> Any:
    _check_name(fname, nocheck)
    with open_any(fname) as file:
        return decode_buffer(file.read(), infos)
