"""The dispatch table: from a call's arrays to their back end, and to the plan that it runs."""

from contextvars import ContextVar

import numpy as np

from .._dtypes import as_scalar
from .._program import Call

cimport cython
from cpython.contextvars cimport get_value

from .conjugate cimport Conjugate
from .plan_cache cimport add_word, find_plan, store_plan

# Holds a list while `explain` runs a function: the plan is put there instead of being run.
explained = ContextVar("explained", default=None)

cdef object explaining = explained
cdef dict backends = {}
cdef object ndarray = np.ndarray
cdef Backend numpy_backend


@cython.final
cdef class Operation:
    """A public function: `describe(call, *options)` checks a call and returns its Program."""

    def __init__(self, describe, operand_names, required, out_names):
        self.describe = describe
        self.operand_names = operand_names
        self.required = required  # how many of the first operands cannot be None
        self.out_names = out_names


cdef class Plan:
    """A Program made ready for arrays like those of one call. `explain` prints it."""

    cpdef list run(self, tuple operands, tuple outs, alpha, beta):
        """Return an array or None for each of the program's results."""
        raise NotImplementedError


cdef class Backend:
    """One row of the dispatch table."""

    def adopt(self, value, name):
        """Return the operand `value` as an array of this back end, or raise TypeError."""
        raise NotImplementedError

    def adopt_out(self, value, name):
        """Return an array of this back end that writes into `value`, or raise TypeError."""
        raise NotImplementedError

    def plan(self, program, call):
        """Return the Plan that runs all steps of `program`."""
        raise NotImplementedError

    cdef bint sign(self, Key* key, tuple operands, tuple outs, alpha, beta) except -1:
        """Add all that plans depend on to the key and return True, to have them cached."""
        return False


def register(array_type, Backend backend not None):
    """Send calls that have an operand of this type, or of a subclass, to `backend`."""
    global numpy_backend
    backends[array_type] = backend
    numpy_backend = backends.get(ndarray)


def registered():
    return dict(backends)


cdef Backend choose_backend(list operands):
    """The first back end other than NumPy's decides what to make of the other operands."""
    for operand in operands:
        for base in type(operand).__mro__:
            if backends.get(base, numpy_backend) is not numpy_backend:
                return backends[base]
    return numpy_backend


cdef inline bint all_plain(tuple values, Py_ssize_t required) noexcept:
    cdef Py_ssize_t i
    for i in range(len(values)):
        if type(values[i]) is not ndarray and (i < required or values[i] is not None):
            return False
    return True


cdef inline bint is_python_number(value) noexcept:
    return type(value) is float or type(value) is int or type(value) is complex


cdef tuple adopt_operands(Backend backend, Operation operation, list values):
    cdef list numbers = []
    cdef Py_ssize_t i
    for i, value in enumerate(values):
        if value is None and i < operation.required:
            raise TypeError(f"{operation.operand_names[i]} is None; expected an array")
        if is_python_number(value):
            numbers.append(i)
        elif value is not None and not (backend is numpy_backend and type(value) is ndarray):
            values[i] = backend.adopt(value, operation.operand_names[i])
    if numbers:
        # A Python number takes the precision of the arrays beside it.
        dtypes = [value.dtype for value in values if hasattr(value, "dtype")]
        for i in numbers:
            value = np.asarray(values[i], np.result_type(values[i], *dtypes))
            values[i] = backend.adopt(value, operation.operand_names[i])
    return tuple(values)


cdef tuple adopt_outs(Backend backend, Operation operation, tuple outs):
    return tuple([
        None if out is None else backend.adopt_out(out, name)
        for out, name in zip(outs, operation.out_names)
    ])


cdef inline int scalar_kind(value) noexcept:
    return (type(value) is float) + 2 * (type(value) is complex)


cdef Plan make_plan(
    Backend backend, Operation operation, tuple options, tuple operands, tuple conjugated,
    tuple outs, alpha, beta,
):
    call = tuple.__new__(Call, (
        operation.operand_names, operands, conjugated or (False,) * len(operands),
        operation.out_names, outs, alpha, beta,
    ))
    return backend.plan(operation.describe(call, *options), call)


cdef list dispatch(Operation operation, tuple options, tuple operands, tuple outs, alpha, beta):
    """Run a call and return its results. `options` are hashable; an absent array is None."""
    cdef Backend backend = numpy_backend
    cdef tuple targets = outs, conjugated = ()
    cdef list values
    if not (all_plain(operands, operation.required) and all_plain(outs, 0)):
        values = [(<Conjugate>v).array if type(v) is Conjugate else v for v in operands]
        conjugated = tuple([type(v) is Conjugate and (<Conjugate>v).conjugated for v in operands])
        backend = choose_backend(values)
        operands = adopt_operands(backend, operation, values)
        targets = adopt_outs(backend, operation, outs)
    if not is_python_number(alpha):
        alpha = as_scalar(alpha, "alpha")
    if not is_python_number(beta):
        beta = as_scalar(beta, "beta")

    cdef Key key
    cdef Plan plan = None
    cdef Py_ssize_t i
    key.length = 0
    add_word(&key, <Py_ssize_t><void*>operation)
    add_word(&key, scalar_kind(alpha) | scalar_kind(beta) << 2 | (16 if beta else 0))
    for option in options:
        add_word(&key, hash(option))
    for i in range(len(conjugated)):
        if conjugated[i] is True:
            add_word(&key, -1 - i)
    cdef bint cached = backend.sign(&key, operands, targets, alpha, beta)
    if cached:
        plan = <Plan>find_plan(&key, options)
    if plan is None:
        plan = make_plan(backend, operation, options, operands, conjugated, targets, alpha, beta)
        if cached:
            store_plan(&key, options, plan)

    plans = get_value(explaining)
    if plans is not None:
        plans.append(plan)
        return [None] * len(outs)
    cdef list results = plan.run(operands, targets, alpha, beta)
    if targets is not outs:
        for i in range(len(outs)):
            if outs[i] is not None and results[i] is not None:
                results[i] = outs[i]
    return results


def adopt(value, name):
    """Return `value` as an array of its back end."""
    return value if type(value) is ndarray else choose_backend([value]).adopt(value, name)
