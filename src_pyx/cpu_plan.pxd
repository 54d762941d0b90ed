cimport cython

from .dispatch cimport Plan
from .steps cimport Runner


@cython.final
cdef class CpuPlan(Plan):
    cdef readonly Runner runner
    cdef readonly object program
    cdef readonly tuple names    # of the operands, then of the results
    cdef readonly list reshaped, staged, zeroed
    cdef Py_ssize_t slot_count
    cdef list allocations
    cdef bint returns_scalars
