"""How kernels are compiled, cached and called."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeAlias, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

from streamconf.errors import SettingsError

Record: TypeAlias = Any
"""One element of a structured array. Kernels read and write its fields as attributes."""
Records: TypeAlias = NDArray[Any]

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they run without reference counts, which would double their cost.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}


def _kernel_sources_digest() -> str:
    sources = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    with_kernels = (text for text in sources if b"@kernel" in text or b"@entry_kernel" in text)
    return hashlib.sha256(b"".join(with_kernels)).hexdigest()[:12]


_SOURCES_DIGEST = _kernel_sources_digest()


def kernel(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    # A call copies each tuple of arrays word by word, which can cost more than the kernel does.
    takes_tuple = any(hasattr(kind, "_fields") for kind in function.__annotations__.values())
    compile_ = numba.njit(
        forceinline=takes_tuple, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS
    )
    return cast(Function, compile_(function))


def entry_kernel(function: Function, nogil: bool = False) -> Function:
    """Compile a function that Python calls, and cache the machine code on disk."""
    # numba's cache would not notice a change to a kernel that this one calls in another file.
    function.__qualname__ += f"_{_SOURCES_DIGEST}"
    try:
        compile_ = numba.njit(cache=True, nogil=nogil, no_cfunc_wrapper=True, **_OPTIONS)
        return cast(Function, compile_(function))
    except RuntimeError:
        raise SettingsError(
            "neither the package's folder nor the user's cache can be written, so the compiled "
            "engine cannot be kept: set NUMBA_CACHE_DIR to a folder that can"
        ) from None


def long_kernel(function: Function) -> Function:
    """An entry kernel that lets other threads run meanwhile."""
    return entry_kernel(function, nogil=True)


def specialise(function: Function, *arguments: object) -> Function:
    """Return an entry kernel's machine code for arguments of exactly these types.

    Calling it skips numba's dispatch, which costs several times what one event does.
    It also skips the type check: pass only arrays that the package made itself.
    """
    return cast(Function, cast(Any, function).compile(tuple(map(numba.typeof, arguments))))


def record_type(**fields: Any) -> np.dtype[Any]:
    """Declare a structured type. A field is a dtype or a (dtype, shape) pair.

    Types that are stored must need no padding, which would carry stray memory into snapshots.
    """
    return np.dtype(list(fields.items()), align=True)


def resized(array: Records, length: int) -> Records:
    """Copy `array` into the start of a longer one, filled with zeros."""
    longer = np.zeros((length, *array.shape[1:]), array.dtype)
    bytes_of(longer)[: array.nbytes] = bytes_of(array)  # NumPy would copy field by field
    return longer


def bytes_of(array: Records) -> Records:
    """A view. NumPy refuses it for an array of objects, so it only ever shows data."""
    return array.reshape(-1).view(np.uint8)


def grown(length: int) -> int:
    return length + length // 2 + 16
