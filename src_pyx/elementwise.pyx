"""The entry points of the elementwise operations."""

from .._activation import Activation, as_binary, as_functors
from .._derivatives import DoubleGradients, FusedGradients, Gradients
from .._dtypes import as_in_numpy, in_formulas
from .._elementwise import describe_elementwise
from .._formulas import BINARIES

from .arguments cimport backward, forward, needed, one_each, truth, whole
from .dispatch cimport Operation, Request, dispatch, request

cdef tuple PAIR = ("x", "y"), FIRST = (*PAIR, "dout"), SECOND = (*FIRST, "ddx", "ddy")
cdef object describe = describe_elementwise
cdef Operation FORWARD = Operation(describe, PAIR, PAIR, ("out",), as_in_numpy)
cdef Operation GRAD = Operation(describe, FIRST, FIRST, Gradients._fields, in_formulas)
cdef Operation DOUBLE_GRAD = Operation(
    describe, SECOND, FIRST, DoubleGradients._fields, in_formulas
)
cdef Operation FUSED = Operation(describe, PAIR, PAIR, ("out",), in_formulas)
cdef Operation SAVING = Operation(describe, PAIR, PAIR, ("result", "intermediate"), in_formulas)
cdef Operation FUSED_GRAD = Operation(
    describe, (*FIRST, "result", "intermediate"), ("y", "dout"), FusedGradients._fields,
    in_formulas,
)

# Requests, by the arguments that gave them. Parsing takes microseconds.
cdef dict remembered = {}


cdef inline bint is_plain(functors) noexcept:
    if type(functors) is not tuple:
        return type(functors) is str
    for functor in <tuple>functors:
        if type(functor) is not str and type(functor) is not Activation:
            return False
    return True


cdef Request ask(Operation operation, int order, functors, bint fused, axis, needs):
    if type(functors) is list:
        functors = tuple(functors)
    axis, needs = whole(axis, "axis"), needed(needs, operation) if order else None
    key = (operation, fused, functors, axis, needs) if is_plain(functors) else None
    wanted = remembered.get(key)
    if wanted is None:
        parsed = as_functors(functors) if fused else as_binary(functors)
        wanted = request(operation, (order, parsed, axis, needs))
        if len(remembered) > 1000:
            remembered.clear()
        if key is not None:
            remembered[key] = wanted
    return <Request>wanted


# A plain operation competes with a bare ufunc, so it cannot afford even that key.
cdef object DEFAULT_AXIS = -1
cdef dict BY_NAME = {name: ask(FORWARD, 0, name, False, -1, None) for name in BINARIES}


def elementwise(x, y, op, *, axis=-1, out=None):
    """Apply a binary operation with broadcasting.

    Parameters
    ----------
    x, y : array_like
        Either or both may broadcast. If both are integers, NumPy's ufunc does the work.
    op : str
        add, subtract, multiply, divide, maximum, minimum or power.
    axis : int
        -1 is NumPy's broadcasting. Otherwise the operand of lower rank lines up with the
        other from this axis on.
    out : ndarray, optional
        Any writable layout. It may overlap an operand.

    Examples
    --------
    >>> pb.elementwise(np.zeros((2, 3)), [1.0, 2.0], "add", axis=0)
    array([[1., 1., 1.],
           [2., 2., 2.]])
    """
    wanted = BY_NAME.get(op) if type(op) is str and axis is DEFAULT_AXIS else None
    if wanted is None:
        wanted = ask(FORWARD, 0, op, False, axis, None)
    if (type(x) is int or type(y) is int) and op == "divide":
        # A divisor need not fit the other's integer type, as in `image / 256`.
        x, y = [float(value) if type(value) is int else value for value in (x, y)]
    return forward(<Request>wanted, (x, y), out, 1, 0)


def elementwise_grad(x, y, dout, op, *, axis=-1, needs=(True, True), out=None):
    """Return the vector-Jacobian product ``(dx, dy)`` of `elementwise`, in one pass.

    `dout`, `needs` and `out` are as in `matmul_grad`. A tie in maximum or minimum splits the
    gradient in halves.

    Examples
    --------
    >>> pb.elementwise_grad([1.0, 2.0], 2.0, [1.0, 1.0], "maximum")
    Gradients(dx=array([0. , 0.5]), dy=np.float64(1.5))
    """
    return backward(ask(GRAD, 1, op, False, axis, needs), Gradients, (x, y, dout), out, 1, 0)


