"""Structs for kernels, declared as classes so that readers and mypy see each field's type.

A class is never instantiated. It describes one element of a NumPy structured array, whose fields
kernels reach as attributes, and Python by name: `window.count` and `window["count"]`.
"""

from typing import Annotated, Any, ClassVar, Generic, TypeAlias, TypeVar, get_args, overload

import numpy as np

Element = TypeVar("Element")

Int8: TypeAlias = Annotated[int, np.int8]
Int16: TypeAlias = Annotated[int, np.int16]
Int32: TypeAlias = Annotated[int, np.int32]
UInt8: TypeAlias = Annotated[int, np.uint8]
UInt32: TypeAlias = Annotated[int, np.uint32]
UInt64: TypeAlias = Annotated[int, np.uint64]
Float32: TypeAlias = Annotated[float, np.float32]


class Array(np.ndarray[Any, np.dtype[Any]], Generic[Element]):
    """In annotations, a NumPy array of structs. `Array[Array[Window]]` has two dimensions."""

    @overload  # type: ignore[override,no-overload-impl]
    def __getitem__(self, index: int) -> Element: ...
    @overload
    def __getitem__(self, index: Any) -> Any: ...


class Struct:
    """`int` and `float` have 64 bits. `Annotated[Floats, 6]` is six floats in place."""

    dtype: ClassVar[np.dtype[Any]] = np.dtype([])

    def __init_subclass__(cls) -> None:
        inherited = {name: cls.dtype[name] for name in cls.dtype.names or ()}
        own = {name: _dtype_of(kind) for name, kind in cls.__annotations__.items()}
        fields = list((inherited | own).items())
        # Unnamed padding would carry stray memory into snapshots.
        if padding := np.dtype(fields, align=True).itemsize - np.dtype(fields).itemsize:
            fields.append(("padding", np.dtype((np.uint8, padding))))
        cls.dtype = np.dtype(fields, align=True)
        assert cls.dtype.itemsize == np.dtype(fields).itemsize, "put the widest fields first"

    @classmethod
    def zeros(cls, *shape: int) -> Any:
        return np.zeros(shape, cls.dtype)

    def __getitem__(self, field: str) -> Any: ...
    def __setitem__(self, field: str, value: Any) -> None: ...


def _dtype_of(kind: Any) -> Any:
    if not hasattr(kind, "__metadata__"):
        return kind.dtype if issubclass(kind, Struct) else np.dtype(kind)
    base, detail = get_args(kind)
    if base in (int, float):
        return np.dtype(detail)
    element = get_args(base)[0] if getattr(base, "__origin__", None) is Array else float
    return np.dtype((_dtype_of(element), detail))
