"""The entry points of the matrix products, compiled so that a tiny call stays cheap."""

from .._derivatives import ARGUMENTS, DoubleGradients, Gradients, TripleGradients
from .._matmul import describe_flattened, describe_matmul

from .arguments cimport as_dtype, backward, forward, needed, truth, whole
from .dispatch cimport Operation, Request, request

cdef tuple RESULT_TYPES = (None, Gradients, DoubleGradients, TripleGradients)


cdef tuple operations(describe):
    """One Operation for each order of derivative."""
    return tuple([
        Operation(
            describe, ARGUMENTS[order], ARGUMENTS[min(order, 1)],
            RESULT_TYPES[order]._fields if order else ("out",),
        )
        for order in range(4)
    ])


cdef tuple MATMUL = operations(describe_matmul)
cdef tuple FLATTENED = operations(describe_flattened)
# The requests with default options, by order and flags.
cdef tuple USUAL = tuple([
    request(MATMUL[order], (transpose_x, transpose_y, None, None))
    for order in range(4) for transpose_x in (False, True) for transpose_y in (False, True)
])
cdef tuple USUAL_FLATTENED = tuple([request(each, (1, 1, None, None)) for each in FLATTENED])


cdef inline Request flagged(int order, transpose_x, transpose_y, needs, out_dtype):
    cdef bint x_flag = truth(transpose_x, "transpose_x"), y_flag = truth(transpose_y, "transpose_y")
    if order:
        needs = needed(needs, <Operation>MATMUL[order])
    if needs is None and out_dtype is None:
        return <Request>USUAL[4 * order + 2 * x_flag + y_flag]
    return request(<Operation>MATMUL[order], (x_flag, y_flag, needs, as_dtype(out_dtype)))


cdef Request flattened(int order, x_count, y_count, needs, out_dtype):
    x_count, y_count = whole(x_count, "x_num_col_dims"), whole(y_count, "y_num_col_dims")
    if order:
        needs = needed(needs, <Operation>FLATTENED[order])
    if x_count == y_count == 1 and needs is None and out_dtype is None:
        return <Request>USUAL_FLATTENED[order]
    return request(<Operation>FLATTENED[order], (x_count, y_count, needs, as_dtype(out_dtype)))


def matmul(
    x, y, *, transpose_x=False, transpose_y=False, alpha=1, beta=0, out=None, out_dtype=None
):
    """Return ``alpha * op(x) @ op(y) + beta * out``.

    Parameters
    ----------
    x, y : array_like
        Matrices, stacks of matrices or vectors, with the broadcasting and 1-D rules of
        `numpy.matmul`.
    transpose_x, transpose_y : bool
        Swap the operand's last two axes. Ignored on a 1-D operand.
    alpha, beta : scalar
        They never widen the precision. A non-zero `beta` needs `out`; zero never reads it.
    out : ndarray, optional
        Any writable layout. It may overlap an operand, and its dtype acts as `out_dtype`.
    out_dtype : dtype, optional
        The result's dtype. A wider one widens the arithmetic too.

    Returns
    -------
    ndarray or scalar
        `out`, or else a new C-contiguous array.

    Examples
    --------
    >>> pb.matmul([[1.0, 2.0], [3.0, 4.0]], [1.0, 10.0], transpose_x=True)
    array([31., 42.])
    """
    wanted = flagged(0, transpose_x, transpose_y, None, out_dtype)
    return forward(wanted, (x, y), out, alpha, beta)


def matmul_grad(
    x, y, dout, *, transpose_x=False, transpose_y=False, alpha=1, beta=0,
    needs=(True, True), out=None,
):
    """Return the vector-Jacobian product of `matmul`: ``dout @ y^H`` and ``x^H @ dout``.

    Parameters
    ----------
    x, y, transpose_x, transpose_y, alpha
        As they were given to `matmul`.
    dout : array_like
        The cotangent, with exactly the shape of the product.
    beta : scalar
        Each result that has an `out` is added to `beta` times its contents.
    needs : tuple of bool
        One for each result. A result that is not needed is None and costs nothing.
    out : tuple of ndarray or None, optional
        One for each result; None asks for a new array.

    Returns
    -------
    Gradients
        ``(dx, dy)``. Each has its operand's shape and dtype: it is summed over broadcast
        axes, real for a real operand, and None for an integer or bool one.

    Examples
    --------
    >>> pb.matmul_grad([[1 + 2j]], [[3 + 4j]], [[1.0]])
    Gradients(dx=array([[3.-4.j]]), dy=array([[1.-2.j]]))
    """
    wanted = flagged(1, transpose_x, transpose_y, needs, None)
    return backward(wanted, RESULT_TYPES[1], (x, y, dout), out, alpha, beta)


