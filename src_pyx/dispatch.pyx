"""The dispatch table: from a call's arrays to their back end, and to the plan that it runs."""

from functools import lru_cache
from importlib import import_module
from threading import get_ident

import numpy as np

from .._dtypes import as_scalar, in_products, number_beside
from .._program import Call

cimport cython

from .conjugate cimport Conjugate
from .plan_cache cimport add_word, find_plan, store_plan

# By thread, a list that takes the next plan instead of its being run.
cdef dict explaining = {}
cdef dict backends = {}
# The modules that add a row when they are imported, by the array type that calls for it.
cdef dict deferred = {
    ("cupy", "ndarray"): "phiblas._cupy.backend",
    ("dask", "Array"): "phiblas._dask.backend",
}
cdef object ndarray = np.ndarray, float32 = np.float32, float64 = np.float64, HUGE = 2 ** 62
cdef Backend numpy_backend


@cython.final
cdef class Operation:
    """A public function: `describe(call, *options)` checks a call and returns its Program.

    `beside` is the rule that gives a Python number its dtype from those of the `leading` operands.
    """

    def __init__(
        self, describe, operand_names, required, result_names, beside=in_products, leading=2
    ):
        self.describe, self.beside, self.leading = describe, beside, leading
        self.operand_names = operand_names
        required = set(required)
        self.required = tuple([name in required for name in operand_names])
        self.result_names = result_names
        self.out_names = ("out",) if result_names[0] == "out" else tuple(
            [f"out[{index}]" for index in range(len(result_names))]
        )
        self.no_outs = (None,) * len(result_names)


@cython.final
@cython.no_gc
@cython.freelist(8)
cdef class Request:
    """An operation with its options, which are hashable. The usual ones are made only once."""

    def __eq__(self, other):
        return (
            type(other) is Request and self.operation is (<Request>other).operation
            and self.options == (<Request>other).options
        )


cdef Request request(Operation operation, tuple options):
    cdef Request made = Request.__new__(Request)
    made.operation, made.options = operation, options
    made.hashed = hash(options) ^ <Py_hash_t><void*>operation
    return made


cdef class Plan:
    """A Program made ready for arrays like those of one call. `explain` prints it."""

    cpdef tuple run(self, tuple operands, tuple outs, alpha, beta):
        """Return an array or None for each of the program's results."""
        raise NotImplementedError


cdef class Backend:
    """One row of the dispatch table. Of a call's operands, the highest priority chooses it."""

    priority = 1

    def adopt(self, value, name):
        """Return the operand `value` as an array of this back end, or raise TypeError."""
        raise NotImplementedError

    def adopt_out(self, value, name):
        """Return an array of this back end that writes into `value`, or raise TypeError."""
        raise NotImplementedError

    def plan(self, program, call):
        """Return the Plan that runs all steps of `program`."""
        raise NotImplementedError

    def signature(self, operands, outs, alpha, beta):
        """Return a hashable of all that plans depend on, to have them cached; or else None."""

    cdef object sign(self, Key* key, tuple operands, tuple outs, alpha, beta):
        """Add what can be to the key, and return the rest of the signature."""
        signature = self.signature(operands, outs, alpha, beta)
        if signature is None:
            return None
        add_word(key, hash(signature))
        return self, signature


def register(array_type, Backend backend not None):
    """Send calls that have an operand of this type, or of a subclass, to `backend`."""
    global numpy_backend
    backends[array_type] = backend
    numpy_backend = backends.get(ndarray)


def registered():
    return dict(backends)


cdef Backend choose_backend(list operands):
    cdef Backend chosen = numpy_backend
    for operand in operands:
        for base in () if type(operand) is ndarray or operand is None else type(operand).__mro__:
            if base not in backends:
                module = deferred.get((str(base.__module__).partition(".")[0], base.__name__))
                if module is not None:
                    import_module(module)
            if base in backends:
                if backends[base].priority > chosen.priority:
                    chosen = backends[base]
                break
    return chosen


cdef inline bint all_plain(tuple values, tuple required) noexcept:
    cdef Py_ssize_t i
    for i in range(len(values)):
        if type(values[i]) is not ndarray and (
            values[i] is not None or required is not None and required[i] is True
        ):
            return False
    return True


cdef inline bint is_python_number(value) noexcept:
    return type(value) is float or type(value) is int or type(value) is complex


cdef object plain_scalar(value, str name):
    """Like as_scalar, which takes microseconds."""
    if type(value) is float or type(value) is complex or type(value) is int and abs(value) < HUGE:
        return value
    if type(value) is float64 or type(value) is float32:
        return float(value)
    return as_scalar(value, name)


