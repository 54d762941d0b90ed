cimport cython

from .nest cimport Job
from .schedule cimport Schedule
from .steps cimport Runner


# A slot's address is an offset from another's, or with no base from the scratch memory.
cdef struct Place:
    Py_ssize_t slot, base, offset


cdef struct Stage:
    const Schedule* schedule
    bint takes_one  # as its beta


@cython.final
cdef class Sequence(Runner):
    cdef list runners
    cdef Place* places
    cdef Stage* stages
    cdef Py_ssize_t place_count, stage_count, own_bytes
    # Of a sequence that one thread runs alone
    cdef Py_ssize_t bytes_alone
    cdef double cycles
    cdef bint uses_blas

    cdef int find_places(self, list uses, dict held, dict bases, dict offsets) except -1
    cdef void place(self, char** data, char* scratch) noexcept nogil
    cdef void run_on_thread(self, Job job, char* scratch) noexcept nogil
