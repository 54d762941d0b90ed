cimport cython

from .nest cimport Job
from .schedule cimport Schedule


# Runs steps on arrays with known layouts. `data` has their addresses by slot, and one spare place.
# `run` returns whether a checked result overflowed.
cdef class Runner:
    cdef readonly double operations
    cdef int run(self, char** data, alpha, beta) except -1


@cython.final
cdef class Steps(Runner):
    cdef Schedule schedule
    cdef int zero_slot
    cdef list swept  # the steps of the schedule's sweeps

    cdef int add_contract(self, step, dtype, list layouts, alpha, beta, limit) except -1
    cdef int add_map_reduce(self, step, dtype, list layouts) except -1


cdef int start_job(
    Job* job, char** data, Py_ssize_t spare_slot, bint* overflowed, alpha, beta
) except -1
cdef int scalar_class(scalar) except -1
