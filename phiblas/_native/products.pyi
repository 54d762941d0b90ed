from collections.abc import Sequence
from typing import Any, SupportsComplex, SupportsFloat, SupportsIndex

from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._derivatives import DoubleGradients, Gradients, TripleGradients

type _Scalar = complex | SupportsFloat | SupportsComplex
type _Outs = Sequence[NDArray[Any] | None] | None

def matmul(
    x: ArrayLike,
    y: ArrayLike,
    *,
    transpose_x: bool = False,
    transpose_y: bool = False,
    alpha: _Scalar = 1,
    beta: _Scalar = 0,
    out: NDArray[Any] | None = None,
    out_dtype: DTypeLike | None = None,
) -> Any: ...
def matmul_grad(
    x: ArrayLike,
    y: ArrayLike,
    dout: ArrayLike,
    *,
    transpose_x: bool = False,
    transpose_y: bool = False,
    alpha: _Scalar = 1,
    beta: _Scalar = 0,
    needs: Sequence[bool] = ...,
    out: _Outs = None,
) -> Gradients: ...
def matmul_double_grad(
    x: ArrayLike,
    y: ArrayLike,
    dout: ArrayLike,
    ddx: ArrayLike | None = None,
    ddy: ArrayLike | None = None,
    *,
    transpose_x: bool = False,
    transpose_y: bool = False,
    alpha: _Scalar = 1,
    beta: _Scalar = 0,
    needs: Sequence[bool] = ...,
    out: _Outs = None,
) -> DoubleGradients: ...
def matmul_triple_grad(
    x: ArrayLike,
    y: ArrayLike,
    dout: ArrayLike,
    ddx: ArrayLike | None = None,
    ddy: ArrayLike | None = None,
    d_dx: ArrayLike | None = None,
    d_dy: ArrayLike | None = None,
    d_ddout: ArrayLike | None = None,
    *,
    transpose_x: bool = False,
    transpose_y: bool = False,
    alpha: _Scalar = 1,
    beta: _Scalar = 0,
    needs: Sequence[bool] = ...,
    out: _Outs = None,
) -> TripleGradients: ...
def matmul_with_flatten(
    x: ArrayLike,
    y: ArrayLike,
    x_num_col_dims: SupportsIndex = 1,
    y_num_col_dims: SupportsIndex = 1,
    *,
    out: NDArray[Any] | None = None,
    out_dtype: DTypeLike | None = None,
) -> Any: ...
def matmul_with_flatten_grad(
    x: ArrayLike,
    y: ArrayLike,
    dout: ArrayLike,
    x_num_col_dims: SupportsIndex = 1,
    y_num_col_dims: SupportsIndex = 1,
    *,
    needs: Sequence[bool] = ...,
) -> Gradients: ...
def matmul_with_flatten_double_grad(
    x: ArrayLike,
    y: ArrayLike,
    dout: ArrayLike,
    ddx: ArrayLike | None = None,
    ddy: ArrayLike | None = None,
    x_num_col_dims: SupportsIndex = 1,
    y_num_col_dims: SupportsIndex = 1,
    *,
    needs: Sequence[bool] = ...,
) -> DoubleGradients: ...
