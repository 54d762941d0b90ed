"""The entry points of the matrix chains and of einsum."""

from functools import lru_cache

import numpy as np

from .._einsum import describe_einsum, describe_einsum_grad, describe_tensordot
from .._multi_dot import describe_chain, describe_chain_grad
from .._stack_products import LEAST_GROUPED, describe_accumulate, describe_reduce, in_groups
from .conjugate import Conjugate
from .dispatch import adopt

from .arguments cimport as_dtype, forward, integers, needed, truth, whole
from .dispatch cimport Operation, Request, dispatch, request

cdef Operation TENSORDOT = Operation(describe_tensordot, ("a", "b"), ("a", "b"), ("out",))
cdef Operation REDUCE = Operation(
    describe_reduce, ("stack", "the stack's end", "one"), ("stack",), ("out",)
)
cdef Operation ACCUMULATE = Operation(describe_accumulate, ("stack",), ("stack",), ("out",))


@lru_cache(maxsize=256)
def operation_of(describe, Py_ssize_t count):
    of_chain = describe is describe_chain or describe is describe_chain_grad
    names = tuple([f"arrays[{i}]" if of_chain else f"operand {i}" for i in range(count)])
    if describe is describe_chain or describe is describe_einsum:
        return Operation(describe, names, names, ("out",), leading=count)
    results = tuple([f"the gradient of {name}" for name in names])
    return Operation(describe, (*names, "dout"), (*names, "dout"), results, leading=count)


# Short chains with default options, by their length.
cdef tuple USUAL = tuple([request(operation_of(describe_chain, n), (None,)) for n in range(9)])


cdef tuple listed(arrays, str name, int least):
    if not (type(arrays) is list or type(arrays) is tuple or np.iterable(arrays)):
        raise TypeError(f"{name} is of type {type(arrays).__name__}; expected a list of arrays")
    cdef tuple operands = tuple(arrays)
    if len(operands) < least:
        raise ValueError(f"{name} has {len(operands)} entries; expected {least} or more")
    return operands


cdef object text(subscripts):
    if not isinstance(subscripts, str):
        raise TypeError(f"subscripts is of type {type(subscripts).__name__}; expected a string")
    return subscripts


cdef tuple gradients(describe, tuple operands, dout, tuple options, needs):
    cdef Operation operation = operation_of(describe, len(operands))
    options += (None if needs is None else needed(needs, operation),)
    return dispatch(request(operation, options), (*operands, dout), operation.no_outs, 1, 0)


def multi_dot(arrays, *, out=None, out_dtype=None):
    """Multiply two or more matrices, or stacks of them, in the cheapest order.

    Parameters
    ----------
    arrays : sequence of array_like
        Batch axes broadcast, and count in the cost. A 1-D first operand is a row and a 1-D
        last one a column; that axis is dropped at the end.
    out, out_dtype
        As in `matmul`.

    Examples
    --------
    >>> pb.multi_dot([[1.0, 1.0], [[1.0, 2.0], [3.0, 4.0]], [1.0, 10.0]])
    np.float64(64.0)
    """
    cdef tuple operands = listed(arrays, "arrays", 2)
    cdef Request wanted
    if out_dtype is None and len(operands) < len(USUAL):
        wanted = <Request>USUAL[len(operands)]
    else:
        wanted = request(operation_of(describe_chain, len(operands)), (as_dtype(out_dtype),))
    return forward(wanted, operands, out, 1, 0)


def multi_dot_grad(arrays, dout, *, needs=None):
    """Return the vector-Jacobian product of `multi_dot`: a tuple with a gradient for each array.

    Parameters
    ----------
    dout : array_like
        The cotangent, with exactly the shape of the product.
    needs : sequence of bool, optional
        One for each array. A gradient that is not needed is None and costs nothing.

    Examples
    --------
    >>> pb.multi_dot_grad([[2.0], [[3.0]], [5.0]], 1.0, needs=(True, True, False))
    (array([15.]), array([[10.]]), None)
    """
    return gradients(describe_chain_grad, listed(arrays, "arrays", 2), dout, (), needs)


