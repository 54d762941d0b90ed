cimport numpy as cnp


cdef Py_ssize_t outs_on_operands(tuple operands, tuple outs) except -1
cdef bint overlaps_itself(cnp.ndarray array) except -1
