"""The plan that the CPU runs: it settles the arrays' layouts, and makes and returns the results."""

from math import prod

from .._program import Layout, MapReduce, views_of
from .._report import format_plan
from .slices import Slices

cimport cython
cimport numpy as cnp
from cpython.ref cimport Py_INCREF, PyTypeObject
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM

from .overlap cimport NOT_IDENTICAL, outs_on_operands, overlaps_itself
from .steps cimport Steps, dense_strides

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


def check_out(cnp.ndarray out, str name):
    if not cnp.PyArray_ISWRITEABLE(out):
        raise ValueError(f"{name} is read-only; expected a writable array")
    if overlaps_itself(out):
        raise ValueError(
            f"{name} overlaps itself, with shape {(<object>out).shape} and strides "
            f"{(<object>out).strides}; expected separate elements"
        )


cdef object strides_as(cnp.ndarray array, tuple shape):
    """The array's strides in this shape, or None if it would take a copy."""
    viewed = <object>array
    try:
        return (viewed if viewed.shape == shape else viewed.reshape(shape, copy=False)).strides
    except ValueError:
        return None


cdef object dense_layout(dtype, tuple shape, bint accumulates=False):
    return Layout(dtype, dense_strides(shape, dtype.itemsize), True, accumulates, False)


cdef bint works_in_place(program, result) except -1:
    """Whether this result's block is written only after the same block of each operand is read."""
    step = program.steps[0] if len(program.steps) == 1 else None
    return (
        type(step) is MapReduce
        and len(step.outputs) <= 2
        and all([register >= len(step.inputs) for _, register in step.outputs])
        and max([prod(view.shape) for view in views_of(step)]) == prod(result.shape)
    )


@cython.final
cdef class CpuPlan(Plan):
    def __init__(self, program, call):
        cdef tuple operands = call.operands, results = program.results
        cdef Py_ssize_t overlaps = outs_on_operands(operands, call.outs), slot
        cdef Py_ssize_t temporaries = len(operands) + len(results)
        cdef dict shapes = {v.slot: v.shape for step in program.steps for v in views_of(step)}
        cdef list layouts = [None] * (temporaries + program.temporaries)
        self.program = program
        self.names = call.operand_names + call.result_names
        self.reshaped, self.staged = [], []
        for slot, shape in shapes.items():
            if slot >= temporaries:
                layouts[slot] = dense_layout(program.dtype, shape)
            elif slot >= len(operands):
                layouts[slot] = self.result_layout(call, slot - len(operands), shape, overlaps)
            elif (strides := strides_as(operands[slot], shape)) is None:
                self.reshaped.append(slot)
                layouts[slot] = dense_layout(operands[slot].dtype, shape)
            else:
                aligned = cnp.PyArray_ISALIGNED(<cnp.ndarray>operands[slot])
                layouts[slot] = Layout(operands[slot].dtype, strides, aligned, False, False)
        if program.temporaries:
            self.runner = Slices(
                program.steps, program.dtype, layouts, temporaries, call.alpha, call.beta
            )
        else:
            self.runner = Steps(program.steps, program.dtype, layouts, call.alpha, call.beta)
        self.allocations = [None if result is None else Allocation(*result) for result in results]
        self.returns_scalars = any([result is not None and not result.shape for result in results])

    cdef object result_layout(self, call, Py_ssize_t index, tuple shape, Py_ssize_t overlaps):
        result, out = self.program.results[index], call.outs[index]
        if out is None:
            return dense_layout(result.dtype, shape)
        check_out(out, call.out_names[index])
        strides = strides_as(out, shape)
        cdef bint shared = overlaps >> index & 1
        if strides is None or shared and (
            overlaps >> index & NOT_IDENTICAL or not works_in_place(self.program, result)
        ):
            self.staged.append(index)
            return dense_layout(result.dtype, shape, call.beta != 0)
        aligned = cnp.PyArray_ISALIGNED(<cnp.ndarray>out)
        return Layout(result.dtype, strides, aligned, call.beta != 0, shared)

    cpdef tuple run(self, tuple operands, tuple outs, alpha, beta):
        cdef Py_ssize_t count = len(operands), i
        cdef tuple results = PyTuple_New(len(outs))
        cdef char** data = <char**>alloca((count + len(outs) + 1) * sizeof(char*))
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
        self.runner.run(data, alpha, beta)
        for i in self.staged:
            outs[i][...] = results[i]
        if self.staged or self.returns_scalars:
            return tuple([as_returned(results[i], outs[i]) for i in range(len(outs))])
        return results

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
