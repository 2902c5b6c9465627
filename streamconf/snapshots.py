"""The container for stored state: a header, JSON facts, then arrays in NumPy's own format."""

import io
import struct
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import xxhash

from streamconf.compiled import Records
from streamconf.errors import SnapshotError

FORMAT_VERSION = 1
_MAGIC = b"streamconf"
_HEADER = struct.Struct("<10sHQ")  # magic, format version, checksum of all that follows


def pack(kind: str, facts: Mapping[str, Any], arrays: Mapping[str, Records]) -> bytes:
    stream = io.BytesIO()
    stream.seek(_HEADER.size)
    stream.write(msgspec.json.encode({"kind": kind, "facts": facts, "arrays": list(arrays)}))
    stream.write(b"\n")
    for array in arrays.values():
        np.save(stream, array, allow_pickle=False)
    checksum = xxhash.xxh3_64_intdigest(stream.getbuffer()[_HEADER.size :])
    stream.seek(0)
    stream.write(_HEADER.pack(_MAGIC, FORMAT_VERSION, checksum))
    return stream.getvalue()


def unpack(kind: str, snapshot: bytes) -> tuple[dict[str, Any], dict[str, Records]]:
    """Return the facts and arrays given to `pack`, or raise `SnapshotError`."""
    if len(snapshot) < _HEADER.size or snapshot[: len(_MAGIC)] != _MAGIC:
        raise SnapshotError("this is not a streamconf snapshot")
    _, version, checksum = _HEADER.unpack_from(snapshot)
    if version != FORMAT_VERSION:
        raise SnapshotError(
            f"the snapshot has format version {version} and this release reads up to "
            f"{FORMAT_VERSION}: upgrade streamconf"
        )
    if checksum != xxhash.xxh3_64_intdigest(memoryview(snapshot)[_HEADER.size :]):
        raise SnapshotError("the snapshot is damaged or cut short: its checksum does not match")
    stream = io.BytesIO(snapshot)
    stream.seek(_HEADER.size)
    contents = msgspec.json.decode(stream.readline())
    if contents["kind"] != kind:
        raise SnapshotError(f"this is a snapshot of a {contents['kind']}, not of a {kind}")
    arrays = {name: np.load(stream, allow_pickle=False) for name in contents["arrays"]}
    return contents["facts"], arrays
