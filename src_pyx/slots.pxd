cimport cython


@cython.final
cdef class Slots:
    cdef readonly list layouts
    cdef readonly list reshaped  # operands that are copied to be reshaped
    cdef readonly list staged    # results that reach their out through a copy
    cdef readonly list zeroed    # results of which the steps write only a diagonal
    # By slot: views, windows, and each window's offset in bytes from its base
    cdef readonly dict temporaries, windows, offsets

    cdef object result_layout(
        self, program, call, Py_ssize_t index, tuple shape, Py_ssize_t overlaps
    )


cpdef object dense_layout(dtype, tuple shape, bint accumulates=*)
cdef tuple window_in(layout, window)
