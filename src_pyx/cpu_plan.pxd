cimport cython

from .dispatch cimport Plan
from .steps cimport Runner


@cython.final
cdef class CpuPlan(Plan):
    cdef readonly Runner runner
    cdef readonly object program
    cdef readonly tuple names    # of the operands, then of the results
    cdef readonly list reshaped  # operands that are copied to be reshaped
    cdef readonly list staged    # results that reach their out through a copy
    cdef list allocations
    cdef bint returns_scalars

    cdef object result_layout(self, call, Py_ssize_t index, tuple shape, Py_ssize_t overlaps)
