"""The container for stored state: a header, a table of contents, then the bytes of arrays.

It is written without a copy and read straight into place, since state can fill most of memory.
"""

import io
import struct
from collections.abc import Callable, Mapping
from typing import IO, Any, TypeAlias

import msgspec
import numpy as np
from numpy.lib import format as npy
from xxhash import xxh3_64_intdigest as checksum_of

from streamconf.arrays import Records, bytes_of
from streamconf.errors import SnapshotError

FORMAT_VERSION = 2
_MAGIC = b"streamconf"
_HEADER = struct.Struct("<10sHQQ")  # magic, format version, the contents' length and checksum
_MAX_CONTENTS_BYTES = 2**32

Arrays: TypeAlias = dict[str, Records]
Migrations: TypeAlias = Mapping[int, Callable[[Any, Arrays], tuple[Any, Arrays]]]
"""By format version, what makes the next version's facts and arrays. Without one they stay."""
Source: TypeAlias = bytes | bytearray | memoryview | IO[bytes]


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


def pack(kind: str, facts: object, arrays: Mapping[str, Records]) -> bytes:
    return b"".join(parts(kind, facts, arrays))


def unpack(
    kind: str | tuple[str, ...],
    source: Source,
    facts_type: Any = dict,
    migrations: Migrations | None = None,
) -> tuple[Any, Arrays]:
    """The facts and arrays of the next container, in the present version, or `SnapshotError`.

    A kind that was renamed has its former names after the present one.
    """
    stream = io.BytesIO(source) if isinstance(source, bytes | bytearray | memoryview) else source
    header = stream.read(_HEADER.size) if hasattr(stream, "readinto") else b""
    if len(header) < _HEADER.size or not header.startswith(_MAGIC):
        raise SnapshotError("this is not a streamconf snapshot")
    _, version, length, checksum = _HEADER.unpack(header)
    if not 1 <= version <= FORMAT_VERSION:
        raise SnapshotError(
            f"the snapshot has format version {version} and this release reads up to "
            f"{FORMAT_VERSION}: upgrade streamconf"
        )
    body = stream.read(length) if length <= _MAX_CONTENTS_BYTES else b""
    _verify(body, checksum)
    lines = io.BytesIO(body)
    contents = msgspec.json.decode(lines.readline(), type=_Contents)
    names = (kind,) if isinstance(kind, str) else kind
    if contents.kind not in names:
        raise SnapshotError(f"this is a snapshot of a {contents.kind}, not of a {names[0]}")
    arrays = {}
    for name, checksum in contents.checksums.items():
        npy.read_magic(lines)
        shape, _, dtype = npy.read_array_header_2_0(lines)
        arrays[name] = np.zeros(shape, _aligned(dtype))
        view = bytes_of(arrays[name]).data
        _verify(view[: stream.readinto(view)], checksum)  # type: ignore[attr-defined]
    steps = [step for origin, step in sorted((migrations or {}).items()) if origin >= version]
    try:
        facts = msgspec.json.decode(contents.facts, type=Any if steps else facts_type)
        for migrate in steps:
            facts, arrays = migrate(facts, arrays)
        return msgspec.convert(facts, facts_type) if steps else facts, arrays
    except (LookupError, ValueError, msgspec.ValidationError) as error:
        raise SnapshotError(f"the snapshot is not in its version's form: {error}") from None


read = unpack


def require_arrays(
    arrays: Mapping[str, Records], expected: Mapping[str, tuple[Any, tuple[int | None, ...]]]
) -> None:
    """Kernels trust the type and the shape of their arrays. A length of None may be any."""
    for name, (dtype, shape) in expected.items():
        if name not in arrays or arrays[name].dtype != dtype:
            raise SnapshotError(f"the snapshot's {name} are not in this release's form")
        found = arrays[name].shape
        if len(found) != len(shape) or any(
            wanted not in (None, length) for wanted, length in zip(shape, found, strict=True)
        ):
            raise SnapshotError(f"the snapshot's {name} have the shape {found}, not {shape}")


def require_within(name: str, indices: Records, end: Any, start: int = 0) -> None:
    """Nor do kernels check an index."""
    if np.any((indices < start) | (indices >= end)):
        raise SnapshotError(f"the snapshot's {name} point outside its arrays")


def converted(
    old: Records, dtype: np.dtype[Any], renamed: Mapping[str, str] | None = None
) -> Records:
    """For migrations: the structs in another layout, field by field. What is new starts at zero.

    `renamed` gives the former name of each field that has another now.
    """
    if old.dtype == dtype or not dtype.names:
        return old
    new = np.zeros(old.shape, dtype)
    for name in dtype.names:
        for source in {name, (renamed or {}).get(name, name)}.intersection(old.dtype.names or ()):
            values = converted(old[source], dtype[name].base, renamed)
            new[name][*map(slice, values.shape)] = values
    return new


def _aligned(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """NumPy's header omits that a type is aligned, and numba would take it for another type."""
    if dtype.subdtype:
        return np.dtype((_aligned(dtype.base), dtype.shape))
    if dtype.names:
        return np.dtype([(name, _aligned(dtype[name])) for name in dtype.names], align=True)
    return dtype


def _verify(data: bytes | memoryview, checksum: int) -> None:
    if checksum_of(data) != checksum:
        raise SnapshotError("the snapshot is damaged or cut short: its checksum does not match")
