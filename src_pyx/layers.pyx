"""The entry points of the product with an epilogue."""

import numpy as np

from .._activation import as_activation
from .._derivatives import LayerGradients
from .._fused_matmul import Arrangement, describe_layer, describe_layer_grad

from .arguments cimport as_dtype, backward, forward, integers, needed, one_each, truth
from .dispatch cimport Operation, dispatch, plain_scalar, request

cdef tuple PAIR = ("x", "y"), OPERANDS = (*PAIR, "bias", "residual", "alpha", "out_scale")
cdef Operation LAYER = Operation(describe_layer, OPERANDS, PAIR, ("out",))
cdef Operation SAVING = Operation(describe_layer, OPERANDS, PAIR, ("result", "intermediate"))
cdef Operation GRAD = Operation(
    describe_layer_grad, (*OPERANDS, "dout", "result", "intermediate"), (*PAIR, "dout"),
    LayerGradients._fields,
)


cdef inline object optional(activation):
    return None if activation is None else as_activation(activation)


cdef inline object shape(values, str name):
    return None if values is None else integers(values, name)


cdef object arrange(
    transpose_x, transpose_y, reshape_x, axes_x, reshape_y, axes_y, axes_out, reshape_out
):
    return tuple.__new__(Arrangement, (
        truth(transpose_x, "transpose_x"), truth(transpose_y, "transpose_y"),
        shape(reshape_x, "reshape_x"), shape(axes_x, "axes_x"),
        shape(reshape_y, "reshape_y"), shape(axes_y, "axes_y"),
        shape(axes_out, "axes_out"), shape(reshape_out, "reshape_out"),
    ))


cdef inline bint is_array(value) except -1:
    """Another back end's 0-D array is one too: reading its value would have to wait for it."""
    if type(value) is int or type(value) is float:
        return False
    if hasattr(value, "shape") and not isinstance(value, (np.ndarray, np.generic)):
        return True
    return np.ndim(value) > 0


cdef tuple scales(alpha, out_scale):
    """The call's scalar alpha, then alpha and out_scale as operands where they are such."""
    alpha, alphas = (1, alpha) if is_array(alpha) else (alpha, None)
    if is_array(out_scale):
        return alpha, alphas, out_scale
    if type(out_scale) is int and out_scale == 1:
        return alpha, alphas, None
    out_scale = plain_scalar(out_scale, "out_scale")
    if out_scale == 1 and type(out_scale) is not complex:
        return plain_scalar(alpha, "alpha") * out_scale, alphas, None  # 1.0 makes integers floating
    return alpha, alphas, np.asarray(out_scale if abs(out_scale) < 2.0 ** 63 else out_scale * 1.0)


def fused_matmul(
    x, y, *, transpose_x=False, transpose_y=False, alpha=1, bias=None, residual=None,
    activation=None, out_scale=1, reshape_x=None, axes_x=None, reshape_y=None, axes_y=None,
    axes_out=None, reshape_out=None, save_intermediate=False, out=None, out_dtype=None,
):
    """Return ``out_scale * activation(alpha * X @ Y + bias + residual)``.

    Parameters
    ----------
    x, y, transpose_x, transpose_y, out, out_dtype
        As in `matmul`.
    alpha, out_scale : scalar or array_like
        An array broadcasts like `bias`. Neither widens the precision.
    bias, residual : array_like, optional
        They broadcast to the product's shape.
    activation : str or Activation, optional
    reshape_x, axes_x, reshape_y, axes_y : sequence of int, optional
        Each operand is reshaped, then permuted, then flagged, through its strides. In a
        shape, 0 copies the size at that position and one -1 is inferred.
    axes_out, reshape_out : sequence of int, optional
        The result is permuted, then reshaped.
    save_intermediate : bool
        Return ``(result, intermediate)``. The intermediate is the activation's argument, in
        the product's shape.

    Examples
    --------
    >>> pb.fused_matmul([[1.0, 2.0]], np.eye(2), bias=[-5.0, 5.0], activation="relu")
    array([[0., 7.]])
    """
    how = arrange(
        transpose_x, transpose_y, reshape_x, axes_x, reshape_y, axes_y, axes_out, reshape_out
    )
    options = (how, optional(activation), as_dtype(out_dtype))
    alpha, alphas, out_scales = scales(alpha, out_scale)
    operands = (x, y, bias, residual, alphas, out_scales)
    if not truth(save_intermediate, "save_intermediate"):
        return forward(request(LAYER, options), operands, out, alpha, 0)
    outs = one_each(out, "out", SAVING) if type(out) is tuple else (out, None)
    return dispatch(request(SAVING, options), operands, outs, alpha, 0)


def fused_matmul_grad(
    x, y, dout, *, transpose_x=False, transpose_y=False, alpha=1, bias=None, residual=None,
    activation=None, out_scale=1, reshape_x=None, axes_x=None, reshape_y=None, axes_y=None,
    axes_out=None, reshape_out=None, result=None, intermediate=None, beta=0,
    needs=(True, True, True, True), out=None,
):
    """Return the vector-Jacobian product of `fused_matmul`, whose options it shares.

    Parameters
    ----------
    result, intermediate : array_like, optional
        The forward values. Either can save computing the product again; a slope taken from
        them has absolute accuracy only.
    dout, beta, needs, out
        As in `matmul_grad`.

    Returns
    -------
    LayerGradients
        ``(dx, dy, dbias, dresidual)``. The last two are None if their operands are absent.

    Examples
    --------
    >>> x, bias = np.ones((10, 2)), [-5.0, 5.0]
    >>> pb.fused_matmul_grad(x, np.eye(2), x, bias=bias, activation="relu").dbias
    array([ 0., 10.])
    """
    how = arrange(
        transpose_x, transpose_y, reshape_x, axes_x, reshape_y, axes_y, axes_out, reshape_out
    )
    options = (how, optional(activation), needed(needs, GRAD))
    alpha, alphas, out_scales = scales(alpha, out_scale)
    operands = (x, y, bias, residual, alphas, out_scales, dout, result, intermediate)
    return backward(request(GRAD, options), LayerGradients, operands, out, alpha, beta)
