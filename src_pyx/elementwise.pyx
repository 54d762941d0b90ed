"""The entry points of the elementwise operations."""

from .._activation import Activation, as_binary, as_functors
from .._derivatives import DoubleGradients, FusedGradients, Gradients
from .._dtypes import as_in_numpy, in_formulas
from .._elementwise import describe_elementwise

cimport cython

from .arguments cimport backward, forward, needed, one_each, truth, whole
from .dispatch cimport Operation, Request, dispatch, request

cdef tuple PAIR = ("x", "y"), FIRST = (*PAIR, "dout"), SECOND = (*FIRST, "ddx", "ddy")
cdef object DEFAULT_AXIS = -1


cdef inline bint is_plain(functors) noexcept:
    if type(functors) is not tuple:
        return type(functors) is str
    for functor in <tuple>functors:
        if type(functor) is not str and type(functor) is not Activation:
            return False
    return True


@cython.final
cdef class Requests:
    """Those of one function, by the arguments that gave them. Parsing takes microseconds."""

    cdef Operation operation
    cdef object order, parse
    cdef dict remembered

    def __init__(self, order, parse, operands, required, results, beside=in_formulas):
        self.operation = Operation(describe_elementwise, operands, required, results, beside)
        self.order, self.parse, self.remembered = order, parse, {}

    cdef Request ask(self, functors, axis, needs):
        if type(functors) is list:
            functors = tuple(functors)
        key = functors if is_plain(functors) else None
        # The usual call competes with a bare ufunc, so it cannot afford to make a key.
        if axis is not DEFAULT_AXIS or self.order:
            axis, needs = whole(axis, "axis"), needed(needs, self.operation) if self.order else None
            key = key and (key, axis, needs)
        wanted = self.remembered.get(key)
        if wanted is None:
            wanted = request(self.operation, (self.order, self.parse(functors), axis, needs))
            if len(self.remembered) > 200:
                self.remembered.clear()
            if key:
                self.remembered[key] = wanted
        return <Request>wanted


cdef Requests FORWARD = Requests(0, as_binary, PAIR, PAIR, ("out",), as_in_numpy)
cdef Requests GRAD = Requests(1, as_binary, FIRST, FIRST, Gradients._fields)
cdef Requests DOUBLE_GRAD = Requests(2, as_binary, SECOND, FIRST, DoubleGradients._fields)
cdef Requests FUSED = Requests(0, as_functors, PAIR, PAIR, ("out",))
cdef Requests SAVING = Requests(0, as_functors, PAIR, PAIR, ("result", "intermediate"))
cdef Requests FUSED_GRAD = Requests(
    1, as_functors, (*FIRST, "result", "intermediate"), ("y", "dout"), FusedGradients._fields
)
cdef Requests FUSED_DOUBLE_GRAD = Requests(2, as_functors, SECOND, FIRST, DoubleGradients._fields)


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
    wanted = FORWARD.ask(op, axis, None)
    if (type(x) is int or type(y) is int) and op == "divide":
        # A divisor need not fit the other's integer type, as in `image / 256`.
        x, y = [float(value) if type(value) is int else value for value in (x, y)]
    return forward(wanted, (x, y), out, 1, 0)


def elementwise_grad(x, y, dout, op, *, axis=-1, needs=(True, True), out=None):
    """Return the vector-Jacobian product ``(dx, dy)`` of `elementwise`, in one pass.

    `dout`, `needs` and `out` are as in `matmul_grad`. A tie in maximum or minimum splits the
    gradient in halves.

    Examples
    --------
    >>> pb.elementwise_grad([1.0, 2.0], 2.0, [1.0, 1.0], "maximum")
    Gradients(dx=array([0. , 0.5]), dy=np.float64(1.5))
    """
    return backward(GRAD.ask(op, axis, needs), Gradients, (x, y, dout), out, 1, 0)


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
    wanted = DOUBLE_GRAD.ask(op, axis, needs)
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
        return forward(FUSED.ask(functors, axis, None), (x, y), out, 1, 0)
    outs = one_each(out, "out", SAVING.operation) if type(out) is tuple else (out, None)
    return dispatch(SAVING.ask(functors, axis, None), (x, y), outs, 1, 0)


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
    wanted = FUSED_GRAD.ask(functors, axis, needs)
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
    wanted = FUSED_DOUBLE_GRAD.ask(functors, axis, needs)
    return backward(wanted, DoubleGradients, (x, y, dout, ddx, ddy), out, 1, 0)
