from .sweep cimport Sweep


cdef void order_axes(Sweep* sweep) noexcept nogil
cdef Py_ssize_t choose_blocks(Sweep* sweep) noexcept nogil
cdef bint has_dense_blocks(const Sweep* sweep, int stream) noexcept nogil