def matmul_reduce(stack, axis=0, *, reverse=False, out=None, out_dtype=None):
    """Return ``S[0] @ S[1] @ ...`` along a batch axis of a stack of square matrices.

    Parameters
    ----------
    stack : array_like
        With no matrices along `axis`, the result is the identity.
    axis : int
        It counts over the whole array.
    reverse : bool
        Return ``... @ S[1] @ S[0]``, as for time evolution.
    out, out_dtype
        As in `matmul`.

    Examples
    --------
    >>> pb.matmul_reduce([[[1, 1], [1, 0]]] * 10)
    array([[89, 55],
           [55, 34]])
    """
    if stack is not None and type(stack) is not Conjugate:
        stack = adopt(stack, "stack")
    options = (whole(axis, "axis"), truth(reverse, "reverse"), as_dtype(out_dtype))
    rest = one = None
    if stack is not None and 0 in stack.shape:
        one = True
    elif stack is not None and stack.ndim > 2 and max(stack.shape) >= LEAST_GROUPED:
        stack, rest = in_groups(stack, options[0])
    return forward(request(REDUCE, options), (stack, rest, one), out, 1, 0)


def matmul_accumulate(stack, axis=0, *, reverse=False, out=None, out_dtype=None):
    """Return every partial product of `matmul_reduce`: entry i has the factors 0 to i.

    Examples
    --------
    >>> pb.matmul_accumulate(np.full((4, 1, 1), 2.0)).ravel()
    array([ 2.,  4.,  8., 16.])
    """
    options = (whole(axis, "axis"), truth(reverse, "reverse"), as_dtype(out_dtype))
    return forward(request(ACCUMULATE, options), (stack,), out, 1, 0)


def einsum(subscripts, *operands, out=None, out_dtype=None):
    """Evaluate NumPy's subscript string, pair by pair in a good order.

    Parameters
    ----------
    subscripts : str
        With an implicit or explicit output, ellipses, and repeated or summed-out indices.
    *operands : array_like
        Axes of length 1 broadcast.
    out, out_dtype
        As in `matmul`.

    Returns
    -------
    ndarray or scalar
        `out`, or else a new C-contiguous array; never a view.

    Examples
    --------
    >>> pb.einsum("ij,j,ii", [[1.0, 2.0], [3.0, 4.0]], [1.0, 10.0], np.eye(2))
    np.float64(64.0)
    """
    operation = operation_of(describe_einsum, len(listed(operands, "operands", 1)))
    return forward(request(operation, (text(subscripts), as_dtype(out_dtype))), operands, out, 1, 0)


def einsum_grad(subscripts, operands, dout, *, needs=None):
    """Return the vector-Jacobian product of `einsum`: a tuple with a gradient for each operand.

    `dout` and `needs` are as in `multi_dot_grad`.

    Examples
    --------
    >>> pb.einsum_grad("ii", [np.ones((2, 2))], 3.0)
    (array([[3., 0.],
           [0., 3.]]),)
    """
    operands = listed(operands, "operands", 1)
    return gradients(describe_einsum_grad, operands, dout, (text(subscripts),), needs)


def tensordot(a, b, axes=2, *, out_dtype=None):
    """Sum the products of two arrays over the given axes, as `numpy.tensordot` does.

    Parameters
    ----------
    axes : int or pair of sequences
        The last `axes` axes of a with the first of b; or those of a, then those of b.

    Examples
    --------
    >>> pb.tensordot(np.ones((5, 2, 3)), np.ones((3, 4, 2)), axes=([1, 2], [2, 0])).shape
    (5, 4)
    """
    if type(axes) is int or not np.iterable(axes):
        axes = whole(axes, "axes")
    elif len(axes := tuple(axes)) == 2:
        axes = (integers(axes[0], "axes"), integers(axes[1], "axes"))
    else:
        raise ValueError(f"axes is {axes}; expected an integer, or a pair of lists of axes")
    return forward(request(TENSORDOT, (axes, as_dtype(out_dtype))), (a, b), None, 1, 0)
