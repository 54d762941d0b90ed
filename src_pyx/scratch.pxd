cdef class Scratch:
    cdef void* allocation
    cdef char* data  # aligned to a cache line
    cdef Py_ssize_t capacity, used


cdef bint can_map(size_t size) noexcept
cdef Scratch borrow(Py_ssize_t size)
cdef int give_back(Scratch scratch) except -1
