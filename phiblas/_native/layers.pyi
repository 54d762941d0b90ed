from collections.abc import Sequence
from typing import Any, TypedDict, Unpack

from numpy.typing import ArrayLike, DTypeLike, NDArray

from .._activation import Activation
from .._derivatives import LayerGradients
from .products import _Outs, _Scalar

class _Options(TypedDict, total=False):
    transpose_x: bool
    transpose_y: bool
    alpha: ArrayLike
    bias: ArrayLike | None
    residual: ArrayLike | None
    activation: str | Activation | None
    out_scale: ArrayLike
    reshape_x: Sequence[int] | None
    axes_x: Sequence[int] | None
    reshape_y: Sequence[int] | None
    axes_y: Sequence[int] | None
    axes_out: Sequence[int] | None
    reshape_out: Sequence[int] | None

def fused_matmul(
    x: ArrayLike,
    y: ArrayLike,
    *,
    save_intermediate: bool = False,
    out: NDArray[Any] | _Outs = None,
    out_dtype: DTypeLike | None = None,
    **options: Unpack[_Options],
) -> Any: ...
def fused_matmul_grad(
    x: ArrayLike,
    y: ArrayLike,
    dout: ArrayLike,
    *,
    result: ArrayLike | None = None,
    intermediate: ArrayLike | None = None,
    beta: _Scalar = 0,
    needs: Sequence[bool] = ...,
    out: _Outs = None,
    **options: Unpack[_Options],
) -> LayerGradients: ...
