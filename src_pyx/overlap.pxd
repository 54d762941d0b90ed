cimport numpy as cnp

cdef enum:
    NOT_IDENTICAL = 1 << 16

cpdef Py_ssize_t outs_on_operands(tuple operands, tuple outs) except -1
cdef bint overlaps_itself(cnp.ndarray array) except -1
