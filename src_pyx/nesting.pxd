from .nest cimport Nest


cdef Py_ssize_t finish_planning(
    Nest* nest, int threads, double footprint, Py_ssize_t scratch_used, Py_ssize_t scratch_limit
) noexcept nogil