cdef tuple adopt_operands(Backend backend, Operation operation, list values, dict counted):
    """Record in `counted` the dtype that each Python number counts as."""
    cdef list numbers = []
    cdef Py_ssize_t i
    for i, value in enumerate(values):
        if value is None and operation.required[i]:
            raise TypeError(f"{operation.operand_names[i]} is None; expected an array")
        if is_python_number(value):
            numbers.append(i)
        elif value is not None and not (backend is numpy_backend and type(value) is ndarray):
            values[i] = backend.adopt(value, operation.operand_names[i])
    if numbers:
        dtypes = [value.dtype for value in values[:operation.leading] if hasattr(value, "dtype")]
    for i in numbers:
        name = operation.operand_names[i]
        array, counted[i] = number_beside(values[i], dtypes, operation.beside, name)
        values[i] = backend.adopt(array, name)
    return tuple(values)


cdef tuple adopt_outs(Backend backend, Operation operation, tuple outs):
    return tuple([
        None if out is None else backend.adopt_out(out, name)
        for out, name in zip(outs, operation.out_names)
    ])


cdef inline int factor_word(value) except -1:
    """As much of a factor as a Call lets a program depend on."""
    return 1 if type(value) is float else 2 if type(value) is complex else 3 * (value != 1)


cdef Plan plan_for(
    Backend backend, Request request, tuple operands, dict counted, tuple conjugated, tuple outs,
    alpha, beta,
):
    cdef Key key
    cdef Py_ssize_t i
    key.length = 0
    add_word(&key, request.hashed)
    add_word(
        &key,
        0 if are_defaults(alpha, beta)
        else factor_word(alpha) | factor_word(beta) << 2 | (16 if beta else 0),
    )
    for i in range(len(conjugated)):
        if conjugated[i] is True:
            add_word(&key, -1 - i)
    if counted:
        for i, dtype in counted.items():
            add_word(&key, -(i + 1 << 32) - dtype.num)
    cdef tuple signature = backend.sign(&key, operands, outs, alpha, beta)
    owner = (request, signature) if signature else request
    plan = None if signature is None else find_plan(&key, owner)
    if plan is not None:
        return <Plan>plan

    cdef Operation operation = request.operation
    dtypes = [None if operand is None else operand.dtype for operand in operands]
    for i in counted or ():
        dtypes[i] = counted[i]
    call = tuple.__new__(Call, (
        operation.operand_names, operands, tuple(dtypes), conjugated or (False,) * len(operands),
        operation.result_names, operation.out_names, outs, alpha, beta,
    ))
    plan = <Plan?>backend.plan(operation.describe(call, *request.options), call)
    if signature is not None:
        store_plan(&key, owner, plan)
    return <Plan>plan


cdef tuple dispatch(Request request, tuple operands, tuple outs, alpha, beta):
    """Run a call and return its results. An absent array is None."""
    cdef Backend backend = numpy_backend
    cdef tuple targets = outs, conjugated = ()
    cdef list values
    cdef dict counted = None
    plans = explaining.pop(get_ident(), None) if explaining else None
    if not (all_plain(operands, request.operation.required) and all_plain(outs, None)):
        values = [(<Conjugate>v).array if type(v) is Conjugate else v for v in operands]
        conjugated = tuple([type(v) is Conjugate and (<Conjugate>v).conjugated for v in operands])
        backend, counted = choose_backend(values), {}
        operands = adopt_operands(backend, request.operation, values, counted)
        targets = adopt_outs(backend, request.operation, outs)
    if not are_defaults(alpha, beta):
        alpha, beta = plain_scalar(alpha, "alpha"), plain_scalar(beta, "beta")

    cdef Plan plan = plan_for(backend, request, operands, counted, conjugated, targets, alpha, beta)
    if plans is not None:
        plans.append(plan)
        return (None,) * len(outs)
    cdef tuple results = plan.run(operands, targets, alpha, beta)
    if targets is outs:
        return results
    return tuple([
        result if result is None or out is None else out for result, out in zip(results, outs)
    ])


def given_program(call, program):
    return program


@lru_cache(maxsize=64)
def operation_with(operands, results):
    names = tuple([f"operand{index}" for index in range(operands)])
    return Operation(given_program, names, (), tuple([f"result{i}" for i in range(results)]))


def prepare(program, Py_ssize_t operands):
    """Return a function of a tuple of operands and alpha, which runs the program on them."""
    cdef Request wanted = request(operation_with(operands, len(program.results)), (program,))
    return lambda arrays, alpha: dispatch(wanted, arrays, wanted.operation.no_outs, alpha, 0)


def run_program(program, tuple operands, tuple outs=None, alpha=1, beta=0):
    """Run a program on the back end of these arrays, and return a tuple of its results."""
    cdef Operation operation = operation_with(len(operands), len(program.results))
    outs = outs or operation.no_outs
    return dispatch(request(operation, (program,)), operands, outs, alpha, beta)


def plan_of(function, tuple args, dict kwargs):
    """Call a public function as far as its plan, and return that."""
    plans = explaining[get_ident()] = []
    try:
        function(*args, **kwargs)
    finally:
        explaining.pop(get_ident(), None)
    return plans.pop()


def adopt(value, name):
    """Return `value` as an array of its back end."""
    return value if type(value) is ndarray else choose_backend([value]).adopt(value, name)
