"""Which dtypes a call takes, computes in and returns."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from numbers import Integral, Number
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._arrays import as_array
from ._formulas import FORMULAS
from ._program import DType

FLOAT32, FLOAT64, INT32, INT64, UINT64 = map(np.dtype, ("f4", "f8", "i4", "i8", "u8"))
_SUPPORTED = "float16, bfloat16, float32, float64, complex64, complex128, an integer type or bool"


def is_bfloat16(dtype: DType) -> bool:
    return dtype.type.__name__ == "bfloat16"


def is_floating(dtype: DType) -> bool:
    return dtype.char in "efdFD" or is_bfloat16(dtype)


def is_integer(dtype: DType) -> bool:
    return dtype.kind in "biu"


def check_dtype(dtype: DType, name: str) -> None:
    if not (is_floating(dtype) or is_integer(dtype)):
        raise TypeError(f"{name} has dtype {dtype}; expected {_SUPPORTED}")


def check_formulas_take(dtype: DType, *names: str) -> None:
    for name in names:
        if dtype.kind == "c" and not FORMULAS[name].takes_complex:
            known = ", ".join(key for key, formula in FORMULAS.items() if formula.takes_complex)
            raise TypeError(f"{name} got data of dtype {dtype}; complex data works with {known}")


@lru_cache(maxsize=256)
def promote(*dtypes: DType, is_complex: bool = False) -> DType:
    """NumPy's promotion, in native byte order. A complex scalar raises only the kind."""
    # ml_dtypes knows no promotion with some dtypes, so float16 stands in for its bfloat16.
    plain = [np.dtype(np.float16) if is_bfloat16(dtype) else dtype for dtype in dtypes]
    promoted: DType = np.result_type(*plain, 1j) if is_complex else np.result_type(*plain)
    halves = {dtype.type for dtype in dtypes if is_floating(dtype)}
    if promoted.char == "e":
        return FLOAT32 if len(halves) > 1 else np.dtype(halves.pop())
    return promoted.newbyteorder("=")


def floating(*dtypes: DType) -> DType:
    """The dtype that formulas give: integers alone are converted."""
    if any(map(is_floating, dtypes)):
        return promote(*dtypes)
    return promote(*dtypes, FLOAT32)


def arithmetic(dtype: DType) -> DType:
    return promote(dtype, FLOAT32)


def real_counterpart(dtype: DType) -> DType:
    return np.dtype(dtype.char.lower()) if dtype.kind == "c" else dtype


def scalar_kind(alpha: complex, beta: complex = 0) -> str:
    """The highest kind among the factors, as in a dtype. Integers 0 and 1 suit even bool."""
    factors = [alpha, beta] if beta else [alpha]
    for kind, number in (("c", complex), ("f", float)):
        if number in map(type, factors):
            return kind
    return "b" if all(factor == 1 for factor in factors) else "i"


def product_dtypes(dtypes: Sequence[DType], scalars: str = "b") -> tuple[DType, DType]:
    """The default result of a product of these operands, and the dtype of its arithmetic."""
    result = promote(*dict.fromkeys(dtypes), is_complex=scalars == "c")
    if not all(map(is_integer, dtypes)):
        return result, arithmetic(result)
    widest = max([dtype.itemsize for dtype in dtypes])
    if scalars in "fc":
        result = promote(FLOAT32 if widest == 1 else FLOAT64, is_complex=scalars == "c")
    elif widest <= 2 and not result.kind == scalars == "b":
        return INT32 if widest == 1 and len(dtypes) <= 2 else INT64, INT64
    return result, result


def widened(working: DType, result: DType, *, saturates: bool = False) -> DType:
    """The arithmetic that a result of this dtype calls for."""
    if is_floating(result):
        return promote(working, result, FLOAT32)
    if is_floating(working) or (promote(result) == working and not saturates):
        return working
    is_unsigned = working == UINT64 or (working.kind == result.kind == "u" and not saturates)
    return UINT64 if is_unsigned else INT64


def gives_slopes(saved: DType, working: DType) -> bool:
    """A result that was rounded further may have overflowed, or have lost its sign."""
    return (
        is_floating(saved)
        and real_counterpart(saved).itemsize >= real_counterpart(working).itemsize
    )


def as_scalar(value: Any, name: str) -> complex:
    """A number of any type as a Python int, float or complex."""
    if not isinstance(value, Number | None):
        is_typed = isinstance(getattr(value, "dtype", None), np.dtype)
        array = value if is_typed and getattr(value, "shape", None) == () else as_array(value, name)
        if not array.ndim and (is_floating(array.dtype) or array.dtype.kind in "biufc"):
            array = as_array(array, name) if isinstance(array, np.ndarray) else array
            value = array.item() if hasattr(array, "item") else value  # a lazy array has none
    if not isinstance(value, Number) or isinstance(value, np.timedelta64):
        raise TypeError(f"{name} is of type {type(value).__name__}; expected a single number")
    number: Any = value
    if np.iscomplexobj(number):
        return complex(number)
    try:
        rounded = float(number)
    except OverflowError as error:
        raise ValueError(f"{name} is too large for a float; expected less than 1.8e308") from error
    return int(number) if isinstance(number, Integral) else rounded


class Beside(NamedTuple):
    """What a Python number is beside some arrays."""

    counts_as: DType  # in promotion
    held_in: DType


def as_in_numpy(value: complex, dtypes: Sequence[DType]) -> Beside:
    dtype = np.result_type(value, promote(*dtypes))
    return Beside(dtype, dtype)


def in_formulas(value: complex, dtypes: Sequence[DType]) -> Beside:
    dtype = np.result_type(value, floating(*dtypes))
    return Beside(dtype, arithmetic(dtype))


def in_products(value: complex, dtypes: Sequence[DType]) -> Beside:
    dtype, working = product_dtypes(dtypes, scalar_kind(value).replace("b", "i"))
    if is_integer(dtype):
        counted = promote(*dtypes)
        return Beside(np.dtype(np.int8) if counted.kind == "b" else counted, working)
    return Beside(dtype, working)


def number_beside(
    value: complex, dtypes: list[DType], rule: Callable[..., Beside], name: str
) -> tuple[NDArray[Any], DType]:
    """A Python number as an array, and the dtype that it counts as."""
    known = [dtype for dtype in dtypes if is_floating(dtype) or is_integer(dtype)]
    dtype, held = rule(value, known or [np.dtype(type(value))])
    try:
        return np.asarray(value, held), dtype
    except OverflowError as error:
        raise OverflowError(f"{name} is {value}, which does not fit in {held}") from error
