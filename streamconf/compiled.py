"""How kernels are compiled, cached and called."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import cgutils
from numba.extending import intrinsic

from streamconf.errors import SettingsError

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they run without reference counts, which would double their cost.
_OPTIONS = {"_nrt": False, "error_model": "numpy"}


# numba's cache looks at a kernel's own file, and not at the kernels and constants that it imports.
_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))
_SOURCES_DIGEST = hashlib.sha256(b"".join(map(Path.read_bytes, _SOURCES))).hexdigest()[:12]


def kernel(function: Function) -> Function:
    """Compile a function that only other kernels call."""
    # A call copies each tuple of arrays word by word, which can cost more than the kernel does.
    takes_tuple = any(hasattr(kind, "_fields") for kind in function.__annotations__.values())
    compile_ = numba.njit(
        forceinline=takes_tuple, no_cpython_wrapper=True, no_cfunc_wrapper=True, **_OPTIONS
    )
    return cast(Function, compile_(function))


def view_kernel(function: Function) -> Function:
    """A kernel that returns a tuple of structs. A real call would return copies of them."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def entry_kernel(function: Function, nogil: bool = False) -> Function:
    """Compile a function that Python calls, and cache the machine code on disk."""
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


@intrinsic  # type: ignore[untyped-decorator]
def structs_in(_: Any, buffer: Any, dtype: Any, count: Any, offset: Any) -> Any:
    """`np.frombuffer`, which a kernel without reference counts cannot call. It checks nothing."""
    kind = numba.types.Array(dtype.dtype, 1, "C")

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        source = context.make_array(buffer)(context, builder, arguments[0])
        view = context.make_array(kind)(context, builder)
        size = context.get_constant(numba.intp, dtype.dtype.size)
        data = builder.bitcast(builder.gep(source.data, [arguments[3]]), view.data.type)
        context.populate_array(
            view, data=data, shape=[arguments[2]], strides=[size], itemsize=size, meminfo=None
        )
        return view._getvalue()

    return kind(buffer, dtype, numba.intp, numba.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def zero_out(_: Any, array: Any) -> Any:
    """Blank a contiguous array of structs."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        view = context.make_array(array)(context, builder, arguments[0])
        cgutils.memset(builder, view.data, builder.mul(view.nitems, view.itemsize), 0)
        return context.get_dummy_value()

    return (numba.void(array), generate) if array.layout == "C" else None
