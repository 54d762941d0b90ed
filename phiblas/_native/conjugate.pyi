from typing import Any

from numpy.typing import DTypeLike, NDArray

from .._program import Array, DType, Shape

class Conjugate:
    array: Array
    conjugated: bool
    shape: Shape
    ndim: int
    dtype: DType
    def __init__(self, array: Array, conjugated: bool) -> None: ...
    def __array__(
        self, dtype: DTypeLike | None = None, copy: bool | None = None
    ) -> NDArray[Any]: ...
