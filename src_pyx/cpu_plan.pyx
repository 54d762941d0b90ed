"""The plan that the CPU runs: it lowers the steps, and allocates and returns the results."""

import numpy as np

from .._report import format_plan

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.ref cimport Py_INCREF, PyTypeObject
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from libc.math cimport fabs

from .dispatch cimport are_defaults
from .lowering cimport lower
from .nest cimport Job, Nest
from .overlap cimport outs_on_operands, overlaps_itself
from .routing cimport choose_route
from .schedule cimport execute, plan_schedule
from .summary cimport summarise
from .tuning cimport SCRATCH_BYTES

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    PyTypeObject PyArray_Type
    object PyArray_NewFromDescr(
        PyTypeObject*, cnp.dtype, int, const cnp.npy_intp*, void*, void*, int, void*
    )

cdef extern from *:
    void* alloca "__builtin_alloca"(size_t size)


@cython.final
cdef class Allocation:
    cdef cnp.dtype dtype
    cdef int rank
    cdef cnp.npy_intp shape[64]

    def __cinit__(self, tuple shape, cnp.dtype dtype):
        self.dtype = dtype
        self.rank = len(shape)
        cdef int axis
        for axis in range(self.rank):
            self.shape[axis] = shape[axis]

    cdef inline object new_array(self):
        Py_INCREF(self.dtype)  # the call steals a reference
        return PyArray_NewFromDescr(
            &PyArray_Type, self.dtype, self.rank, self.shape, NULL, NULL, 0, NULL
        )


cdef inline int read_scalar(double* parts, scalar) except -1:
    cdef double complex value
    if type(scalar) is complex:
        value = scalar
        parts[0], parts[1] = value.real, value.imag
    else:
        parts[0], parts[1] = scalar, 0
    return 0


cdef bint is_unusual(scalar) except -1:
    """Whether a factor must wait for the finished sum, in double precision.

    The kernels take only real factors; float32 cannot hold extreme ones; BLAS skips the
    product when alpha is 0, which would hide its NaNs.
    """
    cdef double[2] parts
    read_scalar(parts, scalar)
    return parts[1] != 0 or not 1e-30 < fabs(parts[0]) < 1e30


cdef tuple with_copies(tuple operands, list slots):
    return tuple([
        np.ascontiguousarray(operand) if slot in slots else operand
        for slot, operand in enumerate(operands)
    ])


cdef object as_returned(result, out):
    if result is None:
        return None
    if out is not None:
        return out
    return result if result.ndim else result[()]


cdef check_out(cnp.ndarray out, str name):
    if not cnp.PyArray_ISWRITEABLE(out):
        raise ValueError(f"{name} is read-only; expected a writable array")
    if overlaps_itself(out):
        raise ValueError(
            f"{name} overlaps itself, with shape {(<object>out).shape} and strides "
            f"{(<object>out).strides}; expected separate elements"
        )


@cython.final
cdef class CpuPlan(Plan):
    def __init__(self, program, call):
        cdef tuple operands = call.operands, outs = call.outs, steps = program.steps
        cdef Py_ssize_t overlapping = outs_on_operands(operands, outs), i
        cdef list arrays = list(operands)
        cdef list dtypes = [None if array is None else array.dtype for array in operands]
        self.program = program
        self.names = call.operand_names + call.result_names
        self.allocations, self.reshaped, self.staged, self.emptied = [], [], [], []
        for i, result in enumerate(program.results):
            out = None if result is None else outs[i]
            if out is not None:
                check_out(out, call.out_names[i])
                if overlapping >> i & 1:
                    self.staged.append(i)
                    out = None
            arrays.append(out)
            self.returns_scalars |= result is not None and not result.shape
            dtypes.append(None if result is None else result.dtype)
            self.allocations.append(None if result is None else Allocation(*result))

        self.schedule.nests = <Nest*>PyMem_Malloc(len(steps) * sizeof(Nest))
        if self.schedule.nests == NULL:
            raise MemoryError
        cdef Py_ssize_t scratch_limit = SCRATCH_BYTES // max(len(steps), 1)
        cdef dict sizes = {}
        cdef Nest* nest
        for step in steps:
            i = step.out.slot - len(operands)
            views = [view for pair in step.pairs for view in pair]
            if 0 in step.out.shape:
                continue
            if not views or any([0 in view.shape for view in views]):
                self.emptied.append(i)
                continue
            for view in [step.out, *views]:
                if view.slot not in sizes:
                    sizes[view.slot] = reshape_for(self, arrays, view) * dtypes[view.slot].itemsize
            nest = self.schedule.nests + self.schedule.nest_count
            self.products += lower(&nest.contraction, step, program.dtype, arrays, dtypes)
            nest.contraction.accumulates = outs[i] is not None and call.beta != 0
            nest.contraction.unusual_scalars = is_unusual(call.alpha) or (
                nest.contraction.accumulates and is_unusual(call.beta)
            )
            choose_route(&nest.route, &nest.contraction, scratch_limit)
            self.schedule.nest_count += 1
        plan_schedule(&self.schedule, sum(sizes.values()), scratch_limit)

    def __dealloc__(self):
        PyMem_Free(self.schedule.nests)

    cpdef tuple run(self, tuple operands, tuple outs, alpha, beta):
        cdef Py_ssize_t count = len(operands), i
        cdef tuple results = PyTuple_New(len(outs))
        cdef Job job
        job.data = <char**>alloca((count + len(outs)) * sizeof(char*))
        job.alpha, job.beta = [1, 0], [0, 0]
        if not are_defaults(alpha, beta):
            read_scalar(job.alpha, alpha)
            read_scalar(job.beta, beta)
        if self.reshaped:
            operands = with_copies(operands, self.reshaped)
        for i in range(count):
            if operands[i] is not None:
                job.data[i] = cnp.PyArray_BYTES(<cnp.ndarray>operands[i])
        for i in range(len(outs)):
            result = self.allocations[i]
            if result is not None:
                if outs[i] is None or self.staged and i in self.staged:
                    result = (<Allocation>result).new_array()
                else:
                    result = outs[i]
                job.data[count + i] = cnp.PyArray_BYTES(<cnp.ndarray>result)
            Py_INCREF(result)
            PyTuple_SET_ITEM(results, i, result)

        if beta:
            for i in self.staged:
                results[i][...] = outs[i]
        for i in self.emptied:
            if outs[i] is not None and beta:
                np.multiply(results[i], beta, out=results[i])
            else:
                results[i].fill(0)
        execute(&self.schedule, &job)
        for i in self.staged:
            outs[i][...] = results[i]
        if self.staged or self.returns_scalars:
            return tuple([as_returned(results[i], outs[i]) for i in range(len(outs))])
        return results

    @property
    def threads(self):
        return self.schedule.threads

    @property
    def scratch_bytes(self):
        return self.schedule.scratch_per_thread * self.schedule.threads

    @property
    def steps(self):
        return [summarise(self.schedule.nests + i) for i in range(self.schedule.nest_count)]

    def __repr__(self):
        return format_plan(self)


cdef double reshape_for(CpuPlan plan, list arrays, view) except -1:
    """Give the view's array the view's shape, if need be by planning a copy; return its size."""
    cdef double size = 1
    array = arrays[view.slot]
    if array is not None and array.shape != view.shape:
        try:
            arrays[view.slot] = array.reshape(view.shape, copy=False)
        except ValueError:
            plan.reshaped.append(view.slot)
            arrays[view.slot] = None
    for length in view.shape:
        size *= <double>length
    return size
