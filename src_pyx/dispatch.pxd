from .plan_cache cimport Key


cdef class Operation:
    cdef readonly object describe
    cdef readonly tuple operand_names, result_names, out_names, no_outs
    cdef object beside
    cdef Py_ssize_t leading
    cdef tuple required  # for each operand, whether it cannot be None


cdef class Request:
    cdef Operation operation
    cdef tuple options
    cdef Py_hash_t hashed


cdef class Plan:
    cpdef tuple run(self, tuple operands, tuple outs, alpha, beta)


cdef class Backend:
    cdef object sign(self, Key* key, tuple operands, tuple outs, alpha, beta)


cdef inline bint are_defaults(alpha, beta) noexcept:
    cdef object one = 1, zero = 0
    return alpha is one and beta is zero


cdef object plain_scalar(value, str name)
cdef Request request(Operation operation, tuple options)
cdef tuple dispatch(Request request, tuple operands, tuple outs, alpha, beta)
