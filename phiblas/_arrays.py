"""Turns what users pass into plain NumPy arrays, unless that would lose something."""

from collections import deque
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

_NUMBERS = {float, int, complex, bool}


def as_array(value: Any, name: str) -> NDArray[Any]:
    _refuse_lossy(value, name)
    try:
        array = np.asanyarray(value)
    except ValueError as error:
        raise ValueError(f"{name} cannot be read as an array: {error}") from error
    if array is not value:
        _refuse_lossy(array, name)
    return np.asarray(array)


def as_out(value: Any, name: str) -> NDArray[Any]:
    if not isinstance(value, np.ndarray):
        raise TypeError(f"{name} is of type {type(value).__name__}; expected a NumPy array")
    return as_array(value, name)


def array_at(
    address: int, dtype: np.dtype[Any], shape: tuple[int, ...], strides: tuple[int, ...]
) -> NDArray[Any]:
    """An array over memory that something else keeps alive."""
    interface = {
        "version": 3,
        "data": (address, False),
        "typestr": f"|V{dtype.itemsize}",
        "shape": shape,
        "strides": strides,
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface)).view(dtype)


def _refuse_lossy(value: Any, name: str, depth: int = 0) -> None:
    if type(value) is np.ndarray or isinstance(value, np.generic):
        return
    if isinstance(value, list | tuple | deque):
        # Past NumPy's rank limit the conversion fails anyway.
        if depth < 64 and not _NUMBERS.issuperset(map(type, value)):
            for item in value:
                _refuse_lossy(item, name, depth + 1)
        return
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array; expected a plain one, such as .filled() gives")
    if hasattr(type(value), "todense"):
        raise TypeError(f"{name} is a sparse matrix; expected a dense array")
    # Tables answer for their column names too, so only an array's own attributes count.
    own = getattr(value, "__dict__", ()) if isinstance(value, np.ndarray) else ()
    if any(hasattr(type(value), word) or word in own for word in ("unit", "units")):
        raise TypeError(f"{name} carries units, which would be lost; expected its plain values")
