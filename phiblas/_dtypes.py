"""Which dtypes a call takes, computes in and returns."""

from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._arrays import as_array
from ._formulas import FORMULAS
from ._program import DType

_FLOATING = "float32, float64, complex64 or complex128"


def is_floating(dtype: DType) -> bool:
    return dtype.char in "fdFD"


def check_operand_dtype(dtype: DType, name: str) -> None:
    if not is_floating(dtype) and dtype.kind not in "biu":
        raise TypeError(f"{name} has dtype {dtype}; expected an integer type, bool, {_FLOATING}")


def check_product_dtypes(x: DType, y: DType) -> None:
    if not (is_floating(x) or is_floating(y)):
        raise TypeError(
            f"x and y have dtypes {x} and {y}; expected at least one of them to be floating or "
            "complex"
        )


def check_formulas_take(dtype: DType, *names: str) -> None:
    for name in names:
        if dtype.kind == "c" and not FORMULAS[name].takes_complex:
            known = ", ".join(key for key, formula in FORMULAS.items() if formula.takes_complex)
            raise TypeError(f"{name} got data of dtype {dtype}; complex data works with {known}")


def check_same_dtype(out: DType, out_dtype: DType) -> None:
    if out.type is not out_dtype.type:
        raise TypeError(f"out has dtype {out} but out_dtype is {out_dtype}; expected the same")


def check_result_dtype(dtype: DType, name: str, *, is_complex: bool) -> None:
    if not is_floating(dtype):
        raise TypeError(f"{name} has dtype {dtype}; expected {_FLOATING}")
    if is_complex and dtype.kind != "c":
        raise TypeError(
            f"{name} has dtype {dtype}, which would drop the result's imaginary part; "
            "expected a complex dtype"
        )


def promote(*dtypes: DType, is_complex: bool = False) -> DType:
    """NumPy's promotion, in native byte order. A complex scalar raises only the kind."""
    promoted: DType = np.result_type(*dtypes, 1j) if is_complex else np.result_type(*dtypes)
    return promoted.newbyteorder("=")


def floating(dtype: DType) -> DType:
    """The dtype that formulas take integers in."""
    return promote(dtype, np.dtype(np.float32))


def real_counterpart(dtype: DType) -> DType:
    return np.dtype(dtype.char.lower())


def as_scalar(value: Any, name: str) -> complex:
    """A number of any type as a Python float or complex."""
    if type(value) is not int:
        number: Any = as_array(value, name) if not isinstance(value, Number | None) else value
        kind = number.dtype.kind if isinstance(number, np.ndarray | np.generic) else "f"
        if value is None or np.ndim(number) or kind in "mMOSUT":
            raise TypeError(f"{name} is of type {type(value).__name__}; expected a single number")
        if np.iscomplexobj(number):
            return complex(number)
    try:
        return float(value)
    except OverflowError as error:
        raise ValueError(f"{name} is too large for a float; expected less than 1.8e308") from error


def number_beside(value: complex, dtypes: list[DType], name: str) -> NDArray[Any]:
    """A Python number as an array, in the precision of the arrays beside it."""
    dtype = np.result_type(value, *[dtype for dtype in dtypes if dtype.kind in "biufc"])
    try:
        return np.asarray(value, dtype)
    except OverflowError as error:
        raise OverflowError(f"{name} is {value}, which does not fit in {dtype}") from error
