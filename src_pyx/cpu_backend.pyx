"""The dispatch table's row for NumPy arrays."""

import numpy as np

from .._arrays import as_array, as_out
from .._ufunc_plan import UfuncPlan
from .dispatch import register

cimport numpy as cnp

from .cpu_plan cimport CpuPlan
from .dispatch cimport Backend, are_defaults
from .overlap cimport outs_on_operands
from .plan_cache cimport MOST_WORDS, Key, add_word
from .steps cimport scalar_class
from .threads cimport get_num_threads

cnp.import_array()


cdef inline bint sign_arrays(Key* key, tuple arrays, int flags) noexcept:
    """Add the arrays' dtypes and layouts to the key; return whether there are any."""
    cdef bint found = False
    cdef cnp.ndarray array
    cdef Py_ssize_t rank, axis
    cdef Py_ssize_t* words
    for item in arrays:
        if item is None:
            add_word(key, 0)
            continue
        array, found = <cnp.ndarray>item, True
        rank = cnp.PyArray_NDIM(array)
        add_word(
            key,
            (<Py_ssize_t>cnp.PyArray_TYPE(array) + 1) << 32
            | (cnp.PyArray_FLAGS(array) & flags) << 8
            | cnp.PyArray_ISBYTESWAPPED(array) << 7 | rank,
        )
        words = key.words + key.length
        key.length += 2 * rank
        if key.length <= MOST_WORDS:
            for axis in range(rank):
                words[2 * axis] = cnp.PyArray_DIM(array, axis)
                words[2 * axis + 1] = cnp.PyArray_STRIDE(array, axis)
    return found


cdef class CpuBackend(Backend):
    name = "cpu"
    priority = 0

    def adopt(self, value, name):
        return as_array(value, name)

    def adopt_out(self, value, name):
        return as_out(value, name)

    def plan(self, program, call):
        if program.by_ufunc:
            return UfuncPlan(program, call, np)
        return CpuPlan(program, call)

    cdef object sign(self, Key* key, tuple operands, tuple outs, alpha, beta):
        sign_arrays(key, operands, cnp.NPY_ARRAY_ALIGNED)
        if sign_arrays(key, outs, cnp.NPY_ARRAY_ALIGNED | cnp.NPY_ARRAY_WRITEABLE):
            add_word(key, outs_on_operands(operands, outs))
        add_word(key, get_num_threads())
        if not are_defaults(alpha, beta):
            add_word(key, scalar_class(alpha) << 2 | scalar_class(beta))
        return ()


register(np.ndarray, CpuBackend())
