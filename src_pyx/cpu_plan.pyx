"""The plan that the CPU runs: it makes the results, runs the steps and returns them."""

from .._program import overflow
from .._report import format_plan

cimport cython
cimport numpy as cnp
from cpython.ref cimport Py_INCREF, PyTypeObject
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM

from .bounds cimport plan_steps
from .cutting cimport plan_with_temporaries
from .slots cimport Slots

cnp.import_array()

cdef extern from "numpy/arrayobject.h":
    PyTypeObject PyArray_Type
    object PyArray_NewFromDescr(
        PyTypeObject*, cnp.dtype, int, const cnp.npy_intp*, void*, void*, int, void*
    )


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


cdef tuple with_copies(tuple operands, list slots):
    return tuple([
        operand.copy() if slot in slots else operand
        for slot, operand in enumerate(operands)
    ])


cdef object as_returned(result, out):
    if result is None:
        return None
    if out is not None:
        return out
    return result if result.ndim else result[()]


@cython.final
cdef class CpuPlan(Plan):
    def __init__(self, program, call):
        cdef tuple results = program.results
        cdef Slots slots = Slots(program, call)
        self.program, self.slot_count = program, len(slots.layouts) + 1
        self.names = call.operand_names + call.result_names
        self.reshaped, self.staged, self.zeroed = slots.reshaped, slots.staged, slots.zeroed
        if program.temporaries:
            self.runner = plan_with_temporaries(program, slots, call.alpha, call.beta)
        else:
            self.runner = plan_steps(
                program.steps, program.dtype, slots.layouts, call.alpha, call.beta
            )
        self.allocations = [result and Allocation(result.shape, result.dtype) for result in results]
        self.returns_scalars = any([result is not None and not result.shape for result in results])

    cpdef tuple run(self, tuple operands, tuple outs, alpha, beta):
        cdef Py_ssize_t count = len(operands), i
        cdef tuple results = PyTuple_New(len(outs))
        cdef char* few[64]
        cdef char** data = few
        if self.slot_count > 64:
            many = bytearray(self.slot_count * sizeof(char*))
            data = <char**><char*>many
        if self.reshaped:
            operands = with_copies(operands, self.reshaped)
        for i in range(count):
            if operands[i] is not None:
                data[i] = cnp.PyArray_BYTES(<cnp.ndarray>operands[i])
        for i in range(len(outs)):
            result = self.allocations[i]
            if result is not None:
                if outs[i] is None or self.staged and i in self.staged:
                    result = (<Allocation>result).new_array()
                else:
                    result = outs[i]
                data[count + i] = cnp.PyArray_BYTES(<cnp.ndarray>result)
            Py_INCREF(result)
            PyTuple_SET_ITEM(results, i, result)

        for i in self.staged:
            if beta:
                results[i][...] = outs[i]
        for i in self.zeroed:
            results[i].fill(0)
        if self.runner.run(data, alpha, beta):
            raise overflow([r.dtype for r in self.program.results if r and r.checked][0])
        for i in self.staged:
            outs[i][...] = results[i]
        if self.staged or self.returns_scalars:
            return tuple([as_returned(results[i], outs[i]) for i in range(len(outs))])
        return results

    @property
    def operations(self):
        return self.runner.operations

    @property
    def threads(self):
        return self.runner.threads

    @property
    def scratch_bytes(self):
        return self.runner.scratch_bytes

    @property
    def steps(self):
        return self.runner.steps

    def __repr__(self):
        return format_plan(self)
