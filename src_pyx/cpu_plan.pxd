cimport cython

from .dispatch cimport Plan
from .nest cimport Job, Nest


cdef struct Schedule:
    Nest* nests
    int nest_count
    int threads, team  # that have work, and that OpenMP starts
    Py_ssize_t waves, slices_per_wave


@cython.final
cdef class CpuPlan(Plan):
    cdef Schedule schedule
    cdef Py_ssize_t scratch_per_thread
    cdef bint uses_blas, releases_gil, returns_scalars
    cdef readonly object program
    cdef readonly tuple names    # of the operands, then of the results
    cdef readonly list reshaped  # operands that are copied to be reshaped
    cdef readonly list staged    # results that go through a copy, as their out overlaps an operand
    cdef readonly list emptied   # results that have no terms
    cdef readonly double products
    cdef list allocations

    cdef int schedule_nests(self, double footprint, Py_ssize_t scratch_limit) except -1
    cdef int execute(self, Job* job) except -1


cdef bint is_unusual(scalar) except -1