def elementwise_double_grad(
    x, y, dout, ddx, ddy, op, *, axis=-1, needs=(True, True, True), out=None
):
    """Return the vector-Jacobian product ``(dx, dy, ddout)`` of `elementwise_grad`.

    `ddx` and `ddy` are the cotangents of its results; None drops that one's terms.

    Examples
    --------
    >>> pb.elementwise_double_grad([3.0], 2.0, [1.0], [1.0], None, "power").dx
    array([2.])
    """
    wanted = ask(DOUBLE_GRAD, 2, op, False, axis, needs)
    return backward(wanted, DoubleGradients, (x, y, dout, ddx, ddy), out, 1, 0)


def fused_elemwise_activation(x, y, functors, *, axis=-1, save_intermediate=False, out=None):
    """Apply a binary operation and an activation in one pass.

    Parameters
    ----------
    x, y, axis
        As in `elementwise`. Integers are converted to floating point.
    functors : pair
        ``(unary, binary)`` gives ``unary(binary(x, y))``, and ``(binary, unary)`` gives
        ``binary(x, unary(y))``. A unary is a name or an `Activation`.
    save_intermediate : bool
        Return ``(result, intermediate)``, where the intermediate is the inner functor's value.
    out : ndarray, optional
        For the result. With `save_intermediate` it may also be a pair.

    Examples
    --------
    >>> pb.fused_elemwise_activation([-3.0, 1.0], 1.0, ("relu", "add"), save_intermediate=True)
    (array([0., 2.]), array([-2.,  2.]))
    """
    if not truth(save_intermediate, "save_intermediate"):
        return forward(ask(FUSED, 0, functors, True, axis, None), (x, y), out, 1, 0)
    outs = one_each(out, "out", SAVING) if type(out) is tuple else (out, None)
    return dispatch(ask(SAVING, 0, functors, True, axis, None), (x, y), outs, 1, 0)


def fused_elemwise_activation_grad(
    x, y, dout, functors, *, axis=-1, result=None, intermediate=None, needs=(True, True, False),
    out=None,
):
    """Return the vector-Jacobian product of `fused_elemwise_activation`, in one pass.

    Parameters
    ----------
    x : array_like or None
        It may be None with ``("add", unary)``, or with ``(unary, "add")`` and an
        `intermediate`. dx then has the shape and dtype of `dout`.
    result, intermediate : array_like, optional
        The forward values, to save work. A slope taken from them has absolute accuracy only.
    dout, needs, out
        As in `matmul_grad`.

    Returns
    -------
    FusedGradients
        ``(dx, dy, dintermediate)``.

    Examples
    --------
    >>> pb.fused_elemwise_activation_grad([-3.0, 1.0], 1.0, [5.0, 7.0], ("relu", "add"))
    FusedGradients(dx=array([0., 7.]), dy=np.float64(7.0), dintermediate=None)
    """
    wanted = ask(FUSED_GRAD, 1, functors, True, axis, needs)
    return backward(wanted, FusedGradients, (x, y, dout, result, intermediate), out, 1, 0)


def fused_elemwise_activation_double_grad(
    x, y, dout, ddx, ddy, functors, *, axis=-1, needs=(True, True, True), out=None
):
    """Return the vector-Jacobian product ``(dx, dy, ddout)`` of the gradient's dx and dy.

    `ddx` and `ddy` are their cotangents; None drops that one's terms.

    Examples
    --------
    >>> pb.fused_elemwise_activation_double_grad([0.0], 0.0, [2.0], [3.0], None, ("exp", "add"))
    DoubleGradients(dx=array([6.]), dy=np.float64(6.0), ddout=array([3.]))
    """
    wanted = ask(DOUBLE_GRAD, 2, functors, True, axis, needs)
    return backward(wanted, DoubleGradients, (x, y, dout, ddx, ddy), out, 1, 0)
