"""Turns what users pass into plain NumPy arrays, unless that would lose something."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_NUMBERS = (float, int, complex, np.generic)


def as_array(value: Any, name: str) -> NDArray[Any]:
    _refuse_lossy(value, name)
    try:
        return np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} cannot be read as an array: {error}") from error


def as_out(value: Any, name: str) -> NDArray[Any]:
    if not isinstance(value, np.ndarray):
        raise TypeError(f"{name} is of type {type(value).__name__}; expected a NumPy array")
    return as_array(value, name)


def _refuse_lossy(value: Any, name: str, depth: int = 0) -> None:
    if isinstance(value, list | tuple):
        # Past NumPy's rank limit the conversion fails anyway.
        if value and not isinstance(value[0], _NUMBERS) and depth < 64:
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