def matmul_double_grad(
    x, y, dout, ddx=None, ddy=None, *, transpose_x=False, transpose_y=False, alpha=1, beta=0,
    needs=(True, True, True), out=None,
):
    """Return the vector-Jacobian product of `matmul_grad`, whose other parameters it shares.

    Parameters
    ----------
    ddx, ddy : array_like, optional
        The cotangents of dx and dy, in their shapes. None drops that one's terms.

    Returns
    -------
    DoubleGradients
        ``(dx, dy, ddout)``: ``dout @ ddy^H``, ``ddx^H @ dout`` and ``ddx @ y + x @ ddy``.
        A result with no terms left is zeros.

    Examples
    --------
    >>> pb.matmul_double_grad([2.0], [3.0], 5.0, [7.0], [11.0])
    DoubleGradients(dx=array([55.]), dy=array([35.]), ddout=np.float64(43.0))
    """
    wanted = flagged(2, transpose_x, transpose_y, needs, None)
    return backward(wanted, RESULT_TYPES[2], (x, y, dout, ddx, ddy), out, alpha, beta)


def matmul_triple_grad(
    x, y, dout, ddx=None, ddy=None, d_dx=None, d_dy=None, d_ddout=None, *,
    transpose_x=False, transpose_y=False, alpha=1, beta=0,
    needs=(True, True, True, True, True), out=None,
):
    """Return the vector-Jacobian product of `matmul_double_grad`, whose other parameters it shares.

    Parameters
    ----------
    d_dx, d_dy, d_ddout : array_like, optional
        The cotangents of its three results, in their shapes. None drops that one's terms.

    Returns
    -------
    TripleGradients
        ``(d_x, d_y, d_dout, d_ddx, d_ddy)``. If `ddx` or `ddy` is None, its gradient is
        taken at zero and has the dtype of `x` or `y`.

    Examples
    --------
    >>> pb.matmul_triple_grad([2.0], [3.0], 5.0, [7.0], [11.0], [13.0], [17.0], 19.0).d_ddx
    array([142.])
    """
    wanted = flagged(3, transpose_x, transpose_y, needs, None)
    operands = (x, y, dout, ddx, ddy, d_dx, d_dy, d_ddout)
    return backward(wanted, RESULT_TYPES[3], operands, out, alpha, beta)


def matmul_with_flatten(x, y, x_num_col_dims=1, y_num_col_dims=1, *, out=None, out_dtype=None):
    """Multiply two arrays, each read as one matrix.

    Parameters
    ----------
    x, y : array_like
        Of rank 2 or more.
    x_num_col_dims, y_num_col_dims : int
        How many leading axes make the matrix's rows, from 1 to the rank less one. Only the
        two inner sizes must agree, not their factors.
    out, out_dtype
        As in `matmul`.

    Returns
    -------
    ndarray
        Of shape ``x.shape[:x_num_col_dims] + y.shape[y_num_col_dims:]``.

    Examples
    --------
    >>> pb.matmul_with_flatten(np.ones((5, 2, 3)), np.ones((6, 4, 7))).shape
    (5, 4, 7)
    """
    wanted = flattened(0, x_num_col_dims, y_num_col_dims, None, out_dtype)
    return forward(wanted, (x, y), out, 1, 0)


def matmul_with_flatten_grad(
    x, y, dout, x_num_col_dims=1, y_num_col_dims=1, *, needs=(True, True)
):
    """Return the vector-Jacobian product of `matmul_with_flatten`, as `matmul_grad` does.

    Examples
    --------
    >>> pb.matmul_with_flatten_grad(np.ones((5, 2, 3)), np.ones((6, 4)), np.ones((5, 4))).dx.shape
    (5, 2, 3)
    """
    wanted = flattened(1, x_num_col_dims, y_num_col_dims, needs, None)
    return backward(wanted, RESULT_TYPES[1], (x, y, dout), None, 1, 0)


def matmul_with_flatten_double_grad(
    x, y, dout, ddx=None, ddy=None, x_num_col_dims=1, y_num_col_dims=1, *,
    needs=(True, True, True),
):
    """Return the second derivative of `matmul_with_flatten`, as `matmul_double_grad` does.

    Examples
    --------
    >>> pb.matmul_with_flatten_double_grad([[[2.0]]], [[3.0]], [[5.0]], [[[7.0]]]).ddout
    array([[21.]])
    """
    wanted = flattened(2, x_num_col_dims, y_num_col_dims, needs, None)
    return backward(wanted, RESULT_TYPES[2], (x, y, dout, ddx, ddy), None, 1, 0)
