cimport cython

from .dispatch cimport Plan
from .schedule cimport Schedule


@cython.final
cdef class CpuPlan(Plan):
    cdef Schedule schedule
    cdef bint returns_scalars
    cdef readonly object program
    cdef readonly tuple names    # of the operands, then of the results
    cdef readonly list reshaped  # operands that are copied to be reshaped
    cdef readonly list staged    # results that go through a copy, as their out overlaps an operand
    cdef readonly list emptied   # results that have no terms
    cdef readonly double products
    cdef list allocations


cdef bint is_unusual(scalar) except -1
