"""Which dtypes a call takes, computes in and returns."""

from typing import Any

import numpy as np

from ._program import DType

_FLOATING = "float32, float64, complex64 or complex128"


def is_floating(dtype: DType) -> bool:
    return dtype.char in "fdFD"


def check_operand_dtype(dtype: DType, name: str) -> None:
    if not is_floating(dtype) and dtype.kind not in "biu":
        raise TypeError(
            f"{name} has dtype {dtype}; expected {_FLOATING}, "
            "or an integer or bool dtype beside an operand of one of those"
        )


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


def as_scalar(value: Any, name: str) -> complex:
    """A number of any type as a Python float or complex."""
    convertible = hasattr(value, "__float__") or hasattr(value, "__complex__")
    if (
        not convertible
        or isinstance(value, str | bytes)
        or np.ndim(value)
        or np.ma.is_masked(value)
    ):
        raise TypeError(f"{name} is of type {type(value).__name__}; expected a single number")
    return complex(value) if np.iscomplexobj(value) else float(value)
