from collections.abc import Sequence
from typing import Any, SupportsIndex

from numpy.typing import ArrayLike, NDArray

from .._activation import Activation
from .._derivatives import DoubleGradients, FusedGradients, Gradients
from .products import _Outs

type _Functors = Sequence[str | Activation]

def elementwise(
    x: ArrayLike,
    y: ArrayLike,
    op: str,
    *,
    axis: SupportsIndex = -1,
    out: NDArray[Any] | None = None,
) -> Any: ...
def elementwise_grad(
    x: ArrayLike,
    y: ArrayLike,
    dout: ArrayLike,
    op: str,
    *,
    axis: SupportsIndex = -1,
    needs: Sequence[bool] = ...,
    out: _Outs = None,
) -> Gradients: ...
def elementwise_double_grad(
    x: ArrayLike,
    y: ArrayLike,
    dout: ArrayLike,
    ddx: ArrayLike | None,
    ddy: ArrayLike | None,
    op: str,
    *,
    axis: SupportsIndex = -1,
    needs: Sequence[bool] = ...,
    out: _Outs = None,
) -> DoubleGradients: ...
def fused_elemwise_activation(
    x: ArrayLike,
    y: ArrayLike,
    functors: _Functors,
    *,
    axis: SupportsIndex = -1,
    save_intermediate: bool = False,
    out: NDArray[Any] | _Outs = None,
) -> Any: ...
def fused_elemwise_activation_grad(
    x: ArrayLike | None,
    y: ArrayLike,
    dout: ArrayLike,
    functors: _Functors,
    *,
    axis: SupportsIndex = -1,
    result: ArrayLike | None = None,
    intermediate: ArrayLike | None = None,
    needs: Sequence[bool] = ...,
    out: _Outs = None,
) -> FusedGradients: ...
def fused_elemwise_activation_double_grad(
    x: ArrayLike,
    y: ArrayLike,
    dout: ArrayLike,
    ddx: ArrayLike | None,
    ddy: ArrayLike | None,
    functors: _Functors,
    *,
    axis: SupportsIndex = -1,
    needs: Sequence[bool] = ...,
    out: _Outs = None,
) -> DoubleGradients: ...
