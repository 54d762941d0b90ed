from collections.abc import Iterable, Sequence
from typing import Any

from numpy.typing import DTypeLike

def multi_dot(
    arrays: Iterable[Any], *, out: Any = None, out_dtype: DTypeLike | None = None
) -> Any: ...
def multi_dot_grad(
    arrays: Iterable[Any], dout: Any, *, needs: Sequence[bool] | None = None
) -> tuple[Any, ...]: ...
def matmul_reduce(
    stack: Any,
    axis: int = 0,
    *,
    reverse: bool = False,
    out: Any = None,
    out_dtype: DTypeLike | None = None,
) -> Any: ...
def matmul_accumulate(
    stack: Any,
    axis: int = 0,
    *,
    reverse: bool = False,
    out: Any = None,
    out_dtype: DTypeLike | None = None,
) -> Any: ...
def einsum(
    subscripts: str, *operands: Any, out: Any = None, out_dtype: DTypeLike | None = None
) -> Any: ...
def einsum_grad(
    subscripts: str, operands: Iterable[Any], dout: Any, *, needs: Sequence[bool] | None = None
) -> tuple[Any, ...]: ...
def tensordot(
    a: Any,
    b: Any,
    axes: int | Sequence[int | Sequence[int]] = 2,
    *,
    out_dtype: DTypeLike | None = None,
) -> Any: ...
