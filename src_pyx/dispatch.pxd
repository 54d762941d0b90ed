from .plan_cache cimport Key


cdef class Operation:
    cdef readonly object describe
    cdef readonly tuple operand_names, out_names
    cdef readonly Py_ssize_t required


cdef class Plan:
    cpdef list run(self, tuple operands, tuple outs, alpha, beta)


cdef class Backend:
    cdef bint sign(self, Key* key, tuple operands, tuple outs, alpha, beta) except -1


cdef list dispatch(Operation operation, tuple options, tuple operands, tuple outs, alpha, beta)
