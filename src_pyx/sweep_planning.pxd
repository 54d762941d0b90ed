from .sweep cimport Sweep


cdef int plan_sweep(Sweep* sweep, tuple nodes, list registers) except -1
cdef Py_ssize_t finish_sweep(Sweep* sweep, int threads, Py_ssize_t scratch_used) noexcept nogil
