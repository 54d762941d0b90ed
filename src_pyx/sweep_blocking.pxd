from .sweep cimport Sweep


cdef void order_axes(Sweep* sweep) noexcept nogil
cdef Py_ssize_t choose_blocks(Sweep* sweep) noexcept nogil
cdef int choose_rows(Sweep* sweep) noexcept nogil
cdef Py_ssize_t row_stride(const Sweep* sweep, int stream) noexcept nogil
cdef bint has_dense_blocks(const Sweep* sweep, int stream) noexcept nogil
cdef bint has_dense_rows(const Sweep* sweep, int stream) noexcept nogil
