cimport cython


@cython.final
cdef class Slots:
    cdef readonly list layouts
    cdef readonly list reshaped  # operands that are copied to be reshaped
    cdef readonly list staged    # results that reach their out through a copy

    cdef object result_layout(
        self, program, call, Py_ssize_t index, tuple shape, Py_ssize_t overlaps
    )


cpdef object dense_layout(dtype, tuple shape, bint accumulates=*)
