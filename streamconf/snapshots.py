"""The container for stored state: a header, a table of contents, then the bytes of arrays.

It is written without a copy and read straight into place, since state can fill most of memory.
"""

import io
import struct
from collections.abc import Mapping
from typing import IO, Any

import msgspec
import numpy as np
from numpy.lib import format as npy
from xxhash import xxh3_64_intdigest as checksum_of

from streamconf.compiled import Records, bytes_of, record_type
from streamconf.errors import SnapshotError

FORMAT_VERSION = 1
_MAGIC = b"streamconf"
_HEADER = struct.Struct("<10sHQQ")  # magic, format version, the contents' length and checksum
_MAX_CONTENTS_BYTES = 2**32


class _Contents(msgspec.Struct):
    """One line of JSON. NumPy's header for each array follows it."""

    kind: str
    facts: msgspec.Raw
    checksums: dict[str, int]


def parts(kind: str, facts: object, arrays: Mapping[str, Records]) -> list[memoryview]:
    """A container as pieces to write in order. They are views: use them before arrays change."""
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    views = {name: bytes_of(array).data for name, array in arrays.items()}
    checksums = {name: checksum_of(view) for name, view in views.items()}
    contents = io.BytesIO()
    encoded_facts = msgspec.Raw(msgspec.json.encode(facts))
    contents.write(msgspec.json.encode(_Contents(kind, encoded_facts, checksums)) + b"\n")
    for array in arrays.values():
        npy.write_array_header_2_0(contents, npy.header_data_from_array_1_0(array))
    body = contents.getbuffer()
    header = _HEADER.pack(_MAGIC, FORMAT_VERSION, len(body), checksum_of(body))
    return [memoryview(header), body, *views.values()]


def read(kind: str, stream: IO[bytes], facts_type: Any = dict) -> tuple[Any, dict[str, Records]]:
    """The facts and arrays of the stream's next container, or `SnapshotError`."""
    header = stream.read(_HEADER.size)
    if len(header) < _HEADER.size or not header.startswith(_MAGIC):
        raise SnapshotError("this is not a streamconf snapshot")
    _, version, length, checksum = _HEADER.unpack(header)
    if version != FORMAT_VERSION:
        raise SnapshotError(
            f"the snapshot has format version {version} and this release reads up to "
            f"{FORMAT_VERSION}: upgrade streamconf"
        )
    body = stream.read(length) if length <= _MAX_CONTENTS_BYTES else b""
    _verify(body, checksum)
    lines = io.BytesIO(body)
    contents = msgspec.json.decode(lines.readline(), type=_Contents)
    if contents.kind != kind:
        raise SnapshotError(f"this is a snapshot of a {contents.kind}, not of a {kind}")
    arrays = {}
    for name, checksum in contents.checksums.items():
        npy.read_magic(lines)
        shape, _, dtype = npy.read_array_header_2_0(lines)
        arrays[name] = np.zeros(shape, _aligned(dtype))
        view = bytes_of(arrays[name]).data
        _verify(view[: stream.readinto(view)], checksum)  # type: ignore[attr-defined]
    return msgspec.json.decode(contents.facts, type=facts_type), arrays


def require_types(arrays: Mapping[str, Records], expected: Mapping[str, Records]) -> None:
    """Kernels trust the layout of their arrays."""
    for name, blank in expected.items():
        if name not in arrays or (arrays[name].dtype, arrays[name].ndim) != (
            blank.dtype,
            blank.ndim,
        ):
            raise SnapshotError(f"the snapshot's {name} are not in this release's form")


def pack(kind: str, facts: object, arrays: Mapping[str, Records]) -> bytes:
    return b"".join(parts(kind, facts, arrays))


def unpack(kind: str, snapshot: bytes, facts_type: Any = dict) -> tuple[Any, dict[str, Records]]:
    return read(kind, io.BytesIO(snapshot), facts_type)


def _aligned(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """NumPy's header omits that a type is aligned, and numba would take it for another type."""
    if dtype.subdtype:
        return np.dtype((_aligned(dtype.base), dtype.shape))
    if dtype.names:
        return record_type(**{name: _aligned(dtype[name]) for name in dtype.names})
    return dtype


def _verify(data: bytes | memoryview, checksum: int) -> None:
    if checksum_of(data) != checksum:
        raise SnapshotError("the snapshot is damaged or cut short: its checksum does not match")
